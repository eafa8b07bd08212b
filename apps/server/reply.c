// From a common request to jobs, and what they come to.
#include "server/reply.h"

#include <math.h>
#include <string.h>
#include <time.h>

// ---- Jobs -----------------------------------------------------------------------------------------------------------

static void release_reply(void *object) {
    server_reply *reply = object;
    server_model *model = reply->request->model;

    // All are cancelled first, or each that ends would let the next one start.
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        if (reply->choices[i].job.request) {
            quern_request_cancel(reply->choices[i].job.request);
        }
    }
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        server_job *job = &reply->choices[i].job;
        if (job->request) {
            server_job_end(model, job);
        }
        server_scores_destroy(job->scores);
    }
    server_give_up_places(model, reply->unstarted_count);
}

static uint32_t first_of(const server_reply *reply, uint32_t index) {
    return index - index % reply->request->choices_per_prompt;
}

// NULL for a chat.
static const server_prompt *prompt_of(const server_reply *reply, uint32_t index) {
    const server_request *request = reply->request;
    return request->prompts ? &request->prompts[index / request->choices_per_prompt] : NULL;
}

static bool refuse_scores(const server_reply *reply) {
    return server_refuse(reply->request->call, "logprobs",
                         "`logprobs` pass the limit of %d: that is %u choices, times their tokens, times %u for each",
                         SERVER_MOST_SCORES, reply->choice_count, 1 + reply->request->top_count);
}

// Few replies are as long as they may be, so only an echo is refused beforehand. The choices share the rest equally.
static bool share_out_scores(server_reply *reply) {
    const server_request *request = reply->request;
    int64_t tokens = SERVER_MOST_SCORES / (1 + request->top_count);
    for (uint32_t i = 0; request->echoes && i < request->prompt_count; i++) {
        tokens -= (int64_t)(request->prompts[i].token_count * request->choices_per_prompt);
    }
    if (tokens < reply->choice_count) {
        return refuse_scores(reply);
    }
    reply->scored_tokens = (int32_t)(tokens / reply->choice_count);
    return true;
}

static bool is_held_to_scores(const server_reply *reply) {
    int32_t limit = reply->request->options.max_tokens;
    return reply->request->has_scores && (limit < 0 || limit > reply->scored_tokens);
}

// Only a prompt's first choice scores it.
static bool add_scores(const server_reply *reply, uint32_t index, quern_request_options *options) {
    const server_request *request = reply->request;
    options->max_tokens = is_held_to_scores(reply) ? reply->scored_tokens : options->max_tokens;
    size_t prompt_count = request->echoes && index == first_of(reply, index) ? options->token_count : 0;
    size_t most = prompt_count + (size_t)options->max_tokens;
    most = most < request->model->context ? most : request->model->context;
    if (!server_hold(request->call, prompt_count * (1 + request->top_count) * sizeof(server_score))) {
        return false;
    }

    server_job *job = &reply->choices[index].job;
    job->scores = server_scores_create(options->tokens, prompt_count, most, request->top_count);
    if (!job->scores) {
        return server_out_of_memory(request->call);
    }
    server_scores_attach(job->scores, options);
    return true;
}

static void count_overflow(const server_request *request, const server_prompt *prompt) {
    server_failure *failure = &request->call->failure;
    size_t count = prompt ? prompt->token_count : 0;
    if (failure->code && strcmp(failure->code, "context_length_exceeded") == 0 &&
        (prompt || server_count_tokens(request, &count))) {
        failure->prompt_tokens = count;
        failure->context = request->model->context;
    }
}

// The choices of a prompt have seeds that count up.
static bool start_choice(server_reply *reply, uint32_t index) {
    const server_request *request = reply->request;
    quern_sampling sampling = request->sampling;
    if (sampling.seed >= 0) {
        sampling.seed = (int64_t)(((uint64_t)sampling.seed + index % request->choices_per_prompt) & INT64_MAX);
    }

    const server_prompt *prompt = prompt_of(reply, index);
    quern_request_options options = request->options;
    options.sampling = &sampling;
    if (prompt) {
        options.tokens = prompt->tokens;
        options.token_count = prompt->token_count;
    }

    server_choice *choice = &reply->choices[index];
    choice->job.call = request->call;
    choice->job.rings_on_progress = request->is_streamed;
    choice->has_started = !server_has_left(request->call) &&
                          (!request->has_scores || add_scores(reply, index, &options)) &&
                          server_job_start(request->model, &choice->job, &options);
    reply->unstarted_count -= choice->has_started;
    if (!choice->has_started) {
        count_overflow(request, prompt);
    }
    return choice->has_started;
}

static bool has_begun(const server_choice *choice) {
    return choice->result.generated_tokens > 0 || choice->result.finish != QUERN_FINISH_NONE;
}

// Each job has its own copy of the request, so there are only enough to keep the engine full. A prompt's further
// choices start once its first has computed it, and so find it in the cache.
static bool start_choices(server_reply *reply) {
    uint32_t jobs = 0;
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        jobs += reply->choices[i].job.request != NULL;
    }

    bool is_well = true;
    for (uint32_t i = 0; is_well && i < reply->choice_count && jobs < 2 * reply->request->model->parallel; i++) {
        uint32_t first = first_of(reply, i);
        if (!reply->choices[i].has_started && (i == first || has_begun(&reply->choices[first]))) {
            is_well = start_choice(reply, i);
            jobs++;
        }
    }
    return is_well;
}

// One that the engine will refuse goes first, so that the request fails before any work.
static bool check_prompts(server_reply *reply) {
    const server_request *request = reply->request;
    bool is_well = true;
    for (uint32_t i = 0; is_well && request->prompts && i < request->prompt_count; i++) {
        size_t count = request->prompts[i].token_count;
        bool fits = count > 0 && count + (request->options.max_tokens != 0) <= request->model->context;
        is_well = fits || start_choice(reply, i * request->choices_per_prompt);
    }
    return is_well;
}

server_reply *server_reply_start(const server_request *request) {
    server_call *call = request->call;
    uint32_t count = request->prompt_count * request->choices_per_prompt;
    server_reply *reply = server_alloc(call, 1, sizeof *reply);
    server_choice *choices = reply ? server_alloc(call, count, sizeof *choices) : NULL;
    if (!choices || !server_hang_bell(call) || !server_take_places(call, request->model, count)) {
        return NULL;
    }

    *reply = (server_reply){request, choices, count, .created = time(NULL), .unstarted_count = count};
    bool is_started = server_defer(call, release_reply, reply) && (!request->has_scores || share_out_scores(reply)) &&
                      check_prompts(reply) && start_choices(reply);
    return is_started ? reply : NULL;
}

// Points `*text` to a copy that the call owns.
static bool keep_text(server_call *call, const char **text, size_t size) {
    char *copy = server_alloc(call, size + 1, 1);
    if (copy) {
        *text = memcpy(copy, size > 0 ? *text : "", size);
    }
    return copy != NULL;
}

// Keeps only what a finished choice said.
static bool end_job(const server_request *request, server_choice *choice) {
    server_call *call = request->call;
    quern_result *result = &choice->result;
    choice->calls = server_alloc(call, result->tool_call_count, sizeof *choice->calls);
    bool is_kept = choice->calls && keep_text(call, &result->text, result->text_size) &&
                   keep_text(call, &result->reasoning, result->reasoning_size);
    for (uint32_t i = 0; is_kept && i < result->tool_call_count; i++) {
        quern_tool_call *copy = &choice->calls[i];
        *copy = server_reply_tool_call(choice, i);
        is_kept =
            keep_text(call, &copy->name, strlen(copy->name)) && keep_text(call, &copy->arguments, copy->arguments_size);
    }
    if (is_kept) {
        server_job_end(request->model, &choice->job);
    }
    return is_kept;
}

static bool refresh_choice(const server_reply *reply, server_choice *choice) {
    const server_request *request = reply->request;
    quern_result result = server_job_result(request->model, &choice->job);
    if (result.finish == QUERN_FINISH_ERROR) {
        quern_error error;
        (void)quern_request_get_result(choice->job.request, &result, sizeof result, &error);
        return server_fail_from(request->call, &error);
    }
    if (choice->job.scores && server_scores_have_failed(choice->job.scores)) {
        return server_out_of_memory(request->call);
    }
    if (result.finish == QUERN_FINISH_LENGTH && is_held_to_scores(reply) &&
        result.generated_tokens == (uint32_t)reply->scored_tokens) {
        return refuse_scores(reply);
    }
    choice->result = result;
    return result.finish == QUERN_FINISH_NONE || reply->choice_count == 1 || end_job(request, choice);
}

bool server_reply_refresh(server_reply *reply) {
    bool is_well = true;
    for (uint32_t i = 0; is_well && i < reply->choice_count; i++) {
        is_well = !reply->choices[i].job.request || refresh_choice(reply, &reply->choices[i]);
    }
    return is_well && start_choices(reply);
}

bool server_reply_has_finished(const server_reply *reply) {
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        if (reply->choices[i].result.finish == QUERN_FINISH_NONE) {
            return false;
        }
    }
    return true;
}

bool server_reply_wait(server_reply *reply) {
    while (!server_reply_has_finished(reply)) {
        if (server_wait(reply->request->call, -1) == SERVER_LEFT || !server_reply_refresh(reply)) {
            return false;
        }
    }
    return true;
}

// ---- Results --------------------------------------------------------------------------------------------------------

quern_tool_call server_reply_tool_call(const server_choice *choice, uint32_t index) {
    if (!choice->job.request) {
        return choice->calls[index];
    }
    quern_tool_call call = {.name = "", .arguments = ""};
    (void)quern_request_get_tool_call(choice->job.request, index, &call, sizeof call);
    return call;
}

bool server_reply_is_cut(const server_choice *choice) {
    bool is_cut = choice->result.finish == QUERN_FINISH_LENGTH;
    for (uint32_t i = 0; !is_cut && i < choice->result.tool_call_count; i++) {
        is_cut = !server_reply_tool_call(choice, i).is_complete;
    }
    return is_cut;
}

const server_score *server_reply_scores(const server_reply *reply, uint32_t choice, size_t index) {
    uint32_t first = first_of(reply, choice);
    const server_prompt *prompt = prompt_of(reply, choice);
    size_t shared = prompt && reply->request->echoes && choice != first ? prompt->token_count - 1 : 0;
    return index < shared ? server_scores_at(reply->choices[first].job.scores, index)
                          : server_scores_at(reply->choices[choice].job.scores, index - shared);
}

server_usage server_reply_usage(const server_reply *reply) {
    server_usage usage = {0};
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        const quern_result *result = &reply->choices[i].result;
        if (i % reply->request->choices_per_prompt == 0) {
            usage.prompt_tokens += result->prompt_tokens;
            usage.cached_tokens += result->cached_tokens;
        }
        usage.generated_tokens += result->generated_tokens;
        usage.reasoning_tokens += result->reasoning_tokens;
    }
    return usage;
}

static double ratio(double amount, double other) {
    return other > 0 ? amount / other : 0;
}

// The first token comes with the prompt, so the rate of generation is that of the others.
void server_write_timings(server_text *out, const server_reply *reply) {
    const quern_result *result = &reply->choices[0].result;
    uint32_t computed = result->prompt_tokens - result->cached_tokens;
    double steps = fmax((double)result->generated_tokens - 1, 0);
    server_write(out, "'timings':{'cache_n':%u,'prompt_n':%u,'prompt_ms':%g,'prompt_per_token_ms':%g,",
                 result->cached_tokens, computed, result->prompt_ms, ratio(result->prompt_ms, computed));
    server_write(out, "'prompt_per_second':%g,'predicted_n':%u,'predicted_ms':%g,",
                 ratio(1000.0 * computed, result->prompt_ms), result->generated_tokens, result->generation_ms);
    server_write(out, "'predicted_per_token_ms':%g,'predicted_per_second':%g}", ratio(result->generation_ms, steps),
                 ratio(1000 * steps, result->generation_ms));
}
