// Writes files of results, the long ones beside their place with a rename at the end.
#include "result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output.h"

static bool fail_writing(const char *path, quern_error *error) {
    return app_fail(error, QUERN_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

// A file that exists is not opened, since the reader of a named pipe would take the close for its end.
static int find_write_failure(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0) {
        return S_ISDIR(status.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (descriptor < 0) {
        return errno == EEXIST ? 0 : errno; // a link to a file that is yet to be made
    }
    close(descriptor);
    unlink(path);
    return 0;
}

bool cli_check_writable(const char *path, quern_error *error) {
    int cause = path && strcmp(path, "-") != 0 ? find_write_failure(path) : 0;
    return cause == 0 || app_fail(error, QUERN_ERROR_IO, "cannot write %s: %s", path, strerror(cause));
}

static FILE *create_file(const char *path, quern_error *error) {
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "wb");
    if (!file) {
        fail_writing(path, error);
    }
    return file;
}

static bool finish_file(FILE *file, const char *path, quern_error *error) {
    if (file == stdout) {
        return cli_flush(error);
    }
    bool ok = !ferror(file);
    ok = fclose(file) == 0 && ok;
    return ok || fail_writing(path, error);
}

bool cli_write_file(const char *path, const char *text, size_t size, quern_error *error) {
    FILE *file = create_file(path, error);
    if (!file) {
        return false;
    }
    fwrite(text, 1, size, file);
    return finish_file(file, path, error);
}

// PATH.partial, or PATH.partial-2 and so on where that exists.
static FILE *create_draft(cli_result_file *file) {
    for (unsigned number = 1;; number++) {
        char suffix[16] = "";
        if (number > 1) {
            snprintf(suffix, sizeof suffix, "-%u", number);
        }
        if ((size_t)snprintf(file->draft, sizeof file->draft, "%s.partial%s", file->path, suffix) >=
            sizeof file->draft) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        FILE *stream = fopen(file->draft, "wbx");
        if (stream || errno != EEXIST) {
            return stream;
        }
    }
}

bool cli_result_file_open(cli_result_file *file, const char *path, quern_error *error) {
    path = path ? path : "-";
    *file = (cli_result_file){.path = path};
    bool is_named = strcmp(path, "-") != 0;
    if (!cli_check_writable(path, error)) {
        return false;
    }

    struct stat status;
    bool exists = is_named && lstat(path, &status) == 0;
    if (is_named && (!exists || S_ISREG(status.st_mode))) {
        file->stream = create_draft(file);
        if (file->stream) {
            return !exists || fchmod(fileno(file->stream), status.st_mode & 0777) == 0 || errno == EPERM ||
                   fail_writing(path, error);
        }
        // A name may be too long for the suffix, and a writable file may lie in a folder that is not.
        if (errno != ENAMETOOLONG && errno != EACCES) {
            return fail_writing(path, error);
        }
        file->draft[0] = '\0';
    }
    file->stream = create_file(file->path, error);
    return file->stream != NULL;
}

bool cli_result_file_commit(cli_result_file *file, quern_error *error) {
    bool ok = finish_file(file->stream, file->path, error) &&
              (!file->draft[0] || rename(file->draft, file->path) == 0 || fail_writing(file->path, error));
    file->stream = NULL;
    if (!ok && file->draft[0]) {
        unlink(file->draft);
    }
    return ok;
}

void cli_result_file_abandon(cli_result_file *file, bool keep) {
    if (!file->stream || file->stream == stdout) {
        return;
    }
    fclose(file->stream);
    file->stream = NULL;
    if (file->draft[0] && keep) {
        cli_note("What was done so far is in %s", file->draft);
    } else if (file->draft[0]) {
        unlink(file->draft);
    }
}

bool cli_make_folder(const char *path, quern_error *error) {
    char start[QN_HUB_PATH_SIZE];
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0') {
            continue;
        }
        snprintf(start, sizeof start, "%.*s", (int)end, path);
        struct stat status;
        if (mkdir(start, 0777) != 0) {
            int cause = errno == EEXIST ? ENOTDIR : errno;
            if (stat(start, &status) != 0 || !S_ISDIR(status.st_mode)) {
                return app_fail(error, QUERN_ERROR_IO, "cannot make the folder %s: %s", start, strerror(cause));
            }
        }
    }
    return true;
}
