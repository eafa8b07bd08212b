// The thread pool. The data is plain memory on purpose: ThreadSanitizer then checks that barriers order it.
#include <stdlib.h>
#include <time.h>

#include "base/pool.h"
#include "support/testing.h"

enum {
    MOST_THREADS = 7,
    LOOPS = 40,
    MOST_CHUNKS = 23,
    ROUNDS = 200,
};

static const uint32_t thread_counts[] = {1, 2, 3, MOST_THREADS};

static void pause_for(long milliseconds) {
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

// Some loops have no chunks, and some fewer than there are threads.
static uint32_t chunks_in(uint32_t loop) {
    return loop * 7 % MOST_CHUNKS;
}

static void claim_loops(void *context, qn_worker *worker) {
    int(*claims)[MOST_CHUNKS] = context;
    for (uint32_t loop = 0; loop < LOOPS; loop++) {
        uint32_t chunk = 0;
        while (qn_pool_claim(worker, chunks_in(loop), &chunk)) {
            claims[loop][chunk]++;
        }
        if (loop % 3 == 0) {
            qn_pool_barrier(worker);
        }
    }
}

static void each_chunk_is_claimed_once(void **state) {
    (void)state;
    for (size_t t = 0; t < sizeof thread_counts / sizeof *thread_counts; t++) {
        qn_pool *pool = qn_pool_create(thread_counts[t], NULL);
        int claims[LOOPS][MOST_CHUNKS] = {{0}};
        for (int run = 0; run < 20; run++) {
            qn_pool_run(pool, claim_loops, claims);
        }
        qn_pool_destroy(pool);

        for (uint32_t loop = 0; loop < LOOPS; loop++) {
            for (uint32_t chunk = 0; chunk < MOST_CHUNKS; chunk++) {
                assert_int_equal(claims[loop][chunk], chunk < chunks_in(loop) ? 20 : 0);
            }
        }
    }
}

typedef struct relay {
    uint32_t values[2][MOST_THREADS];
    bool dawdles; // so that the other threads go to sleep at the barrier
} relay;

// Each round, a thread reads what its neighbour wrote in the round before.
static void pass_values_round(void *context, qn_worker *worker) {
    relay *r = context;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        if (r->dawdles && round % 50 == worker->index) {
            pause_for(5);
        }
        r->values[(round + 1) % 2][worker->index] = r->values[round % 2][(worker->index + 1) % worker->count] + 1;
        qn_pool_barrier(worker);
    }
}

static void barriers_order_memory_awake_or_asleep(void **state) {
    (void)state;
    for (size_t t = 0; t < sizeof thread_counts / sizeof *thread_counts; t++) {
        qn_pool *pool = qn_pool_create(thread_counts[t], NULL);
        relay r = {0};
        qn_pool_run(pool, pass_values_round, &r);
        pause_for(10);
        r.dawdles = true;
        qn_pool_run(pool, pass_values_round, &r);
        qn_pool_destroy(pool);

        for (uint32_t i = 0; i < thread_counts[t]; i++) {
            assert_int_equal(r.values[0][i], 2 * ROUNDS);
        }
    }
}

static void an_idle_pool_uses_no_processor(void **state) {
    (void)state;
    qn_pool *pool = qn_pool_create(3, NULL);
    pause_for(100);
    clock_t before = clock();
    pause_for(300);
    assert_in_range(clock() - before, 0, CLOCKS_PER_SEC / 20);
    qn_pool_destroy(pool);
}

static void impossible_counts_are_refused(void **state) {
    (void)state;
    quern_error error;
    assert_refused(qn_pool_create(0, &error), &error, "1 to 1024");
    assert_refused(qn_pool_create(QN_MAX_THREADS + 1, &error), &error, "1025");
    qn_pool_destroy(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_chunk_is_claimed_once),
        cmocka_unit_test(barriers_order_memory_awake_or_asleep),
        cmocka_unit_test(an_idle_pool_uses_no_processor),
        cmocka_unit_test(impossible_counts_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
