// POST /v1/responses: the reply, whole and as events.
#include "server/routes/responses.h"

#include <math.h>
#include <time.h>

#include "server/fields.h"
#include "server/routes.h"
#include "server/routes/blocks.h"

static const struct {
    const char *id_prefix;
    const char *delta_event;
    const char *done_event;
} kinds[] = {
    [SERVER_BLOCK_REASONING] = {"rs_", "response.reasoning_text.delta", "response.reasoning_text.done"},
    [SERVER_BLOCK_TEXT] = {"msg_", "response.output_text.delta", "response.output_text.done"},
    [SERVER_BLOCK_CALL] = {"fc_", "response.function_call_arguments.delta", "response.function_call_arguments.done"},
};

static json_object *asked(const server_blocks *blocks, const char *key) {
    return server_member(blocks->reply->request->call->json, key);
}

// ---- Items ----------------------------------------------------------------------------------------------------------

static void write_part(const server_block *block, server_text *out) {
    if (block->kind == SERVER_BLOCK_TEXT) {
        server_write(out, "{'type':'output_text','text':%.*s,'annotations':[],'logprobs':[]}", (int)block->size,
                     block->text);
    } else {
        server_write(out, "{'type':'reasoning_text','text':%.*s}", (int)block->size, block->text);
    }
}

static void write_call(const server_blocks *blocks, const server_block *block, server_text *out) {
    const char *name = block->name;
    const char *space = server_split_tool_name(asked(blocks, "tools"), &name);
    server_write(out, ",'name':%s,'arguments':%.*s", name, (int)block->size, block->text);
    if (space) {
        server_write(out, ",'namespace':%s", space);
    }
}

static void write_item(const server_blocks *blocks, const server_block *block, server_text *out) {
    const char *status = !block->is_closed ? "in_progress" : block->is_cut ? "incomplete" : "completed";
    server_print(out, "{\"id\":\"%s%s\",\"status\":\"%s\"", kinds[block->kind].id_prefix, block->id.text, status);
    if (block->kind == SERVER_BLOCK_CALL) {
        server_print(out, ",\"type\":\"function_call\",\"call_id\":\"call_%s\"", block->id.text);
        write_call(blocks, block, out);
        server_write(out, "}");
        return;
    }

    if (block->kind == SERVER_BLOCK_TEXT) {
        server_write(out, ",'type':'message','role':'assistant','content':[");
    } else {
        server_write(out, ",'type':'reasoning','summary':[],'content':[");
    }
    if (block->size > 0) {
        write_part(block, out);
    }
    server_write(out, "]}");
}

// ---- The response ---------------------------------------------------------------------------------------------------

// A function is repeated with the two members that a request may leave out and a response may not.
static void write_tool(json_object *tool, server_text *out) {
    server_separate(out);
    if (!server_has_type(tool, "function")) {
        server_write_json(out, tool);
        return;
    }
    static const char *const keys[] = {"name", "description", "parameters", "strict"};
    server_write(out, "{'type':'function'");
    for (size_t i = 0; i < APP_COUNT(keys); i++) {
        server_write(out, ",%s:", keys[i]);
        server_write_json(out, server_member(tool, keys[i]));
    }
    server_write(out, "}");
}

// As a person would write it: 0.8, and not the nearest float.
static double rounded(float value) {
    return round(fmax(value, 0) * 1e6) / 1e6;
}

static void write_settings(const server_blocks *blocks, server_text *out) {
    static const char *const repeated[][2] = {
        {"instructions", "null"},        {"max_output_tokens", "null"}, {"metadata", "{}"},
        {"parallel_tool_calls", "true"}, {"reasoning", "null"},         {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""},
    };
    for (size_t i = 0; i < APP_COUNT(repeated); i++) {
        server_write(out, ",%s:", repeated[i][0]);
        if (asked(blocks, repeated[i][0])) {
            server_write_json(out, asked(blocks, repeated[i][0]));
        } else {
            server_append_string(out, repeated[i][1]);
        }
    }

    const quern_sampling *sampling = &blocks->reply->request->sampling;
    server_write(out, ",'temperature':%g,'top_p':%g", rounded(sampling->temperature), rounded(sampling->top_p));
    server_write(out, ",'store':false,'previous_response_id':null,'truncation':'disabled','tools':[");
    for (size_t i = 0; i < server_length(asked(blocks, "tools")); i++) {
        write_tool(json_object_array_get_idx(asked(blocks, "tools"), i), out);
    }
    server_write(out, "]");
}

static void open_response(const server_blocks *blocks, const char *status, server_text *out) {
    server_print(out, "{\"id\":\"resp_%s\"", blocks->id.text);
    server_write(out, ",'object':'response','created_at':%lld,'model':%s,'status':%s,'output':[",
                 (long long)blocks->reply->created, blocks->reply->request->model->name, status);
    for (uint32_t i = 0; i < blocks->count; i++) {
        server_separate(out);
        write_item(blocks, &blocks->items[i], out);
    }
    server_write(out, "]");
    write_settings(blocks, out);
}

typedef struct ending {
    const char *status;
    const char *event;
    bool has_failed;
    bool is_cut;
} ending;

static ending ending_of(const server_blocks *blocks) {
    if (blocks->reply->request->call->failure.status) {
        return (ending){"failed", "response.failed", .has_failed = true};
    }
    if (server_reply_is_cut(blocks->choice)) {
        return (ending){"incomplete", "response.incomplete", .is_cut = true};
    }
    return (ending){"completed", .event = "response.completed"};
}

static void write_whole(server_blocks *blocks, server_text *out) {
    ending end = ending_of(blocks);
    open_response(blocks, end.status, out);
    if (end.has_failed) {
        server_write(out, ",'incomplete_details':null,'error':{'code':'server_error','message':%s}",
                     blocks->reply->request->call->failure.message);
    } else if (end.is_cut && blocks->choice->result.finish != QUERN_FINISH_LENGTH) {
        server_write(out, ",'incomplete_details':null,'error':null");
    } else if (end.is_cut) {
        server_write(out, ",'incomplete_details':{'reason':'max_output_tokens'},'error':null");
    } else {
        server_write(out, ",'incomplete_details':null,'error':null,'completed_at':%lld", (long long)time(NULL));
    }

    server_usage usage = server_reply_usage(blocks->reply);
    server_write(out, ",'usage':{'input_tokens':%u,'input_tokens_details':{'cached_tokens':%u,'cache_write_tokens':0},",
                 usage.prompt_tokens, usage.cached_tokens);
    server_write(out, "'output_tokens':%u,'output_tokens_details':{'reasoning_tokens':%u},'total_tokens':%u},",
                 usage.generated_tokens, usage.reasoning_tokens, usage.prompt_tokens + usage.generated_tokens);
    server_write_timings(out, blocks->reply);
    server_write(out, "}");
}

// ---- Events ---------------------------------------------------------------------------------------------------------

static void open_event(server_blocks *blocks, const char *name, server_text *out) {
    server_open_event(out, name);
    server_write(out, ",'sequence_number':%u", blocks->event_count++);
}

// For one about what is inside an item.
static void open_inner_event(server_blocks *blocks, const char *name, const server_block *block, server_text *out) {
    open_event(blocks, name, out);
    server_print(out, ",\"item_id\":\"%s%s\"", kinds[block->kind].id_prefix, block->id.text);
    server_write(out, ",'output_index':%u", block->index);
    if (block->kind != SERVER_BLOCK_CALL) {
        server_write(out, ",'content_index':0");
    }
}

static void send_item(server_blocks *blocks, const char *name, const server_block *block, server_text *out) {
    open_event(blocks, name, out);
    server_write(out, ",'output_index':%u,'item':", block->index);
    write_item(blocks, block, out);
    server_close_event(out);
}

static void send_part(server_blocks *blocks, const char *name, const server_block *block, server_text *out) {
    if (block->kind != SERVER_BLOCK_CALL) {
        open_inner_event(blocks, name, block, out);
        server_write(out, ",'part':");
        write_part(block, out);
        server_close_event(out);
    }
}

static void close_text_event(const server_block *block, server_text *out) {
    if (block->kind == SERVER_BLOCK_TEXT) {
        server_write(out, ",'logprobs':[]");
    }
    server_close_event(out);
}

static void start(server_blocks *blocks, server_text *out) {
    static const char *const names[] = {"response.created", "response.in_progress"};
    for (size_t i = 0; i < APP_COUNT(names); i++) {
        open_event(blocks, names[i], out);
        server_write(out, ",'response':");
        open_response(blocks, "in_progress", out);
        server_write(out, ",'incomplete_details':null,'error':null}");
        server_close_event(out);
    }
}

static void open_item(server_blocks *blocks, const server_block *block, server_text *out) {
    send_item(blocks, "response.output_item.added", block, out);
    send_part(blocks, "response.content_part.added", block, out);
}

static void grow_item(server_blocks *blocks, const server_block *block, const server_event *piece, server_text *out) {
    open_inner_event(blocks, kinds[block->kind].delta_event, block, out);
    server_write(out, ",'delta':%.*s", (int)piece->size, piece->text);
    close_text_event(block, out);
}

static void close_item(server_blocks *blocks, const server_block *block, server_text *out) {
    open_inner_event(blocks, kinds[block->kind].done_event, block, out);
    if (block->kind == SERVER_BLOCK_CALL) {
        write_call(blocks, block, out);
    } else {
        server_write(out, ",'text':%.*s", (int)block->size, block->text);
    }
    close_text_event(block, out);
    send_part(blocks, "response.content_part.done", block, out);
    send_item(blocks, "response.output_item.done", block, out);
}

static void end(server_blocks *blocks, server_text *out) {
    open_event(blocks, ending_of(blocks).event, out);
    server_write(out, ",'response':");
    write_whole(blocks, out);
    server_close_event(out);
}

bool server_responses(server_call *call) {
    static const server_block_writer writer = {start, open_item, grow_item, close_item, end, write_whole};
    const server_request *request = server_read_responses_request(call);
    return request && server_answer_in_blocks(request, &writer);
}
