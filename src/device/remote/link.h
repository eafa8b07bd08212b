// One end of a transport: a stream of bytes in each direction, and a word beside them. One thread uses it at a time.
#ifndef QN_DEVICE_REMOTE_LINK_H
#define QN_DEVICE_REMOTE_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    QN_LINK_CLOSED = -1,
    QN_LINK_PATIENCE = 20 * 1000 * 1000, // nanoseconds
};

typedef struct qn_link qn_link;

typedef struct qn_link_class {
    // Each moves some of the bytes and returns how many, or QN_LINK_CLOSED. After sleeping for about QN_LINK_PATIENCE
    // it returns 0, and the next call of that function must then be for the same bytes.
    int64_t (*send)(qn_link *link, const void *data, uint64_t size);
    int64_t (*receive)(qn_link *link, void *data, uint64_t size);

    // The host names a submit, without waiting, and the far side reads the latest such number, or 0.
    void (*cancel)(qn_link *link, uint32_t number);
    uint32_t (*cancelled)(qn_link *link);

    // For the host. Once the link is closed, says how the far side ended. May be NULL.
    void (*describe_end)(qn_link *link, char *text, size_t size);

    // `is_lost` says that the far side did not end its session, and must not be waited for.
    void (*close)(qn_link *link, bool is_lost);
} qn_link_class;

// The first member of each transport's own record.
struct qn_link {
    const qn_link_class *class;
    uint64_t requests; // that the host has sent, in all sessions, so that no cancel can name a later one
};

// ---- Over shared memory ---------------------------------------------------------------------------------------------

// What the far end is made from: the memory, and a socket that wakes each side and tells it when the other has gone.
typedef struct qn_link_descriptors {
    int memory;
    int socket;
} qn_link_descriptors;

// Moves a descriptor above 9, clear of those that a child is given, and has it close on exec. -1 if that fails, or if
// it was -1.
int qn_set_descriptor_aside(int descriptor);

// Returns the host's end. The caller owns `far`, whose descriptors have been set aside.
qn_link *qn_shared_link_create(qn_link_descriptors *far, quern_error *error);

// Returns the far end. Takes over the descriptors, even if it fails.
qn_link *qn_shared_link_attach(qn_link_descriptors far, quern_error *error);

// For the host's end: the child process at the other, which close then ends and reaps.
void qn_shared_link_adopt(qn_link *link, int process);

#endif
