// Gathers a reply's events into blocks.
#include "server/routes/blocks.h"

void server_open_event(server_text *out, const char *name) {
    server_print(out, "event: %s\n", name);
    server_write(out, "data: {'type':%s", name);
}

void server_close_event(server_text *out) {
    server_append_string(out, "}\n\n");
}

static server_block *last_of(server_blocks *self) {
    return self->count > 0 ? &self->items[self->count - 1] : NULL;
}

// For a block that is closed.
static bool is_cut(const server_blocks *self, const server_block *block, bool is_last) {
    return block->kind == SERVER_BLOCK_CALL ? !server_reply_tool_call(self->choice, block->call_index).is_complete
                                            : is_last && self->choice->result.finish == QUERN_FINISH_LENGTH;
}

// If memory runs out, `out` fails.
static server_block *add_block(server_blocks *self, server_block block, server_text *out) {
    block.index = self->count;
    block.id = server_make_id("");
    server_append(&self->storage, &block, sizeof block);
    out->has_failed |= self->storage.has_failed;
    self->items = (void *)self->storage.data;
    self->count = (uint32_t)(self->storage.size / sizeof block);
    return last_of(self);
}

// ---- Streamed -------------------------------------------------------------------------------------------------------

static void close_block(server_blocks *self, bool is_last, server_text *out) {
    server_block *block = last_of(self);
    if (block) {
        block->is_closed = true;
        block->is_cut = is_cut(self, block, is_last);
        self->writer->close(self, block, out);
    }
}

static void open_block(server_blocks *self, server_block_kind kind, uint32_t call_index, server_text *out) {
    close_block(self, false, out);
    const char *name = kind == SERVER_BLOCK_CALL ? server_reply_tool_call(self->choice, call_index).name : NULL;
    server_block *block =
        add_block(self, (server_block){kind, .call_index = call_index, .name = name, .text = ""}, out);
    if (block) {
        self->writer->open(self, block, out);
    }
}

// A piece lies in the engine's copy of the reply, just after the earlier pieces of its kind.
static void grow_block(server_blocks *self, server_block_kind kind, const server_event *piece, server_text *out) {
    if (kind != SERVER_BLOCK_CALL && (self->count == 0 || last_of(self)->kind != kind)) {
        open_block(self, kind, 0, out);
    }
    server_block *block = last_of(self);
    if (block && !out->has_failed) {
        block->text = piece->text - block->size;
        block->size += piece->size;
        self->writer->grow(self, block, piece, out);
    }
}

static void take_event(void *state, const server_event *event, server_text *out) {
    server_blocks *self = state;
    switch (event->kind) {
    case SERVER_EVENT_START:
        self->writer->start(self, out);
        break;
    case SERVER_EVENT_REASONING:
        grow_block(self, SERVER_BLOCK_REASONING, event, out);
        break;
    case SERVER_EVENT_TEXT:
        grow_block(self, SERVER_BLOCK_TEXT, event, out);
        break;
    case SERVER_EVENT_CALL:
        open_block(self, SERVER_BLOCK_CALL, event->call_index, out);
        break;
    case SERVER_EVENT_ARGUMENTS:
        grow_block(self, SERVER_BLOCK_CALL, event, out);
        break;
    case SERVER_EVENT_FINISH:
        close_block(self, true, out);
        break;
    case SERVER_EVENT_END:
    case SERVER_EVENT_ERROR:
        self->writer->end(self, out);
        break;
    }
}

// ---- Whole ----------------------------------------------------------------------------------------------------------

static void add_whole(server_blocks *self, server_block block, server_text *out) {
    block.is_closed = true;
    if (block.name || block.size > 0) {
        add_block(self, block, out);
    }
}

static void gather(server_blocks *self, server_text *out) {
    const quern_result *result = &self->choice->result;
    add_whole(self, (server_block){SERVER_BLOCK_REASONING, .text = result->reasoning, .size = result->reasoning_size},
              out);
    add_whole(self, (server_block){SERVER_BLOCK_TEXT, .text = result->text, .size = result->text_size}, out);
    for (uint32_t i = 0; i < result->tool_call_count; i++) {
        quern_tool_call call = server_reply_tool_call(self->choice, i);
        server_block block = {SERVER_BLOCK_CALL, .call_index = i, .name = call.name, .text = call.arguments,
                              .size = call.arguments_size};
        add_whole(self, block, out);
    }
    for (uint32_t i = 0; i < self->count; i++) {
        self->items[i].is_cut = is_cut(self, &self->items[i], i + 1 == self->count);
    }
}

static void release(void *object) {
    server_blocks *self = object;
    server_text_release(&self->storage);
}

bool server_answer_in_blocks(const server_request *request, const server_block_writer *writer) {
    server_call *call = request->call;
    server_reply *reply = server_reply_start(request);
    server_blocks *self = reply ? server_alloc(call, 1, sizeof *self) : NULL;
    if (!self || !server_defer(call, release, self)) {
        return false;
    }
    *self = (server_blocks){reply, reply->choices, server_make_id(""), .writer = writer};
    if (request->is_streamed) {
        return server_reply_stream(reply, take_event, self);
    }

    if (!server_reply_wait(reply)) {
        return false;
    }
    gather(self, &call->out);
    writer->whole(self, &call->out);
    return server_send_json(call);
}
