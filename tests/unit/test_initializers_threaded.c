// The initializers pass and write-once state, on a graph that is no model's.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "device/work.h"
#include "plan/op_case_data.h"
#include "plan/runner_state.h"
#include "state/write_once.h"
#include "support/queued_device.h"
#include "support/testing.h"

enum {
    FRAMES = 300, // more than a span
    WIDTH = 32,
    TOKENS = 3, // of each sequence
    SEQUENCES = 5,
    VARIABLES = 4,
    MAPS = 3,
};

static const qn_kv_shape shape = {2, WIDTH / 2, WIDTH / 2, QN_KV_F16, QN_KV_F16};
static const qn_step_limits limits = {{SEQUENCES * TOKENS, SEQUENCES}, SEQUENCES, TOKENS};
static const int32_t tokens[TOKENS] = {5, 80, 17};
static const qn_op_case no_case = {0};

typedef struct result {
    float logits[WIDTH];
} result;

static qn_graph *graph;
static qn_device *cpu;
static qn_device *ref;
static float inputs[2][FRAMES * WIDTH];
static quern_error error;

static qn_value project(qn_case_builder *b, qn_value x) {
    return qn_matmul(b->graph, x, qn_case_matrix(b, QN_TYPE_F32, WIDTH, WIDTH, false));
}

static qn_value add_attention(qn_case_builder *b, qn_value x, qn_value kv) {
    return qn_add(b->graph, x, qn_full_attention(b->graph, x, kv, 0.1F));
}

// "trunk" feeds two variables wholly, and a third together with "branch". "table" feeds a fourth, and the step too.
static qn_value build(qn_case_builder *b) {
    qn_graph *g = b->graph;
    qn_begin_block(g, "trunk");
    qn_value input = qn_input(g, FRAMES, WIDTH);
    qn_value own = qn_transient_kv(g, &shape, project(b, input), input);
    qn_value trunk = add_attention(b, input, own);

    qn_begin_block(g, "branch");
    qn_value branch = qn_gelu(g, project(b, trunk));

    qn_begin_block(g, "table");
    qn_value table = qn_scale(g, qn_table_frames(g, qn_case_matrix(b, QN_TYPE_F32, FRAMES, WIDTH, false)), 2);

    qn_begin_block(g, "tokens");
    qn_value x = qn_case_input(b, WIDTH);
    qn_value cache = qn_declare_kv(g, &shape, 0);
    qn_kv_write(g, cache, x, x);
    x = qn_scale(g, qn_attention(g, x, cache, 1, 0, QN_NO_VALUE), 9);
    x = add_attention(b, x, qn_transient_kv(g, &shape, table, table));

    const qn_value keys[VARIABLES] = {trunk, trunk, branch, table};
    qn_value maps = QN_NO_VALUE;
    for (uint32_t i = 0; i < VARIABLES; i++) {
        qn_begin_block(g, "reader");
        qn_value kv = qn_write_once_kv(g, &shape, keys[i], trunk);
        maps = i < MAPS ? qn_attention_map(g, maps, x, kv, 0.1F, (uint32_t[]){i % 2}, 1) : maps;
        x = add_attention(b, x, kv);
    }
    qn_set_readout(g, maps);
    return qn_logit_rows(g, x);
}

static qn_case_builder new_builder(void) {
    qn_case_builder b = {qn_graph_create(&error), &no_case, .random = 1};
    assert_succeeded(b.graph, &error);
    return b;
}

static int set_up(void **state) {
    (void)state;
    qn_case_builder b = new_builder();
    graph = b.graph;
    assert_succeeded(qn_graph_finish(graph, build(&b), &error), &error);
    cpu = qn_device_open("cpu", &(qn_device_options){.threads = 3}, &error);
    ref = qn_device_open("ref", &(qn_device_options){0}, &error);
    assert_succeeded(cpu && ref, &error);
    for (uint32_t i = 0; i < 2 * FRAMES * WIDTH; i++) {
        inputs[i % 2][i / 2] = sinf((float)(i * i % 1009));
    }
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    qn_device_close(cpu);
    qn_device_close(ref);
    qn_graph_destroy(graph);
    return 0;
}

static qn_runner *load(qn_runner_options options) {
    options.limits = limits;
    qn_runner *runner = qn_runner_create(graph, &options, &error);
    const uint32_t units[QN_STORE_COUNT] = {[QN_STORE_PAGES] = SEQUENCES, [QN_STORE_BLOCKS] = SEQUENCES};
    assert_succeeded(runner && qn_runner_load(runner, units, NULL, NULL, &error), &error);
    return runner;
}

static qn_runner *load_on_cpu(void) {
    return load((qn_runner_options){&cpu, .device_count = 1});
}

static void initialize(qn_runner *runner, uint32_t block, uint32_t input) {
    assert_succeeded(qn_runner_initialize(runner, block, inputs[input], NULL, &error), &error);
}

// A sequence for each of `blocks`, all with the same tokens.
static qn_step *step_over(const uint32_t *blocks, uint32_t count) {
    qn_step *step = qn_step_create(&limits, &error);
    assert_succeeded(step, &error);
    for (uint32_t s = 0; s < count; s++) {
        qn_step_add(step, tokens, TOKENS, 0, &(qn_step_place){{&s}, .block = blocks[s]}, 1);
    }
    return step;
}

static bool run(qn_runner *runner, const uint32_t *blocks, uint32_t count, result *results) {
    qn_step *step = step_over(blocks, count);
    float *rows = NULL;
    bool ran = qn_runner_run(runner, step, NULL, &rows, &error);
    if (ran) {
        memcpy(results, rows, count * sizeof *results);
    }
    qn_step_destroy(step);
    return ran;
}

static result run_block(qn_runner *runner, uint32_t block) {
    result found;
    assert_succeeded(run(runner, &block, 1, &found), &error);
    return found;
}

// On a runner that has seen nothing else.
static result result_of(qn_runner_options options, uint32_t input) {
    qn_runner *runner = load(options);
    initialize(runner, 0, input);
    result found = run_block(runner, 0);
    qn_runner_destroy(runner);
    return found;
}

static void assert_same(result found, result expected) {
    assert_memory_equal(&found, &expected, sizeof found);
}

static void assert_result_of_input(result found, uint32_t input) {
    assert_same(found, result_of((qn_runner_options){&cpu, .device_count = 1}, input));
}

static uint32_t commands_in(const qn_plan *plan, const char *block) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->command_count; i++) {
        count += strcmp(graph->block_names[plan->commands[i].block], block) == 0;
    }
    return count;
}

static void a_shared_subgraph_runs_once_and_leaves_the_step(void **state) {
    (void)state;
    qn_runner *runner = load((qn_runner_options){&cpu, 1, .no_fusion = true});
    const qn_plan *plan = &runner->plans[QN_PLAN_INITIALIZERS];
    assert_int_equal(commands_in(plan, "trunk"), 4);
    assert_int_equal(commands_in(plan, "branch"), 2);
    assert_int_equal(commands_in(plan, "reader"), VARIABLES);
    assert_int_equal(commands_in(plan, "tokens"), 0);
    for (uint32_t kind = QN_PLAN_DECODE; kind <= QN_PLAN_READOUT; kind++) {
        assert_int_equal(commands_in(&runner->plans[kind], "trunk") + commands_in(&runner->plans[kind], "branch"), 0);
        assert_int_equal(runner->plans[kind].initializer_count, 0);
    }

    assert_int_equal(plan->initializer_count, VARIABLES);
    for (const qn_initializer *entry = plan->initializers; entry < plan->initializers + VARIABLES; entry++) {
        assert_int_equal(graph->values[entry->variable].kind, QN_VALUE_WRITE_ONCE_KV);
        assert_int_equal(plan->commands[entry->command].inputs[0].slot, plan->residents[0].homes[entry->variable].slot);
    }

    qn_bytes text = {0};
    assert_succeeded(qn_runner_describe(runner, true, &text, &error), &error);
    assert_non_null(strstr(text.data, "Initializer plan, for 4 write-once variables: 12 commands"));
    qn_bytes_release(&text);
    qn_runner_destroy(runner);
}

static void a_node_that_the_step_needs_too_stays_in_it(void **state) {
    (void)state;
    qn_runner *runner = load_on_cpu();
    assert_int_equal(commands_in(&runner->plans[QN_PLAN_INITIALIZERS], "table"), 2);
    assert_int_equal(commands_in(&runner->plans[QN_PLAN_DECODE], "table"), 2);
    qn_runner_destroy(runner);
}

static void a_step_that_needs_the_input_itself_is_refused(void **state) {
    (void)state;
    qn_case_builder b = new_builder();
    qn_begin_block(b.graph, "leak");
    qn_value input = qn_input(b.graph, FRAMES, WIDTH);
    qn_value x = add_attention(&b, qn_case_input(&b, WIDTH), qn_transient_kv(b.graph, &shape, input, input));
    assert_succeeded(qn_graph_finish(b.graph, qn_logit_rows(b.graph, x), &error), &error);
    assert_refused(qn_runner_create(b.graph, &(qn_runner_options){&cpu, 1, .limits = limits}, &error), &error,
                   "leak: the step needs frames that differ");
    qn_graph_destroy(b.graph);
}

static void the_cpu_agrees_with_the_reference_and_inputs_matter(void **state) {
    (void)state;
    result expected = result_of((qn_runner_options){&ref, .device_count = 1}, 0);
    result same = result_of((qn_runner_options){&cpu, .device_count = 1}, 0);
    result other = result_of((qn_runner_options){&cpu, .device_count = 1}, 1);
    float off = 0;
    float apart = 0;
    for (uint32_t i = 0; i < WIDTH; i++) {
        off += fabsf(same.logits[i] - expected.logits[i]);
        apart += fabsf(other.logits[i] - expected.logits[i]);
    }
    assert_true(off < 0.03F && apart > 3);
}

static void no_setting_changes_a_bit(void **state) {
    (void)state;
    assert_result_of_input(result_of((qn_runner_options){&cpu, 1, .no_fusion = true}, 0), 0);
    assert_result_of_input(result_of((qn_runner_options){&cpu, 1, .no_reuse = true}, 0), 0);
    qn_device *lone = qn_device_open("cpu", &(qn_device_options){.threads = 1}, &error);
    assert_result_of_input(result_of((qn_runner_options){&lone, .device_count = 1}, 0), 0);
    qn_device_close(lone);
}

static void initializers_run_once_or_if_disabled_in_every_step(void **state) {
    (void)state;
    const uint32_t blocks[] = {3, 1, 3};
    for (uint32_t disabled = 0; disabled < 2; disabled++) {
        qn_runner *runner = load((qn_runner_options){&cpu, 1, .no_state_init = disabled});
        initialize(runner, 3, 0);
        initialize(runner, 1, 1);
        result results[3];
        for (uint32_t step = 0; step < 3; step++) {
            assert_succeeded(run(runner, blocks, 3, results), &error);
        }
        assert_int_equal(runner->counts.initializer_runs, disabled ? 6 : 2);
        qn_runner_destroy(runner);

        assert_result_of_input(results[0], 0);
        assert_result_of_input(results[1], 1);
        assert_same(results[2], results[0]);
    }
}

static void initializing_one_of_two_sequences_leaves_the_other_alone(void **state) {
    (void)state;
    const uint32_t blocks[] = {0, 1};
    result results[2];
    qn_runner *runner = load_on_cpu();
    initialize(runner, 0, 0);
    assert_refused(run(runner, blocks, 2, results), &error, "block 1, which is not initialized");
    assert_result_of_input(run_block(runner, 0), 0);

    initialize(runner, 1, 1);
    assert_succeeded(run(runner, blocks, 2, results), &error);
    assert_result_of_input(results[0], 0);
    assert_result_of_input(results[1], 1);
    assert_int_equal(runner->counts.initializer_runs, 2);
    qn_runner_destroy(runner);
}

static void a_reset_or_cancelled_block_must_be_filled_again(void **state) {
    (void)state;
    const uint32_t block = 2;
    result found;
    qn_runner *runner = load_on_cpu();
    initialize(runner, block, 0);
    qn_runner_reset_block(runner, block);
    assert_refused(run(runner, &block, 1, &found), &error, "not initialized");
    initialize(runner, block, 1);
    assert_result_of_input(run_block(runner, block), 1);

    atomic_bool cancel = true;
    assert_refused(qn_runner_initialize(runner, block, inputs[0], &cancel, &error), &error, "cancelled");
    assert_refused(run(runner, &block, 1, &found), &error, "not initialized");
    qn_runner_destroy(runner);
}

static void neighbours_on_one_block_read_it_once(void **state) {
    (void)state;
    const uint32_t blocks[SEQUENCES] = {1, 1, 1, 0, 0};
    result results[SEQUENCES];
    qn_runner *runner = load_on_cpu();
    initialize(runner, 0, 0);
    initialize(runner, 1, 1);
    assert_succeeded(run(runner, blocks, SEQUENCES, results), &error);
    for (uint32_t s = 0; s < SEQUENCES; s++) {
        assert_result_of_input(results[s], blocks[s]);
    }

    const qn_command *attention = runner->last_plan->commands;
    while (attention->attributes.store != QN_STORE_BLOCKS) {
        attention++;
    }
    qn_step *one = step_over(blocks, 1);
    qn_step *all = step_over(blocks, SEQUENCES);
    assert_true(qn_command_work_of(attention, all).bytes == 2 * qn_command_work_of(attention, one).bytes);
    qn_step_destroy(one);
    qn_step_destroy(all);
    qn_runner_destroy(runner);
}

static void the_readout_costs_other_steps_nothing(void **state) {
    (void)state;
    qn_runner *runner = load_on_cpu();
    const qn_plan *decode = &runner->plans[QN_PLAN_DECODE];
    for (uint32_t i = 0; i < decode->command_count; i++) {
        assert_int_not_equal(decode->commands[i].op, QN_OP_ATTENTION_MAP);
    }

    initialize(runner, 0, 0);
    qn_step *step = step_over((uint32_t[]){0}, 1);
    float *weights = NULL;
    assert_succeeded(qn_runner_read_out(runner, step, NULL, &weights, &error), &error);
    for (uint32_t map = 0; map < TOKENS * MAPS; map++) {
        float sum = 0;
        for (uint32_t frame = 0; frame < FRAMES; frame++) {
            sum += *weights++;
        }
        assert_true(fabsf(sum - 1) < 1e-5F);
    }
    qn_step_destroy(step);
    qn_runner_destroy(runner);
}

static void the_input_reaches_devices_with_memory_of_their_own(void **state) {
    (void)state;
    qn_device *devices[] = {queued_device_open(UINT64_C(1) << QN_OP_GELU),
                            queued_device_open(UINT64_C(1) << QN_OP_ATTENTION)};
    qn_runner *runner = load((qn_runner_options){devices, .device_count = 2});
    assert_int_equal(runner->plans[QN_PLAN_INITIALIZERS].segment_count, 3);
    initialize(runner, 4, 1);
    assert_same(run_block(runner, 4), result_of((qn_runner_options){&ref, .device_count = 1}, 1));
    qn_runner_destroy(runner);
    qn_device_close(devices[0]);
    qn_device_close(devices[1]);
}

static void a_profile_has_a_phase_for_initializers(void **state) {
    (void)state;
    qn_runner *runner = load_on_cpu();
    qn_profile *profile = qn_profile_create(runner, 1000, &error);
    assert_succeeded(profile, &error);
    initialize(runner, 0, 0);
    initialize(runner, 1, 1);

    qn_bytes text = {0};
    assert_succeeded(qn_profile_csv(profile, &text, &error) && qn_profile_summary(profile, &text, &error), &error);
    assert_non_null(strstr(text.data, "initialize,branch/linear,linear,EXECUTED,cpu,"));
    assert_non_null(strstr(text.data, "initialize,tokens/embed,embed,NOT_RUN"));
    assert_non_null(strstr(text.data, "decode,branch/linear,linear,NOT_RUN"));
    assert_non_null(strstr(text.data, "ms, steps 2"));
    qn_bytes_release(&text);
    qn_runner_destroy(runner);
    qn_profile_destroy(profile);
}

static void a_graph_without_such_state_pays_nothing(void **state) {
    (void)state;
    qn_case_builder b = new_builder();
    qn_value x = project(&b, qn_case_input(&b, WIDTH));
    assert_succeeded(qn_graph_finish(b.graph, qn_logit_rows(b.graph, x), &error), &error);
    qn_runner *runner = qn_runner_create(b.graph, &(qn_runner_options){&cpu, 1, limits, .no_state_init = true}, &error);
    assert_succeeded(runner, &error);
    assert_succeeded(qn_runner_load(runner, (uint32_t[QN_STORE_COUNT]){0}, NULL, NULL, &error), &error);
    run_block(runner, 0);

    qn_runner_counts counts;
    qn_runner_read_counts(runner, &counts);
    assert_int_equal(counts.plans_built, 2);
    assert_int_equal(counts.initializer_runs, 0);
    assert_int_equal(counts.devices[0].submits, 1);
    assert_int_equal(qn_runner_needs_of(runner, 0).unit[QN_STORE_BLOCKS], 0);
    qn_runner_destroy(runner);
    qn_graph_destroy(b.graph);
}

static void reset_block(void *runner, uint32_t block) {
    qn_runner_reset_block(runner, block);
}

static void forks_share_a_block_until_the_last_is_released(void **state) {
    (void)state;
    qn_runner *runner = load_on_cpu();
    qn_state books = {0};
    qn_state_kind *kind = qn_write_once_create(&(qn_write_once_options){SEQUENCES, 1000, reset_block, runner}, &error);
    assert_succeeded(kind, &error);
    qn_state_add(&books, kind);

    assert_succeeded(qn_state_open(&books, 3, tokens, 0, NULL, &error), &error);
    const uint32_t block = qn_write_once_block(kind, 3);
    initialize(runner, block, 0);
    assert_succeeded(qn_state_fork(&books, 1, 3, 0, &error), &error);
    assert_int_equal(qn_state_bytes_used(&books), 1000);
    qn_state_release(&books, 3, true);

    assert_succeeded(qn_state_open(&books, 0, tokens, 0, NULL, &error), &error);
    assert_int_not_equal(qn_state_prepare(&books, 0, (qn_state_rows){.end = TOKENS}).start.block, block);
    assert_result_of_input(run_block(runner, qn_state_prepare(&books, 1, (qn_state_rows){.end = TOKENS}).start.block),
                           0);

    result found;
    qn_state_release(&books, 1, true);
    assert_succeeded(qn_state_open(&books, 2, tokens, 0, NULL, &error), &error);
    assert_int_equal(qn_write_once_block(kind, 2), block);
    assert_refused(run(runner, &block, 1, &found), &error, "not initialized");
    assert_refused(qn_state_open(&books, 4, tokens, 0, &(qn_marks){0}, &error), &error, "cannot cache prompts");
    assert_int_equal(qn_state_bytes_used(&books), 2000);
    qn_state_clear(&books);
    qn_runner_destroy(runner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_subgraph_runs_once_and_leaves_the_step),
        cmocka_unit_test(a_node_that_the_step_needs_too_stays_in_it),
        cmocka_unit_test(a_step_that_needs_the_input_itself_is_refused),
        cmocka_unit_test(the_cpu_agrees_with_the_reference_and_inputs_matter),
        cmocka_unit_test(no_setting_changes_a_bit),
        cmocka_unit_test(initializers_run_once_or_if_disabled_in_every_step),
        cmocka_unit_test(initializing_one_of_two_sequences_leaves_the_other_alone),
        cmocka_unit_test(a_reset_or_cancelled_block_must_be_filled_again),
        cmocka_unit_test(neighbours_on_one_block_read_it_once),
        cmocka_unit_test(the_readout_costs_other_steps_nothing),
        cmocka_unit_test(the_input_reaches_devices_with_memory_of_their_own),
        cmocka_unit_test(a_profile_has_a_phase_for_initializers),
        cmocka_unit_test(a_graph_without_such_state_pays_nothing),
        cmocka_unit_test(forks_share_a_block_until_the_last_is_released),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
