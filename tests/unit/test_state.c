// The KV pages, the prefix cache and write-once blocks. A stand-in for the devices stores, at each position, a hash of
// all the tokens up to it: as with real keys and values, reading another prefix's gives another result.
#include <string.h>

#include "base/checked.h"
#include "graph/step.h"
#include "state/kv_pages.h"
#include "state/write_once.h"
#include "support/engine_testing.h"

enum {
    PAGE = QN_PAGE_POSITIONS,
    MOST_PAGES = 256,
    SEQUENCES = 4,
    POSITIONS = 5 * PAGE,
};

typedef struct sequence {
    bool is_open;
    uint32_t length;
    int32_t tokens[POSITIONS];
} sequence;

typedef struct store {
    qn_state state;
    uint64_t cells[MOST_PAGES][PAGE];
    sequence sequences[SEQUENCES];
    uint32_t copies;
    uint32_t highest_page;
    bool copies_fail;
} store;

static const qn_marks no_marks;

static bool copy_cells(void *context, qn_state_store from_store, uint32_t from, uint32_t to, quern_error *error) {
    store *books = context;
    assert_int_equal(from_store, QN_STORE_PAGES);
    assert_int_not_equal(from, to);
    memcpy(books->cells[to], books->cells[from], sizeof books->cells[0]);
    books->copies++;
    return !books->copies_fail || qn_fail(error, QUERN_ERROR_DEVICE, "the device is lost");
}

static store *create_store(uint32_t page_count, uint32_t spare_pages) {
    static store books;
    memset(&books, 0, sizeof books);
    qn_kv_pages_options options = {page_count, 1, SEQUENCES, POSITIONS, spare_pages, copy_cells, &books};
    qn_state_add(&books.state, qn_kv_pages_create(&options, NULL));
    return &books;
}

// Checks a sequence's committed positions, and writes those from there up to `end`.
static void compute(store *books, uint32_t index, uint32_t end) {
    const sequence *own = &books->sequences[index];
    const uint32_t *pages =
        qn_state_prepare(&books->state, index, (qn_state_rows){.end = end}).start.pages[QN_STORE_PAGES];
    uint64_t hash = 1;
    for (uint32_t position = 0; position < end; position++) {
        uint32_t page = pages[position / PAGE];
        hash = hash * 1000003 + (uint64_t)own->tokens[position] + 1;
        if (position >= own->length) {
            books->cells[page][position % PAGE] = hash;
        } else if (books->cells[page][position % PAGE] != hash) {
            fail_msg("sequence %u has another's state at position %u", index, position);
        }
        books->highest_page = (uint32_t)qn_max(books->highest_page, page);
    }
}

static bool grow(store *books, uint32_t index, uint32_t computed, uint32_t accepted) {
    if (!qn_state_reserve(&books->state, index, computed)) {
        return false;
    }
    compute(books, index, computed);
    qn_state_commit(&books->state, index, books->sequences[index].tokens, accepted);
    books->sequences[index].length = accepted;
    return true;
}

// Returns the length reused.
static uint32_t start(store *books, uint32_t index, uint32_t limit, bool cached) {
    sequence *own = &books->sequences[index];
    own->is_open = true;
    own->length = cached ? qn_state_reusable(&books->state, own->tokens, limit) : 0;
    assert_true(qn_state_open(&books->state, index, own->tokens, own->length, cached ? &no_marks : NULL, NULL));
    return own->length;
}

// Computes the first `length` of a text in sequence 0, and lets go of it. Returns the length reused.
static uint32_t visit(store *books, uint64_t text, uint32_t length) {
    random_tokens(books->sequences[0].tokens, POSITIONS, text);
    uint32_t reused = start(books, 0, length, true);
    assert_true(grow(books, 0, length, length));
    qn_state_release(&books->state, 0, true);
    return reused;
}

static void test_a_prefix_of_any_length_is_reused_and_stays_whole(void **state) {
    (void)state;
    store *books = create_store(8, 8);
    assert_int_equal(visit(books, 1, 200), 0);
    for (uint32_t length = 1; length <= 200; length++) {
        assert_int_equal(visit(books, 1, length), length);
        assert_int_equal(qn_state_bytes_used(&books->state), 4);
    }
    qn_state_clear(&books->state);
}

static void test_a_growing_conversation_copies_nothing(void **state) {
    (void)state;
    store *books = create_store(5, 0);
    for (uint32_t length = 0; length + 37 <= POSITIONS; length += 37) {
        assert_int_equal(visit(books, 1, length + 37), length);
    }
    assert_int_equal(books->copies, 0);
    qn_state_clear(&books->state);
}

static void test_the_least_recently_used_prefix_is_evicted_from_its_end(void **state) {
    (void)state;
    store *books = create_store(6, 6);
    visit(books, 1, 3 * PAGE);
    visit(books, 2, 3 * PAGE);
    visit(books, 1, 3 * PAGE);
    visit(books, 3, PAGE);
    assert_int_equal(visit(books, 1, 3 * PAGE), 3 * PAGE);
    assert_int_equal(visit(books, 2, 3 * PAGE), 2 * PAGE);
    qn_state_clear(&books->state);
}

static void test_cached_prefixes_do_not_spread_over_a_large_store(void **state) {
    (void)state;
    store *books = create_store(MOST_PAGES, 3);
    for (uint64_t text = 0; text < 200; text++) {
        visit(books, text, 2 * PAGE);
    }
    assert_int_equal(books->highest_page + 1, 2 * 2 + 3);
    qn_state_clear(&books->state);
}

static void test_without_a_cache_the_same_pages_serve_again(void **state) {
    (void)state;
    store *books = create_store(MOST_PAGES, MOST_PAGES);
    for (int round = 0; round < 5; round++) {
        start(books, 0, 0, false);
        assert_true(grow(books, 0, 100, 100));
        qn_state_release(&books->state, 0, true);
    }
    assert_int_equal(books->highest_page, 1);
    assert_int_equal(qn_state_bytes_used(&books->state), 0);
    qn_state_clear(&books->state);
}

static void test_equal_sequences_that_ran_together_share_their_pages(void **state) {
    (void)state;
    store *books = create_store(8, 8);
    start(books, 0, 0, true);
    start(books, 1, 0, true);
    assert_true(grow(books, 0, 3 * PAGE, 3 * PAGE) && grow(books, 1, 3 * PAGE, 3 * PAGE));
    assert_int_equal(qn_state_bytes_used(&books->state), 3);
    qn_state_clear(&books->state);
}

static void test_a_failed_copy_loses_no_page(void **state) {
    (void)state;
    store *books = create_store(5, 5);
    visit(books, 1, 100);

    quern_error error;
    books->copies_fail = true;
    assert_refused(qn_state_open(&books->state, 1, books->sequences[0].tokens, 90, &no_marks, &error), &error, "lost");
    assert_int_equal(visit(books, 1, POSITIONS), 100);
    qn_state_clear(&books->state);
}

// Texts agree for long stretches, so that prefixes end anywhere in a page.
static void vary_tokens(sequence *own, uint32_t from, uint64_t *seed) {
    memset(own->tokens + from, 0, (POSITIONS - from) * sizeof *own->tokens);
    for (int change = 0; change < 2; change++) {
        uint32_t position = next_random(seed, POSITIONS / 16) * 16;
        own->tokens[position] = position >= from ? 1 : own->tokens[position];
    }
}

static void act_at_random(store *books, uint64_t *seed) {
    uint32_t index = next_random(seed, SEQUENCES);
    uint32_t other = next_random(seed, SEQUENCES);
    sequence *own = &books->sequences[index];

    if (own->is_open && next_random(seed, 4) == 0) {
        qn_state_release(&books->state, index, next_random(seed, 8) != 0);
        *own = (sequence){0};
    } else if (own->is_open) {
        uint32_t computed = (uint32_t)qn_min(POSITIONS, own->length + next_random(seed, 2 * PAGE));
        uint32_t accepted = computed - next_random(seed, (computed - own->length) / 8 + 1);
        grow(books, index, computed, accepted);
        vary_tokens(own, own->length, seed);
    } else if (books->sequences[other].is_open && next_random(seed, 3) == 0) {
        uint32_t length = next_random(seed, books->sequences[other].length + 1);
        if (qn_state_has_room(&books->state, index, length)) {
            assert_true(qn_state_fork(&books->state, index, other, length, NULL));
            *own = books->sequences[other];
            own->length = length;
        }
    } else {
        uint32_t limit = next_random(seed, POSITIONS + 1);
        vary_tokens(own, 0, seed);
        if (qn_state_has_room(&books->state, index, limit)) {
            start(books, index, limit, next_random(seed, 8) != 0);
        }
    }
}

static void test_random_use_never_mixes_sequences_or_loses_a_page(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 24; round++) {
        uint32_t page_count = 5 + (uint32_t)(round * round) / 4;
        store *books = create_store(page_count, round % 3);
        uint64_t seed = round;
        for (int action = 0; action < 3000; action++) {
            act_at_random(books, &seed);
            for (uint32_t index = 0; index < SEQUENCES; index++) {
                compute(books, index, books->sequences[index].length);
            }
        }
        assert_true(books->copies > 0 && books->highest_page < page_count);

        uint32_t reserved = 0;
        for (uint32_t index = 0; index < SEQUENCES; index++) {
            qn_state_release(&books->state, index, true);
        }
        for (uint32_t page = 0; page < SEQUENCES * POSITIONS / PAGE; page++) {
            reserved += qn_state_reserve(&books->state, page % SEQUENCES, page / SEQUENCES * PAGE + 1);
        }
        assert_int_equal(reserved, qn_min(page_count, SEQUENCES * POSITIONS / PAGE));
        qn_state_clear(&books->state);
    }
}

static uint32_t common_length(const sequence *one, const sequence *other) {
    uint32_t length = 0;
    while (length < other->length && one->tokens[length] == other->tokens[length]) {
        length++;
    }
    return length;
}

// The model of the cache is a list of all that has been committed.
static void test_with_room_to_spare_the_longest_common_start_is_found(void **state) {
    (void)state;
    static sequence committed[MOST_PAGES / 4];
    for (uint64_t round = 0, seed = 1; round < 40; round++) {
        store *books = create_store(MOST_PAGES, MOST_PAGES);
        for (size_t count = 0; count < QN_COUNT(committed); count++) {
            uint32_t index = next_random(&seed, SEQUENCES);
            sequence *own = &books->sequences[index];
            if (!own->is_open || next_random(&seed, 2) == 0) {
                qn_state_release(&books->state, index, true);
                vary_tokens(own, 0, &seed);
                uint32_t limit = next_random(&seed, POSITIONS + 1);
                uint32_t longest = 0;
                for (size_t earlier = 0; earlier < count; earlier++) {
                    longest = (uint32_t)qn_max(longest, common_length(own, &committed[earlier]));
                }
                assert_int_equal(start(books, index, limit, true), qn_min(longest, limit));
            }

            uint32_t end = (uint32_t)qn_min(POSITIONS, own->length + next_random(&seed, 2 * PAGE));
            assert_true(grow(books, index, end, end));
            committed[count] = *own;
        }
        qn_state_clear(&books->state);
    }
}

// A block stands for the number of the opening that it came from.
static uint32_t block_contents[SEQUENCES];
static uint32_t openings;

static void fill_block(void *context, uint32_t block) {
    (void)context;
    assert_in_range(block, 0, SEQUENCES - 1);
    block_contents[block] = ++openings;
}

static void test_random_use_never_resets_a_shared_block_or_loses_one(void **state) {
    (void)state;
    qn_state books = {0};
    qn_state_kind *kind = qn_write_once_create(&(qn_write_once_options){SEQUENCES, 1, fill_block, NULL}, NULL);
    qn_state_add(&books, kind);
    uint32_t expected[SEQUENCES] = {0};
    uint64_t seed = 1;

    for (int action = 0; action < 5000; action++) {
        uint32_t index = next_random(&seed, SEQUENCES);
        uint32_t other = next_random(&seed, SEQUENCES);
        if (expected[index] > 0) {
            qn_state_release(&books, index, other % 2);
            expected[index] = 0;
        } else {
            assert_true(expected[other] > 0 ? qn_state_fork(&books, index, other, 0, NULL)
                                            : qn_state_open(&books, index, NULL, 0, NULL, NULL));
            expected[index] = expected[other] > 0 ? expected[other] : openings;
        }

        uint64_t distinct = 0;
        for (index = 0; index < SEQUENCES; index++) {
            assert_true(expected[index] == 0 || block_contents[qn_write_once_block(kind, index)] == expected[index]);
            for (other = 0; expected[other] != expected[index];) {
                other++;
            }
            distinct += expected[index] > 0 && other == index;
        }
        assert_int_equal(qn_state_bytes_used(&books), distinct);
    }
    qn_state_clear(&books);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_prefix_of_any_length_is_reused_and_stays_whole),
        cmocka_unit_test(test_a_growing_conversation_copies_nothing),
        cmocka_unit_test(test_the_least_recently_used_prefix_is_evicted_from_its_end),
        cmocka_unit_test(test_cached_prefixes_do_not_spread_over_a_large_store),
        cmocka_unit_test(test_without_a_cache_the_same_pages_serve_again),
        cmocka_unit_test(test_equal_sequences_that_ran_together_share_their_pages),
        cmocka_unit_test(test_a_failed_copy_loses_no_page),
        cmocka_unit_test(test_random_use_never_mixes_sequences_or_loses_a_page),
        cmocka_unit_test(test_with_room_to_spare_the_longest_common_start_is_found),
        cmocka_unit_test(test_random_use_never_resets_a_shared_block_or_loses_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
