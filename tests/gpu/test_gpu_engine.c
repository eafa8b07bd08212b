// An engine on a GPU whose driver gives only small buffers, and with a model cache.
#include <string.h>

#include "base/checked.h"
#include "device/gpu/gpu.h"
#include "engine/engine.h"
#include "gpu_testing.h"
#include "support/splits.h"

enum {
    PROMPT = 40,
    KIB = 1024,
};

static logit_record expected;
static logit_record found;
static logged warnings;
static uint64_t largest_buffer; // 0: the driver's own

static const char *no_name(size_t index) {
    (void)index;
    return NULL;
}

static qn_device *open_limited(const char *name, const qn_device_options *options, quern_error *error) {
    qn_device *device = qn_device_open(name, options, error);
    if (device && !device->class->is_host && largest_buffer > 0) {
        ((qn_gpu *)device)->driver->largest_buffer = largest_buffer;
    }
    return device;
}

static const qn_device_source limited = {no_name, open_limited};

static quern_engine_options options_for(const char *device, uint64_t largest) {
    quern_engine_options options = engine_options();
    options.devices = device;
    options.context = 64;
    options.ubatch = 16;
    options.disable = "speculation";
    options.on_log = keep_warning;
    options.user_data = &warnings;
    warnings.text[0] = '\0';
    largest_buffer = largest;
    return options;
}

// For quern_engine_destroy.
static quern_engine *run_against_cpu(const quern_model *model, const quern_engine_options *options) {
    quern_engine_options on_cpu = engine_options();
    on_cpu.devices = "cpu";
    on_cpu.quant = options->quant;
    quern_engine *engine = create_engine(model, &on_cpu);
    run_prompt(engine, PROMPT, 1, &expected);
    quern_engine_destroy(engine);

    engine = create_engine_on(model, options, &limited);
    run_prompt(engine, PROMPT, 1, &found);
    double error = nmse_of(found.rows[found.first], expected.rows[found.first],
                           (size_t)(found.end - found.first) * TINY_VOCABULARY);
    assert_true(error < (options->quant ? 2e-3 : 1e-4));
    return engine;
}

static void weights_may_fill_many_of_the_largest_buffer(void **state) {
    const char *gpu = tested_gpu();
    require_gpu(gpu);
    quern_engine_options options = options_for(gpu, 72 * KIB);
    options.strict = true;
    quern_engine *engine = run_against_cpu(*state, &options);
    assert_true(device_stats_of(engine, gpu).weight_bytes > 3 * largest_buffer);
    assert_int_equal(device_stats_of(engine, gpu).submits, stats_of(engine).steps);
    assert_int_equal(device_stats_of(engine, "cpu").weight_bytes, 0);
    quern_engine_destroy(engine);

    // The space for streams is a part of its own.
    options = options_for(gpu, 140 * KIB);
    options.gpu_layers = "2";
    options.offload_min_batch = "8";
    engine = run_against_cpu(*state, &options);
    assert_true(device_stats_of(engine, gpu).weight_bytes > largest_buffer);
    assert_true(device_stats_of(engine, gpu).streamed_bytes > 0);
    quern_engine_destroy(engine);

    largest_buffer = 72 * KIB;
    plan_text(*state, &options, &limited);
    assert_contains(warnings.text, "has no room to stream dense weights");
}

static void what_no_buffer_holds_is_announced_or_refused(void **state) {
    const char *gpu = tested_gpu();
    require_gpu(gpu);
    quern_error error;
    quern_engine_options options = options_for(gpu, 60 * KIB);
    quern_engine_destroy(run_against_cpu(*state, &options));
    assert_contains(warnings.text, "gives at most 60.0 KiB in one buffer, and a matrix of input has 68.0 KiB");
    options.strict = true;
    assert_refused(qn_engine_create_on(*state, &options, &limited, &error), &error, "--strict refuses");

    // A layer's page has 8,448 bytes.
    options = options_for(gpu, 72 * KIB);
    options.context = 0;
    quern_engine *engine = run_against_cpu(*state, &options);
    assert_int_equal(stats_of(engine).context, 8 * QN_PAGE_POSITIONS);
    quern_engine_destroy(engine);
    options.context = 1024;
    assert_refused(qn_engine_create_on(*state, &options, &limited, &error), &error,
                   "at most 72.0 KiB in one buffer.\nA context of up to 512 tokens fits.");
}

static void the_model_cache_keeps_a_gpus_weights_too(void **state) {
    static logit_record first;
    const char *gpu = tested_gpu();
    char folder[TEST_PATH_SIZE];
    require_gpu(gpu);
    test_scratch_path(folder, "weights");
    quern_engine_options options = options_for(gpu, 0);
    options.quant = "Q8_0";
    options.gpu_layers = "2";
    options.offload_min_batch = "never";
    quern_engine_destroy(run_against_cpu(*state, &options));
    first = found;

    options.model_cache = folder;
    for (uint32_t start = 0; start < 2; start++) {
        largest_buffer = start == 0 ? 0 : 36 * KIB;
        quern_engine *engine = run_against_cpu(*state, &options);
        assert_same_logits(&found, &first);
        assert_int_equal(stats_of(engine).model_cache_writes, start == 0 ? 2 : 0);
        assert_int_equal(stats_of(engine).model_cache_hits, start == 0 ? 0 : 2);
        assert_int_equal(stats_of(engine).quantized_matrices > 0, start == 0);
        quern_engine_destroy(engine);
    }
    assert_string_equal(warnings.text, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_may_fill_many_of_the_largest_buffer),
        cmocka_unit_test(what_no_buffer_holds_is_announced_or_refused),
        cmocka_unit_test(the_model_cache_keeps_a_gpus_weights_too),
    };
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
