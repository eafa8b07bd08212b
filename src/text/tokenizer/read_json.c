// A tokenizer from a tokenizer.json, and from what the files beside it say about special tokens.
#include <stdlib.h>

#include "base/checked.h"
#include "base/strings.h"
#include "text/tokenizer/excerpt.h"
#include "text/tokenizer/json_tables.h"
#include "text/tokenizer/parts.h"

static const char *const role_keys[QN_TOKEN_ROLE_COUNT] = {
    [QN_TOKEN_BOS] = "bos_token",
    [QN_TOKEN_EOS] = "eos_token",
    [QN_TOKEN_PAD] = "pad_token",
    [QN_TOKEN_UNKNOWN] = "unk_token",
};

static const char *const role_id_keys[QN_TOKEN_ROLE_COUNT] = {
    [QN_TOKEN_BOS] = "bos_token_id",
    [QN_TOKEN_EOS] = "eos_token_id",
    [QN_TOKEN_PAD] = "pad_token_id",
};

static const struct {
    const char *key;
    qn_token_flag flag;
} flag_keys[] = {
    {"lstrip", QN_FLAG_STRIP_LEFT},
    {"rstrip", QN_FLAG_STRIP_RIGHT},
    {"single_word", QN_FLAG_SINGLE_WORD},
    {"normalized", QN_FLAG_NORMALIZED},
};

static bool is_between(const char *text, const char *opening, const char *closing) {
    return strlen(text) > strlen(opening) + strlen(closing) && qn_starts_with(text, opening) &&
           qn_ends_with(text, closing);
}

// Some models leave even the markers of their turns, such as <｜User｜>, not special. GGUF's converter also makes these
// control tokens.
static bool looks_like_marker(const char *content) {
    return is_between(content, "<|", "|>") || is_between(content, "<｜", "｜>");
}

static bool add_token(qn_vocabulary *vocabulary, uint64_t id, const json_object *json, quern_error *error) {
    const char *content = NULL;
    bool special = false;
    if (!qn_json_require(json, "content", error) || !qn_json_get_string(json, "content", &content, error) ||
        !qn_json_get_bool(json, "special", &special, error)) {
        return false;
    }

    qn_token_kind kind = special || looks_like_marker(content) ? QN_KIND_CONTROL : QN_KIND_ADDED;
    if (!qn_vocabulary_set(vocabulary, id, qn_span_of(content), kind, error)) {
        return false;
    }

    for (size_t i = 0; i < QN_COUNT(flag_keys); i++) {
        bool is_set = flag_keys[i].flag == QN_FLAG_NORMALIZED && !special;
        if (!qn_json_get_bool(json, flag_keys[i].key, &is_set, error)) {
            return false;
        }
        vocabulary->entries[id].flags |= is_set ? flag_keys[i].flag : 0;
    }
    return true;
}

static bool read_added_tokens(qn_vocabulary *vocabulary, const json_object *root, quern_error *error) {
    json_object *list = NULL;
    if (!qn_json_get_array(root, "added_tokens", &list, error)) {
        return false;
    }

    for (size_t i = 0; list && i < json_object_array_length(list); i++) {
        const json_object *json = json_object_array_get_idx(list, i);
        uint32_t id = 0;
        if (!qn_json_require(json, "id", error) || !qn_json_get_u32(json, "id", &id, error) ||
            !add_token(vocabulary, id, json, error)) {
            qn_error_prefix(error, "added_tokens[%zu]", i);
            return false;
        }
    }
    return true;
}

// Searches the added tokens too, which the index lacks.
static int32_t find_token(const qn_vocabulary *vocabulary, const char *spelling) {
    for (int32_t id = (int32_t)vocabulary->count - 1; id >= 0; id--) {
        if (qn_token_is_added(&vocabulary->entries[id]) && qn_vocabulary_is_spelled(vocabulary, id, spelling)) {
            return id;
        }
    }
    return qn_vocabulary_find(vocabulary, spelling, strlen(spelling));
}

static bool check_model(const json_object *model, quern_error *error) {
    // The oldest files give no type, and are told apart by their members.
    const char *type = qn_json_member(model, "max_input_chars_per_word") ? "WordPiece"
                       : qn_json_member(model, "unk_id")                 ? "Unigram"
                                                                         : "BPE";
    if (!qn_json_get_string(model, "type", &type, error)) {
        return false;
    }
    if (strcmp(type, "BPE") != 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the tokenizer model \"%s\" is not supported, only BPE",
                       qn_excerpt_of_name(type).text);
    }

    // Dropout is for training, and is not read.
    static const char *const affix_keys[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < QN_COUNT(affix_keys); i++) {
        const char *affix = "";
        if (!qn_json_get_string(model, affix_keys[i], &affix, error)) {
            return false;
        }
        if (affix[0] != '\0') {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "BPE with a %s is not supported", affix_keys[i]);
        }
    }
    return true;
}

static bool read_model(qn_tokenizer *tokenizer, const qn_json_tables *tables, const json_object *root,
                       quern_error *error) {
    const json_object *model = qn_json_member(root, "model");
    qn_bpe *bpe = &tokenizer->bpe;
    bool byte_fallback = false;
    const char *unknown = NULL;
    if (!qn_json_require(root, "model", error) || !check_model(model, error) ||
        !qn_json_get_bool(model, "byte_fallback", &byte_fallback, error) ||
        !qn_json_get_bool(model, "ignore_merges", &bpe->whole_words, error) ||
        !qn_json_get_bool(model, "fuse_unk", &bpe->fuse_unknown, error) ||
        !qn_json_get_string(model, "unk_token", &unknown, error) ||
        !qn_json_tables_read_vocabulary(tables, byte_fallback, &tokenizer->vocabulary, error) ||
        !qn_json_tables_read_merges(tables, &tokenizer->vocabulary, &bpe->merges, error) ||
        !read_added_tokens(&tokenizer->vocabulary, root, error)) {
        return false;
    }

    bpe->unknown = unknown ? find_token(&tokenizer->vocabulary, unknown) : QN_NO_TOKEN;
    return true;
}

// A lone tokenizer file is its own path, whatever its name.
static bool fail_in(const qn_model_file *file, const char *name, quern_error *error) {
    if (qn_model_file_format(file) == QN_FORMAT_TOKENIZER) {
        qn_error_prefix(error, "%s", qn_model_file_path(file));
    } else {
        qn_error_prefix(error, "%s/%s", qn_model_file_path(file), name);
    }
    return false;
}

static bool read_tokenizer_file(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error) {
    if (!qn_model_file_has(file, "tokenizer.json") && qn_model_file_has(file, "tokenizer.model")) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s: the folder has a tokenizer.model but no tokenizer.json, which Quern needs. transformers "
                       "writes one with AutoTokenizer's save_pretrained",
                       qn_model_file_path(file));
    }

    qn_bytes text = {0};
    if (!qn_model_file_read_text(file, "tokenizer.json", &text, error)) {
        return false;
    }

    qn_json_tables tables;
    json_object *root = qn_json_tables_open(&tables, &text, error);
    bool ok =
        root && read_model(tokenizer, &tables, root, error) && qn_tokenizer_read_components(tokenizer, root, error);
    json_object_put(root);
    qn_bytes_release(&text);
    return ok || fail_in(file, "tokenizer.json", error);
}

// transformers adds those of these that tokenizer.json lacks.
static bool read_late_tokens(qn_vocabulary *vocabulary, const json_object *config, quern_error *error) {
    json_object *tokens = NULL;
    if (!qn_json_get_object(config, "added_tokens_decoder", &tokens, error)) {
        return false;
    }
    if (!tokens) {
        return true;
    }

    json_object_iter member;
    json_object_object_foreachC(tokens, member) {
        if (member.key[0] == '\0' || member.key[strspn(member.key, "0123456789")] != '\0') {
            return qn_fail(error, QUERN_ERROR_FORMAT, "added_tokens_decoder: \"%s\" is not a token id",
                           qn_excerpt_of_name(member.key).text);
        }
        uint64_t id = strtoull(member.key, NULL, 10);
        bool is_new = id >= vocabulary->count || vocabulary->entries[id].kind == QN_KIND_UNUSED;
        if (is_new && !add_token(vocabulary, id, member.val, error)) {
            qn_error_prefix(error, "added_tokens_decoder");
            return false;
        }
    }
    return true;
}

// Each is a string, or an object with that `content`. As in transformers, having a role makes a token special.
static bool read_named_roles(qn_tokenizer *tokenizer, const json_object *config, quern_error *error) {
    for (size_t role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        const json_object *json = qn_json_member(config, role_keys[role]);
        const json_object *content = qn_json_member(json, "content");
        const char *spelling = "";
        if (json && !qn_json_as_string(content ? content : json, role_keys[role], &spelling, error)) {
            return false;
        }

        if (tokenizer->roles[role] != QN_NO_TOKEN) {
            continue;
        }
        if (json_object_object_get_ex(config, role_keys[role], NULL)) {
            tokenizer->is_null[role] = !json;
        }

        int32_t token = find_token(&tokenizer->vocabulary, spelling);
        if (token != QN_NO_TOKEN) {
            qn_token_entry *entry = &tokenizer->vocabulary.entries[token];
            tokenizer->roles[role] = token;
            // A lone character, as some models use for padding, must stay usable as text.
            entry->kind = entry->spelling_size > 2 || qn_token_is_added(entry) ? QN_KIND_CONTROL : entry->kind;
        }
    }
    return true;
}

static bool read_tokenizer_config(qn_tokenizer *tokenizer, const json_object *config, quern_error *error) {
    return read_late_tokens(&tokenizer->vocabulary, config, error) && read_named_roles(tokenizer, config, error);
}

// An id outside the vocabulary is a default of the model's config class that nobody changed, and means none.
static bool read_role_id(qn_tokenizer *tokenizer, qn_token_role role, const json_object *json, quern_error *error) {
    int64_t id = 0;
    if (!qn_json_as_integer(json, role_id_keys[role], INT32_MIN, UINT32_MAX, &id, error)) {
        return false;
    }
    if (id < 0 || id >= tokenizer->vocabulary.count) {
        return true;
    }

    if (tokenizer->roles[role] == QN_NO_TOKEN) {
        tokenizer->roles[role] = (int32_t)id;
    }
    tokenizer->vocabulary.entries[id].flags |= role == QN_TOKEN_EOS ? QN_FLAG_END : 0;
    return true;
}

// Each is one id or a list, at the top or with a multimodal model's text settings.
static bool read_role_ids(qn_tokenizer *tokenizer, const json_object *config, quern_error *error) {
    bool ok = true;
    for (qn_token_role role = 0; ok && role < QN_TOKEN_ROLE_COUNT; role++) {
        const json_object *json = role_id_keys[role] ? qn_json_member(config, role_id_keys[role]) : NULL;
        if (json && !json_object_is_type(json, json_type_array)) {
            ok = read_role_id(tokenizer, role, json, error);
            continue;
        }
        for (size_t i = 0; ok && json && i < json_object_array_length(json); i++) {
            ok = read_role_id(tokenizer, role, json_object_array_get_idx(json, i), error);
        }
    }

    const json_object *text_config = qn_json_member(config, "text_config");
    return ok && (!text_config || read_role_ids(tokenizer, text_config, error));
}

// The first to give a role decides it. Every end token of every file counts.
static const struct {
    const char *name;
    bool (*read)(qn_tokenizer *tokenizer, const json_object *config, quern_error *error);
} side_files[] = {
    {"tokenizer_config.json", read_tokenizer_config},
    {"special_tokens_map.json", read_named_roles},
    {"generation_config.json", read_role_ids},
    {"config.json", read_role_ids},
};

bool qn_tokenizer_read_json(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error) {
    bool ok = read_tokenizer_file(tokenizer, file, error);
    for (size_t i = 0; ok && i < QN_COUNT(side_files); i++) {
        const char *name = side_files[i].name;
        if (qn_model_file_has(file, name)) {
            json_object *config = qn_model_file_read_json(file, name, error);
            ok = config && (side_files[i].read(tokenizer, config, error) || fail_in(file, name, error));
            json_object_put(config);
        }
    }

    if (tokenizer->roles[QN_TOKEN_BOS] == QN_NO_TOKEN) {
        tokenizer->roles[QN_TOKEN_BOS] = tokenizer->first_token;
    }
    if (tokenizer->roles[QN_TOKEN_UNKNOWN] == QN_NO_TOKEN) {
        tokenizer->roles[QN_TOKEN_UNKNOWN] = tokenizer->bpe.unknown;
    }
    return ok;
}
