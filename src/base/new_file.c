// A file that is written under a temporary name, and renamed once it is whole. Its writer holds a lock on it, which
// the system releases however the process ends: so a temporary file with no lock is a leftover.
#define _GNU_SOURCE // fallocate
#include "base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"

enum {
    LARGEST_WRITE = 1 << 30 // macOS refuses a write of 2 GiB or more
};

struct qn_new_file {
    int descriptor;
    bool is_temporary; // there is a file under the temporary name
    char *path;
    qn_bytes temporary_path;
};

static bool fail_to_write(const qn_new_file *file, quern_error *error) {
    qn_report_errno(file->path, "write", error);
    return false;
}

// False if a sweep came between the file's creation and its lock. Where there are no locks, no sweep deletes anything.
static bool lock_temporary(const qn_new_file *file) {
    while (flock(file->descriptor, LOCK_EX) != 0 && errno == EINTR) {
    }
    return access(file->temporary_path.data, F_OK) == 0 || errno != ENOENT;
}

static bool open_temporary(qn_new_file *file, quern_error *error) {
    const char *name = qn_path_name(file->path);
    struct stat status;
    if (*name == '\0' || (stat(file->path, &status) == 0 && !S_ISREG(status.st_mode))) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: cannot write it: name a regular file, not a folder, pipe or device",
                       file->path);
    }

    // The final name may be as long as a name can be, so it is no part of this one.
    if (!qn_bytes_print(&file->temporary_path, error, "%.*squern-%016llx.partial", (int)(name - file->path), file->path,
                        (unsigned long long)qn_os_seed())) {
        return false;
    }
    for (;;) {
        file->descriptor = open(file->temporary_path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor < 0) {
            return fail_to_write(file, error);
        }
        if (lock_temporary(file)) {
            file->is_temporary = true;
            return true;
        }
        close(file->descriptor);
    }
}

qn_new_file *qn_new_file_create(const char *path, quern_error *error) {
    qn_new_file *file = qn_alloc(1, sizeof *file, error);
    if (!file) {
        return NULL;
    }
    file->descriptor = -1;
    file->path = qn_copy_text(path, strlen(path), error);
    if (!file->path || !open_temporary(file, error)) {
        qn_new_file_close(file);
        return NULL;
    }
    return file;
}

// posix_fallocate would write to every block of a file system that cannot do this.
bool qn_new_file_reserve(const qn_new_file *file, uint64_t size, quern_error *error) {
#ifdef __linux__
    if (fallocate(file->descriptor, 0, 0, (off_t)size) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
        char action[64];
        int number = errno;
        qn_print(action, sizeof action, "find %s for", qn_byte_size(size).text);
        errno = number;
        qn_report_errno(file->path, action, error);
        return false;
    }
#else
    (void)file;
    (void)size;
    (void)error;
#endif
    return true;
}

bool qn_new_file_write(const qn_new_file *file, uint64_t offset, const void *data, size_t size, quern_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file->descriptor, (const char *)data + done, qn_min(size - done, LARGEST_WRITE),
                               (off_t)(offset + done));
        if (count < 0 && errno != EINTR) {
            return fail_to_write(file, error);
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

qn_file *qn_new_file_open_for_reading(const qn_new_file *file, quern_error *error) {
    return qn_file_open(file->temporary_path.data, error);
}

bool qn_new_file_commit(qn_new_file *file, uint64_t size, quern_error *error) {
    if (ftruncate(file->descriptor, (off_t)size) != 0 || fsync(file->descriptor) != 0 ||
        rename(file->temporary_path.data, file->path) != 0) {
        return fail_to_write(file, error);
    }
    file->is_temporary = false;
    return true;
}

void qn_new_file_close(qn_new_file *file) {
    if (!file) {
        return;
    }
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    if (file->is_temporary) {
        unlink(file->temporary_path.data);
    }
    qn_bytes_release(&file->temporary_path);
    qn_free(file->path);
    qn_free(file);
}

static bool sweep_one(void *folder, const char *name, quern_error *error) {
    if (fnmatch("quern-????????????????.partial", name, 0) != 0) {
        return true;
    }

    char *path = qn_path_join(folder, name, error);
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (descriptor >= 0) {
        if (flock(descriptor, LOCK_SH | LOCK_NB) == 0) {
            unlink(path);
        }
        close(descriptor);
    }
    qn_free(path);
    return true;
}

void qn_new_file_sweep(const char *folder) {
    (void)qn_folder_visit(folder, sweep_one, (void *)folder, NULL);
}
