// Streaming weights in RAM to a stand-in accelerator: when it starts, what is sent, its tuning and its profile.
#include <string.h>

#include "base/checked.h"
#include "base/os.h"
#include "engine/engine.h"
#include "engine/setup/tune.h"
#include "plan/runner_state.h"
#include "support/queued_device.h"
#include "support/splits.h"

enum {
    LAYERS = 3,
    EXPERTS = 32,
    CHOSEN = 8,
    EXPERT_BYTES = 3 * 32 * 96 * sizeof(float),
};

static const stand_ins one_gpu = {.count = 1};

static int open_moe(void **state) {
    *state = open_moe_model(LAYERS, EXPERTS, CHOSEN);
    return 0;
}

static quern_engine_options in_ram(bool only_experts) {
    quern_engine_options options = engine_options();
    options.disable = "speculation";
    options.gpu_layers = only_experts ? NULL : "0";
    options.cpu_moe = only_experts;
    return options;
}

static uint64_t streamed_by(quern_engine *engine, const char *device, uint32_t rows) {
    uint64_t before = device_stats_of(engine, device).streamed_bytes;
    run_prompt(engine, rows, rows, NULL);
    return device_stats_of(engine, device).streamed_bytes - before;
}

static void assert_starts_at(const quern_model *model, const quern_engine_options *options, uint32_t threshold) {
    quern_engine *engine = create_engine_on(model, options, stand_in_source(one_gpu));
    assert_int_equal(streamed_by(engine, "gpu0", threshold - 1), 0);
    assert_true(streamed_by(engine, "gpu0", threshold) > 0);
    assert_int_equal(stats_of(engine).plans_built, 3);
    quern_engine_destroy(engine);
}

static void dense_weights_stream_from_32_rows(void **state) {
    open_aligned_model(state);
    quern_engine_options options = in_ram(false);
    assert_starts_at(*state, &options, 32);
    options.offload_min_batch = "7";
    assert_starts_at(*state, &options, 7);
    close_group_model(state);
}

static void experts_stream_from_128_rows_where_8_of_32_are_chosen(void **state) {
    quern_engine_options options = in_ram(true);
    assert_starts_at(*state, &options, 128);

    // With all in RAM, the dense weights start alone.
    options = in_ram(false);
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    uint64_t dense = streamed_by(engine, "gpu0", 32);
    assert_int_equal(streamed_by(engine, "gpu0", 31), 0);
    assert_in_range(dense, 1, EXPERTS * EXPERT_BYTES);
    assert_int_equal(streamed_by(engine, "gpu0", 127), dense);
    assert_true(streamed_by(engine, "gpu0", 128) > dense + (uint64_t)EXPERTS * EXPERT_BYTES);
    quern_engine_destroy(engine);
}

static void a_given_threshold_is_final_and_per_device(void **state) {
    quern_engine_options options = in_ram(true);
    options.offload_min_batch = "20";
    assert_starts_at(*state, &options, 20);
    options.offload_min_batch = "GPU0=200, 5";
    assert_starts_at(*state, &options, 200);

    options.offload_min_batch = "never,gpu1=10";
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source((stand_ins){.count = 2}));
    assert_true(streamed_by(engine, "gpu1", 10) > 0);
    assert_int_equal(streamed_by(engine, "gpu0", 300), 0);
    quern_engine_destroy(engine);
}

// The last layer's experts run on the logit rows, and so on the CPU. Each of the prompt's three steps has one row.
static void only_experts_in_use_are_sent(void **state) {
    quern_engine_options options = in_ram(true);
    options.offload_min_batch = "1";
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    assert_int_equal(streamed_by(engine, "gpu0", 1), 3 * (LAYERS - 1) * CHOSEN * EXPERT_BYTES);
    quern_engine_destroy(engine);
}

// The rows of these experts end inside strips.
static void a_few_experts_give_the_same_bits(void **state) {
    (void)state;
    static logit_record records[2];
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "qwen3moe", TINY_GGUF);
    quern_model *model = open_model(path);
    for (uint32_t side = 0; side < 2; side++) {
        quern_engine_options options = in_ram(true);
        options.offload_min_batch = side == 0 ? "never" : "1";
        options.disable = side == 0 ? NULL : "fusion,reuse";
        quern_engine *engine = create_engine_on(model, &options, stand_in_source(one_gpu));
        run_prompt(engine, 1, 1, &records[side]);
        quern_engine_destroy(engine);
    }
    assert_same_logits(&records[1], &records[0]);
    quern_model_close(model);
}

static void copies_overlap_the_segment_before(void **state) {
    quern_engine_options options = in_ram(false);
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    run_prompt(engine, 32, 1, NULL);

    // All but those of the first segment.
    queued_counts counts = queued_device_counts(engine->setup.devices[0]);
    const qn_plan *plan = &engine->setup.runner->plans[QN_PLAN_STREAMED];
    assert_int_equal(counts.streams - counts.overlapping_streams, plan->segments[1].stream_count);
    assert_true(counts.overlapping_streams >= LAYERS);
    assert_true(counts.pins > 0);
    quern_engine_destroy(engine);
}

static void the_default_step_grows_to_the_threshold(void **state) {
    (void)state;
    quern_model *model = open_moe_model(2, 256, 8);
    quern_engine_options options = in_ram(true);
    const char *plan = plan_text(model, &options, stand_in_source(one_gpu));
    assert_contains(plan, "largest step: 1,024 tokens");
    assert_contains(plan, "threshold for experts is 1,024 rows (the default).\n");

    static int32_t tokens[1024];
    options.context = QN_COUNT(tokens) + 1;
    quern_engine *engine = create_engine_on(model, &options, stand_in_source(one_gpu));
    for (uint32_t length = 1023; length <= 1024; length++) {
        random_tokens(tokens, length, length);
        quern_request_options request = token_request(tokens, length, 1);
        request.cache_prompt = false;
        run_request(engine, &request);
        assert_int_equal(device_stats_of(engine, "gpu0").streamed_bytes > 0, length == 1024);
    }
    quern_engine_destroy(engine);

    options.ubatch = 512;
    assert_contains(plan_text(model, &options, stand_in_source(one_gpu)), "(the default), but no step is that long");
    options = engine_options();
    assert_contains(plan_text(model, &options, stand_in_source(one_gpu)), "largest step: 512 tokens");
    quern_model_close(model);
}

static void streaming_that_cannot_be_done_is_announced(void **state) {
    logged warnings = {""};
    quern_engine_options options = in_ram(true);
    options.on_log = keep_warning;
    options.user_data = &warnings;
    options.context = 128;
    options.device_memory = "1536K";
    const char *plan = plan_text(*state, &options, stand_in_source(one_gpu));
    assert_contains(plan, "attn 0-2;");
    assert_contains(plan, "It never streams experts (it has no room for that)");
    assert_contains(warnings.text, "gpu0 has no room to stream experts");

    options.device_memory = NULL;
    options.offload_min_batch = "64";
    plan_text(*state, &options, stand_in_source((stand_ins){.count = 1, .cannot_stream = true}));
    assert_contains(warnings.text, "gpu0 cannot read weights as cpu stores them");
}

static void a_lost_device_fails_only_the_request_that_used_it(void **state) {
    static logit_record records[2];
    quern_engine_options options = in_ram(false);
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    run_prompt(engine, 130, 1, &records[0]);

    int32_t tokens[130];
    random_tokens(tokens, QN_COUNT(tokens), 2);
    quern_request_options asked = token_request(tokens, QN_COUNT(tokens), 1);
    queued_device_lose_work(engine->setup.devices[0]);
    quern_request *request = submit(engine, &asked);
    run_until_idle(engine);
    quern_error error;
    quern_result result;
    assert_refused(quern_request_get_result(request, &result, sizeof result, &error) == QUERN_OK, &error,
                   "lost its work");
    quern_request_release(request);

    run_prompt(engine, 130, 1, &records[1]);
    assert_same_logits(&records[1], &records[0]);
    quern_engine_destroy(engine);
}

// The sum of a column of milliseconds, over the rows that hold `words`.
static double column_sum(const char *csv, const char *words, uint32_t column) {
    double sum = 0;
    for (const char *line = strchr(csv, '\n') + 1; *line; line = strchr(line, '\n') + 1) {
        const char *found = strstr(line, words);
        const char *field = line;
        for (uint32_t i = 0; i < column; i++) {
            field = strchr(field, ',') + 1;
        }
        sum += found && found < strchr(line, '\n') ? qn_parse_double(field, NULL) : 0;
    }
    return sum;
}

// The stand-in does all of its work while the host waits.
static void a_profile_adds_up_on_the_host_and_on_the_device(void **state) {
    enum {
        HOST_MS = 7,
        DEVICE_MS = 8
    };
    quern_engine_options options = in_ram(false);
    options.profile = true;
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    uint64_t start = qn_os_time();
    run_prompt(engine, 200, 1, NULL);
    double wall = qn_milliseconds(qn_os_time() - start);

    char *csv = NULL;
    assert_int_equal(quern_engine_get_profile(engine, QUERN_PROFILE_CSV, &csv, NULL, NULL), QUERN_OK);
    double host = column_sum(csv, ",", HOST_MS);
    double copies = column_sum(csv, "gpu0/transfers", DEVICE_MS);
    double ops = column_sum(csv, ",gpu0,", DEVICE_MS) - copies;
    assert_true(ops > 0 && copies > 0 && column_sum(csv, ",gpu0,", HOST_MS) == 0);
    assert_true(column_sum(csv, ",waiting,", HOST_MS) >= ops);
    assert_true(host <= wall && host >= ops + copies + column_sum(csv, ",cpu,", DEVICE_MS));
    assert_contains(csv, ",gated_experts,EXECUTED,gpu0,");
    assert_contains(csv, ",gated_experts,EXECUTED,cpu,");
    quern_free(csv);
    quern_engine_destroy(engine);
}

static void the_break_even_is_where_the_curves_last_cross(void **state) {
    (void)state;
    // The host takes a millisecond a row, and streaming 40 whatever the rows, but for a fluke.
    qn_tune_point points[] = {{8, 8, 7}, {16, 16, 40}, {32, 32, 40}, {64, 64, 40}, {128, 128, 40}};
    assert_int_equal(qn_break_even(points, 5), 40);
    assert_int_equal(qn_break_even(points, 3), 0);
    assert_int_equal(qn_break_even(points + 3, 2), 64);
}

static void keep_line(void *context, const char *line) {
    keep_warning(context, QUERN_LOG_WARNING, line);
}

static void what_tune_stores_is_the_next_threshold(void **state) {
    char folder[TEST_PATH_SIZE];
    test_scratch_path(folder, "tuning/new");
    quern_engine_options options = engine_options();
    options.tuning_dir = folder;
    options.ubatch = 128;

    quern_error error;
    logged report = {""};
    assert_succeeded(
        qn_tune(*state, &options, &(qn_tune_options){stand_in_source(one_gpu), keep_line, &report}, &error), &error);
    assert_contains(strstr(report.text, "of dense weights in RAM"), "of experts in RAM");
    assert_contains(report.text, "\n       8 ");
    const char *plan = plan_text(*state, &options, stand_in_source(one_gpu));
    assert_contains(strstr(plan, "(measured by `quern tune`)") + 1, "(measured by `quern tune`)");

    char *path = strstr(report.text, folder);
    path[strcspn(path, "\n")] = '\0';
    static const char stored[] = "{\"version\": 1, \"expert_rows\": 50}";
    test_write_file(path, stored, strlen(stored));
    options = in_ram(true);
    options.tuning_dir = folder;
    assert_starts_at(*state, &options, 50);
    options.offload_min_batch = "60";
    assert_starts_at(*state, &options, 60);
    options.offload_min_batch = "auto";
    options.quant = "Q8_0";
    assert_starts_at(*state, &options, 128);

    static const char *const faults[][2] = {{"{\"version\": 2, \"expert_rows\": 50}", "it has version 2"},
                                            {"{\"version\": 1, \"expert_rows\": -1}", "expert_rows"},
                                            {"{\"version\": 1, \"expe", "is not used"}};
    for (size_t i = 0; i < QN_COUNT(faults); i++) {
        logged warnings = {""};
        test_write_file(path, faults[i][0], strlen(faults[i][0]));
        options.quant = NULL;
        options.on_log = keep_warning;
        options.user_data = &warnings;
        assert_contains(plan_text(*state, &options, stand_in_source(one_gpu)), "experts is 128 rows (the default)");
        assert_contains(warnings.text, faults[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest dense[] = {cmocka_unit_test(dense_weights_stream_from_32_rows)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(experts_stream_from_128_rows_where_8_of_32_are_chosen),
        cmocka_unit_test(a_given_threshold_is_final_and_per_device),
        cmocka_unit_test(only_experts_in_use_are_sent),
        cmocka_unit_test(a_few_experts_give_the_same_bits),
        cmocka_unit_test(copies_overlap_the_segment_before),
        cmocka_unit_test(the_default_step_grows_to_the_threshold),
        cmocka_unit_test(streaming_that_cannot_be_done_is_announced),
        cmocka_unit_test(a_lost_device_fails_only_the_request_that_used_it),
        cmocka_unit_test(a_profile_adds_up_on_the_host_and_on_the_device),
        cmocka_unit_test(the_break_even_is_where_the_curves_last_cross),
        cmocka_unit_test(what_tune_stores_is_the_next_threshold),
    };
    return cmocka_run_group_tests(dense, NULL, NULL) + cmocka_run_group_tests(tests, open_moe, close_group_model);
}
