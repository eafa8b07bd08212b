// From a step's logits to a request's next tokens.
#ifndef QN_ENGINE_SCHEDULER_ACCEPT_H
#define QN_ENGINE_SCHEDULER_ACCEPT_H

#include "engine/engine.h"

// Takes in a request's own rows, then each row of its draft that holds the token just chosen, as if it were the next
// step. The rest are never seen, and never committed. Needs the lock.
quern_finish qn_accept_rows(quern_engine *engine, quern_request *request, float *logits);

#endif
