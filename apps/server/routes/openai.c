// The frame of a chat or text completion, whole or in chunks.
#include "server/routes/openai.h"

server_completion *server_completion_start(const server_request *request, const char *id_prefix, const char *object) {
    server_reply *reply = request ? server_reply_start(request) : NULL;
    server_completion *completion =
        reply ? server_alloc(request->call, 1, sizeof *completion + reply->choice_count * sizeof *completion->progress)
              : NULL;
    if (completion) {
        completion->reply = reply;
        completion->id = server_make_id(id_prefix);
        completion->object = object;
    }
    return completion;
}

void server_completion_open(const server_completion *completion, server_text *out) {
    const server_reply *reply = completion->reply;
    server_write(out, "{'id':%s,'object':%s,'created':%lld,'model':%s,'choices':[", completion->id.text,
                 completion->object, (long long)reply->created, reply->request->model->name);
}

void server_completion_close(const server_completion *completion, server_text *out) {
    server_usage usage = server_reply_usage(completion->reply);
    server_write(out, "],'usage':{'prompt_tokens':%u,'completion_tokens':%u,'total_tokens':%u,", usage.prompt_tokens,
                 usage.generated_tokens, usage.prompt_tokens + usage.generated_tokens);
    server_write(out, "'prompt_tokens_details':{'cached_tokens':%u},", usage.cached_tokens);
    server_write(out, "'completion_tokens_details':{'reasoning_tokens':%u}},", usage.reasoning_tokens);
    server_write_timings(out, completion->reply);
    server_write(out, "}");
}

void server_completion_open_chunk(const server_completion *completion, server_text *out) {
    server_append_string(out, "data: ");
    server_completion_open(completion, out);
}

// As in llama-server, the last chunk has the timings, whichever that is.
void server_completion_close_chunk(const server_completion *completion, const server_event *event, server_text *out) {
    const server_reply *reply = completion->reply;
    bool is_last = event->kind == SERVER_EVENT_FINISH && !reply->request->streams_usage;
    for (uint32_t i = 0; is_last && i < reply->choice_count; i++) {
        is_last = reply->choices[i].has_sent_finish;
    }

    server_write(out, "]");
    if (is_last) {
        server_write(out, ",");
        server_write_timings(out, reply);
    }
    server_write(out, "}\n\n");
}

void server_completion_end_stream(const server_completion *completion, const server_event *event, server_text *out) {
    const server_request *request = completion->reply->request;
    if (event->kind == SERVER_EVENT_ERROR) {
        server_append_string(out, "data: ");
        server_write_error(out, &request->call->failure);
        server_append_string(out, "\n\n");
    } else if (request->streams_usage) {
        server_completion_open_chunk(completion, out);
        server_completion_close(completion, out);
        server_append_string(out, "\n\n");
    }
    server_append_string(out, "data: [DONE]\n\n");
}

const char *server_finish_reason(const server_choice *choice) {
    return server_reply_is_cut(choice) ? "length" : choice->result.tool_call_count > 0 ? "tool_calls" : "stop";
}

char *server_token_bytes(const server_model *model, int32_t token, size_t *size, server_text *out) {
    char *bytes = NULL;
    uint32_t flags = QUERN_DETOKENIZE_SPECIAL | QUERN_DETOKENIZE_BYTES;
    out->has_failed |= quern_detokenize(model->options.model, &token, 1, flags, &bytes, size, NULL) != QUERN_OK;
    return bytes;
}
