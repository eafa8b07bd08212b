// Telling what a file is from its first bytes.
#include "format/identify.h"

#include <string.h>

#include "base/checked.h"
#include "base/encoding.h"
#include "base/strings.h"
#include "format/whisper_bin.h"

enum {
    START_BYTES = 64
};

static const char web_page[] = "this is an HTML page, not a model file.\n"
                               "It was probably saved from a file's web page (/blob/) instead of its download link "
                               "(/resolve/), or it is a login or error page: download the file again.";
static const char old_ggml[] = "this is a GGML file, the format that came before GGUF, which Quern does not read.\n"
                               "Download the model as GGUF or safetensors.";

static const struct {
    const char *start; // matched in any case, after any white space
    quern_status status;
    const char *message;
} impostors[] = {
    {"version https://git-lfs", QUERN_ERROR_FORMAT,
     "this is a Git LFS pointer, not the file that it stands for.\n"
     "Run `git lfs pull` in its repository, or download the model with `quern pull`."},
    {"<!doctype html", QUERN_ERROR_FORMAT, web_page},
    {"<html", QUERN_ERROR_FORMAT, web_page},
    {"<head", QUERN_ERROR_FORMAT, web_page},
    {"<!--", QUERN_ERROR_FORMAT, web_page},
    {"<?xml", QUERN_ERROR_FORMAT,
     "this is an XML document, not a model file.\nIt is probably a server's error message: download the file again."},
    {"fmgg", QUERN_ERROR_UNSUPPORTED, old_ggml},
    {"tjgg", QUERN_ERROR_UNSUPPORTED, old_ggml},
    {"pk\x03\x04", QUERN_ERROR_UNSUPPORTED,
     "this is a ZIP archive or a PyTorch checkpoint, which Quern does not read.\n"
     "Unpack an archive; in place of a checkpoint, use the model's safetensors or GGUF files."},
    {"\x80\x02\x8a\x0a", QUERN_ERROR_UNSUPPORTED,
     "this is a PyTorch checkpoint, which Quern does not read.\nUse the model's safetensors or GGUF files."},
    {"\x1f\x8b\x08", QUERN_ERROR_UNSUPPORTED, "this file is compressed with gzip.\nUnpack it first."},
};

static bool check_not_impostor(const char *path, const char *text, quern_error *error) {
    for (size_t i = 0; i < QN_COUNT(impostors); i++) {
        if (qn_starts_with_any_case(text, impostors[i].start)) {
            return qn_fail(error, impostors[i].status, "%s: %s", path, impostors[i].message);
        }
    }
    return true;
}

static bool identify(const qn_file *file, qn_content *content, quern_error *error) {
    static const char zeros[START_BYTES];
    char start[START_BYTES + 1] = {0};
    size_t size = qn_min(qn_file_size(file), START_BYTES);
    if (!qn_file_read(file, 0, size, start, error)) {
        return false;
    }
    if (memcmp(start, zeros, START_BYTES) == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the file %s.\n%s", qn_file_path(file),
                       size == 0 ? "is empty" : "starts with nothing but zeros", QN_INCOMPLETE_ADVICE);
    }

    // safetensors has no signature: a 64-bit length, whose low bytes may look like anything, and then JSON.
    bool has_length = memcmp(start + 4, zeros, 4) == 0;
    const char *text = start + (qn_starts_with(start, "\xef\xbb\xbf") ? 3 : 0);
    text += strspn(text, " \t\r\n");

    if (memcmp(start, "GGUF", qn_min(size, 4)) == 0) {
        *content = QN_CONTENT_GGUF;
    } else if (has_length && start[8] == '{') {
        *content = QN_CONTENT_SAFETENSORS;
    } else if (memcmp(start, QN_WHISPER_BIN_SIGNATURE, 4) == 0) {
        *content = QN_CONTENT_WHISPER_BIN;
    } else if (*text == '{' || qn_has_byte_order_mark(start, 2)) { // two bytes hold only UTF-16's
        *content = QN_CONTENT_JSON;
    } else {
        *content = QN_CONTENT_UNKNOWN;
        return check_not_impostor(qn_file_path(file), text, error);
    }
    return true;
}

bool qn_identify_path(const char *path, qn_content *content, uint64_t *size, quern_error *error) {
    qn_file *opened = qn_file_open(path, error);
    bool succeeded = opened && identify(opened, content, error);
    *size = opened ? qn_file_size(opened) : 0;
    qn_file_close(opened);
    return succeeded;
}

bool qn_expect_content(const qn_file *file, qn_content expected, quern_error *error) {
    static const char *const names[] = {
        [QN_CONTENT_GGUF] = "GGUF",
        [QN_CONTENT_SAFETENSORS] = "safetensors",
        [QN_CONTENT_JSON] = "JSON",
        [QN_CONTENT_WHISPER_BIN] = "GGML",
    };
    qn_content content = QN_CONTENT_UNKNOWN;
    if (!identify(file, &content, error)) {
        return false;
    }
    if (content == QN_CONTENT_UNKNOWN) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: this is not a %s file, or its first bytes are damaged",
                       qn_file_path(file), names[expected]);
    }
    return content == expected || qn_fail(error, QUERN_ERROR_FORMAT, "%s: this is a %s file, not a %s file",
                                          qn_file_path(file), names[content], names[expected]);
}
