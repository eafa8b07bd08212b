// What an engine puts on accelerators, by its options and by their memory. The accelerators are stand-ins that compute
// as the CPU does, so every split must give the CPU's bits.
#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "support/queued_device.h"
#include "support/splits.h"
#include "support/transcript_record.h"

enum {
    LAYERS = 4,
    MIB = 1 << 20,
};

static const stand_ins one_gpu = {.count = 1};
static const stand_ins two_gpus = {.count = 2};

static logged warnings;
static logit_record expected;
static logit_record actual;

static quern_engine_options options_with_log(void) {
    quern_engine_options options = engine_options();
    options.context = 128;
    options.disable = "speculation";
    options.on_log = keep_warning;
    options.user_data = &warnings;
    warnings.text[0] = '\0';
    return options;
}

static int open_moe(void **state) {
    *state = open_moe_model(LAYERS, 16, 4);
    quern_engine_options options = options_with_log();
    options.devices = "cpu";
    quern_engine *engine = create_engine(*state, &options);
    run_prompt(engine, 40, 1, &expected);
    quern_engine_destroy(engine);
    return 0;
}

// Returns the plan's text.
static const char *assert_runs(const quern_model *model, const quern_engine_options *options, stand_ins devices) {
    quern_engine *engine = create_engine_on(model, options, stand_in_source(devices));
    run_prompt(engine, 40, 1, &actual);
    assert_same_logits(&actual, &expected);
    quern_engine_destroy(engine);
    return plan_text(model, options, stand_in_source(devices));
}

static void assert_fails(const quern_model *model, const quern_engine_options *options, stand_ins devices,
                         const char *words) {
    quern_error error;
    assert_refused(qn_engine_create_on(model, options, stand_in_source(devices), &error), &error, words);
}

static void every_family_matches_the_cpu_however_it_is_split(void **state) {
    (void)state;
    json_object *common = tiny_model_recipe("common");
    const json_object *variants = json_object_object_get(common, "variants");
    assert_true(json_object_array_length(variants) > 0);
    for (size_t index = 0; index < json_object_array_length(variants); index++) {
        assert_splits_match(json_object_get_string(json_object_array_get_idx(variants, index)), NULL, "gpu0",
                            stand_in_source(one_gpu), "cpu", 0);
    }
    json_object_put(common);
    assert_splits_match("aligned", "Q4_0", "gpu0", stand_in_source(one_gpu), "cpu", 0);
    assert_splits_match("granitemoe", "Q8_0", "gpu0", stand_in_source(one_gpu), "cpu", 0);
}

static void whisper_matches_the_cpu_however_it_is_split(void **state) {
    static transcript_record records[2];
    enum {
        LENGTH = 4 * 16000
    };
    open_speech_model(state);
    float *samples = make_bursts(LENGTH);
    quern_transcription_options transcription = plain_transcription();
    transcription.word_timestamps = true;

    // Layers, and whether the encoder's frames reach the threshold.
    static const char *const ways[][2] = {
        {"0", "never"}, {"all", "auto"}, {"2", "never"}, {"4", "auto"}, {"0", "auto"}};
    for (size_t way = 0; way < QN_COUNT(ways); way++) {
        quern_engine_options options = engine_options();
        options.gpu_layers = ways[way][0];
        options.offload_min_batch = ways[way][1];
        quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
        transcript_record *record = memset(&records[way > 0], 0, sizeof *record);
        assert_int_equal(record_transcript(engine, transcription, samples, LENGTH, LENGTH, record, NULL), QUERN_OK);

        assert_true(record->words > 0);
        assert_string_equal(record->text, records[0].text);
        assert_int_equal(stats_of(engine).initializer_runs, record->stats.windows);
        assert_int_equal(device_stats_of(engine, "gpu0").submits > 0, way > 0);
        assert_int_equal(device_stats_of(engine, "cpu").submits > 0, way != 1);
        assert_int_equal(device_stats_of(engine, "gpu0").streamed_bytes > 0, way >= 3);
        quern_engine_destroy(engine);
    }
    test_free(samples);
    quern_model_close(*state);
}

static void a_model_that_fits_takes_one_submit_and_one_wait_a_step(void **state) {
    quern_engine_options options = options_with_log();
    options.strict = true;
    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(two_gpus));
    run_prompt(engine, 40, 1, &actual);
    assert_same_logits(&actual, &expected);

    quern_device_stats gpu = device_stats_of(engine, "gpu0");
    assert_int_equal(stats_of(engine).steps, 3);
    assert_int_equal(gpu.submits, 3);
    assert_int_equal(gpu.round_trips, 3);
    assert_int_equal(gpu.streamed_bytes, 0);
    assert_int_equal(device_stats_of(engine, "gpu1").weight_bytes + device_stats_of(engine, "cpu").weight_bytes, 0);
    assert_string_equal(warnings.text, "");
    quern_engine_destroy(engine);
}

// The stand-in refuses an alloc past its memory, and counts what it has given.
static void attention_goes_first_and_experts_last_within_any_cap(void **state) {
    uint64_t last_weights = 0;
    uint32_t partial_experts = 0;
    for (uint32_t kib = 0; kib <= 4800; kib += 192) {
        char cap[32];
        qn_print(cap, sizeof cap, "%uK", kib);
        quern_engine_options options = options_with_log();
        options.device_memory = cap;
        options.offload_min_batch = "never";
        quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
        run_prompt(engine, 40, 1, &actual);
        assert_same_logits(&actual, &expected);

        uint64_t weights = device_stats_of(engine, "gpu0").weight_bytes;
        bool is_whole = device_stats_of(engine, "cpu").weight_bytes == 0;
        uint64_t allocated = queued_device_counts(engine->setup.devices[0]).allocated;
        assert_in_range(allocated, 0, kib * 1024);
        assert_true(weights >= last_weights);
        last_weights = weights;
        assert_int_equal(strstr(warnings.text, "does not fit in gpu0") == NULL, is_whole);
        quern_engine_destroy(engine);

        const char *plan = plan_text(*state, &options, stand_in_source(one_gpu));
        const char *on_cpu = strstr(plan, "cpu holds");
        const char *experts = strstr(strstr(plan, "gpu0 holds"), "experts");
        if (experts && experts < strchr(strstr(plan, "gpu0 holds"), '\n') && !is_whole) {
            assert_contains(plan, "attn 0-3; ffn 0-3; experts");
            assert_contains(on_cpu, "experts 0");
            partial_experts++;
        }
        assert_true(kib < 4800 || is_whole);
    }
    assert_true(partial_experts >= 3);
}

static void a_full_device_is_announced_or_refused(void **state) {
    const stand_ins small = {.count = 1, .memory = {3 * MIB}};
    quern_engine_options options = options_with_log();
    assert_contains(assert_runs(*state, &options, small),
                    "It may take 2.2 MiB, which leaves some for the desktop, and has no room");
    assert_contains(warnings.text, "the model does not fit in gpu0");

    options.strict = true;
    assert_fails(*state, &options, small, "--strict refuses a fallback: the model does not fit in gpu0");
    options.devices = "gpu0,cpu";
    assert_runs(*state, &options, small);

    options = options_with_log();
    options.gpu_layers = "99";
    assert_fails(*state, &options, small, "Without -ngl and -ot");
    options.cpu_moe = options.strict = true;
    options.offload_min_batch = "never";
    assert_runs(*state, &options, small);
}

static void a_default_context_does_not_crowd_out_weights(void **state) {
    (void)state;
    json_object *recipe = tiny_model_recipe("aligned");
    json_object_object_add(json_object_object_get(recipe, "config"), "max_position_embeddings",
                           json_object_new_int(1 << 20));
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "long");
    tiny_model_write_recipe(recipe, TINY_FOLDER, path);
    json_object_put(recipe);

    // Its KV cache is 256 bytes a token.
    quern_model *model = open_model(path);
    quern_engine_options options = engine_options();
    options.device_memory = "16M";
    quern_engine *engine = create_engine_on(model, &options, stand_in_source(one_gpu));
    assert_int_equal(device_stats_of(engine, "cpu").weight_bytes, 0);
    assert_in_range(stats_of(engine).context, 16384, 65536);
    assert_in_range(queued_device_counts(engine->setup.devices[0]).allocated, 8 * MIB, 16 * MIB);
    quern_engine_destroy(engine);

    // Cached prefixes get no more than 1 GiB, where 8 requests would otherwise bring them 2.
    options.device_memory = NULL;
    options.parallel = 8;
    quern_error error;
    qn_setup setup = {.source = stand_in_source((stand_ins){.count = 1, .memory = {UINT64_C(16) << 30}})};
    assert_succeeded(qn_setup_init(&setup, model, &options, UINT64_MAX, &error), &error);
    uint64_t cached = setup.capacity.pages - 8 * qn_pages_of(1 << 20);
    assert_in_range(cached * setup.unit_bytes[QN_STORE_PAGES], 1023 * MIB, 1024 * MIB);
    qn_setup_release(&setup);

    options.parallel = 1;
    options.device_memory = "2M";
    engine = create_engine_on(model, &options, stand_in_source(one_gpu));
    assert_true(device_stats_of(engine, "cpu").weight_bytes > 0);
    assert_true(stats_of(engine).context >= 8192);
    quern_engine_destroy(engine);
    quern_model_close(model);
}

// The layers are those that llama.cpp's formula gives.
static void options_say_what_goes_where(void **state) {
    static const struct {
        const char *gpu_layers;
        const char *shares;
        const char *rules;
        uint32_t cpu_moe_layers;
        const char *lines[2];
    } cases[] = {
        {"0", NULL, NULL, 0, {"gpu0 holds nothing", "cpu holds input; attn 0-3; ffn 0-3; experts 0-3; output\n"}},
        {"1", NULL, NULL, 0, {"gpu0 holds output\n", "gpu1 holds nothing"}},
        {"3", NULL, NULL, 0, {"gpu0 holds attn 2-3; ffn 2-3; experts 2-3; output\n", "cpu holds input; attn 0-1;"}},
        {"all", "3,2", NULL, 0, {"gpu0 holds input; attn 0-2;", "gpu1 holds attn 3; ffn 3; experts 3; output\n"}},
        {"4", "1/1", NULL, 0, {"gpu0 holds attn 1-2;", "gpu1 holds attn 3;"}},
        {NULL, "0,0.5", NULL, 0, {"gpu0 holds nothing", "cpu holds nothing"}},
        {NULL, NULL, NULL, 3, {"ffn 0-3; experts 3; output\n", "cpu holds experts 0-2\n"}},
        {NULL, NULL, "blk\\.[02]{1,2}\\.ffn_.*_exps=CPU", 0, {"experts 1,3;", "cpu holds experts 0,2\n"}},
        {NULL, NULL, "blk.0.*exps=CPU;blk.3.*exps=CPU", 0, {"experts 1-2;", "cpu holds experts 0,3\n"}},
        {"0",
         NULL,
         "blk\\.1\\.ffn_(?=up|gate_e|down)=GPU1,exps=gpu0",
         0,
         {"gpu0 holds experts 0,2-3\n", "gpu1 holds experts 1\n"}},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_engine_options options = options_with_log();
        options.gpu_layers = cases[i].gpu_layers;
        options.tensor_split = cases[i].shares;
        options.override_tensor = cases[i].rules;
        options.cpu_moe_layers = cases[i].cpu_moe_layers;
        options.strict = true;
        const char *plan = assert_runs(*state, &options, two_gpus);
        assert_contains(plan, cases[i].lines[0]);
        assert_contains(plan, cases[i].lines[1]);
        assert_string_equal(warnings.text, "");
    }
}

static void two_devices_share_what_one_cannot_hold(void **state) {
    quern_engine_options options = options_with_log();
    options.device_memory = "3.5MiB";
    options.strict = true;
    const char *plan = assert_runs(*state, &options, two_gpus);
    assert_contains(plan, "gpu1 holds attn 2-3;");
    assert_contains(plan, "cpu holds nothing");
}

static void wrong_options_are_refused(void **state) {
    static const struct {
        size_t field;
        const char *value;
        const char *words;
    } cases[] = {
        {offsetof(quern_engine_options, gpu_layers), "-3", "-ngl takes"},
        {offsetof(quern_engine_options, gpu_layers), "99999999999999999999", "-ngl takes"},
        {offsetof(quern_engine_options, tensor_split), "1,-1", "-ts takes"},
        {offsetof(quern_engine_options, tensor_split), "nan", "-ts takes"},
        {offsetof(quern_engine_options, tensor_split), "1,1", "only 1 is in use"},
        {offsetof(quern_engine_options, override_tensor), "exps", "rules such as"},
        {offsetof(quern_engine_options, override_tensor), "(exps=CPU", "missing closing parenthesis"},
        {offsetof(quern_engine_options, override_tensor), "^(.*)*(.*)*\\d{9}=CPU", "match limit"},
        {offsetof(quern_engine_options, override_tensor), "exps=CUDA0", "those in use are: gpu0, cpu"},
        {offsetof(quern_engine_options, device_memory), "8", "a size such as"},
        {offsetof(quern_engine_options, device_memory), "gpu7=8G", "those in use are"},
        {offsetof(quern_engine_options, offload_min_batch), "0", "a number of rows from 1"},
        {offsetof(quern_engine_options, offload_min_batch), "cpu=4", "is not a GPU"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_engine_options options = options_with_log();
        memcpy((char *)&options + cases[i].field, &cases[i].value, sizeof cases[i].value);
        assert_fails(*state, &options, one_gpu, cases[i].words);
    }

    quern_engine_options options = options_with_log();
    options.override_tensor = "mlp.up_proj=CPU";
    assert_runs(*state, &options, one_gpu);
    assert_contains(warnings.text, "no matrix has a name that matches 'mlp.up_proj'");
}

static void a_device_that_is_unable_is_announced_or_refused(void **state) {
    static const struct {
        stand_ins devices;
        const char *words;
    } cases[] = {
        {{.count = 1, .missing_ops = UINT64_C(1) << QN_OP_EXPERT_MATMUL},
         "gpu0 cannot run the F32 expert_matmul of blk.0.ffn, so 4 of the model's blocks run on cpu"},
        {{.count = 2, .is_broken = true}, "gpu0 is left out: its driver is too old"},
        {{.count = 1, .named_only = true}, "ignoring -ngl: no GPU is in use"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_engine_options options = options_with_log();
        options.gpu_layers = "all";
        assert_runs(*state, &options, cases[i].devices);
        assert_contains(warnings.text, cases[i].words);
        options.strict = true;
        assert_fails(*state, &options, cases[i].devices, cases[i].words);
    }

    quern_engine_options options = options_with_log();
    options.devices = "GPU0";
    assert_fails(*state, &options, cases[1].devices, "its driver is too old");
    assert_contains(assert_runs(*state, &options, cases[2].devices), "cpu holds nothing");
    options.cpu_moe = options.strict = true;
    assert_contains(assert_runs(*state, &options, cases[0].devices), "cpu holds experts 0-3\n");
}

static void a_draft_model_is_whole_on_the_device_and_counts_in_its_memory(void **state) {
    quern_model *draft = open_moe_model(1, 16, 4);
    quern_engine_options options = options_with_log();
    options.disable = NULL;
    options.draft_model = draft;
    options.device_memory = "4M";
    assert_runs(*state, &options, one_gpu);

    quern_engine *engine = create_engine_on(*state, &options, stand_in_source(one_gpu));
    assert_int_equal(qn_runner_needs_of(engine->setup.draft.runner, engine->setup.host).weights, 0);
    assert_true(device_stats_of(engine, "cpu").weight_bytes > 0);
    assert_in_range(queued_device_counts(engine->setup.devices[0]).allocated, 2 * MIB, 4 * MIB);
    quern_engine_destroy(engine);
    quern_model_close(draft);
}

int main(void) {
    const struct CMUnitTest families[] = {
        cmocka_unit_test(every_family_matches_the_cpu_however_it_is_split),
        cmocka_unit_test(whisper_matches_the_cpu_however_it_is_split),
        cmocka_unit_test(a_default_context_does_not_crowd_out_weights),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_that_fits_takes_one_submit_and_one_wait_a_step),
        cmocka_unit_test(attention_goes_first_and_experts_last_within_any_cap),
        cmocka_unit_test(a_full_device_is_announced_or_refused),
        cmocka_unit_test(options_say_what_goes_where),
        cmocka_unit_test(two_devices_share_what_one_cannot_hold),
        cmocka_unit_test(wrong_options_are_refused),
        cmocka_unit_test(a_device_that_is_unable_is_announced_or_refused),
        cmocka_unit_test(a_draft_model_is_whole_on_the_device_and_counts_in_its_memory),
    };
    return cmocka_run_group_tests(families, NULL, NULL) + cmocka_run_group_tests(tests, open_moe, close_group_model);
}
