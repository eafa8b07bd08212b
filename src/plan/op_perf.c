// Timing ops. A case's graph is many copies of one op, each with weights of its own, and the device times each command.
#include "plan/op_perf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/kv_layout.h"
#include "device/work.h"
#include "plan/op_cases.h"
#include "plan/runner_state.h"

enum {
    FEW_ROWS = 16,
    MANY_ROWS = 512,
    DEPTH = 4096, // positions before the timed rows, for attention
    PAGES = (DEPTH + MANY_ROWS) / QN_PAGE_POSITIONS,
    SCAN_ROWS = 16384, // the longest scan, and the most rows in one of its steps
    SCAN_SEQUENCES = 8,
    MOST_COPIES = 512,
    MOST_RUNS = 9,
    ENOUGH_NANOSECONDS = 300 * 1000 * 1000,
};

static const qn_step_limits usual_limits = {{MANY_ROWS, MANY_ROWS}, 1, DEPTH + MANY_ROWS};
static const qn_step_limits scan_limits = {{SCAN_ROWS, SCAN_SEQUENCES}, SCAN_SEQUENCES, DEPTH + SCAN_ROWS};

typedef struct timer {
    qn_device *device;
    const qn_op_perf_options *options;
    qn_op_timing_report *report;
    void *context;

    const qn_op_case *op_case;
    qn_type type;
    int32_t *tokens; // [SCAN_ROWS]
    uint32_t turn;   // which of its two slots each sequence starts from
    qn_step *step;
    qn_graph *graph;
    qn_runner *runner;
} timer;

static void unload(timer *t) {
    qn_runner_destroy(t->runner);
    qn_graph_destroy(t->graph);
    qn_step_destroy(t->step);
    t->step = NULL;
    t->runner = NULL;
    t->graph = NULL;
}

static bool plan_copies(timer *t, uint32_t copies, quern_error *error) {
    unload(t);
    qn_step_limits limits = t->op_case->op == QN_OP_SSM_SCAN ? scan_limits : usual_limits;
    qn_runner_options options = {&t->device, 1, limits, .no_fusion = !qn_op_info_of(t->op_case->op)->fused,
                                 .timed = true};
    t->graph = qn_op_case_graph(t->op_case, t->type, copies, error);
    t->runner = t->graph ? qn_runner_create(t->graph, &options, error) : NULL;
    t->step = t->runner ? qn_step_create(&limits, error) : NULL;
    return t->step != NULL;
}

// Only a scan has several sequences, and it has no pages.
static bool run_rows(timer *t, uint32_t position, uint32_t sequences, uint32_t rows, quern_error *error) {
    uint32_t pages[PAGES];
    for (uint32_t i = 0; i < PAGES; i++) {
        pages[i] = i;
    }
    bool is_scan = t->op_case->op == QN_OP_SSM_SCAN;

    qn_step_clear(t->step);
    for (uint32_t s = 0; s < sequences; s++) {
        qn_step_place place = {{is_scan ? NULL : pages, is_scan ? NULL : pages}, .source = 2 * s + t->turn};
        qn_step_add(t->step, t->tokens, rows, position, &place, is_scan ? 1 : rows);
        qn_step_snapshot(t->step, position + rows, rows == 1 ? place.source : place.source ^ 1);
    }
    t->turn ^= rows > 1;

    float *results = NULL;
    return qn_runner_run(t->runner, t->step, NULL, &results, error);
}

// Pages that were never written would all be one page of zeros, which sits in the cache.
static bool load(timer *t, quern_error *error) {
    bool loaded =
        qn_runner_load(t->runner, (uint32_t[QN_STORE_COUNT]){PAGES, PAGES, 2 * SCAN_SEQUENCES}, NULL, NULL, error);
    if (loaded && t->op_case->op == QN_OP_ATTENTION) {
        loaded = run_rows(t, 0, 1, QN_PAGE_POSITIONS, error);
        for (uint32_t page = 1; page < PAGES && loaded; page++) {
            loaded = qn_runner_copy_unit(t->runner, QN_STORE_PAGES, 0, page, error);
        }
    }
    return loaded;
}

// The mean nanoseconds of the case's op in the last run, and one of its commands. NULL if the plan lacks the op.
static const qn_command *take_times(const timer *t, double *nanoseconds) {
    qn_plan *plan = t->runner->last_plan;
    const qn_command *found = NULL;
    double total = 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->command_count; i++) {
        if (plan->commands[i].op == t->op_case->op) {
            found = &plan->commands[i];
            total += (double)plan->times[i];
            count++;
        }
    }
    *nanoseconds = count > 0 ? total / count : 0;
    return found;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// `seconds` is for one of `steps` equal steps.
static bool report_timing(const timer *t, const qn_command *command, double seconds, uint32_t steps) {
    const qn_device_peaks *peaks = &t->options->peaks;
    qn_command_work work = qn_command_work_of(command, t->step);
    qn_type cache_type = qn_kv_tensor_type(t->op_case->kv.key_type);
    qn_op_timing timing = {
        .op = qn_op_info_of(command->op)->name,
        .type = qn_type_info_of(t->op_case->op == QN_OP_ATTENTION ? cache_type : t->type)->name,
        .rows = t->step->live[QN_AXIS_TOKENS] * steps,
        .sequences = t->step->sequence_count,
        .seconds = seconds * steps,
        .operations = qn_work_operations(&work) * steps,
        .bytes = work.bytes * steps,
    };
    size_t length = qn_print(timing.shape, sizeof timing.shape, "%s", t->op_case->variant);
    if (t->op_case->op == QN_OP_SSM_SCAN) {
        qn_print(timing.shape + length, sizeof timing.shape - length, ", %u of %u", timing.sequences,
                 timing.rows / timing.sequences);
    }

    double reading = work.bytes / peaks->bytes;
    double multiplying = (work.int8_operations + 2 * work.int16_operations) / peaks->int8_operations +
                         work.bf16_operations / peaks->bf16_operations +
                         work.float_operations / peaks->float_operations;
    timing.bound_by_memory = reading >= multiplying;
    timing.share = fmax(reading, multiplying) / seconds;
    return t->report(t->context, &timing);
}

// The first run only touches the memory. More rows than a step holds go in several, as a prompt's do.
static bool time_rows(timer *t, uint32_t sequences, uint32_t length, quern_error *error) {
    uint32_t steps = (uint32_t)qn_divide_up((uint64_t)sequences * length, SCAN_ROWS);
    double samples[MOST_RUNS + 1] = {0};
    const qn_command *command = NULL;
    uint32_t runs = 0;

    for (uint64_t start = qn_os_time(); runs < 2 || (runs <= MOST_RUNS && qn_os_time() - start < ENOUGH_NANOSECONDS);
         runs++) {
        for (uint32_t step = 0; step < (runs > 0 ? steps : 1); step++) {
            double nanoseconds = 0;
            if (!run_rows(t, DEPTH + step * (length / steps), sequences, length / steps, error)) {
                return false;
            }
            command = take_times(t, &nanoseconds);
            samples[runs] += nanoseconds / steps;
        }
    }

    qsort(samples + 1, runs - 1, sizeof *samples, compare_doubles);
    return !command || report_timing(t, command, fmax(samples[1 + (runs - 1) / 2], 1) / 1e9, steps);
}

static bool time_scans(timer *t, quern_error *error) {
    bool timed = load(t, error);
    for (uint32_t sequences = 1; sequences <= SCAN_SEQUENCES; sequences *= 2) {
        for (uint32_t length = 1; length <= SCAN_ROWS && timed; length *= 2) {
            timed = time_rows(t, sequences, length, error);
        }
    }
    return timed;
}

// Many rows are bound by arithmetic wherever the weights are, so one copy serves.
static bool time_case(timer *t, quern_error *error) {
    if (!plan_copies(t, 1, error)) {
        return error->status == QUERN_ERROR_UNSUPPORTED;
    }
    qn_op op = t->op_case->op;
    if (op == QN_OP_SSM_SCAN) {
        return time_scans(t, error);
    }

    qn_runner_needs needs = qn_runner_needs_of(t->runner, 0);
    uint64_t bytes =
        needs.weights + needs.unit[QN_STORE_SLOTS] + (op == QN_OP_ATTENTION ? PAGES * needs.unit[QN_STORE_PAGES] : 0);
    bool streams = op == QN_OP_ATTENTION || op == QN_OP_GATED_DELTA || (t->op_case->each_type && op != QN_OP_EMBED);
    uint64_t copies = streams ? qn_min(qn_divide_up(t->options->rotation_bytes, bytes), MOST_COPIES) : 1;

    bool timed = plan_copies(t, (uint32_t)copies, error) && load(t, error);
    for (uint32_t rows = 1; rows <= FEW_ROWS && timed; rows *= 2) {
        timed = time_rows(t, 1, rows, error);
    }
    return timed && plan_copies(t, 1, error) && load(t, error) && time_rows(t, 1, MANY_ROWS, error);
}

bool qn_time_ops(qn_device *device, const qn_op_perf_options *options, qn_op_timing_report *report, void *context,
                 quern_error *error) {
    timer t = {device, options, report, context, .step = NULL};
    t.tokens = qn_op_name_check(options->op, error) ? qn_alloc(SCAN_ROWS, sizeof *t.tokens, error) : NULL;
    bool timed = t.tokens != NULL;
    for (uint32_t i = 0; timed && i < SCAN_ROWS; i++) {
        t.tokens[i] = (int32_t)(i % QN_CASE_VOCABULARY);
    }

    for (size_t i = 0; timed && qn_op_perf_case_at(i); i++) {
        t.op_case = qn_op_perf_case_at(i);
        for (t.type = 0; timed && t.type < QN_TYPE_LIMIT; t.type++) {
            bool wanted = options->type == QN_TYPE_LIMIT || (t.op_case->each_type && t.type == options->type);
            if (wanted && qn_op_case_selected(t.op_case, options->op, t.type)) {
                timed = time_case(&t, error);
            }
        }
    }

    unload(&t);
    qn_free(t.tokens);
    return timed;
}
