// The memory budget, and that generating neither allocates nor builds a plan.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/engine.h"
#include "engine/setup/dry_run.h"
#include "support/splits.h"

#if defined(__has_feature)
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

// Counts the C library's allocations too, so that one made by a dependency cannot hide.
static atomic_ulong heap_calls;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || HAS_FEATURE(address_sanitizer) ||                 \
    HAS_FEATURE(thread_sanitizer)
QUERN_API void __sanitizer_malloc_hook(const volatile void *memory, size_t size);

void __sanitizer_malloc_hook(const volatile void *memory, size_t size) {
    (void)memory;
    (void)size;
    heap_calls++;
}
#elif defined(__GLIBC__)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
QUERN_API void *malloc(size_t size) {
    heap_calls++;
    return __libc_malloc(size);
}

QUERN_API void *calloc(size_t count, size_t size) {
    heap_calls++;
    return __libc_calloc(count, size);
}

QUERN_API void *realloc(void *memory, size_t size) {
    heap_calls++;
    return __libc_realloc(memory, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#else
#define HEAP_IS_UNWATCHED
#endif

static void test_the_heap_counter_sees_a_dependency_allocate(void **state) {
    (void)state;
#ifdef HEAP_IS_UNWATCHED
    skip();
#endif
    unsigned long before = heap_calls;
    json_object_put(json_object_new_object());
    assert_true(heap_calls > before);
}

typedef struct costs {
    uint64_t allocations;
    uint64_t heap_calls;
    uint64_t plans_built;
} costs;

static costs costs_of_500_tokens(const quern_model *model, const char *disable) {
    quern_engine_options settings = engine_options();
    settings.threads = 2;
    settings.quant = "Q8_0";
    settings.disable = disable;
    quern_engine *engine = create_engine(model, &settings);
    engine->drafts_are_free = true;

    quern_sampling sampling;
    quern_sampling_init(&sampling, sizeof sampling);
    sampling.seed = 1;
    sampling.repeat_penalty = 1.1F;
    quern_request_options options = token_request(NULL, 0, 501);
    options.raw_prompt = "Why is the sky blue?";
    options.sampling = &sampling;
    options.stop_strings = (const char *[]){"a text that never comes"};
    options.stop_string_count = 1;
    quern_request *request = submit(engine, &options);
    quern_engine_step(engine);
    assert_int_equal(result_of(request).generated_tokens, 1);

    costs before = {qn_allocation_count(), heap_calls, stats_of(engine).plans_built};
    size_t tokens = 0;
    while (quern_engine_step(engine)) {
        for (quern_piece piece; quern_request_poll(request, &piece, sizeof piece);) {
            tokens += piece.token_count;
        }
    }
    costs spent = {qn_allocation_count() - before.allocations, heap_calls - before.heap_calls,
                   stats_of(engine).plans_built - before.plans_built};

    assert_int_equal(tokens, 501);
    quern_engine_destroy(engine);
    return spent;
}

static void test_nothing_is_allocated_or_built_after_the_first_token(void **state) {
    costs spent = costs_of_500_tokens(*state, NULL);
    assert_int_equal(spent.allocations, 0);
    assert_int_equal(spent.heap_calls, 0);
    assert_int_equal(spent.plans_built, 0);

    spent = costs_of_500_tokens(*state, "reuse,speculation");
    assert_true(spent.allocations >= 500 && spent.plans_built >= 500);
}

static bool count_progress(void *calls, uint64_t done, uint64_t total) {
    assert_true(done <= total);
    ++*(int *)calls;
    return true;
}

static void test_a_context_too_large_is_refused_before_loading(void **state) {
    int progress_calls = 0;
    quern_engine_options options = engine_options();
    options.on_progress = count_progress;
    options.user_data = &progress_calls;
    options.context = 1 << 20;

    // A position takes 2 layers x 2 heads x (K and V) x (16 channels and a scale) x 2 bytes.
    quern_error error;
    assert_refused(qn_engine_create(*state, &options, 100 << 20, &error), &error, "KV cache 272.0 MiB");
    assert_int_equal(error.status, QUERN_ERROR_MEMORY);
    assert_non_null(strstr(error.message, "1,048,576 tokens"));

    // As Q8_0, a channel is one byte.
    options.cache_type_k = "q8_0";
    assert_refused(qn_engine_create(*state, &options, 100 << 20, &error), &error, "KV cache 208.0 MiB");
    options.cache_type_v = "q8_0";
    assert_refused(qn_engine_create(*state, &options, 100 << 20, &error), &error, "KV cache 144.0 MiB");

    quern_engine *engine = NULL;
    options.context = UINT32_MAX;
    assert_refused(quern_engine_create(*state, &options, &engine, &error) == QUERN_OK, &error, "4,294,967,295 tokens");

    options.context = 0;
    assert_refused(qn_engine_create(*state, &options, 1000, &error), &error, "Use a smaller model");
    assert_int_equal(progress_calls, 0);

    quern_engine_destroy(create_engine(*state, &options));
    assert_true(progress_calls > 0);
}

static void test_the_default_context_is_the_models_own_or_what_fits(void **state) {
    logged warnings = {""};
    quern_engine_options options = engine_options();
    options.on_log = keep_warning;
    options.user_data = &warnings;
    quern_engine *engine = create_engine(*state, &options);
    assert_int_equal(stats_of(engine).context, TINY_CONTEXT);
    assert_string_equal(warnings.text, "");
    quern_engine_destroy(engine);

    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "long.gguf");
    json_object *recipe = tiny_model_recipe("aligned");
    json_object_object_add(json_object_object_get(recipe, "metadata"), "llama.context_length",
                           json_object_new_int(10000000));
    tiny_model_write_recipe(recipe, TINY_GGUF, path);
    json_object_put(recipe);

    quern_error error;
    const uint64_t memory = 64 << 20;
    quern_model *model = open_model(path);
    engine = qn_engine_create(model, &options, memory, &error);
    assert_succeeded(engine, &error);
    assert_in_range(stats_of(engine).context * UINT64_C(256), memory / 4, memory);
    assert_non_null(strstr(warnings.text, "10,000,000 do not fit"));
    quern_engine_destroy(engine);
    quern_model_close(model);
}

static void test_a_model_larger_than_memory_runs_from_its_file(void **state) {
    static logit_record held;
    static logit_record mapped;
    int32_t tokens[20];
    random_tokens(tokens, 20, 1);
    quern_request_options request = token_request(tokens, 20, 3);

    logged warnings = {""};
    quern_engine_options options = engine_options();
    options.context = 64;
    options.ubatch = 2;
    options.on_log = keep_warning;
    options.user_data = &warnings;

    quern_engine *engine = create_engine(*state, &options);
    quern_device_stats device;
    assert_true(quern_engine_get_device_stats(engine, 0, &device, sizeof device));
    record_logits(&request, &held);
    run_request(engine, &request);
    quern_engine_destroy(engine);
    assert_string_equal(warnings.text, "");

    quern_error error;
    engine = qn_engine_create(*state, &options, device.weight_bytes, &error);
    assert_succeeded(engine, &error);
    record_logits(&request, &mapped);
    run_request(engine, &request);
    quern_engine_destroy(engine);
    assert_non_null(strstr(warnings.text, "read from its file for every token"));
    assert_same_logits(&mapped, &held);
}

static void test_a_dry_run_gives_the_figures(void **state) {
    quern_error error;
    qn_bytes text = {0};
    assert_succeeded(qn_engine_dry_run(*state, NULL, false, &text, &error), &error);
    assert_non_null(strstr(text.data, "context: 1,024 tokens"));
    assert_non_null(strstr(text.data, "272.0 KiB"));
    qn_bytes_release(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_heap_counter_sees_a_dependency_allocate),
        cmocka_unit_test(test_nothing_is_allocated_or_built_after_the_first_token),
        cmocka_unit_test(test_a_context_too_large_is_refused_before_loading),
        cmocka_unit_test(test_the_default_context_is_the_models_own_or_what_fits),
        cmocka_unit_test(test_a_model_larger_than_memory_runs_from_its_file),
        cmocka_unit_test(test_a_dry_run_gives_the_figures),
    };
    const struct CMUnitTest for_all_state[] = {
        cmocka_unit_test(test_nothing_is_allocated_or_built_after_the_first_token),
    };

    int failures = cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
    while (next_variant()) {
        failures += cmocka_run_group_tests(for_all_state, open_variant_model, close_group_model);
    }
    return failures;
}
