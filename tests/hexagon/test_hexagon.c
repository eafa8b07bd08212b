// The hexagon device under qemu, through the device interface: its counts of instructions, and what it refuses.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "device/device.h"
#include "device/hexagon/hexagon.h"
#include "graph/weight.h"
#include "support/testing.h"

enum {
    SLOTS = QN_SLOT_FIRST_FREE,
    ARENA_BYTES = 4 << 20,
    WEIGHT_BYTES = 16 << 20,
    MOST_COMMANDS = 2000,
};

// A list that repeats one command, over a matrix of ones.
typedef struct rig {
    qn_device *device;
    qn_buffer slots[SLOTS];
    qn_command commands[MOST_COMMANDS];
    qn_command_list list;
    uint64_t times[MOST_COMMANDS];
    quern_error error;
} rig;

static rig r;

static void open_rig(uint32_t threads) {
    if (!qn_hexagon_is_present()) {
        print_message("skipped: there is no qemu-hexagon\n");
        skip();
    }
    r = (rig){.device = qn_device_open("hexagon", &(qn_device_options){.threads = threads}, &r.error)};
    assert_non_null(r.device);
    for (uint32_t slot = QN_SLOT_ARENA; slot <= QN_SLOT_WEIGHTS; slot++) {
        uint64_t size = slot == QN_SLOT_WEIGHTS ? WEIGHT_BYTES : ARENA_BYTES;
        assert_succeeded(r.device->class->alloc(r.device, size, true, &r.slots[slot], &r.error), &r.error);
    }
}

static int close_rig(void **state) {
    (void)state;
    for (uint32_t slot = 0; r.device && slot < SLOTS; slot++) {
        r.device->class->free(r.device, &r.slots[slot]);
    }
    qn_device_close(r.device);
    r.device = NULL;
    return unsetenv("QEMU_PLUGIN");
}

// Its input is at the start of the arena, and its output in the middle.
static void set_matmul(qn_type type, uint32_t outputs, uint32_t columns, uint32_t rows, uint32_t repeats) {
    static float ones[16384];
    static uint8_t row[sizeof ones];
    for (uint32_t i = 0; i < columns; i++) {
        ones[i] = 1;
    }
    qn_type_info_of(type)->encode(ones, row, columns);
    qn_weight_info weight = {"ones", outputs, columns, true, type, .constant = row, .constant_rows = 1};
    assert_succeeded(r.device->class->load_weight(r.device, &weight, &r.slots[QN_SLOT_WEIGHTS], 0, &r.error), &r.error);

    for (uint32_t i = 0; i < repeats; i++) {
        r.commands[i] = (qn_command){
            QN_OP_MATMUL,
            .inputs = {{0, QN_SLOT_ARENA, QN_TYPE_F32, rows, columns}, {0, QN_SLOT_WEIGHTS, type, outputs, columns}},
            .output = {ARENA_BYTES / 2, QN_SLOT_ARENA, QN_TYPE_F32, rows, outputs}};
    }
    r.list = (qn_command_list){r.commands, repeats, {{rows, rows}, 1, rows}};
}

// Runs the list over all its rows, each of which has that token.
static bool run(int32_t token, const atomic_bool *cancel) {
    qn_prepared *prepared = r.device->class->prepare(r.device, &r.list, r.slots, &r.error);
    if (!prepared) {
        return false;
    }
    int32_t tokens[64];
    for (size_t i = 0; i < QN_COUNT(tokens); i++) {
        tokens[i] = token;
    }
    qn_step *step = qn_step_create(&r.list.limits, NULL);
    qn_step_add(step, tokens, r.list.limits.positions, 0, &(qn_step_place){0}, 1);

    qn_fence fence = {0};
    qn_submission submission = {step, cancel, .times = r.times};
    bool ran =
        r.device->class->submit(r.device, prepared, &submission, &fence, &r.error) && qn_fence_wait(fence, &r.error);
    qn_step_destroy(step);
    r.device->class->release(r.device, prepared);
    return ran;
}

static void copy(qn_copy what) {
    assert_succeeded(qn_device_copy_now(r.device, &what, &r.error), &r.error);
}

// Returns the last output of the last row, where every row is `value` throughout.
static float multiply(float value) {
    static float x[ARENA_BYTES / 2 / sizeof(float)];
    const qn_command *command = r.commands;
    size_t count = (size_t)command->inputs[0].rows * command->inputs[0].width;
    for (size_t i = 0; i < count; i++) {
        x[i] = value;
    }
    copy((qn_copy){&r.slots[QN_SLOT_ARENA], 0, &(qn_buffer){.host = x}, 0, count * sizeof *x});
    assert_succeeded(run(0, NULL), &r.error);

    float y = 0;
    uint64_t last = command->output.offset + ((uint64_t)command->output.rows * command->output.width - 1) * sizeof y;
    copy((qn_copy){&(qn_buffer){.host = &y}, 0, &r.slots[QN_SLOT_ARENA], last, sizeof y});
    return y;
}

// For each 1,024 weights and row, staging included.
static double instructions_of(qn_type type, uint32_t rows) {
    const uint32_t outputs = rows == 1 ? 2048 : 512;
    set_matmul(type, outputs, 2048, rows, 1);
    assert_true(fabsf(multiply(0.5F) - 1024) < 10);
    return (double)r.times[0] * 1024 / outputs / 2048 / rows;
}

// docs/hexagon.md has the figures that it prints.
static void k_quants_take_at_most_twice_the_instructions_of_q4_0(void **state) {
    (void)state;
    assert_int_equal(setenv("QEMU_PLUGIN", QN_CLOCK_PLUGIN, 1), 0);
    open_rig(1);
    for (uint32_t rows = 1; rows <= 16; rows *= 16) {
        double plain = instructions_of(QN_TYPE_Q4_0, rows);
        double others[] = {instructions_of(QN_TYPE_Q8_0, rows), instructions_of(QN_TYPE_Q4_K, rows),
                           instructions_of(QN_TYPE_Q6_K, rows)};
        print_message("%2u rows: Q4_0 %.1f, Q8_0 %.1f, Q4_K %.1f, Q6_K %.1f\n", rows, plain, others[0], others[1],
                      others[2]);

        // One instruction multiplies 128 weights at most, and one that is not a vector's, 8.
        assert_true(plain > 8 && plain < 64);
        for (size_t i = 0; i < QN_COUNT(others); i++) {
            assert_true(others[i] > 8 && others[i] <= 2 * plain);
        }
    }
}

// A strip that wide does not fit in a thread's share of VTCM.
static void long_rows_of_any_size_do_not_overflow(void **state) {
    (void)state;
    open_rig(4);
    static const qn_type types[] = {QN_TYPE_F32, QN_TYPE_F16, QN_TYPE_Q4_0, QN_TYPE_Q8_0, QN_TYPE_Q4_K, QN_TYPE_Q6_K};
    for (size_t i = 0; i < QN_COUNT(types); i++) {
        set_matmul(types[i], 2, 16384, 9, 1);
        assert_true(fabsf(multiply(-3e20F) / -3e20F / 16384 - 1) < 1e-2F);
        assert_true(fabsf(multiply(3e-20F) / 3e-20F / 16384 - 1) < 1e-2F);
        assert_true(multiply(0) == 0);
        assert_false(isfinite(multiply(NAN)));
    }
}

static void more_than_a_mailbox_goes_and_comes_back(void **state) {
    (void)state;
    open_rig(1);
    static uint32_t sent[(3 << 20) / sizeof(uint32_t) + 5];
    static uint32_t back[QN_COUNT(sent)];
    for (uint32_t i = 0; i < QN_COUNT(sent); i++) {
        sent[i] = i * 2654435761U;
    }
    copy((qn_copy){&r.slots[QN_SLOT_ARENA], 3, &(qn_buffer){.host = sent}, 0, sizeof sent});
    copy((qn_copy){&r.slots[QN_SLOT_WEIGHTS], 70, &r.slots[QN_SLOT_ARENA], 3, sizeof sent});
    copy((qn_copy){&(qn_buffer){.host = back}, 0, &r.slots[QN_SLOT_WEIGHTS], 70, sizeof back});
    assert_memory_equal(back, sent, sizeof sent);
}

static void the_dsp_refuses_what_lies_outside_its_buffers(void **state) {
    (void)state;
    open_rig(1);
    qn_buffer large;
    qn_device_limits limits;
    qn_device_read_limits(r.device, &limits);
    assert_succeeded(r.device->class->alloc(r.device, limits.memory, false, &large, &r.error), &r.error);
    r.device->class->free(r.device, &large);
    assert_refused(r.device->class->alloc(r.device, 1ULL << 32 | 128, true, &large, &r.error), &r.error, "no room");
    assert_int_equal(r.error.status, QUERN_ERROR_MEMORY);

    set_matmul(QN_TYPE_Q4_0, 40, 64, 1, 1);
    r.commands[0].output.offset = 1ULL << 32;
    assert_refused(run(0, NULL), &r.error, "outside its buffer");
    r.commands[0].output.offset = 0;
    r.commands[0].inputs[1].type = QN_TYPE_IQ4_NL;
    assert_refused(run(0, NULL), &r.error, "cannot run");

    r.commands[0] = (qn_command){QN_OP_EMBED, .inputs = {{0, QN_SLOT_WEIGHTS, QN_TYPE_Q4_0, 40, 64}},
                                 .output = {0, QN_SLOT_ARENA, QN_TYPE_F32, 1, 64}};
    assert_succeeded(run(39, NULL), &r.error);
    assert_refused(run(40, NULL), &r.error, "past its table");
}

// Whole, it would take minutes.
static void a_cancelled_step_is_cut_short(void **state) {
    (void)state;
    open_rig(2);
    set_matmul(QN_TYPE_Q4_0, 256, 2048, 64, MOST_COMMANDS);
    atomic_bool cancel = true;
    assert_succeeded(run(0, &cancel), &r.error);
    assert_int_equal(r.times[MOST_COMMANDS - 1], 0);

    set_matmul(QN_TYPE_Q4_0, 32, 64, 1, 1);
    assert_true(fabsf(multiply(1) - 64) < 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(k_quants_take_at_most_twice_the_instructions_of_q4_0, close_rig),
        cmocka_unit_test_teardown(long_rows_of_any_size_do_not_overflow, close_rig),
        cmocka_unit_test_teardown(more_than_a_mailbox_goes_and_comes_back, close_rig),
        cmocka_unit_test_teardown(the_dsp_refuses_what_lies_outside_its_buffers, close_rig),
        cmocka_unit_test_teardown(a_cancelled_step_is_cut_short, close_rig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
