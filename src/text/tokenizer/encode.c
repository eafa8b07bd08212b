// Text to ids, in the order of the tokenizers library: added tokens, the normalizer, the added tokens that are looked
// for in normalized text, the pre-tokenizer, then BPE on each word.
#include "base/utf8.h"
#include "text/tokenizer/parts.h"

enum {
    MAX_TEXT_SIZE = 1 << 28
};

typedef struct encoder {
    const qn_tokenizer *tokenizer;
    bool parse_special;
    qn_tokens *tokens;
    qn_pipeline_workspace normalizer;
    qn_pipeline_workspace pre_tokenizer;
    qn_bpe_workspace bpe;
} encoder;

// Writes the added tokens in a piece, and hands what lies between them to `encode_between`.
static bool encode_around(encoder *state, const qn_added_tokens *added, qn_piece piece, qn_piece_sink encode_between,
                          quern_error *error) {
    for (size_t at = 0; at < piece.text.size;) {
        qn_added_match match = qn_added_tokens_find(added, piece.text, at, state->parse_special);
        if (!encode_between(state, qn_piece_slice(piece, at, match.start), error) ||
            (match.token != QN_NO_TOKEN && !qn_tokens_append(state->tokens, match.token, error))) {
            return false;
        }
        at = match.end;
    }
    return true;
}

static bool encode_word(void *context, qn_piece word, quern_error *error) {
    encoder *state = context;
    return qn_bpe_encode(&state->tokenizer->bpe, &state->tokenizer->vocabulary, word.text.text, word.text.size,
                         &state->bpe, state->tokens, error);
}

static bool encode_words(void *context, qn_piece piece, quern_error *error) {
    encoder *state = context;
    piece.text.origins = NULL;
    return qn_pipeline_run(&state->tokenizer->pre_tokenizer, &state->pre_tokenizer, piece, encode_word, state, error);
}

static bool encode_normalized(void *context, qn_piece piece, quern_error *error) {
    encoder *state = context;
    return encode_around(state, &state->tokenizer->normalized_tokens, piece, encode_words, error);
}

static bool encode_raw(void *context, qn_piece piece, quern_error *error) {
    encoder *state = context;
    return qn_pipeline_run(&state->tokenizer->normalizer, &state->normalizer, piece, encode_normalized, state, error);
}

static bool check_text(qn_marked_text text, quern_error *error) {
    if (text.size > MAX_TEXT_SIZE) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "the text has %s bytes, and the tokenizer takes at most %s",
                       qn_grouped(text.size).text, qn_grouped(MAX_TEXT_SIZE).text);
    }

    size_t valid = qn_utf8_valid_length(text.text, text.size);
    if (valid < text.size) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "the text is not UTF-8: the byte %02X at offset %s does not begin a whole character",
                       (uint8_t)text.text[valid], qn_grouped(valid).text);
    }
    return true;
}

// Puts `token` at `start`, unless it is already there.
static bool begin_with(qn_tokens *tokens, size_t start, int32_t token, quern_error *error) {
    if (tokens->count > start && tokens->ids[start] == token) {
        return true;
    }
    if (!qn_tokens_append(tokens, token, error)) {
        return false;
    }
    memmove(tokens->ids + start + 1, tokens->ids + start, (tokens->count - 1 - start) * sizeof token);
    tokens->ids[start] = token;
    return true;
}

bool qn_tokenizer_encode(const qn_tokenizer *tokenizer, qn_marked_text text, qn_encode_options options,
                         qn_tokens *tokens, quern_error *error) {
    size_t start = tokens->count;
    bool add_bos = options.add_bos && qn_tokenizer_adds_bos(tokenizer);
    encoder state = {.tokenizer = tokenizer, .parse_special = options.parse_special, .tokens = tokens};

    bool ok = check_text(text, error) &&
              encode_around(&state, &tokenizer->raw_tokens, (qn_piece){text, true}, encode_raw, error) &&
              (!add_bos || begin_with(tokens, start, tokenizer->first_token, error));

    qn_pipeline_workspace_release(&state.normalizer);
    qn_pipeline_workspace_release(&state.pre_tokenizer);
    qn_bpe_workspace_release(&state.bpe);
    if (!ok) {
        tokens->count = start;
    }
    return ok;
}
