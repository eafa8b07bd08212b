// Transcriptions that share an engine across threads.
#include <pthread.h>
#include <sched.h>

#include "support/transcript_record.h"

enum {
    LENGTH = 11 * QUERN_SAMPLE_RATE
};

typedef struct endless {
    quern_transcription *transcription;
    const float *samples;
    quern_status status;
} endless;

static void *feed_until_it_fails(void *argument) {
    endless *job = argument;
    while (job->status == QUERN_OK) {
        job->status = quern_transcription_feed(job->transcription, job->samples, LENGTH, NULL);
        sched_yield();
    }
    return NULL;
}

static void test_one_is_cancelled_from_a_thread_that_runs_another(void **state) {
    static transcript_record alone;
    static transcript_record beside;
    quern_engine_options settings = engine_options();
    settings.profile = true;
    quern_engine *engine = create_engine(*state, &settings);
    float *samples = make_bursts(LENGTH);
    quern_transcription_options options = plain_transcription();
    assert_int_equal(record_transcript(engine, options, samples, LENGTH, LENGTH, &alone, NULL), QUERN_OK);

    endless job = {.samples = samples};
    pthread_t thread = {0};
    uint64_t steps = stats_of(engine).steps;
    assert_int_equal(quern_transcription_create(engine, &options, &job.transcription, NULL), QUERN_OK);
    assert_int_equal(pthread_create(&thread, NULL, feed_until_it_fails, &job), 0);
    while (stats_of(engine).steps == steps) {
        sched_yield();
    }

    char *profile = NULL;
    assert_int_equal(record_transcript(engine, options, samples, LENGTH, LENGTH, &beside, NULL), QUERN_OK);
    assert_int_equal(quern_engine_get_profile(engine, QUERN_PROFILE_CSV, &profile, NULL, NULL), QUERN_OK);
    quern_transcription_cancel(job.transcription);
    assert_int_equal(pthread_join(thread, NULL), 0);

    assert_int_equal(job.status, QUERN_ERROR_CANCELLED);
    assert_true(alone.segments > 0);
    assert_string_equal(alone.text, beside.text);
    assert_int_equal(stats_of(engine).state_bytes, 0);
    quern_free(profile);
    quern_transcription_destroy(job.transcription);
    test_free(samples);
    quern_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_one_is_cancelled_from_a_thread_that_runs_another)};
    return cmocka_run_group_tests(tests, open_speech_model, close_group_model);
}
