// A tiny Whisper against transformers' results, and the plans that it gets.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/json.h"
#include "support/file_writer.h"
#include "support/speech_run.h"
#include "support/tiny_model.h"

enum {
    ENCODER_LAYERS = 3,
    DECODER_LAYERS = 2,
    FEATURES = 550 * 10,
    TOKENS = 7,
    STEPS = TOKENS - 3 + 1, // a prompt of 4, single tokens, and the readout
};

static json_object *recipe;
static char path[TEST_PATH_SIZE];
static float features[FEATURES];
static int32_t tokens[TOKENS];
static speech_outcome usual;
static quern_error error;

static speech_run completed(speech_run run) {
    run.path = run.path ? run.path : path;
    run.device = run.device ? run.device : "cpu";
    run.features = features;
    run.feature_count = FEATURES;
    run.tokens = run.tokens ? run.tokens : tokens;
    run.token_count = run.token_count ? run.token_count : TOKENS;
    return run;
}

static speech_outcome outcome_of(speech_run run) {
    speech_outcome outcome;
    run = completed(run);
    assert_succeeded(speech_run_model(&run, &outcome, &error), &error);
    return outcome;
}

static void assert_run_refused(speech_run run, const char *words) {
    speech_outcome outcome;
    run = completed(run);
    assert_refused(speech_run_model(&run, &outcome, &error), &error, words);
    speech_outcome_release(&outcome);
}

static int set_up(void **state) {
    (void)state;
    recipe = tiny_model_recipe("whisper");
    tiny_model_path(path, "whisper", TINY_FOLDER);
    for (uint32_t i = 0; i < FEATURES; i++) {
        features[i] = (float)sin(i * i % 1009);
    }
    for (uint32_t i = 0; i < TOKENS; i++) {
        tokens[i] = json_object_get_int(json_object_array_get_idx(qn_json_member(recipe, "tokens"), i));
    }
    usual = outcome_of((speech_run){0});
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    json_object_put(recipe);
    speech_outcome_release(&usual);
    return 0;
}

static double nmse(const float *actual, size_t width, const char *key) {
    size_t step = json_object_get_uint64(qn_json_member(recipe, "column_step"));
    double errors = 0;
    double squares = 0;
    for (size_t row = 0; row < TOKENS; row++) {
        const json_object *sample = json_object_array_get_idx(qn_json_member(recipe, key), row);
        assert_int_equal(json_object_array_length(sample), qn_divide_up(width, step));
        for (size_t column = 0; column < width; column += step) {
            double expected = json_object_get_double(json_object_array_get_idx(sample, column / step));
            errors += pow(actual[row * width + column] - expected, 2);
            squares += expected * expected;
        }
    }
    return errors / squares;
}

static void assert_same_bits(const speech_outcome *found, const speech_outcome *expected) {
    assert_memory_equal(found->logits, expected->logits, sizeof(float[TOKENS]) * expected->vocabulary);
    assert_memory_equal(found->maps, expected->maps, sizeof(float[TOKENS]) * expected->map_width);
}

static void both_devices_give_transformers_logits_and_maps(void **state) {
    (void)state;
    speech_outcome outcomes[] = {outcome_of((speech_run){.device = "ref"}), usual};
    for (size_t i = 0; i < QN_COUNT(outcomes); i++) {
        assert_true(nmse(outcomes[i].logits, outcomes[i].vocabulary, "logits") < 1e-5);
        assert_true(nmse(outcomes[i].maps, outcomes[i].map_width, "maps") < 1e-5);
    }
    speech_outcome_release(&outcomes[0]);
}

static void every_layer_is_fused_and_the_encoder_is_out_of_the_step(void **state) {
    (void)state;
    const uint32_t initializer[QN_OP_COUNT] = {
        [QN_OP_EMBED_POSITION] = 1,
        [QN_OP_UNFOLD] = 2,
        [QN_OP_LAYER_NORM] = 1,
        [QN_OP_ATTENTION] = ENCODER_LAYERS,
        [QN_OP_QKV] = ENCODER_LAYERS + DECODER_LAYERS,
        [QN_OP_LINEAR] = 2 + 3 * ENCODER_LAYERS,
    };
    assert_memory_equal(usual.initializer_ops, initializer, sizeof initializer);
    assert_int_equal(usual.decode_ops[QN_OP_QKV], DECODER_LAYERS);
    assert_int_equal(usual.decode_ops[QN_OP_LINEAR], 5 * DECODER_LAYERS + 1);
    assert_int_equal(usual.decode_ops[QN_OP_LAYER_NORM] + usual.decode_ops[QN_OP_ATTENTION_MAP], 0);
    assert_int_equal(usual.counts.initializer_runs, 1);

    speech_outcome plain = outcome_of((speech_run){.no_fusion = true});
    assert_same_bits(&plain, &usual);
    speech_outcome_release(&plain);
}

static void without_state_init_every_step_encodes_to_the_same_bits(void **state) {
    (void)state;
    speech_outcome found = outcome_of((speech_run){.no_state_init = true});
    assert_same_bits(&found, &usual);
    assert_int_equal(found.counts.initializer_runs, STEPS);
    speech_outcome_release(&found);
}

static void a_quantized_model_starts_from_the_model_cache(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    test_new_folder(folder);
    speech_outcome expected = outcome_of((speech_run){.quant = "Q8_0"});
    double distance = nmse(expected.logits, expected.vocabulary, "logits");
    assert_true(distance > 1e-5 && distance < 3e-3);

    for (uint32_t start = 0; start < 2; start++) {
        speech_outcome found = outcome_of((speech_run){.quant = "Q8_0", .cache = folder});
        assert_same_bits(&found, &expected);
        assert_int_equal(found.counts.cache_hits, start);
        assert_int_equal(found.counts.initializer_runs, 1);
        speech_outcome_release(&found);
    }
    speech_outcome_release(&expected);
}

static void more_tokens_than_positions_are_refused(void **state) {
    (void)state;
    assert_run_refused((speech_run){.tokens = (int32_t[81]){0}, .token_count = 81}, "has 80 positions");
}

static void faulty_settings_are_named(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"activation_function", "\"relu\"", "only gelu"},
        {"decoder_attention_heads", "5", "decoder_attention_heads is 5, which does not divide"},
        {"encoder_layers", "0", "encoder_layers is 0"},
        {"encoder_layers", "2", "no use for tensors model.encoder.layers.2."},
        {"decoder_layers", "3", "model.decoder.layers.2.self_attn_layer_norm.weight is missing"},
        {"num_mel_bins", "128", "model.encoder.conv1.weight has the shape [96, 10, 3]"},
        {"max_source_positions", "4000000000", "max_source_positions is 4,000,000,000, but the limit"},
        {"quantization_config", "{}", "quantized with"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char folder[TEST_PATH_SIZE];
        test_new_folder(folder);
        json_object *changed = tiny_model_recipe("whisper");
        json_object_object_add(qn_json_member(changed, "config"), cases[i][0], json_tokener_parse(cases[i][1]));
        tiny_model_write_recipe(changed, TINY_FOLDER, folder);
        json_object_put(changed);
        assert_run_refused((speech_run){.path = folder}, cases[i][2]);
    }
}

static void faulty_alignment_heads_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "alignment_heads is empty"},
        {"[1, 2]", "pairs"},
        {"[[0, 0], [2, 0]]", "a layer in alignment_heads"},
        {"[[1, 4]]", "a head in alignment_heads"},
        {"7", "alignment_heads"},
    };
    char folder[TEST_PATH_SIZE];
    tiny_model_path(folder, "whisper", TINY_FOLDER);
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char text[128];
        qn_print(text, sizeof text, "{\"alignment_heads\": %s}", cases[i][0]);
        test_write_text(folder, "generation_config.json", text);
        assert_run_refused((speech_run){.path = folder}, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_devices_give_transformers_logits_and_maps),
        cmocka_unit_test(every_layer_is_fused_and_the_encoder_is_out_of_the_step),
        cmocka_unit_test(without_state_init_every_step_encodes_to_the_same_bits),
        cmocka_unit_test(a_quantized_model_starts_from_the_model_cache),
        cmocka_unit_test(more_tokens_than_positions_are_refused),
        cmocka_unit_test(faulty_settings_are_named),
        cmocka_unit_test(faulty_alignment_heads_are_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
