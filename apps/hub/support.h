// What every file of the hub uses: errors, text of bounded size, lists of files and notices.
#ifndef QN_HUB_SUPPORT_H
#define QN_HUB_SUPPORT_H

#include "common/common.h"
#include "hub/hub.h"

#define QN_HUB_DIGITS "0123456789"
#define QN_HUB_ALPHANUMERIC QN_HUB_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    QN_HUB_FILE_SIZE = 256, // the name of a file in a repo, with its folders
    QN_HUB_ID_SIZE = 80,    // a commit, or the name of a blob
    QN_HUB_MAX_FILES = 100000,
    QN_HUB_COMMIT_LENGTH = 40,
};

// Messages quote servers, so control characters and bytes that are not UTF-8 become question marks.
void qn_hub_error_set(quern_error *error, quern_status status, const char *format, ...) APP_PRINTF(3, 4);

// A macro, so that the static analyzer sees the false.
#define qn_hub_fail(...) (qn_hub_error_set(__VA_ARGS__), false)

// Puts "SUBJECT: " before the message.
void qn_hub_error_prefix(quern_error *error, const char *subject);

// "cannot ACTION PATH: ", then what errno says.
void qn_hub_error_from_errno(quern_error *error, const char *action, const char *path);

#define qn_hub_fail_errno(...) (qn_hub_error_from_errno(__VA_ARGS__), false)

// Whether a look at a file that ended in this errno shows that there is none to use. Otherwise the system failed.
bool qn_hub_means_absence(int number);

void qn_hub_notice(const qn_hub_options *options, const char *format, ...) APP_PRINTF(2, 3);

void qn_hub_sleep(double seconds);

// snprintf that fails if the text does not fit. `error` may be NULL.
bool qn_hub_format(char *text, size_t size, quern_error *error, const char *format, ...) APP_PRINTF(4, 5);

#define qn_hub_path(path, error, ...) qn_hub_format(path, QN_HUB_PATH_SIZE, error, __VA_ARGS__)

// Adds to a list with commas, which ends in "..." once it is full.
void qn_hub_join(char *list, size_t size, const char *item);

bool qn_hub_starts_with(const char *text, const char *start);
bool qn_hub_ends_with(const char *text, const char *end); // in any letter case
bool qn_hub_is_hex(const char *text, size_t length);      // exactly `length` lower-case digits
void qn_hub_capitalize(char *text);
const char *qn_hub_base_name(const char *path);

// Whether a name from a server stays inside the folder that it is joined to, and is fit to print.
bool qn_hub_is_safe_name(const char *name);

typedef struct qn_hub_file {
    char name[QN_HUB_FILE_SIZE];
    char blob[QN_HUB_ID_SIZE]; // its checksum, which names it in blobs/; "" if not known
    int64_t size;              // -1 if not known
    int64_t modified;
} qn_hub_file;

typedef struct qn_hub_files {
    qn_hub_file *items;
    size_t count;
    size_t capacity;
} qn_hub_files;

// The new item, of which only the name is known. Pointers to the others may no longer be valid.
qn_hub_file *qn_hub_files_add(qn_hub_files *files, const char *name, quern_error *error);

const qn_hub_file *qn_hub_files_find(const qn_hub_files *files, const char *name);
void qn_hub_files_sort(qn_hub_files *files);

// Leaves an empty list.
void qn_hub_files_free(qn_hub_files *files);

#endif
