// The OS seam for reading files, and for paths and folders.
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checked.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum {
    LARGEST_READ = 1 << 30 // macOS refuses a read of 2 GiB or more
};

struct qn_file {
    int descriptor;
    uint64_t size;
    char path[];
};

void qn_report_errno(const char *path, const char *action, quern_error *error) {
    int number = errno;
    char reason[128];
    if (strerror_r(number, reason, sizeof reason) != 0) {
        qn_print(reason, sizeof reason, "error %d", number);
    }
    qn_error_set(error, QUERN_ERROR_IO, "%s: cannot %s it: %s", path, action, reason);
}

static bool is_link(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool check_regular(const char *path, const struct stat *status, quern_error *error) {
    if (S_ISDIR(status->st_mode)) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: this is a folder, not a file", path);
    }
    if (!S_ISREG(status->st_mode)) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: this is a pipe, a socket or a device, not a regular file", path);
    }
    return true;
}

// Looks first, since merely opening a device can have effects. O_NONBLOCK covers a pipe put there since the look.
static bool open_regular(qn_file *file, quern_error *error) {
    struct stat status;
    if (stat(file->path, &status) != 0) {
        bool missing = errno == ENOENT;
        qn_report_errno(file->path, "open", error);
        if (missing && is_link(file->path)) {
            qn_error_set(error, QUERN_ERROR_IO, "%s: this is a link to a file that does not exist", file->path);
        }
        return false;
    }
    if (!check_regular(file->path, &status, error)) {
        return false;
    }

    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) {
        qn_report_errno(file->path, "open", error);
        return false;
    }
    file->size = (uint64_t)status.st_size;
    return check_regular(file->path, &status, error);
}

qn_file *qn_file_open(const char *path, quern_error *error) {
    size_t path_size = strlen(path) + 1;
    qn_file *file = qn_alloc(1, sizeof *file + path_size, error);
    if (!file) {
        return NULL;
    }
    file->descriptor = -1;
    memcpy(file->path, path, path_size);

    if (!open_regular(file, error)) {
        qn_file_close(file);
        return NULL;
    }
    return file;
}

void qn_file_close(qn_file *file) {
    if (file && file->descriptor >= 0) {
        (void)close(file->descriptor);
    }
    qn_free(file);
}

const char *qn_file_path(const qn_file *file) {
    return file->path;
}

uint64_t qn_file_size(const qn_file *file) {
    return file->size;
}

static uint64_t nanoseconds_of(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

// The device's number is left out, since it may change when the machine restarts.
bool qn_file_read_stamp(const qn_file *file, qn_file_stamp *stamp, quern_error *error) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) {
        qn_report_errno(file->path, "read", error);
        return false;
    }
    *stamp = (qn_file_stamp){(uint64_t)status.st_size, status.st_ino, nanoseconds_of(status.st_mtim),
                             nanoseconds_of(status.st_ctim)};
    return true;
}

bool qn_file_read(const qn_file *file, uint64_t offset, size_t size, void *destination, quern_error *error) {
    uint64_t end = qn_saturating_add(offset, size);
    if (end > file->size) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: cannot read up to byte %s: the file has %s", file->path,
                       qn_grouped(end).text, qn_grouped(file->size).text);
    }

    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->descriptor, (char *)destination + done, qn_min(size - done, LARGEST_READ),
                              (off_t)(offset + done));
        if (count == 0) {
            return qn_fail(error, QUERN_ERROR_IO,
                           "%s: the file shrank while it was being read: it had %s bytes, and byte %s is gone",
                           file->path, qn_grouped(file->size).text, qn_grouped(offset + done).text);
        }
        if (count < 0 && errno != EINTR) {
            qn_report_errno(file->path, "read", error);
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool read_within(const qn_file *file, uint64_t limit, qn_bytes *bytes, quern_error *error) {
    if (file->size > qn_min(limit, PTRDIFF_MAX)) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "%s: the file has %s bytes, and the limit is %s", file->path,
                       qn_grouped(file->size).text, qn_byte_size(limit).text);
    }
    if (!qn_bytes_reserve(bytes, file->size, error) || !qn_file_read(file, 0, file->size, bytes->data, error)) {
        qn_bytes_release(bytes);
        return false;
    }
    bytes->size = file->size;
    bytes->data[bytes->size] = '\0';
    return true;
}

bool qn_file_map(const qn_file *file, uint64_t offset, uint64_t size, void *address, bool dense, quern_error *error) {
    // The system refuses this too, but an emulator of larger pages does not.
    if ((offset | (uintptr_t)address) % (uint64_t)sysconf(_SC_PAGESIZE) != 0) {
        return qn_fail(error, QUERN_ERROR_IO, "%s: cannot map a part that starts within a page of memory", file->path);
    }
    if (mmap(address, size, PROT_READ, MAP_SHARED | MAP_FIXED, file->descriptor, (off_t)offset) != address) {
        qn_report_errno(file->path, "map", error);
        return false;
    }
#ifdef MADV_HUGEPAGE
    if (dense) {
        (void)madvise(address, size, MADV_HUGEPAGE);
    }
#else
    (void)dense;
#endif
    return true;
}

bool qn_file_fetch_mapped(const void *address, uint64_t size) {
#ifdef MADV_POPULATE_READ
    // Other failures mean that the system is too old for this, or was interrupted.
    return madvise((void *)address, size, MADV_POPULATE_READ) == 0 || (errno != EFAULT && errno != EHWPOISON);
#else
    (void)address;
    (void)size;
    return true;
#endif
}

bool qn_file_read_whole(const char *path, uint64_t limit, qn_bytes *bytes, quern_error *error) {
    qn_file *file = qn_file_open(path, error);
    bool succeeded = file && read_within(file, limit, bytes, error);
    qn_file_close(file);
    return succeeded;
}

qn_path_kind qn_path_kind_of(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        bool is_missing = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
        return is_link(path) ? QN_PATH_OTHER : is_missing ? QN_PATH_MISSING : QN_PATH_UNKNOWN;
    }
    if (S_ISDIR(status.st_mode)) {
        return QN_PATH_FOLDER;
    }
    return S_ISREG(status.st_mode) ? QN_PATH_FILE : QN_PATH_OTHER;
}

char *qn_path_join(const char *folder, const char *name, quern_error *error) {
    size_t length = strlen(folder);
    size_t size = length + strlen(name) + 2;
    char *path = qn_alloc(size, 1, error);
    if (path) {
        qn_print(path, size, "%s%s%s", folder, length == 0 || folder[length - 1] == '/' ? "" : "/", name);
    }
    return path;
}

const char *qn_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *qn_path_folder(const char *path, quern_error *error) {
    const char *slash = strrchr(path, '/');
    return slash ? qn_copy_text(path, qn_max((size_t)(slash - path), 1), error) : qn_copy_text(".", 1, error);
}

char *qn_path_absolute(const char *path, quern_error *error) {
    bool is_folder = qn_path_kind_of(path) == QN_PATH_FOLDER;
    char *folder = is_folder ? qn_copy_text(path, strlen(path), error) : qn_path_folder(path, error);
    if (!folder) {
        return NULL;
    }

    char resolved[PATH_MAX];
    char *absolute = NULL;
    if (!realpath(folder, resolved)) {
        qn_report_errno(path, "find", error);
    } else if (is_folder) {
        absolute = qn_copy_text(resolved, strlen(resolved), error);
    } else {
        absolute = qn_path_join(resolved, qn_path_name(path), error);
    }
    qn_free(folder);
    return absolute;
}

bool qn_paths_are_one_file(const char *first, const char *second) {
    struct stat one;
    struct stat other;
    return stat(first, &one) == 0 && stat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

void qn_path_discard(const char *path) {
    (void)unlink(path);
}

// Tries before it looks, since another process may be making the same folder.
static bool make_one_folder(const char *path, quern_error *error) {
    if (mkdir(path, 0777) == 0) {
        return true;
    }
    qn_report_errno(path, "make", error);

    qn_path_kind kind = qn_path_kind_of(path);
    if (kind == QN_PATH_FILE || kind == QN_PATH_OTHER) {
        qn_error_set(error, QUERN_ERROR_IO, "%s: this is not a folder", path);
    }
    return kind == QN_PATH_FOLDER;
}

bool qn_folder_make(const char *path, quern_error *error) {
    size_t length = strlen(path);
    char *start = qn_copy_text(path, length, error);
    bool made = start != NULL;
    for (size_t end = 1; made && end <= length; end++) {
        if (path[end] == '/' || end == length) {
            start[end] = '\0';
            made = make_one_folder(start, error);
            start[end] = path[end];
        }
    }
    qn_free(start);
    return made;
}

bool qn_folder_visit(const char *path, bool (*visit)(void *context, const char *name, quern_error *error),
                     void *context, quern_error *error) {
    DIR *folder = opendir(path);
    if (!folder) {
        qn_report_errno(path, "list", error);
        return false;
    }

    bool succeeded = true;
    while (succeeded) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            succeeded = errno == 0;
            if (!succeeded) {
                qn_report_errno(path, "list", error);
            }
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            succeeded = visit(context, entry->d_name, error);
        }
    }
    (void)closedir(folder);
    return succeeded;
}
