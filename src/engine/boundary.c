// The library's edge, and the public functions that need no handle.
#include "engine/boundary.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    LARGEST_STRUCT = 4096 // a greater size is a struct that was never initialized
};

void qn_export_struct(void *theirs, size_t size, const void *ours, size_t our_size) {
    memset(theirs, 0, size);
    memcpy(theirs, ours, qn_min(size, our_size));
}

bool qn_import_struct(void *ours, size_t our_size, const void *theirs, const char *name, quern_error *error) {
    size_t size = 0;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > LARGEST_STRUCT) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a %s has no valid size: call %s_init first", name, name);
    }

    for (size_t at = our_size; at < size; at++) {
        if (((const char *)theirs)[at] != 0) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "a %s sets a field that is newer than Quern %s", name,
                           quern_version());
        }
    }
    memcpy(ours, theirs, qn_min(size, our_size));
    return true;
}

quern_status qn_report(bool succeeded, const quern_error *cause, quern_error *error) {
    if (succeeded) {
        return QUERN_OK;
    }
    if (error) {
        *error = *cause;
    }
    return cause->status;
}

void qn_hand_over_text(bool succeeded, qn_bytes *bytes, char **text, size_t *text_size) {
    if (!succeeded) {
        qn_bytes_release(bytes);
    }
    *text = bytes->data;
    if (text_size) {
        *text_size = bytes->size;
    }
}

const char *quern_version(void) {
    return QN_VERSION;
}

void quern_free(void *memory) {
    qn_free(memory);
}
