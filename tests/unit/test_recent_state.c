// The books of window pages, slots and checkpoints. A stand-in for the devices runs real steps: it keeps a hash of all
// the tokens so far in each slot and at each position of a page, and checks all that a step reads.
#include <string.h>

#include "base/checked.h"
#include "state/kv_pages.h"
#include "state/recent.h"
#include "support/engine_testing.h"

enum {
    PAGE = QN_PAGE_POSITIONS,
    SEQUENCES = 3,
    POSITIONS = 8 * PAGE,
    STEP_ROWS = 100,
    TENTATIVE_ROWS = 3,
    MOST_UNITS = 128,
};

typedef struct sequence {
    bool is_open;
    uint32_t length;
    int32_t tokens[POSITIONS];
} sequence;

typedef struct store {
    qn_state state;
    qn_step *step;
    qn_recent_options options;
    uint64_t units[QN_STORE_COUNT];
    uint64_t cells[MOST_UNITS][PAGE];
    uint64_t slots[MOST_UNITS];
    sequence sequences[SEQUENCES];
    uint32_t highest_slot;
    uint32_t overwrites;
    bool copies_fail;
} store;

static bool copy_cells(void *context, qn_state_store from_store, uint32_t from, uint32_t to, quern_error *error) {
    store *books = context;
    if (from_store == QN_STORE_PAGES) {
        return true;
    }
    assert_int_equal(from_store, QN_STORE_WINDOW_PAGES);
    memcpy(books->cells[to], books->cells[from], sizeof books->cells[0]);
    return !books->copies_fail || qn_fail(error, QUERN_ERROR_DEVICE, "the device is lost");
}

// A window page and a slot are a byte each.
static store *create_store(uint32_t window, bool has_slots, uint32_t checkpoints) {
    static store books;
    memset(&books, 0, sizeof books);
    books.options = (qn_recent_options){
        window, {0, window > 0, has_slots}, POSITIONS, STEP_ROWS, SEQUENCES, TENTATIVE_ROWS, checkpoints, copy_cells,
        &books};
    qn_recent_count_units(&books.options, books.units);
    assert_true(books.units[QN_STORE_WINDOW_PAGES] <= MOST_UNITS && books.units[QN_STORE_SLOTS] <= MOST_UNITS);

    qn_kv_pages_options pages = {1000, 0, SEQUENCES, POSITIONS, 1000, copy_cells, &books};
    qn_state_add(&books.state, qn_kv_pages_create(&pages, NULL));
    qn_state_add(&books.state, qn_recent_create(&books.options, NULL));
    books.step = qn_step_create(&(qn_step_limits){{SEQUENCES * STEP_ROWS, 1}, SEQUENCES, POSITIONS}, NULL);
    return &books;
}

static void destroy_store(store *books) {
    qn_state_clear(&books->state);
    qn_step_destroy(books->step);
}

// What a step may write is undefined as soon as it starts, in whatever order a device takes its sequences.
static void spoil(store *books, bool spares_sources) {
    const qn_step *step = books->step;
    for (const qn_step_sequence *own = qn_step_sequences(step); own < qn_step_sequences(step) + step->sequence_count;
         own++) {
        for (uint32_t index = 0; index < own->row_count; index++) {
            const qn_step_row *row = qn_step_rows(step) + own->first_row + index;
            if (books->options.window > 0) {
                assert_true(row->pages[QN_STORE_WINDOW_PAGES] < books->units[QN_STORE_WINDOW_PAGES]);
                books->cells[row->pages[QN_STORE_WINDOW_PAGES]][row->position % PAGE] = 0;
            }
            if (row->snapshot != QN_NO_SLOT && !(spares_sources && row->snapshot == own->source)) {
                assert_true(row->snapshot < books->units[QN_STORE_SLOTS]);
                books->slots[row->snapshot] = 0;
                books->highest_slot = (uint32_t)qn_max(books->highest_slot, row->snapshot);
            }
        }
    }
}

static void compute(store *books, const qn_step_sequence *own, const int32_t *tokens) {
    const uint32_t *pages = qn_step_pages(books->step) + own->first_pages[QN_STORE_WINDOW_PAGES];
    const uint32_t window = books->options.window;
    uint64_t hash = 1;
    for (uint32_t position = 0; position < own->position; position++) {
        hash = hash * 1000003 + (uint64_t)tokens[position] + 1;
        if (position + window > own->position && books->cells[pages[position / PAGE]][position % PAGE] != hash) {
            fail_msg("the window has another's state at position %u", position);
        }
    }
    if (books->units[QN_STORE_SLOTS] > 0 && own->position > 0) {
        assert_true(own->source != QN_NO_SLOT && books->slots[own->source] == hash);
    }

    for (uint32_t index = 0; index < own->row_count; index++) {
        const qn_step_row *row = qn_step_rows(books->step) + own->first_row + index;
        hash = hash * 1000003 + row->token + 1;
        if (window > 0) {
            books->cells[row->pages[QN_STORE_WINDOW_PAGES]][row->position % PAGE] = hash;
        }
        if (row->snapshot != QN_NO_SLOT) {
            books->slots[row->snapshot] = hash;
        }
    }
}

static void add_rows(store *books, uint32_t index, qn_state_rows rows) {
    const sequence *own = &books->sequences[index];
    assert_true(qn_state_reserve(&books->state, index, rows.end + rows.tentative));
    qn_state_place place = qn_state_prepare(&books->state, index, rows);
    qn_state_fill_step(books->step, &place, own->tokens, own->length, rows.end + rows.tentative, 0);
    books->overwrites += place.overwrites;
}

static void commit(store *books, uint32_t index, uint32_t length) {
    qn_state_commit(&books->state, index, books->sequences[index].tokens, length);
    books->sequences[index].length = length;
}

// Takes sequence 0 to `length`, in steps of up to `rows`.
static void grow(store *books, uint32_t length, uint32_t rows) {
    while (books->sequences[0].length < length) {
        uint32_t end = (uint32_t)qn_min(length, books->sequences[0].length + rows);
        qn_step_clear(books->step);
        add_rows(books, 0, (qn_state_rows){end, 0, true});
        spoil(books, true);
        compute(books, qn_step_sequences(books->step), books->sequences[0].tokens);
        commit(books, 0, end);
    }
}

// Returns the length reused.
static uint32_t start(store *books, uint32_t index, uint32_t limit, const qn_marks *marks) {
    sequence *own = &books->sequences[index];
    own->is_open = true;
    own->length = marks ? qn_state_reusable(&books->state, own->tokens, limit) : 0;
    assert_true(qn_state_open(&books->state, index, own->tokens, own->length, marks, NULL));
    return own->length;
}

// Computes the first `length` of a text in sequence 0, and lets go of it. Returns the length reused.
static uint32_t visit(store *books, uint64_t text, uint32_t length, qn_marks marks) {
    random_tokens(books->sequences[0].tokens, POSITIONS, text);
    uint32_t reused = start(books, 0, length, &marks);
    grow(books, length, STEP_ROWS);
    qn_state_release(&books->state, 0, true);
    return reused;
}

static uint32_t reusable(const store *books, uint64_t text, uint32_t limit) {
    int32_t tokens[POSITIONS];
    random_tokens(tokens, POSITIONS, text);
    return qn_state_reusable(&books->state, tokens, limit);
}

static const qn_marks no_marks;

static qn_marks one_mark(uint32_t length, qn_mark_kind kind) {
    return (qn_marks){{{length, kind}}, 1};
}

static void test_recurrent_state_is_reused_at_its_marks_and_its_end(void **state) {
    (void)state;
    store *books = create_store(0, true, 4);
    visit(books, 1, 300, (qn_marks){{{30, QN_MARK_PASSING}, {STEP_ROWS, QN_MARK_SHARED}, {290, QN_MARK_TIP}}, 3});
    const uint32_t cases[][2] = {{29, 0}, {30, 30}, {99, 30}, {289, 100}, {299, 290}, {POSITIONS, 300}};
    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        assert_int_equal(reusable(books, 1, cases[index][0]), cases[index][1]);
    }
    assert_int_equal(reusable(books, 2, POSITIONS), 0);
    assert_int_equal(qn_state_shared(&books->state, books->sequences[0].tokens, 250), 250);
    assert_int_equal(qn_state_bytes_used(&books->state), 4);
    destroy_store(books);
}

static void test_a_window_goes_back_as_far_as_its_pages_allow(void **state) {
    (void)state;
    store *books = create_store(100, false, 4);
    visit(books, 1, 160, no_marks);
    visit(books, 2, 300, no_marks);
    for (uint32_t length = 0; length <= 300; length++) {
        assert_int_equal(reusable(books, 1, length), qn_min(length, 160));
        assert_int_equal(reusable(books, 2, length), length >= 3 * PAGE + 100 ? length : 0);
    }
    destroy_store(books);
}

static void test_decoding_keeps_one_slot_and_one_window(void **state) {
    (void)state;
    store *books = create_store(PAGE, true, 4);
    start(books, 0, 0, NULL);
    for (uint32_t length = 1; length <= POSITIONS; length++) {
        grow(books, length, 1);
        assert_in_range(qn_state_bytes_used(&books->state), 1 + 1, 1 + 2);
    }
    assert_int_equal(books->overwrites, POSITIONS - 1);
    assert_int_equal(books->highest_slot, 0);

    qn_state_release(&books->state, 0, true);
    assert_int_equal(qn_state_bytes_used(&books->state), 0);
    destroy_store(books);
}

static void test_a_checkpoint_is_not_overwritten(void **state) {
    (void)state;
    store *books = create_store(0, true, 4);
    visit(books, 1, 50, no_marks);
    for (int round = 0; round < 2; round++) {
        books->overwrites = 0;
        assert_int_equal(start(books, 0, 50, &no_marks), 50);
        grow(books, 55, 1);
        assert_int_equal(books->overwrites, 4);
        qn_state_release(&books->state, 0, false);
        visit(books, 1, 50, no_marks);
    }
    destroy_store(books);
}

static void test_a_long_conversation_outlasts_short_requests_but_not_for_ever(void **state) {
    (void)state;
    store *books = create_store(0, true, 4);
    visit(books, 1, 500, one_mark(490, QN_MARK_TIP));
    for (uint64_t text = 2; text < 40; text++) {
        visit(books, text, 30, (qn_marks){{{10, QN_MARK_PASSING}, {25, QN_MARK_TIP}}, 2});
        assert_int_equal(reusable(books, text, 29), 25);
        if (text < 12) {
            assert_int_equal(reusable(books, 1, 499), 490);
            assert_int_equal(reusable(books, 1, 500), 500);
        }
    }
    assert_int_equal(reusable(books, 1, 500), 0);
    destroy_store(books);
}

static void test_earlier_turns_make_way_and_the_system_prompt_stays(void **state) {
    (void)state;
    store *books = create_store(0, true, 5);
    visit(books, 2, 500, no_marks);
    for (uint32_t length = 60; length <= 400; length += 20) {
        qn_marks marks = {{{40, QN_MARK_SHARED}, {length - 10, QN_MARK_TIP}}, 2};
        assert_int_equal(visit(books, 1, length, marks), length == 60 ? 0 : length - 20);
    }
    assert_int_equal(reusable(books, 1, 100), 40);
    assert_int_equal(reusable(books, 2, 500), 500);
    destroy_store(books);
}

static void test_a_long_reply_does_not_age_the_checkpoint_before_it(void **state) {
    (void)state;
    store *books = create_store(0, true, 4);
    visit(books, 1, 500, one_mark(100, QN_MARK_TIP));
    for (uint64_t text = 2; text < 5; text++) {
        visit(books, text, 20, one_mark(15, QN_MARK_TIP));
    }
    assert_int_equal(reusable(books, 1, 499), 100);
    destroy_store(books);
}

static void test_a_failed_copy_loses_no_unit(void **state) {
    (void)state;
    store *books = create_store(100, true, 4);
    visit(books, 1, 150, no_marks);
    uint64_t bytes = qn_state_bytes_used(&books->state);

    quern_error error;
    books->copies_fail = true;
    assert_refused(qn_state_open(&books->state, 0, books->sequences[0].tokens, 150, &no_marks, &error), &error, "lost");
    assert_int_equal(qn_state_bytes_used(&books->state), bytes);
    books->copies_fail = false;
    assert_int_equal(visit(books, 1, 200, no_marks), 150);
    destroy_store(books);
}

// Texts agree for long stretches.
static void vary_tokens(sequence *own, uint32_t from, uint64_t *seed) {
    memset(own->tokens + from, 0, (POSITIONS - from) * sizeof *own->tokens);
    uint32_t position = next_random(seed, POSITIONS / 16) * 16;
    own->tokens[position] = position >= from ? 1 : own->tokens[position];
}

// Returns the length reused.
static uint32_t start_or_end_at_random(store *books, uint64_t *seed) {
    uint32_t index = next_random(seed, SEQUENCES);
    uint32_t other = next_random(seed, SEQUENCES);
    sequence *own = &books->sequences[index];
    if (own->is_open) {
        qn_state_release(&books->state, index, next_random(seed, 8) != 0);
        *own = (sequence){0};
        return 0;
    }
    if (books->sequences[other].is_open && next_random(seed, 3) == 0) {
        *own = books->sequences[other];
        assert_true(qn_state_fork(&books->state, index, other, own->length, NULL));
        return 0;
    }

    qn_marks marks = {0};
    for (uint32_t length = 0; marks.count < QN_MOST_MARKS && next_random(seed, 8) != 0;) {
        length += 1 + next_random(seed, 80);
        marks.items[marks.count++] = (qn_mark){length, next_random(seed, QN_MARK_TIP + 1)};
    }
    vary_tokens(own, 0, seed);
    return start(books, index, next_random(seed, POSITIONS + 1), next_random(seed, 8) != 0 ? &marks : NULL);
}

static void step_at_random(store *books, uint64_t *seed) {
    bool is_interrupted = next_random(seed, 6) == 0;
    uint32_t spare_rows = TENTATIVE_ROWS;
    uint32_t accepted[SEQUENCES] = {0};
    qn_step_clear(books->step);

    for (uint32_t index = 0; index < SEQUENCES; index++) {
        sequence *own = &books->sequences[index];
        uint32_t count =
            next_random(seed, 2) ? 1 : (uint32_t)qn_min(1 + next_random(seed, 200), STEP_ROWS - spare_rows);
        qn_state_rows rows = {own->length + count, next_random(seed, 2) * next_random(seed, spare_rows + 1),
                              !is_interrupted};
        if (own->is_open && rows.end + rows.tentative <= POSITIONS) {
            vary_tokens(own, own->length, seed);
            add_rows(books, index, rows);
            spare_rows -= rows.tentative;
            accepted[index] = rows.end + next_random(seed, rows.tentative + 1);
        }
    }

    spoil(books, !is_interrupted);
    const qn_step_sequence *part = qn_step_sequences(books->step);
    for (uint32_t index = 0; index < SEQUENCES && !is_interrupted; index++) {
        if (accepted[index] > 0) {
            compute(books, part++, books->sequences[index].tokens);
        }
    }
    for (uint32_t index = 0; index < SEQUENCES; index++) {
        if (accepted[index] > 0 && next_random(seed, 40) == 0) {
            qn_state_release(&books->state, index, false);
            books->sequences[index] = (sequence){0};
        } else if (accepted[index] > 0) {
            commit(books, index, is_interrupted ? books->sequences[index].length : accepted[index]);
        }
    }
}

static void test_random_use_never_mixes_sequences_or_runs_out_of_units(void **state) {
    (void)state;
    const uint32_t windows[] = {0, 1, 21, PAGE, PAGE + 1, 150, POSITIONS - 1};
    for (uint64_t round = 1; round < 6 * QN_COUNT(windows); round++) {
        uint32_t window = windows[round % QN_COUNT(windows)];
        uint32_t checkpoints = (const uint32_t[]){0, 1, 5}[round % 3];
        store *books = create_store(window, window == 0 || round % 2, checkpoints);

        uint64_t seed = round;
        uint64_t reused = 0;
        for (int action = 0; action < 1500; action++) {
            reused += next_random(&seed, 2) ? start_or_end_at_random(books, &seed) : 0;
            step_at_random(books, &seed);
        }
        assert_int_equal(reused > 0, checkpoints > 0);

        for (uint32_t index = 0; index < SEQUENCES; index++) {
            qn_state_release(&books->state, index, true);
        }
        uint64_t units[QN_STORE_COUNT] = {0};
        books->options.sequences = 0;
        books->options.tentative_rows = 0;
        qn_recent_count_units(&books->options, units);
        assert_true(qn_state_bytes_used(&books->state) <= units[QN_STORE_WINDOW_PAGES] + units[QN_STORE_SLOTS]);
        destroy_store(books);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_recurrent_state_is_reused_at_its_marks_and_its_end),
        cmocka_unit_test(test_a_window_goes_back_as_far_as_its_pages_allow),
        cmocka_unit_test(test_decoding_keeps_one_slot_and_one_window),
        cmocka_unit_test(test_a_checkpoint_is_not_overwritten),
        cmocka_unit_test(test_a_long_conversation_outlasts_short_requests_but_not_for_ever),
        cmocka_unit_test(test_earlier_turns_make_way_and_the_system_prompt_stays),
        cmocka_unit_test(test_a_long_reply_does_not_age_the_checkpoint_before_it),
        cmocka_unit_test(test_a_failed_copy_loses_no_unit),
        cmocka_unit_test(test_random_use_never_mixes_sequences_or_runs_out_of_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
