// Loading a tokenizer, and what it tells about its tokens.
#include "text/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "text/tokenizer/parts.h"

// Decoding undoes what the stages did to bytes and spaces.
static void study_stages(const qn_pipeline *pipeline, qn_spelling *spelling, bool *adds_leading_space) {
    for (size_t i = 0; i < pipeline->count; i++) {
        const qn_stage *stage = &pipeline->stages[i];
        bool is_mark = strcmp(stage->content, QN_SPACE_MARK) == 0;
        if (stage->settings.kind == QN_STAGE_BYTE_LEVEL) {
            *spelling = QN_SPELLING_BYTE_LEVEL;
        } else if (stage->settings.kind == QN_STAGE_REPLACE && is_mark) {
            *spelling = QN_SPELLING_SPACE_MARK;
        } else if (stage->settings.kind == QN_STAGE_PREPEND && (is_mark || strcmp(stage->content, " ") == 0)) {
            *adds_leading_space = true;
        }
    }
}

static bool list_end_tokens(qn_tokenizer *tokenizer, quern_error *error) {
    qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    if (tokenizer->roles[QN_TOKEN_EOS] != QN_NO_TOKEN) {
        vocabulary->entries[tokenizer->roles[QN_TOKEN_EOS]].flags |= QN_FLAG_END;
    }
    qn_flag_end_markers(vocabulary, tokenizer->roles[QN_TOKEN_EOS]);

    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        if (qn_tokenizer_is_end(tokenizer, id) && !qn_tokens_append(&tokenizer->end_tokens, id, error)) {
            return false;
        }
    }
    return true;
}

static bool finish(qn_tokenizer *tokenizer, const char *path, quern_error *error) {
    qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    qn_spelling spelling = QN_SPELLING_PLAIN;
    study_stages(&tokenizer->normalizer, &spelling, &tokenizer->adds_leading_space);
    study_stages(&tokenizer->pre_tokenizer, &spelling, &tokenizer->adds_leading_space);

    if (!list_end_tokens(tokenizer, error) || !qn_vocabulary_decode(vocabulary, spelling, error) ||
        !qn_added_tokens_gather(&tokenizer->raw_tokens, vocabulary, NULL, error) ||
        !qn_added_tokens_gather(&tokenizer->normalized_tokens, vocabulary, &tokenizer->normalizer, error)) {
        qn_error_prefix(error, "%s", path);
        return false;
    }
    qn_bpe_prepare(&tokenizer->bpe, vocabulary);
    return true;
}

static bool read_parts(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error) {
    switch (qn_model_file_format(file)) {
    case QN_FORMAT_GGUF:
        return qn_tokenizer_read_gguf(tokenizer, file, error);
    case QN_FORMAT_WHISPER_BIN:
        return qn_tokenizer_read_whisper_bin(tokenizer, file, error);
    default:
        return qn_tokenizer_read_json(tokenizer, file, error);
    }
}

qn_tokenizer *qn_tokenizer_load(const struct qn_model_file *file, quern_error *error) {
    qn_tokenizer *tokenizer = qn_alloc(1, sizeof *tokenizer, error);
    if (!tokenizer) {
        return NULL;
    }
    tokenizer->first_token = QN_NO_TOKEN;
    tokenizer->bpe.unknown = QN_NO_TOKEN;
    for (size_t role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        tokenizer->roles[role] = QN_NO_TOKEN;
    }

    if (!read_parts(tokenizer, file, error) || !finish(tokenizer, qn_model_file_path(file), error)) {
        qn_tokenizer_destroy(tokenizer);
        return NULL;
    }
    return tokenizer;
}

void qn_tokenizer_destroy(qn_tokenizer *tokenizer) {
    if (!tokenizer) {
        return;
    }
    qn_vocabulary_release(&tokenizer->vocabulary);
    qn_pipeline_release(&tokenizer->normalizer);
    qn_pipeline_release(&tokenizer->pre_tokenizer);
    qn_bpe_release(&tokenizer->bpe);
    qn_added_tokens_release(&tokenizer->raw_tokens);
    qn_added_tokens_release(&tokenizer->normalized_tokens);
    qn_tokens_release(&tokenizer->end_tokens);
    qn_free(tokenizer);
}

bool qn_tokens_append(qn_tokens *tokens, int32_t token, quern_error *error) {
    if (!qn_reserve(&tokens->ids, &tokens->capacity, tokens->count + 1, sizeof token, error)) {
        return false;
    }
    tokens->ids[tokens->count++] = token;
    return true;
}

void qn_tokens_release(qn_tokens *tokens) {
    qn_free(tokens->ids);
    *tokens = (qn_tokens){0};
}

uint32_t qn_tokenizer_size(const qn_tokenizer *tokenizer) {
    return tokenizer->vocabulary.count;
}

// NULL for an id outside the vocabulary.
static const qn_token_entry *entry_of(const qn_tokenizer *tokenizer, int32_t token) {
    return (uint32_t)token < tokenizer->vocabulary.count ? &tokenizer->vocabulary.entries[token] : NULL;
}

qn_span qn_tokenizer_text(const qn_tokenizer *tokenizer, int32_t token) {
    const qn_token_entry *entry = entry_of(tokenizer, token);
    return entry ? (qn_span){tokenizer->vocabulary.texts + entry->text, entry->text_size} : (qn_span){"", 0};
}

size_t qn_tokenizer_longest_text(const qn_tokenizer *tokenizer) {
    return tokenizer->vocabulary.longest_text;
}

bool qn_tokenizer_is_control(const qn_tokenizer *tokenizer, int32_t token) {
    const qn_token_entry *entry = entry_of(tokenizer, token);
    return entry && entry->kind == QN_KIND_CONTROL;
}

int32_t qn_tokenizer_find_added(const qn_tokenizer *tokenizer, const char *spelling) {
    int32_t token = qn_added_tokens_spelled(&tokenizer->raw_tokens, &tokenizer->vocabulary, spelling);
    return token != QN_NO_TOKEN
               ? token
               : qn_added_tokens_spelled(&tokenizer->normalized_tokens, &tokenizer->vocabulary, spelling);
}

bool qn_tokenizer_adds_leading_space(const qn_tokenizer *tokenizer) {
    return tokenizer->adds_leading_space;
}

int32_t qn_tokenizer_special(const qn_tokenizer *tokenizer, qn_token_role role) {
    return tokenizer->roles[role];
}

const char *qn_tokenizer_template_text(const qn_tokenizer *tokenizer, qn_token_role role) {
    int32_t token = tokenizer->roles[role];
    return token == QN_NO_TOKEN || tokenizer->is_null[role] ? NULL : qn_tokenizer_text(tokenizer, token).bytes;
}

uint32_t qn_tokenizer_base_size(const qn_tokenizer *tokenizer) {
    const qn_token_entry *entries = tokenizer->vocabulary.entries;
    uint32_t size = qn_tokenizer_size(tokenizer);
    while (size > 0 && (qn_token_is_added(&entries[size - 1]) || entries[size - 1].kind == QN_KIND_UNUSED)) {
        size--;
    }
    return size;
}

bool qn_tokenizer_adds_bos(const qn_tokenizer *tokenizer) {
    return tokenizer->first_token != QN_NO_TOKEN;
}

bool qn_tokenizer_is_end(const qn_tokenizer *tokenizer, int32_t token) {
    const qn_token_entry *entry = entry_of(tokenizer, token);
    return entry && (entry->flags & QN_FLAG_END);
}

const int32_t *qn_tokenizer_end_tokens(const qn_tokenizer *tokenizer, size_t *count) {
    *count = tokenizer->end_tokens.count;
    return tokenizer->end_tokens.ids;
}
