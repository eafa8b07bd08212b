// The normalizer, pre-tokenizer, post-processor and decoder of a tokenizer.json.
#include "text/tokenizer/excerpt.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

typedef struct reading {
    qn_tokenizer *tokenizer;
    qn_pipeline *pipeline; // that of the section being read
    quern_error *error;
} reading;

typedef struct component {
    const char *type;
    bool (*read)(const reading *state, const json_object *json); // NULL if it needs nothing done
} component;

typedef struct section {
    const char *key;
    const char *sequence_key;    // of the list in a component of type Sequence
    const component *components; // up to one with no type
} section;

static const char *const form_names[] = {
    [QN_FORM_NFC] = "NFC", [QN_FORM_NFD] = "NFD", [QN_FORM_NFKC] = "NFKC", [QN_FORM_NFKD] = "NFKD", NULL,
};

static const char *const behavior_names[] = {
    [QN_SPLIT_ISOLATED] = "Isolated",
    [QN_SPLIT_REMOVED] = "Removed",
    [QN_SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
    [QN_SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
    [QN_SPLIT_CONTIGUOUS] = "Contiguous",
    NULL,
};

enum {
    SCHEME_ALWAYS,
    SCHEME_FIRST,
    SCHEME_NEVER,
};

static const char *const scheme_names[] = {"always", "first", "never", NULL};

// The place of a member's value among `names`, which end with NULL. An absent member is the first.
static bool get_choice(const json_object *json, const char *key, const char *const *names, unsigned *choice,
                       quern_error *error) {
    const char *name = names[0];
    if (!qn_json_get_string(json, key, &name, error)) {
        return false;
    }
    for (*choice = 0; names[*choice]; ++*choice) {
        if (strcmp(names[*choice], name) == 0) {
            return true;
        }
    }
    return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the %s \"%s\" is not supported", key,
                   qn_excerpt_of_name(name).text);
}

static bool require_string(const json_object *json, const char *key, const char **value, quern_error *error) {
    return qn_json_require(json, key, error) && qn_json_get_string(json, key, value, error);
}

static bool get_pattern(const json_object *json, qn_stage_settings *stage, quern_error *error) {
    const json_object *pattern = qn_json_member(json, "pattern");
    stage->literal = qn_json_member(pattern, "String") != NULL;
    return qn_json_require(json, "pattern", error) &&
           require_string(pattern, stage->literal ? "String" : "Regex", &stage->pattern, error);
}

static bool add_stage(const reading *state, qn_stage_settings stage) {
    return qn_pipeline_add(state->pipeline, stage, state->error);
}

// Completes a split with the component's behavior.
static bool add_split(const reading *state, const json_object *json, qn_stage_settings stage) {
    unsigned behavior = 0;
    if (!get_choice(json, "behavior", behavior_names, &behavior, state->error)) {
        return false;
    }
    stage.kind = QN_STAGE_SPLIT;
    stage.behavior = (qn_split_behavior)behavior;
    return add_stage(state, stage);
}

static bool read_normal_form(const reading *state, const json_object *json) {
    unsigned form = 0;
    return get_choice(json, "type", form_names, &form, state->error) &&
           add_stage(state, (qn_stage_settings){.kind = QN_STAGE_NORMALIZE, .form = (qn_normal_form)form});
}

static bool read_prepend(const reading *state, const json_object *json) {
    qn_stage_settings stage = {.kind = QN_STAGE_PREPEND};
    return require_string(json, "prepend", &stage.content, state->error) && add_stage(state, stage);
}

static bool read_replace(const reading *state, const json_object *json) {
    qn_stage_settings stage = {.kind = QN_STAGE_REPLACE};
    if (!get_pattern(json, &stage, state->error) || !require_string(json, "content", &stage.content, state->error)) {
        return false;
    }
    if (!stage.literal) {
        return qn_fail(state->error, QUERN_ERROR_UNSUPPORTED, "a Regex pattern is not supported, only a String");
    }
    return add_stage(state, stage);
}

static bool read_split(const reading *state, const json_object *json) {
    qn_stage_settings stage = {0};
    return get_pattern(json, &stage, state->error) && qn_json_get_bool(json, "invert", &stage.invert, state->error) &&
           add_split(state, json, stage);
}

static bool read_punctuation(const reading *state, const json_object *json) {
    return add_split(state, json, (qn_stage_settings){.pattern = QN_PUNCTUATION_PATTERN});
}

static bool read_digits(const reading *state, const json_object *json) {
    bool individual = false;
    return qn_json_get_bool(json, "individual_digits", &individual, state->error) &&
           add_split(state, NULL, (qn_stage_settings){.pattern = individual ? "\\p{N}" : "\\p{N}+"});
}

static bool read_byte_level(const reading *state, const json_object *json) {
    qn_stage_settings prefix = {.kind = QN_STAGE_PREPEND, .content = " ", .prepend_rule = QN_PREPEND_IF_ABSENT};
    bool add_prefix = true;
    bool use_pattern = true;
    return qn_json_get_bool(json, "add_prefix_space", &add_prefix, state->error) &&
           qn_json_get_bool(json, "use_regex", &use_pattern, state->error) &&
           (!add_prefix || add_stage(state, prefix)) &&
           (!use_pattern || add_split(state, NULL, (qn_stage_settings){.pattern = QN_GPT2_PATTERN})) &&
           add_stage(state, (qn_stage_settings){.kind = QN_STAGE_BYTE_LEVEL});
}

static bool read_metaspace(const reading *state, const json_object *json) {
    const char *mark = QN_SPACE_MARK;
    unsigned scheme = SCHEME_ALWAYS;
    bool add_prefix = true; // how older files say "never"
    bool split = true;
    if (!qn_json_get_string(json, "replacement", &mark, state->error) ||
        !get_choice(json, "prepend_scheme", scheme_names, &scheme, state->error) ||
        !qn_json_get_bool(json, "add_prefix_space", &add_prefix, state->error) ||
        !qn_json_get_bool(json, "split", &split, state->error)) {
        return false;
    }
    if (strcmp(mark, QN_SPACE_MARK) != 0) {
        return qn_fail(state->error, QUERN_ERROR_UNSUPPORTED, "the replacement \"%s\" is not supported, only \"%s\"",
                       qn_excerpt_of_name(mark).text, QN_SPACE_MARK);
    }

    qn_prepend_rule rule = scheme == SCHEME_FIRST ? QN_PREPEND_IF_ABSENT_AT_START : QN_PREPEND_IF_ABSENT;
    qn_stage_settings replace = {.kind = QN_STAGE_REPLACE, .pattern = " ", .content = mark};
    qn_stage_settings prefix = {.kind = QN_STAGE_PREPEND, .content = mark, .prepend_rule = rule};
    qn_stage_settings words = {.kind = QN_STAGE_SPLIT, .pattern = mark, .behavior = QN_SPLIT_MERGED_WITH_NEXT};
    return add_stage(state, replace) && (!add_prefix || scheme == SCHEME_NEVER || add_stage(state, prefix)) &&
           (!split || add_stage(state, words));
}

static bool read_first_token(const reading *state, const json_object *json, const json_object *piece) {
    const char *name = NULL;
    json_object *ids = NULL;
    if (!require_string(qn_json_member(piece, "SpecialToken"), "id", &name, state->error) ||
        !qn_json_get_array(qn_json_member(qn_json_member(json, "special_tokens"), name), "ids", &ids, state->error)) {
        return false;
    }
    if (!ids) {
        return qn_fail(state->error, QUERN_ERROR_FORMAT, "special_tokens has no ids for \"%s\"",
                       qn_excerpt_of_name(name).text);
    }
    if (json_object_array_length(ids) != 1 || state->tokenizer->first_token != QN_NO_TOKEN) {
        return qn_fail(state->error, QUERN_ERROR_UNSUPPORTED, "only one token may come before the text");
    }

    int64_t id = 0;
    int64_t highest = (int64_t)state->tokenizer->vocabulary.count - 1;
    if (!qn_json_as_integer(json_object_array_get_idx(ids, 0), "the first token's id", 0, highest, &id, state->error)) {
        return false;
    }
    state->tokenizer->first_token = (int32_t)id;
    return true;
}

// What follows this token depends on the language and the task, so all of that opening is left to transcription.
static bool opens_transcript(const json_object *piece) {
    const char *name = "";
    (void)qn_json_get_string(qn_json_member(piece, "SpecialToken"), "id", &name, NULL);
    return strcmp(name, "<|startoftranscript|>") == 0;
}

// Tokens that the template puts after the text close a training example. A prompt is to be continued, so it gets none.
static bool read_template(const reading *state, const json_object *json) {
    json_object *pieces = NULL;
    if (!qn_json_require(json, "single", state->error) || !qn_json_get_array(json, "single", &pieces, state->error)) {
        return false;
    }

    for (size_t i = 0; i < json_object_array_length(pieces); i++) {
        const json_object *piece = json_object_array_get_idx(pieces, i);
        if (qn_json_member(piece, "Sequence") || opens_transcript(piece)) {
            break;
        }
        if (!read_first_token(state, json, piece)) {
            return false;
        }
    }
    return true;
}

static const component normalizers[] = {
    {"NFC", read_normal_form},
    {"NFD", read_normal_form},
    {"NFKC", read_normal_form},
    {"NFKD", read_normal_form},
    {"Prepend", read_prepend},
    {"Replace", read_replace},
    {NULL, NULL},
};

static const component pre_tokenizers[] = {
    {"ByteLevel", read_byte_level},    {"Digits", read_digits}, {"Metaspace", read_metaspace},
    {"Punctuation", read_punctuation}, {"Split", read_split},   {NULL, NULL},
};

static const component post_processors[] = {{"ByteLevel", NULL}, {"TemplateProcessing", read_template}, {NULL, NULL}};

// These only undo the stages above, and a token's text is worked out from those stages.
static const component decoders[] = {
    {"ByteFallback", NULL}, {"ByteLevel", NULL}, {"Fuse", NULL}, {"Metaspace", NULL},
    {"Replace", NULL},      {"Strip", NULL},     {NULL, NULL},
};

static bool read_component(const reading *state, const section *place, const json_object *json);

static bool read_sequence(const reading *state, const section *place, const json_object *json) {
    json_object *list = NULL;
    bool ok = qn_json_require(json, place->sequence_key, state->error) &&
              qn_json_get_array(json, place->sequence_key, &list, state->error);
    for (size_t i = 0; ok && i < json_object_array_length(list); i++) {
        ok = read_component(state, place, json_object_array_get_idx(list, i));
    }
    return ok;
}

static bool read_component(const reading *state, const section *place, const json_object *json) {
    const char *type = NULL;
    if (!require_string(json, "type", &type, state->error)) {
        return false;
    }
    if (strcmp(type, "Sequence") == 0) {
        return read_sequence(state, place, json);
    }

    const component *known = place->components;
    while (known->type && strcmp(known->type, type) != 0) {
        known++;
    }
    if (!known->type) {
        return qn_fail(state->error, QUERN_ERROR_UNSUPPORTED, "the type \"%s\" is not supported",
                       qn_excerpt_of_name(type).text);
    }
    if (known->read && !known->read(state, json)) {
        qn_error_prefix(state->error, "%s", type);
        return false;
    }
    return true;
}

static bool read_section(const reading *state, const json_object *root, section place) {
    const json_object *json = qn_json_member(root, place.key);
    if (json && !read_component(state, &place, json)) {
        qn_error_prefix(state->error, "%s", place.key);
        return false;
    }
    return true;
}

bool qn_tokenizer_read_components(qn_tokenizer *tokenizer, const json_object *root, quern_error *error) {
    reading normalizer = {tokenizer, &tokenizer->normalizer, error};
    reading rest = {tokenizer, &tokenizer->pre_tokenizer, error};
    return read_section(&normalizer, root, (section){"normalizer", "normalizers", normalizers}) &&
           read_section(&rest, root, (section){"pre_tokenizer", "pretokenizers", pre_tokenizers}) &&
           read_section(&rest, root, (section){"post_processor", "processors", post_processors}) &&
           read_section(&rest, root, (section){"decoder", "decoders", decoders});
}
