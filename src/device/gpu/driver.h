// What a GPU back end implements. The rest of this folder makes a qn_device of it: it lays weights out, turns commands
// into launches, and keeps the fences.
//
// One thread calls a driver at a time, though not always the same one. A function that fails fills `error` with the
// driver's own reason: QUERN_ERROR_MEMORY if the device is full, and otherwise QUERN_ERROR_DEVICE. The caller adds the
// device's name, and after QUERN_ERROR_DEVICE from queued work it counts the device as lost and only frees and closes.
#ifndef QN_GPU_DRIVER_H
#define QN_GPU_DRIVER_H

#include "device/gpu/launch.h"
#include "device/registry.h"
#include "quant/types.h"

// Each is whatever the back end casts it from, and never NULL.
typedef struct qn_gpu_memory qn_gpu_memory;
typedef struct qn_gpu_kernel qn_gpu_kernel;
typedef struct qn_gpu_event qn_gpu_event;
typedef struct qn_gpu_recording qn_gpu_recording;

// A queue does its work in order, each item seeing all that the earlier ones wrote. Only events order the two queues.
typedef enum qn_gpu_queue {
    QN_GPU_COMPUTE,  // launches, and most copies
    QN_GPU_TRANSFER, // copies that overlap them
    QN_GPU_QUEUE_COUNT,
} qn_gpu_queue;

typedef struct qn_gpu_place {
    qn_gpu_memory *memory; // NULL: there is none
    uint64_t offset;
} qn_gpu_place;

// A row of QN_GPU_VARIANTS.
typedef struct qn_gpu_variant {
    const char *name; // of its entry, such as "qn_matvec_Q4_0_1"
    const char *row;  // the arguments of its QN_ENTRY, as text
    uint32_t threads;
} qn_gpu_variant;

typedef struct qn_gpu_launch {
    const qn_gpu_variant *variant;
    qn_gpu_kernel *kernel;
    uint32_t groups[3]; // each at least 1, and the last two at most 65,535
    qn_gpu_place operands[QN_GPU_OPERANDS];
    qn_gpu_arguments arguments;
} qn_gpu_launch;

// output = x times the transpose of matrix, summed in F32. Rows of x and of the matrix follow each other with no gap.
typedef struct qn_gpu_gemm {
    qn_type type;        // of x and of the matrix: what gemm_type gave
    qn_gpu_place x;      // [rows, columns]
    qn_gpu_place matrix; // [outputs, columns]
    qn_gpu_place output; // [rows, outputs] of F32, with `output_stride` floats from row to row
    uint32_t rows;
    uint32_t outputs;
    uint32_t columns;
    uint32_t output_stride;
} qn_gpu_gemm;

typedef struct qn_gpu_driver_class qn_gpu_driver_class;

// The first member of a back end's own record, filled by `open`.
typedef struct qn_gpu_driver {
    const qn_gpu_driver_class *class;
    char description[128];
    uint32_t units;          // multiprocessors or compute units
    uint64_t memory;         // bytes free when it was opened
    uint64_t largest_buffer; // that `alloc` can give
} qn_gpu_driver;

struct qn_gpu_driver_class {
    const char *name; // its devices are this and a number from 0

    // Loads the system's driver the first time, from any thread. With no devices, `error` says what is missing.
    uint32_t (*count)(quern_error *error);

    // Whether a device is really the host's processor. Such a one is used only when named. May be NULL.
    bool (*is_cpu)(uint32_t index);

    // `index` is below the count. Before `close`, the caller waits for all work and frees all that it made.
    qn_gpu_driver *(*open)(uint32_t index, const qn_device_options *options, quern_error *error);
    void (*close)(qn_gpu_driver *driver);

    // Zeroed, and really there, by the time it returns. `size` is a multiple of 256, as is the address. No queued work
    // uses memory that is freed.
    qn_gpu_memory *(*alloc)(qn_gpu_driver *driver, uint64_t size, quern_error *error);
    void (*free)(qn_gpu_driver *driver, qn_gpu_memory *memory);

    // Makes copies to and from whole pages of the host faster, if it can. Both may be NULL.
    bool (*pin)(qn_gpu_driver *driver, void *pages, uint64_t size);
    void (*unpin)(qn_gpu_driver *driver, void *pages);

    // These queue a copy of at least one byte. The host's memory, pinned or not, is left alone until a later event of
    // that queue has passed. The two ranges of `copy` do not overlap.
    bool (*upload)(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, const void *from, uint64_t size,
                   quern_error *error);
    bool (*download)(qn_gpu_driver *driver, qn_gpu_queue queue, void *to, qn_gpu_place from, uint64_t size,
                     quern_error *error);
    bool (*copy)(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, qn_gpu_place from, uint64_t size,
                 quern_error *error);

    // Asked once for each variant, when it is first needed, and never while recording. It may give a faster kernel of
    // its own that takes the same launch. The caller hands each back to `release_kernel`, which may be NULL.
    qn_gpu_kernel *(*find_kernel)(qn_gpu_driver *driver, const qn_gpu_variant *variant, quern_error *error);
    void (*release_kernel)(qn_gpu_driver *driver, qn_gpu_kernel *kernel);

    // Queues a kernel for QN_GPU_COMPUTE, and keeps nothing of `launch`.
    bool (*launch)(qn_gpu_driver *driver, const qn_gpu_launch *launch, quern_error *error);

    // An event is used again and again. `mark` moves it to the end of a queue, and sees that the queue's work starts.
    // `poll` never blocks, and fails if the work before the mark did. `follow` holds a queue's later work back until
    // the event's present mark has passed. Only an event that was marked is polled or followed.
    qn_gpu_event *(*create_event)(qn_gpu_driver *driver, bool timed, quern_error *error);
    void (*destroy_event)(qn_gpu_driver *driver, qn_gpu_event *event);
    bool (*mark)(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error);
    bool (*poll)(qn_gpu_driver *driver, qn_gpu_event *event, bool *passed, quern_error *error);
    bool (*follow)(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error);

    // Between two timed events that have passed.
    bool (*elapsed)(qn_gpu_driver *driver, qn_gpu_event *from, qn_gpu_event *to, uint64_t *nanoseconds,
                    quern_error *error);

    // All four may be NULL. Between the first two there are only launches, which are kept and not run; the second is
    // called even after one has failed. `replay` queues them for QN_GPU_COMPUTE. A recording serves every step of up to
    // some number of rows, since kernels read the rest from the step's data. None is destroyed while it is queued.
    bool (*begin_recording)(qn_gpu_driver *driver, quern_error *error);
    qn_gpu_recording *(*end_recording)(qn_gpu_driver *driver, quern_error *error);
    bool (*replay)(qn_gpu_driver *driver, qn_gpu_recording *recording, quern_error *error);
    void (*destroy_recording)(qn_gpu_driver *driver, qn_gpu_recording *recording);

    // Both may be NULL. A library's product, for dense matmuls of many rows: never recorded, and queued like a launch.
    // `gemm_type` says whether a matrix of some type is expanded to F32, F16 or BF16 for it, or gives QN_TYPE_LIMIT to
    // keep the portable kernel. Its answer never changes.
    qn_type (*gemm_type)(const qn_gpu_driver *driver, qn_type matrix);
    bool (*gemm)(qn_gpu_driver *driver, const qn_gpu_gemm *gemm, quern_error *error);
};

// For `open`, if the device's memory is the host's: as much of `memory` as leaves the host some.
uint64_t qn_gpu_share_of_ram(uint64_t memory);

// Opens a back end's device. `class` must outlive it. device/registry.c lists the back ends.
qn_device *qn_gpu_open(const qn_gpu_driver_class *class, uint32_t index, const qn_device_options *options,
                       quern_error *error);

#endif
