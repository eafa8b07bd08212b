// The table of tokens.
#include "text/tokenizer/vocabulary.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/hash.h"

void qn_vocabulary_release(qn_vocabulary *vocabulary) {
    qn_free(vocabulary->entries);
    qn_bytes_release(&vocabulary->spellings);
    qn_free(vocabulary->texts);
    qn_free(vocabulary->slots);
    *vocabulary = (qn_vocabulary){0};
}

bool qn_vocabulary_set(qn_vocabulary *vocabulary, uint64_t id, qn_span spelling, qn_token_kind kind,
                       quern_error *error) {
    if (id >= QN_MAX_VOCABULARY) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "token id %s is too high: a vocabulary may hold %s tokens",
                       qn_grouped(id).text, qn_grouped(QN_MAX_VOCABULARY).text);
    }
    if (spelling.size > QN_MAX_TOKEN_SIZE) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "token %s has %s bytes, and the limit is %s", qn_grouped(id).text,
                       qn_grouped(spelling.size).text, qn_grouped(QN_MAX_TOKEN_SIZE).text);
    }
    if (vocabulary->spellings.size + spelling.size > QN_MAX_SPELLINGS_SIZE) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "the vocabulary holds more than %s of text",
                       qn_byte_size(QN_MAX_SPELLINGS_SIZE).text);
    }

    uint32_t offset = (uint32_t)vocabulary->spellings.size;
    if (!qn_reserve(&vocabulary->entries, &vocabulary->capacity, id + 1, sizeof(qn_token_entry), error) ||
        !qn_bytes_append(&vocabulary->spellings, spelling.bytes, spelling.size, error)) {
        return false;
    }

    while (vocabulary->count <= id) {
        vocabulary->entries[vocabulary->count++] = (qn_token_entry){.kind = QN_KIND_UNUSED};
    }
    vocabulary->entries[id] = (qn_token_entry){
        .spelling = offset,
        .spelling_size = (uint16_t)spelling.size,
        .kind = spelling.size > 0 ? kind : QN_KIND_UNUSED,
    };
    return true;
}

static bool has_spelling(const qn_vocabulary *vocabulary, int32_t token, const char *bytes, size_t size) {
    qn_span spelling = qn_vocabulary_spelling(vocabulary, token);
    return spelling.size == size && memcmp(spelling.bytes, bytes, size) == 0;
}

bool qn_vocabulary_is_spelled(const qn_vocabulary *vocabulary, int32_t token, const char *spelling) {
    return has_spelling(vocabulary, token, spelling, strlen(spelling));
}

// The slot that holds this spelling, or the empty one where it belongs.
static uint32_t *slot_for(const qn_vocabulary *vocabulary, uint64_t hash, const char *spelling, size_t size) {
    for (size_t place = hash;; place++) {
        uint32_t *slot = &vocabulary->slots[place & vocabulary->slot_mask];
        if (*slot == 0 ||
            (qn_slot_has_tag(*slot, hash) && has_spelling(vocabulary, qn_slot_index(*slot), spelling, size))) {
            return slot;
        }
    }
}

bool qn_vocabulary_index(qn_vocabulary *vocabulary, quern_error *error) {
    if (vocabulary->spellings.size == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the vocabulary is empty");
    }

    size_t slot_count = qn_hash_slot_count(vocabulary->count);
    vocabulary->slots = qn_alloc(slot_count, sizeof(uint32_t), error);
    if (!vocabulary->slots) {
        return false;
    }
    vocabulary->slot_mask = slot_count - 1;
    vocabulary->seed = qn_os_seed();

    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (vocabulary->entries[id].kind != QN_KIND_UNUSED) {
            qn_span spelling = qn_vocabulary_spelling(vocabulary, (int32_t)id);
            uint64_t hash = qn_hash_bytes(vocabulary->seed, spelling.bytes, spelling.size);
            *slot_for(vocabulary, hash, spelling.bytes, spelling.size) = qn_slot_make(hash, id);
        }
    }
    return true;
}

int32_t qn_vocabulary_find(const qn_vocabulary *vocabulary, const char *spelling, size_t size) {
    return qn_slot_index(*slot_for(vocabulary, qn_hash_bytes(vocabulary->seed, spelling, size), spelling, size));
}

static int hex_digit(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

int qn_spelled_byte(qn_span spelling) {
    if (spelling.size != 6 || memcmp(spelling.bytes, "<0x", 3) != 0 || spelling.bytes[5] != '>') {
        return -1;
    }
    int high = hex_digit(spelling.bytes[3]);
    int low = hex_digit(spelling.bytes[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

// Each decoder returns the size that it wrote, which is at most that of the spelling.

static size_t decode_plain(qn_span spelling, char *text) {
    memcpy(text, spelling.bytes, spelling.size);
    return spelling.size;
}

static size_t decode_byte_level(qn_span spelling, char *text) {
    size_t size = 0;
    for (size_t at = 0; at < spelling.size;) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(spelling.bytes + at, spelling.size - at, &character);
        int byte = length > 0 ? qn_alphabet_byte(character) : -1;
        if (byte < 0) {
            return decode_plain(spelling, text);
        }
        text[size++] = (char)byte;
        at += length;
    }
    return size;
}

static size_t decode_space_marks(qn_span spelling, char *text) {
    size_t size = 0;
    for (size_t at = 0; at < spelling.size;) {
        if (qn_is_space_mark(spelling.bytes, spelling.size, at)) {
            text[size++] = ' ';
            at += QN_SPACE_MARK_SIZE;
        } else {
            text[size++] = spelling.bytes[at++];
        }
    }
    return size;
}

static size_t decode_token(qn_span spelling, qn_token_kind kind, qn_spelling style, char *text) {
    if (kind == QN_KIND_UNUSED) {
        return 0;
    }
    if (kind == QN_KIND_BYTE) {
        text[0] = (char)qn_spelled_byte(spelling);
        return 1;
    }
    if (style == QN_SPELLING_BYTE_LEVEL && kind == QN_KIND_NORMAL) {
        return decode_byte_level(spelling, text);
    }
    if (style == QN_SPELLING_SPACE_MARK && kind != QN_KIND_CONTROL) {
        return decode_space_marks(spelling, text);
    }
    return decode_plain(spelling, text);
}

bool qn_vocabulary_decode(qn_vocabulary *vocabulary, qn_spelling spelling, quern_error *error) {
    vocabulary->texts = qn_alloc(vocabulary->spellings.size + vocabulary->count, 1, error);
    if (!vocabulary->texts) {
        return false;
    }

    size_t used = 0;
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        qn_token_entry *entry = &vocabulary->entries[id];
        char *text = vocabulary->texts + used;
        size_t size = decode_token(qn_vocabulary_spelling(vocabulary, (int32_t)id), entry->kind, spelling, text);
        text[size] = '\0';

        entry->text = (uint32_t)used;
        entry->text_size = (uint16_t)size;
        vocabulary->longest_text = qn_max(vocabulary->longest_text, size);
        used += size + 1;
    }
    return true;
}
