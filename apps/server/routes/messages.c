// POST /v1/messages and /v1/messages/count_tokens: the reply, whole and as events, and Anthropic's errors.
#include "server/routes/messages.h"

#include "server/fields.h"
#include "server/routes.h"
#include "server/routes/blocks.h"

static const struct {
    const char *delta_type;
    const char *delta_key;
} kinds[] = {
    [SERVER_BLOCK_REASONING] = {"thinking_delta", "thinking"},
    [SERVER_BLOCK_TEXT] = {"text_delta", "text"},
    [SERVER_BLOCK_CALL] = {"input_json_delta", "partial_json"},
};

// ---- Errors ---------------------------------------------------------------------------------------------------------

void server_write_anthropic_error(server_text *out, const server_failure *failure) {
    static const struct {
        unsigned status;
        const char *type;
    } types[] = {
        {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
        {413, "request_too_large"},    {500, "api_error"},        {503, "overloaded_error"},
    };

    const char *type = "invalid_request_error";
    for (size_t i = 0; i < APP_COUNT(types); i++) {
        type = types[i].status == failure->status ? types[i].type : type;
    }
    server_write(out, "{'type':'error','error':{'type':%s,'message':%s,'code':%s}}", type, failure->message,
                 failure->code);
}

// Agents for this API know an overflow by Anthropic's words for it.
static void reword_overflow(server_call *call) {
    server_failure first = call->failure;
    if (first.prompt_tokens > 0) {
        server_failure_set(call, first.status, first.code, NULL, "prompt is too long: %zu tokens > %u maximum: %s",
                           first.prompt_tokens, first.context - 1, first.message);
    }
}

// ---- The message ----------------------------------------------------------------------------------------------------

// It must be an object, which arguments that were cut short are not. Parsing mends what a strict client would refuse,
// and what passes the parser's limits goes as it is.
static void write_input(const server_blocks *blocks, const server_block *block, server_text *out) {
    if (block->size == 0 || block->is_cut) {
        server_write(out, "{}");
        return;
    }

    server_call *call = blocks->reply->request->call;
    server_failure kept = call->failure;
    json_object *input = NULL;
    if (server_parse_json(call, "the arguments", block->text, block->size, &input)) {
        server_write_json(out, input);
    } else {
        server_append(out, block->text, block->size);
    }
    call->failure = kept;
}

// A signature proves nothing here, but clients drop a thought that has none.
static void write_block(const server_blocks *blocks, const server_block *block, server_text *out) {
    if (block->kind == SERVER_BLOCK_REASONING) {
        server_write(out, "{'type':'thinking','thinking':%.*s,'signature':%s}", (int)block->size, block->text,
                     block->is_closed ? block->id.text : "");
    } else if (block->kind == SERVER_BLOCK_TEXT) {
        server_write(out, "{'type':'text','text':%.*s}", (int)block->size, block->text);
    } else {
        server_print(out, "{\"type\":\"tool_use\",\"id\":\"toolu_%s\",", block->id.text);
        server_write(out, "'name':%s,'input':", block->name);
        write_input(blocks, block, out);
        server_write(out, "}");
    }
}

static void write_stop(const server_blocks *blocks, server_text *out) {
    const quern_request_options *options = &blocks->reply->request->options;
    const quern_result *result = &blocks->choice->result;
    const char *reason = "end_turn";
    const char *sequence = NULL;
    if (result->finish == QUERN_FINISH_LENGTH) {
        bool is_at_limit = options->max_tokens >= 0 && result->generated_tokens >= (uint32_t)options->max_tokens;
        reason = is_at_limit ? "max_tokens" : "model_context_window_exceeded";
    } else if (server_reply_is_cut(blocks->choice)) {
        reason = "max_tokens";
    } else if (result->tool_call_count > 0) {
        reason = "tool_use";
    } else if (result->finish == QUERN_FINISH_STOP_STRING) {
        reason = "stop_sequence";
        sequence = options->stop_strings[result->stop_index];
    }
    server_write(out, "'stop_reason':%s,'stop_sequence':%s", reason, sequence);
}

// Here `input_tokens` leaves out those that were cached.
static void write_usage(const server_blocks *blocks, server_text *out) {
    server_usage usage = server_reply_usage(blocks->reply);
    server_write(out, ",'usage':{'input_tokens':%u,'cache_read_input_tokens':%u,'cache_creation_input_tokens':0,",
                 usage.prompt_tokens - usage.cached_tokens, usage.cached_tokens);
    server_write(out, "'output_tokens':%u,'output_tokens_details':{'thinking_tokens':%u}}", usage.generated_tokens,
                 usage.reasoning_tokens);
}

static void open_message(const server_blocks *blocks, server_text *out) {
    server_print(out, "{\"id\":\"msg_%s\"", blocks->id.text);
    server_write(out, ",'type':'message','role':'assistant','model':%s,'content':[",
                 blocks->reply->request->model->name);
    for (uint32_t i = 0; i < blocks->count; i++) {
        server_separate(out);
        write_block(blocks, &blocks->items[i], out);
    }
    server_write(out, "],");
}

static void write_whole(server_blocks *blocks, server_text *out) {
    open_message(blocks, out);
    write_stop(blocks, out);
    write_usage(blocks, out);
    server_write(out, ",");
    server_write_timings(out, blocks->reply);
    server_write(out, "}");
}

// ---- Events ---------------------------------------------------------------------------------------------------------

static void start(server_blocks *blocks, server_text *out) {
    server_open_event(out, "message_start");
    server_write(out, ",'message':");
    open_message(blocks, out);
    server_write(out, "'stop_reason':null,'stop_sequence':null");
    write_usage(blocks, out);
    server_write(out, "}");
    server_close_event(out);
}

static void open_block(server_blocks *blocks, const server_block *block, server_text *out) {
    server_open_event(out, "content_block_start");
    server_write(out, ",'index':%u,'content_block':", block->index);
    write_block(blocks, block, out);
    server_close_event(out);
}

static void grow_block(server_blocks *blocks, const server_block *block, const server_event *piece, server_text *out) {
    (void)blocks;
    server_open_event(out, "content_block_delta");
    server_write(out, ",'index':%u,'delta':{'type':%s,%s:%.*s}", block->index, kinds[block->kind].delta_type,
                 kinds[block->kind].delta_key, (int)piece->size, piece->text);
    server_close_event(out);
}

static void close_block(server_blocks *blocks, const server_block *block, server_text *out) {
    (void)blocks;
    if (block->kind == SERVER_BLOCK_REASONING) {
        server_open_event(out, "content_block_delta");
        server_write(out, ",'index':%u,'delta':{'type':'signature_delta','signature':%s}", block->index,
                     block->id.text);
        server_close_event(out);
    }
    server_open_event(out, "content_block_stop");
    server_write(out, ",'index':%u", block->index);
    server_close_event(out);
}

static void end(server_blocks *blocks, server_text *out) {
    const server_failure *failure = &blocks->reply->request->call->failure;
    if (failure->status) {
        server_append_string(out, "event: error\ndata: ");
        server_write_anthropic_error(out, failure);
        server_append_string(out, "\n\n");
        return;
    }

    server_open_event(out, "message_delta");
    server_write(out, ",'delta':{");
    write_stop(blocks, out);
    server_write(out, "}");
    write_usage(blocks, out);
    server_write(out, ",");
    server_write_timings(out, blocks->reply);
    server_close_event(out);

    server_open_event(out, "message_stop");
    server_close_event(out);
}

// ---- The routes -----------------------------------------------------------------------------------------------------

bool server_messages(server_call *call) {
    static const server_block_writer writer = {start, open_block, grow_block, close_block, end, write_whole};
    const server_request *request = server_read_messages_request(call);
    bool is_answered = request && server_answer_in_blocks(request, &writer);
    if (!is_answered) {
        reword_overflow(call);
    }
    return is_answered;
}

bool server_count_message_tokens(server_call *call) {
    const server_request *request = server_read_messages_request(call);
    size_t count = 0;
    if (!request || !server_count_tokens(request, &count)) {
        return false;
    }
    server_write(&call->out, "{'input_tokens':%zu}", count);
    return server_send_json(call);
}
