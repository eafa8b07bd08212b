// The header of one GGUF file: a signature, a version, two counts, the keys with their values, and the tensors' places.
#include "format/gguf.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "format/identify.h"

enum {
    READ_AHEAD_BYTES = 128 * 1024,
    DEFAULT_ALIGNMENT = 32,
    LEAST_ENTRY_BYTES = 8 + 1 + 4 + 1,
    LEAST_TENSOR_BYTES = 8 + 1 + 4 + 4 + 8,
};

// Nothing says how long the header is, so gguf->header grows, and moves, as the parse goes on.
typedef struct reader {
    qn_gguf *gguf;
    const qn_file *file;
    size_t at;
    size_t loaded;
    size_t capacity;
    size_t *value_offsets; // of each entry's data, until the header has stopped moving
    const char *subject;   // the key or tensor that is being read, for errors
    uint64_t needed;
    quern_error *error;
} reader;

static bool fail_damaged(const reader *r, const char *cause) {
    return qn_fail(r->error, QUERN_ERROR_FORMAT, "the header is damaged near byte %s (%s): %s", qn_grouped(r->at).text,
                   r->subject, cause);
}

// Checks that the file holds `count` more items of `bytes` each, before anything is allocated or read for them.
static bool check_left(reader *r, uint64_t count, uint64_t bytes) {
    uint64_t end = qn_saturating_add(r->at, qn_saturating_multiply(count, bytes));
    if (end > QN_GGUF_MAX_HEADER_BYTES) {
        char cause[96];
        qn_print(cause, sizeof cause, "a length or count takes it past the limit of %s",
                 qn_byte_size(QN_GGUF_MAX_HEADER_BYTES).text);
        return fail_damaged(r, cause);
    }
    if (end > qn_file_size(r->file)) {
        r->needed = end;
        return qn_fail(r->error, QUERN_ERROR_FORMAT,
                       "the header runs to byte %s at least (%s), but the file has %s: it is cut short or damaged.\n%s",
                       qn_grouped(end).text, r->subject, qn_grouped(qn_file_size(r->file)).text, QN_INCOMPLETE_ADVICE);
    }
    return true;
}

static bool load(reader *r, uint64_t bytes) {
    if (!check_left(r, 1, bytes)) {
        return false;
    }
    size_t end = qn_min(r->at + bytes + READ_AHEAD_BYTES, qn_min(qn_file_size(r->file), QN_GGUF_MAX_HEADER_BYTES));
    if (!qn_reserve(&r->gguf->header, &r->capacity, end, 1, r->error) ||
        !qn_file_read(r->file, r->loaded, end - r->loaded, r->gguf->header + r->loaded, r->error)) {
        return false;
    }
    r->loaded = end;
    return true;
}

// Passes the next bytes, and points at them until the next call.
static inline const uint8_t *take(reader *r, uint64_t bytes) {
    if (bytes > r->loaded - r->at && !load(r, bytes)) {
        return NULL;
    }
    r->at += bytes;
    return r->gguf->header + r->at - bytes;
}

static inline bool read_value(reader *r, void *value, size_t size) {
    const uint8_t *bytes = take(r, size);
    if (bytes) {
        memcpy(value, bytes, size);
    }
    return bytes != NULL;
}

static bool read_name(reader *r, char name[QN_MAX_NAME_BYTES + 1]) {
    uint64_t size = 0;
    if (!read_value(r, &size, sizeof size)) {
        return false;
    }
    if (size > QN_MAX_NAME_BYTES) {
        char cause[96];
        qn_print(cause, sizeof cause, "the next name passes the limit of %s bytes", qn_grouped(QN_MAX_NAME_BYTES).text);
        return fail_damaged(r, cause);
    }
    if (!read_value(r, name, size)) {
        return false;
    }
    name[size] = '\0';
    return qn_is_sound_name(name, size) || fail_damaged(r, "the next name is not printable text");
}

static bool read_kind(reader *r, qn_metadata_kind *kind) {
    uint32_t number = 0;
    if (!read_value(r, &number, sizeof number)) {
        return false;
    }
    if (number >= QN_METADATA_KIND_COUNT) {
        return fail_damaged(r, "a value has an unknown type");
    }
    *kind = (qn_metadata_kind)number;
    return true;
}

static bool pass_items(reader *r, qn_metadata_kind kind, uint64_t count, int depth) {
    if (!check_left(r, count, qn_metadata_item_bytes(kind))) {
        return false;
    }
    if (kind != QN_METADATA_STRING && kind != QN_METADATA_ARRAY) {
        return take(r, count * qn_metadata_item_bytes(kind)) != NULL;
    }
    if (kind == QN_METADATA_ARRAY && depth == QN_GGUF_MAX_NESTING) {
        return qn_fail(r->error, QUERN_ERROR_LIMIT, "%s passes the limit of %d levels of nested arrays", r->subject,
                       QN_GGUF_MAX_NESTING);
    }

    for (uint64_t i = 0; i < count; i++) {
        qn_metadata_kind inner = QN_METADATA_U8;
        uint64_t length = 0;
        bool passed = kind == QN_METADATA_STRING ? read_value(r, &length, sizeof length) && take(r, length)
                                                 : read_kind(r, &inner) && read_value(r, &length, sizeof length) &&
                                                       pass_items(r, inner, length, depth + 1);
        if (!passed) {
            return false;
        }
    }
    return true;
}

static bool read_entry(reader *r, qn_metadata_entry *entry, size_t *value_offset) {
    char key[QN_MAX_NAME_BYTES + 1];
    entry->key = read_name(r, key) ? qn_arena_text(&r->gguf->texts, key, strlen(key), r->error) : NULL;
    if (!entry->key) {
        return false;
    }
    r->subject = entry->key;

    uint64_t count = 1;
    if (!read_kind(r, &entry->kind)) {
        return false;
    }
    entry->is_array = entry->kind == QN_METADATA_ARRAY;
    if (entry->is_array && !(read_kind(r, &entry->kind) && read_value(r, &count, sizeof count))) {
        return false;
    }

    *value_offset = r->at;
    if (!pass_items(r, entry->kind, count, 1)) {
        return false;
    }
    entry->count = count;
    entry->data_bytes = r->at - *value_offset;

    if (entry->kind == QN_METADATA_STRING && !entry->is_array) {
        size_t start = *value_offset + sizeof(uint64_t);
        entry->text = qn_arena_text(&r->gguf->texts, (const char *)r->gguf->header + start, r->at - start, r->error);
        return entry->text != NULL;
    }
    return true;
}

static bool read_entries(reader *r, size_t count) {
    qn_metadata *metadata = &r->gguf->metadata;
    metadata->entries = qn_alloc(count, sizeof *metadata->entries, r->error);
    r->value_offsets = qn_alloc(count, sizeof *r->value_offsets, r->error);
    if (!metadata->entries || !r->value_offsets) {
        return false;
    }

    for (; metadata->count < count; metadata->count++) {
        if (!read_entry(r, &metadata->entries[metadata->count], &r->value_offsets[metadata->count])) {
            return false;
        }
    }
    return qn_metadata_index(metadata, r->error);
}

static bool read_tensor(reader *r, qn_tensor_list *list) {
    char name[QN_MAX_NAME_BYTES + 1];
    qn_tensor tensor = {.name = name, .shape = {1, 1, 1, 1}, .file = r->file};
    if (!read_name(r, name) || !read_value(r, &tensor.dimension_count, sizeof tensor.dimension_count)) {
        return false;
    }
    if (tensor.dimension_count > QN_MAX_DIMENSIONS) {
        return qn_fail(r->error, QUERN_ERROR_FORMAT,
                       "the header is damaged: tensor %s has %u dimensions, and GGUF allows %d", name,
                       tensor.dimension_count, QN_MAX_DIMENSIONS);
    }

    uint32_t type = 0;
    if (!read_value(r, tensor.shape, tensor.dimension_count * sizeof *tensor.shape) ||
        !read_value(r, &type, sizeof type) || !read_value(r, &tensor.offset, sizeof tensor.offset)) {
        return false;
    }
    if (type >= QN_TYPE_GGUF_LIMIT || !qn_type_info_of(type)) {
        return qn_fail(r->error, QUERN_ERROR_UNSUPPORTED,
                       "tensor %s has the unknown type %u.\nThe file is damaged, or was made for a newer or "
                       "different runtime: choose another, such as Q4_K_M or Q8_0.",
                       name, type);
    }
    tensor.type = (qn_type)type;
    return qn_tensor_list_add(list, &tensor, r->error);
}

static bool read_version(reader *r) {
    uint32_t version = 0;
    if (!take(r, strlen("GGUF")) || !read_value(r, &version, sizeof version)) {
        return false;
    }
    if (version == 2 || version == 3) {
        return true;
    }
    if (version == 2U << 24 || version == 3U << 24) {
        return qn_fail(r->error, QUERN_ERROR_UNSUPPORTED,
                       "this GGUF file is big-endian, which Quern does not read.\nUse the model's ordinary file.");
    }
    return qn_fail(r->error, QUERN_ERROR_UNSUPPORTED, "this is GGUF version %u, and Quern reads versions 2 and 3.\n%s",
                   version, version == 1 ? "Download a newer copy of the model." : "The file may be damaged.");
}

static bool read_count(reader *r, uint64_t limit, const char *things, uint64_t *count) {
    return read_value(r, count, sizeof *count) &&
           (*count <= limit ||
            qn_fail(r->error, QUERN_ERROR_FORMAT, "the header is damaged: it claims %s %s, and the limit is %s",
                    qn_grouped(*count).text, things, qn_grouped(limit).text));
}

static bool place_tensors(const reader *r, qn_tensor_list *list, size_t first) {
    uint32_t alignment = DEFAULT_ALIGNMENT;
    if (!qn_metadata_get_u32(&r->gguf->metadata, "general.alignment", &alignment, r->error)) {
        return false;
    }
    if (alignment == 0 || (alignment & (alignment - 1)) != 0) {
        return qn_fail(r->error, QUERN_ERROR_FORMAT, "general.alignment must be a power of two, not %u", alignment);
    }
    return qn_tensor_list_place(list, first, qn_round_up(r->at, alignment), alignment, r->error);
}

static bool read_header(reader *r, qn_tensor_list *list) {
    uint64_t tensor_count = 0;
    uint64_t entry_count = 0;
    if (!read_version(r) || !read_count(r, QN_MAX_TENSORS, "tensors", &tensor_count) ||
        !read_count(r, QN_GGUF_MAX_KEYS, "keys", &entry_count) ||
        !check_left(r, 1, entry_count * LEAST_ENTRY_BYTES + tensor_count * LEAST_TENSOR_BYTES) ||
        !read_entries(r, entry_count)) {
        return false;
    }

    size_t first = list->count;
    r->subject = "the list of tensors";
    for (uint64_t i = 0; i < tensor_count; i++) {
        if (!read_tensor(r, list)) {
            return false;
        }
    }

    for (size_t i = 0; i < entry_count; i++) {
        r->gguf->metadata.entries[i].data = r->gguf->header + r->value_offsets[i];
    }
    return place_tensors(r, list, first);
}

bool qn_gguf_read_header(qn_gguf *gguf, const qn_file *file, qn_tensor_list *list, uint64_t *needed,
                         quern_error *error) {
    if (!qn_expect_content(file, QN_CONTENT_GGUF, error)) {
        *needed = qn_file_size(file) == 0;
        return false;
    }

    reader r = {.gguf = gguf, .file = file, .subject = "its start", .error = error};
    bool succeeded = read_header(&r, list);
    if (!succeeded && error && error->status != QUERN_ERROR_IO) {
        qn_error_prefix(error, "%s", qn_file_path(file));
    }
    qn_free(r.value_offsets);
    *needed = r.needed;
    return succeeded;
}

void qn_gguf_release(qn_gguf *gguf) {
    qn_free(gguf->metadata.entries);
    qn_free(gguf->metadata.by_key);
    qn_free(gguf->header);
    qn_arena_release(&gguf->texts);
    *gguf = (qn_gguf){0};
}
