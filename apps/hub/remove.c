// Deletes a model from the cache. No link is followed on the way, so nothing outside the cache is touched.
#include "hub/hub.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/cache.h"
#include "hub/gguf_name.h"

// huggingface_hub may keep a file once for all repos, in blobs/XX/HASH at the top of the cache. A repo's blob is then
// a link that starts like this.
#define SHARED_LINK "../../blobs/"

enum {
    SHARED_HASH_LENGTH = 64
};

typedef struct removal {
    qn_hub_cache cache;
    qn_hub_files shared; // "XX/HASH" of the shared files that deleted links pointed at
    uint64_t freed;
    quern_error *error;
} removal;

static bool is_real_folder(const char *parent, const char *name) {
    char path[QN_HUB_PATH_SIZE];
    struct stat status;
    return qn_hub_path(path, NULL, "%s/%s", parent, name) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// Adds the shared file that `path` links to, if it is such a link.
static bool note_shared_link(const char *path, qn_hub_files *shared, quern_error *error) {
    char target[QN_HUB_PATH_SIZE] = "";
    if (!qn_hub_read_link(path, target, error)) {
        return false;
    }
    if (!qn_hub_starts_with(target, SHARED_LINK)) {
        return true;
    }

    const char *name = target + strlen(SHARED_LINK);
    const char *hash = name + strlen("XX/");
    bool is_shared = qn_hub_is_hex(hash, SHARED_HASH_LENGTH) && strncmp(name, hash, 2) == 0 && name[2] == '/';
    return !is_shared || qn_hub_files_add(shared, name, error);
}

// Deletes a file, a link, or a folder with all that it holds. The limit on a path bounds the recursion.
static bool delete_entry(removal *job, const char *parent, const char *name) {
    char path[QN_HUB_PATH_SIZE];
    struct stat status;
    if (!qn_hub_path(path, job->error, "%s/%s", parent, name)) {
        return false;
    }
    if (lstat(path, &status) != 0) {
        return errno == ENOENT || qn_hub_fail_errno(job->error, "delete", path);
    }

    if (!S_ISDIR(status.st_mode)) {
        job->freed += S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
        return note_shared_link(path, &job->shared, job->error) &&
               (unlink(path) == 0 || qn_hub_fail_errno(job->error, "delete", path));
    }

    DIR *folder = opendir(path);
    if (!folder) {
        return qn_hub_fail_errno(job->error, "read", path);
    }
    bool succeeded = true;
    for (const struct dirent *entry = readdir(folder); succeeded && entry; entry = readdir(folder)) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            succeeded = delete_entry(job, path, entry->d_name);
        }
    }
    closedir(folder);
    return succeeded && (rmdir(path) == 0 || qn_hub_fail_errno(job->error, "delete", path));
}

// The shared files that any repo in the cache links to.
static bool find_shared_in_use(const char *root, qn_hub_files *in_use, quern_error *error) {
    qn_hub_files repos = {0};
    bool succeeded = qn_hub_read_folder(root, &repos, error);
    for (size_t i = 0; succeeded && i < repos.count; i++) {
        char folder[QN_HUB_PATH_SIZE];
        qn_hub_files blobs = {0};
        succeeded = qn_hub_path(folder, error, "%s/%s/blobs", root, repos.items[i].name) &&
                    qn_hub_read_folder(folder, &blobs, error);
        for (size_t j = 0; succeeded && j < blobs.count; j++) {
            char path[QN_HUB_PATH_SIZE];
            succeeded =
                qn_hub_path(path, error, "%s/%s", folder, blobs.items[j].name) && note_shared_link(path, in_use, error);
        }
        qn_hub_files_free(&blobs);
    }
    qn_hub_files_free(&repos);
    return succeeded;
}

// Deletes a shared file unless a repo links to it, or its lock says that one is about to.
static bool release_shared(removal *job, const char *name) {
    const char prefix[] = {name[0], name[1], '\0'};
    char store[QN_HUB_PATH_SIZE];
    char lock_path[QN_HUB_PATH_SIZE];
    char manifest[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(store, job->error, "%s/blobs", job->cache.root) ||
        !qn_hub_path(lock_path, job->error, "%s/%s.lock", store, name) ||
        !qn_hub_path(manifest, job->error, "%s.refs", name)) {
        return false;
    }
    if (!is_real_folder(job->cache.root, "blobs") || !is_real_folder(store, prefix)) {
        return true;
    }

    int lock = -1;
    bool is_held = false;
    qn_hub_files in_use = {0};
    bool succeeded = qn_hub_try_lock(lock_path, &lock, &is_held, job->error) &&
                     find_shared_in_use(job->cache.root, &in_use, job->error);
    if (succeeded && lock >= 0 && !qn_hub_files_find(&in_use, name)) {
        succeeded = delete_entry(job, store, name) && delete_entry(job, store, manifest);
    }
    if (lock >= 0) {
        close(lock);
    }
    qn_hub_files_free(&in_use);
    return succeeded;
}

static bool refuse_if_downloading(removal *job) {
    qn_hub_files locks = {0};
    bool succeeded = qn_hub_read_folder(job->cache.locks, &locks, job->error);
    for (size_t i = 0; succeeded && i < locks.count; i++) {
        char path[QN_HUB_PATH_SIZE];
        int lock = -1;
        bool is_held = false;
        if (!qn_hub_path(path, NULL, "%s/%s", job->cache.locks, locks.items[i].name) ||
            !qn_hub_try_lock(path, &lock, &is_held, NULL)) {
            continue;
        }
        if (lock >= 0) {
            close(lock);
        } else {
            succeeded = qn_hub_fail(job->error, QUERN_ERROR_IO, "another program is downloading it: stop that first");
        }
    }
    qn_hub_files_free(&locks);
    return succeeded;
}

static bool delete_repo(removal *job) {
    return delete_entry(job, job->cache.root, qn_hub_base_name(job->cache.repo));
}

static bool belongs_to(const qn_hub_name *name, const char *file) {
    char first[QN_HUB_FILE_SIZE];
    qn_hub_gguf_part(file, 1, first);
    return qn_hub_gguf_matches(name, first);
}

// Adds the files of every snapshot. With `doomed`, those that `name` names are deleted, and go there instead.
static bool sweep_snapshots(removal *job, const qn_hub_name *name, qn_hub_files *kept, qn_hub_files *doomed) {
    qn_hub_files commits = {0};
    bool succeeded = qn_hub_cache_commits(&job->cache, &commits, job->error);
    for (size_t i = 0; succeeded && i < commits.count; i++) {
        char snapshot[QN_HUB_PATH_SIZE];
        struct stat status;
        qn_hub_files files = {0};
        succeeded = qn_hub_snapshot_path(&job->cache, commits.items[i].name, "", snapshot, job->error) &&
                    qn_hub_cache_files(&job->cache, commits.items[i].name, &files, job->error);
        bool may_delete = succeeded && doomed && lstat(snapshot, &status) == 0 && S_ISDIR(status.st_mode);

        for (size_t j = 0; succeeded && j < files.count; j++) {
            bool is_doomed = may_delete && belongs_to(name, files.items[j].name);
            qn_hub_file *copy = qn_hub_files_add(is_doomed ? doomed : kept, "", job->error);
            succeeded = copy && (!is_doomed || delete_entry(job, snapshot, files.items[j].name));
            if (copy) {
                *copy = files.items[j];
            }
        }
        qn_hub_files_free(&files);
    }
    qn_hub_files_free(&commits);
    return succeeded;
}

// Fails unless `name` names one cached GGUF model.
static bool check_choice(removal *job, const qn_hub_name *name) {
    qn_hub_files files = {0};
    qn_hub_files models = {0}; // by first part, each once however many snapshots have it
    bool succeeded = sweep_snapshots(job, name, &files, NULL);
    for (size_t i = 0; succeeded && i < files.count; i++) {
        char first[QN_HUB_FILE_SIZE];
        qn_hub_gguf_part(files.items[i].name, 1, first);
        succeeded = qn_hub_files_find(&models, first) || qn_hub_files_add(&models, first, job->error);
    }

    const char *chosen = NULL;
    char labels[512];
    size_t count = qn_hub_gguf_choose(&models, name, &chosen);
    qn_hub_gguf_describe(&models, name, count > 1, labels, sizeof labels);
    if (succeeded && count > 1) {
        succeeded =
            qn_hub_fail(job->error, QUERN_ERROR_IO, "several files match. Name one after the colon: %s", labels);
    } else if (succeeded && count == 0) {
        succeeded = qn_hub_fail(job->error, QUERN_ERROR_IO,
                                "no such GGUF is in the cache%s%s. `quern rm %s` deletes all of the repo",
                                labels[0] ? ", which has " : "", labels, name->repo);
    }
    qn_hub_files_free(&files);
    qn_hub_files_free(&models);
    return succeeded;
}

static bool uses_blob(const qn_hub_files *files, const char *blob) {
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->items[i].blob, blob) == 0) {
            return true;
        }
    }
    return false;
}

static bool delete_gguf(removal *job, const qn_hub_name *name) {
    if (!check_choice(job, name)) {
        return false;
    }
    if (!is_real_folder(job->cache.root, qn_hub_base_name(job->cache.repo)) ||
        !is_real_folder(job->cache.repo, "snapshots")) {
        return qn_hub_fail(job->error, QUERN_ERROR_IO,
                           "%s leads out of the cache through a link: delete the file by hand", job->cache.repo);
    }

    char blobs[QN_HUB_PATH_SIZE];
    qn_hub_files kept = {0};
    qn_hub_files doomed = {0};
    bool succeeded =
        qn_hub_path(blobs, job->error, "%s/blobs", job->cache.repo) && sweep_snapshots(job, name, &kept, &doomed);
    for (size_t i = 0; succeeded && i < doomed.count; i++) {
        const char *blob = doomed.items[i].blob;
        if (*blob && !uses_blob(&kept, blob) && is_real_folder(job->cache.repo, "blobs")) {
            succeeded = delete_entry(job, blobs, blob);
        }
    }

    uint64_t bytes_left = 0;
    succeeded = succeeded && qn_hub_cache_blob_bytes(&job->cache, &bytes_left, job->error);
    if (succeeded && kept.count == 0 && bytes_left == 0) {
        succeeded = delete_repo(job);
    }
    qn_hub_files_free(&kept);
    qn_hub_files_free(&doomed);
    return succeeded;
}

static bool remove_named(removal *job, const char *argument) {
    qn_hub_name name;
    if (!qn_hub_name_parse(argument, &name, job->error) || !qn_hub_cache_locate(&job->cache, name.repo, job->error)) {
        return false;
    }
    if (strstr(argument, "/tree/") || strstr(argument, "/blob/") || strstr(argument, "/resolve/")) {
        return qn_hub_fail(job->error, QUERN_ERROR_ARGUMENT, "give the name that `quern list` shows");
    }

    struct stat status;
    if (lstat(job->cache.repo, &status) != 0) {
        return qn_hub_fail(job->error, QUERN_ERROR_IO, "not in the cache. `quern list` shows what is");
    }

    bool is_whole = !name.quant[0] && !name.file[0];
    bool succeeded = refuse_if_downloading(job) && (is_whole ? delete_repo(job) : delete_gguf(job, &name));
    for (size_t i = 0; succeeded && i < job->shared.count; i++) {
        qn_hub_file shared = job->shared.items[i];
        succeeded = release_shared(job, shared.name);
    }
    return succeeded;
}

bool qn_hub_remove(const char *argument, uint64_t *freed, quern_error *error) {
    removal job = {.error = error};
    bool succeeded = remove_named(&job, argument);
    if (!succeeded) {
        qn_hub_error_prefix(error, argument);
    }
    qn_hub_files_free(&job.shared);
    *freed = job.freed;
    return succeeded;
}
