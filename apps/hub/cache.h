// The layout of the Hugging Face cache. Each repo has a folder, models--ORG--REPO, that holds:
//
//   blobs/CHECKSUM            the contents of a file; CHECKSUM.incomplete while it downloads
//   snapshots/COMMIT/NAME     a relative link to a blob
//   refs/REVISION             the commit that a branch or tag was at
//   .no_exist/COMMIT/NAME     an empty file: the repo has no NAME at that commit
//   trees/COMMIT.json         all the files of that commit; written by huggingface_hub alone
//
// Whoever writes a blob holds flock() on .locks/models--ORG--REPO/CHECKSUM.lock, at the top of the cache.
#ifndef QN_HUB_CACHE_H
#define QN_HUB_CACHE_H

#include "hub/name.h"

#define QN_HUB_REPO_PREFIX "models--"

typedef struct qn_hub_cache {
    char root[QN_HUB_PATH_SIZE];
    char repo[QN_HUB_PATH_SIZE];  // the repo's folder
    char locks[QN_HUB_PATH_SIZE]; // the folder of its locks
} qn_hub_cache;

// Only works out the paths: nothing is created until it is written.
bool qn_hub_cache_locate(qn_hub_cache *cache, const char *repo, quern_error *error);

// The names in a folder, sorted, with their own sizes and times. A missing folder is empty.
bool qn_hub_read_folder(const char *path, qn_hub_files *entries, quern_error *error);

// `target` is "" if there is no link at `path`. A link that cannot be read is an error, since its blob may be in use.
bool qn_hub_read_link(const char *path, char target[QN_HUB_PATH_SIZE], quern_error *error);

// The size of the file at `path`, through links; -1 if there is none.
int64_t qn_hub_file_size(const char *path);

// Makes the folders that lead to `path`.
bool qn_hub_make_parents(const char *path, quern_error *error);

bool qn_hub_snapshot_path(const qn_hub_cache *cache, const char *commit, const char *name, char path[QN_HUB_PATH_SIZE],
                          quern_error *error);

// The commits of all snapshots, newest first.
bool qn_hub_cache_commits(const qn_hub_cache *cache, qn_hub_files *commits, quern_error *error);

// The commits whose snapshots may serve `revision`, best first.
bool qn_hub_cache_commits_for(const qn_hub_cache *cache, const char *revision, qn_hub_files *commits,
                              quern_error *error);

// Adds the files of a snapshot, by name. Links that lead nowhere are left out.
bool qn_hub_cache_files(const qn_hub_cache *cache, const char *commit, qn_hub_files *files, quern_error *error);

// The bytes in blobs/, partial downloads included.
bool qn_hub_cache_blob_bytes(const qn_hub_cache *cache, uint64_t *bytes, quern_error *error);

// The marks in .no_exist.
bool qn_hub_cache_mark_absent(const qn_hub_cache *cache, const char *commit, const char *name, quern_error *error);
bool qn_hub_cache_read_absence(const qn_hub_cache *cache, const char *commit, const char *name, bool *is_marked,
                               quern_error *error);

// By a mark, or by the commit's list in trees/. What cannot be read shows nothing.
bool qn_hub_cache_is_known_absent(const qn_hub_cache *cache, const char *commit, const char *name);

bool qn_hub_cache_write_ref(const qn_hub_cache *cache, const char *revision, const char *commit, quern_error *error);

// Makes the folders that a snapshot needs.
bool qn_hub_cache_prepare(const qn_hub_cache *cache, const char *commit, quern_error *error);

// Puts a file whose blob is complete into a snapshot.
bool qn_hub_cache_link(const qn_hub_cache *cache, const char *commit, const qn_hub_file *file, quern_error *error);

// Opens the lock file at `path` and tries to take it; closing `*lock` releases it. `*lock` is -1 if another has it.
// On a network disk that has no locks it is open, and yet `*is_held` is false.
bool qn_hub_try_lock(const char *path, int *lock, bool *is_held, quern_error *error);

#endif
