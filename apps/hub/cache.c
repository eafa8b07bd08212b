// Reads and writes the folders of the Hugging Face cache.
#include "hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "json/tree.h"

bool qn_hub_cache_locate(qn_hub_cache *cache, const char *repo, quern_error *error) {
    int org_length = (int)strcspn(repo, "/");
    char folder[QN_HUB_FILE_SIZE];
    return qn_hub_cache_folder(cache->root, error) &&
           qn_hub_format(folder, sizeof folder, error, QN_HUB_REPO_PREFIX "%.*s--%s", org_length, repo,
                         qn_hub_base_name(repo)) &&
           qn_hub_path(cache->repo, error, "%s/%s", cache->root, folder) &&
           qn_hub_path(cache->locks, error, "%s/.locks/%s", cache->root, folder);
}

// After a failed look at `path`: a file that the disk cannot give must not pass for one that is not there, or another
// revision or quantization would take its place.
static bool check_absence(const char *path, quern_error *error) {
    return qn_hub_means_absence(errno) || qn_hub_fail_errno(error, "read", path);
}

bool qn_hub_read_folder(const char *path, qn_hub_files *entries, quern_error *error) {
    DIR *folder = opendir(path);
    if (!folder) {
        return errno == ENOENT || errno == ENOTDIR || qn_hub_fail_errno(error, "read", path);
    }

    bool succeeded = true;
    while (succeeded) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            succeeded = errno == 0 || qn_hub_fail_errno(error, "read", path);
            break;
        }

        struct stat status;
        if (!qn_hub_is_safe_name(entry->d_name)) {
            continue;
        }
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
            succeeded = check_absence(path, error);
            continue;
        }
        qn_hub_file *file = qn_hub_files_add(entries, entry->d_name, error);
        succeeded = file != NULL;
        if (file) {
            file->size = status.st_size;
            file->modified = status.st_mtime;
        }
    }
    closedir(folder);
    qn_hub_files_sort(entries);
    return succeeded;
}

bool qn_hub_read_link(const char *path, char target[QN_HUB_PATH_SIZE], quern_error *error) {
    ssize_t length = readlink(path, target, QN_HUB_PATH_SIZE - 1);
    target[length > 0 ? length : 0] = '\0';
    return length >= 0 || errno == EINVAL || check_absence(path, error);
}

int64_t qn_hub_file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

bool qn_hub_make_parents(const char *path, quern_error *error) {
    char parent[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(parent, error, "%s", path)) {
        return false;
    }

    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(parent, F_OK) != 0 && mkdir(parent, 0777) != 0 && errno != EEXIST) {
            return qn_hub_fail_errno(error, "create the cache folder", parent);
        }
        *slash = '/';
    }
    return true;
}

bool qn_hub_snapshot_path(const qn_hub_cache *cache, const char *commit, const char *name, char path[QN_HUB_PATH_SIZE],
                          quern_error *error) {
    if (!qn_hub_path(path, error, "%s/snapshots/%s/%s", cache->repo, commit, name)) {
        return false;
    }
    char *last = path + strlen(path) - 1;
    if (*last == '/') {
        *last = '\0';
    }
    return true;
}

static int compare_newest_first(const void *left, const void *right) {
    const qn_hub_file *first = left;
    const qn_hub_file *second = right;
    if (first->modified != second->modified) {
        return first->modified > second->modified ? -1 : 1;
    }
    return strcmp(first->name, second->name);
}

bool qn_hub_cache_commits(const qn_hub_cache *cache, qn_hub_files *commits, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(path, error, "%s/snapshots", cache->repo) || !qn_hub_read_folder(path, commits, error)) {
        return false;
    }
    if (commits->count > 1) {
        qsort(commits->items, commits->count, sizeof *commits->items, compare_newest_first);
    }
    return true;
}

// The name of the blob that the link at `path` points at; "" if it is no link into a folder named blobs.
static bool read_blob_name(const char *path, char blob[QN_HUB_ID_SIZE], quern_error *error) {
    char target[QN_HUB_PATH_SIZE];
    if (!qn_hub_read_link(path, target, error)) {
        return false;
    }

    const char *folder = strstr(target, "/blobs/");
    const char *name = folder ? folder + strlen("/blobs/") : "";
    if (strchr(name, '/') || !qn_hub_is_safe_name(name) || !qn_hub_format(blob, QN_HUB_ID_SIZE, NULL, "%s", name)) {
        blob[0] = '\0';
    }
    return true;
}

// Adds the files below `top`/`folder`, named from `top`. The limit on the length of a name bounds the recursion.
static bool walk(const char *top, const char *folder, qn_hub_files *files, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    qn_hub_files entries = {0};
    bool succeeded = qn_hub_path(path, error, "%s/%s", top, folder) && qn_hub_read_folder(path, &entries, error);

    for (size_t i = 0; succeeded && i < entries.count; i++) {
        char name[QN_HUB_FILE_SIZE];
        struct stat status;
        if (!qn_hub_format(name, sizeof name, NULL, "%s%s%s", folder, *folder ? "/" : "", entries.items[i].name) ||
            !qn_hub_path(path, NULL, "%s/%s", top, name)) {
            continue;
        }

        bool is_there = lstat(path, &status) == 0;
        if (is_there && S_ISDIR(status.st_mode)) {
            succeeded = walk(top, name, files, error);
        } else if (!is_there || stat(path, &status) != 0) {
            succeeded = check_absence(path, error);
        } else if (S_ISREG(status.st_mode)) {
            qn_hub_file *file = qn_hub_files_add(files, name, error);
            succeeded = file != NULL;
            if (file) {
                file->size = status.st_size;
                file->modified = status.st_mtime;
                succeeded = read_blob_name(path, file->blob, error);
            }
        }
    }
    qn_hub_files_free(&entries);
    return succeeded;
}

bool qn_hub_cache_files(const qn_hub_cache *cache, const char *commit, qn_hub_files *files, quern_error *error) {
    char top[QN_HUB_PATH_SIZE];
    return qn_hub_snapshot_path(cache, commit, "", top, error) && walk(top, "", files, error);
}

// `commit` is "" if there is no such ref.
static bool read_ref(const qn_hub_cache *cache, const char *revision, char commit[QN_HUB_ID_SIZE], quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    commit[0] = '\0';
    if (!qn_hub_path(path, error, "%s/refs/%s", cache->repo, revision)) {
        return false;
    }
    FILE *file = fopen(path, "r");
    if (!file) {
        return check_absence(path, error);
    }

    commit[fread(commit, 1, QN_HUB_ID_SIZE - 1, file)] = '\0';
    commit[strcspn(commit, " \r\n")] = '\0';
    bool is_read = !ferror(file) || check_absence(path, error);
    fclose(file);
    return is_read;
}

// Each ref's `blob` is the commit that it names.
static bool read_refs(const qn_hub_cache *cache, qn_hub_files *refs, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    bool succeeded = qn_hub_path(path, error, "%s/refs", cache->repo) && walk(path, "", refs, error);
    for (size_t i = 0; succeeded && i < refs->count; i++) {
        succeeded = read_ref(cache, refs->items[i].name, refs->items[i].blob, error);
    }
    return succeeded;
}

static bool has_ref(const qn_hub_files *refs, const char *commit) {
    for (size_t i = 0; i < refs->count; i++) {
        if (strcmp(refs->items[i].blob, commit) == 0) {
            return true;
        }
    }
    return false;
}

// Fetching one file moves the ref of main, and leaves the models fetched before in snapshots that no ref names.
// Those still serve main.
bool qn_hub_cache_commits_for(const qn_hub_cache *cache, const char *revision, qn_hub_files *commits,
                              quern_error *error) {
    char named[QN_HUB_ID_SIZE];
    qn_hub_files all = {0};
    qn_hub_files refs = {0};
    bool succeeded = qn_hub_cache_commits(cache, &all, error) && read_refs(cache, &refs, error) &&
                     read_ref(cache, revision, named, error);

    for (size_t i = 0; succeeded && i < all.count; i++) {
        const char *commit = all.items[i].name;
        if (strcmp(commit, revision) == 0 || strcmp(commit, named) == 0) {
            succeeded = qn_hub_files_add(commits, commit, error) != NULL;
        }
    }
    for (size_t i = 0; succeeded && strcmp(revision, QN_HUB_MAIN) == 0 && i < all.count; i++) {
        if (!has_ref(&refs, all.items[i].name)) {
            succeeded = qn_hub_files_add(commits, all.items[i].name, error) != NULL;
        }
    }
    qn_hub_files_free(&all);
    qn_hub_files_free(&refs);
    return succeeded;
}

bool qn_hub_cache_blob_bytes(const qn_hub_cache *cache, uint64_t *bytes, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    qn_hub_files blobs = {0};
    bool succeeded = qn_hub_path(path, error, "%s/blobs", cache->repo) && walk(path, "", &blobs, error);

    *bytes = 0;
    for (size_t i = 0; i < blobs.count; i++) {
        *bytes += (uint64_t)blobs.items[i].size;
    }
    qn_hub_files_free(&blobs);
    return succeeded;
}

// Readers see the old file or the new one, never a part.
static bool write_file(const char *path, const char *text, quern_error *error) {
    char temporary[QN_HUB_PATH_SIZE];
    if (!qn_hub_make_parents(path, error) || !qn_hub_path(temporary, error, "%s.%ld.tmp", path, (long)getpid())) {
        return false;
    }

    FILE *file = fopen(temporary, "w");
    bool written = file && fputs(text, file) >= 0;
    if (!file || fclose(file) != 0 || !written || rename(temporary, path) != 0) {
        qn_hub_error_from_errno(error, "write", path);
        unlink(temporary);
        return false;
    }
    return true;
}

// By huggingface_hub's own list of a commit's files.
static bool tree_lacks(const qn_hub_cache *cache, const char *commit, const char *name) {
    char path[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(path, NULL, "%s/trees/%s.json", cache->repo, commit)) {
        return false;
    }

    json_object *tree = NULL;
    (void)qn_tree_read_file(path, &tree, NULL); // what is not known to be absent is asked for
    json_object *files = json_object_object_get(tree, "files");
    bool lacks = json_object_get_int(json_object_object_get(tree, "format_version")) == 1 &&
                 json_object_is_type(files, json_type_object) && !json_object_object_get(files, name);
    json_object_put(tree);
    return lacks;
}

static bool absence_path(const qn_hub_cache *cache, const char *commit, const char *name, char path[QN_HUB_PATH_SIZE],
                         quern_error *error) {
    return qn_hub_path(path, error, "%s/.no_exist/%s/%s", cache->repo, commit, name);
}

bool qn_hub_cache_read_absence(const qn_hub_cache *cache, const char *commit, const char *name, bool *is_marked,
                               quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    if (!absence_path(cache, commit, name, path, error)) {
        return false;
    }
    *is_marked = access(path, F_OK) == 0;
    return *is_marked || check_absence(path, error);
}

bool qn_hub_cache_is_known_absent(const qn_hub_cache *cache, const char *commit, const char *name) {
    bool is_marked = false;
    return (qn_hub_cache_read_absence(cache, commit, name, &is_marked, NULL) && is_marked) ||
           tree_lacks(cache, commit, name);
}

bool qn_hub_cache_mark_absent(const qn_hub_cache *cache, const char *commit, const char *name, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    return absence_path(cache, commit, name, path, error) && (access(path, F_OK) == 0 || write_file(path, "", error));
}

bool qn_hub_cache_write_ref(const qn_hub_cache *cache, const char *revision, const char *commit, quern_error *error) {
    char named[QN_HUB_ID_SIZE];
    if (strcmp(revision, commit) == 0 || (read_ref(cache, revision, named, NULL) && strcmp(named, commit) == 0)) {
        return true;
    }
    char path[QN_HUB_PATH_SIZE];
    return qn_hub_path(path, error, "%s/refs/%s", cache->repo, revision) && write_file(path, commit, error);
}

bool qn_hub_cache_prepare(const qn_hub_cache *cache, const char *commit, quern_error *error) {
    char path[QN_HUB_PATH_SIZE];
    return qn_hub_path(path, error, "%s/snapshots/%s/", cache->repo, commit) && qn_hub_make_parents(path, error) &&
           qn_hub_path(path, error, "%s/blobs/", cache->repo) && qn_hub_make_parents(path, error) &&
           qn_hub_path(path, error, "%s/", cache->locks) && qn_hub_make_parents(path, error);
}

bool qn_hub_cache_link(const qn_hub_cache *cache, const char *commit, const qn_hub_file *file, quern_error *error) {
    char climb[2 * QN_HUB_FILE_SIZE] = "../../";
    for (const char *slash = strchr(file->name, '/'); slash; slash = strchr(slash + 1, '/')) {
        memcpy(climb + strlen(climb), "../", sizeof "../");
    }

    char path[QN_HUB_PATH_SIZE];
    char target[QN_HUB_PATH_SIZE];
    if (!qn_hub_snapshot_path(cache, commit, file->name, path, error) || !qn_hub_make_parents(path, error) ||
        !qn_hub_path(target, error, "%sblobs/%s", climb, file->blob)) {
        return false;
    }

    char linked[QN_HUB_ID_SIZE];
    if (!read_blob_name(path, linked, error)) {
        return false;
    }
    if (strcmp(linked, file->blob) == 0 && qn_hub_file_size(path) == file->size) {
        return true;
    }
    unlink(path);
    if (symlink(target, path) == 0) {
        return true;
    }

    // On a disk without links, such as exFAT, the snapshot holds the file itself.
    bool has_no_links = errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
    if (has_no_links && qn_hub_path(target, NULL, "%s/blobs/%s", cache->repo, file->blob) &&
        rename(target, path) == 0) {
        return true;
    }
    return qn_hub_fail_errno(error, "create", path);
}

bool qn_hub_try_lock(const char *path, int *lock, bool *is_held, quern_error *error) {
    *lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (*lock < 0 && errno == EACCES) { // another user's, in a shared cache
        *lock = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        errno = EACCES;
    }
    if (*lock < 0) {
        return qn_hub_fail_errno(error, "create", path);
    }

    *is_held = flock(*lock, LOCK_EX | LOCK_NB) == 0;
    if (!*is_held && (errno == EWOULDBLOCK || errno == EINTR)) {
        close(*lock);
        *lock = -1;
    }
    return true;
}
