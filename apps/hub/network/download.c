// Writes blobs/CHECKSUM.incomplete, hashing as it goes, and renames it once the size and the checksum are right.
#include "hub/network/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024,
    MAX_PASSES = 2, // over a whole file: one bad copy may be chance, or the leftovers of an earlier try
};

static const int64_t ABANDONED_SECONDS = 3600; // far more than any silence or pause that a download waits out
static const double REPORT_SECONDS = 0.1;
static const double LOCK_POLL_SECONDS = 0.1;

typedef struct transfer {
    const qn_hub_download *download;
    char blob[QN_HUB_PATH_SIZE];
    char partial[QN_HUB_PATH_SIZE];
    char snapshot[QN_HUB_PATH_SIZE];
    int descriptor; // of `partial`, which is only appended to
    EVP_MD_CTX *hash;
    uint64_t size;
    uint64_t done; // bytes that are on disk and hashed
    uint64_t resumed;
    uint64_t next_check; // how many bytes the GGUF header needs before it is looked at; UINT64_MAX: no more looks
    double last_report;
    bool has_lock;
    bool answer_started;
    bool is_worthless; // what is on disk is not to be resumed from
} transfer;

static bool start(transfer *job, const qn_hub_download *download, quern_error *error) {
    *job = (transfer){.download = download, .descriptor = -1, .size = (uint64_t)download->file->size};
    return qn_hub_path(job->blob, error, "%s/blobs/%s", download->cache->repo, download->file->blob) &&
           qn_hub_path(job->partial, error, "%s.incomplete", job->blob) &&
           qn_hub_snapshot_path(download->cache, download->remote->commit, download->file->name, job->snapshot, error);
}

uint64_t qn_hub_download_bytes_left(const qn_hub_download *download) {
    transfer job;
    int64_t size = download->file->size;
    if (!start(&job, download, NULL) || qn_hub_file_size(job.blob) == size || qn_hub_file_size(job.snapshot) == size) {
        return 0;
    }
    int64_t partial = qn_hub_file_size(job.partial);
    return (uint64_t)(partial > 0 && partial <= size ? size - partial : size);
}

static void report(transfer *job, bool finished) {
    const qn_hub_download *download = job->download;
    double now = app_seconds();
    if (!download->options->progress || !download->shows_progress ||
        (!finished && now < job->last_report + REPORT_SECONDS)) {
        return;
    }

    job->last_report = now;
    const qn_hub_progress progress = {
        .file = download->file->name,
        .done = job->done,
        .total = job->size,
        .resumed = job->resumed,
        .finished = finished,
    };
    download->options->progress(download->options->context, &progress);
}

// ---- Checksums ------------------------------------------------------------------------------------------------------

static bool is_git_object(const transfer *job) {
    return qn_hub_is_hex(job->download->file->blob, QN_HUB_SHA1_LENGTH);
}

static bool has_checksum(const transfer *job) {
    return is_git_object(job) || qn_hub_is_hex(job->download->file->blob, QN_HUB_SHA256_LENGTH);
}

// Git hashes "blob SIZE" and a NUL before the contents.
static bool restart_hash(transfer *job, quern_error *error) {
    char header[32];
    size_t length = is_git_object(job) ? (size_t)snprintf(header, sizeof header, "blob %" PRIu64, job->size) + 1 : 0;
    job->done = 0;
    return (job->hash && EVP_DigestInit_ex(job->hash, is_git_object(job) ? EVP_sha1() : EVP_sha256(), NULL) &&
            EVP_DigestUpdate(job->hash, header, length)) ||
           qn_hub_fail(error, QUERN_ERROR_UNSUPPORTED, "OpenSSL cannot compute the checksum");
}

static bool hash_existing(transfer *job, const char *path, quern_error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return qn_hub_fail_errno(error, "read", path);
    }

    char bytes[READ_SIZE];
    ssize_t count = 1;
    bool succeeded = restart_hash(job, error);
    while (succeeded && count != 0) {
        count = read(descriptor, bytes, sizeof bytes);
        if (count > 0) {
            EVP_DigestUpdate(job->hash, bytes, (size_t)count);
            job->done += (uint64_t)count;
        }
        succeeded = count >= 0 || errno == EINTR || qn_hub_fail_errno(error, "read", path);
    }
    close(descriptor);
    return succeeded;
}

static bool hash_is_right(transfer *job) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(job->hash, digest, &length);
    for (size_t i = 0; i < length; i++) {
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    }
    return job->done == job->size && (!has_checksum(job) || strcmp(text, job->download->file->blob) == 0);
}

static bool is_cached_at(transfer *job, const char *path, bool *is_cached, quern_error *error) {
    *is_cached = qn_hub_file_size(path) == (int64_t)job->size;
    if (!*is_cached || !job->download->verify_cached) {
        return true;
    }
    if (!hash_existing(job, path, error)) {
        return false;
    }

    *is_cached = hash_is_right(job);
    if (!*is_cached) {
        qn_hub_notice(job->download->options, "the cached %s is damaged; fetching it again", job->download->file->name);
        unlink(path);
    }
    return true;
}

// ---- Receiving ------------------------------------------------------------------------------------------------------

static bool start_over(transfer *job, quern_error *error) {
    job->resumed = 0;
    job->next_check = job->download->check_gguf ? 1 : UINT64_MAX;
    return (ftruncate(job->descriptor, 0) == 0 || qn_hub_fail_errno(error, "write", job->partial)) &&
           restart_hash(job, error);
}

// Any other fault in the header is left to the checksum, which tells a bad download from a bad model.
static bool check_header(transfer *job, quern_error *error) {
    if (job->done < job->next_check) {
        return true;
    }

    uint64_t needed = 0;
    quern_error verdict;
    if (quern_model_check(job->partial, &needed, &verdict) == QUERN_ERROR_UNSUPPORTED) {
        const char *cause = verdict.message;
        cause += qn_hub_starts_with(cause, job->partial) ? strlen(job->partial) + strlen(": ") : 0;
        job->is_worthless = true;
        return qn_hub_fail(error, QUERN_ERROR_UNSUPPORTED, "%s", cause);
    }

    // Each look parses from the start, so they are spaced to keep the total linear.
    needed = needed && needed < 2 * job->done ? 2 * job->done : needed;
    job->next_check = needed == 0 || job->done == job->size ? UINT64_MAX : (needed < job->size ? needed : job->size);
    return true;
}

// A 206 continues the file. A 200 is all of it, from a server that ignores Range.
static bool begin_answer(transfer *job, const qn_hub_response *response, quern_error *error) {
    job->answer_started = true;
    if (response->status != 206) {
        return job->done == 0 || start_over(job, error);
    }

    char expected[64];
    snprintf(expected, sizeof expected, "bytes %" PRIu64 "-", job->done);
    job->is_worthless = !qn_hub_starts_with(response->range, expected);
    return !job->is_worthless ||
           qn_hub_fail(error, QUERN_ERROR_FORMAT, "the server sent other bytes than were asked for");
}

static bool receive(void *context, const qn_hub_response *response, const char *bytes, size_t size,
                    quern_error *error) {
    transfer *job = context;
    if (!job->answer_started && !begin_answer(job, response, error)) {
        return false;
    }
    if (size > job->size - job->done) {
        job->is_worthless = true;
        return qn_hub_fail(error, QUERN_ERROR_FORMAT, "the server sent more than the file's %" PRIu64 " bytes",
                           job->size);
    }

    for (size_t written = 0; written < size;) {
        ssize_t count = write(job->descriptor, bytes + written, size - written);
        if (count < 0 && errno != EINTR) {
            return qn_hub_fail_errno(error, "write", job->partial);
        }
        written += count > 0 ? (size_t)count : 0;
    }
    EVP_DigestUpdate(job->hash, bytes, size);
    job->done += size;
    report(job, false);
    return check_header(job, error);
}

// Keeps trying for as long as each few tries get further than any before.
static bool receive_rest(transfer *job, quern_error *error) {
    qn_hub_remote *remote = job->download->remote;
    char url[QN_HUB_URL_SIZE];
    if (!qn_hub_remote_file_url(remote, job->download->file->name, url, error) || !check_header(job, error)) {
        return false;
    }

    int failures = 0;
    for (uint64_t furthest = job->done; job->done < job->size;) {
        const qn_hub_request request = {.url = url, .offset = job->done, .receive = receive, .context = job};
        qn_hub_response response;
        job->answer_started = false;
        report(job, false);
        if (qn_hub_http_send(remote->http, &request, &response, error)) {
            qn_hub_error_set(error, QUERN_ERROR_IO, "the server stopped after %" PRIu64 " of %" PRIu64 " bytes",
                             job->done, job->size);
            response.worth_retrying = true;
        }
        if (response.status == 416) { // it cannot resume
            job->is_worthless = true;
            error->status = QUERN_ERROR_FORMAT;
        }

        failures = job->done > furthest ? 1 : failures + 1;
        furthest = job->done > furthest ? job->done : furthest;
        if (job->done == job->size && response.worth_retrying) {
            break;
        }
        if (!qn_hub_http_wait_to_retry(remote->http, &response, failures, error)) {
            qn_hub_remote_explain(remote, &response, error);
            return false;
        }
    }
    return true;
}

static bool receive_verified(transfer *job, quern_error *error) {
    for (int pass = 1;; pass++) {
        if (receive_rest(job, error)) {
            if (hash_is_right(job)) {
                return true;
            }
            job->is_worthless = true;
            qn_hub_error_set(error, QUERN_ERROR_FORMAT,
                             "the download does not match its %s checksum, and was discarded",
                             is_git_object(job) ? "SHA-1" : "SHA-256");
        }
        if (pass == MAX_PASSES || error->status != QUERN_ERROR_FORMAT) {
            return false;
        }

        qn_hub_notice(job->download->options, "%s: %s; starting over", job->download->file->name, error->message);
        job->is_worthless = false;
        if (!start_over(job, error)) {
            return false;
        }
    }
}

static bool resume(transfer *job, quern_error *error) {
    int64_t size = qn_hub_file_size(job->partial);
    if (size <= 0 || (uint64_t)size > job->size) {
        return start_over(job, error);
    }
    job->resumed = (uint64_t)size;
    job->next_check = job->download->check_gguf ? 1 : UINT64_MAX;
    return hash_existing(job, job->partial, error);
}

static bool fetch_blob(transfer *job, quern_error *error) {
    if (!has_checksum(job)) {
        qn_hub_notice(job->download->options, "the server gives no checksum for %s, so only its size is checked",
                      job->download->file->name);
    }

    // Two that append to one file would each see the right checksum. So with no lock the file is this download's own.
    if (!job->has_lock &&
        !qn_hub_path(job->partial, error, "%s.%ld-%.0f.incomplete", job->blob, (long)getpid(), 1e6 * app_seconds())) {
        return false;
    }
    int64_t old_size = job->has_lock ? -1 : qn_hub_file_size(job->blob);
    if (old_size >= 0 && old_size != (int64_t)job->size) {
        unlink(job->blob); // or a sweep would take it for the finished file, and delete this download's
    }
    job->descriptor = open(job->partial, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (job->descriptor < 0) {
        return qn_hub_fail_errno(error, "create", job->partial);
    }

    // Without fsync, a power cut could leave a blob whose name vouches for bytes that never reached the disk.
    bool succeeded = resume(job, error) && receive_verified(job, error) &&
                     ((fsync(job->descriptor) == 0 && rename(job->partial, job->blob) == 0) ||
                      qn_hub_fail_errno(error, "write", job->partial));
    close(job->descriptor);

    // Without a lock, another download may have finished first, and swept this one's file away.
    succeeded = succeeded || (!job->has_lock && qn_hub_file_size(job->partial) < 0 &&
                              qn_hub_file_size(job->blob) == (int64_t)job->size);
    if (succeeded) {
        report(job, true);
    } else if (job->is_worthless || !job->has_lock || qn_hub_file_size(job->partial) == 0) {
        unlink(job->partial);
    }
    return succeeded;
}

// CHECKSUM.PROCESS-TIME.incomplete, as fetch_blob names it.
static bool is_unlocked_partial(const char *name) {
    const char *dot = strchr(name, '.');
    size_t length = dot ? strspn(dot + 1, QN_HUB_DIGITS "-") : 0;
    return length > 0 && memchr(dot + 1, '-', length) && strcmp(dot + 1 + length, ".incomplete") == 0;
}

// With no lock there is no telling whether a file's writer lives, which may be on another machine.
void qn_hub_download_sweep(const qn_hub_cache *cache) {
    char path[QN_HUB_PATH_SIZE];
    qn_hub_files blobs = {0};
    bool is_read = qn_hub_path(path, NULL, "%s/blobs", cache->repo) && qn_hub_read_folder(path, &blobs, NULL);

    for (size_t i = 0; is_read && i < blobs.count; i++) {
        const qn_hub_file *file = &blobs.items[i];
        if (!is_unlocked_partial(file->name)) {
            continue;
        }
        char blob[QN_HUB_FILE_SIZE];
        qn_hub_format(blob, sizeof blob, NULL, "%.*s", (int)strcspn(file->name, "."), file->name);
        bool is_needless = qn_hub_files_find(&blobs, blob) || file->modified < time(NULL) - ABANDONED_SECONDS;
        if (is_needless && qn_hub_path(path, NULL, "%s/blobs/%s", cache->repo, file->name)) {
            unlink(path);
        }
    }
    qn_hub_files_free(&blobs);
}

// ---- The file in its snapshot ---------------------------------------------------------------------------------------

static bool wait_for_lock(transfer *job, int *lock, quern_error *error) {
    const qn_hub_download *download = job->download;
    char path[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(path, error, "%s/%s.lock", download->cache->locks, download->file->blob)) {
        return false;
    }

    for (int polls = 0; qn_hub_try_lock(path, lock, &job->has_lock, error); polls++) {
        if (*lock >= 0) {
            return true;
        }
        if (polls == 1) {
            qn_hub_notice(download->options, "waiting for another program that is downloading %s",
                          download->file->name);
        }
        qn_hub_sleep(LOCK_POLL_SECONDS);
    }
    return false;
}

static bool place(transfer *job, quern_error *error) {
    const qn_hub_download *download = job->download;
    bool is_cached = false;
    if (!is_cached_at(job, job->blob, &is_cached, error)) {
        return false;
    }
    if (!is_cached) { // a cache that was copied without its links has the file in the snapshot alone
        if (!is_cached_at(job, job->snapshot, &is_cached, error)) {
            return false;
        }
        if (is_cached) {
            return true;
        }
    }
    return (is_cached || fetch_blob(job, error)) &&
           qn_hub_cache_link(download->cache, download->remote->commit, download->file, error);
}

bool qn_hub_download_run(const qn_hub_download *download, quern_error *error) {
    transfer job;
    int lock = -1;
    if (!start(&job, download, error) || !qn_hub_cache_prepare(download->cache, download->remote->commit, error) ||
        !wait_for_lock(&job, &lock, error)) {
        return false;
    }

    job.hash = EVP_MD_CTX_new();
    bool succeeded = place(&job, error);
    EVP_MD_CTX_free(job.hash);
    close(lock);

    if (!succeeded) {
        qn_hub_error_prefix(error, download->file->name);
    }
    return succeeded;
}
