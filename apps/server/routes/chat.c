// POST /v1/chat/completions.
#include "server/routes.h"
#include "server/routes/openai.h"

// ---- Log-probabilities ----------------------------------------------------------------------------------------------

// Leaves the object open.
static void write_score(const server_model *model, server_score score, server_text *out) {
    size_t size = 0;
    char *bytes = server_token_bytes(model, score.token, &size, out);
    server_separate(out);
    server_write(out, "{'id':%d,'token':%.*s,'logprob':%g,'bytes':", score.token, (int)size, bytes,
                 (double)score.log_probability);
    server_write_bytes(out, bytes, size);
    quern_free(bytes);
}

// Those not yet written, less that of the token which ended the reply.
static void write_scores(server_completion *completion, uint32_t index, server_text *out) {
    const server_request *request = completion->reply->request;
    const server_choice *choice = &completion->reply->choices[index];
    size_t count = choice->result.generated_tokens - (choice->result.finish == QUERN_FINISH_END);
    size_t *next = &completion->progress[index].scores;
    if (!request->has_scores || (request->is_streamed && *next >= count)) {
        server_write(out, "'logprobs':null");
        return;
    }

    server_write(out, "'logprobs':{'content':[");
    for (; *next < count; ++*next) {
        const server_score *scores = server_reply_scores(completion->reply, index, *next);
        write_score(request->model, scores[0], out);
        server_write(out, ",'top_logprobs':[");
        for (uint32_t rank = 1; rank <= request->top_count; rank++) {
            write_score(request->model, scores[rank], out);
            server_write(out, "}");
        }
        server_write(out, "]}");
    }
    server_write(out, "],'refusal':null}");
}

// ---- Streamed -------------------------------------------------------------------------------------------------------

static void write_delta(const server_event *event, server_text *out) {
    int size = (int)event->size;
    switch (event->kind) {
    case SERVER_EVENT_START:
        server_write(out, "{'role':'assistant','content':''}");
        break;
    case SERVER_EVENT_REASONING:
        server_write(out, "{'reasoning_content':%.*s}", size, event->text);
        break;
    case SERVER_EVENT_TEXT:
        server_write(out, "{'content':%.*s}", size, event->text);
        break;
    case SERVER_EVENT_CALL:
        server_write(out, "{'tool_calls':[{'index':%u,'id':%s,'type':'function',", event->call_index,
                     server_make_id("call_").text);
        server_write(out, "'function':{'name':%.*s,'arguments':''}}]}", size, event->text);
        break;
    case SERVER_EVENT_ARGUMENTS:
        server_write(out, "{'tool_calls':[{'index':%u,'function':{'arguments':%.*s}}]}", event->call_index, size,
                     event->text);
        break;
    default:
        server_write(out, "{}");
    }
}

static void write_chunk(server_completion *completion, const server_event *event, server_text *out) {
    const server_choice *choice = &completion->reply->choices[event->choice];
    server_completion_open_chunk(completion, out);
    server_write(out, "{'index':%u,'delta':", event->choice);
    write_delta(event, out);
    server_write(out, ",'finish_reason':%s,", event->kind == SERVER_EVENT_FINISH ? server_finish_reason(choice) : NULL);
    if (event->kind == SERVER_EVENT_START) {
        server_write(out, "'logprobs':null");
    } else {
        write_scores(completion, event->choice, out);
    }
    server_write(out, "}");
    server_completion_close_chunk(completion, event, out);
}

static void write_event(void *state, const server_event *event, server_text *out) {
    server_completion *completion = state;
    if (event->kind == SERVER_EVENT_END || event->kind == SERVER_EVENT_ERROR) {
        server_completion_end_stream(completion, event, out);
    } else if (event->kind != SERVER_EVENT_START) {
        write_chunk(completion, event, out);
    } else {
        for (uint32_t i = 0; i < completion->reply->choice_count; i++) {
            write_chunk(completion, &(server_event){SERVER_EVENT_START, .choice = i}, out);
        }
    }
}

// ---- Whole ----------------------------------------------------------------------------------------------------------

static void write_message(const server_choice *choice, server_text *out) {
    const quern_result *result = &choice->result;
    bool has_only_calls = result->tool_call_count > 0 && result->text_size == 0;
    server_write(out, "{'role':'assistant','content':%.*s,'refusal':null", (int)result->text_size,
                 has_only_calls ? NULL : result->text);
    if (result->reasoning_size > 0) {
        server_write(out, ",'reasoning_content':%.*s", (int)result->reasoning_size, result->reasoning);
    }

    if (result->tool_call_count > 0) {
        server_write(out, ",'tool_calls':[");
        for (uint32_t i = 0; i < result->tool_call_count; i++) {
            quern_tool_call call = server_reply_tool_call(choice, i);
            server_separate(out);
            server_write(out, "{'id':%s,'type':'function','function':{'name':%s,'arguments':%.*s}}",
                         server_make_id("call_").text, call.name, (int)call.arguments_size, call.arguments);
        }
        server_write(out, "]");
    }
    server_write(out, "}");
}

static void write_whole(server_completion *completion, server_text *out) {
    server_completion_open(completion, out);
    for (uint32_t i = 0; i < completion->reply->choice_count; i++) {
        const server_choice *choice = &completion->reply->choices[i];
        server_separate(out);
        server_write(out, "{'index':%u,'message':", i);
        write_message(choice, out);
        server_write(out, ",'finish_reason':%s,", server_finish_reason(choice));
        write_scores(completion, i, out);
        server_write(out, "}");
    }
    server_completion_close(completion, out);
}

bool server_chat_completions(server_call *call) {
    const server_request *request = server_read_chat(call, call->json);
    bool is_streamed = request && request->is_streamed;
    server_completion *completion =
        server_completion_start(request, "chatcmpl-", is_streamed ? "chat.completion.chunk" : "chat.completion");
    if (!completion) {
        return false;
    }
    if (is_streamed) {
        return server_reply_stream(completion->reply, write_event, completion);
    }

    if (!server_reply_wait(completion->reply)) {
        return false;
    }
    write_whole(completion, &call->out);
    return server_send_json(call);
}
