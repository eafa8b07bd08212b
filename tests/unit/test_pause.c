// The pause that a rough time stands for, in noise with gaps at known places.
#include <string.h>

#include "audio/pause.h"
#include "support/testing.h"

enum {
    TENTH = QUERN_SAMPLE_RATE / 10,
    COUNT = 50 * TENTH,
};

static float samples[COUNT];

static int fill_with_sound(void **state) {
    (void)state;
    for (size_t at = 0; at < COUNT; at++) {
        samples[at] = at % 7 < 3 ? 0.1F : -0.1F;
    }
    return 0;
}

static void add_gap(size_t first_tenth, size_t tenths) {
    memset(samples + first_tenth * TENTH, 0, tenths * TENTH * sizeof *samples);
}

static size_t nearest_to(size_t tenth) {
    return qn_nearest_pause(samples, COUNT, tenth * TENTH);
}

static void the_nearer_pause_is_found_on_either_side(void **state) {
    (void)state;
    add_gap(10, 3);
    add_gap(22, 3);
    assert_int_equal(nearest_to(16), 12 * TENTH);
    assert_int_equal(nearest_to(19), 23 * TENTH);
    assert_int_equal(nearest_to(24), 24 * TENTH);
}

static void a_gap_that_is_short_or_far_is_no_pause(void **state) {
    (void)state;
    add_gap(12, 1);
    add_gap(30, 5);
    assert_int_equal(nearest_to(10), 10 * TENTH);
    assert_int_equal(nearest_to(0), 0);
    assert_int_equal(nearest_to(50), COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_nearer_pause_is_found_on_either_side, fill_with_sound),
        cmocka_unit_test_setup(a_gap_that_is_short_or_far_is_no_pause, fill_with_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
