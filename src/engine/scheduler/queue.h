// A request's moves between the engine's lists. All of these need the lock.
//
//     waiting <-> running -> finished
#ifndef QN_ENGINE_SCHEDULER_QUEUE_H
#define QN_ENGINE_SCHEDULER_QUEUE_H

#include "engine/engine.h"

void qn_request_enqueue(quern_request *request);

// The length of a waiting request's longest cached prefix.
uint32_t qn_request_reusable(const quern_request *request);

// Whether there is a sequence for a waiting request, and memory for all its tokens.
bool qn_request_can_start(const quern_request *request);

// Starts a waiting request from its longest cached prefix. Returns false if it must go on waiting. A request that fails
// to start has finished.
bool qn_request_admit(quern_request *request);

// Takes the newest running request's state from it, and makes it the first to wait.
void qn_request_preempt(quern_request *request);

// With QUERN_FINISH_ERROR, the caller has filled the request's error.
void qn_request_finish(quern_request *request, quern_finish finish);

// Frees a finished request.
void qn_request_discard(quern_request *request);

#endif
