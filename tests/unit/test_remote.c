// The remote device against far sides on threads: pipelining, what they refuse, and what happens when they fail.
#include <math.h>
#include <poll.h>
#include <string.h>

#include "base/checked.h"
#include "device/kv_layout.h"
#include "device/remote/remote.h"
#include "device/remote/remote_state.h"
#include "device/remote/server_state.h"
#include "engine/engine.h"
#include "plan/runner_state.h"
#include "support/far_sides.h"
#include "support/tiny_speech.h"

enum {
    SHORT_SILENCE = 5 * QN_LINK_PATIENCE
};

static quern_error error;

static quern_model *open_tiny(const char *variant) {
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, variant, TINY_FOLDER);
    return open_model(path);
}

// ---- Engines --------------------------------------------------------------------------------------------------------

enum {
    SEQUENCES = 40,
    REPLY = 4,
};

// Prompts of many lengths, whose chunks begin and end within them, and then steps of a row from each.
static void run_sequences(quern_engine *engine, logit_record *records) {
    static int32_t tokens[SEQUENCES][80];
    quern_request *requests[SEQUENCES];
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        uint32_t length = i == 1 ? 75 : 1 + i % 7;
        random_tokens(tokens[i], length, i);
        quern_request_options request = token_request(tokens[i], length, REPLY);
        record_logits(&request, &records[i]);
        requests[i] = submit(engine, &request);
    }
    run_until_idle(engine);
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        assert_int_equal(result_of(requests[i]).generated_tokens, REPLY);
        quern_request_release(requests[i]);
    }
    quern_engine_destroy(engine);
}

static void pipelined_sequences_keep_all_devices_at_work_and_have_the_cpus_bits(void **state) {
    (void)state;
    static const char *const variants[] = {"llama", "gemma4", "qwen35", "mamba"};
    static logit_record expected[SEQUENCES];
    static logit_record records[SEQUENCES];
    for (size_t v = 0; v < QN_COUNT(variants); v++) {
        quern_model *model = open_tiny(variants[v]);
        quern_engine_options options = engine_options();
        options.parallel = SEQUENCES;
        options.context = 128;
        run_sequences(create_engine(model, &options), expected);

        options.devices = "far0,far1,far2";
        options.tensor_split = "1,1,1";
        options.ubatch = 13;
        memset(asked_at_once, 0, sizeof asked_at_once);
        run_sequences(create_engine_on(model, &options, &far_side_source), records);
        assert_true(asked_at_once[v == 0 ? FAR_SIDES : 2] > 0);
        for (uint32_t i = 0; i < SEQUENCES; i++) {
            assert_same_logits(&records[i], &expected[i]);
        }
        quern_model_close(model);
    }
}

static void three_far_sides_share_the_weights_and_a_step_sends_little(void **state) {
    (void)state;
    quern_model *model = open_moe_model(9, 4, 2);
    quern_engine_options options = engine_options();
    quern_engine *local = create_engine(model, &options);
    options.devices = "far0,far1,far2";
    options.disable = "speculation";
    quern_engine *engine = create_engine_on(model, &options, &far_side_source);

    for (uint32_t device = 0; device < FAR_SIDES; device++) {
        assert_in_range(engine->setup.needs[device].weights, 1, local->setup.needs[0].weights * 45 / 100);
        taps[device].bytes_sent = 0;
    }
    assert_int_equal(engine->setup.needs[engine->setup.host].weights, 0);

    // Four steps, each of a row of 96 values, its angles, and some headers.
    run_prompt(engine, 1, 0, NULL);
    for (uint32_t device = 0; device < FAR_SIDES; device++) {
        assert_in_range(taps[device].bytes_sent, 1, 4 * 1024);
    }
    quern_engine_destroy(engine);
    quern_engine_destroy(local);
    quern_model_close(model);
}

// ---- Refusals -------------------------------------------------------------------------------------------------------

static void check_each_operand_at_the_end(const qn_runner *runner, const qn_plan *plan, bool *has_op) {
    uint64_t sizes[64];
    assert_in_range(runner->slot_counts[0], 1, QN_COUNT(sizes));
    for (uint32_t slot = 0; slot < runner->slot_counts[0]; slot++) {
        sizes[slot] = runner->slots[0][slot].size;
    }
    qn_check_memory memory = {sizes, runner->slot_counts[0], qn_server_weight_bytes, runner->devices[0]};

    for (uint32_t index = 0; index < plan->command_count; index++) {
        has_op[plan->commands[index].op] = true;
        for (uint32_t i = 0; i <= QN_MAX_INPUTS; i++) {
            qn_command command = plan->commands[index];
            qn_command_list list = {&command, 1, plan->limits};
            qn_operand *operand = i < QN_MAX_INPUTS ? &command.inputs[i] : &command.output;
            qn_step_bounds bounds;
            assert_null(qn_check_list(&list, &memory, &bounds, &(uint32_t){0}));
            if (operand->slot == QN_SLOT_NONE) {
                continue;
            }

            // State then has room for no unit, which is a fault of any step.
            operand->offset = qn_round_up(sizes[operand->slot], QN_OPERAND_ALIGNMENT);
            bool is_refused = qn_check_list(&list, &memory, &bounds, &(uint32_t){0}) != NULL;
            for (uint32_t store = 0; store < QN_STORE_COUNT && operand->slot >= QN_SLOT_FIRST_FREE; store++) {
                is_refused = is_refused || bounds.units[store] == 0;
            }
            assert_true(is_refused);
        }
    }
}

static void every_operand_of_every_op_is_checked_against_its_buffer(void **state) {
    (void)state;
    static const char *const variants[] = {"gemma4-moe", "gpt-oss", "qwen35", "mamba", "granite", "speech"};
    bool has_op[QN_OP_COUNT] = {0};
    for (size_t v = 0; v < 2 * QN_COUNT(variants); v++) {
        char path[TEST_PATH_SIZE];
        bool is_speech = v / 2 == QN_COUNT(variants) - 1;
        if (is_speech) {
            test_scratch_path(path, v % 2 ? "speech1" : "speech0");
            tiny_speech_write(path);
        }
        quern_model *model = is_speech ? open_model(path) : open_tiny(variants[v / 2]);
        quern_engine_options options = engine_options();
        options.disable = v % 2 ? "fusion" : NULL;
        quern_engine *engine = create_engine(model, &options);
        for (uint32_t kind = 0; kind < QN_PLAN_CLASS_COUNT; kind++) {
            check_each_operand_at_the_end(engine->setup.runner, &engine->setup.runner->plans[kind], has_op);
        }
        quern_engine_destroy(engine);
        quern_model_close(model);
    }
    for (uint32_t op = 0; op < QN_OP_COUNT; op++) {
        if (!has_op[op]) {
            fail_msg("no model has %s", qn_op_info_of(op)->name);
        }
    }
}

enum {
    WIDTH = 1024, // the matrix is square, and all ones
    ROWS = 128,
    VALUE_BYTES = ROWS * WIDTH * sizeof(float),
    PAGES = 2,
};

static const qn_step_limits limits = {.rows = {ROWS, 1}, .sequences = 1, .positions = 4 * QN_PAGE_POSITIONS};
static const qn_kv_shape kv = {WIDTH / 64, 64, 64, QN_KV_F16, QN_KV_F16};
static const qn_operand matrix = {0, QN_SLOT_WEIGHTS, QN_TYPE_F32, WIDTH, WIDTH};
static qn_buffer slots[QN_SLOT_FIRST_FREE + 1];

static qn_operand value(uint64_t index) {
    return (qn_operand){index * VALUE_BYTES, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, WIDTH};
}

static qn_weight_info ones(void) {
    static float row[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        row[i] = 1;
    }
    return (qn_weight_info){"ones", WIDTH, WIDTH, true, QN_TYPE_F32, .constant = row, .constant_rows = 1};
}

static qn_device *open_with_buffers(void) {
    qn_device *device = far_side_source.open("far0", &(qn_device_options){.threads = 1}, &error);
    assert_succeeded(device, &error);
    qn_weight_info weight = ones();
    const uint64_t sizes[] = {0, 3 * VALUE_BYTES, 16 << 20, qn_weight_bytes(&weight), 0, PAGES * qn_kv_page_bytes(&kv)};
    for (size_t slot = 0; slot < QN_COUNT(slots); slot++) {
        assert_succeeded(device->class->alloc(device, sizes[slot], false, &slots[slot], &error), &error);
    }
    assert_succeeded(device->class->load_weight(device, &weight, &slots[QN_SLOT_WEIGHTS], 0, &error), &error);
    return device;
}

static void close_with_buffers(qn_device *device) {
    for (size_t slot = 0; slot < QN_COUNT(slots); slot++) {
        device->class->free(device, &slots[slot]);
    }
    qn_device_close(device);
}

static void assert_command_refused(qn_device *device, qn_command command, const char *words) {
    assert_refused(device->class->prepare(device, &(qn_command_list){&command, 1, limits}, slots, &error), &error,
                   words);
}

static void a_far_side_refuses_commands_weights_and_copies_that_reach_outside(void **state) {
    (void)state;
    qn_device *device = open_with_buffers();
    const qn_command sound = {QN_OP_MATMUL, .inputs = {value(0), matrix}, .output = value(1)};

    qn_command command = sound;
    command.output = value(3);
    assert_command_refused(device, command, "far0: it refused command 0 (matmul): an operand lies outside its buffer");
    command.output.offset = UINT64_MAX - QN_OPERAND_ALIGNMENT + 1;
    assert_command_refused(device, command, "outside its buffer");
    command.output = (qn_operand){0, QN_SLOT_FIRST_FREE + 1, QN_TYPE_F32, ROWS, WIDTH};
    assert_command_refused(device, command, "outside its buffer");

    // Each of these fits its buffer, but the op would go past it.
    command = sound;
    command.output.rows = 1;
    assert_command_refused(device, command, "its shapes do not agree");
    command = sound;
    command.output.width = 1;
    assert_command_refused(device, command, "its shapes do not agree");
    command = sound;
    command.inputs[1].type = 5;
    assert_command_refused(device, command, "no valid type");
    command = sound;
    command.inputs[QN_FUSED_RESIDUAL] = value(0);
    assert_command_refused(device, command, "an input that its op does not take");
    command.inputs[QN_FUSED_RESIDUAL].slot = QN_SLOT_NONE;
    assert_command_refused(device, command, "an absent operand has a shape");
    command.op = QN_OP_COUNT;
    assert_command_refused(device, command, "no known op");

    qn_weight_info weight = ones();
    assert_refused(device->class->load_weight(device, &weight, &slots[QN_SLOT_WEIGHTS], QN_OPERAND_ALIGNMENT, &error),
                   &error, "it reaches outside its buffer");

    // After a refusal of queued work, nothing more is run.
    qn_buffer host = {.host = &(uint64_t){0}, .size = sizeof(uint64_t)};
    qn_copy copy = {&slots[QN_SLOT_ARENA], 3 * VALUE_BYTES - 4, &host, 0, host.size};
    assert_refused(qn_device_copy_now(device, &copy, &error), &error, "it reaches outside its buffer");
    assert_command_refused(device, sound, "it reaches outside its buffer");
    close_with_buffers(device);
}

// The CPU's kernels would stay within their buffers with these, but a GPU's would not.
static void a_far_side_refuses_what_no_graph_has(void **state) {
    (void)state;
    qn_device *device = open_with_buffers();
    const qn_operand vector = {0, QN_SLOT_WEIGHTS, QN_TYPE_F32, 1, WIDTH};
    const qn_operand pair = {0, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, 2};
    const qn_operand single = {0, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, 1};

    qn_command command = {QN_OP_MATMUL, .attributes.experts = 2, .inputs = {value(0), matrix}, .output = value(1)};
    assert_command_refused(device, command, "it has experts");
    command = (qn_command){QN_OP_GLU, .inputs = {pair, value(0)}, .output = value(1)};
    assert_command_refused(device, command, "its shapes do not agree");
    command = (qn_command){QN_OP_KV_WRITE, .attributes.kv = kv,
                           .inputs = {{.slot = QN_SLOT_FIRST_FREE, .type = QN_TYPE_LIMIT}, value(0), value(0)}};
    assert_command_refused(device, command, "no known type");

    // Its state is wider than B and C say.
    command = (qn_command){QN_OP_SSM_SCAN,
                           .inputs = {{.slot = QN_SLOT_FIRST_FREE, .width = 2 * WIDTH},
                                      value(0),
                                      value(0),
                                      single,
                                      single,
                                      value(0),
                                      vector,
                                      vector},
                           .output = value(1)};
    assert_command_refused(device, command, "its shapes do not agree");

    // Frames belong to no sequence, and so have no block.
    command = (qn_command){QN_OP_ATTENTION_MAP,
                           QN_AXIS_FRAMES,
                           ROWS,
                           .attributes = {.kv = kv, .store = QN_STORE_BLOCKS, .kv_frames = 1},
                           .inputs = {value(0), {.slot = QN_SLOT_FIRST_FREE}, vector},
                           .output = value(1)};
    assert_command_refused(device, command, "its shapes do not agree");
    close_with_buffers(device);
}

static bool run_list(qn_device *device, qn_command_list list, qn_submission submission) {
    qn_prepared *prepared = device->class->prepare(device, &list, slots, &error);
    assert_succeeded(prepared, &error);
    qn_fence fence = {0};
    bool ran = device->class->submit(device, prepared, &submission, &fence, &error) && qn_fence_wait(fence, &error);
    device->class->release(device, prepared);
    return ran;
}

static void a_far_side_refuses_steps_that_reach_outside(void **state) {
    (void)state;
    static const struct {
        int32_t token;
        uint32_t pages[2];
        const char *words;
    } cases[] = {
        {WIDTH - 1, {0, PAGES - 1}, NULL},
        {WIDTH, {0, 1}, "a token or a position is past its table"},
        {0, {0, PAGES}, "a row's page is outside its buffer"},
        {0, {PAGES, 0}, "a page table names a page outside its buffer"},
    };
    const qn_command commands[] = {
        {QN_OP_EMBED, .inputs = {matrix}, .output = value(0)},
        {QN_OP_KV_WRITE, .barrier = 1, .attributes.kv = kv,
         .inputs = {{.slot = QN_SLOT_FIRST_FREE}, value(0), value(0)}},
    };
    qn_step *step = qn_step_create(&limits, &error);
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        qn_device *device = open_with_buffers();
        qn_step_clear(step);
        qn_step_add(step, &cases[i].token, 1, QN_PAGE_POSITIONS, &(qn_step_place){.pages = {cases[i].pages}}, 0);
        bool ran = run_list(device, (qn_command_list){commands, 2, limits}, (qn_submission){.step = step});
        if (cases[i].words) {
            assert_refused(ran, &error, cases[i].words);
        } else {
            assert_succeeded(ran, &error);
        }
        close_with_buffers(device);
    }
    qn_step_destroy(step);
}

static float first_number_of(qn_device *device, uint64_t index) {
    float number = 0;
    qn_copy copy = {&(qn_buffer){.host = &number}, 0, &slots[QN_SLOT_ARENA], value(index).offset, sizeof number};
    assert_succeeded(qn_device_copy_now(device, &copy, &error), &error);
    return number;
}

static void set_first_number(qn_device *device, uint32_t slot, uint64_t offset, float number) {
    qn_copy copy = {&slots[slot], offset, &(qn_buffer){.host = &number}, 0, sizeof number};
    assert_succeeded(qn_device_copy_now(device, &copy, &error), &error);
}

// Each counts as number 0: a row of ones then gives the sum of ones, and equal weights for all frames.
static void an_expert_or_a_head_that_does_not_exist_is_harmless(void **state) {
    (void)state;
    const qn_operand routes = {2 * VALUE_BYTES, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, 2};
    const qn_operand heads = {0, QN_SLOT_WEIGHTS, QN_TYPE_F32, 1, 1};
    const qn_command embed = {QN_OP_EMBED, .inputs = {matrix}, .output = value(0)};
    const qn_command product = {QN_OP_EXPERT_MATMUL, .attributes.experts = 2, .inputs = {value(0), matrix, routes},
                                .output = {VALUE_BYTES, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, WIDTH / 2}};
    const qn_command map = {QN_OP_ATTENTION_MAP,
                            .attributes = {.kv = kv, .store = QN_STORE_BLOCKS, .kv_frames = 4, .scale = 1},
                            .inputs = {value(0), {.slot = QN_SLOT_FIRST_FREE}, heads},
                            .output = {VALUE_BYTES, QN_SLOT_ARENA, QN_TYPE_F32, ROWS, 4}};
    qn_step *step = qn_step_create(&limits, &error);
    qn_step_add(step, &(int32_t){0}, 1, 0, &(qn_step_place){0}, 0);
    const qn_submission submission = {.step = step};
    qn_device *device = open_with_buffers();
    assert_succeeded(run_list(device, (qn_command_list){&embed, 1, limits}, submission), &error);

    const float numbers[] = {1e6F, -1e6F, NAN};
    for (size_t i = 0; i < QN_COUNT(numbers); i++) {
        set_first_number(device, QN_SLOT_WEIGHTS, heads.offset, 1);
        set_first_number(device, QN_SLOT_ARENA, routes.offset, numbers[i]);
        assert_succeeded(run_list(device, (qn_command_list){&product, 1, limits}, submission), &error);
        assert_true(first_number_of(device, 1) == WIDTH);

        set_first_number(device, QN_SLOT_WEIGHTS, heads.offset, numbers[i]);
        assert_succeeded(run_list(device, (qn_command_list){&map, 1, limits}, submission), &error);
        assert_float_equal(first_number_of(device, 1), 0.25, 1e-6);
    }
    close_with_buffers(device);
    qn_step_destroy(step);
}

// ---- Slow and lost far sides ----------------------------------------------------------------------------------------

// The list would take many seconds. Its first pulse cancels it.
static void a_busy_far_side_sends_pulses_and_heeds_a_cancel(void **state) {
    (void)state;
    static qn_command commands[4000];
    commands[0] = (qn_command){QN_OP_EMBED, .inputs = {matrix}, .output = value(0)};
    for (size_t i = 1; i < QN_COUNT(commands); i++) {
        commands[i] = (qn_command){QN_OP_MATMUL, .barrier = 1, .inputs = {value(0), matrix},
                                   .output = value(i + 1 < QN_COUNT(commands) ? 1 : 2)};
    }
    qn_step *step = qn_step_create(&limits, &error);
    qn_step_add(step, (int32_t[ROWS]){0}, ROWS, 0, &(qn_step_place){0}, 0);

    qn_device *device = open_with_buffers();
    atomic_store(&has_pulsed, false);
    qn_submission submission = {.step = step, .cancel = &has_pulsed};
    assert_succeeded(run_list(device, (qn_command_list){commands, QN_COUNT(commands), limits}, submission), &error);
    assert_true(first_number_of(device, 0) == 1 && first_number_of(device, 2) == 0);

    // The cancel was for that submit alone.
    submission.cancel = NULL;
    assert_succeeded(run_list(device, (qn_command_list){commands + QN_COUNT(commands) - 1, 1, limits}, submission),
                     &error);
    assert_true(first_number_of(device, 2) == WIDTH);
    close_with_buffers(device);
    qn_step_destroy(step);
}

// The far side does not read while it computes, so a second submit must wait for the first one's reply.
static void round_trips_count_waits_that_no_fence_shows(void **state) {
    (void)state;
    const qn_command command = {QN_OP_EMBED, .inputs = {matrix}, .output = value(0)};
    qn_step *step = qn_step_create(&limits, &error);
    qn_step_add(step, &(int32_t){0}, 1, 0, &(qn_step_place){0}, 0);
    qn_device *device = open_with_buffers();
    qn_prepared *prepared = device->class->prepare(device, &(qn_command_list){&command, 1, limits}, slots, &error);
    assert_succeeded(prepared, &error);

    qn_fence fence = {0};
    for (int i = 0; i < 3; i++) {
        assert_true(device->class->submit(device, prepared, &(qn_submission){.step = step}, &fence, &error));
    }
    assert_true(qn_fence_wait(fence, &error) && qn_fence_wait(fence, &error));
    assert_int_equal(qn_remote_counts_of(device).round_trips, 3);

    device->class->release(device, prepared);
    close_with_buffers(device);
    qn_step_destroy(step);
}

static const qn_link_class *running_class;

// To the host, being stopped is a wait that took very long and brought nothing.
static int64_t receive_after_a_stop(qn_link *link, void *data, uint64_t size) {
    (void)data;
    (void)size;
    link->class = running_class;
    poll(NULL, 0, 1300);
    return 0;
}

static void a_host_that_was_stopped_for_longer_than_the_limit_blames_no_far_side(void **state) {
    (void)state;
    const uint64_t limit = 1200ULL * 1000 * 1000;
    qn_device *device = open_with_buffers();
    ((qn_remote *)device)->session.silence = limit;
    float number = 1;
    qn_fence fence = {0};
    qn_copy copy = {&(qn_buffer){.host = &number}, 0, &slots[QN_SLOT_ARENA], 0, sizeof number};
    assert_succeeded(device->class->copy(device, &copy, &fence, &error), &error);

    running_class = taps[0].link.class;
    static qn_link_class stopping;
    stopping = *running_class;
    stopping.receive = receive_after_a_stop;
    taps[0].link.class = &stopping;
    assert_succeeded(device->class->wait(device, fence.sequence, limit, &error), &error);
    assert_true(number == 0 && taps[0].link.class == running_class);
    close_with_buffers(device);
}

// The far side has said `words`, and then says nothing more.
static void assert_open_fails(const uint32_t *words, size_t count, bool has_gone, const char *message) {
    qn_link *far = NULL;
    qn_link *host = make_ends(&far);
    assert_int_equal(far->class->send(far, words, count * sizeof *words), count * sizeof *words);
    if (has_gone) {
        far->class->close(far, false);
    }
    assert_refused(qn_remote_open(host, "far", SHORT_SILENCE, &(qn_device_options){0}, &error), &error, message);
    assert_int_equal(error.status, QUERN_ERROR_DEVICE);
    if (!has_gone) {
        far->class->close(far, false);
    }
}

static void a_far_side_that_is_gone_silent_confused_or_of_another_version_is_named(void **state) {
    (void)state;
    const uint32_t words[] = {QN_WIRE_MAGIC, QN_WIRE_VERSION, QUERN_OK, 1, 4, 0, 0, 0};
    assert_open_fails(words, 2, true, "far is lost: it closed the link");
    assert_open_fails(words, 4, false, "far is lost: it gave no sign of life for 0.1 seconds");
    assert_open_fails(words, 8, false, "far is lost: it sent a reply that fits no request");
    assert_open_fails(words + 1, 2, false, "far does not speak Quern's protocol");
    assert_open_fails((uint32_t[]){QN_WIRE_MAGIC, 77}, 2, false, "far speaks version 77 of the protocol");
}

static void a_far_side_names_a_host_of_another_version(void **state) {
    (void)state;
    qn_link *far = NULL;
    qn_link *host = make_ends(&far);
    qn_wire_greeting greeting = {QN_WIRE_MAGIC, 77};
    host->class->send(host, &greeting, sizeof greeting);
    assert_refused(qn_serve(far, &(qn_server_options){"cpu", 1}, &error) != QN_SERVED_FAILURE, &error,
                   "the host speaks version 77");
    host->class->receive(host, &greeting, sizeof greeting);
    assert_int_equal(greeting.version, QN_WIRE_VERSION);
    host->class->close(host, false);
    far->class->close(far, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelined_sequences_keep_all_devices_at_work_and_have_the_cpus_bits),
        cmocka_unit_test(three_far_sides_share_the_weights_and_a_step_sends_little),
        cmocka_unit_test(every_operand_of_every_op_is_checked_against_its_buffer),
        cmocka_unit_test(a_far_side_refuses_commands_weights_and_copies_that_reach_outside),
        cmocka_unit_test(a_far_side_refuses_what_no_graph_has),
        cmocka_unit_test(a_far_side_refuses_steps_that_reach_outside),
        cmocka_unit_test(an_expert_or_a_head_that_does_not_exist_is_harmless),
        cmocka_unit_test(a_busy_far_side_sends_pulses_and_heeds_a_cancel),
        cmocka_unit_test(round_trips_count_waits_that_no_fence_shows),
        cmocka_unit_test(a_host_that_was_stopped_for_longer_than_the_limit_blames_no_far_side),
        cmocka_unit_test(a_far_side_that_is_gone_silent_confused_or_of_another_version_is_named),
        cmocka_unit_test(a_far_side_names_a_host_of_another_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
