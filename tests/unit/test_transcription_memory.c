// A speech model's memory budget, and failed allocations. The linker sends the library's own through this file.
#include <string.h>

#include "engine/engine.h"
#include "support/transcript_record.h"

static unsigned countdown; // to the one that fails; 0: none does

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown > 0 && --countdown == 0 ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return countdown > 0 && --countdown == 0 ? NULL : __real_realloc(memory, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static void test_any_failed_allocation_is_reported_or_harmless_and_spares_the_engine(void **state) {
    static transcript_record whole;
    static transcript_record record;
    const size_t count = (size_t)2 * QUERN_SAMPLE_RATE;
    quern_engine_options settings = engine_options();
    settings.parallel = 2;
    settings.context = 20;
    quern_engine *engine = create_engine(*state, &settings);
    float *samples = make_bursts(count);
    quern_transcription_options options = plain_transcription();
    options.beam_size = 2;
    options.word_timestamps = true;
    options.prompt = "the";
    assert_int_equal(record_transcript(engine, options, samples, count, count, &whole, NULL), QUERN_OK);
    assert_true(whole.words > 0);

    unsigned failing = 0;
    unsigned reported = 0;
    for (bool has_failed = true; has_failed;) {
        memset(&record, 0, sizeof record);
        countdown = ++failing;
        quern_status status = record_transcript(engine, options, samples, count, count, &record, NULL);
        has_failed = countdown == 0;
        countdown = 0;
        if (status == QUERN_OK) {
            assert_string_equal(record.text, whole.text);
        } else {
            assert_true(has_failed && status == QUERN_ERROR_MEMORY);
            reported++;
        }
        assert_int_equal(stats_of(engine).state_bytes, 0);
    }
    assert_true(reported > 20);
    test_free(samples);
    quern_engine_destroy(engine);
}

static void test_the_budget_counts_each_sequences_window(void **state) {
    quern_error error;
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    const qn_runner_needs needs = engine->setup.needs[0];
    quern_engine_destroy(engine);

    // The engine leaves a sixteenth free.
    uint64_t pages = 2 * needs.unit[QN_STORE_PAGES];
    uint64_t three = needs.weights + needs.working + 3 * (needs.unit[QN_STORE_BLOCKS] + pages);
    engine = qn_engine_create(*state, &settings, three / 15 * 16 + 1000, &error);
    assert_succeeded(engine != NULL, &error);
    assert_int_equal(stats_of(engine).parallel, 3);
    quern_engine_destroy(engine);

    engine = qn_engine_create(*state, &settings, (needs.weights + needs.working + pages) / 15 * 16 + 1000, &error);
    assert_refused(engine != NULL, &error, "one window of audio");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_failed_allocation_is_reported_or_harmless_and_spares_the_engine),
        cmocka_unit_test(test_the_budget_counts_each_sequences_window),
    };
    return cmocka_run_group_tests(tests, open_speech_model, close_group_model);
}
