// Each state has a function that takes one piece of a value whole, or nothing.
#include "text/tools/value_reader.h"

#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "text/tools/formats.h"

enum {
    LONGEST_WORD = 1024
};

typedef enum reader_state {
    AT_VALUE,
    AT_FIRST_ITEM, // or at the end of an empty array or object
    AT_KEY,
    AT_COLON,
    AFTER_VALUE,
    IN_STRING,
    IN_RAW_STRING,
    STATE_COUNT,
} reader_state;

void qn_sink_write(qn_sink *sink, const char *bytes, size_t size) {
    if (sink) {
        memcpy(sink->bytes + sink->size, bytes, size);
        sink->size += size;
    }
}

void qn_sink_escape(qn_sink *sink, const char *bytes, size_t size) {
    if (sink) {
        sink->size += qn_json_escape(sink->bytes + sink->size, bytes, size);
    }
}

static void copy(qn_look *look, size_t size, qn_sink *sink) {
    qn_sink_write(sink, look->text + look->at, size);
    look->at += size;
}

// ---- Words ----------------------------------------------------------------------------------------------------------

static bool skip_digits(const char **at) {
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count > 0;
}

static bool is_number(const char *word) {
    const char *at = word + (word[0] == '-');
    if (*at == '0') {
        at++;
    } else if (!skip_digits(&at)) {
        return false;
    }
    if (*at == '.') {
        at++;
        if (!skip_digits(&at)) {
            return false;
        }
    }
    if (*at == 'e' || *at == 'E') {
        at++;
        at += *at == '+' || *at == '-';
        if (!skip_digits(&at)) {
            return false;
        }
    }
    return *at == '\0';
}

// NULL if it is neither a number nor a constant.
static const char *spell_word(const char *word) {
    static const char *const constants[][2] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    for (size_t i = 0; i < QN_COUNT(constants); i++) {
        if (strcmp(word, constants[i][0]) == 0 || strcmp(word, constants[i][1]) == 0) {
            return constants[i][0];
        }
    }
    return is_number(word) ? word : NULL;
}

static void read_word(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    char word[LONGEST_WORD + 2] = "";
    size_t size = 0;
    while (look->at < look->size && size <= LONGEST_WORD &&
           qn_is_one_of(look->text[look->at], "0123456789+-.EFNTaeflnorstu")) {
        word[size++] = look->text[look->at++];
    }

    const char *spelling = spell_word(word);
    if (size <= LONGEST_WORD && look->at == look->size) {
        look->verdict = QN_MAYBE;
    } else if (size > LONGEST_WORD || !spelling) {
        look->verdict = QN_NO;
    } else {
        qn_sink_write(sink, spelling, strlen(spelling));
        reader->state = AFTER_VALUE;
    }
}

// ---- Strings --------------------------------------------------------------------------------------------------------

static bool begin_string(qn_value_reader *reader, qn_look *look, bool is_key, qn_sink *sink) {
    bool is_raw = reader->is_gemma && qn_look_maybe(look, QN_GEMMA_QUOTE);
    if (!is_raw && !qn_look_maybe(look, "\"")) {
        return false;
    }
    qn_sink_write(sink, "\"", 1);
    reader->state = is_raw ? IN_RAW_STRING : IN_STRING;
    reader->is_in_key = is_key;
    return true;
}

static void end_string(qn_value_reader *reader, qn_sink *sink) {
    qn_sink_write(sink, "\"", 1);
    reader->state = reader->is_in_key ? AT_COLON : AFTER_VALUE;
}

// Of the escape that the look is at, or 0 if the backslash begins none.
static size_t escape_size(qn_look *look) {
    const char *escape = look->text + look->at;
    size_t size = 2;
    for (size_t i = 1; i < size; i++) {
        if (look->at + i == look->size) {
            look->verdict = QN_MAYBE;
            return 0;
        }
        if (!qn_is_one_of(escape[i], i == 1 ? "\"\\/bfnrtu" : "0123456789abcdefABCDEF")) {
            return 0;
        }
        size = escape[1] == 'u' ? 6 : 2;
    }
    return size;
}

static void read_string(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    bool is_raw = reader->state == IN_RAW_STRING;
    if (qn_look_maybe(look, is_raw ? QN_GEMMA_QUOTE : "\"")) {
        end_string(reader, sink);
        return;
    }

    size_t escaped = !is_raw && look->text[look->at] == '\\' ? escape_size(look) : 0;
    if (escaped > 0) {
        copy(look, escaped, sink);
    } else if (look->verdict == QN_YES) {
        qn_sink_escape(sink, look->text + look->at++, 1);
    }
}

// ---- Structure ------------------------------------------------------------------------------------------------------

static void read_value(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    char first = look->text[look->at];
    if (first != '{' && first != '[') {
        if (!begin_string(reader, look, false, sink) && look->verdict == QN_YES) {
            read_word(reader, look, sink);
        }
    } else if (reader->depth == QN_JSON_MAX_DEPTH) {
        look->verdict = QN_NO;
    } else {
        reader->closers[reader->depth++] = first == '{' ? '}' : ']';
        reader->state = AT_FIRST_ITEM;
        copy(look, 1, sink);
    }
}

static void read_key(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    if (begin_string(reader, look, true, sink) || look->verdict != QN_YES) {
        return;
    }
    if (!reader->is_gemma) {
        look->verdict = QN_NO;
        return;
    }

    qn_span key = qn_look_name(look, ":");
    if (look->verdict == QN_YES) {
        qn_sink_write(sink, "\"", 1);
        qn_sink_escape(sink, key.bytes, key.size);
        qn_sink_write(sink, "\"", 1);
        reader->state = AT_COLON;
    }
}

static void read_colon(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    qn_look_for(look, ":");
    if (look->verdict == QN_YES) {
        qn_sink_write(sink, ":", 1);
        reader->state = AT_VALUE;
    }
}

static void read_between_items(qn_value_reader *reader, qn_look *look, qn_sink *sink) {
    char closer = reader->closers[reader->depth - 1];
    char next = look->text[look->at];
    if (next == closer) {
        copy(look, 1, sink);
        reader->depth--;
        reader->state = AFTER_VALUE;
    } else if (reader->state == AT_FIRST_ITEM || next == ',') {
        copy(look, reader->state != AT_FIRST_ITEM, sink);
        reader->state = closer == '}' ? AT_KEY : AT_VALUE;
    } else {
        look->verdict = QN_NO;
    }
}

qn_verdict qn_value_read(qn_value_reader *reader, const char *text, size_t size, size_t *at, qn_sink *sink) {
    static void (*const readers[STATE_COUNT])(qn_value_reader *, qn_look *, qn_sink *) = {
        [AT_VALUE] = read_value,       [AT_FIRST_ITEM] = read_between_items, [AT_KEY] = read_key,
        [AT_COLON] = read_colon,       [AFTER_VALUE] = read_between_items,   [IN_STRING] = read_string,
        [IN_RAW_STRING] = read_string,
    };

    while (reader->state != AFTER_VALUE || reader->depth > 0) {
        if (*at == size) {
            return QN_MAYBE;
        }

        qn_look look = {text, size, *at, QN_YES};
        if (reader->state < IN_STRING && qn_is_space(text[*at])) {
            copy(&look, 1, reader->depth > 0 ? sink : NULL);
        } else {
            readers[reader->state](reader, &look, sink);
        }
        if (look.verdict != QN_YES) {
            return look.verdict;
        }
        *at = look.at;
    }
    return QN_YES;
}
