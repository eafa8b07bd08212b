// From a request's options to a request in the queue. All that it will ever need is allocated here, outside the lock.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "engine/boundary.h"
#include "engine/request/calls.h"
#include "engine/request/marks.h"
#include "engine/request/prompt.h"
#include "engine/sampling/sampling.h"
#include "engine/scheduler/queue.h"

void quern_request_options_init(quern_request_options *options, size_t size) {
    const quern_request_options defaults = {.size = size, .max_tokens = -1, .cache_prompt = true, .prompt_logits = 1};
    qn_export_struct(options, size, &defaults, sizeof defaults);
}

static bool import_options(quern_request_options *ours, const quern_request_options *theirs, quern_error *error) {
    quern_request_options_init(ours, sizeof *ours);
    if (!qn_import_struct(ours, sizeof *ours, theirs, "quern_request_options", error)) {
        return false;
    }
    if ((ours->logit_bias_count && !ours->logit_biases) || (ours->stop_string_count && !ours->stop_strings) ||
        (ours->forced_token_count && !ours->forced_tokens)) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a list in the request has a count, but is NULL");
    }
    ours->parse_tool_calls |= ours->single_tool_call || ours->tool_choice != QUERN_TOOL_CHOICE_AUTO;
    ours->split_reasoning |= ours->parse_tool_calls || ours->json_schema;
    return true;
}

static bool check_prompt_length(size_t length, uint32_t context, bool wants_reply, quern_error *error) {
    if (length == 0) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the prompt is empty");
    }
    if (length + wants_reply > context) {
        return qn_fail(error, QUERN_ERROR_CONTEXT,
                       "the prompt (%zu tokens)%s exceeds the available context size (%u tokens).\n"
                       "Shorten the prompt, or use a larger context.",
                       length, length == context ? " with one token of reply" : "", context);
    }
    return true;
}

static bool take_prompt(quern_request *request, const quern_request_options *options, const qn_tokens *prompt,
                        quern_error *error) {
    uint32_t context = request->engine->setup.limits.positions;
    if (!check_prompt_length(prompt->count, context, options->max_tokens != 0, error) ||
        !qn_model_check_tokens(request->engine->model, prompt->ids, prompt->count, error)) {
        return false;
    }

    uint32_t length = (uint32_t)prompt->count;
    request->prompt_length = length;
    request->length = length;
    request->polled_tokens = length;
    request->max_length = options->max_tokens < 0 ? context : (uint32_t)qn_min(context, length + options->max_tokens);
    request->untimed_length = (uint32_t)qn_min(options->untimed_tokens, length - 1);

    // The last token's logits are always computed: their check keeps a broken prompt out of the cache.
    uint64_t logit_count = options->on_logits ? qn_max(options->prompt_logits, 1) : 1;
    request->next_logits = length - (uint32_t)qn_min(logit_count, length);

    request->tokens = qn_alloc(request->max_length, sizeof *request->tokens, error);
    if (request->tokens) {
        memcpy(request->tokens, prompt->ids, length * sizeof *request->tokens);
    }
    return request->tokens != NULL;
}

static bool read_sampling(quern_request *request, const quern_request_options *options, quern_error *error) {
    quern_sampling *sampling = &request->rules.sampling;
    *sampling = request->engine->model->sampling;
    request->rules.suppressed = &request->engine->model->suppressed;
    if (options->sampling &&
        !qn_import_struct(sampling, sizeof *sampling, options->sampling, "quern_sampling", error)) {
        return false;
    }

    // Small enough to type, and to pass through JSON unchanged.
    if (sampling->seed < 0) {
        uint64_t seed = qn_os_seed();
        sampling->seed = (uint32_t)(seed ^ seed >> 32) >> 1;
    }
    return qn_sampling_check(sampling, error);
}

// Ignoring the end of a reply is a ban on the tokens that end one.
static bool read_biases(quern_request *request, const quern_request_options *options, quern_error *error) {
    const quern_model *model = request->engine->model;
    size_t end_count = 0;
    const int32_t *ends = qn_tokenizer_end_tokens(model->tokenizer, &end_count);

    quern_logit_bias *biases =
        qn_arena_alloc(&request->arena, qn_saturating_add(options->logit_bias_count, end_count), sizeof *biases, error);
    if (!biases) {
        return false;
    }

    size_t count = 0;
    for (; count < options->logit_bias_count; count++) {
        quern_logit_bias bias = options->logit_biases[count];
        if (!qn_model_check_tokens(model, &bias.token, 1, error)) {
            qn_error_prefix(error, "a logit bias");
            return false;
        }
        if (isnan(bias.bias) || bias.bias == INFINITY) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "the logit bias of token %d must be finite, or minus infinity",
                           bias.token);
        }
        biases[count] = bias;
    }
    for (size_t end = 0; options->ignore_eos && end < end_count; end++) {
        if ((uint32_t)ends[end] < qn_model_vocabulary(model)) {
            biases[count++] = (quern_logit_bias){ends[end], -INFINITY};
        }
    }

    request->rules.biases = biases;
    request->rules.bias_count = count;
    return true;
}

static bool read_forced_tokens(quern_request *request, const quern_request_options *options, quern_error *error) {
    size_t count = options->forced_token_count;
    if (count == 0) {
        return true;
    }

    int32_t *tokens = qn_arena_alloc(&request->arena, count, sizeof *tokens, error);
    if (!tokens) {
        return false;
    }
    request->forced_tokens = memcpy(tokens, options->forced_tokens, count * sizeof *tokens);
    request->forced_count = count;
    return qn_model_check_tokens(request->engine->model, tokens, count, error);
}

static bool prepare_reply(quern_request *request, const quern_request_options *options, const qn_prompt *prompt,
                          quern_error *error) {
    const qn_tokenizer *tokenizer = request->engine->model->tokenizer;
    qn_reply *reply = &request->reply;
    reply->decoder = (qn_decoder){
        .tokenizer = tokenizer,
        .show_special = options->show_special,
        .drop_space = qn_prompt_is_chat(options) && !prompt->is_prefilled && qn_tokenizer_adds_leading_space(tokenizer),
    };
    if (!qn_prepare_calls(reply, options, prompt, error)) {
        return false;
    }

    if (options->split_reasoning) {
        reply->splitter = qn_splitter_start(reply->decoder, request->engine->traits.has_think_tags, request->tokens,
                                            request->prompt_length);
    }
    if (prompt->chat) {
        qn_splitter_heed_template(&reply->splitter, prompt->chat);
    }
    if (prompt->is_prefilled) {
        qn_splitter_continue_answer(&reply->splitter);
    }

    qn_span begun = qn_begun_answer(&reply->splitter, options, (qn_span){prompt->prefill.data, prompt->prefill.size});
    if (begun.size > 0) {
        reply->rules.most_calls = 0;
    }
    return qn_stops_init(&reply->stops, options->stop_strings, options->stop_string_count, &request->arena, error) &&
           qn_reply_reserve(reply, request->max_length - request->prompt_length, error) &&
           qn_constraint_prepare(request, options, begun, error);
}

static bool read_prompt(quern_request *request, const quern_request_options *options, quern_error *error) {
    qn_prompt prompt = {0};
    bool read = qn_prompt_encode(request->engine, options, &request->arena, &prompt, error) &&
                take_prompt(request, options, &prompt.tokens, error) && prepare_reply(request, options, &prompt, error);
    qn_prompt_release(&prompt);
    return read;
}

static quern_request *create_request(quern_engine *engine, const quern_request_options *options, quern_error *error) {
    if (engine->speech) {
        *error = engine->model->summary_error;
        return NULL;
    }
    quern_request *request = qn_alloc(1, sizeof *request, error);
    if (!request) {
        return NULL;
    }
    request->engine = engine;
    request->submit_time = qn_os_time();
    request->sequence = QN_NO_SEQUENCE;
    request->on_logits = options->on_logits;
    request->user_data = options->user_data;
    request->cached = options->cache_prompt && !engine->setup.settings.disabled[QN_FEATURE_PREFIX_CACHE];

    if (!read_sampling(request, options, error) || !read_biases(request, options, error) ||
        !read_forced_tokens(request, options, error) || !read_prompt(request, options, error) ||
        !qn_speculation_prepare(request, error)) {
        qn_request_destroy(request);
        return NULL;
    }

    if (request->cached && qn_setup_has_recent_state(&engine->setup)) {
        request->marks = qn_marks_of_prompt(engine->model->tokenizer, request->tokens, request->length);
    }
    return request;
}

void qn_request_destroy(quern_request *request) {
    qn_reply_release(&request->reply);
    qn_constraint_release(request);
    qn_ngrams_release(&request->guesser.ngrams);
    qn_arena_release(&request->arena);
    qn_free(request->tokens);
    qn_free(request);
}

quern_status quern_engine_submit(quern_engine *engine, const quern_request_options *options, quern_request **request,
                                 quern_error *error) {
    quern_error cause;
    quern_request_options ours;
    *request = import_options(&ours, options, &cause) ? create_request(engine, &ours, &cause) : NULL;
    if (!*request) {
        return qn_report(false, &cause, error);
    }

    pthread_mutex_lock(&engine->lock);
    qn_request_enqueue(*request);
    pthread_mutex_unlock(&engine->lock);
    return QUERN_OK;
}

quern_status quern_engine_tokenize(const quern_engine *engine, const quern_request_options *options, int32_t **tokens,
                                   size_t *token_count, quern_error *error) {
    quern_error cause;
    quern_request_options ours;
    qn_arena arena = {0};
    qn_prompt prompt = {0};
    bool encoded = import_options(&ours, options, &cause) && qn_prompt_encode(engine, &ours, &arena, &prompt, &cause);
    *tokens = encoded ? prompt.tokens.ids : NULL;
    *token_count = encoded ? prompt.tokens.count : 0;
    if (encoded) {
        prompt.tokens = (qn_tokens){0};
    }
    qn_prompt_release(&prompt);
    qn_arena_release(&arena);
    return qn_report(encoded, &cause, error);
}
