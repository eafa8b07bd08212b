// The `remote` device: one that computes at the far end of a link. `worker` and each rank of `mpi` are such devices.
#ifndef QN_DEVICE_REMOTE_REMOTE_H
#define QN_DEVICE_REMOTE_REMOTE_H

#include "device/registry.h"
#include "device/remote/link.h"

// After this many nanoseconds with no sign of life, a far side is lost. A busy one gives a sign twice a second.
#define QN_REMOTE_SILENCE (10ULL * 1000 * 1000 * 1000)

// Takes over the link, even if it fails.
qn_device *qn_remote_open(qn_link *link, const char *name, uint64_t silence, const qn_device_options *options,
                          quern_error *error);

bool qn_device_is_remote(const qn_device *device);

typedef struct qn_remote_counts {
    uint64_t round_trips; // times that the host has sent something and then needed a reply, from its first submit on
    uint64_t computing;   // nanoseconds of the submits that are answered, by the far side's clock
} qn_remote_counts;

// Zeroed for a device that is not remote.
qn_remote_counts qn_remote_counts_of(const qn_device *device);

// ---- By name --------------------------------------------------------------------------------------------------------

// A worker is run as PROGRAM --serve-as-worker DEVICE, with the far end of a shared link at these descriptors.
#define QN_WORKER_FLAG "--serve-as-worker"
enum {
    QN_WORKER_MEMORY = 3,
    QN_WORKER_SOCKET = 4,
};

// What only the program knows. It is set before any device is opened, and what it points to lasts.
typedef struct qn_far_sides {
    const char *worker_program; // NULL: `quern`, from the search path
    uint32_t rank_count;        // 0: the process has not joined an MPI job
    qn_link *(*connect_rank)(uint32_t rank, quern_error *error);
} qn_far_sides;

void qn_far_sides_set(const qn_far_sides *far_sides);

// Whether `name` is worker, worker:DEVICE, or starts with mpi.
bool qn_names_far_side(const char *name);

// How many devices `name` stands for, if it is mpi or mpi:DEVICE and there is a job; or 0. They are mpi0, mpi1...
uint32_t qn_ranks_named(const char *name);

qn_device *qn_far_side_open(const char *name, const qn_device_options *options, quern_error *error);

#endif
