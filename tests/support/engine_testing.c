// Shorthand for tests that drive an engine.
#include "support/engine_testing.h"

#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"

quern_model *open_model(const char *path) {
    quern_error error;
    quern_model *model = NULL;
    assert_succeeded(quern_model_open(path, &model, &error) == QUERN_OK, &error);
    return model;
}

int open_aligned_model(void **state) {
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_GGUF);
    *state = open_model(path);
    return 0;
}

int close_group_model(void **state) {
    quern_model_close(*state);
    return 0;
}

static const char *const variants[] = {"mistral", "qwen2-window", "mamba", "qwen35", "gemma3"};
static size_t variants_begun;

bool next_variant(void) {
    return variants_begun++ < QN_COUNT(variants);
}

int open_variant_model(void **state) {
    char path[TEST_PATH_SIZE];
    print_message("On %s:\n", variants[variants_begun - 1]);

    // Mamba states no context, and its default is far longer than a logit_record.
    json_object *recipe = tiny_model_recipe(variants[variants_begun - 1]);
    json_object *metadata = json_object_object_get(recipe, "metadata");
    if (json_object_object_get(metadata, "mamba.context_length")) {
        json_object_object_add(metadata, "mamba.context_length", json_object_new_int(TINY_CONTEXT));
    }
    test_scratch_path(path, variants[variants_begun - 1]);
    tiny_model_write_recipe(recipe, TINY_GGUF, path);
    json_object_put(recipe);
    *state = open_model(path);
    return 0;
}

quern_engine_options engine_options(void) {
    quern_engine_options options;
    quern_engine_options_init(&options, sizeof options);
    options.threads = 1;
    return options;
}

quern_engine *create_engine(const quern_model *model, const quern_engine_options *options) {
    quern_error error;
    quern_engine *engine = NULL;
    assert_succeeded(quern_engine_create(model, options, &engine, &error) == QUERN_OK, &error);
    return engine;
}

uint64_t memory_short_of(const quern_model *model, const quern_engine_options *options, qn_capacity capacity) {
    quern_error error;
    uint64_t too_little = 0;
    uint64_t enough = 1 << 28;
    while (enough - too_little > 1024) {
        uint64_t memory = (too_little + enough) / 2;
        qn_setup setup = {0};
        bool fits = qn_setup_init(&setup, model, options, memory, &error) && setup.capacity.pages >= capacity.pages &&
                    setup.capacity.sequences >= capacity.sequences &&
                    setup.capacity.draft_rows >= capacity.draft_rows &&
                    setup.capacity.checkpoints >= capacity.checkpoints;
        qn_setup_release(&setup);
        *(fits ? &enough : &too_little) = memory;
    }
    return too_little;
}

quern_engine *create_cramped_engine(const quern_model *model, const quern_engine_options *options, uint32_t pages) {
    quern_error error;
    qn_setup setup = {0};
    assert_succeeded(qn_setup_init(&setup, model, options, UINT64_MAX, &error), &error);
    bool has_pages = setup.unit_bytes[QN_STORE_PAGES] > 0;
    qn_setup_release(&setup);

    qn_capacity too_much = has_pages ? (qn_capacity){.pages = pages + 1} : (qn_capacity){.checkpoints = 3};
    quern_engine *engine = qn_engine_create(model, options, memory_short_of(model, options, too_much), &error);
    assert_succeeded(engine && (!has_pages || engine->setup.capacity.pages == pages), &error);
    return engine;
}

bool has_kv_pages(const quern_engine *engine) {
    return engine->setup.unit_bytes[QN_STORE_PAGES] > 0;
}

quern_engine_stats stats_of(quern_engine *engine) {
    quern_engine_stats stats;
    quern_engine_get_stats(engine, &stats, sizeof stats);
    return stats;
}

quern_request_options token_request(const int32_t *tokens, size_t count, int32_t max_tokens) {
    static const quern_sampling sampling = {
        .size = sizeof sampling, .seed = 7, .temperature = 1.5F, .top_p = 1, .repeat_penalty = 1};

    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.tokens = tokens;
    options.token_count = count;
    options.max_tokens = max_tokens;
    options.sampling = &sampling;
    options.ignore_eos = true;
    return options;
}

quern_request *submit(quern_engine *engine, const quern_request_options *options) {
    quern_error error;
    quern_request *request = NULL;
    assert_succeeded(quern_engine_submit(engine, options, &request, &error) == QUERN_OK, &error);
    return request;
}

void run_until_idle(quern_engine *engine) {
    for (int steps = 0; quern_engine_step(engine); steps++) {
        assert_true(steps < 100 * TINY_CONTEXT);
    }
}

quern_result result_of(quern_request *request) {
    quern_error error;
    quern_result result;
    assert_succeeded(quern_request_get_result(request, &result, sizeof result, &error) == QUERN_OK, &error);
    return result;
}

quern_result run_request(quern_engine *engine, const quern_request_options *options) {
    quern_request *request = submit(engine, options);
    run_until_idle(engine);
    quern_result result = result_of(request);
    quern_request_release(request);
    result.text = NULL;
    return result;
}

json_object *append_message(json_object *messages, const char *role, const char *content) {
    json_object *message = json_object_new_object();
    json_object_object_add(message, "role", json_object_new_string(role));
    json_object_object_add(message, "content", json_object_new_string(content));
    json_object_array_add(messages, message);
    return message;
}

uint32_t next_random(uint64_t *seed, uint32_t limit) {
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*seed >> 33) % limit;
}

void random_tokens(int32_t *tokens, size_t count, uint64_t seed) {
    for (size_t at = 0; at < count; at++) {
        tokens[at] = (int32_t)next_random(&seed, TINY_FIRST_MERGED);
    }
}

static void keep_logits(void *user_data, uint32_t position, const float *logits, uint32_t count) {
    logit_record *record = user_data;
    if (record->end == 0) {
        record->first = position;
        record->end = position;
    }
    assert_int_equal(position, record->end);
    assert_int_equal(count, TINY_VOCABULARY);
    memcpy(record->rows[record->end++], logits, count * sizeof *logits);
}

void record_logits(quern_request_options *options, logit_record *record) {
    record->first = 0;
    record->end = 0;
    options->on_logits = keep_logits;
    options->user_data = record;
}

void assert_same_logits(const logit_record *record, const logit_record *reference) {
    assert_true(reference->first <= record->first && record->first < record->end && record->end <= reference->end);
    for (uint32_t position = record->first; position < record->end; position++) {
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it is the bits that must agree
        if (memcmp(record->rows[position], reference->rows[position], sizeof record->rows[0]) != 0) {
            fail_msg("the logits at position %u differ", position);
        }
    }
}
