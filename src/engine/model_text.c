// The public functions that turn text into tokens and back, and conversations into text.
#include <string.h>

#include "base/checked.h"
#include "engine/boundary.h"
#include "engine/model.h"
#include "text/stream.h"

quern_status quern_tokenize(const quern_model *model, const char *text, size_t text_size, uint32_t flags,
                            int32_t **tokens, size_t *token_count, quern_error *error) {
    quern_error cause;
    qn_tokens list = {0};
    qn_encode_options options = {
        .add_bos = !(flags & QUERN_TOKENIZE_NO_BOS),
        .parse_special = !(flags & QUERN_TOKENIZE_NO_PARSE_SPECIAL),
    };

    qn_marked_text marked = {.text = text_size > 0 ? text : "", .size = text_size};
    bool encoded = qn_tokenizer_encode(model->tokenizer, marked, options, &list, &cause);
    if (!encoded) {
        qn_tokens_release(&list);
    }
    *tokens = list.ids;
    *token_count = list.count;
    return qn_report(encoded, &cause, error);
}

static size_t write_bytes(const qn_decoder *decoder, int32_t token, char *text) {
    qn_span part = qn_tokenizer_text(decoder->tokenizer, token);
    if (part.size == 0 || (!decoder->show_special && qn_tokenizer_is_control(decoder->tokenizer, token))) {
        return 0;
    }
    memcpy(text, part.bytes, part.size);
    return part.size;
}

static bool decode(const quern_model *model, const int32_t *tokens, size_t count, uint32_t flags, qn_bytes *text,
                   quern_error *error) {
    if (!qn_model_check_tokens(model, tokens, count, error)) {
        return false;
    }

    uint64_t size = 0;
    for (size_t at = 0; at < count; at++) {
        size += qn_tokenizer_text(model->tokenizer, tokens[at]).size;
    }
    if (!qn_bytes_reserve(text, qn_saturating_multiply(size, QN_STREAM_GROWTH), error)) {
        return false;
    }

    qn_decoder decoder = {
        .tokenizer = model->tokenizer,
        .show_special = flags & QUERN_DETOKENIZE_SPECIAL,
        .drop_space = qn_tokenizer_adds_leading_space(model->tokenizer),
    };
    for (size_t at = 0; at < count; at++) {
        char *end = text->data + text->size;
        text->size += flags & QUERN_DETOKENIZE_BYTES ? write_bytes(&decoder, tokens[at], end)
                                                     : qn_decoder_write(&decoder, tokens[at], end);
    }
    text->size += qn_stream_finish(&decoder.stream, text->data + text->size);
    text->data[text->size] = '\0';
    return true;
}

quern_status quern_detokenize(const quern_model *model, const int32_t *tokens, size_t token_count, uint32_t flags,
                              char **text, size_t *text_size, quern_error *error) {
    quern_error cause;
    qn_bytes bytes = {0};
    bool decoded = decode(model, tokens, token_count, flags, &bytes, &cause);
    qn_hand_over_text(decoded, &bytes, text, text_size);
    return qn_report(decoded, &cause, error);
}

static bool render(const quern_model *model, const char *source, const char *variables, qn_chat_prompt *prompt,
                   quern_error *error) {
    if (!model && !source) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "there is no template to render: give a model or a template");
    }

    qn_chat_template *parsed = source ? qn_model_parse_template(model, source, error) : NULL;
    const qn_chat_template *chat = source ? parsed : qn_model_template(model, error);
    bool rendered = chat && qn_chat_template_render_json(chat, variables, strlen(variables), prompt, error) &&
                    qn_bytes_reserve(&prompt->text, 0, error);
    qn_chat_template_destroy(parsed);
    return rendered;
}

quern_status quern_render_template(const quern_model *model, const char *source, const char *variables_json,
                                   char **text, size_t *text_size, quern_error *error) {
    quern_error cause;
    qn_chat_prompt prompt = {0};
    bool rendered = render(model, source, variables_json, &prompt, &cause);
    qn_bytes_release(&prompt.origins);
    qn_hand_over_text(rendered, &prompt.text, text, text_size);
    return qn_report(rendered, &cause, error);
}
