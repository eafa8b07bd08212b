// Far sides on threads of the test's own process, named far0 to far2, behind links that note what passes.
#ifndef QN_TESTS_FAR_SIDES_H
#define QN_TESTS_FAR_SIDES_H

#include <pthread.h>

#include "device/remote/link.h"
#include "support/splits.h"

enum {
    FAR_SIDES = 3
};

// The host's end of a link.
typedef struct tap {
    qn_link link;
    qn_link *host;
    qn_link *far;
    pthread_t thread;
    bool is_asked; // something has been sent since the last reply
    bool is_cut;   // a test sets this, and no more replies arrive
    uint64_t bytes_sent;
} tap;

extern tap taps[FAR_SIDES];
extern uint32_t asked_at_once[FAR_SIDES + 1]; // how often a far side was asked, by how many then were
extern atomic_bool has_pulsed;

// Those three, and the registry's devices.
extern const qn_device_source far_side_source;

// Returns the host's end of a link that nothing serves yet.
qn_link *make_ends(qn_link **far);

#endif
