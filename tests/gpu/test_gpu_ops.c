// A GPU's ops against `ref`: every case of `quern ops`, and every type in every form of a product, but in fewer
// steps. And what the ops make of experts and heads that do not exist.
#include <math.h>

#include "base/checked.h"
#include "device/device.h"
#include "device/kv_layout.h"
#include "gpu_testing.h"
#include "plan/op_cases.h"
#include "plan/op_check.h"

// Every length of a scan, the few rows and the many of a product, and pages that fill.
static const uint32_t every_size[][QN_OP_SEQUENCES] = {{1}, {1, 1}, {2},     {0, 3},  {4}, {5},
                                                       {6}, {7},    {12, 9}, {66, 3}, {1}};
static const uint32_t three_sizes[][QN_OP_SEQUENCES] = {{1}, {2, 1}, {32}};

// What follows a product's sums is the same for all types.
static bool is_wanted(const qn_op_case *op_case, qn_type type) {
    bool decodes = op_case->op == QN_OP_EMBED || op_case->op == QN_OP_MATMUL;
    return qn_op_case_selected(op_case, NULL, type) &&
           (decodes || type == QN_TYPE_F32 || type == QN_TYPE_Q4_K || type == QN_TYPE_MXFP4);
}

static bool passes(qn_device *device, const qn_op_case *op_case, qn_type type) {
    qn_op_steps steps = type == QN_TYPE_F32 ? (qn_op_steps){every_size, QN_COUNT(every_size)}
                                            : (qn_op_steps){three_sizes, QN_COUNT(three_sizes)};
    quern_error error;
    qn_op_result result;
    assert_succeeded(qn_check_op_case(device, op_case, type, &steps, &result, &error), &error);
    if (!result.passed) {
        print_error("%s (%s): supported %d, error %g of %g\n", result.op, result.shape, result.supported, result.error,
                    result.tolerance);
    }
    return result.passed;
}

static void every_op_and_type_matches_the_reference(void **state) {
    (void)state;
    qn_device *device = open_gpu(tested_gpu());
    bool has_run[QN_OP_COUNT] = {0};
    uint32_t failures = 0;
    for (size_t i = 0; qn_op_case_at(i); i++) {
        for (qn_type type = 0; type < QN_TYPE_LIMIT; type++) {
            if (is_wanted(qn_op_case_at(i), type)) {
                failures += !passes(device, qn_op_case_at(i), type);
                has_run[qn_op_case_at(i)->op] = true;
            }
        }
    }
    qn_device_close(device);

    assert_int_equal(failures, 0);
    for (qn_op op = 0; op < QN_OP_COUNT; op++) {
        assert_true(has_run[op]);
    }
}

// ---- Numbers that no check of a command can see ---------------------------------------------------------------------

enum {
    WIDTH = 32,                             // of every input, and of an expert's output
    MANY = 128,                             // rows, which go through lists of assignments
    NUMBERS = MANY * WIDTH * sizeof(float), // places in the arena, after the inputs
    RESULTS = 2 * NUMBERS,
};

static const qn_kv_shape kv = {1, WIDTH, WIDTH, QN_KV_F16, QN_KV_F16};
static const qn_operand inputs = {0, QN_SLOT_ARENA, QN_TYPE_F32, MANY, WIDTH};
static const qn_operand matrices = {0, QN_SLOT_WEIGHTS, QN_TYPE_F32, 2 * WIDTH, WIDTH};

static void fill(qn_device *device, const qn_buffer *buffer, uint64_t offset, size_t count, float number) {
    static float numbers[MANY * WIDTH];
    quern_error error;
    for (size_t i = 0; i < count; i++) {
        numbers[i] = number;
    }
    qn_copy copy = {buffer, offset, &(qn_buffer){.host = numbers}, 0, count * sizeof *numbers};
    assert_succeeded(qn_device_copy_now(device, &copy, &error), &error);
}

// Inputs are ones, keys are zeros, and the weights of expert 0 are ones and those of expert 1 twos. All experts or
// heads that the command reads are `number`.
static float first_result(qn_device *device, const qn_command *command, uint32_t rows, float number) {
    const qn_device_class *calls = device->class;
    const qn_command_list list = {command, 1, {{rows, 1}, 1, rows}};
    const uint64_t expert_bytes = sizeof(float[WIDTH][WIDTH]);
    const uint64_t sizes[] = {[QN_SLOT_ARENA] = 2 * RESULTS,
                              [QN_SLOT_SCRATCH] = calls->scratch_bytes(device, &list),
                              [QN_SLOT_WEIGHTS] = 2 * expert_bytes,
                              [QN_SLOT_FIRST_FREE] = qn_kv_page_bytes(&kv)};
    qn_buffer slots[QN_COUNT(sizes)];
    quern_error error;
    for (size_t slot = 0; slot < QN_COUNT(slots); slot++) {
        assert_succeeded(calls->alloc(device, sizes[slot], true, &slots[slot], &error), &error);
    }
    fill(device, &slots[QN_SLOT_ARENA], 0, MANY * WIDTH, 1);
    fill(device, &slots[QN_SLOT_ARENA], NUMBERS, MANY * WIDTH, number);
    fill(device, &slots[QN_SLOT_WEIGHTS], 0, WIDTH * WIDTH, 1);
    fill(device, &slots[QN_SLOT_WEIGHTS], expert_bytes, WIDTH * WIDTH, 2);

    qn_step *step = qn_step_create(&list.limits, &error);
    qn_step_add(step, (int32_t[MANY]){0}, rows, 0, &(qn_step_place){0}, 0);
    qn_prepared *prepared = calls->prepare(device, &list, slots, &error);
    float result = 0;
    qn_copy copy = {&(qn_buffer){.host = &result}, 0, &slots[QN_SLOT_ARENA], RESULTS, sizeof result};
    assert_succeeded(prepared &&
                         calls->submit(device, prepared, &(qn_submission){.step = step}, &(qn_fence){0}, &error) &&
                         qn_device_copy_now(device, &copy, &error),
                     &error);

    calls->release(device, prepared);
    qn_step_destroy(step);
    for (size_t slot = 0; slot < QN_COUNT(slots); slot++) {
        calls->free(device, &slots[slot]);
    }
    return result;
}

// Each counts as number 0. Every row chooses twice, so an expert gets more assignments than its list has room for.
static void an_expert_or_a_head_that_does_not_exist_is_harmless(void **state) {
    (void)state;
    const qn_command product = {QN_OP_EXPERT_MATMUL, .attributes.experts = 2,
                                .inputs = {inputs, matrices, {NUMBERS, QN_SLOT_ARENA, QN_TYPE_F32, MANY, 4}},
                                .output = {RESULTS, QN_SLOT_ARENA, QN_TYPE_F32, MANY, 2 * WIDTH}};
    const qn_command map = {
        QN_OP_ATTENTION_MAP, .attributes = {.kv = kv, .store = QN_STORE_BLOCKS, .kv_frames = 4, .scale = 1},
        .inputs = {inputs, {.slot = QN_SLOT_FIRST_FREE}, {NUMBERS, QN_SLOT_ARENA, QN_TYPE_F32, 1, 1}},
        .output = {RESULTS, QN_SLOT_ARENA, QN_TYPE_F32, MANY, 4}};
    qn_device *device = open_gpu(tested_gpu());
    assert_true(first_result(device, &product, MANY, 1) == 2 * WIDTH);

    const float numbers[] = {2, 1e6F, -1e6F, NAN};
    for (size_t i = 0; i < QN_COUNT(numbers); i++) {
        assert_true(first_result(device, &product, 1, numbers[i]) == WIDTH);
        assert_true(first_result(device, &product, MANY, numbers[i]) == WIDTH);
        assert_true(fabsf(first_result(device, &map, 1, numbers[i]) - 0.25F) < 1e-6F);
    }
    qn_device_close(device);
}

// The second score is NaN, and the others are 1.
static void a_score_that_is_nan_wins(void **state) {
    (void)state;
    const qn_command route = {QN_OP_ROUTE, .attributes.renormalized = true,
                              .inputs = {{NUMBERS - sizeof(float), QN_SLOT_ARENA, QN_TYPE_F32, 1, 2}},
                              .output = {RESULTS, QN_SLOT_ARENA, QN_TYPE_F32, 1, 2}};
    qn_device *device = open_gpu(tested_gpu());
    assert_true(first_result(device, &route, 1, NAN) == 1);
    qn_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_and_type_matches_the_reference),
        cmocka_unit_test(an_expert_or_a_head_that_does_not_exist_is_harmless),
        cmocka_unit_test(a_score_that_is_nan_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
