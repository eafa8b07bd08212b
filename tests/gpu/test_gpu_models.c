// Every family on a GPU against the CPU: whole, and split in each way.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/json.h"
#include "device/gpu/gpu.h"
#include "gpu_testing.h"
#include "support/speech_run.h"
#include "support/splits.h"

#define AS_FLOATS 1e-4 // the most NMSE
#define QUANTIZED 2e-3

enum {
    PROMPT = 94,
    REPLY = 4,
    STEP_TOKENS = 44, // so the prompt is two steps of many rows, and one of few
    WHISPER_FEATURES = 550 * 10,
    WHISPER_TOKENS = 7,
};

static logit_record expected;
static logit_record found;

// The engines take turns with one open GPU, which so gets each kernel from its driver only once.
static qn_gpu *kept;
static void (*close_for_good)(qn_device *device);

static void stay_open(qn_device *device) {
    device->waits = 0;
}

static qn_device *open_once(const char *name, const qn_device_options *options, quern_error *error) {
    if (kept && strcmp(name, kept->name) == 0) {
        return &kept->device;
    }
    qn_device *device = qn_device_open(name, options, error);
    if (device && !device->class->is_host && !kept) {
        kept = (qn_gpu *)device;
        close_for_good = kept->class.close;
        kept->class.close = stay_open;
    }
    return device;
}

static int close_kept(void **state) {
    (void)state;
    if (kept) {
        close_for_good(&kept->device);
    }
    return 0;
}

static const qn_device_source keeper = {qn_device_automatic_name, open_once};

// A model with experts has tokens of its own, for which no router is near a tie.
static void read_tokens(const char *variant, int32_t *tokens, size_t count) {
    json_object *recipe = tiny_model_recipe(variant);
    json_object *common = tiny_model_recipe("common");
    const json_object *own = qn_json_member(recipe, "tokens");
    for (size_t i = 0; i < count; i++) {
        tokens[i] = json_object_get_int(json_object_array_get_idx(own ? own : qn_json_member(common, "tokens"), i));
    }
    json_object_put(common);
    json_object_put(recipe);
}

static void assert_one_trip_a_step(quern_engine *engine, const char *gpu) {
    quern_device_stats stats = device_stats_of(engine, gpu);
    assert_int_equal(stats.segments, 1);
    assert_int_equal(stats.submits, stats_of(engine).steps);
    assert_int_equal(stats.round_trips, stats_of(engine).steps);
    assert_int_equal(stats.streamed_bytes, 0);
    assert_int_equal(device_stats_of(engine, "cpu").submits, 0);
}

static void run_whole(const quern_model *model, const int32_t *tokens, const char *quant, const char *device,
                      logit_record *record) {
    quern_engine_options options = engine_options();
    options.devices = device;
    options.quant = quant;
    options.context = 256;
    options.ubatch = STEP_TOKENS;
    options.disable = "speculation";
    options.strict = true;
    quern_engine *engine = create_engine_on(model, &options, &keeper);
    assert_true(!quant || stats_of(engine).quantized_matrices > 0);

    quern_request_options request = token_request(tokens, PROMPT, REPLY);
    request.forced_tokens = tokens + PROMPT;
    request.forced_token_count = REPLY;
    request.prompt_logits = UINT32_MAX;
    record_logits(&request, record);
    run_request(engine, &request);
    assert_true(record->first == 0 && record->end == PROMPT + REPLY - 1);

    if (strcmp(device, "cpu") != 0) {
        assert_one_trip_a_step(engine, device);
    }
    quern_engine_destroy(engine);
}

// The reply's rows are judged apart, since they take other kernels and would be lost among the prompt's.
static void check_variant(const char *variant, const char *quant) {
    char path[TEST_PATH_SIZE];
    int32_t tokens[PROMPT + REPLY];
    tiny_model_path(path, variant, TINY_GGUF);
    read_tokens(variant, tokens, QN_COUNT(tokens));
    double limit = quant ? QUANTIZED : AS_FLOATS;

    const char *gpu = tested_gpu();
    require_gpu(gpu);
    quern_model *model = open_model(path);
    run_whole(model, tokens, quant, "cpu", &expected);
    run_whole(model, tokens, quant, gpu, &found);
    quern_model_close(model);

    double prompt = nmse_of(found.rows[0], expected.rows[0], PROMPT * TINY_VOCABULARY);
    double reply = nmse_of(found.rows[PROMPT], expected.rows[PROMPT], (REPLY - 1) * TINY_VOCABULARY);
    if (!(prompt < limit && reply < limit)) {
        fail_msg("%s as %s on %s: the NMSE is %g in the prompt and %g in the reply", variant, quant ? quant : "F32",
                 gpu, prompt, reply);
    }

    // The CPU and a GPU round the inputs of quantized weights differently, so their errors would add up.
    assert_splits_match(variant, quant, gpu, &keeper, quant ? "ref" : "cpu", limit);
}

static void every_family_matches_the_cpu(void **state) {
    (void)state;
    json_object *common = tiny_model_recipe("common");
    const json_object *variants = qn_json_member(common, "variants");
    assert_true(json_object_array_length(variants) > 0);
    for (size_t i = 0; i < json_object_array_length(variants); i++) {
        check_variant(json_object_get_string(json_object_array_get_idx(variants, i)), NULL);
    }
    json_object_put(common);
}

static void quantized_models_match_the_cpu(void **state) {
    (void)state;
    check_variant("aligned", "Q8_0");
    check_variant("aligned", "Q4_0");
}

static speech_outcome run_whisper(const char *path, const char *device, const char *quant, speech_split split) {
    static float features[WHISPER_FEATURES];
    int32_t tokens[WHISPER_TOKENS];
    for (uint32_t i = 0; i < WHISPER_FEATURES; i++) {
        features[i] = (float)sin(i * i % 1009);
    }
    read_tokens("whisper", tokens, WHISPER_TOKENS);

    quern_error error;
    speech_outcome outcome;
    speech_run run = {path, device, quant, .features = features, WHISPER_FEATURES, tokens, WHISPER_TOKENS, split};
    assert_succeeded(speech_run_model(&run, &outcome, &error), &error);
    return outcome;
}

static void check_whisper(const char *gpu, const char *quant) {
    char path[TEST_PATH_SIZE];
    require_gpu(gpu);
    tiny_model_path(path, "whisper", TINY_FOLDER);
    speech_outcome on_cpu = run_whisper(path, "cpu", quant, SPEECH_WHOLE);
    speech_outcome on_gpu = run_whisper(path, gpu, quant, SPEECH_WHOLE);

    double limit = quant ? QUANTIZED : AS_FLOATS;
    assert_true(nmse_of(on_gpu.logits, on_cpu.logits, (size_t)WHISPER_TOKENS * on_cpu.vocabulary) < limit);
    assert_true(nmse_of(on_gpu.maps, on_cpu.maps, (size_t)WHISPER_TOKENS * on_cpu.map_width) < limit);

    // The one submit that is no step's is the encoder's, and no step has any part of it.
    assert_int_equal(on_gpu.counts.initializer_runs, 1);
    assert_int_equal(on_gpu.counts.devices[0].submits, on_gpu.counts.steps + 1);
    assert_memory_equal(on_gpu.initializer_ops, on_cpu.initializer_ops, sizeof on_cpu.initializer_ops);
    assert_memory_equal(on_gpu.decode_ops, on_cpu.decode_ops, sizeof on_cpu.decode_ops);
    speech_outcome_release(&on_gpu);

    for (speech_split split = SPEECH_BY_BLOCKS; split <= SPEECH_STREAMED; split++) {
        on_gpu = run_whisper(path, gpu, quant, split);
        assert_true(nmse_of(on_gpu.logits, on_cpu.logits, (size_t)WHISPER_TOKENS * on_cpu.vocabulary) < limit);
        assert_true(nmse_of(on_gpu.maps, on_cpu.maps, (size_t)WHISPER_TOKENS * on_cpu.map_width) < limit);
        assert_true(on_gpu.counts.devices[0].submits > 0 && on_gpu.counts.devices[1].submits > 0);
        assert_int_equal(on_gpu.counts.devices[0].streamed_bytes > 0, split == SPEECH_STREAMED);
        speech_outcome_release(&on_gpu);
    }
    speech_outcome_release(&on_cpu);
}

static void whisper_matches_the_cpu_and_encodes_a_window_once(void **state) {
    (void)state;
    check_whisper(tested_gpu(), NULL);
    check_whisper(tested_gpu(), "Q8_0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_matches_the_cpu),
        cmocka_unit_test(quantized_models_match_the_cpu),
        cmocka_unit_test(whisper_matches_the_cpu_and_encodes_a_window_once),
    };
    return cmocka_run_group_tests(tests, NULL, close_kept);
}
