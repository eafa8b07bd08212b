// Finds and parses a model's chat template. chat_render.c renders it.
#include "text/chat_template.h"

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/json.h"
#include "base/utf8.h"
#include "format/gguf_writer.h"
#include "format/model_file.h"
#include "text/chat_template_parts.h"
#include "text/template_file.h"

static const struct {
    const char *name;
    const char *gguf_key;
    const char *file_name;
} purposes[QN_PURPOSE_COUNT] = {
    {"default", "tokenizer.chat_template", "chat_template.jinja"},
    {"tool_use", "tokenizer.chat_template.tool_use", "additional_chat_templates/tool_use.jinja"},
};

static bool add_token(qn_chat_template *chat, const qn_chat_token *token, quern_error *error) {
    size_t size = strlen(token->text);
    if (qn_utf8_valid_length(token->text, size) != size) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the model's %s is not valid UTF-8", token->name);
    }
    qn_chat_token *copy = &chat->tokens[chat->token_count++];
    copy->name = qn_arena_text(&chat->arena, token->name, strlen(token->name), error);
    copy->text = qn_arena_text(&chat->arena, token->text, size, error);
    return copy->name && copy->text;
}

static qn_chat_template *create(const qn_chat_token *tokens, size_t token_count, quern_error *error) {
    qn_chat_template *chat = qn_alloc(1, sizeof *chat, error);
    if (!chat) {
        return NULL;
    }
    chat->tokens = qn_arena_alloc(&chat->arena, token_count, sizeof *tokens, error);
    bool succeeded = chat->tokens != NULL;
    for (size_t i = 0; succeeded && i < token_count; i++) {
        succeeded = !tokens[i].text || add_token(chat, &tokens[i], error);
    }
    if (!succeeded) {
        qn_chat_template_destroy(chat);
        return NULL;
    }
    return chat;
}

void qn_chat_template_destroy(qn_chat_template *chat) {
    if (!chat) {
        return;
    }
    for (size_t i = 0; i < QN_PURPOSE_COUNT; i++) {
        qn_jinja_destroy(chat->templates[i]);
    }
    qn_arena_release(&chat->arena);
    qn_free(chat);
}

static bool parse_source(qn_chat_template *chat, qn_purpose use, const char *source, size_t size, quern_error *error) {
    qn_bytes text = {0};
    qn_jinja_template *parsed = NULL;
    if (qn_bytes_append(&text, source, size, error) && qn_convert_to_utf8(&text, error)) {
        chat->sources[use] = qn_arena_text(&chat->arena, text.data, text.size, error);
        parsed = chat->sources[use] ? qn_jinja_parse(text.data, text.size, error) : NULL;
    }
    qn_bytes_release(&text);
    if (!parsed) {
        qn_error_prefix(error, use == QN_PURPOSE_TOOLS ? "chat template for tools" : "chat template");
        return false;
    }
    qn_jinja_destroy(chat->templates[use]);
    chat->templates[use] = parsed;
    return true;
}

qn_chat_template *qn_chat_template_parse(const char *source, size_t size, const qn_chat_token *tokens,
                                         size_t token_count, quern_error *error) {
    qn_chat_template *chat = create(tokens, token_count, error);
    if (chat && !parse_source(chat, QN_PURPOSE_DEFAULT, source, size, error)) {
        qn_chat_template_destroy(chat);
        return NULL;
    }
    return chat;
}

static bool has_template(const qn_chat_template *chat) {
    return chat->templates[QN_PURPOSE_DEFAULT] || chat->templates[QN_PURPOSE_TOOLS];
}

// Converters write an empty template for a model that has none.
static bool parse_unless_empty(qn_chat_template *chat, qn_purpose use, const char *source, quern_error *error) {
    return !source || !*source || parse_source(chat, use, source, strlen(source), error);
}

static bool load_from_metadata(qn_chat_template *chat, const qn_model_file *file, quern_error *error) {
    for (qn_purpose use = 0; use < QN_PURPOSE_COUNT; use++) {
        const char *source = NULL;
        if (!qn_metadata_get_string(qn_model_file_metadata(file), purposes[use].gguf_key, &source, error) ||
            !parse_unless_empty(chat, use, source, error)) {
            qn_error_prefix(error, "%s", qn_model_file_path(file));
            return false;
        }
    }
    return true;
}

// An item of a list such as [{"name": "default", "template": "..."}].
static bool parse_named(qn_chat_template *chat, const json_object *entry, quern_error *error) {
    const char *name = NULL;
    const char *source = NULL;
    if (!qn_json_as_string(qn_json_member(entry, "name"), "the name of a chat template", &name, error) ||
        !qn_json_as_string(qn_json_member(entry, "template"), "the text of a chat template", &source, error)) {
        return false;
    }
    for (qn_purpose use = 0; use < QN_PURPOSE_COUNT; use++) {
        if (strcmp(name, purposes[use].name) == 0) {
            return parse_unless_empty(chat, use, source, error);
        }
    }
    return true;
}

static bool parse_setting(qn_chat_template *chat, const json_object *settings, quern_error *error) {
    json_object *list = qn_json_member(settings, "chat_template");
    if (!json_object_is_type(list, json_type_array)) {
        const char *source = NULL;
        return qn_json_get_string(settings, "chat_template", &source, error) &&
               parse_unless_empty(chat, QN_PURPOSE_DEFAULT, source, error);
    }

    size_t count = json_object_array_length(list);
    for (size_t i = 0; i < count; i++) {
        if (!parse_named(chat, json_object_array_get_idx(list, i), error)) {
            return false;
        }
    }
    if (count > 0 && !has_template(chat)) {
        return qn_fail(error, QUERN_ERROR_TEMPLATE,
                       "none of the chat templates is named 'default': give the one to use");
    }
    return true;
}

static bool parse_file(qn_chat_template *chat, qn_purpose use, const qn_bytes *text, quern_error *error) {
    json_object *settings = NULL;
    if (!qn_template_file_identify(text, &settings, error)) {
        return false;
    }
    bool succeeded =
        settings ? parse_setting(chat, settings, error) : parse_source(chat, use, text->data, text->size, error);
    json_object_put(settings);
    return succeeded && (has_template(chat) || qn_fail(error, QUERN_ERROR_FORMAT, "its \"chat_template\" is empty"));
}

qn_chat_template *qn_chat_template_parse_file(const char *content, size_t size, const qn_chat_token *tokens,
                                              size_t token_count, quern_error *error) {
    qn_bytes text = {0};
    qn_chat_template *chat = create(tokens, token_count, error);
    if (chat && !(qn_bytes_append(&text, content, size, error) && qn_convert_to_utf8(&text, error) &&
                  parse_file(chat, QN_PURPOSE_DEFAULT, &text, error))) {
        qn_chat_template_destroy(chat);
        chat = NULL;
    }
    qn_bytes_release(&text);
    return chat;
}

static bool load_from_jinja_file(qn_chat_template *chat, qn_purpose use, const qn_model_file *file,
                                 quern_error *error) {
    const char *name = purposes[use].file_name;
    if (!qn_model_file_has(file, name)) {
        return true;
    }
    qn_bytes text = {0};
    bool succeeded = qn_model_file_read_text(file, name, &text, error);
    if (succeeded && !parse_file(chat, use, &text, error)) {
        qn_error_prefix(error, "%s/%s", qn_model_file_path(file), name);
        succeeded = false;
    }
    qn_bytes_release(&text);
    return succeeded;
}

static bool load_from_json_file(qn_chat_template *chat, const qn_model_file *file, const char *name,
                                quern_error *error) {
    if (has_template(chat) || !qn_model_file_has(file, name)) {
        return true;
    }
    json_object *settings = qn_model_file_read_json(file, name, error);
    if (!settings) {
        return false;
    }
    bool succeeded = parse_setting(chat, settings, error);
    if (!succeeded) {
        qn_error_prefix(error, "%s/%s", qn_model_file_path(file), name);
    }
    json_object_put(settings);
    return succeeded;
}

// The first place that has a template decides.
static bool load_from_folder(qn_chat_template *chat, const qn_model_file *file, quern_error *error) {
    return load_from_jinja_file(chat, QN_PURPOSE_DEFAULT, file, error) &&
           load_from_jinja_file(chat, QN_PURPOSE_TOOLS, file, error) &&
           load_from_json_file(chat, file, "chat_template.json", error) &&
           load_from_json_file(chat, file, "tokenizer_config.json", error);
}

bool qn_chat_template_load(const qn_model_file *file, const qn_chat_token *tokens, size_t token_count,
                           qn_chat_template **chat, quern_error *error) {
    *chat = create(tokens, token_count, error);
    if (!*chat) {
        return false;
    }
    bool succeeded = qn_model_file_format(file) == QN_FORMAT_GGUF ? load_from_metadata(*chat, file, error)
                                                                  : load_from_folder(*chat, file, error);
    if (!succeeded || !has_template(*chat)) {
        qn_chat_template_destroy(*chat);
        *chat = NULL;
    }
    return succeeded;
}

bool qn_chat_template_mentions(const qn_chat_template *chat, const char *text) {
    for (qn_purpose use = 0; use < QN_PURPOSE_COUNT; use++) {
        if (chat->sources[use] && strstr(chat->sources[use], text)) {
            return true;
        }
    }
    return false;
}

void qn_chat_template_write_gguf(const qn_chat_template *chat, qn_gguf_writer *writer) {
    for (qn_purpose use = 0; use < QN_PURPOSE_COUNT; use++) {
        if (chat->templates[use]) {
            qn_gguf_put_string(writer, purposes[use].gguf_key, chat->sources[use]);
        }
    }
}
