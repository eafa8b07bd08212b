// The common request. Every route that generates text reads one from JSON in the shape of OpenAI's chat or text
// completions, with llama-server's further fields; a route for another API translates to that shape first.
#ifndef SERVER_REQUEST_H
#define SERVER_REQUEST_H

#include "server/model.h"

enum {
    SERVER_MOST_CHOICES = 256, // prompts times `n`
    SERVER_MOST_BIASES = 1 << 18,
    SERVER_MOST_STOP_BYTES = 64 << 10, // of all stop strings
    SERVER_MOST_SCORES = 1 << 23,      // choices times tokens times (1 + top_count)
};

typedef struct server_prompt {
    const int32_t *tokens;
    size_t token_count;
    json_object *text; // NULL if it came as tokens
} server_prompt;

// All that it points to belongs to the call, or to the JSON that it was read from.
typedef struct server_request {
    server_call *call;
    server_model *model;
    quern_request_options options; // of a chat, all; of a text completion, all but the prompt
    quern_sampling sampling;

    const server_prompt *prompts; // NULL for a chat
    uint32_t prompt_count;        // 1 for a chat
    uint32_t choices_per_prompt;

    bool is_streamed;
    bool streams_usage;
    bool echoes;
    bool has_scores;
    uint32_t top_count; // of scores for each token
} server_request;

// The call owns the result, and `json` must last as long. NULL has failed the call.
server_request *server_read_chat(server_call *call, json_object *json);
server_request *server_read_completion(server_call *call, json_object *json);

// The tokens of a chat's prompt, whether or not they fit the context.
bool server_count_tokens(const server_request *request, size_t *count);

// Reads a string, or an array of token ids and strings, as tokens that the call owns. `flags` are quern_tokenize's.
bool server_read_tokens(server_call *call, const server_model *model, json_object *json, const char *name,
                        uint32_t flags, server_prompt *prompt);

// For the files that read each kind: the model, sampling, limits and format.
server_request *server_read_common(server_call *call, json_object *json);

#endif
