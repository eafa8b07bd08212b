// Experts, and other weights that are gathered or reordered as they load, give the same bits wherever they are kept: in
// memory, in the model's file, or in the model cache.
#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "support/engine_testing.h"
#include "support/file_writer.h"
#include "support/splits.h"

enum {
    PROMPT = 20
};

static logged warnings;

static quern_engine_options small_options(const char *quant) {
    quern_engine_options options = engine_options();
    options.context = 64;
    options.ubatch = 3;
    options.disable = "prefix-cache,speculation";
    options.quant = quant;
    options.on_log = keep_warning;
    options.user_data = &warnings;
    return options;
}

typedef struct outcome {
    uint64_t weight_bytes;
    uint64_t model_cache_hits;
} outcome;

static outcome compute(const quern_model *model, const quern_engine_options *options, uint64_t memory,
                       logit_record *record) {
    quern_error error;
    *warnings.text = '\0';
    quern_engine *engine = qn_engine_create(model, options, memory, &error);
    assert_succeeded(engine, &error);

    int32_t tokens[PROMPT];
    random_tokens(tokens, PROMPT, 1);
    quern_request_options request = token_request(tokens, PROMPT, 4);
    request.prompt_logits = UINT32_MAX;
    record_logits(&request, record);
    run_request(engine, &request);

    quern_device_stats device;
    assert_true(quern_engine_get_device_stats(engine, 0, &device, sizeof device));
    outcome result = {device.weight_bytes, stats_of(engine).model_cache_hits};
    quern_engine_destroy(engine);
    return result;
}

static void check_every_source(const char *path, const char *quant, bool can_stay_in_file) {
    static logit_record held;
    static logit_record found;
    quern_model *model = open_model(path);
    quern_engine_options options = small_options(quant);
    uint64_t too_little = compute(model, &options, UINT64_MAX, &held).weight_bytes;
    assert_null(strstr(warnings.text, "every token"));

    if (can_stay_in_file) {
        compute(model, &options, too_little, &found);
        assert_contains(warnings.text, "read from its file for every token");
        assert_same_logits(&found, &held);
    }

    char folder[TEST_PATH_SIZE];
    test_new_folder(folder);
    options.model_cache = folder;
    for (uint64_t start = 0; start < 3; start++) {
        assert_int_equal(compute(model, &options, start < 2 ? UINT64_MAX : too_little, &found).model_cache_hits,
                         start > 0);
        assert_same_logits(&found, &held);
    }
    assert_contains(warnings.text, "read from the model cache for every token");
    quern_model_close(model);
}

static void test_each_family_in_each_format(void **state) {
    (void)state;
    static const char *const variants[] = {"mixtral",   "qwen3moe",   "granitemoe", "gpt-oss",
                                           "qwen35moe", "gemma4-moe", "gemma4",     "falcon-mamba"};
    for (size_t index = 0; index < QN_COUNT(variants); index++) {
        for (tiny_format format = TINY_FOLDER; format <= TINY_GGUF; format++) {
            char path[TEST_PATH_SIZE];
            tiny_model_path(path, variants[index], format);

            // Only a matrix that is one run of its file can be used from there.
            check_every_source(path, NULL, format == TINY_GGUF && strcmp(variants[index], "gemma4-moe") != 0);
        }
    }
}

static void test_experts_quantized_while_loading_or_before(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    char quantized[TEST_PATH_SIZE];
    tiny_model_path(folder, "granitemoe", TINY_FOLDER);
    check_every_source(folder, "Q8_0", false);

    quern_error error;
    quern_model *model = open_model(folder);
    test_scratch_path(quantized, "quantized.gguf");
    assert_succeeded(quern_model_quantize(model, quantized, "Q8_0", NULL, &error) == QUERN_OK, &error);
    quern_model_close(model);
    check_every_source(quantized, NULL, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_family_in_each_format),
        cmocka_unit_test(test_experts_quantized_while_loading_or_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
