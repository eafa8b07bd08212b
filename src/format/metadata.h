// The keys and values at the start of a GGUF file. All that is returned lives as long as the model file.
#ifndef QN_FORMAT_METADATA_H
#define QN_FORMAT_METADATA_H

#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"

// The values are GGUF's.
typedef enum qn_metadata_kind {
    QN_METADATA_U8,
    QN_METADATA_I8,
    QN_METADATA_U16,
    QN_METADATA_I16,
    QN_METADATA_U32,
    QN_METADATA_I32,
    QN_METADATA_F32,
    QN_METADATA_BOOL,
    QN_METADATA_STRING,
    QN_METADATA_ARRAY,
    QN_METADATA_U64,
    QN_METADATA_I64,
    QN_METADATA_F64,
    QN_METADATA_KIND_COUNT,
} qn_metadata_kind;

typedef struct qn_metadata_entry {
    const char *key;
    bool is_array;
    qn_metadata_kind kind; // of the value, or of an array's items
    size_t count;          // 1 unless it is an array
    const uint8_t *data;   // the items as the file has them, already checked to be all there
    size_t data_bytes;
    const char *text; // a lone string, with a NUL after it; else NULL
} qn_metadata_entry;

typedef struct qn_metadata {
    qn_metadata_entry *entries; // in the file's order
    size_t count;
    const qn_metadata_entry **by_key; // sorted
} qn_metadata;

// The size of one item; for a string or an array, the least that it can be.
size_t qn_metadata_item_bytes(qn_metadata_kind kind);

// For the parser: fills by_key, which the caller frees, and refuses a key that appears twice.
bool qn_metadata_index(qn_metadata *metadata, quern_error *error);

// NULL if absent.
const qn_metadata_entry *qn_metadata_find(const qn_metadata *metadata, const char *key);

// Fails if the key is absent.
bool qn_metadata_require(const qn_metadata *metadata, const char *key, quern_error *error);

// Each getter leaves `*value` alone if the key is absent, so put the default there first. Integers of any width serve,
// and serve as floats too. A value of the wrong kind or range is an error that names the key, though not the file.
bool qn_metadata_get_bool(const qn_metadata *metadata, const char *key, bool *value, quern_error *error);
bool qn_metadata_get_u32(const qn_metadata *metadata, const char *key, uint32_t *value, quern_error *error);
bool qn_metadata_get_i64(const qn_metadata *metadata, const char *key, int64_t *value, quern_error *error);
bool qn_metadata_get_float(const qn_metadata *metadata, const char *key, float *value, quern_error *error); // finite
bool qn_metadata_get_string(const qn_metadata *metadata, const char *key, const char **value, quern_error *error);

// Fills `count` values from an array of exactly that many, or from one value that holds for all: the two forms of a
// per-layer setting. Booleans are read as 0 and 1. Here a float may be infinite, as a token's score may.
bool qn_metadata_get_u32s(const qn_metadata *metadata, const char *key, uint32_t *values, size_t count,
                          quern_error *error);
bool qn_metadata_get_floats(const qn_metadata *metadata, const char *key, float *values, size_t count,
                            quern_error *error);

// A walk over an array of strings, which copies and allocates nothing. Copy the struct to walk twice.
typedef struct qn_metadata_strings {
    size_t count; // how many are left
    const uint8_t *next;
} qn_metadata_strings;

// An absent key gives a count of 0.
bool qn_metadata_get_strings(const qn_metadata *metadata, const char *key, qn_metadata_strings *strings,
                             quern_error *error);

// Any bytes, with no NUL after them. NULL when none is left.
const char *qn_metadata_next_string(qn_metadata_strings *strings, size_t *size);

// Appends the value as one short line of printable text: long strings and arrays are cut, with their lengths.
bool qn_metadata_describe(const qn_metadata_entry *entry, qn_bytes *text, quern_error *error);

#endif
