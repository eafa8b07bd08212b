// Making and destroying an engine.
#include "engine/engine.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/lock.h"
#include "base/os.h"
#include "engine/boundary.h"
#include "engine/setup/budget.h"
#include "engine/speech/speech.h"
#include "state/kv_pages.h"

enum {
    SPARE_CACHE_BYTES = 256 << 20 // what cached prefixes may take, however short the requests have been
};

static bool copy_unit(void *context, qn_state_store store, uint32_t from, uint32_t to, quern_error *error) {
    const qn_setup *setup = context;
    return qn_runner_copy_unit(setup->runner, store, from, to, error) &&
           (!setup->draft.runner || qn_runner_copy_unit(setup->draft.runner, store, from, to, error));
}

static bool create_state(quern_engine *engine, quern_error *error) {
    const qn_setup *setup = &engine->setup;
    uint32_t parallel = setup->capacity.sequences;
    qn_kv_pages_options pages = {
        .page_count = setup->capacity.pages,
        .page_bytes = setup->unit_bytes[QN_STORE_PAGES],
        .sequences = parallel,
        .positions = setup->limits.positions,
        .spare_pages = (uint32_t)(SPARE_CACHE_BYTES / qn_max(setup->unit_bytes[QN_STORE_PAGES], 1)),
        .copy = copy_unit,
        .context = &engine->setup,
    };
    qn_recent_options recent = qn_budget_recent_options(setup, &setup->capacity);
    recent.copy = copy_unit;
    recent.context = &engine->setup;
    if (!qn_state_add(&engine->state, qn_kv_pages_create(&pages, error)) ||
        (qn_setup_has_recent_state(setup) && !qn_state_add(&engine->state, qn_recent_create(&recent, error)))) {
        return false;
    }

    engine->free_sequences = qn_alloc(parallel, sizeof *engine->free_sequences, error);
    for (uint32_t sequence = 0; engine->free_sequences && sequence < parallel; sequence++) {
        engine->free_sequences[sequence] = sequence;
    }
    return engine->free_sequences != NULL;
}

// Progress over two models' weights, as one.
typedef struct loading {
    const quern_engine_options *options;
    uint64_t earlier; // bytes of the models that are loaded
    uint64_t done;
    uint64_t total;
} loading;

static bool show_progress(void *context, uint64_t done, uint64_t total) {
    loading *state = context;
    (void)total;
    state->done = state->earlier + done;
    return !state->options->on_progress ||
           state->options->on_progress(state->options->user_data, state->done, state->total);
}

static bool load_weights(const qn_setup *setup, quern_error *error) {
    uint64_t counts[QN_STORE_COUNT];
    qn_budget_count_units(setup, &setup->capacity, counts);
    uint32_t units[QN_STORE_COUNT];
    for (qn_state_store store = 0; store < QN_STORE_COUNT; store++) {
        units[store] = (uint32_t)counts[store];
    }

    loading state = {.options = &setup->settings.options};
    for (uint32_t device = 0; device < setup->device_count; device++) {
        state.total += setup->needs[device].weights + setup->needs[device].paged;
    }
    if (!qn_runner_load(setup->runner, units, show_progress, &state, error)) {
        return false;
    }
    state.earlier = state.done;
    return !setup->draft.runner || qn_runner_load(setup->draft.runner, units, show_progress, &state, error);
}

static bool check_weights(const quern_engine *engine, quern_error *error) {
    if (!qn_model_check_weights(engine->model, error)) {
        return false;
    }
    const quern_model *draft = qn_draft_model_of(&engine->setup.settings);
    if (draft && !qn_model_check_weights(draft, error)) {
        qn_error_prefix(error, "the draft model");
        return false;
    }
    return true;
}

static bool read_template(quern_engine *engine, quern_error *error) {
    const char *source = engine->setup.settings.options.chat_template;
    if (source) {
        engine->chat = qn_model_parse_template(engine->model, source, error);
        if (!engine->chat) {
            return false;
        }
    }
    const qn_chat_template *chat = engine->chat ? engine->chat : engine->model->chat;
    return !chat || qn_template_probe(chat, engine->model->tokenizer, &engine->traits, error);
}

static bool prepare_for_requests(quern_engine *engine, quern_error *error) {
    const qn_setup *setup = &engine->setup;
    uint32_t vocabulary = qn_model_vocabulary(engine->model);
    if (setup->draft.runner) {
        engine->draft_vocabulary = qn_model_vocabulary(qn_draft_model_of(&setup->settings));
        engine->draft_logits = qn_alloc(vocabulary, sizeof *engine->draft_logits, error);
        if (!engine->draft_logits) {
            return false;
        }
    }

    // A draft model passes through the same devices several times before each step, so nothing could overlap.
    engine->most_in_flight = setup->draft.runner ? 0 : qn_runner_most_in_flight(setup->runner);
    engine->sampler = qn_sampler_create(vocabulary, error);
    engine->batch = qn_alloc(setup->limits.sequences, sizeof(quern_request *), error);
    return engine->sampler && engine->batch && create_state(engine, error);
}

static bool load(quern_engine *engine, quern_error *error) {
    const qn_setup *setup = &engine->setup;
    if (!check_weights(engine, error) || !read_template(engine, error)) {
        return false;
    }
    if (setup->settings.options.profile) {
        engine->profile = qn_profile_create(setup->runner, QN_PROFILE_EVENTS, error);
        if (!engine->profile) {
            return false;
        }
    }

    engine->step = qn_step_create(&setup->limits, error);
    if (!engine->step) {
        return false;
    }
    if (qn_model_is_speech(engine->model)) {
        engine->speech = qn_speech_create(engine, error);
        return engine->speech && load_weights(setup, error);
    }
    return prepare_for_requests(engine, error) && load_weights(setup, error);
}

static void count_load(quern_engine *engine) {
    const qn_setup *setup = &engine->setup;
    qn_runner_counts draft = {0};
    qn_runner_read_counts(setup->runner, &engine->counts);
    if (setup->draft.runner) {
        qn_runner_read_counts(setup->draft.runner, &draft);
    }

    bool was_cached = engine->counts.cache_hits > 0 && engine->counts.cache_writes == 0;
    engine->quantized_matrices = was_cached ? 0 : setup->quant_counts.quantized;
    engine->cache_hits = engine->counts.cache_hits + draft.cache_hits;
    engine->cache_writes = engine->counts.cache_writes + draft.cache_writes;
}

static quern_engine *create(const quern_model *model, const quern_engine_options *options,
                            const qn_device_source *source, uint64_t memory_cap, quern_error *error) {
    uint64_t start = qn_os_time();
    quern_engine *engine = qn_alloc(1, sizeof *engine, error);
    if (!engine) {
        return NULL;
    }
    if (!qn_lock_init(&engine->lock, error)) {
        qn_free(engine);
        return NULL;
    }

    engine->model = model;
    engine->setup.source = source;
    engine->grammars = qn_grammar_cache_create(error);
    if (!engine->grammars || !qn_setup_init(&engine->setup, model, options, memory_cap, error) ||
        !load(engine, error)) {
        quern_engine_destroy(engine);
        return NULL;
    }
    count_load(engine);
    engine->load_time = qn_os_time() - start;
    return engine;
}

quern_engine *qn_engine_create(const quern_model *model, const quern_engine_options *options, uint64_t memory_cap,
                               quern_error *error) {
    return create(model, options, NULL, memory_cap, error);
}

quern_engine *qn_engine_create_on(const quern_model *model, const quern_engine_options *options,
                                  const qn_device_source *source, quern_error *error) {
    return create(model, options, source, UINT64_MAX, error);
}

quern_status quern_engine_create(const quern_model *model, const quern_engine_options *options, quern_engine **engine,
                                 quern_error *error) {
    quern_error cause;
    *engine = qn_engine_create(model, options, UINT64_MAX, &cause);
    return qn_report(*engine != NULL, &cause, error);
}

static void destroy_requests(const qn_request_list *list) {
    for (quern_request *request = list->oldest, *next = NULL; request; request = next) {
        next = request->newer;
        qn_request_destroy(request);
    }
}

void quern_engine_destroy(quern_engine *engine) {
    if (!engine) {
        return;
    }

    destroy_requests(&engine->running);
    destroy_requests(&engine->waiting);
    destroy_requests(&engine->finished);
    qn_state_clear(&engine->state);
    qn_speech_destroy(engine->speech);
    qn_free(engine->free_sequences);
    qn_free(engine->batch);
    qn_free(engine->draft_logits);
    qn_sampler_destroy(engine->sampler);
    qn_grammar_cache_destroy(engine->grammars);
    qn_token_trie_destroy(atomic_load(&engine->token_trie));
    qn_step_destroy(engine->step);
    qn_chat_template_destroy(engine->chat);
    qn_profile_destroy(engine->profile);
    qn_setup_release(&engine->setup);
    pthread_mutex_destroy(&engine->lock);
    qn_free(engine);
}
