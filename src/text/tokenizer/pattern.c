// Oniguruma's regular expressions on PCRE2.
#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checked.h"
#include "base/strings.h"
#include "text/tokenizer/excerpt.h"

// PCRE2's own \s also takes U+180E, which Unicode no longer counts as white space.
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

// Real patterns take a few steps for each byte. One that backtracks without end is stopped.
enum {
    BASE_STEPS = 100000,
    STEPS_PER_BYTE = 64,
};

struct qn_pattern {
    pcre2_code *code;
};

struct qn_pattern_matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
};

typedef struct translation {
    const char *next;
    size_t class_depth;
    qn_bytes output;
    quern_error *error;
} translation;

// Writes `text` in place of the next `length` bytes.
static bool replace(translation *state, size_t length, const char *text) {
    state->next += length;
    return qn_bytes_append(&state->output, text, strlen(text), state->error);
}

static bool copy(translation *state, size_t length) {
    state->next += length;
    return qn_bytes_append(&state->output, state->next - length, length, state->error);
}

static bool refuse(const translation *state) {
    return qn_fail(state->error, QUERN_ERROR_UNSUPPORTED, "the syntax at \"%s\" is not supported",
                   qn_excerpt_of_name(state->next).text);
}

// To PCRE2, \p{Han} also takes punctuation that Han shares with other scripts, unless it is written \p{sc=Han}.
static bool translate_property(translation *state) {
    const char *end = strchr(state->next, '}');
    if (state->next[2] != '{' || !end) {
        return refuse(state);
    }
    if (!copy(state, state->next[3] == '^' ? 4 : 3)) {
        return false;
    }

    size_t name_size = (size_t)(end - state->next);
    bool is_category = name_size <= 2;
    return (is_category || replace(state, 0, "sc=")) && copy(state, name_size + 1);
}

static bool translate_escape(translation *state) {
    bool in_class = state->class_depth > 0;
    char letter = state->next[1];
    switch (letter) {
    case '\0':
        return refuse(state);
    case 's':
        return replace(state, 2, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
    case 'S':
        return replace(state, 2, in_class ? "\\P{White_Space}" : "[^" WHITE_SPACE "]");
    case 'v':
        return replace(state, 2, "\\x0B");
    case 'p':
    case 'P':
        return translate_property(state);
    case 'u':
        if (strspn(state->next + 2, "0123456789abcdefABCDEF") < 4) {
            return refuse(state);
        }
        return replace(state, 2, "\\x{") && copy(state, 4) && replace(state, 0, "}");
    default:
        break;
    }

    bool has_meaning = (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    return !has_meaning || strchr("AZzDdfnrtx", letter) ? copy(state, 2) : refuse(state);
}

// Oniguruma nests classes. A plain inner class only adds its members, so its brackets can go.
static bool translate_in_class(translation *state) {
    if (qn_starts_with(state->next, "&&") || qn_starts_with(state->next, "[^") || qn_starts_with(state->next, "[:")) {
        return refuse(state);
    }
    if (*state->next == '[') {
        state->class_depth++;
        return replace(state, 1, "");
    }
    if (*state->next == ']' && --state->class_depth > 0) {
        return replace(state, 1, "");
    }
    return copy(state, 1);
}

// Of the options, only i means the same to both.
static bool is_supported_group(const char *text) {
    static const char *const openings[] = {"(?:", "(?i:", "(?-i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    for (size_t i = 0; i < QN_COUNT(openings); i++) {
        if (qn_starts_with(text, openings[i])) {
            return true;
        }
    }
    return text[1] != '?' && text[1] != '*';
}

static bool translate_outside_class(translation *state) {
    const char *next = state->next;
    if (*next == '(' && !is_supported_group(next)) {
        return refuse(state);
    }

    if (*next == '[') {
        size_t length = next[1] == '^' ? 2 : 1;
        state->class_depth = 1;
        return copy(state, length + (next[length] == ']'));
    }

    // To Oniguruma, {,n} is a count, and a + after a count repeats it rather than making it possessive.
    if (*next == '{') {
        const char *end = next + 1 + strspn(next + 1, "0123456789,");
        if (*end == '}' && (next[1] == ',' || end[1] == '+')) {
            return refuse(state);
        }
    }
    return copy(state, 1);
}

static bool translate(translation *state, bool literal) {
    bool ok = copy(state, literal ? strlen(state->next) : 0);
    while (ok && *state->next != '\0') {
        if (*state->next == '\\') {
            ok = translate_escape(state);
        } else {
            ok = state->class_depth > 0 ? translate_in_class(state) : translate_outside_class(state);
        }
    }
    return ok;
}

static void *allocate_for_pcre2(size_t size, void *unused) {
    (void)unused;
    return qn_alloc(size, 1, NULL);
}

static void free_for_pcre2(void *memory, void *unused) {
    (void)unused;
    qn_free(memory);
}

static bool fail_in_pcre2(int code, quern_status status, quern_error *error) {
    PCRE2_UCHAR message[160] = {0};
    pcre2_get_error_message(code, message, sizeof message);
    bool is_memory = code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED;
    return qn_fail(error, is_memory ? QUERN_ERROR_MEMORY : status, "%s", (const char *)message);
}

static bool compile(qn_pattern *pattern, const qn_bytes *source, bool literal, quern_error *error) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate_for_pcre2, free_for_pcre2, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;

    int code = PCRE2_ERROR_NOMEMORY;
    if (context) {
        uint32_t options = PCRE2_UTF | (literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
        PCRE2_SIZE offset = 0;
        pcre2_set_newline(context, PCRE2_NEWLINE_LF);
        pattern->code = pcre2_compile((PCRE2_SPTR)source->data, source->size, options, &code, &offset, context);
    }
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (!pattern->code) {
        return fail_in_pcre2(code, QUERN_ERROR_FORMAT, error);
    }

    // Where the system forbids generated code, PCRE2's interpreter finds the same matches.
    (void)pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    return true;
}

qn_pattern *qn_pattern_create(const char *source, bool literal, quern_error *error) {
    if (strlen(source) > QN_MAX_PATTERN_SIZE) {
        qn_error_set(error, QUERN_ERROR_LIMIT, "a pattern has more than %s bytes",
                     qn_grouped(QN_MAX_PATTERN_SIZE).text);
        return NULL;
    }

    translation state = {.next = source, .error = error};
    qn_pattern *pattern = qn_alloc(1, sizeof *pattern, error);
    if (!pattern || !translate(&state, literal) || !compile(pattern, &state.output, literal, error)) {
        qn_error_prefix(error, "pattern \"%s\"", qn_excerpt_of_name(source).text);
        qn_pattern_destroy(pattern);
        pattern = NULL;
    }
    qn_bytes_release(&state.output);
    return pattern;
}

void qn_pattern_destroy(qn_pattern *pattern) {
    if (pattern) {
        pcre2_code_free(pattern->code);
        qn_free(pattern);
    }
}

qn_pattern_matcher *qn_pattern_matcher_create(quern_error *error) {
    qn_pattern_matcher *matcher = qn_alloc(1, sizeof *matcher, error);
    if (!matcher) {
        return NULL;
    }

    pcre2_general_context *memory = pcre2_general_context_create(allocate_for_pcre2, free_for_pcre2, NULL);
    if (memory) {
        matcher->data = pcre2_match_data_create(1, memory);
        matcher->context = pcre2_match_context_create(memory);
        pcre2_general_context_free(memory);
    }
    if (!matcher->data || !matcher->context) {
        fail_in_pcre2(PCRE2_ERROR_NOMEMORY, QUERN_ERROR_MEMORY, error);
        qn_pattern_matcher_destroy(matcher);
        return NULL;
    }
    return matcher;
}

void qn_pattern_matcher_destroy(qn_pattern_matcher *matcher) {
    if (matcher) {
        pcre2_match_data_free(matcher->data);
        pcre2_match_context_free(matcher->context);
        qn_free(matcher);
    }
}

bool qn_pattern_find(const qn_pattern *pattern, qn_pattern_matcher *matcher, const char *text, size_t size, size_t from,
                     qn_match *match, quern_error *error) {
    uint64_t steps = BASE_STEPS + (uint64_t)(size - from) * STEPS_PER_BYTE;
    pcre2_set_match_limit(matcher->context, (uint32_t)qn_min(steps, UINT32_MAX));

    int code =
        pcre2_match(pattern->code, (PCRE2_SPTR)text, size, from, PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (code == PCRE2_ERROR_NOMATCH) {
        *match = (qn_match){.found = false, .start = size, .end = size};
        return true;
    }
    if (code == PCRE2_ERROR_MATCHLIMIT) {
        return qn_fail(error, QUERN_ERROR_LIMIT,
                       "the tokenizer's pattern could not split the text: a match passes the limit of %s steps, and %d "
                       "more for each byte",
                       qn_grouped(BASE_STEPS).text, STEPS_PER_BYTE);
    }
    if (code < 0) {
        fail_in_pcre2(code, QUERN_ERROR_LIMIT, error);
        qn_error_prefix(error, "the tokenizer's pattern could not split the text");
        return false;
    }

    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(matcher->data);
    *match = (qn_match){.found = true, .start = offsets[0], .end = offsets[1]};
    return true;
}
