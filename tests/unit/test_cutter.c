// Speech detection, on recordings that are put together from real speech, so that where the speech lies is known.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "audio/cutter.h"
#include "base/alloc.h"
#include "support/testing.h"

enum {
    SECOND = QUERN_SAMPLE_RATE,
    LONGEST = 150 * SECOND,
    MOST_WINDOWS = 16,
};

typedef struct span {
    size_t start;
    size_t end;
} span;

typedef struct windows {
    size_t count;
    span items[MOST_WINDOWS];
} windows;

static const char JFK[] = "speech/jfk/jfk.wav"; // 11 s, with the noise of a crowd
static const char SPANISH[] = "speech/multilingual/test_es.wav";
static const char GERMAN[] = "speech/multilingual/test_de.wav";
static const char FILM[] = "speech/long/60s_i_dont_want_anyones_life_on_my_hands.wav";

static float recording[LONGEST];
static size_t length;
static uint32_t seed;

static int start_recording(void **state) {
    (void)state;
    memset(recording, 0, sizeof recording);
    length = 0;
    seed = 1;
    return 0;
}

static span add_silence(double seconds) {
    span added = {length, length + (size_t)(seconds * SECOND)};
    assert_true(added.end <= LONGEST);
    length = added.end;
    return added;
}

// The clips are 16-bit, mono and at 16 kHz, and end with their samples.
static span add_clip(const char *name, float gain) {
    char path[TEST_PATH_SIZE];
    test_data_path(path, name);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);

    uint32_t chunk[2] = {0, 4};
    assert_int_equal(fseek(file, 8, SEEK_SET), 0);
    while (memcmp(chunk, "data", 4) != 0) {
        assert_int_equal(fseek(file, chunk[1], SEEK_CUR), 0);
        assert_int_equal(fread(chunk, sizeof chunk, 1, file), 1);
    }

    size_t start = length;
    for (int16_t sample; length < LONGEST && fread(&sample, sizeof sample, 1, file) == 1;) {
        recording[length++] = gain * (float)sample / 32768;
    }
    assert_int_equal(fclose(file), 0);
    return (span){start, length};
}

static double rms_of(span part) {
    double sum = 0;
    for (size_t i = part.start; i < part.end; i++) {
        sum += (double)recording[i] * recording[i];
    }
    return sqrt(sum / (double)(part.end - part.start));
}

// White noise at a `dullness` of 0, and rumble near 1.
static void mix_noise(span part, double rms, double dullness) {
    double value = 0;
    for (size_t i = part.start; i < part.end; i++) {
        seed = seed * 1664525 + 1013904223;
        value = dullness * value + (seed / 2147483648.0 - 1) * sqrt(3 * (1 - dullness * dullness));
        recording[i] += (float)(rms * value);
    }
}

// Plucked chords, three a second.
static void mix_music(span part, double amplitude) {
    static const double roots[] = {220, 294, 247, 330, 196};
    for (size_t i = part.start; i < part.end; i++) {
        double phase = 2 * M_PI * roots[i / (SECOND / 3) % 5] * (double)i / SECOND;
        double decay = exp(-3.0 * (double)(i % (SECOND / 3)) / SECOND);
        recording[i] += (float)(amplitude * decay * (sin(phase) + sin(1.5 * phase) + sin(5 * phase)) / 3);
    }
}

static void collect(qn_cutter *cutter, windows *found) {
    qn_audio_window window;
    while (qn_cutter_next(cutter, &window)) {
        assert_in_range(window.count, 1, QN_WINDOW_SAMPLES);
        assert_in_range(window.start, found->count ? found->items[found->count - 1].end : 0, length - window.count);
        assert_int_equal(memcmp(window.samples, recording + window.start, window.count * sizeof(float)), 0);
        assert_true(found->count < MOST_WINDOWS);
        found->items[found->count++] = (span){window.start, window.start + window.count};
    }
}

static windows cut_in_chunks(size_t chunk) {
    qn_cutter *cutter = qn_cutter_create(NULL);
    uint64_t allocations = qn_allocation_count();
    windows found = {0};
    for (size_t done = 0; done < length;) {
        done += qn_cutter_feed(cutter, recording + done, chunk < length - done ? chunk : length - done);
        collect(cutter, &found);
    }
    qn_cutter_finish(cutter);
    collect(cutter, &found);
    assert_int_equal(qn_allocation_count(), allocations);
    qn_cutter_destroy(cutter);
    return found;
}

static windows cut(void) {
    return cut_in_chunks(LONGEST);
}

// The window holds the clip, but for the quiet at its ends, and little else.
static void assert_holds(span window, span clip) {
    assert_in_range(window.start + SECOND, clip.start + SECOND / 4, clip.start + SECOND + SECOND / 3);
    assert_in_range(window.end, clip.end - SECOND / 3, clip.end + 3 * SECOND / 4);
}

static void silence_and_steady_noise_yield_no_window(void **state) {
    (void)state;
    assert_int_equal(cut().count, 0); // no samples at all
    add_silence(30);
    assert_int_equal(cut().count, 0);

    mix_noise(add_silence(4), 0.5 / 32768, 0); // dither
    mix_noise(add_silence(20), 0.002, 0);
    mix_noise(add_silence(20), 0.1, 0.95); // a fan starts
    span hum = add_silence(20);
    mix_noise(hum, 0.001, 0.5);
    for (size_t i = hum.start; i < hum.end; i++) {
        recording[i] += (float)(0.1 + 0.05 * sin(2 * M_PI * 50 * (double)i / SECOND));
    }
    assert_int_equal(cut().count, 0);
}

static void silence_after_speech_changes_nothing(void **state) {
    (void)state;
    span clip = add_clip(SPANISH, 1);
    windows alone = cut();
    assert_int_equal(alone.count, 1);
    assert_holds(alone.items[0], clip);

    add_silence(15);
    windows followed = cut();
    assert_memory_equal(&followed, &alone, sizeof alone);
}

static void clips_far_apart_have_a_window_each_and_silence_first_only_moves_them(void **state) {
    const char *names[] = {JFK, GERMAN, SPANISH};
    windows found[2];
    for (int is_late = 0; is_late < 2; is_late++) {
        span clips[3];
        start_recording(state);
        for (int i = 0; i < 3; i++) {
            add_silence(i > 0 ? 40 : 30 * is_late);
            clips[i] = add_clip(names[i], 1);
        }

        found[is_late] = cut();
        assert_int_equal(found[is_late].count, 3);
        for (int i = 0; i < 3; i++) {
            assert_holds(found[is_late].items[i], clips[i]);
            assert_int_equal(found[is_late].items[i].start, found[0].items[i].start + (size_t)is_late * 30 * SECOND);
            assert_int_equal(found[is_late].items[i].end, found[0].items[i].end + (size_t)is_late * 30 * SECOND);
        }
    }
}

static void one_word_is_kept_whole(void **state) {
    (void)state;
    add_clip(JFK, 1);
    length = 6 * SECOND / 10;
    memmove(recording, recording + 4 * SECOND - SECOND / 10, length * sizeof(float)); // "not"
    windows found = cut();
    assert_int_equal(found.count, 1);
    assert_int_equal(found.items[0].start, 0);
    assert_in_range(found.items[0].end, length - 2, length);
}

static void a_whisper_is_kept_beside_a_shout(void **state) {
    (void)state;
    span loud = add_clip(JFK, 1);
    add_silence(8);
    span quiet = add_clip(JFK, 0.002F);
    windows found = cut();
    assert_int_equal(found.count, 2);
    assert_holds(found.items[0], loud);
    assert_holds(found.items[1], quiet);
}

static void speech_is_found_in_noise_as_loud_as_itself_and_a_click_is_not(void **state) {
    for (int is_dull = 0; is_dull < 2; is_dull++) {
        start_recording(state);
        add_silence(20);
        span clip = add_clip(JFK, 0.3F);
        add_silence(20);
        mix_noise((span){0, length}, rms_of(clip), 0.9 * is_dull);
        mix_noise((span){10 * SECOND, 10 * SECOND + 100}, 0.5, 0);

        windows found = cut();
        assert_int_equal(found.count, 1);
        assert_holds(found.items[0], clip);
    }
}

static void speech_under_music_is_kept(void **state) {
    (void)state;
    add_silence(24);
    span clip = add_clip(JFK, 0.2F);
    add_silence(10);
    mix_music((span){0, length}, 0.1);

    windows found = cut();
    assert_int_equal(found.count, 2);
    assert_true(found.items[0].start <= clip.start && found.items[1].end >= clip.end);
    assert_int_equal(found.items[0].end, found.items[1].start);
}

// Sentences of 4.8 s, each followed by 0.4 s of the room's noise.
static void unbroken_speech_is_cut_only_between_sentences(void **state) {
    (void)state;
    size_t period = 52 * SECOND / 10;
    size_t sentence = 48 * SECOND / 10;
    while (length < 100 * SECOND) {
        span clip = add_clip(JFK, 1);
        memmove(recording + clip.start, recording + clip.start + 55 * SECOND / 10, sentence * sizeof(float));
        memset(recording + clip.start + sentence, 0, (clip.end - clip.start - sentence) * sizeof(float));
        length = clip.start + period;
    }
    mix_noise((span){0, length}, 0.001, 0.5);

    windows found = cut();
    assert_int_equal(found.count, 4);
    for (size_t i = 1; i < found.count; i++) {
        assert_in_range(found.items[i - 1].end % period, sentence, period);
        assert_int_equal(found.items[i].start, found.items[i - 1].end);
    }
}

static void speech_that_just_fits_is_not_cut(void **state) {
    (void)state;
    for (int i = 0; i < 3; i++) {
        add_clip(JFK, 1);
    }
    length = QN_WINDOW_SAMPLES - SECOND / 10;
    windows found = cut();
    assert_int_equal(found.count, 1);
    assert_holds(found.items[0], (span){0, length});
}

static void chunks_change_nothing(void **state) {
    (void)state;
    static const size_t chunks[] = {1, 319, 320, 4096, QN_WINDOW_SAMPLES + 1};
    add_clip(FILM, 1);
    add_silence(6.123);
    add_clip(GERMAN, 1);
    windows whole = cut();
    assert_in_range(whole.count, 3, 4);

    for (size_t i = 0; i < sizeof chunks / sizeof chunks[0]; i++) {
        windows found = cut_in_chunks(chunks[i]);
        assert_memory_equal(&found, &whole, sizeof whole);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(silence_and_steady_noise_yield_no_window, start_recording),
        cmocka_unit_test_setup(silence_after_speech_changes_nothing, start_recording),
        cmocka_unit_test(clips_far_apart_have_a_window_each_and_silence_first_only_moves_them),
        cmocka_unit_test_setup(one_word_is_kept_whole, start_recording),
        cmocka_unit_test_setup(a_whisper_is_kept_beside_a_shout, start_recording),
        cmocka_unit_test(speech_is_found_in_noise_as_loud_as_itself_and_a_click_is_not),
        cmocka_unit_test_setup(speech_under_music_is_kept, start_recording),
        cmocka_unit_test_setup(unbroken_speech_is_cut_only_between_sentences, start_recording),
        cmocka_unit_test_setup(speech_that_just_fits_is_not_cut, start_recording),
        cmocka_unit_test_setup(chunks_change_nothing, start_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
