// The CUDA back end on the stand-in driver: graphs, cuBLAS, streams, several GPUs and threads, and every failure.
#include <pthread.h>
#include <stdlib.h>

#include "base/checked.h"
#include "device/cuda/back_end.h"
#include "plan/op_cases.h"
#include "plan/op_check.h"
#include "stand_in/stand_in.h"
#include "support/model_edits.h"
#include "support/splits.h"

enum {
    LONG_PROMPT = 40, // too long for a graph
    STEPS = 3,        // of a request of run_prompt's
};

static quern_error error;
static logged warnings;

static int reset(void **state) {
    (void)state;
    assert_int_equal(stand_in_counted.contexts, 0);
    stand_in_reset();
    warnings.text[0] = '\0';
    return 0;
}

static quern_engine_options options_for(const char *devices) {
    quern_engine_options options = engine_options();
    options.devices = devices;
    options.context = 128;
    options.disable = "speculation";
    options.strict = true;
    options.on_log = keep_warning;
    options.user_data = &warnings;
    return options;
}

// Runs a prompt on `engine` and on the CPU.
static void assert_matches_cpu(const quern_model *model, quern_engine *engine, const char *quant, uint32_t length) {
    static logit_record records[2];
    quern_engine_options options = options_for("cpu");
    options.quant = quant;
    quern_engine *on_cpu = create_engine(model, &options);
    run_prompt(on_cpu, length, length, &records[0]);
    run_prompt(engine, length, length, &records[1]);
    quern_engine_destroy(on_cpu);

    double miss = nmse_of(records[1].rows[length - 1], records[0].rows[length - 1], (size_t)STEPS * TINY_VOCABULARY);
    assert_true(miss < (quant ? 2e-3 : 1e-4));
}

static void run_once(const quern_model *model, const quern_engine_options *options) {
    quern_engine *engine = create_engine(model, options);
    assert_matches_cpu(model, engine, options->quant, LONG_PROMPT);
    quern_engine_destroy(engine);
}

// A build for one machine's GPU may have nothing for an older one.
static void pretend_to_be(uint32_t architecture) {
    if (architecture < qn_cuda_kernels.oldest_ptx) {
        print_message("skipped: this build has no kernels for sm_%u\n", architecture);
        skip();
    }
    stand_in_set.architecture = architecture;
}

static void a_token_is_one_graph_and_moves_no_weight(void **state) {
    quern_engine_options options = options_for("cuda0");
    quern_engine *engine = create_engine(*state, &options);
    stand_in_reset();
    assert_matches_cpu(*state, engine, NULL, 1);

    assert_int_equal(stand_in_counted.graphs, 1);
    assert_int_equal(stand_in_counted.graph_launches, STEPS);
    assert_int_equal(stand_in_counted.launches + stand_in_counted.products, 0);
    assert_int_equal(stand_in_counted.blocking_calls + stand_in_counted.pageable_bytes, 0);
    assert_in_range(stand_in_counted.pinned_bytes / STEPS - sizeof(float[TINY_VOCABULARY]), 1, 256);
    assert_int_equal(device_stats_of(engine, "cuda0").submits, STEPS);
    assert_int_equal(device_stats_of(engine, "cuda0").round_trips, STEPS);
    quern_engine_destroy(engine);
}

static void a_graph_serves_a_bucket_of_rows(void **state) {
    static const uint32_t graphs_after[][2] = {{9, 2}, {12, 2}, {10, 2}, {13, 3}, {32, 4}, {29, 4}, {33, 4}};
    quern_engine_options options = options_for("cuda0");
    quern_engine *engine = create_engine(*state, &options);
    for (size_t i = 0; i < QN_COUNT(graphs_after); i++) {
        assert_int_equal(stand_in_counted.launches, 0);
        assert_matches_cpu(*state, engine, NULL, graphs_after[i][0]);
        assert_int_equal(stand_in_counted.graphs, graphs_after[i][1]);
    }
    assert_true(stand_in_counted.launches > 0);
    quern_engine_destroy(engine);
}

// The stand-in itself refuses an early start that the code was not compiled for.
static void kernels_start_early_only_where_they_were_compiled_to(void **state) {
    static const uint32_t architectures[] = {121, 110, 90, 89, 75};
    for (size_t i = 0; i < QN_COUNT(architectures); i++) {
        bool is_compiled_to = false;
        for (const uint32_t *own = qn_cuda_kernels.architectures; *own > 0; own++) {
            is_compiled_to = is_compiled_to || *own >= 90;
        }
        stand_in_reset();
        pretend_to_be(architectures[i]);
        quern_engine_options options = options_for("cuda0");
        run_once(*state, &options);
        assert_int_equal(stand_in_counted.early_starts > 0, is_compiled_to && architectures[i] >= 90);
    }
}

static void a_build_for_other_gpus_says_how_to_make_one_for_this(void **state) {
    (void)state;
    const qn_cuda_fatbin newer = {NULL, 90, (const uint32_t[]){89, 120, 0}};
    assert_refused(qn_cuda_check_kernels(&(qn_cuda){.architecture = 86}, &newer, &error), &error,
                   "-DQUERN_CUDA_ARCHITECTURES=86");
    assert_true(qn_cuda_check_kernels(&(qn_cuda){.architecture = 89}, &newer, &error));
    assert_true(qn_cuda_check_kernels(&(qn_cuda){.architecture = 100}, &newer, &error));
}

static void check_case(qn_device *device, qn_op_case op_case, qn_type type, const qn_op_steps *steps) {
    qn_op_result result;
    assert_succeeded(qn_check_op_case(device, &op_case, type, steps, &result, &error), &error);
    if (!result.passed) {
        fail_msg("%s (%s) of %u x %u: error %g", result.op, result.shape, op_case.outputs, op_case.width, result.error);
    }
}

static qn_op_case case_of(qn_op op) {
    size_t index = 0;
    while (qn_op_case_at(index)->op != op) {
        index++;
    }
    return *qn_op_case_at(index);
}

static qn_device *open_device(void) {
    qn_device *device = qn_device_open("cuda0", &(qn_device_options){.threads = 1}, &error);
    assert_succeeded(device != NULL, &error);
    return device;
}

// Depths of one load, of several batches, and with an odd column; alone, and as a gate with its partner.
static void float_matrices_go_through_the_wide_loads(void **state) {
    (void)state;
    static const uint32_t rows[][QN_OP_SEQUENCES] = {{1}, {1, 1}, {4}};
    static const uint32_t shapes[][2] = {{2, 17}, {2307, 19}, {1154, 150}};
    static const qn_type types[] = {QN_TYPE_F32, QN_TYPE_F16, QN_TYPE_BF16};
    qn_device *device = open_device();

    for (size_t t = 0; t < QN_COUNT(types); t++) {
        for (size_t i = 0; i < 2 * QN_COUNT(shapes); i++) {
            qn_op_case own = case_of(i % 2 == 0 ? QN_OP_LINEAR : QN_OP_GATED_LINEAR);
            own.extras = own.op == QN_OP_LINEAR || types[t] == QN_TYPE_F16; // with them, up is always F16
            own.width = shapes[i / 2][0];
            own.outputs = shapes[i / 2][1];
            check_case(device, own, types[t], &(qn_op_steps){rows, QN_COUNT(rows)});
        }
        for (uint32_t i = 0; i < 6; i++) {
            static const char *const kinds[] = {"", "wide_", "narrow_"};
            char name[64];
            qn_print(name, sizeof name, "qn_%smatvec_%s_%u", kinds[i / 2], qn_type_info_of(types[t])->name,
                     i % 2 == 0 ? 1 : 4);
            assert_int_equal(stand_in_runs_of(name) > 0, i >= 2);
        }
    }
    qn_device_close(device);
}

// The stand-in refuses BF16 before sm_80.
static void prompts_go_through_cublas_in_a_type_that_the_gpu_has(void **state) {
    (void)state;
    static const uint32_t rows[][QN_OP_SEQUENCES] = {{LONG_PROMPT}};
    static const qn_type types[] = {QN_TYPE_F32, QN_TYPE_F16, QN_TYPE_BF16, QN_TYPE_Q4_K};
    for (uint32_t architecture = 90; architecture >= 75; architecture -= 15) {
        pretend_to_be(architecture);
        qn_device *device = open_device();
        for (size_t t = 0; t < QN_COUNT(types); t++) {
            stand_in_counted.products = 0;
            check_case(device, case_of(QN_OP_LINEAR), types[t], &(qn_op_steps){rows, 1});
            assert_int_equal(stand_in_counted.products, 1);
        }
        qn_device_close(device);
    }
}

// With such a norm, the inputs of the feed-forward's last matrix are in the millions.
static void inputs_beyond_the_range_of_f16_go_through_cublas(void **state) {
    (void)state;
    pretend_to_be(75);
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "loud");
    json_object *recipe =
        edited_recipe(&(model_edit){"aligned", TINY_FOLDER, .drop = "ffn_norm",
                                    .tensors = "[{'name': 'model.layers.#.post_attention_layernorm.weight', 'shape': "
                                               "[64], 'mean': 1000, 'spread': 100}]"});
    tiny_model_write_recipe(recipe, TINY_FOLDER, path);
    json_object_put(recipe);

    quern_model *model = open_model(path);
    quern_engine_options options = options_for("cuda0");
    options.quant = "Q8_0";
    run_once(model, &options);
    assert_true(stand_in_counted.products > 0);
    quern_model_close(model);
}

static void prompts_do_without_a_cublas_that_does_not_start(void **state) {
    stand_in_set.blas_error = 3; // CUBLAS_STATUS_ALLOC_FAILED
    quern_engine_options options = options_for("cuda0");
    options.quant = "Q8_0";
    run_once(*state, &options);
    assert_string_equal(warnings.text,
                        "cuda0: prompts will be slower, with no tensor cores: cuBLAS failed: it has no memory\n");
    assert_true(stand_in_counted.products == 0 && stand_in_runs_of("qn_matmul_ANY_0") > 0);
}

static void weights_stream_from_pinned_memory_beside_the_kernels(void **state) {
    quern_engine_options options = options_for("cuda0");
    options.gpu_layers = "0";
    quern_engine *engine = create_engine(*state, &options);
    stand_in_reset();
    assert_matches_cpu(*state, engine, NULL, LONG_PROMPT);

    uint64_t streamed = device_stats_of(engine, "cuda0").streamed_bytes;
    assert_true(streamed > 0 && stand_in_counted.pinned_bytes > streamed);
    assert_true(stand_in_counted.overlapped_bytes > streamed / 2);
    assert_int_equal(stand_in_counted.pageable_bytes + stand_in_counted.blocking_calls, 0);
    quern_engine_destroy(engine);

    stand_in_reset();
    stand_in_set.cannot_pin = true;
    run_once(*state, &options);
    assert_true(stand_in_counted.pinned_bytes == 0 && stand_in_counted.pageable_bytes > streamed);
}

static void two_gpus_share_a_model(void **state) {
    quern_engine_options options = options_for("cuda0,cuda1");
    options.gpu_layers = "all";
    options.tensor_split = "1,2";
    quern_engine *engine = create_engine(*state, &options);
    assert_int_equal(stand_in_counted.contexts, 2);
    assert_matches_cpu(*state, engine, NULL, LONG_PROMPT);
    assert_true(device_stats_of(engine, "cuda0").submits > 0 && device_stats_of(engine, "cuda1").submits > 0);
    quern_engine_destroy(engine);
}

static void *step_once(void *engine) {
    return quern_engine_step(engine) ? engine : NULL;
}

static quern_request *submit_tokens(quern_engine *engine) {
    static const int32_t tokens[LONG_PROMPT] = {1, 2, 3};
    quern_request_options options = token_request(tokens, LONG_PROMPT, STEPS);
    options.cache_prompt = false;
    return submit(engine, &options);
}

static void each_step_may_come_from_another_thread(void **state) {
    quern_engine_options options = options_for("cuda0");
    quern_engine *engine = create_engine(*state, &options);
    quern_request *request = submit_tokens(engine);
    for (void *has_worked = engine; has_worked;) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, step_once, engine), 0);
        assert_int_equal(pthread_join(thread, &has_worked), 0);
    }
    assert_int_equal(result_of(request).generated_tokens, STEPS);
    quern_request_release(request);
    quern_engine_destroy(engine);
}

static bool try_request(quern_engine *engine) {
    quern_result result;
    quern_request *request = submit_tokens(engine);
    run_until_idle(engine);
    bool succeeded = quern_request_get_result(request, &result, sizeof result, &error) == QUERN_OK;
    quern_request_release(request);
    return succeeded;
}

// In a prompt's first kernel, in a later one, and in a graph.
static void a_lost_device_fails_every_later_request(void **state) {
    quern_engine_options options = options_for("cuda0");
    quern_engine *engine = create_engine(*state, &options);
    assert_true(try_request(engine));
    quern_engine_destroy(engine);
    const uint64_t moments[] = {1, stand_in_counted.launches / 2, stand_in_counted.launches + 3};

    for (size_t i = 0; i < QN_COUNT(moments); i++) {
        engine = create_engine(*state, &options);
        stand_in_set.lost_after = moments[i];
        for (uint32_t request = 0; request < 2; request++) {
            assert_refused(try_request(engine), &error, "cuda0 was lost: its work failed: unspecified launch failure");
            assert_int_equal(error.status, QUERN_ERROR_DEVICE);
        }
        quern_engine_destroy(engine);
        assert_int_equal(stand_in_counted.contexts, 0);
    }
}

static void memory_that_another_program_took_is_an_error(void **state) {
    quern_engine *engine = NULL;
    quern_engine_options options = options_for("cuda0");
    options.context = TINY_CONTEXT;
    stand_in_set.taken = stand_in_set.memory - (1 << 17);
    assert_refused(quern_engine_create(*state, &options, &engine, &error) == QUERN_OK, &error, "cuda0 has no room for");
    assert_int_equal(error.status, QUERN_ERROR_MEMORY);
}

// The stand-in itself refuses to close a context that still has anything.
static void any_call_may_find_no_memory(void **state) {
    quern_engine_options options = options_for("cuda0");
    uint32_t failures[2] = {0};
    for (uint64_t call = 1; stand_in_set.failing_call == 0; call++) {
        quern_engine *engine = NULL;
        stand_in_set.failing_call = call;
        if (quern_engine_create(*state, &options, &engine, &error) != QUERN_OK || !try_request(engine)) {
            assert_contains(error.message, "cuda0");
            assert_contains(error.message, "out of memory");
            assert_int_equal(error.status, QUERN_ERROR_MEMORY);
            assert_true(!engine || try_request(engine));
            failures[engine != NULL]++;
        }
        quern_engine_destroy(engine);
        assert_int_equal(stand_in_counted.contexts, 0);
    }
    assert_true(failures[0] > 0 && failures[1] > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_token_is_one_graph_and_moves_no_weight, reset),
        cmocka_unit_test_setup(a_graph_serves_a_bucket_of_rows, reset),
        cmocka_unit_test_setup(kernels_start_early_only_where_they_were_compiled_to, reset),
        cmocka_unit_test_setup(a_build_for_other_gpus_says_how_to_make_one_for_this, reset),
        cmocka_unit_test_setup(float_matrices_go_through_the_wide_loads, reset),
        cmocka_unit_test_setup(prompts_go_through_cublas_in_a_type_that_the_gpu_has, reset),
        cmocka_unit_test_setup(inputs_beyond_the_range_of_f16_go_through_cublas, reset),
        cmocka_unit_test_setup(prompts_do_without_a_cublas_that_does_not_start, reset),
        cmocka_unit_test_setup(weights_stream_from_pinned_memory_beside_the_kernels, reset),
        cmocka_unit_test_setup(two_gpus_share_a_model, reset),
        cmocka_unit_test_setup(each_step_may_come_from_another_thread, reset),
        cmocka_unit_test_setup(a_lost_device_fails_every_later_request, reset),
        cmocka_unit_test_setup(memory_that_another_program_took_is_an_error, reset),
        cmocka_unit_test_setup(any_call_may_find_no_memory, reset),
    };

    // The driver is loaded once, and counts its devices then.
    test_show_gpus();
    (void)setenv("QUERN_STAND_IN", "devices=2", 1);
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
