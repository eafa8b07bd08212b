// Normal forms and classes of characters, from utf8proc's tables.
#include "text/tokenizer/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"

enum {
    LONGEST_DECOMPOSITION = 32, // Unicode's longest has 18 characters
    CHARACTER_BITS = 21,
    CLASS_SHIFT = 56,
};

typedef struct normalizer {
    utf8proc_option_t options;
    int32_t *characters;
    size_t count;
    size_t capacity;
    uint64_t *keys; // for sorting marks: combining class, then place, then character
    size_t key_capacity;
    quern_error *error;
} normalizer;

static bool decompose(normalizer *state, qn_marked_text text) {
    state->count = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t character = 0;
        at += qn_utf8_decode(text.text + at, text.size - at, &character);
        if (!qn_reserve(&state->characters, &state->capacity, state->count + LONGEST_DECOMPOSITION, sizeof(int32_t),
                        state->error)) {
            return false;
        }

        utf8proc_ssize_t added = utf8proc_decompose_char((int32_t)character, state->characters + state->count,
                                                         LONGEST_DECOMPOSITION, state->options, NULL);
        if (added < 0 || added > LONGEST_DECOMPOSITION) {
            return qn_fail(state->error, QUERN_ERROR_ARGUMENT, "U+%04X cannot be normalized", (unsigned)character);
        }
        state->count += (size_t)added;
    }
    return true;
}

static uint64_t combining_class(int32_t character) {
    return (uint64_t)utf8proc_get_property(character)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static bool sort_marks(normalizer *state, int32_t *marks, size_t count) {
    if (!qn_reserve(&state->keys, &state->key_capacity, count, sizeof(uint64_t), state->error)) {
        return false;
    }

    for (size_t i = 0; i < count; i++) {
        state->keys[i] = combining_class(marks[i]) << CLASS_SHIFT | (uint64_t)i << CHARACTER_BITS | (uint64_t)marks[i];
    }
    qsort(state->keys, count, sizeof(uint64_t), compare_keys);
    for (size_t i = 0; i < count; i++) {
        marks[i] = (int32_t)(state->keys[i] & ((1U << CHARACTER_BITS) - 1));
    }
    return true;
}

// utf8proc_decompose would do this too, but in a time that grows with the square of a run of marks.
static bool order_marks(normalizer *state) {
    for (size_t start = 0; start < state->count;) {
        size_t end = start;
        while (end < state->count && combining_class(state->characters[end]) != 0) {
            end++;
        }
        if (end - start > 1 && !sort_marks(state, state->characters + start, end - start)) {
            return false;
        }
        start = end + 1;
    }
    return true;
}

// Characters keep their origins up to the first that changed. From there on, any input in the run makes all of it
// input.
static bool write_run(const normalizer *state, qn_marked_text run, qn_marked_buffer *output) {
    size_t same_count = 0;
    size_t same_size = 0;
    for (; same_count < state->count && same_size < run.size; same_count++) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(run.text + same_size, run.size - same_size, &character);
        if (character != (uint32_t)state->characters[same_count]) {
            break;
        }
        same_size += length;
    }

    qn_origin origin = qn_marked_origin(run);
    bool ok = qn_marked_buffer_copy(output, qn_marked_slice(run, 0, same_size), state->error);
    for (size_t i = same_count; ok && i < state->count; i++) {
        char bytes[4];
        size_t length = qn_utf8_encode((uint32_t)state->characters[i], bytes);
        ok = qn_marked_buffer_add(output, bytes, length, origin, state->error);
    }
    return ok;
}

static bool normalize_run(normalizer *state, qn_marked_text run, qn_marked_buffer *output) {
    if (!decompose(state, run) || !order_marks(state)) {
        return false;
    }

    utf8proc_ssize_t count =
        utf8proc_normalize_utf32(state->characters, (utf8proc_ssize_t)state->count, state->options);
    if (count < 0) {
        return qn_fail(state->error, QUERN_ERROR_ARGUMENT, "the text cannot be normalized: %s", utf8proc_errmsg(count));
    }
    state->count = (size_t)count;
    return write_run(state, run, output);
}

static size_t end_of_ascii(qn_marked_text text, size_t at) {
    while (at < text.size && (uint8_t)text.text[at] < 0x80) {
        at++;
    }
    return at;
}

// U+11A7 starts a new run. It joins nothing, but utf8proc 2.8 loses one that follows a Hangul syllable.
static size_t end_of_run(qn_marked_text text, size_t start) {
    size_t at = start;
    while (at < text.size && (uint8_t)text.text[at] >= 0x80 &&
           (at == start || text.size - at < 3 || memcmp(text.text + at, "\xE1\x86\xA7", 3) != 0)) {
        at++;
    }
    return at;
}

// ASCII never changes and never joins what is before it. So only each run of other characters needs work, together with
// the one character before, which its marks may join.
bool qn_unicode_normalize(qn_marked_text text, qn_normal_form form, qn_marked_buffer *output, quern_error *error) {
    static const int form_options[] = {
        [QN_FORM_NFC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE,
        [QN_FORM_NFD] = UTF8PROC_STABLE | UTF8PROC_DECOMPOSE,
        [QN_FORM_NFKC] = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT,
        [QN_FORM_NFKD] = UTF8PROC_STABLE | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT,
    };
    normalizer state = {.options = (utf8proc_option_t)form_options[form], .error = error};

    bool ok = true;
    for (size_t at = 0; ok && at < text.size;) {
        size_t ascii_end = end_of_ascii(text, at);
        size_t end = end_of_run(text, ascii_end);
        size_t start = ascii_end > at && end > ascii_end ? ascii_end - 1 : ascii_end;

        ok = qn_marked_buffer_copy(output, qn_marked_slice(text, at, start), error) &&
             (start == end || normalize_run(&state, qn_marked_slice(text, start, end), output));
        at = end;
    }

    qn_free(state.characters);
    qn_free(state.keys);
    return ok;
}

bool qn_unicode_is_space(uint32_t character) {
    utf8proc_category_t category = utf8proc_category((int32_t)character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool qn_unicode_is_word(uint32_t character) {
    // The joiners, and the circled and squared letters, which are symbols by category.
    static const uint32_t others[][2] = {
        {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189},
    };
    for (size_t i = 0; i < QN_COUNT(others); i++) {
        if (character >= others[i][0] && character <= others[i][1]) {
            return true;
        }
    }

    // From LU to NL are the letters, the marks, the digits and the letter-like numbers.
    utf8proc_category_t category = utf8proc_category((int32_t)character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}
