// POST /tokenize and /detokenize, as llama-server has them.
#include "server/fields.h"
#include "server/routes.h"
#include "server/routes/openai.h"

static const server_model *find_model(server_call *call) {
    const char *name = NULL;
    return server_get_string(call, call->json, "model", &name) ? server_find_model(call, name, false) : NULL;
}

// A piece that is part of a character is an array of its bytes.
static void write_piece(const server_model *model, int32_t token, server_text *out) {
    size_t size = 0;
    char *bytes = server_token_bytes(model, token, &size, out);
    server_write(out, "{'id':%d,'piece':", token);
    (server_is_utf8(bytes, size) ? server_quote : server_write_bytes)(out, bytes, size);
    server_write(out, "}");
    quern_free(bytes);
}

bool server_tokenize(server_call *call) {
    const server_model *model = find_model(call);
    bool adds_special = false;
    bool parses_special = true;
    bool has_pieces = false;
    if (!model || !server_get_bool(call, call->json, "add_special", &adds_special) ||
        !server_get_bool(call, call->json, "parse_special", &parses_special) ||
        !server_get_bool(call, call->json, "with_pieces", &has_pieces)) {
        return false;
    }

    uint32_t flags =
        (adds_special ? 0 : QUERN_TOKENIZE_NO_BOS) | (parses_special ? 0 : QUERN_TOKENIZE_NO_PARSE_SPECIAL);
    server_prompt prompt;
    if (!server_read_tokens(call, model, server_member(call->json, "content"), "content", flags, &prompt)) {
        return false;
    }

    server_write(&call->out, "{'tokens':[");
    for (size_t i = 0; i < prompt.token_count && !call->out.has_failed; i++) {
        server_separate(&call->out);
        if (has_pieces) {
            write_piece(model, prompt.tokens[i], &call->out);
        } else {
            server_write(&call->out, "%d", prompt.tokens[i]);
        }
    }
    server_write(&call->out, "]}");
    return server_send_json(call);
}

bool server_detokenize(server_call *call) {
    const server_model *model = find_model(call);
    server_prompt prompt;
    if (!model || !server_read_tokens(call, model, server_member(call->json, "tokens"), "tokens", QUERN_TOKENIZE_NO_BOS,
                                      &prompt)) {
        return false;
    }

    quern_error error;
    char *text = NULL;
    size_t size = 0;
    if (quern_detokenize(model->options.model, prompt.tokens, prompt.token_count, QUERN_DETOKENIZE_SPECIAL, &text,
                         &size, &error) != QUERN_OK) {
        return server_fail_from(call, &error);
    }
    server_write(&call->out, "{'content':");
    server_quote(&call->out, text, size);
    server_write(&call->out, "}");
    quern_free(text);
    return server_send_json(call);
}
