// A scanner for the tables of a tokenizer.json. It checks the tables, and leaves checking the rest to json-c.
#include "text/tokenizer/json_tables.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"
#include "text/tokenizer/excerpt.h"

// A NUL follows the text, and ends every scan.
typedef struct scanner {
    const qn_bytes *text;
    char *next;
    quern_error *error;
} scanner;

static size_t offset_of(const scanner *scan) {
    return (size_t)(scan->next - scan->text->data);
}

static bool fail_expecting(const scanner *scan, const char *expected) {
    if (offset_of(scan) == scan->text->size) {
        return qn_fail(scan->error, QUERN_ERROR_FORMAT, "the JSON ends early, after %s bytes: the file is incomplete",
                       qn_grouped(scan->text->size).text);
    }
    return qn_fail(scan->error, QUERN_ERROR_FORMAT, "expected %s at byte %s, but found \"%s\"", expected,
                   qn_grouped(offset_of(scan)).text,
                   qn_excerpt_of(scan->next, qn_min(scan->text->size - offset_of(scan), 20)).text);
}

// The next byte that is not white space.
static char peek(scanner *scan) {
    char *next = scan->next;
    while (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t') {
        next++;
    }
    scan->next = next;
    return *next;
}

static bool take(scanner *scan, char wanted) {
    bool found = peek(scan) == wanted;
    scan->next += found;
    return found;
}

static bool expect(scanner *scan, char wanted) {
    return take(scan, wanted) || fail_expecting(scan, (const char[]){'\'', wanted, '\'', '\0'});
}

// Gives what is between the quotes, with its escapes.
static bool skip_string(scanner *scan, qn_span *raw) {
    if (!take(scan, '"')) {
        return fail_expecting(scan, "a string");
    }

    char *end = scan->next;
    while (*end != '"' && (uint8_t)*end >= ' ') {
        end += *end == '\\' && end[1] != '\0' ? 2 : 1;
    }
    *raw = (qn_span){scan->next, (size_t)(end - scan->next)};
    scan->next = end + (*end == '"');
    return *end == '"' || fail_expecting(scan, "the end of a string");
}

static bool skip_value(scanner *scan) {
    for (size_t depth = 0;;) {
        char next = peek(scan);
        qn_span ignored;
        if (next == '\0') {
            return fail_expecting(scan, "a value");
        }
        if (depth == 0 && (next == ',' || next == '}' || next == ']')) {
            return true;
        }

        if (next != '"') {
            depth += next == '{' || next == '[';
            depth -= next == '}' || next == ']';
            scan->next++;
        } else if (!skip_string(scan, &ignored)) {
            return false;
        }
    }
}

// Calls `visit` at the start of each member of an object, or of each item of an array.
static bool read_list(scanner *scan, const char brackets[2], bool (*visit)(scanner *, void *), void *context) {
    if (!expect(scan, brackets[0])) {
        return false;
    }
    if (take(scan, brackets[1])) {
        return true;
    }
    do {
        if (!visit(scan, context)) {
            return false;
        }
    } while (take(scan, ','));
    return expect(scan, brackets[1]);
}

static bool visit_model_member(scanner *scan, void *context) {
    qn_json_tables *tables = context;
    qn_span key;
    if (!skip_string(scan, &key) || !expect(scan, ':')) {
        return false;
    }

    qn_json_span span = {.start = offset_of(scan)};
    if (!skip_value(scan)) {
        return false;
    }
    span.end = offset_of(scan);

    if (qn_span_is(key, "vocab")) {
        tables->vocabulary = span;
    } else if (qn_span_is(key, "merges")) {
        tables->merges = span;
    }
    return true;
}

static bool visit_root_member(scanner *scan, void *tables) {
    qn_span key;
    if (!skip_string(scan, &key) || !expect(scan, ':')) {
        return false;
    }
    return qn_span_is(key, "model") ? read_list(scan, "{}", visit_model_member, tables) : skip_value(scan);
}

json_object *qn_json_tables_open(qn_json_tables *tables, qn_bytes *text, quern_error *error) {
    *tables = (qn_json_tables){.text = text};
    if (!qn_bytes_append(text, "", 0, error) ||
        !read_list(&(scanner){text, text->data, error}, "{}", visit_root_member, tables)) {
        return NULL;
    }

    bool vocabulary_first = tables->vocabulary.start < tables->merges.start;
    qn_json_span cuts[] = {vocabulary_first ? tables->vocabulary : tables->merges,
                           vocabulary_first ? tables->merges : tables->vocabulary};
    qn_bytes rest = {0};
    size_t copied = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < QN_COUNT(cuts); i++) {
        if (cuts[i].end > 0) {
            ok = qn_bytes_append(&rest, text->data + copied, cuts[i].start - copied, error) &&
                 qn_bytes_append(&rest, "null", strlen("null"), error);
            copied = cuts[i].end;
        }
    }

    ok = ok && qn_bytes_append(&rest, text->data + copied, text->size - copied, error);
    json_object *root =
        ok ? qn_json_parse_object(rest.data, rest.size, QN_JSON_HUGE_AS_FLOAT | QN_JSON_NUL_IN_KEYS, error) : NULL;
    qn_bytes_release(&rest);
    return root;
}

// Reads \uXXXX, or returns false.
static bool take_code_unit(scanner *scan, uint32_t *unit) {
    if (strncmp(scan->next, "\\u", 2) != 0 || strspn(scan->next + 2, "0123456789abcdefABCDEF") < 4) {
        return false;
    }
    char digits[5] = {0};
    memcpy(digits, scan->next + 2, 4);
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    scan->next += 6;
    return true;
}

static bool read_escape(scanner *scan, uint32_t *character) {
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, scan->next[1], sizeof letters - 1);
    if (letter) {
        *character = (uint8_t)meanings[letter - letters];
        scan->next += 2;
        return true;
    }

    if (!take_code_unit(scan, character)) {
        return fail_expecting(scan, "a valid escape");
    }
    if (*character < 0xD800 || *character > 0xDFFF) {
        return true;
    }

    uint32_t low = 0;
    if (*character > 0xDBFF || !take_code_unit(scan, &low) || low < 0xDC00 || low > 0xDFFF) {
        return fail_expecting(scan, "both halves of a surrogate pair");
    }
    *character = 0x10000 + ((*character - 0xD800) << 10) + (low - 0xDC00);
    return true;
}

// No escape is shorter than what it stands for, so the string is rewritten where it lies.
static bool read_string(scanner *scan, qn_span *string) {
    if (!skip_string(scan, string)) {
        return false;
    }
    char *end = scan->next - 1;
    char *written = memchr(end - string->size, '\\', string->size);
    if (!written) {
        return true;
    }

    scanner inside = {scan->text, written, scan->error};
    while (inside.next < end) {
        uint32_t character = 0;
        char bytes[4] = {*inside.next};
        size_t length = 1;
        if (*inside.next != '\\') {
            inside.next++;
        } else if (read_escape(&inside, &character)) {
            length = qn_utf8_encode(character, bytes);
        } else {
            return false;
        }
        memcpy(written, bytes, length);
        written += length;
    }
    string->size = (size_t)(written - string->bytes);
    return true;
}

static bool read_table(const qn_json_tables *tables, qn_json_span span, const char brackets[2],
                       bool (*visit)(scanner *, void *), void *context, quern_error *error) {
    if (span.end == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "it is missing");
    }

    scanner scan = {tables->text, tables->text->data + span.start, error};
    if (!read_list(&scan, brackets, visit, context)) {
        return false;
    }
    peek(&scan);
    return offset_of(&scan) == span.end || fail_expecting(&scan, "',' or '}'");
}

typedef struct vocabulary_reading {
    qn_vocabulary *vocabulary;
    bool byte_fallback;
} vocabulary_reading;

static bool visit_token(scanner *scan, void *context) {
    const vocabulary_reading *reading = context;
    qn_span spelling;
    if (!read_string(scan, &spelling) || !expect(scan, ':')) {
        return false;
    }
    if (peek(scan) < '0' || peek(scan) > '9') {
        return fail_expecting(scan, "a token id");
    }

    uint64_t id = strtoull(scan->next, &scan->next, 10);
    if (id < reading->vocabulary->count && reading->vocabulary->entries[id].kind != QN_KIND_UNUSED) {
        return qn_fail(scan->error, QUERN_ERROR_FORMAT, "two tokens have the id %s", qn_grouped(id).text);
    }
    bool is_byte = reading->byte_fallback && qn_spelled_byte(spelling) >= 0;
    return qn_vocabulary_set(reading->vocabulary, id, spelling, is_byte ? QN_KIND_BYTE : QN_KIND_NORMAL, scan->error);
}

bool qn_json_tables_read_vocabulary(const qn_json_tables *tables, bool byte_fallback, qn_vocabulary *vocabulary,
                                    quern_error *error) {
    vocabulary_reading reading = {vocabulary, byte_fallback};
    if (!read_table(tables, tables->vocabulary, "{}", visit_token, &reading, error)) {
        qn_error_prefix(error, "model.vocab");
        return false;
    }
    return qn_vocabulary_index(vocabulary, error);
}

typedef struct merges_reading {
    const qn_vocabulary *vocabulary;
    qn_merges *merges;
} merges_reading;

// "a b" in older files, ["a", "b"] in newer ones.
static bool visit_merge(scanner *scan, void *context) {
    const merges_reading *reading = context;
    qn_span left;
    qn_span right;
    if (!take(scan, '[')) {
        return read_string(scan, &left) && qn_merges_add_line(reading->merges, reading->vocabulary, left, scan->error);
    }
    return read_string(scan, &left) && expect(scan, ',') && read_string(scan, &right) && expect(scan, ']') &&
           qn_merges_add(reading->merges, reading->vocabulary, left, right, scan->error);
}

bool qn_json_tables_read_merges(const qn_json_tables *tables, const qn_vocabulary *vocabulary, qn_merges *merges,
                                quern_error *error) {
    merges_reading reading = {vocabulary, merges};
    if (!read_table(tables, tables->merges, "[]", visit_merge, &reading, error)) {
        qn_error_prefix(error, "model.merges");
        return false;
    }
    return qn_merges_index(merges, error);
}
