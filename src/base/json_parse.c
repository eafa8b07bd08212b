// Parsing JSON into json-c's objects. json-c's own parser is lax about words and numbers, and when memory runs out it
// shortens strings, drops members or crashes.
//
// The text is read twice: first to check it, so that what passes a limit costs no memory, and then to build the tree.
#include "base/json.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/encoding.h"
#include "base/utf8.h"

// Roughly what json-c takes for each, beside its text.
enum {
    VALUE_BYTES = 128,
    OBJECT_BYTES = 768,
};

typedef struct parser {
    const char *text;
    size_t size;
    const qn_json_rules *rules;
    quern_error *error;

    bool builds; // in the second reading
    size_t at;
    size_t depth;
    size_t value_count;
    size_t object_count;
    qn_bytes strings; // the keys of the open members, each with its NUL, and then the string or number at hand
} parser;

static bool fail_at(const parser *p, size_t position, quern_status status, const char *cause) {
    size_t line = 1;
    size_t column = 1;
    for (size_t at = 0; at < position && at < p->size; at++) {
        line += p->text[at] == '\n';
        column = p->text[at] == '\n' ? 1 : column + !qn_utf8_is_continuation(p->text[at]);
    }
    return qn_fail(p->error, status, "%s at line %zu, column %zu: %s",
                   status == QUERN_ERROR_FORMAT ? "invalid JSON" : "cannot read the JSON", line, column, cause);
}

static bool refuse(const parser *p, const char *cause) {
    return fail_at(p, p->at, QUERN_ERROR_FORMAT, p->at < p->size ? cause : "the text ends too early");
}

static bool check_memory(const parser *p, bool sufficed) {
    return sufficed || qn_fail(p->error, QUERN_ERROR_MEMORY, "out of memory while reading JSON");
}

// Of the bracket or comma just taken.
static bool count_within(parser *p, size_t *count, size_t limit, const char *things) {
    if (*count < limit) {
        ++*count;
        return true;
    }
    char cause[96];
    qn_print(cause, sizeof cause, "it passes the limit of %s %s", qn_grouped(limit).text, things);
    return fail_at(p, p->at - 1, QUERN_ERROR_LIMIT, cause);
}

// A NUL at the end.
static char peek(const parser *p) {
    return (char)(p->at < p->size ? p->text[p->at] : 0);
}

static bool take(parser *p, char character) {
    bool found = peek(p) == character;
    p->at += found;
    return found;
}

static bool take_word(parser *p, const char *word) {
    size_t length = strlen(word);
    bool found = peek(p) == *word && p->size - p->at >= length && memcmp(p->text + p->at, word, length) == 0;
    p->at += found ? length : 0;
    return found;
}

static void skip_space(parser *p) {
    for (char next = peek(p); next == ' ' || next == '\n' || next == '\r' || next == '\t'; next = peek(p)) {
        p->at++;
    }
}

static bool keep(parser *p, const char *bytes, size_t size) {
    return !p->builds || qn_bytes_append(&p->strings, bytes, size, p->error);
}

// ---- Strings --------------------------------------------------------------------------------------------------------

static bool read_unit(parser *p, uint32_t *unit) {
    char digits[5] = {0};
    memcpy(digits, p->text + p->at, qn_min(p->size - p->at, 4));
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    p->at += count;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return count == 4 || refuse(p, "\\u needs four hexadecimal digits");
}

// JavaScript leaves half a pair wherever it cuts a string inside an emoji.
static bool read_escaped_character(parser *p, uint32_t *character) {
    if (!read_unit(p, character)) {
        return false;
    }

    size_t end = p->at;
    uint32_t low = 0;
    if ((*character & 0xfc00) == 0xd800 && take_word(p, "\\u") && !read_unit(p, &low)) {
        return false;
    }
    if ((low & 0xfc00) == 0xdc00) {
        *character = 0x10000 + ((*character & 0x3ff) << 10 | (low & 0x3ff));
    } else {
        *character = (*character & 0xf800) == 0xd800 ? 0xfffd : *character;
        p->at = end;
    }
    return true;
}

static bool read_escape(parser *p, bool is_key) {
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    size_t start = p->at++;
    const char *letter = memchr(letters, peek(p), sizeof letters - 1);
    if (letter) {
        p->at++;
        return keep(p, &meanings[letter - letters], 1);
    }

    uint32_t character = 0;
    if (!(take(p, 'u') || refuse(p, "a string holds an unknown escape")) || !read_escaped_character(p, &character)) {
        return false;
    }
    if (character == 0 && is_key) {
        return p->rules->flags & QN_JSON_NUL_IN_KEYS ? keep(p, "\xc0\x80", 2)
                                                     : fail_at(p, start, QUERN_ERROR_UNSUPPORTED, "a key holds U+0000");
    }
    char bytes[4];
    return keep(p, bytes, qn_utf8_encode(character, bytes));
}

// Up to a quote or a backslash.
static bool read_plain_text(parser *p) {
    size_t start = p->at;
    for (uint32_t next = (unsigned char)peek(p); next != '"' && next != '\\'; next = (unsigned char)peek(p)) {
        if (next < ' ') {
            return refuse(p, "a string holds a line end or another control character");
        }
        size_t length = next < 0x80 ? 1 : qn_utf8_decode(p->text + p->at, p->size - p->at, &next);
        if (length == 0) {
            return refuse(p, "the text is not UTF-8");
        }
        p->at += length;
    }
    return keep(p, p->text + start, p->at - start);
}

// After its first quote.
static bool read_string(parser *p, bool is_key) {
    while (read_plain_text(p)) {
        if (take(p, '"')) {
            return true;
        }
        if (!read_escape(p, is_key)) {
            return false;
        }
    }
    return false;
}

// ---- Numbers --------------------------------------------------------------------------------------------------------

static size_t take_digits(parser *p) {
    size_t start = p->at;
    while (peek(p) >= '0' && peek(p) <= '9') {
        p->at++;
    }
    return p->at - start;
}

static bool integer_fits(const char *digits, size_t count, bool negative) {
    const char *largest = negative ? "9223372036854775808" : "18446744073709551615";
    return count < strlen(largest) || (count == strlen(largest) && memcmp(digits, largest, count) <= 0);
}

// A real number keeps its spelling.
static json_object *make_number(const char *text, bool is_integer) {
    if (!is_integer) {
        return json_object_new_double_s(qn_parse_double(text, NULL), text);
    }
    uint64_t positive = *text == '-' ? 0 : strtoull(text, NULL, 10);
    return positive > INT64_MAX ? json_object_new_uint64(positive) : json_object_new_int64(strtoll(text, NULL, 10));
}

static bool read_number(parser *p, json_object **value) {
    size_t start = p->at;
    bool negative = take(p, '-');
    const char *digits = p->text + p->at;
    size_t digit_count = take_digits(p);
    size_t integer_end = p->at;
    if (p->at == start) {
        return refuse(p, "unexpected character");
    }

    bool valid = digit_count == 1 || (digit_count > 1 && digits[0] != '0');
    if (valid && take(p, '.')) {
        valid = take_digits(p) > 0;
    }
    if (valid && (take(p, 'e') || take(p, 'E'))) {
        (void)(take(p, '+') || take(p, '-'));
        valid = take_digits(p) > 0;
    }
    if (!valid || take(p, '-')) {
        return fail_at(p, start, QUERN_ERROR_FORMAT, "a number is malformed");
    }

    bool is_huge = p->at == integer_end && !integer_fits(digits, digit_count, negative);
    if (is_huge && !(p->rules->flags & QN_JSON_HUGE_AS_FLOAT)) {
        return fail_at(p, start, QUERN_ERROR_LIMIT, "an integer does not fit in 64 bits");
    }
    size_t kept = p->strings.size;
    if (!keep(p, p->text + start, p->at - start) || (is_huge && !keep(p, ".0", 2))) {
        return false;
    }
    *value = p->builds ? make_number(p->strings.data + kept, p->at == integer_end && !is_huge) : NULL;
    return check_memory(p, *value || !p->builds);
}

// ---- Values ---------------------------------------------------------------------------------------------------------

// Each of these leaves what it has built in `*value`, even if it fails.
static bool read_value(parser *p, json_object **value);

static bool read_item(parser *p, json_object *array) {
    json_object *item = NULL;
    bool is_added = read_value(p, &item) && check_memory(p, !array || json_object_array_add(array, item) == 0);
    if (!is_added) {
        json_object_put(item);
    }
    return is_added;
}

static bool read_member(parser *p, json_object *object) {
    skip_space(p);
    size_t start = p->at;
    size_t key = p->strings.size;
    if (!(take(p, '"') || refuse(p, "unexpected character where a key must be")) || !read_string(p, true) ||
        !keep(p, "", 1)) {
        return false;
    }
    if (object && p->rules->flags & QN_JSON_UNIQUE_KEYS &&
        json_object_object_get_ex(object, p->strings.data + key, NULL)) {
        char cause[256];
        qn_print(cause, sizeof cause, "the key \"%.200s\" appears twice", p->strings.data + key);
        return fail_at(p, start, QUERN_ERROR_FORMAT, cause);
    }

    skip_space(p);
    json_object *member = NULL;
    if (!(take(p, ':') || refuse(p, "unexpected character where a colon must be")) || !read_value(p, &member)) {
        json_object_put(member);
        return false;
    }
    p->strings.size = key;
    return !object || check_memory(p, qn_json_put_member(object, p->strings.data + key, member));
}

// After its first bracket.
static bool read_collection(parser *p, bool is_object, json_object **value) {
    if (!count_within(p, &p->depth, p->rules->depth, "levels of nesting") ||
        !count_within(p, &p->value_count, p->rules->values, "values") ||
        (is_object && !count_within(p, &p->object_count, p->rules->objects, "objects"))) {
        return false;
    }
    if (p->builds) {
        *value = is_object ? json_object_new_object() : json_object_new_array_ext(2); // as a merge needs
    }
    if (!check_memory(p, *value || !p->builds)) {
        return false;
    }

    char end = is_object ? '}' : ']';
    skip_space(p);
    for (bool is_first = true; !take(p, end); is_first = false) {
        if (!is_first && (!(take(p, ',') || refuse(p, "unexpected character where a comma or a bracket must be")) ||
                          !count_within(p, &p->value_count, p->rules->values, "values"))) {
            return false;
        }
        if (!(is_object ? read_member(p, *value) : read_item(p, *value))) {
            return false;
        }
    }
    p->depth--;
    return true;
}

static bool read_scalar(parser *p, json_object **value) {
    static const struct {
        const char *word;
        double number;
    } pythons[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

    size_t kept = p->strings.size;
    if (take(p, '"')) {
        if (!read_string(p, false)) {
            return false;
        }
        *value = p->builds ? json_object_new_string_len(p->strings.data + kept, (int)(p->strings.size - kept)) : NULL;
        return check_memory(p, *value || !p->builds);
    }

    bool is_true = take_word(p, "true");
    if (is_true || take_word(p, "false")) {
        *value = p->builds ? json_object_new_boolean(is_true) : NULL;
        return check_memory(p, *value || !p->builds);
    }

    for (size_t i = 0; !(p->rules->flags & QN_JSON_STANDARD_ONLY) && i < QN_COUNT(pythons); i++) {
        if (take_word(p, pythons[i].word)) {
            *value = p->builds ? json_object_new_double_s(pythons[i].number, pythons[i].word) : NULL;
            return check_memory(p, *value || !p->builds);
        }
    }
    return take_word(p, "null") || read_number(p, value);
}

static bool read_value(parser *p, json_object **value) {
    size_t kept = p->strings.size;
    skip_space(p);
    bool is_object = take(p, '{');
    bool succeeded = is_object || take(p, '[') ? read_collection(p, is_object, value) : read_scalar(p, value);
    skip_space(p);
    p->strings.size = kept;
    return succeeded;
}

static bool read_twice(parser start, json_object **value) {
    if (start.size >= INT_MAX) {
        return qn_fail(start.error, QUERN_ERROR_LIMIT, "the JSON passes the limit of 2 GiB");
    }
    (void)take_word(&start, "\xef\xbb\xbf");

    parser checking = start;
    if (!read_value(&checking, value) ||
        !(checking.at == checking.size || refuse(&checking, "unexpected character after the value"))) {
        return false;
    }

    uint64_t bytes =
        start.size + (uint64_t)checking.value_count * VALUE_BYTES + (uint64_t)checking.object_count * OBJECT_BYTES;
    if (start.rules->admit && !start.rules->admit(start.rules->context, bytes)) {
        return qn_fail(start.error, QUERN_ERROR_CANCELLED, "there is no room for the JSON");
    }

    parser building = start;
    building.builds = true;
    bool succeeded = read_value(&building, value);
    qn_bytes_release(&building.strings);
    return succeeded;
}

bool qn_json_parse_by(const char *text, size_t size, const qn_json_rules *rules, json_object **value,
                      quern_error *error) {
    parser p = {.text = size > 0 ? text : "", .size = size, .rules = rules, .error = error};
    qn_bytes converted = {0};
    bool succeeded = true;
    if (!(rules->flags & QN_JSON_STANDARD_ONLY) && qn_has_byte_order_mark(text, size)) {
        succeeded = qn_bytes_append(&converted, text, size, error) && qn_convert_to_utf8(&converted, error);
        p.text = converted.data;
        p.size = converted.size;
    }

    *value = NULL;
    succeeded = succeeded && read_twice(p, value);
    if (!succeeded) {
        json_object_put(*value);
        *value = NULL;
    }
    qn_bytes_release(&converted);
    return succeeded;
}

static bool parse(const char *text, size_t size, unsigned flags, json_object **value, quern_error *error) {
    const qn_json_rules rules = {flags, QN_JSON_MAX_DEPTH, QN_JSON_MAX_VALUES, QN_JSON_MAX_OBJECTS, NULL, NULL};
    return qn_json_parse_by(text, size, &rules, value, error);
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
