// Parsing JSON. json-c checks the structure and builds the tree. A scan of the tokens runs ahead of it, to refuse what
// even its strict mode lets through or changes, and to hand it another spelling of what it would misread.
#include "base/json.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/encoding.h"
#include "base/utf8.h"

typedef struct parser {
    const char *text;
    size_t size;
    unsigned flags;
    quern_error *error;

    size_t at;  // how far the scan has come
    size_t fed; // how far json-c has
    json_tokener *tokener;
    json_object *value;
    bool complete;

    size_t depth;
    size_t value_count;
    size_t object_count;
    json_object *keys[QN_JSON_MAX_DEPTH + 1]; // with QN_JSON_UNIQUE_KEYS, the set of keys seen at each open depth
} parser;

static bool fail_at(const parser *p, size_t position, quern_status status, const char *cause) {
    size_t line = 1;
    size_t column = 1;
    for (size_t at = 0; at < position && at < p->size; at++) {
        line += p->text[at] == '\n';
        column = p->text[at] == '\n' ? 1 : column + ((p->text[at] & 0xc0) != 0x80);
    }
    return qn_fail(p->error, status, "%s at line %zu, column %zu: %s",
                   status == QUERN_ERROR_FORMAT ? "invalid JSON" : "cannot read the JSON", line, column, cause);
}

static bool fail_for_memory(const parser *p) {
    return qn_fail(p->error, QUERN_ERROR_MEMORY, "out of memory while reading JSON");
}

static bool feed(parser *p, const char *piece, size_t size) {
    if (p->complete || size == 0) {
        return true;
    }
    p->value = json_tokener_parse_ex(p->tokener, piece, (int)size);
    enum json_tokener_error status = json_tokener_get_error(p->tokener);
    p->complete = status == json_tokener_success;
    return p->complete || status == json_tokener_continue ||
           fail_at(p, p->fed + json_tokener_get_parse_end(p->tokener), QUERN_ERROR_FORMAT,
                   json_tokener_error_desc(status));
}

static bool feed_up_to(parser *p, size_t position) {
    bool succeeded = feed(p, p->text + p->fed, position - p->fed);
    p->fed = position;
    return succeeded;
}

// json-c reads `spelling` in place of the `length` bytes at `position`.
static bool substitute(parser *p, size_t position, size_t length, const char *spelling) {
    bool succeeded = feed_up_to(p, position) && feed(p, spelling, strlen(spelling));
    p->fed += length;
    return succeeded;
}

// A fault in the structure before `position` comes first.
static bool refuse(parser *p, size_t position, quern_status status, const char *cause) {
    return feed_up_to(p, qn_max(position, p->fed)) && fail_at(p, position, status, cause);
}

// -1 unless a \uXXXX stands at `position`.
static long escaped_unit(const parser *p, size_t position) {
    char digits[5] = {0};
    if (p->size - position < 6 || memcmp(p->text + position, "\\u", 2) != 0) {
        return -1;
    }
    memcpy(digits, p->text + position + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

// Whether the string that ends before `end` is a key.
static bool colon_follows(const parser *p, size_t end) {
    while (end < p->size && p->text[end] != '\0' && strchr(" \t\r\n", p->text[end])) {
        end++;
    }
    return end < p->size && p->text[end] == ':';
}

static bool respell_escapes(parser *p, size_t start, size_t end) {
    bool is_key = colon_follows(p, end);
    for (size_t at = start; at < end; at += p->text[at] == '\\' ? 2 : 1) {
        long unit = escaped_unit(p, at);
        if (unit == 0 && is_key) {
            if (!(p->flags & QN_JSON_NUL_IN_KEYS)) {
                return refuse(p, at, QUERN_ERROR_UNSUPPORTED, "a key holds U+0000");
            }
            if (!substitute(p, at, 6, "\xc0\x80")) {
                return false;
            }
        }

        // json-c 0.16 takes characters such as U+1D800 and U+2D800 for surrogates, and replaces them.
        long low = (unit & 0xfc3e) == 0xd836 ? escaped_unit(p, at + 6) : -1;
        if ((low & 0xfc00) == 0xdc00) {
            char character[5] = {0};
            (void)qn_utf8_encode((uint32_t)(0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff))), character);
            if (!substitute(p, at, 12, character)) {
                return false;
            }
        }
    }
    return true;
}

static bool remember_key(parser *p, size_t start, const char *key) {
    json_object **keys = &p->keys[p->depth];
    if (!*keys) {
        *keys = json_object_new_object();
    }
    if (*keys && json_object_object_get_ex(*keys, key, NULL)) {
        char cause[256];
        qn_print(cause, sizeof cause, "the key \"%.200s\" appears twice", key);
        return refuse(p, start, QUERN_ERROR_FORMAT, cause);
    }
    return (*keys && json_object_object_add(*keys, key, NULL) == 0) || fail_for_memory(p);
}

// Keys are compared once decoded, since there are several ways to write each character.
static bool check_unique(parser *p, size_t start, size_t end) {
    json_tokener *tokener = json_tokener_new_ex(1);
    if (!tokener) {
        return fail_for_memory(p);
    }
    json_object *key = json_tokener_parse_ex(tokener, p->text + start, (int)(end - start));
    json_tokener_free(tokener);

    bool unique = !key || remember_key(p, start, json_object_get_string(key)); // a bad key fails in the main parse
    json_object_put(key);
    return unique;
}

static bool scan_string(parser *p) {
    size_t start = p->at;
    size_t at = start + 1;
    bool has_unit_escape = false;
    while (at < p->size && p->text[at] != '"') {
        uint32_t character = (unsigned char)p->text[at];
        size_t length = character < 0x80 ? 1 : qn_utf8_decode(p->text + at, p->size - at, &character);
        if (length == 0) {
            return refuse(p, at, QUERN_ERROR_FORMAT, "the text is not UTF-8");
        }
        if (character < ' ') {
            return refuse(p, at, QUERN_ERROR_FORMAT, "a string holds a line end or another control character");
        }
        if (character == '\\' && at + 1 < p->size) {
            has_unit_escape |= p->text[at + 1] == 'u';
            length += p->text[at + 1] == '"' || p->text[at + 1] == '\\';
        }
        at += length;
    }
    p->at = qn_min(at + 1, p->size);

    if (has_unit_escape && !respell_escapes(p, start, p->at)) {
        return false;
    }
    return !(p->flags & QN_JSON_UNIQUE_KEYS) || !colon_follows(p, p->at) || check_unique(p, start, p->at);
}

static bool take(parser *p, const char *word) {
    size_t length = strlen(word);
    bool found = p->size - p->at >= length && memcmp(p->text + p->at, word, length) == 0;
    p->at += found ? length : 0;
    return found;
}

static size_t take_digits(parser *p) {
    size_t start = p->at;
    while (p->at < p->size && p->text[p->at] >= '0' && p->text[p->at] <= '9') {
        p->at++;
    }
    return p->at - start;
}

static bool integer_fits(const char *digits, size_t count, bool negative) {
    const char *largest = negative ? "9223372036854775808" : "18446744073709551615";
    return count < strlen(largest) || (count == strlen(largest) && memcmp(digits, largest, count) <= 0);
}

static bool scan_number(parser *p) {
    size_t start = p->at;
    bool negative = take(p, "-");
    const char *digits = p->text + p->at;
    size_t digit_count = take_digits(p);
    size_t integer_end = p->at;

    bool valid = digit_count == 1 || (digit_count > 1 && digits[0] != '0');
    if (valid && take(p, ".")) {
        valid = take_digits(p) > 0;
    }
    if (valid && (take(p, "e") || take(p, "E"))) {
        (void)(take(p, "+") || take(p, "-"));
        valid = take_digits(p) > 0;
    }
    if (!valid || take(p, "-")) {
        return refuse(p, start, QUERN_ERROR_FORMAT, "a number is malformed");
    }

    if (p->at > integer_end || integer_fits(digits, digit_count, negative)) {
        return true;
    }
    if (p->flags & QN_JSON_HUGE_AS_FLOAT) {
        return substitute(p, p->at, 0, ".0");
    }
    return refuse(p, start, QUERN_ERROR_LIMIT, "an integer does not fit in 64 bits");
}

static bool scan_word_or_number(parser *p) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    char first = p->text[p->at];
    if (first >= '0' && first <= '9') {
        return scan_number(p);
    }
    for (size_t i = 0; i < QN_COUNT(words); i++) {
        if (take(p, words[i])) {
            return true;
        }
    }
    return first == '-' ? scan_number(p) : refuse(p, p->at, QUERN_ERROR_FORMAT, "unexpected character");
}

static bool count_within(parser *p, size_t *count, size_t limit, const char *things) {
    if (*count < limit) {
        ++*count;
        return true;
    }
    char cause[96];
    qn_print(cause, sizeof cause, "it passes the limit of %s %s", qn_grouped(limit).text, things);
    return fail_at(p, p->at - 1, QUERN_ERROR_LIMIT, cause); // not `refuse`, which would build the tree so far
}

static bool scan_token(parser *p) {
    char first = p->text[p->at];
    switch (first) {
    case '"':
        return scan_string(p);
    case '{':
    case '[':
        p->at++;
        return count_within(p, &p->depth, QN_JSON_MAX_DEPTH, "levels of nesting") &&
               count_within(p, &p->value_count, QN_JSON_MAX_VALUES, "values") &&
               (first == '[' || count_within(p, &p->object_count, QN_JSON_MAX_OBJECTS, "objects"));
    case '}':
    case ']':
        p->at++;
        json_object_put(p->keys[p->depth]);
        p->keys[p->depth] = NULL;
        p->depth -= p->depth > 0;
        return true;
    case ',':
        p->at++;
        return count_within(p, &p->value_count, QN_JSON_MAX_VALUES, "values");
    case ':':
    case ' ':
    case '\t':
    case '\r':
    case '\n':
        p->at++;
        return true;
    default:
        return scan_word_or_number(p);
    }
}

static bool run(parser *p) {
    if (p->size >= INT_MAX) {
        return qn_fail(p->error, QUERN_ERROR_LIMIT, "the JSON passes the limit of 2 GiB");
    }
    p->tokener = json_tokener_new_ex(QN_JSON_MAX_DEPTH + 1);
    if (!p->tokener) {
        return fail_for_memory(p);
    }
    json_tokener_set_flags(p->tokener, JSON_TOKENER_STRICT);

    while (p->at < p->size) {
        if (!scan_token(p)) {
            return false;
        }
    }

    // Only what follows a number or a word shows that it has ended.
    return substitute(p, p->size, 0, " ") &&
           (p->complete || fail_at(p, p->size, QUERN_ERROR_FORMAT, "the text ends too early"));
}

static bool parse(const char *text, size_t size, unsigned flags, json_object **value, quern_error *error) {
    parser p = {.text = size > 0 ? text : "", .size = size, .flags = flags, .error = error};
    qn_bytes converted = {0};
    bool succeeded = true;
    if (qn_has_byte_order_mark(text, size)) {
        succeeded = qn_bytes_append(&converted, text, size, error) && qn_convert_to_utf8(&converted, error);
        p.text = converted.data;
        p.size = converted.size;
    }

    succeeded = succeeded && run(&p);
    *value = succeeded ? json_object_get(p.value) : NULL;

    json_object_put(p.value);
    for (size_t depth = 0; depth <= p.depth; depth++) {
        json_object_put(p.keys[depth]);
    }
    if (p.tokener) {
        json_tokener_free(p.tokener);
    }
    qn_bytes_release(&converted);
    return succeeded;
}

bool qn_json_parse(const char *text, size_t size, json_object **value, quern_error *error) {
    return parse(text, size, 0, value, error);
}

json_object *qn_json_parse_object(const char *text, size_t size, unsigned flags, quern_error *error) {
    json_object *value = NULL;
    if (parse(text, size, flags, &value, error) && !json_object_is_type(value, json_type_object)) {
        qn_error_set(error, QUERN_ERROR_FORMAT, "the JSON must be an object, in { and }");
        json_object_put(value);
        return NULL;
    }
    return value;
}
