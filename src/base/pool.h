// A pool of persistent threads. All of them run one function at once, and share out its work by claiming chunks.
// Waiting threads spin briefly, since the next token is usually microseconds away, and then sleep.
#ifndef QN_BASE_POOL_H
#define QN_BASE_POOL_H

#include <stdint.h>

#include "base/error.h"

enum {
    QN_MAX_THREADS = 1024
};

typedef struct qn_pool qn_pool;

// One thread's part in a run.
typedef struct qn_worker {
    qn_pool *pool;
    uint32_t index; // 0 is the caller of qn_pool_run
    uint32_t count;

    // The pool's own.
    uint64_t ticket;
    uint64_t first_ticket;
    bool ticket_used;
} qn_worker;

typedef void qn_pool_job(void *context, qn_worker *worker);

// `threads` includes the caller's, and is 1 to QN_MAX_THREADS.
qn_pool *qn_pool_create(uint32_t threads, quern_error *error);
void qn_pool_destroy(qn_pool *pool);

// Returns when every thread has finished `job`. One thread calls it at a time. It allocates nothing.
void qn_pool_run(qn_pool *pool, qn_pool_job *job, void *context);

// Every worker makes the same calls below, in the same order.

// Returns when all workers have arrived; each then sees all that the others wrote.
void qn_pool_barrier(qn_worker *worker);

// `while (qn_pool_claim(worker, count, &chunk))` gives each of the chunks 0 to count - 1 to exactly one worker. The
// loop must run to its end. It needs no barrier before the next such loop.
bool qn_pool_claim(qn_worker *worker, uint32_t count, uint32_t *chunk);

#endif
