// The `cpu` device: its record, its costs and sizes, and the walk through a command list.
#include "device/cpu/cpu.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/work.h"

extern const qn_device_class qn_cpu_device;

// What the device keeps of a prepared list.
typedef struct cpu_prepared {
    qn_prepared host;
    qn_cpu_scratch scratch;
} cpu_prepared;

typedef struct cpu_run {
    const qn_cpu *cpu;
    const cpu_prepared *prepared;
    const qn_submission *submission;
} cpu_run;

static const qn_cpu_op *op_of(qn_op op) {
    static const qn_cpu_op *const ops[QN_OP_COUNT] = {
        [QN_OP_MATMUL] = &qn_cpu_linear,
        [QN_OP_LINEAR] = &qn_cpu_linear,
        [QN_OP_GATED_LINEAR] = &qn_cpu_linear,
        [QN_OP_QKV] = &qn_cpu_linear,
        [QN_OP_EXPERT_MATMUL] = &qn_cpu_experts,
        [QN_OP_GATED_EXPERTS] = &qn_cpu_experts,
        [QN_OP_ATTENTION] = &qn_cpu_attention,
        [QN_OP_CAUSAL_CONV] = &qn_cpu_causal_conv,
        [QN_OP_SSM_SCAN] = &qn_cpu_ssm_scan,
        [QN_OP_GATED_DELTA] = &qn_cpu_gated_delta,
        [QN_OP_ATTENTION_MAP] = &qn_cpu_attention_map,
    };
    return ops[op] ? ops[op] : qn_cpu_row_op(op);
}

qn_device *qn_cpu_open(const qn_cpu_kernels *kernels, uint32_t threads, quern_error *error) {
    qn_cpu *cpu = qn_alloc(1, sizeof *cpu, error);
    if (!cpu) {
        return NULL;
    }

    *cpu =
        (qn_cpu){{.class = &qn_cpu_device}, kernels, qn_cpu_choose_reading(), qn_pool_create(threads, error), threads};
    if (!cpu->pool) {
        qn_free(cpu);
        return NULL;
    }
    return &cpu->device;
}

static qn_device *cpu_open(const qn_device_options *options, quern_error *error) {
    const qn_cpu_kernels *kernels = qn_cpu_choose_kernels(options->isa, error);
    uint32_t threads = options->threads > 0 ? options->threads : (uint32_t)qn_min(qn_os_core_count(), QN_MAX_THREADS);
    return kernels ? qn_cpu_open(options->no_fp16 ? kernels : qn_cpu_with_fp16(kernels), threads, error) : NULL;
}

static void cpu_close(qn_device *device) {
    qn_pool_destroy(((qn_cpu *)device)->pool);
    qn_free(device);
}

static void cpu_limits(const qn_device *device, qn_device_limits *limits) {
    const qn_cpu *cpu = (const qn_cpu *)device;
    *limits = (qn_device_limits){
        .name = "cpu",
        .threads = cpu->threads,
        .memory = qn_os_available_memory(),
        .attends_in_fp16 = cpu->kernels->attention->in_fp16,
        .layout = "strips",
        .layout_version = QN_TILE_LAYOUT_VERSION,
    };
    qn_os_processor_name(limits->description, sizeof limits->description);
    qn_print(limits->kernels, sizeof limits->kernels, "%s", cpu->kernels->name);
}

static double cpu_cost(const qn_device *device, const qn_command *command, uint32_t rows) {
    const qn_cpu *cpu = (const qn_cpu *)device;

    // A core does some 50 multiply-adds in a nanosecond, and reading a weight takes as long as three of them.
    return op_of(command->op) ? qn_command_row_work(command) * (rows + 3) / (50.0 * cpu->threads) : QN_CANNOT_RUN;
}

static uint64_t cpu_weight_bytes(const qn_device *device, const qn_weight_info *weight) {
    (void)device;
    uint64_t rows = weight->is_matrix ? qn_round_up(weight->rows, QN_STRIP_ROWS) : weight->rows;
    return rows * qn_row_bytes(weight->type, weight->columns);
}

static qn_cpu_scratch scratch_of(const qn_cpu *cpu, const qn_command_list *list) {
    qn_cpu_scratch most = {0};
    for (const qn_command *command = list->commands; command < list->commands + list->count; command++) {
        const qn_cpu_op *op = op_of(command->op);
        qn_cpu_scratch scratch = op->scratch ? op->scratch(cpu, command, &list->limits) : (qn_cpu_scratch){0};
        most.own = qn_max(most.own, qn_round_up(scratch.own, QN_OPERAND_ALIGNMENT));
        most.shared = qn_max(most.shared, scratch.shared);
    }
    return most;
}

static uint64_t cpu_scratch_bytes(const qn_device *device, const qn_command_list *list) {
    const qn_cpu *cpu = (const qn_cpu *)device;
    qn_cpu_scratch scratch = scratch_of(cpu, list);
    return cpu->threads * scratch.own + scratch.shared;
}

static bool cpu_load_weight(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset,
                            quern_error *error) {
    if (!weight->is_matrix) {
        return qn_host_load_rows(device, weight, buffer, offset, error);
    }
    return qn_cpu_load_matrix((qn_cpu *)device, weight, (uint8_t *)buffer->host + offset, error);
}

static qn_prepared *cpu_prepare(qn_device *device, const qn_command_list *list, const qn_buffer *slots,
                                quern_error *error) {
    cpu_prepared *prepared = qn_alloc(1, sizeof *prepared, error);
    if (!prepared) {
        return NULL;
    }
    *prepared = (cpu_prepared){{*list, slots}, scratch_of((qn_cpu *)device, list)};
    return &prepared->host;
}

static void walk_list(void *context, qn_worker *worker) {
    const cpu_run *run = context;
    const qn_command_list *list = &run->prepared->host.list;
    const qn_buffer *slots = run->prepared->host.slots;
    uint8_t *scratch = slots[QN_SLOT_SCRATCH].host;

    qn_cpu_call call = {
        .kernels = run->cpu->kernels,
        .reading = run->cpu->reading,
        .worker = worker,
        .slots = slots,
        .step = run->submission->step,
        .cancel = run->submission->cancel,
        .own_scratch = scratch + worker->index * run->prepared->scratch.own,
        .shared_scratch = scratch + worker->count * run->prepared->scratch.own,
    };
    bool times_wanted = run->submission->times != NULL; // then the last command's time must cover every thread too
    uint64_t *times = worker->index == 0 ? run->submission->times : NULL;
    uint64_t then = times ? qn_os_time() : 0;

    for (uint32_t i = 0; i < list->count; i++) {
        call.command = &list->commands[i];
        call.rows = qn_command_rows(call.command, call.step);
        if (call.rows > 0) {
            op_of(call.command->op)->run(&call);
        }

        if (i + 1 < list->count ? list->commands[i + 1].barrier : times_wanted) {
            qn_pool_barrier(worker);
            call.shared_in_use = false;
        }
        if (times) {
            uint64_t now = qn_os_time();
            times[i] = now - then;
            then = now;
        }
    }
}

static bool cpu_submit(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                       quern_error *error) {
    if (!qn_host_take_turn(device, fence, error)) {
        return false;
    }
    cpu_run run = {(qn_cpu *)device, (cpu_prepared *)prepared, submission};
    qn_pool_run(run.cpu->pool, walk_list, &run);
    return true;
}

const qn_device_class qn_cpu_device = {
    .name = "cpu",
    .is_host = true,
    .open = cpu_open,
    .close = cpu_close,
    .limits = cpu_limits,
    .cost = cpu_cost,
    .weight_bytes = cpu_weight_bytes,
    .scratch_bytes = cpu_scratch_bytes,
    .alloc = qn_host_alloc,
    .free = qn_host_free,
    .load_weight = cpu_load_weight,
    .prepare = cpu_prepare,
    .release = qn_host_release,
    .copy = qn_host_copy,
    .submit = cpu_submit,
    .wait = qn_host_wait,
    .measure_peaks = qn_cpu_measure_peaks,
};
