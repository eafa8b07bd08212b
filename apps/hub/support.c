// Errors, text of bounded size, lists of files and notices.
#include "hub/support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <utf8proc.h>

// The bytes in the character at `text`; 0 for a control character, or for bytes that are not UTF-8.
static size_t printable_length(const char *text) {
    utf8proc_int32_t character = 0;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &character);
    return length > 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC ? (size_t)length : 0;
}

static void make_printable(char *text) {
    while (*text) {
        size_t length = printable_length(text);
        if (length == 0) {
            *text = '?';
        }
        text += length ? length : 1;
    }
}

void qn_hub_error_set(quern_error *error, quern_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    app_error_vset(error, status, format, values);
    va_end(values);

    if (error) {
        make_printable(error->message);
    }
}

void qn_hub_error_prefix(quern_error *error, const char *subject) {
    qn_hub_error_set(error, error->status, "%.300s: %s", subject, error->message);
}

void qn_hub_error_from_errno(quern_error *error, const char *action, const char *path) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    const char *advice = is_full ? ". Free some disk space, or set HF_HUB_CACHE to a folder that has room" : "";
    qn_hub_error_set(error, QUERN_ERROR_IO, "cannot %s %s: %s%s", action, path, strerror(errno), advice);
}

bool qn_hub_means_absence(int number) {
    return number == ENOENT || number == ENOTDIR || number == EISDIR || number == ENAMETOOLONG || number == ELOOP;
}

void qn_hub_notice(const qn_hub_options *options, const char *format, ...) {
    if (!options->notice) {
        return;
    }

    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);

    make_printable(line);
    options->notice(options->context, line);
}

void qn_hub_sleep(double seconds) {
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

bool qn_hub_format(char *text, size_t size, quern_error *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vsnprintf(text, size, format, values);
    va_end(values);

    if (length < 0 || (size_t)length >= size) {
        return qn_hub_fail(error, QUERN_ERROR_LIMIT, "%.60s... is longer than %zu bytes", text, size - 1);
    }
    return true;
}

void qn_hub_join(char *list, size_t size, const char *item) {
    size_t length = strlen(list);
    if (!qn_hub_ends_with(list, "...")) {
        bool fits = length + strlen(item) + sizeof ", , ..." <= size;
        qn_hub_format(list + length, size - length, NULL, "%s%s", length ? ", " : "", fits ? item : "...");
    }
}

bool qn_hub_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool qn_hub_ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcasecmp(text + length - strlen(end), end) == 0;
}

bool qn_hub_is_hex(const char *text, size_t length) {
    return strspn(text, QN_HUB_DIGITS "abcdef") == length && text[length] == '\0';
}

void qn_hub_capitalize(char *text) {
    for (; *text; text++) {
        if (*text >= 'a' && *text <= 'z') {
            *text = (char)(*text - 'a' + 'A');
        }
    }
}

const char *qn_hub_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool qn_hub_is_safe_name(const char *name) {
    if (strlen(name) >= QN_HUB_FILE_SIZE || strchr(name, '\\')) {
        return false;
    }
    for (const char *character = name; *character; character += printable_length(character)) {
        if (printable_length(character) == 0) {
            return false;
        }
    }

    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (strspn(part, ".") >= length) { // empty, or only dots
            return false;
        }
        part += length;
        if (*part == '\0') {
            return true;
        }
    }
}

qn_hub_file *qn_hub_files_add(qn_hub_files *files, const char *name, quern_error *error) {
    if (files->count == QN_HUB_MAX_FILES) {
        qn_hub_error_set(error, QUERN_ERROR_LIMIT, "there are more than %d files", QN_HUB_MAX_FILES);
        return NULL;
    }
    if (files->count == files->capacity) {
        size_t capacity = files->capacity * 2 + 16;
        qn_hub_file *items = realloc(files->items, capacity * sizeof *items);
        if (!items) {
            qn_hub_error_set(error, QUERN_ERROR_MEMORY, "out of memory for a list of %zu files", capacity);
            return NULL;
        }
        files->items = items;
        files->capacity = capacity;
    }

    qn_hub_file *file = &files->items[files->count];
    *file = (qn_hub_file){.size = -1};
    if (!qn_hub_format(file->name, sizeof file->name, error, "%s", name)) {
        return NULL;
    }
    files->count++;
    return file;
}

const qn_hub_file *qn_hub_files_find(const qn_hub_files *files, const char *name) {
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->items[i].name, name) == 0) {
            return &files->items[i];
        }
    }
    return NULL;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const qn_hub_file *)left)->name, ((const qn_hub_file *)right)->name);
}

void qn_hub_files_sort(qn_hub_files *files) {
    if (files->count > 1) {
        qsort(files->items, files->count, sizeof *files->items, compare_names);
    }
}

void qn_hub_files_free(qn_hub_files *files) {
    free(files->items);
    *files = (qn_hub_files){0};
}
