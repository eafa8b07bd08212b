// Which replies share a step, when several steps are in flight. Both functions need the lock.
#ifndef QN_ENGINE_SCHEDULER_FLIGHTS_H
#define QN_ENGINE_SCHEDULER_FLIGHTS_H

#include "engine/engine.h"

// Makes the engine's batch the next group of replies, which then counts as launched. False if none is to set out now.
bool qn_flights_choose_group(quern_engine *engine, qn_draft_room *room);

// Makes the engine's batch the group that was launched first, which then counts as landed.
void qn_flights_take_oldest(quern_engine *engine);

#endif
