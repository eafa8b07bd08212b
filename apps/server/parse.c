// Parsing a client's JSON. json-c judges the structure. It is lax about words, numbers and strings, changes some in
// silence and has no limit on size, so it gets a copy in which those have been checked and respelled.
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

#include "server/fields.h"

// Roughly what json-c takes for each, beside its text.
enum {
    VALUE_BYTES = 128,
    OBJECT_BYTES = 768,
};

typedef struct scanner {
    server_call *call;
    const char *what;
    const char *start; // of the text, which has a NUL at `end`
    const char *end;
    const char *at;
    const char *copied; // all before this is in `copy`
    server_text copy;
    int depth;
    int values;
    int objects;
} scanner;

static bool refuse(const scanner *self, const char *cause) {
    return server_fail(self->call, 400, "invalid_json", "%s is not valid JSON: %s, at byte %td", self->what, cause,
                       self->at - self->start);
}

static bool count_up(const scanner *self, int *count, int limit, const char *things) {
    return ++*count <= limit ||
           server_fail(self->call, 400, "json_too_large", "%s passes the limit of %d %s", self->what, limit, things);
}

// The copy gets `size` bytes of `spelling` in place of the next `skipped`.
static void respell(scanner *self, size_t skipped, const void *spelling, size_t size) {
    server_append(&self->copy, self->copied, (size_t)(self->at - self->copied));
    server_append(&self->copy, spelling, size);
    self->at += skipped;
    self->copied = self->at;
}

// The value of the \uXXXX at `text`, or -1.
static int32_t read_unit(const char *text) {
    char digits[5] = "";
    if (text[0] == '\\' && text[1] == 'u') {
        memcpy(digits, text + 2, strnlen(text + 2, 4));
    }
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

// JavaScript leaves half a pair wherever it cuts a string inside an emoji. json-c 0.16 also spoils some whole pairs.
static void respell_surrogate(scanner *self, int32_t first) {
    int32_t second = first < 0xDC00 ? read_unit(self->at + 6) : -1;
    bool is_pair = second >= 0xDC00 && second <= 0xDFFF;
    uint8_t bytes[4];
    int32_t code = is_pair ? 0x10000 + (first - 0xD800) * 0x400 + (second - 0xDC00) : 0xFFFD;
    respell(self, is_pair ? 12 : 6, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

static bool scan_string(scanner *self) {
    bool has_nul = false;
    for (self->at++; *self->at != '"';) {
        int32_t code = (unsigned char)*self->at;
        utf8proc_ssize_t size =
            code < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)self->at, self->end - self->at, &code);
        if (size <= 0) {
            return refuse(self, "it is not UTF-8");
        }
        if (code < ' ') {
            return refuse(self, self->at == self->end ? "a string has no end" : "a control character has no escape");
        }

        int32_t unit = read_unit(self->at);
        has_nul |= unit == 0;
        if (unit >= 0xD800 && unit <= 0xDFFF) {
            respell_surrogate(self, unit);
        } else {
            self->at += size + (code == '\\' && (self->at[1] == '\\' || self->at[1] == '"'));
        }
    }
    self->at++;
    return !has_nul || self->at[strspn(self->at, " \t\r\n")] != ':' || refuse(self, "a key holds U+0000");
}

static size_t skip_digits(scanner *self) {
    size_t count = strspn(self->at, "0123456789");
    self->at += count;
    return count;
}

static bool skip_one_of(scanner *self, const char *characters) {
    bool is_there = *self->at && strchr(characters, *self->at);
    self->at += is_there;
    return is_there;
}

// Schemas that have been through JavaScript hold such bounds as -9223372036854776000, which json-c would clamp.
static bool scan_number(scanner *self) {
    const char *most = skip_one_of(self, "-") ? "9223372036854775808" : "18446744073709551615";
    const char *digits = self->at;
    size_t count = skip_digits(self);
    if (count == 0) {
        return refuse(self, "unexpected character");
    }

    bool is_valid = (*digits != '0' || count == 1) && (!skip_one_of(self, ".") || skip_digits(self) > 0);
    if (is_valid && skip_one_of(self, "eE")) {
        skip_one_of(self, "+-");
        is_valid = skip_digits(self) > 0;
    }
    bool is_huge = count > strlen(most) || (count == strlen(most) && strncmp(digits, most, count) > 0);
    if (is_huge && self->at == digits + count) {
        respell(self, 0, ".0", 2);
    }
    return (is_valid && *self->at != '-') || refuse(self, "a number is malformed");
}

static bool skip_word(scanner *self, const char *word) {
    bool is_there = strncmp(self->at, word, strlen(word)) == 0;
    self->at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool scan_next(scanner *self) {
    bool is_object = *self->at == '{';
    if (skip_one_of(self, "[{")) {
        return count_up(self, &self->depth, SERVER_JSON_DEPTH, "levels of nesting") &&
               count_up(self, &self->values, SERVER_JSON_VALUES, "values") &&
               (!is_object || count_up(self, &self->objects, SERVER_JSON_OBJECTS, "objects"));
    }
    if (skip_one_of(self, "]}")) {
        return --self->depth >= 0 || refuse(self, "a bracket closes nothing");
    }
    if (skip_one_of(self, ",")) {
        return count_up(self, &self->values, SERVER_JSON_VALUES, "values");
    }
    if (*self->at == '"') {
        return scan_string(self);
    }
    return skip_one_of(self, ": \t\r\n") || skip_word(self, "true") || skip_word(self, "false") ||
           skip_word(self, "null") || scan_number(self);
}

// The NUL is part of the input: only what follows a number shows that it has ended.
static bool build(scanner *self, json_object **value) {
    json_tokener *tokener = self->copy.has_failed ? NULL : json_tokener_new_ex(SERVER_JSON_DEPTH + 1);
    if (!tokener) {
        return server_out_of_memory(self->call);
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    *value = json_tokener_parse_ex(tokener, self->copy.data, (int)self->copy.size + 1);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    size_t position = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);

    if (status != json_tokener_success) {
        return server_fail(self->call, 400, "invalid_json", "%s is not valid JSON: %s, near byte %zu", self->what,
                           json_tokener_error_desc(status), position);
    }
    return !*value || server_keep(self->call, *value);
}

bool server_parse_json(server_call *call, const char *what, const char *text, size_t size, json_object **value) {
    *value = NULL;
    if (size == 0) {
        return server_fail(call, 400, "invalid_json", "%s is empty, but must be JSON", what);
    }

    scanner self = {.call = call, .what = what, .start = text, .end = text + size, .at = text};
    skip_word(&self, "\xEF\xBB\xBF");
    self.copied = self.at;
    bool is_valid = true;
    while (is_valid && self.at < self.end) {
        is_valid = scan_next(&self);
    }
    if (is_valid) {
        respell(&self, 0, "", 0);
        uint64_t tree_size = size + (uint64_t)self.values * VALUE_BYTES + (uint64_t)self.objects * OBJECT_BYTES;
        is_valid = server_hold(call, tree_size) && build(&self, value);
    }
    server_text_release(&self.copy);
    return is_valid;
}
