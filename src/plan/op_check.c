// The op check. Two sequences go through each case's graph three times: on `ref`, on the device in uneven batches, and
// on the device one row at a time.
#include "plan/op_check.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "plan/op_cases.h"
#include "plan/runner_state.h"

enum {
    SEQUENCES = QN_OP_SEQUENCES,
    SHORT_LENGTH = 53,
    LONG_LENGTH = 600, // for attention: more than two of the CPU's spans
    PAGES = LONG_LENGTH / QN_PAGE_POSITIONS + 1,
    MAX_ROWS = QN_OP_MOST_ROWS + SEQUENCES + 1,
    SEQUENCE_SLOTS = 3,

    // For a quick check. Its steps still have 1, 3, 4, 5, 7 and 13 rows.
    QUICK_LENGTH = 14,
    QUICK_OUTPUTS = 83,
    QUICK_PAST_A_PAGE = 70,
    QUICK_PAST_A_SPAN = 265,
    QUICK_SMALL_HEADS = 200, // channels in all, up to which attention goes past a span
};

static const qn_step_limits limits = {{MAX_ROWS, MAX_ROWS}, SEQUENCES, LONG_LENGTH + 1};
static const uint32_t units[QN_STORE_COUNT] = {
    [QN_STORE_PAGES] = SEQUENCES * PAGES,
    [QN_STORE_WINDOW_PAGES] = SEQUENCES * PAGES,
    [QN_STORE_SLOTS] = SEQUENCES * SEQUENCE_SLOTS,
    [QN_STORE_BLOCKS] = SEQUENCES,
};

// The rows that each sequence brings to a step, in rotation.
static const uint32_t batches[][SEQUENCES] = {{2, 0},  {1, 2}, {0, 4},   {3, 2}, {7, 4},
                                              {12, 9}, {1, 1}, {97, 30}, {3, 0}};
static const uint32_t single_rows[][SEQUENCES] = {{1, 0}, {0, 1}};
static const qn_op_steps uneven = {batches, QN_COUNT(batches)};
static const qn_op_steps singly = {single_rows, QN_COUNT(single_rows)};

typedef struct trial {
    const qn_graph *graph;
    qn_op op;
    const qn_op_steps *steps;
    const qn_op_steps *other_steps; // that must give the same results; may be NULL
    uint32_t lengths[SEQUENCES];
    size_t width; // of a result row; results are the first sequence's rows, then the second's
} trial;

static uint32_t page_of(uint32_t number, uint32_t sequence) {
    return (PAGES - 1 - number) * SEQUENCES + sequence;
}

// Steps of several rows run one row too far, as a draft does, and the next starts from the snapshot before it. A single
// row overwrites its source.
static void add_snapshots(qn_step *step, uint32_t length, uint32_t count, uint32_t *slot) {
    uint32_t first = *slot - *slot % SEQUENCE_SLOTS;
    if (count > 1) {
        qn_step_snapshot(step, length + 1, first + (*slot + 2) % SEQUENCE_SLOTS);
        *slot = first + (*slot + 1) % SEQUENCE_SLOTS;
    }
    qn_step_snapshot(step, length, *slot);
}

// Returns the rows added, which may be one more than `count`.
static uint32_t add_rows(qn_step *step, uint32_t sequence, uint32_t position, uint32_t count, uint32_t *slot) {
    // The sequences' pages are interleaved, and backwards. Window pages are each the other sequence's.
    uint32_t pages[QN_PAGED_STORES][PAGES];
    for (uint32_t i = 0; i < PAGES; i++) {
        pages[QN_STORE_PAGES][i] = page_of(i, sequence);
        pages[QN_STORE_WINDOW_PAGES][i] = page_of(i, 1 - sequence);
    }

    uint32_t rows = count + (count > 1);
    int32_t tokens[MAX_ROWS];
    for (uint32_t i = 0; i < rows; i++) {
        uint32_t at = position + i;
        tokens[i] = (int32_t)((at * 37 + at / QN_CASE_VOCABULARY * 11 + sequence * 50) % QN_CASE_VOCABULARY);
    }
    qn_step_add(step, tokens, rows, position, &(qn_step_place){{pages[0], pages[1]}, *slot, 1 - sequence}, rows);
    add_snapshots(step, position + count, count, slot);
    return rows;
}

static bool run_steps(const trial *t, qn_runner *runner, qn_step *step, const qn_op_steps *steps, float *results,
                      quern_error *error) {
    uint32_t done[SEQUENCES] = {0};
    uint32_t slots[SEQUENCES] = {0, SEQUENCE_SLOTS};
    for (size_t turn = 0; done[0] < t->lengths[0] || done[1] < t->lengths[1]; turn++) {
        const uint32_t *wanted = steps->rows[turn % steps->count];
        uint32_t counts[SEQUENCES];
        uint32_t added[SEQUENCES];
        qn_step_clear(step);
        for (uint32_t s = 0; s < SEQUENCES; s++) {
            counts[s] = (uint32_t)qn_min(wanted[s], t->lengths[s] - done[s]);
            added[s] = counts[s] > 0 ? add_rows(step, s, done[s], counts[s], &slots[s]) : 0;
        }
        if (step->sequence_count == 0) {
            continue;
        }

        float *rows = NULL;
        if (!qn_runner_run(runner, step, NULL, &rows, error)) {
            return false;
        }
        for (uint32_t s = 0; s < SEQUENCES; s++) {
            memcpy(results + (s * t->lengths[0] + done[s]) * t->width, rows, counts[s] * t->width * sizeof *rows);
            rows += added[s] * t->width;
            done[s] += counts[s];
        }
    }
    return true;
}

static bool plan_has(const qn_runner *runner, qn_op op) {
    for (const qn_plan *plan = runner->plans; plan < runner->plans + QN_PLAN_CLASS_COUNT; plan++) {
        for (uint32_t i = 0; i < plan->command_count; i++) {
            if (plan->commands[i].op == op) {
                return true;
            }
        }
    }
    return false;
}

// Each sequence's block gets an input of its own.
static bool initialize_blocks(qn_runner *runner, quern_error *error) {
    size_t count = qn_runner_input_bytes(runner) / sizeof(float);
    float *input = qn_alloc(count, sizeof *input, error);
    bool initialized = input != NULL;
    uint32_t random = 1;
    for (uint32_t block = 0; block < runner->block_count && initialized; block++) {
        for (size_t i = 0; i < count; i++) {
            random = random * 1664525 + 1013904223;
            input[i] = (float)random * 0x1p-31F - 1;
        }
        initialized = qn_runner_initialize(runner, block, input, NULL, error);
    }
    qn_free(input);
    return initialized;
}

// Fails with QUERN_ERROR_UNSUPPORTED if the device does not run `op`.
static bool run_on(const trial *t, qn_device *device, qn_op op, const qn_op_steps *steps, float *results,
                   quern_error *error) {
    qn_runner_options options = {&device, 1, limits, .no_fusion = !qn_op_info_of(op)->fused};
    qn_runner *runner = qn_runner_create(t->graph, &options, error);
    qn_step *step = runner ? qn_step_create(&limits, error) : NULL;

    bool ran = step && (plan_has(runner, op) || qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the op is not in the plan")) &&
               qn_runner_load(runner, units, NULL, NULL, error) && initialize_blocks(runner, error) &&
               run_steps(t, runner, step, steps, results, error);
    qn_step_destroy(step);
    qn_runner_destroy(runner);
    return ran;
}

// That of the worst row, so that one wrong row cannot hide among hundreds.
static double worst_error(const float *expected, const float *actual, size_t rows, size_t width) {
    double worst = 0;
    for (size_t row = 0; row < rows; row++) {
        double squares = 1e-30;
        double error_squares = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++) {
            squares += (double)expected[i] * expected[i];
            error_squares += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
        }
        worst = isfinite(error_squares) ? fmax(worst, error_squares / squares) : INFINITY;
    }
    return worst;
}

// What any device may need, as a normalized mean squared error.
static double usual_tolerance(const qn_op_case *op_case, qn_type type, bool attends_in_fp16) {
    qn_op op = op_case->op;
    bool multiplies = qn_op_info_of(op)->multiplies;
    if (op == QN_OP_MATMUL && qn_type_info_of(type)->block_size > 1) {
        // Activations have 8 bits, and evenly spread ones may get 7. Random minimums give every output the same error.
        bool has_minimums = type == QN_TYPE_Q2_K || type == QN_TYPE_Q4_K || type == QN_TYPE_Q5_K;
        if (op_case->extras) {
            return type == QN_TYPE_Q8_N ? 1e-3 : 1e-9; // its staging rounds equal inputs, all the same way
        }
        return has_minimums ? 5e-4 : 1e-4;
    }
    if (multiplies && qn_type_info_of(type)->block_size > 1) {
        return 1e-3;
    }
    if (multiplies && type == QN_TYPE_BF16) {
        return 1e-4; // activations may be rounded to BF16
    }

    // Attention may round to 16 bits, as its cache does. Scores in the hundreds magnify that.
    if (op == QN_OP_ATTENTION && op_case->extras) {
        return 1e-4;
    }
    bool attends = op == QN_OP_ATTENTION || op == QN_OP_KV_WRITE || op == QN_OP_QKV || op_case->frames > 0;
    return !attends ? 1e-9 : attends_in_fp16 ? 2e-4 : 1e-6;
}

// What a device needs that rounds the factors of its products to 16 bits. The cases of other ops than matmul may have
// an F16 matrix beside one of their own type.
static double half_product_tolerance(const qn_op_case *op_case, qn_type type) {
    bool has_other_type = op_case->op == QN_OP_QKV || (op_case->op == QN_OP_GATED_LINEAR && op_case->extras);
    if (!qn_op_info_of(op_case->op)->multiplies || op_case->experts > 0 || (type == QN_TYPE_F32 && !has_other_type)) {
        return 0;
    }
    return type == QN_TYPE_F32 || type == QN_TYPE_F16 ? 1e-6 : 1e-4;
}

static double tolerance_of(const qn_device *device, const qn_op_case *op_case, qn_type type) {
    qn_device_limits own;
    qn_device_read_limits(device, &own);
    return fmax(usual_tolerance(op_case, type, own.attends_in_fp16),
                own.has_half_products ? half_product_tolerance(op_case, type) : 0);
}

static bool compare(const trial *t, qn_device *device, qn_device *ref, qn_op_result *result, quern_error *error) {
    size_t rows = t->lengths[0] + t->lengths[1];
    float *expected = qn_alloc(3 * rows * t->width, sizeof *expected, error);
    if (!expected) {
        return false;
    }
    float *together = expected + rows * t->width;
    float *apart = t->other_steps ? together + rows * t->width : together;

    quern_error failure = {0};
    result->supported = run_on(t, device, t->op, t->steps, together, &failure) &&
                        (!t->other_steps || run_on(t, device, t->op, t->other_steps, apart, &failure)) &&
                        run_on(t, ref, QN_OP_LOGIT_ROWS, t->steps, expected, &failure);
    if (result->supported) {
        result->error =
            fmax(worst_error(expected, together, rows, t->width), worst_error(expected, apart, rows, t->width));
        result->bits_differ =
            device->class->is_host && memcmp((void *)together, (void *)apart, rows * t->width * sizeof *apart) != 0;
        result->passed = result->error <= result->tolerance && !result->bits_differ;
    }

    qn_free(expected);
    return result->supported || failure.status == QUERN_ERROR_UNSUPPORTED || qn_fail_with(error, &failure);
}

static void choose_lengths(const qn_op_case *op_case, bool quick, uint32_t lengths[SEQUENCES]) {
    const bool is_causal = op_case->op == QN_OP_ATTENTION && op_case->frames == 0;
    const bool is_small = op_case->heads * (op_case->kv.key_size + op_case->kv.value_size) <= QUICK_SMALL_HEADS;
    if (quick) {
        lengths[0] = !is_causal ? QUICK_LENGTH : is_small ? QUICK_PAST_A_SPAN : QUICK_PAST_A_PAGE;
        lengths[1] = QUICK_LENGTH / 2;
    } else {
        lengths[0] = is_causal ? LONG_LENGTH : SHORT_LENGTH;
        lengths[1] = lengths[0] / 2;
    }
}

static void choose_steps(trial *t, const qn_op_case *op_case, const qn_op_steps *steps, bool quick) {
    if (steps) {
        t->steps = steps;
        for (size_t i = 0; i < steps->count * SEQUENCES; i++) {
            t->lengths[i % SEQUENCES] += steps->rows[i / SEQUENCES][i % SEQUENCES];
        }
        return;
    }
    t->steps = &uneven;
    t->other_steps = &singly;
    choose_lengths(op_case, quick, t->lengths);
}

static bool check_case(qn_device *device, const qn_op_case *op_case, qn_type type, const qn_op_steps *steps, bool quick,
                       qn_op_result *result, quern_error *error) {
    *result = (qn_op_result){.op = qn_op_info_of(op_case->op)->name, .tolerance = tolerance_of(device, op_case, type)};
    qn_print(result->shape, sizeof result->shape, "%s%s%s", qn_type_info_of(type)->name, *op_case->variant ? ", " : "",
             op_case->variant);

    qn_device *ref = qn_device_open("ref", &(qn_device_options){0}, error);
    qn_graph *graph = ref ? qn_op_case_graph(op_case, type, 1, error) : NULL;
    bool compared = graph != NULL;
    if (compared) {
        trial t = {graph, op_case->op, .width = qn_width(graph, graph->logits)};
        choose_steps(&t, op_case, steps, quick);
        compared = compare(&t, device, ref, result, error);
    }
    qn_graph_destroy(graph);
    qn_device_close(ref);
    return compared;
}

bool qn_check_op_case(qn_device *device, const qn_op_case *op_case, qn_type type, const qn_op_steps *steps,
                      qn_op_result *result, quern_error *error) {
    return check_case(device, op_case, type, steps, false, result, error);
}

// The other ops use the same kernels for a type as matmul does.
static bool is_quick(const qn_op_case *op_case, uint32_t type) {
    return op_case->op == QN_OP_MATMUL || type == QN_TYPE_F32 || type == QN_TYPE_Q4_K;
}

static bool check_ops(qn_device *device, const char *op, bool quick, qn_op_report *report, void *context,
                      quern_error *error) {
    bool ran = qn_op_name_check(op, error);
    for (size_t i = 0; ran && qn_op_case_at(i); i++) {
        qn_op_case op_case = *qn_op_case_at(i);
        op_case.outputs = quick ? (uint32_t)qn_min(op_case.outputs, QUICK_OUTPUTS) : op_case.outputs;
        for (uint32_t type = 0; ran && type < QN_TYPE_LIMIT; type++) {
            qn_op_result result;
            if (qn_op_case_selected(&op_case, op, type) && (!quick || is_quick(&op_case, type))) {
                ran = check_case(device, &op_case, type, NULL, quick, &result, error);
                if (ran) {
                    report(context, &result);
                }
            }
        }
    }
    return ran;
}

bool qn_check_ops(qn_device *device, const char *op, qn_op_report *report, void *context, quern_error *error) {
    return check_ops(device, op, false, report, context, error);
}

bool qn_check_ops_quickly(qn_device *device, const char *op, qn_op_report *report, void *context, quern_error *error) {
    return check_ops(device, op, true, report, context, error);
}
