// A tokenizer from GGUF metadata.
#include "base/alloc.h"
#include "base/checked.h"
#include "text/tokenizer/excerpt.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

static const qn_stage_settings mark_spaces = {.kind = QN_STAGE_REPLACE, .pattern = " ", .content = QN_SPACE_MARK};

static const qn_token_kind kinds_by_type[] = {
    [QN_GGUF_TOKEN_UNDEFINED] = QN_KIND_NORMAL,   [QN_GGUF_TOKEN_NORMAL] = QN_KIND_NORMAL,
    [QN_GGUF_TOKEN_UNKNOWN] = QN_KIND_CONTROL,    [QN_GGUF_TOKEN_CONTROL] = QN_KIND_CONTROL,
    [QN_GGUF_TOKEN_USER_DEFINED] = QN_KIND_ADDED, [QN_GGUF_TOKEN_UNUSED] = QN_KIND_UNUSED,
    [QN_GGUF_TOKEN_BYTE] = QN_KIND_BYTE,
};

const char *const qn_gguf_role_keys[QN_TOKEN_ROLE_COUNT] = {
    [QN_TOKEN_BOS] = "tokenizer.ggml.bos_token_id",
    [QN_TOKEN_EOS] = "tokenizer.ggml.eos_token_id",
    [QN_TOKEN_PAD] = "tokenizer.ggml.padding_token_id",
    [QN_TOKEN_UNKNOWN] = "tokenizer.ggml.unknown_token_id",
};

const char *const qn_gguf_end_keys[2] = {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

static bool add_token(qn_vocabulary *vocabulary, uint32_t id, qn_span spelling, uint32_t type, quern_error *error) {
    if (type >= QN_COUNT(kinds_by_type)) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "token %s has the unknown type %u", qn_grouped(id).text, type);
    }

    qn_token_kind kind = kinds_by_type[type];
    if (kind == QN_KIND_BYTE && qn_spelled_byte(spelling) < 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "token %s is a byte token, but is spelled \"%s\"",
                       qn_grouped(id).text, qn_excerpt_of(spelling.bytes, spelling.size).text);
    }
    return qn_vocabulary_set(vocabulary, id, spelling, kind, error);
}

static bool read_tokens(qn_vocabulary *vocabulary, const qn_metadata *metadata, quern_error *error) {
    qn_metadata_strings spellings = {0};
    if (!qn_metadata_require(metadata, "tokenizer.ggml.tokens", error) ||
        !qn_metadata_get_strings(metadata, "tokenizer.ggml.tokens", &spellings, error)) {
        return false;
    }

    size_t count = spellings.count;
    uint32_t *types = qn_alloc(count, sizeof *types, error);
    bool ok = types && qn_metadata_get_u32s(metadata, "tokenizer.ggml.token_type", types, count, error);
    for (uint32_t id = 0; ok && id < count; id++) {
        qn_span spelling = {0};
        spelling.bytes = qn_metadata_next_string(&spellings, &spelling.size);
        ok = add_token(vocabulary, id, spelling, types[id], error);
    }
    qn_free(types);
    return ok && qn_vocabulary_index(vocabulary, error);
}

// Leaves `*token` alone if the key is absent. Converters write -1, as signed or unsigned, for "none".
static bool read_id(const qn_vocabulary *vocabulary, const qn_metadata *metadata, const char *key, int32_t *token,
                    quern_error *error) {
    int64_t id = *token < (int64_t)vocabulary->count ? *token : QN_NO_TOKEN;
    if (!qn_metadata_get_i64(metadata, key, &id, error)) {
        return false;
    }

    bool is_none = id == -1 || id == UINT32_MAX;
    if (!is_none && (id < 0 || id >= vocabulary->count)) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s is %lld, but the vocabulary has %s tokens", key, (long long)id,
                       qn_grouped(vocabulary->count).text);
    }
    *token = is_none ? QN_NO_TOKEN : (int32_t)id;
    return true;
}

static bool read_special_tokens(qn_tokenizer *tokenizer, const qn_metadata *metadata, bool add_bos,
                                quern_error *error) {
    qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    for (size_t role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        if (!read_id(vocabulary, metadata, qn_gguf_role_keys[role], &tokenizer->roles[role], error)) {
            return false;
        }
    }

    for (size_t i = 0; i < QN_COUNT(qn_gguf_end_keys); i++) {
        int32_t token = QN_NO_TOKEN;
        if (!read_id(vocabulary, metadata, qn_gguf_end_keys[i], &token, error)) {
            return false;
        }
        if (token != QN_NO_TOKEN) {
            vocabulary->entries[token].flags |= QN_FLAG_END;
        }
    }

    if (!qn_metadata_get_bool(metadata, "tokenizer.ggml.add_bos_token", &add_bos, error)) {
        return false;
    }
    if (add_bos && tokenizer->roles[QN_TOKEN_BOS] == QN_NO_TOKEN) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the tokenizer begins a text with BOS, but there is no %s",
                       qn_gguf_role_keys[QN_TOKEN_BOS]);
    }
    tokenizer->first_token = add_bos ? tokenizer->roles[QN_TOKEN_BOS] : QN_NO_TOKEN;
    return true;
}

static bool read_scores(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    uint32_t count = tokenizer->vocabulary.count;
    float *scores = qn_alloc(count, sizeof *scores, error);
    bool ok = scores && qn_metadata_require(metadata, "tokenizer.ggml.scores", error) &&
              qn_metadata_get_floats(metadata, "tokenizer.ggml.scores", scores, count, error) &&
              qn_bpe_rank_by_scores(&tokenizer->bpe, scores, count, error);
    qn_free(scores);
    return ok;
}

static void mark_stripping_tokens(qn_vocabulary *vocabulary, const char *architecture) {
    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        if (qn_token_is_added(&vocabulary->entries[id]) &&
            qn_preset_strips_after(architecture, qn_vocabulary_spelling(vocabulary, id))) {
            vocabulary->entries[id].flags |= QN_FLAG_STRIP_RIGHT;
        }
    }
}

// GGUF does not say whether the space also follows each added token. It does here, as in SentencePiece itself, which is
// given the text between them piece by piece.
static bool read_sentencepiece(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    static const qn_stage_settings prefix = {.kind = QN_STAGE_PREPEND, .content = QN_SPACE_MARK};

    tokenizer->roles[QN_TOKEN_UNKNOWN] = 0;
    tokenizer->roles[QN_TOKEN_BOS] = 1;
    tokenizer->roles[QN_TOKEN_EOS] = 2;

    bool add_prefix = true;
    const char *architecture = "";
    if (!read_tokens(&tokenizer->vocabulary, metadata, error) || !read_scores(tokenizer, metadata, error) ||
        !read_special_tokens(tokenizer, metadata, true, error) ||
        !qn_metadata_get_bool(metadata, "tokenizer.ggml.add_space_prefix", &add_prefix, error) ||
        !qn_metadata_get_string(metadata, "general.architecture", &architecture, error)) {
        return false;
    }

    mark_stripping_tokens(&tokenizer->vocabulary, architecture);
    tokenizer->bpe.unknown = tokenizer->roles[QN_TOKEN_UNKNOWN];
    tokenizer->bpe.fuse_unknown = true;
    return (!add_prefix || qn_pipeline_add(&tokenizer->normalizer, prefix, error)) &&
           qn_pipeline_add(&tokenizer->normalizer, mark_spaces, error);
}

static bool read_merges(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    qn_metadata_strings lines = {0};
    bool ok = qn_metadata_require(metadata, "tokenizer.ggml.merges", error) &&
              qn_metadata_get_strings(metadata, "tokenizer.ggml.merges", &lines, error) &&
              qn_merges_check_count(lines.count, error);
    while (ok && lines.count > 0) {
        qn_span line = {0};
        line.bytes = qn_metadata_next_string(&lines, &line.size);
        ok = qn_merges_add_line(&tokenizer->bpe.merges, &tokenizer->vocabulary, line, error);
    }
    return ok && qn_merges_index(&tokenizer->bpe.merges, error);
}

// llama.cpp's converter makes some markers user-defined so that they are printed. In tokenizer.json they are special.
static void restore_control_tokens(qn_vocabulary *vocabulary) {
    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        qn_span spelling = qn_vocabulary_spelling(vocabulary, id);
        if (vocabulary->entries[id].kind == QN_KIND_ADDED && spelling.size > 2 &&
            (memcmp(spelling.bytes, "<|", 2) == 0 || memcmp(spelling.bytes + spelling.size - 2, "|>", 2) == 0)) {
            vocabulary->entries[id].kind = QN_KIND_CONTROL;
        }
    }
}

// SentencePiece's spelling, with a list of merges in place of scores. The first such files wrongly say that they need
// no BOS, so llama.cpp always adds one.
static bool read_gemma4(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    if (!read_tokens(&tokenizer->vocabulary, metadata, error) || !read_merges(tokenizer, metadata, error) ||
        !read_special_tokens(tokenizer, metadata, true, error)) {
        return false;
    }

    restore_control_tokens(&tokenizer->vocabulary);
    tokenizer->first_token = tokenizer->roles[QN_TOKEN_BOS];
    tokenizer->bpe.unknown = tokenizer->roles[QN_TOKEN_UNKNOWN];
    tokenizer->bpe.fuse_unknown = true;
    return qn_pipeline_add(&tokenizer->normalizer, mark_spaces, error);
}

// Mamba's first conversions are older than tokenizer.ggml.pre. They hold GPT-NeoX's vocabulary, which starts so.
static bool is_gpt_neox(const qn_vocabulary *vocabulary) {
    return vocabulary->count > 1 && qn_vocabulary_is_spelled(vocabulary, 0, "<|endoftext|>") &&
           qn_vocabulary_is_spelled(vocabulary, 1, "<|padding|>");
}

static const qn_preset *find_preset(const qn_vocabulary *vocabulary, const qn_metadata *metadata, quern_error *error) {
    const char *name = is_gpt_neox(vocabulary) ? "mpt" : "default";
    if (!qn_metadata_get_string(metadata, "tokenizer.ggml.pre", &name, error)) {
        return NULL;
    }

    const qn_preset *preset = qn_preset_find(name);
    if (!preset && strcmp(name, "default") == 0) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED,
                     "tokenizer.ggml.pre is absent or \"default\", so the file does not say how to split text into "
                     "words. Use a newer conversion of this model, or its Hugging Face folder");
    } else if (!preset) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED,
                     "the pre-tokenizer \"%s\" (tokenizer.ggml.pre) is unknown. The model's Hugging Face folder may "
                     "work, since its tokenizer.json gives the pattern itself",
                     qn_excerpt_of_name(name).text);
    }
    return preset;
}

static bool read_byte_level(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    static const qn_stage_settings nfc = {.kind = QN_STAGE_NORMALIZE, .form = QN_FORM_NFC};

    qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    const qn_preset *preset =
        read_tokens(vocabulary, metadata, error) ? find_preset(vocabulary, metadata, error) : NULL;
    if (!preset) {
        return false;
    }
    tokenizer->bpe.whole_words = preset->flags & QN_PRESET_WHOLE_WORDS;

    bool ok = !(preset->flags & QN_PRESET_NFC) || qn_pipeline_add(&tokenizer->normalizer, nfc, error);
    return ok && qn_preset_add_stages(preset, &tokenizer->pre_tokenizer, error) &&
           read_merges(tokenizer, metadata, error) &&
           read_special_tokens(tokenizer, metadata, preset->flags & QN_PRESET_BOS, error);
}

static bool read_model(qn_tokenizer *tokenizer, const qn_metadata *metadata, quern_error *error) {
    const char *model = "none";
    if (!qn_metadata_get_string(metadata, "tokenizer.ggml.model", &model, error)) {
        return false;
    }

    if (strcmp(model, "gpt2") == 0) {
        return read_byte_level(tokenizer, metadata, error);
    }
    if (strcmp(model, "llama") == 0) {
        return read_sentencepiece(tokenizer, metadata, error);
    }
    if (strcmp(model, "gemma4") == 0) {
        return read_gemma4(tokenizer, metadata, error);
    }
    if (strcmp(model, "none") == 0 || strcmp(model, "no_vocab") == 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the file has no tokenizer (tokenizer.ggml.model)");
    }

    const char *kind = strcmp(model, "bert") == 0 ? " (WordPiece)" : strcmp(model, "t5") == 0 ? " (Unigram)" : "";
    return qn_fail(
        error, QUERN_ERROR_UNSUPPORTED,
        "the tokenizer model \"%s\"%s is not supported: Quern reads the BPE models \"gpt2\", \"llama\" and \"gemma4\"",
        qn_excerpt_of_name(model).text, kind);
}

bool qn_tokenizer_read_gguf(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error) {
    if (!read_model(tokenizer, qn_model_file_metadata(file), error)) {
        qn_error_prefix(error, "%s", qn_model_file_path(file));
        return false;
    }
    return true;
}
