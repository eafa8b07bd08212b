// Making a mutex, which a system may refuse.
#ifndef QN_BASE_LOCK_H
#define QN_BASE_LOCK_H

#include <pthread.h>

#include "base/error.h"

static inline bool qn_lock_init(pthread_mutex_t *lock, quern_error *error) {
    return pthread_mutex_init(lock, NULL) == 0 ||
           qn_fail(error, QUERN_ERROR_MEMORY, "out of memory: could not make a lock");
}

#endif
