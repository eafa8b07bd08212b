// The OS seam for reading files, and for paths and folders. Every error names the path.
//
// Files are read wherever they can be, so that one that shrinks or whose disk goes away gives an error, not a signal.
#ifndef QN_BASE_FILE_H
#define QN_BASE_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"

typedef struct qn_file qn_file;

// Opens a regular file, or a link to one. A folder, a pipe or a device is refused at once.
qn_file *qn_file_open(const char *path, quern_error *error);
void qn_file_close(qn_file *file);

const char *qn_file_path(const qn_file *file);
uint64_t qn_file_size(const qn_file *file); // when it was opened

// What the system changes whenever a file is written or replaced, even with its size and its date kept.
typedef struct qn_file_stamp {
    uint64_t size;
    uint64_t inode;
    uint64_t modified; // nanoseconds
    uint64_t changed;
} qn_file_stamp;

bool qn_file_read_stamp(const qn_file *file, qn_file_stamp *stamp, quern_error *error);

// Reads exactly `size` bytes. Any number of threads may read at once.
bool qn_file_read(const qn_file *file, uint64_t offset, size_t size, void *destination, quern_error *error);

enum {
    QN_MAP_ALIGNMENT = 64 * 1024 // a multiple of every system's page size
};

// Shows part of the file, read-only, in place of pages from qn_alloc_pages, and until they are freed. `offset`, and the
// place of `address` in those pages, are multiples of QN_MAP_ALIGNMENT. `dense` is as for qn_alloc_pages.
bool qn_file_map(const qn_file *file, uint64_t offset, uint64_t size, void *address, bool dense, quern_error *error);

// Brings mapped pages into memory, where the system can. False if touching them would raise a signal.
bool qn_file_fetch_mapped(const void *address, uint64_t size);

// Fills an empty `bytes` with a whole regular file of at most `limit` bytes. A failure leaves it empty.
bool qn_file_read_whole(const char *path, uint64_t limit, qn_bytes *bytes, quern_error *error);

// Says that `action`, such as "read", failed on `path` for the reason in errno.
void qn_report_errno(const char *path, const char *action, quern_error *error);

typedef enum qn_path_kind {
    QN_PATH_MISSING,
    QN_PATH_UNKNOWN, // the system cannot say, or may not
    QN_PATH_FILE,
    QN_PATH_FOLDER,
    QN_PATH_OTHER, // a pipe, a device, a socket or a link that leads nowhere
} qn_path_kind;

// Follows links.
qn_path_kind qn_path_kind_of(const char *path);

// "FOLDER/NAME", for qn_free.
char *qn_path_join(const char *folder, const char *name, quern_error *error);

// The part of `path` after its last slash.
const char *qn_path_name(const char *path);

// The part of `path` before its last slash, or ".", for qn_free. Links are not resolved.
char *qn_path_folder(const char *path, quern_error *error);

// One spelling for the ways to name a file or a folder that exists, for qn_free. Links are resolved, but for a file's
// own name.
char *qn_path_absolute(const char *path, quern_error *error);

// Whether both paths lead to one file that exists.
bool qn_paths_are_one_file(const char *first, const char *second);

// Deletes a file if it can.
void qn_path_discard(const char *path);

// Makes a folder and those above it, unless they exist.
bool qn_folder_make(const char *path, quern_error *error);

// Calls `visit` with each name in a folder but "." and "..", in no set order, and stops if it fails.
bool qn_folder_visit(const char *path, bool (*visit)(void *context, const char *name, quern_error *error),
                     void *context, quern_error *error);

#endif
