// A tree as JSON text.
#include "json/tree.h"

#include <inttypes.h>
#include <string.h>

#include "base/bytes.h"
#include "base/utf8.h"

typedef struct writer {
    qn_bytes text;
    bool is_indented;
    int depth;
} writer;

static bool put(writer *w, const char *text) {
    return qn_bytes_append(&w->text, text, strlen(text), NULL);
}

static bool needs_escape(uint32_t code) {
    return code < ' ' || code == '"' || code == '\\' || code == 0x85 || code == 0x2028 || code == 0x2029;
}

static bool put_escape(writer *w, uint32_t code) {
    static const char meanings[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *meaning = code < 0x80 ? memchr(meanings, (int)code, sizeof meanings - 1) : NULL;
    return meaning ? qn_bytes_print(&w->text, NULL, "\\%c", letters[meaning - meanings])
                   : qn_bytes_print(&w->text, NULL, "\\u%04" PRIx32, code);
}

static bool put_string(writer *w, const char *string, size_t size) {
    bool is_well = put(w, "\"");
    size_t written = 0;
    for (size_t at = 0; is_well && at < size;) {
        uint32_t code = (unsigned char)string[at];
        size_t length = code < 0x80 ? 1 : qn_utf8_decode(string + at, size - at, &code);
        if (length > 0 && needs_escape(code)) {
            is_well = qn_bytes_append(&w->text, string + written, at - written, NULL) && put_escape(w, code);
            written = at + length;
        }
        at += length > 0 ? length : 1;
    }
    return is_well && qn_bytes_append(&w->text, string + written, size - written, NULL) && put(w, "\"");
}

static bool start_line(writer *w, const char *before) {
    return put(w, before) && (!w->is_indented || qn_bytes_print(&w->text, NULL, "\n%*s", 2 * w->depth, ""));
}

static bool put_value(writer *w, json_object *value);

static bool put_array(writer *w, const json_object *array) {
    bool is_well = put(w, "[");
    w->depth++;
    for (size_t i = 0; is_well && i < json_object_array_length(array); i++) {
        is_well = start_line(w, i > 0 ? "," : "") && put_value(w, json_object_array_get_idx(array, i));
    }
    w->depth--;
    return is_well && start_line(w, "") && put(w, "]");
}

static bool put_object(writer *w, const json_object *object) {
    bool is_well = put(w, "{");
    const char *separator = "";
    w->depth++;
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        is_well = is_well && start_line(w, separator) && put_string(w, member.key, strlen(member.key)) &&
                  put(w, w->is_indented ? ": " : ":") && put_value(w, member.val);
        separator = ",";
    }
    w->depth--;
    return is_well && start_line(w, "") && put(w, "}");
}

static bool put_value(writer *w, json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        return put(w, "null");
    case json_type_boolean:
        return put(w, json_object_get_boolean(value) ? "true" : "false");
    case json_type_int:
        return json_object_get_int64(value) < 0
                   ? qn_bytes_print(&w->text, NULL, "%" PRId64, json_object_get_int64(value))
                   : qn_bytes_print(&w->text, NULL, "%" PRIu64, json_object_get_uint64(value));
    case json_type_double: // json_object_new_double_s keeps its spelling there
        return json_object_get_userdata(value) ? put(w, json_object_get_userdata(value))
                                               : qn_bytes_print(&w->text, NULL, "%.17g", json_object_get_double(value));
    case json_type_string:
        return put_string(w, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    case json_type_array:
        return put_array(w, value);
    default:
        return put_object(w, value);
    }
}

char *qn_tree_text(json_object *value, bool is_indented) {
    writer w = {.is_indented = is_indented};
    if (!put_value(&w, value)) {
        qn_bytes_release(&w.text);
    }
    return w.text.data;
}
