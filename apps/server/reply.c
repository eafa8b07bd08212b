// From a common request to jobs, and from their progress to events. A job runs to its end however slowly its client
// reads: events are made from the engine's own copy of the reply, and only when the client has taken the last ones.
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

static bool add_scores(const server_request *request, server_job *job, quern_request_options *options) {
    size_t prompt_count = request->echoes ? options->token_count : 0;
    size_t most = options->max_tokens < 0 ? request->model->context : prompt_count + (size_t)options->max_tokens;
    most = most < request->model->context ? most : request->model->context;
    job->scores = server_scores_create(options->tokens, prompt_count, most, request->top_count);
    if (!job->scores) {
        return server_out_of_memory(request->call);
    }
    server_scores_attach(job->scores, options);
    return true;
}

// The choices of a prompt have seeds that count up.
static bool start_choice(server_reply *reply, uint32_t index) {
    const server_request *request = reply->request;
    quern_sampling sampling = request->sampling;
    if (sampling.seed >= 0) {
        sampling.seed = (int64_t)(((uint64_t)sampling.seed + index % request->choices_per_prompt) & INT64_MAX);
    }

    quern_request_options options = request->options;
    options.sampling = &sampling;
    if (request->prompts) {
        options.tokens = request->prompts[index / request->choices_per_prompt].tokens;
        options.token_count = request->prompts[index / request->choices_per_prompt].token_count;
    }

    server_job *job = &reply->choices[index].job;
    job->call = request->call;
    job->rings_on_progress = request->is_streamed;
    bool is_started =
        (!request->has_scores || add_scores(request, job, &options)) && server_job_start(request->model, job, &options);
    reply->unstarted_count -= is_started;
    return is_started;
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
    bool is_started = server_defer(call, release_reply, reply);
    for (uint32_t first = 0; is_started && first < count; first += request->choices_per_prompt) {
        is_started = start_choice(reply, first);
    }
    return is_started ? reply : NULL;
}

static bool has_begun(const server_choice *choice) {
    return choice->result.generated_tokens > 0 || choice->result.finish != QUERN_FINISH_NONE;
}

static bool refresh_choice(const server_request *request, server_choice *choice) {
    quern_result result = server_job_result(request->model, &choice->job);
    if (result.finish == QUERN_FINISH_ERROR) {
        quern_error error;
        (void)quern_request_get_result(choice->job.request, &result, sizeof result, &error);
        return server_fail_from(request->call, &error);
    }
    if (choice->job.scores && server_scores_have_failed(choice->job.scores)) {
        return server_out_of_memory(request->call);
    }
    choice->result = result;
    return true;
}

// A prompt's further choices start once its first has computed it, and so find it in the cache.
static bool refresh(server_reply *reply) {
    bool is_well = true;
    for (uint32_t i = 0; is_well && i < reply->choice_count; i++) {
        if (reply->choices[i].job.request) {
            is_well = refresh_choice(reply->request, &reply->choices[i]);
        } else if (has_begun(&reply->choices[i - i % reply->request->choices_per_prompt])) {
            is_well = start_choice(reply, i);
        }
    }
    return is_well;
}

static bool has_finished(const server_reply *reply) {
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        if (reply->choices[i].result.finish == QUERN_FINISH_NONE) {
            return false;
        }
    }
    return true;
}

bool server_reply_wait(server_reply *reply) {
    while (!has_finished(reply)) {
        if (server_wait(reply->request->call, -1) == SERVER_LEFT || !refresh(reply)) {
            return false;
        }
    }
    return true;
}

// ---- Events ---------------------------------------------------------------------------------------------------------

static void emit(const server_reply *reply, server_event event, server_text *out) {
    reply->write(reply->writer_state, &event, out);
}

// Emits what `text` has past `*sent`, if anything.
static void emit_rest(const server_reply *reply, server_event event, const char *text, size_t size, size_t *sent,
                      server_text *out) {
    if (size > *sent) {
        event.text = text + *sent;
        event.size = size - *sent;
        *sent = size;
        emit(reply, event, out);
    }
}

static void emit_arguments(const server_reply *reply, uint32_t index, server_text *out) {
    server_choice *choice = &reply->choices[index];
    server_event event = {SERVER_EVENT_ARGUMENTS, index, .call_index = choice->sent_calls - 1};
    quern_tool_call call = server_reply_tool_call(choice, event.call_index);
    emit_rest(reply, event, call.arguments, call.arguments_size, &choice->sent_arguments, out);
}

static void emit_progress(const server_reply *reply, uint32_t index, server_text *out) {
    server_choice *choice = &reply->choices[index];
    const quern_result *result = &choice->result;
    if (choice->sent_calls > 0) {
        emit_arguments(reply, index, out);
    }
    emit_rest(reply, (server_event){SERVER_EVENT_REASONING, .choice = index}, result->reasoning, result->reasoning_size,
              &choice->sent_reasoning, out);
    emit_rest(reply, (server_event){SERVER_EVENT_TEXT, .choice = index}, result->text, result->text_size,
              &choice->sent_text, out);

    while (choice->sent_calls < result->tool_call_count) {
        const char *name = server_reply_tool_call(choice, choice->sent_calls).name;
        emit(reply, (server_event){SERVER_EVENT_CALL, index, choice->sent_calls, name, strlen(name)}, out);
        choice->sent_calls++;
        choice->sent_arguments = 0;
        emit_arguments(reply, index, out);
    }

    if (result->finish != QUERN_FINISH_NONE) {
        choice->has_sent_finish = true;
        emit(reply, (server_event){SERVER_EVENT_FINISH, .choice = index}, out);
    }
}

// Returns false once it has emitted the end.
static bool emit_news(const server_reply *reply, server_text *out) {
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        if (!reply->choices[i].has_sent_finish) {
            emit_progress(reply, i, out);
        }
    }
    if (!has_finished(reply)) {
        return true;
    }
    emit(reply, (server_event){.kind = SERVER_EVENT_END}, out);
    return false;
}

// Tokens may come and yet give no event, as while text is held back. So the silence is timed, and not each wait.
static bool produce(void *state, server_text *out) {
    server_reply *reply = state;
    server_call *call = reply->request->call;
    double ping_time = server_seconds() + server_ping_seconds(call);
    while (out->size == 0 && !out->has_failed) {
        double silence = ping_time - server_seconds();
        server_waking waking = silence > 0 ? server_wait(call, silence) : SERVER_TIMED_OUT;
        if (waking == SERVER_LEFT) {
            return false;
        }
        if (waking == SERVER_TIMED_OUT) {
            server_write_ping(call, out);
        } else if (!refresh(reply)) {
            emit(reply, (server_event){.kind = SERVER_EVENT_ERROR}, out);
            return false;
        } else if (!emit_news(reply, out)) {
            return false;
        }
    }
    return true;
}

bool server_reply_stream(server_reply *reply, server_event_writer *write, void *state) {
    server_call *call = reply->request->call;
    if (server_wait(call, server_ping_seconds(call)) == SERVER_LEFT || !refresh(reply)) {
        return false;
    }

    reply->write = write;
    reply->writer_state = state;
    emit(reply, (server_event){.kind = SERVER_EVENT_START}, &call->out);
    return server_send_stream(call, emit_news(reply, &call->out) ? produce : NULL, reply);
}

// ---- Results --------------------------------------------------------------------------------------------------------

quern_tool_call server_reply_tool_call(const server_choice *choice, uint32_t index) {
    quern_tool_call call = {.name = "", .arguments = ""};
    (void)quern_request_get_tool_call(choice->job.request, index, &call, sizeof call);
    return call;
}

bool server_reply_ends_in_calls(const server_choice *choice) {
    return choice->result.tool_call_count > 0 && choice->result.finish != QUERN_FINISH_LENGTH;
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
