// What a caller does with a request once it is submitted.
#include "base/alloc.h"
#include "base/os.h"
#include "engine/boundary.h"
#include "engine/scheduler/queue.h"

bool quern_request_poll(quern_request *request, quern_piece *piece, size_t size) {
    pthread_mutex_lock(&request->engine->lock);
    quern_piece ours = {
        .text = request->reply.text + request->polled_text,
        .text_size = request->reply.settled - request->polled_text,
        .tokens = request->tokens + request->polled_tokens,
        .token_count = request->length - request->polled_tokens,
        .reasoning = qn_reply_reasoning(&request->reply) + request->polled_reasoning,
        .reasoning_size = request->reply.reasoning_settled - request->polled_reasoning,
    };
    request->polled_reasoning = request->reply.reasoning_settled;
    request->polled_text = request->reply.settled;
    request->polled_tokens = request->length;
    pthread_mutex_unlock(&request->engine->lock);

    qn_export_struct(piece, size, &ours, sizeof ours);
    return ours.text_size > 0 || ours.reasoning_size > 0 || ours.token_count > 0;
}

quern_status quern_request_get_result(quern_request *request, quern_result *result, size_t size, quern_error *error) {
    pthread_mutex_lock(&request->engine->lock);
    quern_result ours = {
        .finish = request->finish,
        .stop_index = request->reply.stop_index,
        .text = request->reply.text,
        .text_size = request->reply.settled,
        .seed = request->rules.sampling.seed,
        .prompt_tokens = request->prompt_length,
        .cached_tokens = request->cached_length,
        .processed_tokens = request->processed,
        .generated_tokens = request->length - request->prompt_length,
        .reasoning = qn_reply_reasoning(&request->reply),
        .reasoning_size = request->reply.reasoning_settled,
        .reasoning_tokens = request->reply.reasoning_tokens,
    };
    qn_reply_calls(&request->reply, &ours.tool_call_count);
    if (request->prompt_end_time > 0) {
        ours.first_token_ms = qn_milliseconds(request->prompt_end_time - request->submit_time);
        ours.prompt_ms = qn_milliseconds(request->prompt_end_time - request->prompt_start_time);
        ours.generation_ms = qn_milliseconds(request->last_token_time - request->prompt_end_time);
    }
    pthread_mutex_unlock(&request->engine->lock);

    qn_export_struct(result, size, &ours, sizeof ours);
    return qn_report(ours.finish != QUERN_FINISH_ERROR, &request->error, error);
}

bool quern_request_get_tool_call(quern_request *request, size_t index, quern_tool_call *call, size_t size) {
    pthread_mutex_lock(&request->engine->lock);
    uint32_t count = 0;
    const quern_tool_call *calls = qn_reply_calls(&request->reply, &count);
    if (index < count) {
        qn_export_struct(call, size, &calls[index], sizeof *calls);
    }
    pthread_mutex_unlock(&request->engine->lock);
    return index < count;
}

void quern_request_release(quern_request *request) {
    if (!request) {
        return;
    }

    quern_engine *engine = request->engine;
    pthread_mutex_lock(&engine->lock);
    if (request->step_rows > 0) {
        quern_request_cancel(request);
        request->released = true;
    } else {
        if (request->finish == QUERN_FINISH_NONE) {
            qn_request_finish(request, QUERN_FINISH_CANCELLED);
        }
        qn_request_discard(request);
    }
    pthread_mutex_unlock(&engine->lock);
}

quern_status quern_generate(quern_engine *engine, const quern_request_options *options, char **text,
                            quern_error *error) {
    *text = NULL;
    quern_request *request = NULL;
    quern_status status = quern_engine_submit(engine, options, &request, error);

    quern_result result = {0};
    while (status == QUERN_OK && result.finish == QUERN_FINISH_NONE) {
        quern_engine_step(engine);
        status = quern_request_get_result(request, &result, sizeof result, error);
    }

    if (status == QUERN_OK) {
        *text = qn_copy_text(result.text, result.text_size, error);
        status = *text ? QUERN_OK : QUERN_ERROR_MEMORY;
    }
    quern_request_release(request);
    return status;
}
