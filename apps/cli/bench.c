// `quern bench`: llama-bench's tests. Tokens are random, and no time goes to tokenizing or sampling.
#include "bench.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/common.h"
#include "output.h"
#include "reports.h"

enum {
    DEFAULT_PROMPT = 512,
    DEFAULT_GENERATION = 128,
    DEFAULT_BATCH = 2048,
};

typedef struct bench {
    const cli_settings *settings;
    cli_bench_settings lists; // with the defaults filled in
    cli_bench_test shapes[3 * CLI_MAX_LIST];
    size_t shape_count;
    cli_text model_name;
    cli_session session;
    cli_bench_run *runs; // [repetitions]
    uint32_t run_count;
    size_t row_count;
    uint64_t timed_runs; // of the present model
} bench;

// ---- One run --------------------------------------------------------------------------------------------------------

// A fixed scatter over the vocabulary. Neighbouring streams differ at every position.
static int32_t pick_token(const bench *state, uint32_t stream, uint32_t position) {
    uint64_t scattered = (position + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    return (int32_t)((scattered + stream) % state->session.info.vocabulary_size);
}

// A sequence's depth is the same in every run, so that the prefix cache spares computing it again. The timed tokens
// differ from run to run, so that it spares nothing else.
static bool submit(const bench *state, const cli_bench_test *test, uint32_t sequence, quern_request **request,
                   quern_error *error) {
    // A token is sampled from the last step, and never fed back. With no prompt, the first decode step stands for one.
    uint32_t timed = test->prompt + test->generation;
    uint32_t prompt = test->depth + (test->prompt > 0 ? test->prompt : timed > 0);
    uint32_t total = test->depth + timed;
    uint32_t reply = test->generation > 0 ? total - prompt + 1 : 0;

    int32_t *tokens = calloc((size_t)total + 1, sizeof *tokens);
    if (!tokens) {
        return app_out_of_memory(error);
    }
    for (uint32_t i = 0; i <= total; i++) {
        tokens[i] = pick_token(state, sequence + (i < test->depth ? 0 : state->run_count), i);
    }

    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.tokens = tokens;
    options.token_count = prompt;
    options.untimed_tokens = timed > 0 ? test->depth : 0;
    options.forced_tokens = tokens + prompt;
    options.forced_token_count = reply;
    options.max_tokens = (int32_t)reply;
    options.ignore_eos = true;
    options.cache_prompt = test->depth > 0;

    quern_status status = quern_engine_submit(state->session.engine, &options, request, error);
    free(tokens);
    return status == QUERN_OK;
}

// A figure for other work than its name says would be worse than none.
static bool check_work(const cli_bench_test *test, const quern_result *result, quern_error *error) {
    uint32_t fed = result->prompt_tokens + (result->generated_tokens > 0 ? result->generated_tokens - 1 : 0);
    if (fed != test->depth + test->prompt + test->generation || result->cached_tokens > test->depth) {
        return app_fail(error, QUERN_ERROR_DEVICE, "%s ran over %u tokens, of which %u were cached: it has no result",
                        cli_bench_name_of(test).text, fed, result->cached_tokens);
    }
    if (test->parallel > 1 && test->prompt + test->generation > 0 && result->cached_tokens < test->depth) {
        return app_fail(error, QUERN_ERROR_UNSUPPORTED,
                        "-d with -np needs the prefix cache to hold every sequence, and it held %u of %u tokens",
                        result->cached_tokens, test->depth);
    }
    return true;
}

static void add_latencies(const cli_bench_test *test, const quern_result *result, cli_bench_run *run) {
    run->first_token_ms += (test->parallel == 1 ? result->prompt_ms : result->first_token_ms) / test->parallel;
    if (result->generated_tokens > 1) {
        run->next_token_ms += result->generation_ms / (result->generated_tokens - 1) / test->parallel;
    }
}

// One sequence is timed by the engine, which leaves the depth out. Several are timed from the first step to the last.
static bool run_sequences(bench *state, const cli_bench_test *test, cli_bench_run *run, quern_error *error) {
    quern_request **requests = calloc(test->parallel, sizeof(quern_request *));
    bool ok = requests || app_out_of_memory(error);
    state->run_count++;
    for (uint32_t i = 0; ok && i < test->parallel; i++) {
        ok = submit(state, test, i, &requests[i], error);
    }

    double start = app_seconds();
    while (ok && quern_engine_step(state->session.engine)) {
    }
    *run = (cli_bench_run){.seconds = app_seconds() - start};

    for (uint32_t i = 0; requests && i < test->parallel; i++) {
        quern_result result;
        ok = ok && quern_request_get_result(requests[i], &result, sizeof result, error) == QUERN_OK &&
             check_work(test, &result, error);
        if (ok) {
            add_latencies(test, &result, run);
        }
        if (ok && test->parallel == 1) {
            run->seconds = (result.prompt_ms + result.generation_ms) / 1000;
        }
        quern_request_release(requests[i]);
    }
    free(requests);
    return ok;
}

// ---- One test -------------------------------------------------------------------------------------------------------

static size_t count_engines(const cli_bench_settings *lists) {
    return lists->threads.count * lists->parallels.count * lists->ubatches.count * lists->batches.count;
}

// `run` counts from 1, and 0 is the warm-up. The bar covers a model's timed runs, and is never drawn during one.
static void show_progress(const bench *state, const cli_bench_test *test, uint32_t run) {
    char stage[48] = "warming up";
    if (run > 0) {
        snprintf(stage, sizeof stage, "run %u of %u", run, state->lists.repetitions);
    }
    char detail[128];
    snprintf(detail, sizeof detail, "%s: %s", cli_bench_name_of(test).text, stage);

    const cli_bench_settings *lists = &state->lists;
    if (lists->progress) {
        cli_note("%s", detail);
    } else {
        uint64_t tests = count_engines(lists) * lists->depths.count * state->shape_count;
        cli_status_bar("", state->timed_runs, tests * lists->repetitions, detail);
    }
}

static bool run_test(bench *state, const cli_bench_test *test, quern_error *error) {
    cli_bench_run unused;
    if (!state->lists.no_warmup) {
        cli_bench_test warmup = {
            .prompt = test->prompt, .generation = test->generation > 0, .parallel = test->parallel};
        show_progress(state, test, 0);
        if (!run_sequences(state, &warmup, &unused, error)) {
            return false;
        }
    }

    cli_bench_test depth_alone = {.depth = test->depth, .parallel = test->parallel};
    for (uint32_t i = 0; i < state->lists.repetitions; i++) {
        show_progress(state, test, i + 1);
        if (test->depth > 0 && test->parallel > 1 && !run_sequences(state, &depth_alone, &unused, error)) {
            return false;
        }
        if (!run_sequences(state, test, &state->runs[i], error)) {
            return false;
        }
        state->timed_runs++;
    }
    cli_status_clear();
    return cli_bench_report(&state->session, test, state->runs, state->row_count++, error) && cli_flush(error);
}

// ---- Every combination ----------------------------------------------------------------------------------------------

static void default_to(cli_counts *list, uint32_t value) {
    if (list->count == 0) {
        list->items[list->count++] = value;
    }
}

static void add_shape(bench *state, uint32_t prompt, uint32_t generation) {
    if (prompt + generation > 0) {
        state->shapes[state->shape_count++] = (cli_bench_test){.prompt = prompt, .generation = generation};
    }
}

static bool list_tests(bench *state, quern_error *error) {
    cli_bench_settings *lists = &state->lists;
    default_to(&lists->prompts, DEFAULT_PROMPT);
    default_to(&lists->generations, DEFAULT_GENERATION);
    default_to(&lists->depths, 0);
    default_to(&lists->threads, 0);
    default_to(&lists->batches, DEFAULT_BATCH);
    default_to(&lists->ubatches, 0);
    default_to(&lists->parallels, 1);

    for (size_t i = 0; i < lists->prompts.count; i++) {
        add_shape(state, lists->prompts.items[i], 0);
    }
    for (size_t i = 0; i < lists->generations.count; i++) {
        add_shape(state, 0, lists->generations.items[i]);
    }
    for (size_t i = 0; i < lists->pairs.count; i += 2) {
        add_shape(state, lists->pairs.items[i], lists->pairs.items[i + 1]);
    }
    return state->shape_count > 0 || cli_wrong_usage(error, "-p and -n are both 0, which leaves nothing to measure");
}

// Room for the longest test and for the token that its last step gives.
static uint32_t needed_context(const bench *state) {
    uint32_t most = 0;
    for (size_t d = 0; d < state->lists.depths.count; d++) {
        for (size_t s = 0; s < state->shape_count; s++) {
            uint32_t length = state->lists.depths.items[d] + state->shapes[s].prompt + state->shapes[s].generation;
            most = length > most ? length : most;
        }
    }
    return most + 1;
}

// Takes one digit of `*index`, a number whose places are the lists.
static uint32_t pick(const cli_counts *list, size_t *index) {
    uint32_t item = list->items[*index % list->count];
    *index /= list->count;
    return item;
}

static bool run_engine(bench *state, size_t index, quern_error *error) {
    const cli_bench_settings *lists = &state->lists;
    quern_engine_options *options = &state->session.options;
    options->threads = pick(&lists->threads, &index);
    options->parallel = pick(&lists->parallels, &index);
    options->ubatch = pick(&lists->ubatches, &index);
    options->batch = pick(&lists->batches, &index);
    options->context = needed_context(state);

    bool ok = cli_session_load(&state->session, error);
    for (size_t i = 0; ok && i < lists->depths.count * state->shape_count; i++) {
        cli_bench_test test = state->shapes[i % state->shape_count];
        test.depth = lists->depths.items[i / state->shape_count];
        test.parallel = options->parallel;
        ok = run_test(state, &test, error);
    }
    return ok;
}

static bool run_model(bench *state, const char *argument, quern_error *error) {
    state->timed_runs = 0;
    cli_session_close(&state->session);
    bool ok = cli_session_open(&state->session, state->settings, argument, CLI_NEEDS_WEIGHTS, error);
    for (size_t i = 0; ok && i < count_engines(&state->lists); i++) {
        ok = run_engine(state, i, error);
    }
    return ok;
}

// Commas separate models, unless a file has them in its name.
static bool run_models(bench *state, const char *list, quern_error *error) {
    bool is_one_file = access(list, F_OK) == 0;
    bool ok = true;
    do {
        size_t length = is_one_file ? strlen(list) : strcspn(list, ",");
        state->model_name.size = 0;
        ok =
            cli_text_append(&state->model_name, list, length, error) && run_model(state, state->model_name.data, error);
        list += length;
    } while (ok && *list++ == ',');
    return ok;
}

bool cli_bench(const cli_settings *settings, quern_error *error) {
    bench state = {.settings = settings, .lists = settings->bench};
    state.runs = calloc(settings->bench.repetitions, sizeof *state.runs);
    bool ok = (state.runs || app_out_of_memory(error)) && list_tests(&state, error);
    for (size_t i = 0; ok && i < settings->operands.count; i++) {
        ok = run_models(&state, settings->operands.items[i], error);
    }

    cli_bench_end_report(&settings->bench, state.row_count);
    ok = ok && cli_write_reports(&state.session, error);
    cli_session_close(&state.session);
    cli_text_release(&state.model_name);
    free(state.runs);
    return ok;
}
