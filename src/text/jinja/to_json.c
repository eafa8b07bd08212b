// Writes a value as Python's json.dumps does. Not through json-c, which would lose the origins and spaces differently.
#include "text/jinja/json.h"

#include <inttypes.h>
#include <math.h>

#include "text/jinja/collections.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

typedef struct json_writer {
    jinja_run *run;
    const jinja_json_style *style;
    jinja_value text;
    int64_t level;
} json_writer;

static void write_value(json_writer *writer, const jinja_value *value);

static bool escape_control(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    static const char *const named[] = {['\b'] = "\\b", ['\t'] = "\\t", ['\n'] = "\\n", ['\f'] = "\\f",
                                        ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\"};
    if (character <= '\\' && named[character]) {
        qn_jinja_append_text(run, target, named[character], origin);
    } else if (character < ' ') {
        qn_jinja_append_format(run, target, origin, "\\u%04" PRIx32, character);
    } else {
        return false;
    }
    return true;
}

static bool escape_to_ascii(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    if (character < 0x7F) {
        return escape_control(run, target, character, origin);
    }
    if (character > 0xFFFF) {
        qn_jinja_append_format(run, target, origin, "\\u%04" PRIx32, 0xD800 + ((character - 0x10000) >> 10));
        character = 0xDC00 + (character & 0x3FF);
    }
    qn_jinja_append_format(run, target, origin, "\\u%04" PRIx32, character);
    return true;
}

static void write_string(json_writer *writer, jinja_value string) {
    uint8_t origin = qn_jinja_overall_origin(string);
    qn_jinja_append_text(writer->run, &writer->text, "\"", origin);
    qn_jinja_append_escaped(writer->run, &writer->text, string,
                            writer->style->ensure_ascii ? escape_to_ascii : escape_control);
    qn_jinja_append_text(writer->run, &writer->text, "\"", origin);
}

// None, a boolean or a number.
static jinja_value scalar_text(jinja_run *run, jinja_value value) {
    const char *word = NULL;
    if (value.kind == JINJA_NONE) {
        word = "null";
    } else if (value.kind == JINJA_BOOLEAN) {
        word = value.integer ? "true" : "false";
    } else if (value.kind == JINJA_FLOAT && isnan(value.number)) {
        word = "NaN";
    } else if (value.kind == JINJA_FLOAT && isinf(value.number)) {
        word = value.number < 0 ? "-Infinity" : "Infinity";
    } else if (!qn_jinja_is_number(value)) {
        return qn_jinja_fail_type(run, "write as JSON", value);
    }
    return word ? qn_jinja_with_origin(qn_jinja_literal(word), value.origin) : qn_jinja_to_string(run, value);
}

static void start_line(json_writer *writer, uint8_t origin) {
    if (writer->style->indent.kind == JINJA_STRING) {
        qn_jinja_append_text(writer->run, &writer->text, "\n", origin);
        for (int64_t i = 0; i < writer->level && qn_jinja_spend(writer->run, 1); i++) {
            qn_jinja_append(writer->run, &writer->text, writer->style->indent);
        }
    }
}

// `keys` is NULL for an array.
static void write_members(json_writer *writer, const jinja_value *keys, const jinja_value *values, uint8_t origin) {
    jinja_run *run = writer->run;
    qn_jinja_append_text(run, &writer->text, keys ? "{" : "[", origin);
    writer->level++;
    for (size_t i = 0; i < values->count && !run->failed; i++) {
        if (i > 0) {
            qn_jinja_append(run, &writer->text, writer->style->item_separator);
        }
        start_line(writer, origin);
        if (keys) {
            jinja_value key = qn_jinja_at(*keys, i);
            write_string(writer, key.kind == JINJA_STRING ? key : scalar_text(run, key));
            qn_jinja_append(run, &writer->text, writer->style->key_separator);
        }
        jinja_value value = qn_jinja_at(*values, i);
        write_value(writer, &value);
    }
    writer->level--;
    if (values->count > 0) {
        start_line(writer, origin);
    }
    qn_jinja_append_text(run, &writer->text, keys ? "}" : "]", origin);
}

static void write_value(json_writer *writer, const jinja_value *value) {
    jinja_run *run = writer->run;
    if (!qn_jinja_enter(run)) {
        return;
    }
    if (value->kind == JINJA_STRING) {
        write_string(writer, *value);
    } else if (value->kind == JINJA_LIST || value->kind == JINJA_TUPLE) {
        write_members(writer, NULL, value, value->origin);
    } else if (value->kind == JINJA_DICT) {
        jinja_value keys = value->dict->keys;
        jinja_value values = value->dict->values;
        if (writer->style->sort_keys) {
            values = qn_jinja_sort(run, values, keys, false);
            keys = qn_jinja_sort(run, keys, keys, false);
        }
        write_members(writer, &keys, &values, value->origin);
    } else {
        qn_jinja_append(run, &writer->text, scalar_text(run, *value));
    }
    qn_jinja_leave(run);
}

jinja_value qn_jinja_to_json(jinja_run *run, jinja_value value, const jinja_json_style *style) {
    json_writer writer = {.run = run, .style = style, .text = qn_jinja_literal("")};
    write_value(&writer, &value);
    return writer.text;
}
