// The table of tokens: how each is spelled in the model's file, what it decodes to, and an index of the spellings.
#ifndef QN_TEXT_TOKENIZER_VOCABULARY_H
#define QN_TEXT_TOKENIZER_VOCABULARY_H

#include "base/bytes.h"
#include "text/tokenizer/tokenizer.h"

#define QN_SPACE_MARK "\xE2\x96\x81" // U+2581, SentencePiece's spelling of a space

enum {
    QN_SPACE_MARK_SIZE = 3,
    QN_MAX_VOCABULARY = 1 << 22,
    QN_MAX_TOKEN_SIZE = UINT16_MAX,
    QN_MAX_SPELLINGS_SIZE = 1 << 28,
};

typedef enum qn_token_kind {
    QN_KIND_UNUSED, // padding, or an id that the file leaves out
    QN_KIND_NORMAL,
    QN_KIND_BYTE,    // <0x0A>
    QN_KIND_ADDED,   // found in the text before it is split into words
    QN_KIND_CONTROL, // likewise, but only in a template's own text, and never made by a merge
} qn_token_kind;

typedef enum qn_token_flag {
    QN_FLAG_STRIP_LEFT = 1,  // an added token takes the white space before it
    QN_FLAG_STRIP_RIGHT = 2, // or after it
    QN_FLAG_SINGLE_WORD = 4, // is not found inside a word
    QN_FLAG_NORMALIZED = 8,  // is looked for in normalized text
    QN_FLAG_END = 16,        // ends generation
} qn_token_flag;

typedef struct qn_token_entry {
    uint32_t spelling; // offset in `spellings`
    uint32_t text;     // offset in `texts`
    uint16_t spelling_size;
    uint16_t text_size;
    uint8_t kind;
    uint8_t flags;
} qn_token_entry;

// How the spelling of a normal token becomes its text.
typedef enum qn_spelling {
    QN_SPELLING_PLAIN,
    QN_SPELLING_BYTE_LEVEL,
    QN_SPELLING_SPACE_MARK,
} qn_spelling;

// A zeroed one is empty and ready. Fill it by set, then index, then decode.
typedef struct qn_vocabulary {
    qn_token_entry *entries;
    uint32_t count;
    size_t capacity;
    qn_bytes spellings;
    char *texts; // each with a NUL after it
    size_t longest_text;
    uint32_t *slots; // see hash.h
    size_t slot_mask;
    uint64_t seed;
} qn_vocabulary;

void qn_vocabulary_release(qn_vocabulary *vocabulary);

// Ids may come in any order, and a later call replaces an earlier one. An empty spelling makes the token unused.
bool qn_vocabulary_set(qn_vocabulary *vocabulary, uint64_t id, qn_span spelling, qn_token_kind kind,
                       quern_error *error);

// Makes the tokens set so far known to qn_vocabulary_find.
bool qn_vocabulary_index(qn_vocabulary *vocabulary, quern_error *error);

// Works out each token's text.
bool qn_vocabulary_decode(qn_vocabulary *vocabulary, qn_spelling spelling, quern_error *error);

// The token with this spelling, or QN_NO_TOKEN.
int32_t qn_vocabulary_find(const qn_vocabulary *vocabulary, const char *spelling, size_t size);

// The byte that a spelling such as <0x0A> stands for, or -1.
int qn_spelled_byte(qn_span spelling);

static inline bool qn_is_space_mark(const char *text, size_t size, size_t at) {
    return size - at >= QN_SPACE_MARK_SIZE && memcmp(text + at, QN_SPACE_MARK, QN_SPACE_MARK_SIZE) == 0;
}

// No NUL follows a spelling.
static inline qn_span qn_vocabulary_spelling(const qn_vocabulary *vocabulary, int32_t token) {
    const qn_token_entry *entry = &vocabulary->entries[token];
    return (qn_span){vocabulary->spellings.data + entry->spelling, entry->spelling_size};
}

bool qn_vocabulary_is_spelled(const qn_vocabulary *vocabulary, int32_t token, const char *spelling);

static inline bool qn_token_is_added(const qn_token_entry *entry) {
    return entry->kind == QN_KIND_ADDED || entry->kind == QN_KIND_CONTROL;
}

#endif
