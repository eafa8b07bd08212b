// The CPU's threads in cases that whole models do not reach: every type, very long steps, faulty values and routes.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "graph/graph.h"
#include "plan/op_cases.h"
#include "plan/op_check.h"
#include "plan/runner.h"
#include "support/testing.h"

enum {
    MOST_ROWS = 530, // more than one block of a matmul's rows
    PAGES = MOST_ROWS / QN_PAGE_POSITIONS + 1,
};

// The graph's result for tokens 0, 1, 2..., which go in steps of `step_rows`. For qn_free.
static float *run(const qn_graph *graph, size_t width, uint32_t rows, uint32_t step_rows, uint32_t threads) {
    quern_error error;
    qn_device *cpu = qn_device_open("cpu", &(qn_device_options){.threads = threads}, &error);
    const qn_step_limits limits = {{step_rows, step_rows}, 1, rows};
    qn_runner *runner = qn_runner_create(graph, &(qn_runner_options){&cpu, 1, limits, .no_fusion = false}, &error);
    qn_step *step = qn_step_create(&limits, &error);
    float *results = qn_alloc(rows * width, sizeof *results, &error);
    assert_succeeded(runner && step && results &&
                         qn_runner_load(runner, (uint32_t[QN_STORE_COUNT]){PAGES, PAGES, 2}, NULL, NULL, &error),
                     &error);

    int32_t tokens[MOST_ROWS];
    uint32_t pages[PAGES];
    for (uint32_t i = 0; i < MOST_ROWS; i++) {
        tokens[i] = (int32_t)(i % QN_CASE_VOCABULARY);
        pages[i % PAGES] = i % PAGES;
    }

    for (uint32_t done = 0; done < rows; done += step_rows) {
        uint32_t count = (uint32_t)qn_min(rows - done, step_rows);
        float *computed = NULL;
        qn_step_clear(step);
        qn_step_add(step, tokens + done, count, done, &(qn_step_place){{pages, pages}, .source = done / step_rows % 2},
                    count);
        qn_step_snapshot(step, done + count, 1 - done / step_rows % 2);
        assert_succeeded(qn_runner_run(runner, step, NULL, &computed, &error), &error);
        memcpy(results + done * width, computed, count * width * sizeof *results);
    }

    qn_step_destroy(step);
    qn_runner_destroy(runner);
    qn_device_close(cpu);
    return results;
}

static void assert_same_bits(qn_op op, uint32_t type, uint32_t rows) {
    size_t index = 0;
    while (qn_op_case_at(index)->op != op) {
        index++;
    }

    quern_error error;
    qn_graph *graph = qn_op_case_graph(qn_op_case_at(index), type, 1, &error);
    assert_succeeded(graph, &error);
    size_t width = qn_width(graph, graph->logits);
    float *small_steps = run(graph, width, rows, 3, 1);
    float *one_step = run(graph, width, rows, rows, 5);
    assert_memory_equal(small_steps, one_step, rows * width * sizeof(float));

    qn_free(small_steps);
    qn_free(one_step);
    qn_graph_destroy(graph);
}

static void every_type_on_any_number_of_threads(void **state) {
    (void)state;
    for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
        if (qn_type_info_of(type) && qn_type_info_of(type)->decode) {
            assert_same_bits(QN_OP_MATMUL, type, 14);
        }
    }
}

static void a_step_of_more_than_one_block_of_rows(void **state) {
    (void)state;
    assert_same_bits(QN_OP_LINEAR, QN_TYPE_Q4_K, MOST_ROWS);
    assert_same_bits(QN_OP_GATED_LINEAR, QN_TYPE_Q8_0, MOST_ROWS);
    assert_same_bits(QN_OP_QKV, QN_TYPE_F32, MOST_ROWS);
    assert_same_bits(QN_OP_EXPERT_MATMUL, QN_TYPE_Q6_K, MOST_ROWS);
    assert_same_bits(QN_OP_GATED_EXPERTS, QN_TYPE_Q4_0, MOST_ROWS);
    assert_same_bits(QN_OP_CAUSAL_CONV, QN_TYPE_F32, MOST_ROWS);
    assert_same_bits(QN_OP_SSM_SCAN, QN_TYPE_F32, MOST_ROWS);
    assert_same_bits(QN_OP_GATED_DELTA, QN_TYPE_F32, MOST_ROWS);
}

// Row n is that of token n.
static qn_value rows_of(qn_graph *graph, const void *table, uint32_t rows, uint32_t width) {
    return qn_embed(graph, qn_declare_weight(graph, &(qn_weight_info){"x", rows, width, true, .constant = table}));
}

static void overflow_a_row(qn_kv_type type, bool key) {
    enum {
        WIDTH = 8,
        ROWS = 70,
        BAD_ROW = 20,
        WINDOW = 5
    };
    float table[ROWS][WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++) {
        table[i / WIDTH][i % WIDTH] = i / WIDTH == BAD_ROW ? 1e8F : sinf((float)i);
    }

    quern_error error;
    qn_graph *graph = qn_graph_create(&error);
    qn_value x = rows_of(graph, table, ROWS, WIDTH);
    qn_value kv = qn_declare_kv(graph, &(qn_kv_shape){1, WIDTH, WIDTH, type, type}, 0);
    qn_value small = qn_scale(graph, x, 1e-8F);
    qn_kv_write(graph, kv, key ? x : small, key ? small : x);
    assert_succeeded(
        qn_graph_finish(graph, qn_logit_rows(graph, qn_attention(graph, x, kv, 1, WINDOW, QN_NO_VALUE)), &error),
        &error);

    float *alone = run(graph, WIDTH, ROWS, 1, 2);
    float *together = run(graph, WIDTH, ROWS, ROWS, 2);
    for (size_t row = 0; row < ROWS; row++) {
        bool sees_it = row >= BAD_ROW && row < BAD_ROW + WINDOW;
        assert_int_equal(!isfinite(together[row * WIDTH]), sees_it);
        if (!sees_it) {
            assert_memory_equal(together + row * WIDTH, alone + row * WIDTH, WIDTH * sizeof(float));
        }
    }

    qn_free(alone);
    qn_free(together);
    qn_graph_destroy(graph);
}

static void a_value_that_overflows_spoils_only_the_rows_that_see_it(void **state) {
    (void)state;
    overflow_a_row(QN_KV_F16, false);
    overflow_a_row(QN_KV_F16, true);
    overflow_a_row(QN_KV_Q8_0, false);
    overflow_a_row(QN_KV_Q8_0, true);
}

// Finishes the graph with `result`, runs it in one step, and destroys it. For qn_free.
static float *run_once(qn_graph *graph, qn_value result, uint32_t rows) {
    quern_error error;
    assert_succeeded(qn_graph_finish(graph, qn_logit_rows(graph, result), &error), &error);
    float *results = run(graph, qn_width(graph, result), rows, rows, 2);
    qn_graph_destroy(graph);
    return results;
}

static void a_score_that_is_nan_spoils_its_routes_wherever_it_is(void **state) {
    (void)state;
    enum {
        EXPERTS = 5,
        CHOICES = 2
    };
    float scores[EXPERTS][EXPERTS];
    for (int i = 0; i < EXPERTS * EXPERTS; i++) {
        scores[i / EXPERTS][i % EXPERTS] = i / EXPERTS == i % EXPERTS ? NAN : (float)i;
    }

    qn_graph *graph = qn_graph_create(NULL);
    qn_value x = rows_of(graph, scores, EXPERTS, EXPERTS);
    float *routes = run_once(graph, qn_route(graph, x, CHOICES, true, QN_NO_VALUE), EXPERTS);
    for (size_t row = 0; row < EXPERTS; row++) {
        assert_true(isnan(routes[row * 2 * CHOICES + CHOICES]));
    }
    qn_free(routes);
}

// No router does that, but a worker multiplies by whatever routes it is sent.
static void routes_may_name_one_expert_many_times(void **state) {
    (void)state;
    enum {
        EXPERTS = 8,
        DEPTH = 256
    };
    static const float all_the_first[2 * EXPERTS] = {0};
    static float matrices[EXPERTS][DEPTH];
    float x[EXPERTS][DEPTH] = {{0}};
    for (int i = 0; i < EXPERTS; i++) {
        matrices[0][i] = (float)(i + 1);
        x[i][i] = 1;
    }

    qn_graph *graph = qn_graph_create(NULL);
    qn_value weight = qn_declare_weight(graph, &(qn_weight_info){"m", EXPERTS, DEPTH, true, .constant = matrices});
    qn_value repeating = rows_of(graph, all_the_first, 1, 2 * EXPERTS);
    qn_value routes = qn_route(graph, rows_of(graph, x, 1, EXPERTS), EXPERTS, true, QN_NO_VALUE);
    qn_value y = qn_expert_matmul(graph, rows_of(graph, x, 1, EXPERTS * DEPTH), weight, QN_NO_VALUE, EXPERTS, routes);
    graph->nodes[graph->node_count - 1].inputs[2] = repeating; // which the builder would refuse

    float *products = run_once(graph, y, 1);
    assert_memory_equal(products, matrices[0], EXPERTS * sizeof *products);
    qn_free(products);
}

static void count_pass(void *context, const qn_op_result *result) {
    assert_true(result->passed);
    ++*(int *)context;
}

// With more threads than KV heads, a decode step's spans are shared out.
static void attention_on_more_threads_than_heads(void **state) {
    (void)state;
    int passed = 0;
    quern_error error;
    qn_device *cpu = qn_device_open("cpu", &(qn_device_options){.threads = 3}, &error);
    assert_succeeded(cpu && (QN_TEST_SLOW_BUILD ? qn_check_ops_quickly : qn_check_ops)(cpu, "attention", count_pass,
                                                                                       &passed, &error),
                     &error);
    assert_true(passed > 0);
    qn_device_close(cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_on_any_number_of_threads),
        cmocka_unit_test(a_step_of_more_than_one_block_of_rows),
        cmocka_unit_test(attention_on_more_threads_than_heads),
        cmocka_unit_test(a_value_that_overflows_spoils_only_the_rows_that_see_it),
        cmocka_unit_test(a_score_that_is_nan_spoils_its_routes_wherever_it_is),
        cmocka_unit_test(routes_may_name_one_expert_many_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
