// The OS seam for writing a file whole or not at all. Every error names the path.
#ifndef QN_BASE_NEW_FILE_H
#define QN_BASE_NEW_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "base/file.h"

typedef struct qn_new_file qn_new_file;

// Starts a temporary file beside `path`. Anything that is at `path` already must be a regular file.
qn_new_file *qn_new_file_create(const char *path, quern_error *error);

// Claims room on the disk where the system can, so that a lack of it is found before the work is done.
bool qn_new_file_reserve(const qn_new_file *file, uint64_t size, quern_error *error);

// Any number of threads may write at once. Gaps hold zeros.
bool qn_new_file_write(const qn_new_file *file, uint64_t offset, const void *data, size_t size, quern_error *error);

// Before the commit: the file as it is so far, for qn_file_close.
qn_file *qn_new_file_open_for_reading(const qn_new_file *file, quern_error *error);

// Gives the file its size, waits until it is on the disk, and puts it in place of whatever has its path.
bool qn_new_file_commit(qn_new_file *file, uint64_t size, quern_error *error);

// Deletes the file unless it was committed. Accepts NULL.
void qn_new_file_close(qn_new_file *file);

// Deletes what it can of the temporary files that killed processes left in a folder. Those being written stay.
void qn_new_file_sweep(const char *folder);

#endif
