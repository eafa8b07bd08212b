// Typed access to the keys and values of a GGUF file.
#include "format/metadata.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"

enum {
    SHOWN_ITEMS = 6,
    SHOWN_CHARACTERS = 60,
};

typedef enum category {
    UNSIGNED,
    SIGNED,
    REAL,
    OTHER,
} category;

static const struct {
    const char *name;
    size_t bytes;
    category category;
} kinds[QN_METADATA_KIND_COUNT] = {
    [QN_METADATA_U8] = {"u8", 1, UNSIGNED},     [QN_METADATA_I8] = {"i8", 1, SIGNED},
    [QN_METADATA_U16] = {"u16", 2, UNSIGNED},   [QN_METADATA_I16] = {"i16", 2, SIGNED},
    [QN_METADATA_U32] = {"u32", 4, UNSIGNED},   [QN_METADATA_I32] = {"i32", 4, SIGNED},
    [QN_METADATA_U64] = {"u64", 8, UNSIGNED},   [QN_METADATA_I64] = {"i64", 8, SIGNED},
    [QN_METADATA_F32] = {"f32", 4, REAL},       [QN_METADATA_F64] = {"f64", 8, REAL},
    [QN_METADATA_BOOL] = {"bool", 1, UNSIGNED}, [QN_METADATA_STRING] = {"string", 8, OTHER},
    [QN_METADATA_ARRAY] = {"array", 12, OTHER},
};

size_t qn_metadata_item_bytes(qn_metadata_kind kind) {
    return kinds[kind].bytes;
}

static int compare_keys(const void *first, const void *second) {
    return strcmp((*(const qn_metadata_entry *const *)first)->key, (*(const qn_metadata_entry *const *)second)->key);
}

bool qn_metadata_index(qn_metadata *metadata, quern_error *error) {
    metadata->by_key = qn_alloc(metadata->count, sizeof(qn_metadata_entry *), error);
    if (!metadata->by_key) {
        return false;
    }
    for (size_t i = 0; i < metadata->count; i++) {
        metadata->by_key[i] = &metadata->entries[i];
    }
    qsort(metadata->by_key, metadata->count, sizeof(qn_metadata_entry *), compare_keys);

    for (size_t i = 1; i < metadata->count; i++) {
        if (compare_keys(&metadata->by_key[i - 1], &metadata->by_key[i]) == 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "the header is damaged: the key %s appears twice",
                           metadata->by_key[i]->key);
        }
    }
    return true;
}

const qn_metadata_entry *qn_metadata_find(const qn_metadata *metadata, const char *key) {
    const qn_metadata_entry *wanted = &(qn_metadata_entry){.key = key};
    const qn_metadata_entry **found =
        bsearch(&wanted, metadata->by_key, metadata->count, sizeof(qn_metadata_entry *), compare_keys);
    return found ? *found : NULL;
}

bool qn_metadata_require(const qn_metadata *metadata, const char *key, quern_error *error) {
    return qn_metadata_find(metadata, key) || qn_fail(error, QUERN_ERROR_FORMAT, "the key %s is missing", key);
}

// An integer item, extended to 64 bits by its sign if it has one.
static uint64_t bits_at(const qn_metadata_entry *entry, size_t index) {
    size_t bytes = kinds[entry->kind].bytes;
    const uint8_t *item = entry->data + index * bytes;
    uint64_t bits = kinds[entry->kind].category == SIGNED && item[bytes - 1] >= 0x80 ? UINT64_MAX : 0;
    memcpy(&bits, item, bytes);
    return bits;
}

static double number_at(const qn_metadata_entry *entry, size_t index) {
    if (entry->kind == QN_METADATA_F32) {
        float narrow;
        memcpy(&narrow, entry->data + index * sizeof narrow, sizeof narrow);
        return narrow;
    }
    if (entry->kind == QN_METADATA_F64) {
        double wide;
        memcpy(&wide, entry->data + index * sizeof wide, sizeof wide);
        return wide;
    }
    uint64_t bits = bits_at(entry, index);
    return kinds[entry->kind].category == SIGNED ? (double)(int64_t)bits : (double)bits;
}

static bool fail_for_kind(const qn_metadata_entry *entry, const char *wanted, quern_error *error) {
    return qn_fail(error, QUERN_ERROR_FORMAT, "%s must be %s, but its type is %s%s", entry->key, wanted,
                   entry->is_array ? "array of " : "", kinds[entry->kind].name);
}

static bool check_single(const qn_metadata_entry *entry, quern_error *error) {
    return !entry || !entry->is_array || fail_for_kind(entry, "a single value", error);
}

static bool check_count(const qn_metadata_entry *entry, size_t count, quern_error *error) {
    return !entry->is_array || entry->count == count ||
           qn_fail(error, QUERN_ERROR_FORMAT, "%s has %zu values, but must have %zu", entry->key, entry->count, count);
}

static bool integer_at(const qn_metadata_entry *entry, size_t index, int64_t lowest, int64_t highest, int64_t *value,
                       quern_error *error) {
    category found = kinds[entry->kind].category;
    if (found != SIGNED && found != UNSIGNED) {
        return fail_for_kind(entry, "an integer", error);
    }
    int64_t integer = (int64_t)bits_at(entry, index);
    if ((found == UNSIGNED && integer < 0) || integer < lowest || integer > highest) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s must be from %" PRId64 " to %" PRId64 ", not %.15g", entry->key,
                       lowest, highest, number_at(entry, index));
    }
    *value = integer;
    return true;
}

bool qn_metadata_get_i64(const qn_metadata *metadata, const char *key, int64_t *value, quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    return !entry || (check_single(entry, error) && integer_at(entry, 0, INT64_MIN, INT64_MAX, value, error));
}

bool qn_metadata_get_bool(const qn_metadata *metadata, const char *key, bool *value, quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    int64_t integer = 0;
    if (!entry) {
        return true;
    }
    if (!check_single(entry, error) || !integer_at(entry, 0, 0, 1, &integer, error)) {
        return false;
    }
    *value = integer == 1;
    return true;
}

bool qn_metadata_get_u32s(const qn_metadata *metadata, const char *key, uint32_t *values, size_t count,
                          quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    if (!entry) {
        return true;
    }
    if (!check_count(entry, count, error)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t integer = 0;
        if (!integer_at(entry, entry->is_array ? i : 0, 0, UINT32_MAX, &integer, error)) {
            return false;
        }
        values[i] = (uint32_t)integer;
    }
    return true;
}

bool qn_metadata_get_u32(const qn_metadata *metadata, const char *key, uint32_t *value, quern_error *error) {
    return check_single(qn_metadata_find(metadata, key), error) && qn_metadata_get_u32s(metadata, key, value, 1, error);
}

bool qn_metadata_get_floats(const qn_metadata *metadata, const char *key, float *values, size_t count,
                            quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    if (!entry) {
        return true;
    }
    if (!check_count(entry, count, error)) {
        return false;
    }
    if (kinds[entry->kind].category == OTHER) {
        return fail_for_kind(entry, "a number", error);
    }
    for (size_t i = 0; i < count; i++) {
        double number = number_at(entry, entry->is_array ? i : 0);
        if (isnan(number) || (isfinite(number) && fabs(number) > FLT_MAX)) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "%s must be a number that fits in 32 bits, not %g", key, number);
        }
        values[i] = (float)number;
    }
    return true;
}

bool qn_metadata_get_float(const qn_metadata *metadata, const char *key, float *value, quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    if (!entry) {
        return true;
    }
    if (!check_single(entry, error) || !qn_metadata_get_floats(metadata, key, value, 1, error)) {
        return false;
    }
    return isfinite(*value) || qn_fail(error, QUERN_ERROR_FORMAT, "%s must be a finite number", key);
}

const char *qn_metadata_next_string(qn_metadata_strings *strings, size_t *size) {
    *size = 0;
    if (strings->count == 0) {
        return NULL;
    }
    uint64_t length;
    memcpy(&length, strings->next, sizeof length);
    const char *text = (const char *)strings->next + sizeof length;

    strings->next += sizeof length + length;
    strings->count--;
    *size = length;
    return text;
}

bool qn_metadata_get_string(const qn_metadata *metadata, const char *key, const char **value, quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    if (!entry) {
        return true;
    }
    if (!entry->text) {
        return fail_for_kind(entry, "a string", error);
    }
    if (sizeof(uint64_t) + strlen(entry->text) != entry->data_bytes) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s must not hold a NUL byte", key);
    }
    *value = entry->text;
    return true;
}

bool qn_metadata_get_strings(const qn_metadata *metadata, const char *key, qn_metadata_strings *strings,
                             quern_error *error) {
    const qn_metadata_entry *entry = qn_metadata_find(metadata, key);
    *strings = (qn_metadata_strings){0};
    if (!entry) {
        return true;
    }
    if (!entry->is_array || (entry->kind != QN_METADATA_STRING && entry->count > 0)) {
        return fail_for_kind(entry, "an array of strings", error);
    }
    *strings = (qn_metadata_strings){entry->count, entry->data};
    return true;
}

static bool describe_string(qn_metadata_strings *strings, qn_bytes *text, quern_error *error) {
    size_t size = 0;
    const char *string = qn_metadata_next_string(strings, &size);
    bool succeeded = qn_bytes_print(text, error, "\"");

    size_t at = 0;
    for (size_t shown = 0; succeeded && at < size && shown < SHOWN_CHARACTERS; shown++) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(string + at, size - at, &character);
        if (length == 0 || qn_is_control(character)) {
            length = 1;
            succeeded = string[at] == '\n' ? qn_bytes_print(text, error, "\\n")
                                           : qn_bytes_print(text, error, "\\x%02x", (unsigned char)string[at]);
        } else {
            succeeded = qn_bytes_append(text, string + at, length, error);
        }
        at += length;
    }
    return succeeded && (at == size ? qn_bytes_print(text, error, "\"")
                                    : qn_bytes_print(text, error, "\"... (%s bytes)", qn_grouped(size).text));
}

static bool describe_item(const qn_metadata_entry *entry, size_t index, qn_metadata_strings *strings, qn_bytes *text,
                          quern_error *error) {
    switch (entry->kind) {
    case QN_METADATA_STRING:
        return describe_string(strings, text, error);
    case QN_METADATA_ARRAY:
        return qn_bytes_print(text, error, "[...]");
    case QN_METADATA_BOOL:
        return qn_bytes_print(text, error, "%s", bits_at(entry, index) ? "true" : "false");
    case QN_METADATA_F32:
    case QN_METADATA_F64:
        return qn_bytes_print(text, error, "%.7g", number_at(entry, index));
    case QN_METADATA_U64:
        return qn_bytes_print(text, error, "%" PRIu64, bits_at(entry, index));
    default:
        return qn_bytes_print(text, error, "%" PRId64, (int64_t)bits_at(entry, index));
    }
}

bool qn_metadata_describe(const qn_metadata_entry *entry, qn_bytes *text, quern_error *error) {
    qn_metadata_strings strings = {entry->count, entry->data};
    if (!entry->is_array) {
        return describe_item(entry, 0, &strings, text, error);
    }

    bool succeeded = qn_bytes_print(text, error, "[");
    for (size_t i = 0; succeeded && i < qn_min(entry->count, SHOWN_ITEMS); i++) {
        succeeded = (i == 0 || qn_bytes_print(text, error, ", ")) && describe_item(entry, i, &strings, text, error);
    }
    return succeeded && (entry->count <= SHOWN_ITEMS
                             ? qn_bytes_print(text, error, "]")
                             : qn_bytes_print(text, error, ", ...] (%s items)", qn_grouped(entry->count).text));
}
