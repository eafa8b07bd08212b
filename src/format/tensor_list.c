// The tensors of a model and the open files that hold them.
#include "format/tensor_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"

bool qn_tensor_read(const qn_tensor *tensor, uint64_t offset, size_t size, void *destination, quern_error *error) {
    if (!tensor->file) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "cannot read tensor %s: only its file's header was opened",
                       tensor->name);
    }
    if (qn_saturating_add(offset, size) > tensor->bytes) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "cannot read %s bytes from byte %s of tensor %s, which has %s",
                       qn_grouped(size).text, qn_grouped(offset).text, tensor->name, qn_grouped(tensor->bytes).text);
    }
    return qn_file_read(tensor->file, tensor->offset + offset, size, destination, error);
}

const qn_file *qn_tensor_list_open(qn_tensor_list *list, const char *path, quern_error *error) {
    if (!qn_reserve(&list->files, &list->file_capacity, list->file_count + 1, sizeof(qn_file *), error)) {
        return NULL;
    }
    qn_file *file = qn_file_open(path, error);
    if (file) {
        list->files[list->file_count++] = file;
    }
    return file;
}

bool qn_is_sound_name(const char *name, size_t size) {
    if (size == 0 || size > QN_MAX_NAME_BYTES) {
        return false;
    }
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(name + at, size - at, &character);
        if (length == 0 || qn_is_control(character)) {
            return false;
        }
        at += length;
    }
    return true;
}

static bool work_out_bytes(qn_tensor *tensor, quern_error *error) {
    const uint64_t most_values = 1ULL << 56; // so that no size or offset that follows from it can overflow
    const qn_type_info *type = qn_type_info_of(tensor->type);
    if (tensor->shape[0] % type->block_size != 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "the header is damaged: tensor %s has rows of %s values, but %s comes in blocks of %u",
                       tensor->name, qn_grouped(tensor->shape[0]).text, type->name, type->block_size);
    }

    uint64_t values = 1;
    uint64_t bound = 1; // the same, but that a dimension of 0 cannot hide a huge one
    for (size_t i = 0; i < QN_MAX_DIMENSIONS; i++) {
        values = qn_saturating_multiply(values, tensor->shape[i]);
        bound = qn_saturating_multiply(bound, qn_max(tensor->shape[i], 1));
    }
    if (bound > most_values) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the header is damaged: tensor %s has an impossibly large shape",
                       tensor->name);
    }
    tensor->bytes = qn_row_bytes(tensor->type, values);
    return true;
}

bool qn_tensor_list_add(qn_tensor_list *list, const qn_tensor *tensor, quern_error *error) {
    if (list->count == QN_MAX_TENSORS) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "the model passes the limit of %s tensors",
                       qn_grouped(QN_MAX_TENSORS).text);
    }

    qn_tensor added = *tensor;
    added.name = qn_arena_text(&list->names, tensor->name, strlen(tensor->name), error);
    if (!added.name || !work_out_bytes(&added, error) ||
        !qn_reserve(&list->tensors, &list->capacity, list->count + 1, sizeof added, error)) {
        return false;
    }
    list->tensors[list->count++] = added;
    return true;
}

// An empty tensor goes before the one that shares its offset.
static int compare_places(const void *first, const void *second) {
    const qn_tensor *a = first;
    const qn_tensor *b = second;
    if (a->offset != b->offset) {
        return a->offset < b->offset ? -1 : 1;
    }
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

bool qn_tensor_list_place(qn_tensor_list *list, size_t first, uint64_t data_start, uint64_t alignment,
                          quern_error *error) {
    if (list->count > first) {
        qsort(list->tensors + first, list->count - first, sizeof *list->tensors, compare_places);
    }

    // A gap does no harm in itself, but it is what an altered type or shape looks like.
    uint64_t expected = data_start;
    for (size_t i = first; i < list->count; i++) {
        qn_tensor *tensor = &list->tensors[i];
        tensor->offset = qn_saturating_add(tensor->offset, data_start);
        if (tensor->offset != expected || expected > INT64_MAX) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "the header is damaged: tensor %s starts at byte %s rather than %s, and so %s %s",
                           tensor->name, qn_grouped(tensor->offset).text, qn_grouped(expected).text,
                           tensor->offset < expected ? "overlaps" : "leaves a gap after",
                           i > first ? tensor[-1].name : "the header");
        }
        expected += qn_round_up(tensor->bytes, alignment);
    }
    return true;
}

bool qn_tensor_list_check_present(const qn_tensor_list *list, size_t first, quern_error *error) {
    for (size_t i = first; i < list->count; i++) {
        const qn_tensor *tensor = &list->tensors[i];
        if (tensor->offset + tensor->bytes > qn_file_size(tensor->file)) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "tensor %s ends at byte %s, but the file has %s.\n%s",
                           tensor->name, qn_grouped(tensor->offset + tensor->bytes).text,
                           qn_grouped(qn_file_size(tensor->file)).text, QN_INCOMPLETE_ADVICE);
        }
    }
    return true;
}

static int compare_names(const void *first, const void *second) {
    return strcmp((*(const qn_tensor *const *)first)->name, (*(const qn_tensor *const *)second)->name);
}

bool qn_tensor_list_finish(qn_tensor_list *list, quern_error *error) {
    list->by_name = qn_alloc(list->count, sizeof(qn_tensor *), error);
    if (!list->by_name) {
        return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        list->by_name[i] = &list->tensors[i];
    }
    qsort(list->by_name, list->count, sizeof(qn_tensor *), compare_names);

    for (size_t i = 1; i < list->count; i++) {
        const qn_tensor *a = list->by_name[i - 1];
        const qn_tensor *b = list->by_name[i];
        if (strcmp(a->name, b->name) == 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "%s: tensor %s appears twice%s%s", qn_file_path(b->file), b->name,
                           a->file == b->file ? "" : ": here and in ", a->file == b->file ? "" : qn_file_path(a->file));
        }
    }
    return true;
}

const qn_tensor *qn_tensor_list_find(const qn_tensor_list *list, const char *name) {
    const qn_tensor *wanted = &(qn_tensor){.name = name};
    const qn_tensor **found =
        list->by_name ? bsearch(&wanted, list->by_name, list->count, sizeof(qn_tensor *), compare_names) : NULL;
    return found ? *found : NULL;
}

void qn_tensor_list_release(qn_tensor_list *list) {
    for (size_t i = 0; i < list->file_count; i++) {
        qn_file_close(list->files[i]);
    }
    qn_free(list->files);
    qn_free(list->tensors);
    qn_free(list->by_name);
    qn_arena_release(&list->names);
    *list = (qn_tensor_list){0};
}
