// A reply as the Responses and Messages APIs have it: a list of blocks, each of reasoning, text or one call. A block
// opens, grows and closes before the next one opens. An error leaves it open, or an agent might run half a call.
#ifndef SERVER_ROUTES_BLOCKS_H
#define SERVER_ROUTES_BLOCKS_H

#include "server/reply.h"

typedef enum server_block_kind {
    SERVER_BLOCK_REASONING,
    SERVER_BLOCK_TEXT,
    SERVER_BLOCK_CALL,
} server_block_kind;

// Its strings last as long as the call.
typedef struct server_block {
    server_block_kind kind;
    uint32_t index;
    server_id id; // with no prefix
    uint32_t call_index;
    const char *name; // of a call's tool
    const char *text; // so far, with no NUL after it. A call's is its arguments
    size_t size;
    bool is_closed;
    bool is_cut; // by a limit of tokens, or because the model left a call incomplete
} server_block;

typedef struct server_blocks server_blocks;

// How an API writes a reply. Only `whole` is called for one that is not streamed.
typedef struct server_block_writer {
    void (*start)(server_blocks *blocks, server_text *out);
    void (*open)(server_blocks *blocks, const server_block *block, server_text *out);
    void (*grow)(server_blocks *blocks, const server_block *block, const server_event *piece, server_text *out);
    void (*close)(server_blocks *blocks, const server_block *block, server_text *out);
    void (*end)(server_blocks *blocks, server_text *out); // after an error too: see call->failure
    void (*whole)(server_blocks *blocks, server_text *out);
} server_block_writer;

struct server_blocks {
    const server_reply *reply;
    const server_choice *choice; // its only one
    server_id id;                // of the reply, with no prefix
    server_block *items;         // [count]
    uint32_t count;
    uint32_t event_count; // for the writer to keep

    // For blocks.c.
    const server_block_writer *writer;
    server_text storage;
};

// Starts the request, and answers its call.
bool server_answer_in_blocks(const server_request *request, const server_block_writer *writer);

// Appends the start of a named event, up to the `type` in its data.
void server_open_event(server_text *out, const char *name);
void server_close_event(server_text *out);

#endif
