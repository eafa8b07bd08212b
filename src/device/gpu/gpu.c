// A GPU as a device: its record, its limits and costs, and loading weights.
#include "device/gpu/gpu.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "device/gpu/lower.h"
#include "device/host.h"
#include "device/work.h"
#include "quant/tile.h"

extern const qn_device_class qn_cpu_device;

static void release_packer(qn_gpu *gpu) {
    qn_host_free(gpu->packer, &gpu->packed);
    qn_device_close(gpu->packer);
    gpu->packer = NULL;
}

static void gpu_close(qn_device *device) {
    qn_gpu *gpu = (qn_gpu *)device;
    qn_gpu_drain(gpu, NULL);
    qn_gpu_free(device, &gpu->levels);
    qn_gpu_close_queue(gpu);
    release_packer(gpu);

    for (uint32_t i = 0; i < QN_VARIANT_COUNT && gpu->calls->release_kernel; i++) {
        if (gpu->kernels[i]) {
            gpu->calls->release_kernel(gpu->driver, gpu->kernels[i]);
        }
    }
    gpu->calls->close(gpu->driver);
    qn_free(gpu);
}

static void gpu_limits(const qn_device *device, qn_device_limits *limits) {
    const qn_gpu *gpu = (const qn_gpu *)device;
    *limits = (qn_device_limits){
        .threads = gpu->driver->units,
        .memory = qn_gpu_free_bytes(gpu),
        .largest_buffer = qn_gpu_largest_buffer(gpu),
        .has_half_products = gpu->calls->gemm != NULL,
        .named_only = gpu->is_cpu,
        .layout = "strips",
        .layout_version = QN_TILE_LAYOUT_VERSION,
    };
    qn_print(limits->name, sizeof limits->name, "%s", gpu->name);
    qn_print(limits->description, sizeof limits->description, "%s", gpu->driver->description);
    qn_print(limits->kernels, sizeof limits->kernels, "%s", gpu->calls->name);
}

static uint64_t matrix_bytes(uint32_t type, uint32_t rows, uint32_t columns) {
    return qn_round_up(rows, QN_STRIP_ROWS) * qn_row_bytes(type, columns);
}

static bool can_hold_matrices(const qn_gpu *gpu, const qn_command *command) {
    for (const qn_operand *input = command->inputs; input < command->inputs + QN_MAX_INPUTS; input++) {
        if (input->slot == QN_SLOT_WEIGHTS && input->rows > 1 &&
            matrix_bytes(input->type, input->rows, input->width) > qn_gpu_largest_buffer(gpu)) {
            return false;
        }
    }
    return true;
}

// A compute unit does some 100 multiply-adds in a nanosecond, and reading a weight takes as long as ten of them.
static double gpu_cost(const qn_device *device, const qn_command *command, uint32_t rows) {
    const qn_gpu *gpu = (const qn_gpu *)device;
    if (!qn_gpu_can_run(command) || !can_hold_matrices(gpu, command)) {
        return QN_CANNOT_RUN;
    }
    return qn_command_row_work(command) * (rows + 10) / (100.0 * gpu->driver->units);
}

static uint64_t gpu_weight_bytes(const qn_device *device, const qn_weight_info *weight) {
    (void)device;
    return weight->is_matrix ? matrix_bytes(weight->type, weight->rows, weight->columns)
                             : weight->rows * qn_row_bytes(weight->type, weight->columns);
}

static bool gpu_load_weight(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset,
                            quern_error *error) {
    qn_gpu *gpu = (qn_gpu *)device;
    gpu->packer = gpu->packer ? gpu->packer : qn_cpu_device.open(&gpu->packer_options, error);
    if (!gpu->packer) {
        return false;
    }

    uint64_t bytes = gpu_weight_bytes(device, weight);
    if (bytes > gpu->packed.size) {
        qn_host_free(gpu->packer, &gpu->packed);
        if (!qn_host_alloc(gpu->packer, bytes, true, &gpu->packed, error)) {
            qn_host_free(gpu->packer, &gpu->packed);
            return false;
        }
    }
    return qn_cpu_device.load_weight(gpu->packer, weight, &gpu->packed, 0, error) &&
           qn_device_copy_now(device, &(qn_copy){buffer, offset, &gpu->packed, 0, bytes}, error);
}

bool qn_gpu_finish_loading(qn_gpu *gpu, quern_error *error) {
    release_packer(gpu);
    if (gpu->levels.handle) {
        return true;
    }

    qn_buffer levels = {.host = qn_alloc(1, sizeof(qn_gpu_levels), error), .size = sizeof(qn_gpu_levels)};
    if (!levels.host) {
        return false;
    }
    qn_gpu_fill_levels(levels.host);
    bool sent = qn_gpu_alloc(&gpu->device, levels.size, true, &gpu->levels, error) &&
                qn_device_copy_now(&gpu->device, &(qn_copy){&gpu->levels, 0, &levels, 0, levels.size}, error);
    if (!sent) {
        qn_gpu_free(&gpu->device, &gpu->levels);
    }
    qn_free(levels.host);
    return sent;
}

qn_gpu_kernel *qn_gpu_kernel_of(qn_gpu *gpu, qn_gpu_variant_number variant, quern_error *error) {
    if (!gpu->kernels[variant]) {
        gpu->kernels[variant] = gpu->calls->find_kernel(gpu->driver, &qn_gpu_variants[variant], error);
    }
    return gpu->kernels[variant];
}

static const qn_device_class gpu_class = {
    .close = gpu_close,
    .limits = gpu_limits,
    .cost = gpu_cost,
    .weight_bytes = gpu_weight_bytes,
    .scratch_bytes = qn_gpu_scratch_bytes,
    .alloc = qn_gpu_alloc,
    .free = qn_gpu_free,
    .alloc_parts = qn_gpu_alloc_parts,
    .load_weight = gpu_load_weight,
    .prepare = qn_gpu_prepare,
    .release = qn_gpu_release,
    .copy = qn_gpu_copy,
    .submit = qn_gpu_submit,
    .wait = qn_gpu_wait,
    .stream = qn_gpu_stream,
    .pin = qn_gpu_pin,
    .unpin = qn_gpu_unpin,
    .measure_peaks = qn_gpu_measure_peaks,
};

qn_device *qn_gpu_open(const qn_gpu_driver_class *class, uint32_t index, const qn_device_options *options,
                       quern_error *error) {
    qn_gpu *gpu = qn_alloc(1, sizeof *gpu, error);
    if (!gpu) {
        return NULL;
    }
    qn_print(gpu->name, sizeof gpu->name, "%s%u", class->name, index);
    gpu->class = gpu_class;
    gpu->class.name = gpu->name;
    gpu->device.class = &gpu->class;
    gpu->calls = class;
    gpu->is_cpu = class->is_cpu && class->is_cpu(index);
    gpu->packer_options.threads = options->threads;

    gpu->driver = class->open(index, options, error);
    if (gpu->driver && qn_gpu_open_queue(gpu, error)) {
        return &gpu->device;
    }
    qn_error_prefix(error, "%s", gpu->name);
    if (gpu->driver) {
        gpu_close(&gpu->device);
    } else {
        qn_free(gpu);
    }
    return NULL;
}
