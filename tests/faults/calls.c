// The functions of the C library that the injector stands in front of, and how each one fails.
#define _GNU_SOURCE // RTLD_NEXT, and the names that end in 64
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "faults/injector.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses,performance-no-int-to-ptr)

_Atomic int64_t fault_mapped_pages;
_Atomic int64_t fault_threads;

#define DECIDE(kind, can_be_partial) fault_decide(__func__, kind, can_be_partial, __builtin_return_address(0))
#define FAILS(kind, number) (DECIDE(kind, false) == FAULT_ONCE && (errno = (number)) != 0)

// Declares `next`, the function that would have been called.
#define FIND_NEXT(name)                                                                                                \
    static __typeof__(name) *next;                                                                                     \
    if (!next) {                                                                                                       \
        *(void **)&next = dlsym(RTLD_NEXT, #name);                                                                     \
    }

// ---- Memory. dlsym may allocate, so these go straight to the sanitizer ----------------------------------------------

void *__interceptor_malloc(size_t size);
void *__interceptor_calloc(size_t count, size_t size);
void *__interceptor_realloc(void *memory, size_t size);

void *malloc(size_t size) {
    return FAILS(FAULT_MEMORY, ENOMEM) ? NULL : __interceptor_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return FAILS(FAULT_MEMORY, ENOMEM) ? NULL : __interceptor_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    return size > 0 && FAILS(FAULT_MEMORY, ENOMEM) ? NULL : __interceptor_realloc(memory, size);
}

static int64_t pages_in(size_t size) {
    return ((int64_t)size + getpagesize() - 1) / getpagesize();
}

void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset) {
    FIND_NEXT(mmap64)
    void *pages = FAILS(FAULT_MEMORY, ENOMEM) ? MAP_FAILED : next(address, size, protection, flags, file, offset);
    fault_mapped_pages += pages == MAP_FAILED || flags & MAP_FIXED ? 0 : pages_in(size);
    return pages;
}

int munmap(void *address, size_t size) {
    FIND_NEXT(munmap)
    fault_mapped_pages -= pages_in(size);
    return next(address, size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    FIND_NEXT(pthread_create)
    int failure = FAILS(FAULT_MEMORY, EAGAIN) ? EAGAIN : next(thread, attributes, run, argument);
    fault_threads += failure == 0;
    return failure;
}

// The sanitizer calls it as a thread starts, and cannot do without it.
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes) {
    FIND_NEXT(pthread_getattr_np)
    fault_is_paused = true;
    int failure = next(thread, attributes);
    fault_is_paused = false;
    return failure;
}

int pthread_join(pthread_t thread, void **result) {
    FIND_NEXT(pthread_join)
    fault_threads--;
    return next(thread, result);
}

// ---- Calls that fail whole ------------------------------------------------------------------------------------------

#define WHOLE(type, name, kind, number, failure, parameters, ...)                                                      \
    type name parameters {                                                                                             \
        FIND_NEXT(name)                                                                                                \
        return FAILS(kind, number) ? failure : next(__VA_ARGS__);                                                      \
    }

// clang-format off
WHOLE(char *, strdup, FAULT_MEMORY, ENOMEM, NULL, (const char *a), a)
WHOLE(char *, strndup, FAULT_MEMORY, ENOMEM, NULL, (const char *a, size_t b), a, b)
WHOLE(int, memfd_create, FAULT_MEMORY, EMFILE, -1, (const char *a, unsigned b), a, b)
WHOLE(int, pipe, FAULT_MEMORY, EMFILE, -1, (int a[2]), a)
WHOLE(int, pipe2, FAULT_MEMORY, EMFILE, -1, (int a[2], int b), a, b)
WHOLE(int, posix_spawnp, FAULT_MEMORY, EAGAIN, EAGAIN,
      (pid_t *a, const char *b, const posix_spawn_file_actions_t *c, const posix_spawnattr_t *d, char *const e[],
       char *const f[]), a, b, c, d, e, f)

WHOLE(int, stat64, FAULT_READING, EIO, -1, (const char *a, struct stat64 *b), a, b)
WHOLE(int, lstat64, FAULT_READING, EIO, -1, (const char *a, struct stat64 *b), a, b)
WHOLE(int, fstat64, FAULT_READING, EIO, -1, (int a, struct stat64 *b), a, b)
WHOLE(int, fstatat64, FAULT_READING, EIO, -1, (int a, const char *b, struct stat64 *c, int d), a, b, c, d)
WHOLE(int, statvfs64, FAULT_READING, EIO, -1, (const char *a, struct statvfs64 *b), a, b)
WHOLE(int, access, FAULT_READING, EIO, -1, (const char *a, int b), a, b)
WHOLE(char *, realpath, FAULT_READING, EIO, NULL, (const char *a, char *b), a, b)
WHOLE(ssize_t, readlink, FAULT_READING, EIO, -1, (const char *a, char *b, size_t c), a, b, c)
WHOLE(DIR *, opendir, FAULT_READING, EIO, NULL, (const char *a), a)
WHOLE(struct dirent64 *, readdir64, FAULT_READING, EIO, NULL, (DIR *a), a)
WHOLE(FILE *, fopen64, *b == 'r' ? FAULT_READING : FAULT_WRITING, EIO, NULL, (const char *a, const char *b), a, b)

WHOLE(int, mkdir, FAULT_WRITING, ENOSPC, -1, (const char *a, mode_t b), a, b)
WHOLE(int, mkstemp64, FAULT_WRITING, ENOSPC, -1, (char *a), a)
WHOLE(int, rename, FAULT_WRITING, EIO, -1, (const char *a, const char *b), a, b)
WHOLE(int, symlink, FAULT_WRITING, ENOSPC, -1, (const char *a, const char *b), a, b)
WHOLE(int, fallocate64, FAULT_WRITING, ENOSPC, -1, (int a, int b, off64_t c, off64_t d), a, b, c, d)
WHOLE(int, ftruncate64, FAULT_WRITING, EIO, -1, (int a, off64_t b), a, b)
WHOLE(int, fsync, FAULT_WRITING, EIO, -1, (int a), a)
WHOLE(int, flock, FAULT_WRITING, ENOLCK, -1, (int a, int b), a, b)

WHOLE(int, accept4, FAULT_SOCKETS, EMFILE, -1, (int a, __SOCKADDR_ARG b, socklen_t *c, int d), a, b, c, d)
WHOLE(ssize_t, sendmsg, FAULT_SOCKETS, ECONNRESET, -1, (int a, const struct msghdr *b, int c), a, b, c)
// clang-format on

int open64(const char *path, int flags, ...) {
    FIND_NEXT(open64)
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return FAILS((flags & O_ACCMODE) == O_RDONLY ? FAULT_READING : FAULT_WRITING, EIO) ? -1 : next(path, flags, mode);
}

// ---- Calls that may move part of their bytes ------------------------------------------------------------------------

// Reading or writing a pipe or an eventfd that only wakes a thread cannot fail. Those never block, and are no files.
static bool holds_data(int file) {
    FIND_NEXT(fstat64)
    struct stat64 status;
    return file != STDERR_FILENO && fault_orders && fault_orders->mode != FAULT_OFF && next(file, &status) == 0 &&
           (S_ISREG(status.st_mode) || !(fcntl(file, F_GETFL) & O_NONBLOCK));
}

#define MOVING(name, kind, number, parameters, ...)                                                                    \
    ssize_t name parameters {                                                                                          \
        FIND_NEXT(name)                                                                                                \
        fault_mode mode = kind == FAULT_SOCKETS || holds_data(file) ? DECIDE(kind, true) : FAULT_OFF;                  \
        if (mode == FAULT_ONCE) {                                                                                      \
            errno = number;                                                                                            \
            return -1;                                                                                                 \
        }                                                                                                              \
        size -= mode == FAULT_OFF ? 0 : size / 2;                                                                      \
        ssize_t moved = next(__VA_ARGS__);                                                                             \
        if (mode == FAULT_KILL) {                                                                                      \
            (void)raise(SIGKILL);                                                                                      \
        }                                                                                                              \
        return moved;                                                                                                  \
    }

// clang-format off
MOVING(read, FAULT_READING, EIO, (int file, void *a, size_t size), file, a, size)
MOVING(pread64, FAULT_READING, EIO, (int file, void *a, size_t size, off64_t b), file, a, size, b)
MOVING(write, FAULT_WRITING, ENOSPC, (int file, const void *a, size_t size), file, a, size)
MOVING(pwrite64, FAULT_WRITING, ENOSPC, (int file, const void *a, size_t size, off64_t b), file, a, size, b)
MOVING(recv, FAULT_SOCKETS, ECONNRESET, (int file, void *a, size_t size, int b), file, a, size, b)
MOVING(send, FAULT_SOCKETS, ECONNRESET, (int file, const void *a, size_t size, int b), file, a, size, b)
// clang-format on

// ---- Streams, whose own reads and writes are out of reach inside glibc ----------------------------------------------

static bool is_file(FILE *stream) {
    return stream && stream != stderr && stream->_fileno >= 0;
}

// As after a real failure, what was in the buffer is lost.
static bool spoil(FILE *stream) {
    __fpurge(stream);
    stream->_flags |= _IO_ERR_SEEN;
    return true;
}

size_t fread(void *data, size_t size, size_t count, FILE *stream) {
    FIND_NEXT(fread)
    return is_file(stream) && FAILS(FAULT_READING, EIO) && spoil(stream) ? 0 : next(data, size, count, stream);
}

char *fgets(char *line, int size, FILE *stream) {
    FIND_NEXT(fgets)
    return is_file(stream) && FAILS(FAULT_READING, EIO) && spoil(stream) ? NULL : next(line, size, stream);
}

size_t fwrite(const void *data, size_t size, size_t count, FILE *stream) {
    FIND_NEXT(fwrite)
    return is_file(stream) && FAILS(FAULT_WRITING, ENOSPC) && spoil(stream) ? 0 : next(data, size, count, stream);
}

int fflush(FILE *stream) {
    FIND_NEXT(fflush)
    bool has_text = is_file(stream) && __fpending(stream) > 0;
    return has_text && FAILS(FAULT_WRITING, ENOSPC) && spoil(stream) ? EOF : next(stream);
}

int fclose(FILE *stream) {
    FIND_NEXT(fclose)
    bool fails = is_file(stream) && __fpending(stream) > 0 && FAILS(FAULT_WRITING, ENOSPC) && spoil(stream);
    int status = next(stream);
    return fails ? EOF : status;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses,performance-no-int-to-ptr)
