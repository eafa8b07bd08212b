// A tokenizer from a tokenizer.json as GGUF metadata. read_gguf.c reads it back.
#include "base/alloc.h"
#include "base/checked.h"
#include "format/gguf_writer.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

enum {
    PLACEMENT_FLAGS = QN_FLAG_STRIP_LEFT | QN_FLAG_STRIP_RIGHT | QN_FLAG_SINGLE_WORD
};

static const int32_t types_by_kind[] = {
    [QN_KIND_NORMAL] = QN_GGUF_TOKEN_NORMAL,      [QN_KIND_CONTROL] = QN_GGUF_TOKEN_CONTROL,
    [QN_KIND_ADDED] = QN_GGUF_TOKEN_USER_DEFINED, [QN_KIND_UNUSED] = QN_GGUF_TOKEN_UNUSED,
    [QN_KIND_BYTE] = QN_GGUF_TOKEN_BYTE,
};

static qn_token_kind kind_of(const qn_vocabulary *vocabulary, uint32_t id) {
    return id < vocabulary->count ? (qn_token_kind)vocabulary->entries[id].kind : QN_KIND_UNUSED;
}

// Gemma's runs of space marks are added tokens, but a text has spaces, and only merges make them. llama.cpp would print
// the marks of a user-defined token.
static bool is_run_of_space_marks(qn_span spelling) {
    size_t at = 0;
    while (qn_is_space_mark(spelling.bytes, spelling.size, at)) {
        at += QN_SPACE_MARK_SIZE;
    }
    return at == spelling.size;
}

// Every row of the embedding table needs a token, and no two may be spelled alike.
static void put_tokens(const qn_tokenizer *tokenizer, uint32_t count, bool is_sentencepiece, qn_gguf_writer *writer) {
    const qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    qn_gguf_put_array(writer, "tokenizer.ggml.tokens", QN_METADATA_STRING, count);
    for (uint32_t id = 0; id < count; id++) {
        char padding[24];
        qn_span spelling = kind_of(vocabulary, id) == QN_KIND_UNUSED
                               ? (qn_span){padding, qn_print(padding, sizeof padding, "[PAD%u]", id)}
                               : qn_vocabulary_spelling(vocabulary, (int32_t)id);
        qn_gguf_append_string(writer, spelling.bytes, spelling.size);
    }

    qn_gguf_put_array(writer, "tokenizer.ggml.token_type", QN_METADATA_I32, count);
    for (uint32_t id = 0; id < count; id++) {
        qn_token_kind kind = kind_of(vocabulary, id);
        if (is_sentencepiece && kind == QN_KIND_ADDED &&
            is_run_of_space_marks(qn_vocabulary_spelling(vocabulary, (int32_t)id))) {
            kind = QN_KIND_NORMAL;
        }
        bool is_unknown = kind == QN_KIND_CONTROL && (int32_t)id == tokenizer->bpe.unknown;
        int32_t type = is_unknown ? QN_GGUF_TOKEN_UNKNOWN : types_by_kind[kind];
        qn_gguf_append(writer, &type, sizeof type);
    }
}

static bool put_byte_level(const qn_tokenizer *tokenizer, qn_gguf_writer *writer, quern_error *error) {
    const char *preset = qn_tokenizer_preset_name(tokenizer, error);
    if (!preset) {
        return false;
    }
    qn_gguf_put_string(writer, "tokenizer.ggml.model", "gpt2");
    qn_gguf_put_string(writer, "tokenizer.ggml.pre", preset);

    const qn_merges *merges = &tokenizer->bpe.merges;
    qn_gguf_put_array(writer, "tokenizer.ggml.merges", QN_METADATA_STRING, merges->count);
    for (size_t rank = 0; rank < merges->count; rank++) {
        qn_span left = qn_vocabulary_spelling(&tokenizer->vocabulary, merges->list[rank].left);
        qn_span right = qn_vocabulary_spelling(&tokenizer->vocabulary, merges->list[rank].right);
        uint64_t size = left.size + 1 + right.size;
        qn_gguf_append(writer, &size, sizeof size);
        qn_gguf_append(writer, left.bytes, left.size);
        qn_gguf_append(writer, " ", 1);
        qn_gguf_append(writer, right.bytes, right.size);
    }
    return true;
}

// Counts the stages that turn spaces into marks, and returns whether the others only put a mark before the text, or
// split at the spaces that are gone by then.
static bool only_marks_spaces(const qn_pipeline *pipeline, size_t *replacements) {
    bool only = true;
    for (size_t i = 0; i < pipeline->count; i++) {
        const qn_stage *stage = &pipeline->stages[i];
        bool gives_mark = strcmp(stage->content, QN_SPACE_MARK) == 0;
        bool replaces = gives_mark && stage->settings.kind == QN_STAGE_REPLACE && strcmp(stage->target, " ") == 0;
        bool is_idle = *replacements > 0 && stage->settings.kind == QN_STAGE_SPLIT && !stage->settings.invert &&
                       strcmp(stage->target, " ") == 0;
        *replacements += replaces;
        only = only && (replaces || is_idle || (gives_mark && stage->settings.kind == QN_STAGE_PREPEND));
    }
    return only;
}

// A token's score falls with the rank of the first merge that makes it.
static bool put_sentencepiece(const qn_tokenizer *tokenizer, uint32_t count, qn_gguf_writer *writer,
                              quern_error *error) {
    if (tokenizer->bpe.byte_tokens['\n'] == QN_NO_TOKEN || tokenizer->bpe.whole_words) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "GGUF has no place for a SentencePiece tokenizer that lacks byte_fallback or has ignore_merges");
    }
    float *scores = qn_alloc(count, sizeof *scores, error);
    if (!scores) {
        return false;
    }

    const qn_merges *merges = &tokenizer->bpe.merges;
    for (uint32_t id = 0; id < count; id++) {
        scores[id] = -(float)merges->count;
    }
    for (size_t rank = merges->count; rank-- > 0;) {
        if ((uint32_t)merges->list[rank].merged < count) {
            scores[merges->list[rank].merged] = -(float)rank;
        }
    }

    qn_gguf_put_string(writer, "tokenizer.ggml.model", "llama");
    qn_gguf_put_string(writer, "tokenizer.ggml.pre", "default");
    qn_gguf_put_bool(writer, "tokenizer.ggml.add_space_prefix", tokenizer->adds_leading_space);
    qn_gguf_put_array(writer, "tokenizer.ggml.scores", QN_METADATA_F32, count);
    qn_gguf_append(writer, scores, count * sizeof *scores);
    qn_free(scores);
    return true;
}

// Readers know the usual end markers by their spelling. There are keys for EOS and for two more.
static bool put_end_tokens(const qn_tokenizer *tokenizer, qn_gguf_writer *writer, quern_error *error) {
    qn_vocabulary known = tokenizer->vocabulary;
    known.entries = qn_alloc(known.count, sizeof *known.entries, error);
    if (!known.entries) {
        return false;
    }
    for (uint32_t id = 0; id < known.count; id++) {
        known.entries[id] = tokenizer->vocabulary.entries[id];
        known.entries[id].flags = 0;
    }
    qn_flag_end_markers(&known, QN_NO_TOKEN);

    size_t others = 0;
    for (size_t i = 0; i < tokenizer->end_tokens.count; i++) {
        int32_t token = tokenizer->end_tokens.ids[i];
        bool needs_key = token != tokenizer->roles[QN_TOKEN_EOS] && !(known.entries[token].flags & QN_FLAG_END);
        if (needs_key && others < QN_COUNT(qn_gguf_end_keys)) {
            qn_gguf_put_u32(writer, qn_gguf_end_keys[others], (uint32_t)token);
        }
        others += needs_key;
    }
    qn_free(known.entries);
    return others <= QN_COUNT(qn_gguf_end_keys) ||
           qn_fail(error, QUERN_ERROR_UNSUPPORTED, "eos_token_id lists %zu unusual end tokens, and GGUF has room for 3",
                   others + 1);
}

static bool put_roles(const qn_tokenizer *tokenizer, qn_gguf_writer *writer, quern_error *error) {
    if (qn_tokenizer_adds_bos(tokenizer) && tokenizer->first_token != tokenizer->roles[QN_TOKEN_BOS]) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "GGUF has no place for a post_processor that starts a text with a token other than bos_token");
    }
    for (size_t role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        if (tokenizer->roles[role] != QN_NO_TOKEN) {
            qn_gguf_put_u32(writer, qn_gguf_role_keys[role], (uint32_t)tokenizer->roles[role]);
        }
    }
    qn_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", qn_tokenizer_adds_bos(tokenizer));
    return put_end_tokens(tokenizer, writer, error);
}

// Counts the added tokens that a reader will place otherwise. `*strips` says that some rightly take the space after
// them.
static uint32_t count_misplaced(const qn_vocabulary *vocabulary, const char *architecture, bool *strips) {
    uint32_t count = 0;
    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        const qn_token_entry *entry = &vocabulary->entries[id];
        bool will_strip =
            qn_token_is_added(entry) && qn_preset_strips_after(architecture, qn_vocabulary_spelling(vocabulary, id));
        count += (entry->flags & PLACEMENT_FLAGS) != (will_strip ? QN_FLAG_STRIP_RIGHT : 0);
        *strips = *strips || (will_strip && (entry->flags & QN_FLAG_STRIP_RIGHT));
    }
    return count;
}

// Added tokens past the model's rows can be left out, unless the file must name one.
static bool fits(const qn_tokenizer *tokenizer, uint32_t token_count) {
    int64_t highest = (int64_t)qn_tokenizer_base_size(tokenizer) - 1;
    for (size_t role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        highest = tokenizer->roles[role] > highest ? tokenizer->roles[role] : highest;
    }
    const qn_tokens *ends = &tokenizer->end_tokens;
    return highest < token_count && (ends->count == 0 || (uint32_t)ends->ids[ends->count - 1] < token_count);
}

bool qn_tokenizer_write_gguf(const qn_tokenizer *tokenizer, const char *architecture, uint32_t token_count,
                             qn_gguf_writer *writer, uint32_t *misplaced, quern_error *error) {
    if (!fits(tokenizer, token_count)) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "the tokenizer has %s tokens, but GGUF has room only for the model's %s",
                       qn_grouped(tokenizer->vocabulary.count).text, qn_grouped(token_count).text);
    }

    size_t replacements = 0;
    bool is_sentencepiece = only_marks_spaces(&tokenizer->normalizer, &replacements) &&
                            only_marks_spaces(&tokenizer->pre_tokenizer, &replacements) && replacements > 0;
    bool strips = false;
    *misplaced = count_misplaced(&tokenizer->vocabulary, is_sentencepiece ? architecture : "", &strips);
    if (strips) {
        qn_gguf_put_string(writer, "general.name", architecture); // which is where llama.cpp looks for the family
    }

    put_tokens(tokenizer, token_count, is_sentencepiece, writer);
    return (is_sentencepiece ? put_sentencepiece(tokenizer, token_count, writer, error)
                             : put_byte_level(tokenizer, writer, error)) &&
           put_roles(tokenizer, writer, error);
}
