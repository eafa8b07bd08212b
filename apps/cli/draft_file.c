// Writes beside a file, and renames at the end.
#include "draft_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output.h"

static bool fail_writing(const char *path, quern_error *error) {
    return cli_fail(error, QUERN_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

// PATH.partial, or PATH.partial-2 and so on where that exists.
static FILE *create_draft(cli_draft_file *file) {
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

bool cli_draft_open(cli_draft_file *file, const char *path, quern_error *error) {
    *file = (cli_draft_file){.path = path ? path : "-"};
    if (!cli_check_writable(path, error)) {
        return false;
    }

    struct stat status;
    bool exists = path && lstat(path, &status) == 0;
    if (path && (!exists || S_ISREG(status.st_mode))) {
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
    file->stream = cli_create_file(file->path, error);
    return file->stream != NULL;
}

bool cli_draft_commit(cli_draft_file *file, quern_error *error) {
    bool ok = cli_finish_file(file->stream, file->path, error) &&
              (!file->draft[0] || rename(file->draft, file->path) == 0 || fail_writing(file->path, error));
    file->stream = NULL;
    if (!ok && file->draft[0]) {
        unlink(file->draft);
    }
    return ok;
}

void cli_draft_abandon(cli_draft_file *file, bool keep) {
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
                return cli_fail(error, QUERN_ERROR_IO, "cannot make the folder %s: %s", start, strerror(cause));
            }
        }
    }
    return true;
}
