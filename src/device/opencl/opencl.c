// The `opencl` back end: the GPU seam over OpenCL 1.2.
#include "device/opencl/opencl.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "device/opencl/programs.h"

#include <CL/cl_ext.h>

enum {
    LAUNCHES_PER_FLUSH = 32 // some drivers start nothing until a flush, and the GPU would idle while a step is queued
};

typedef struct opencl {
    qn_gpu_driver driver;
    const qn_opencl_api *cl;
    cl_device_id device;
    cl_context context;
    cl_command_queue queues[QN_GPU_QUEUE_COUNT];
    bool has_clock;     // in the queues
    uint32_t unflushed; // launches
    qn_opencl_compiler compiler;
} opencl;

// OpenCL's events cannot be moved, so each mark makes a new one.
struct qn_gpu_event {
    cl_event last;
};

static uint32_t count_devices(quern_error *error) {
    const qn_opencl_system *system = qn_opencl_load();
    if (system->device_count == 0) {
        qn_error_copy(error, &system->absence);
    }
    return system->device_count;
}

static bool is_cpu(uint32_t index) {
    return qn_opencl_load()->devices[index].kind == QN_OPENCL_NO_GPU;
}

bool qn_opencl_needs_no_name(uint32_t index) {
    return qn_opencl_is_automatic(qn_opencl_load(), index);
}

static void close_driver(qn_gpu_driver *driver) {
    opencl *o = (opencl *)driver;
    qn_opencl_compiler_release(&o->compiler);
    for (uint32_t i = 0; i < QN_GPU_QUEUE_COUNT && o->queues[i]; i++) {
        o->cl->ReleaseCommandQueue(o->queues[i]);
    }
    if (o->context) {
        o->cl->ReleaseContext(o->context);
    }
    qn_free(o);
}

// Only AMD's driver tells how much is free, in KiB.
static uint64_t memory_of(const qn_opencl_api *cl, const qn_opencl_hardware *hardware) {
    uint64_t memory = qn_opencl_read_number(cl, hardware->id, CL_DEVICE_GLOBAL_MEM_SIZE);
    if (hardware->kind != QN_OPENCL_DISCRETE) {
        return qn_gpu_share_of_ram(memory);
    }
    uint64_t unused = qn_opencl_read_number(cl, hardware->id, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD);
    return unused > 0 ? qn_min(memory, qn_saturating_multiply(unused, 1024)) : memory;
}

static void describe(const qn_opencl_api *cl, uint32_t index, qn_gpu_driver *driver) {
    const qn_opencl_hardware *hardware = &qn_opencl_load()->devices[index];
    driver->class = &qn_opencl_driver;
    driver->units = (uint32_t)qn_max(qn_opencl_read_number(cl, hardware->id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
    driver->memory = memory_of(cl, hardware);
    driver->largest_buffer = qn_opencl_read_number(cl, hardware->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);

    // AMD's name for a device is only that of its architecture.
    char name[80];
    qn_opencl_read_text(cl, hardware->id, CL_DEVICE_BOARD_NAME_AMD, name, sizeof name);
    if (!*name) {
        qn_opencl_read_text(cl, hardware->id, CL_DEVICE_NAME, name, sizeof name);
    }
    const char *note = qn_opencl_needs_no_name(index) ? "" : ", used only when named";
    qn_print(driver->description, sizeof driver->description, "%s%s", name,
             is_cpu(index) ? ", no GPU: used only when named" : note);
}

// Any earlier ones finish their work first, so that the order holds.
static cl_int make_queues(opencl *o, cl_command_queue_properties properties) {
    cl_int code = CL_SUCCESS;
    for (uint32_t i = 0; i < QN_GPU_QUEUE_COUNT && code == CL_SUCCESS; i++) {
        code = o->queues[i] ? o->cl->Finish(o->queues[i]) : CL_SUCCESS;
        cl_command_queue queue =
            code == CL_SUCCESS ? o->cl->CreateCommandQueue(o->context, o->device, properties, &code) : NULL;
        if (queue && o->queues[i]) {
            o->cl->ReleaseCommandQueue(o->queues[i]);
        }
        o->queues[i] = queue ? queue : o->queues[i];
    }
    return code;
}

static qn_gpu_driver *open_driver(uint32_t index, const qn_device_options *options, quern_error *error) {
    const qn_opencl_hardware *hardware = &qn_opencl_load()->devices[index];
    opencl *o = qn_alloc(1, sizeof *o, error);
    if (!o) {
        return NULL;
    }
    o->cl = &qn_opencl_load()->cl;
    o->device = hardware->id;
    describe(o->cl, index, &o->driver);

    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)hardware->platform, 0};
    cl_int code = CL_SUCCESS;
    o->context = o->cl->CreateContext(properties, 1, &hardware->id, NULL, NULL, &code);
    if (!qn_opencl_check(code == CL_SUCCESS ? make_queues(o, 0) : code, "opening it", error) ||
        !qn_opencl_compiler_init(&o->compiler, o->context, hardware->id, options, error)) {
        close_driver(&o->driver);
        return NULL;
    }
    return &o->driver;
}

static void free_memory(qn_gpu_driver *driver, qn_gpu_memory *memory) {
    ((opencl *)driver)->cl->ReleaseMemObject((cl_mem)memory);
}

// Drivers find the memory only when it is first used, so it is the filling that shows a full device.
static qn_gpu_memory *alloc_memory(qn_gpu_driver *driver, uint64_t size, quern_error *error) {
    const opencl *o = (opencl *)driver;
    cl_int code = CL_SUCCESS;
    cl_mem memory = o->cl->CreateBuffer(o->context, CL_MEM_READ_WRITE, size, NULL, &code);
    if (code == CL_SUCCESS) {
        const cl_uint zeros[4] = {0};
        code = o->cl->EnqueueFillBuffer(o->queues[QN_GPU_COMPUTE], memory, zeros, sizeof zeros, 0, size, 0, NULL, NULL);
        code = code == CL_SUCCESS ? o->cl->Finish(o->queues[QN_GPU_COMPUTE]) : code;
    }

    if (qn_opencl_check(code == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code, "allocating", error)) {
        return (qn_gpu_memory *)memory;
    }
    if (memory) {
        o->cl->ReleaseMemObject(memory);
    }
    return NULL;
}

static bool upload(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, const void *from, uint64_t size,
                   quern_error *error) {
    const opencl *o = (opencl *)driver;
    return qn_opencl_check(
        o->cl->EnqueueWriteBuffer(o->queues[queue], (cl_mem)to.memory, CL_FALSE, to.offset, size, from, 0, NULL, NULL),
        "a copy to it", error);
}

static bool download(qn_gpu_driver *driver, qn_gpu_queue queue, void *to, qn_gpu_place from, uint64_t size,
                     quern_error *error) {
    const opencl *o = (opencl *)driver;
    return qn_opencl_check(
        o->cl->EnqueueReadBuffer(o->queues[queue], (cl_mem)from.memory, CL_FALSE, from.offset, size, to, 0, NULL, NULL),
        "a copy from it", error);
}

static bool copy(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, qn_gpu_place from, uint64_t size,
                 quern_error *error) {
    const opencl *o = (opencl *)driver;
    return qn_opencl_check(o->cl->EnqueueCopyBuffer(o->queues[queue], (cl_mem)from.memory, (cl_mem)to.memory,
                                                    from.offset, to.offset, size, 0, NULL, NULL),
                           "a copy within it", error);
}

static qn_gpu_kernel *find_kernel(qn_gpu_driver *driver, const qn_gpu_variant *variant, quern_error *error) {
    return (qn_gpu_kernel *)qn_opencl_build_kernel(&((opencl *)driver)->compiler, variant, error);
}

static void release_kernel(qn_gpu_driver *driver, qn_gpu_kernel *kernel) {
    ((opencl *)driver)->cl->ReleaseKernel((cl_kernel)kernel);
}

static bool launch_kernel(qn_gpu_driver *driver, const qn_gpu_launch *launch, quern_error *error) {
    opencl *o = (opencl *)driver;
    cl_kernel kernel = (cl_kernel)launch->kernel;
    qn_gpu_offsets offsets;
    cl_int code = o->cl->SetKernelArg(kernel, QN_GPU_OPERANDS + 1, sizeof launch->arguments, &launch->arguments);
    for (cl_uint i = 0; i < QN_GPU_OPERANDS && code == CL_SUCCESS; i++) {
        cl_mem memory = (cl_mem)launch->operands[i].memory;
        offsets.bytes[i] = memory ? launch->operands[i].offset : 0;
        code = o->cl->SetKernelArg(kernel, i, sizeof(cl_mem), memory ? &memory : NULL);
    }
    code = code == CL_SUCCESS ? o->cl->SetKernelArg(kernel, QN_GPU_OPERANDS, sizeof offsets, &offsets) : code;

    const size_t group[3] = {launch->variant->threads, 1, 1};
    const size_t grid[3] = {launch->groups[0] * group[0], launch->groups[1], launch->groups[2]};
    if (code == CL_SUCCESS) {
        code = o->cl->EnqueueNDRangeKernel(o->queues[QN_GPU_COMPUTE], kernel, 3, NULL, grid, group, 0, NULL, NULL);
    }
    if (code == CL_SUCCESS && ++o->unflushed % LAUNCHES_PER_FLUSH == 0) {
        code = o->cl->Flush(o->queues[QN_GPU_COMPUTE]);
    }
    return qn_opencl_check(code, launch->variant->name, error);
}

// A queue with a clock reads it for every launch, so the queues get one only when a time is first wanted.
static qn_gpu_event *create_event(qn_gpu_driver *driver, bool timed, quern_error *error) {
    opencl *o = (opencl *)driver;
    if (timed && !o->has_clock) {
        o->has_clock = qn_opencl_check(make_queues(o, CL_QUEUE_PROFILING_ENABLE), "starting its clock", error);
        if (!o->has_clock) {
            return NULL;
        }
    }
    return qn_alloc(1, sizeof(qn_gpu_event), error);
}

static void forget_mark(const opencl *o, qn_gpu_event *event) {
    if (event->last) {
        o->cl->ReleaseEvent(event->last);
        event->last = NULL;
    }
}

static void destroy_event(qn_gpu_driver *driver, qn_gpu_event *event) {
    forget_mark((opencl *)driver, event);
    qn_free(event);
}

static bool mark(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error) {
    opencl *o = (opencl *)driver;
    forget_mark(o, event);
    o->unflushed = queue == QN_GPU_COMPUTE ? 0 : o->unflushed;
    cl_int code = o->cl->EnqueueMarkerWithWaitList(o->queues[queue], 0, NULL, &event->last);
    return qn_opencl_check(code == CL_SUCCESS ? o->cl->Flush(o->queues[queue]) : code, "starting its work", error);
}

static bool poll_event(qn_gpu_driver *driver, qn_gpu_event *event, bool *passed, quern_error *error) {
    cl_int status = CL_QUEUED;
    cl_int code = ((opencl *)driver)
                      ->cl->GetEventInfo(event->last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    *passed = status == CL_COMPLETE;
    return qn_opencl_check(status < 0 ? status : code, "its work", error);
}

static bool follow(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error) {
    const opencl *o = (opencl *)driver;
    return qn_opencl_check(o->cl->EnqueueBarrierWithWaitList(o->queues[queue], 1, &event->last, NULL),
                           "ordering its work", error);
}

static bool read_time(const opencl *o, const qn_gpu_event *event, cl_ulong *time, quern_error *error) {
    return qn_opencl_check(
        o->cl->GetEventProfilingInfo(event->last, CL_PROFILING_COMMAND_END, sizeof *time, time, NULL),
        "reading its clock", error);
}

static bool elapsed(qn_gpu_driver *driver, qn_gpu_event *from, qn_gpu_event *to, uint64_t *nanoseconds,
                    quern_error *error) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    bool read = read_time((opencl *)driver, from, &start, error) && read_time((opencl *)driver, to, &end, error);
    *nanoseconds = end > start ? end - start : 0;
    return read;
}

const qn_gpu_driver_class qn_opencl_driver = {
    .name = "opencl",
    .count = count_devices,
    .is_cpu = is_cpu,
    .open = open_driver,
    .close = close_driver,
    .alloc = alloc_memory,
    .free = free_memory,
    .upload = upload,
    .download = download,
    .copy = copy,
    .find_kernel = find_kernel,
    .release_kernel = release_kernel,
    .launch = launch_kernel,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .mark = mark,
    .poll = poll_event,
    .follow = follow,
    .elapsed = elapsed,
};
