// Which rows the next step computes.
#ifndef QN_ENGINE_SCHEDULER_ROW_CHOICE_H
#define QN_ENGINE_SCHEDULER_ROW_CHOICE_H

#include "engine/engine.h"

// Fills the engine's batch, and admits or preempts requests as it must. Needs the lock.
void qn_choose_rows(quern_engine *engine);

#endif
