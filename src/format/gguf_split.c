// A whole GGUF model: one file, or the parts NAME-00001-of-0000N.gguf, of which the first holds the metadata.
#include "format/gguf.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define PART_SUFFIX "-%05u-of-%05u.gguf"
#define PART_PATTERN "-#####-of-#####.gguf"

enum {
    SUFFIX_LENGTH = sizeof PART_PATTERN - 1,
    MAX_PARTS = UINT16_MAX,
};

typedef struct part_label {
    uint32_t index; // from 0
    uint32_t count; // 0 or 1 where the model is not split
    uint32_t tensor_count;
} part_label;

uint32_t qn_gguf_part_in_name(const char *path) {
    size_t length = strlen(path);
    if (length < SUFFIX_LENGTH) {
        return 0;
    }
    const char *suffix = path + length - SUFFIX_LENGTH;
    for (size_t i = 0; i < SUFFIX_LENGTH; i++) {
        if (PART_PATTERN[i] == '#' ? suffix[i] < '0' || suffix[i] > '9' : suffix[i] != PART_PATTERN[i]) {
            return 0;
        }
    }
    return (uint32_t)strtoul(suffix + 1, NULL, 10);
}

static bool read_part(qn_gguf *gguf, const char *path, qn_tensor_list *list, part_label *label, quern_error *error) {
    size_t first = list->count;
    uint64_t needed = 0;
    const qn_file *file = qn_tensor_list_open(list, path, error);
    if (!file || !qn_gguf_read_header(gguf, file, list, &needed, error)) {
        return false;
    }

    if (!qn_tensor_list_check_present(list, first, error) ||
        !qn_metadata_get_u32(&gguf->metadata, "split.no", &label->index, error) ||
        !qn_metadata_get_u32(&gguf->metadata, "split.count", &label->count, error) ||
        !qn_metadata_get_u32(&gguf->metadata, "split.tensors.count", &label->tensor_count, error)) {
        qn_error_prefix(error, "%s", path);
        return false;
    }
    if (label->count > MAX_PARTS) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the header is damaged: split.count is %u, and the limit is %s",
                       path, label->count, qn_grouped(MAX_PARTS).text);
    }
    if (label->index > 0 && label->index >= label->count) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the header is damaged: split.no is %u and split.count is %u",
                       path, label->index, label->count);
    }
    return true;
}

static bool read_later_part(const char *path, part_label expected, qn_tensor_list *list, quern_error *error) {
    if (qn_path_kind_of(path) == QN_PATH_MISSING) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: part %u of %u is missing.\nPut all the parts in one folder.", path,
                       expected.index + 1, expected.count);
    }

    qn_gguf gguf = {0};
    part_label label = {0};
    bool succeeded = read_part(&gguf, path, list, &label, error);
    qn_gguf_release(&gguf);

    if (succeeded && memcmp(&label, &expected, sizeof label) != 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "%s: this should be part %u of %u of a model with %u tensors, but its header says part %u of %u "
                       "and %u tensors.\nDownload all the parts from the same place.",
                       path, expected.index + 1, expected.count, expected.tensor_count, label.index + 1,
                       label.count ? label.count : 1, label.tensor_count);
    }
    return succeeded;
}

static bool check_first_part(const char *path, part_label label, quern_error *error) {
    char suffix[32];
    qn_print(suffix, sizeof suffix, PART_SUFFIX, label.index + 1, label.count);
    if (qn_gguf_part_in_name(path) == 0 || strcmp(path + strlen(path) - SUFFIX_LENGTH, suffix) != 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "%s: this is part %u of %u of a split model, but its name does not end in %s.\n"
                       "Give the parts their original names, and open the first.",
                       path, label.index + 1, label.count, suffix);
    }
    if (label.index > 0) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "%s: this is part %u of %u of a split model.\nOpen the first part: %.*s" PART_SUFFIX, path,
                       label.index + 1, label.count, (int)(strlen(path) - SUFFIX_LENGTH), path, 1U, label.count);
    }
    return true;
}

static bool read_later_parts(const char *first_path, part_label label, qn_tensor_list *list, quern_error *error) {
    size_t length = strlen(first_path);
    char *path = qn_copy_text(first_path, length, error);
    bool succeeded = path != NULL;
    for (label.index = 1; succeeded && label.index < label.count; label.index++) {
        qn_print(path + length - SUFFIX_LENGTH, SUFFIX_LENGTH + 1, PART_SUFFIX, label.index + 1, label.count);
        succeeded = read_later_part(path, label, list, error);
    }
    qn_free(path);

    if (succeeded && list->count != label.tensor_count) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "%s: the parts hold %zu tensors, but their headers say %u.\n"
                       "Download all the parts from the same place.",
                       first_path, list->count, label.tensor_count);
    }
    return succeeded;
}

bool qn_gguf_read_model(qn_gguf *gguf, const char *path, qn_tensor_list *list, quern_error *error) {
    part_label label = {0};
    if (!read_part(gguf, path, list, &label, error)) {
        return false;
    }
    if (label.count > 1 && !(check_first_part(path, label, error) && read_later_parts(path, label, list, error))) {
        return false;
    }
    return qn_tensor_list_finish(list, error);
}
