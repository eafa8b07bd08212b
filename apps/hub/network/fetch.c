// Works out which files of a repo make up the model, checks that they are worth fetching, and fetches them.
#include "hub/network/fetch.h"

#include <ctype.h>
#include <string.h>
#include <sys/statvfs.h>

#include "hub/folder.h"
#include "hub/gguf_name.h"
#include "hub/network/download.h"

enum {
    LARGE_FILE_SIZE = 1 << 20, // from which a file other than weights reports its progress
    MAX_TEXT_FILE_SIZE = 256 << 20,
    LABELS_SIZE = 700, // a list of quants that leaves room for the rest of a message
};

typedef struct fetcher {
    const qn_hub_cache *cache;
    const qn_hub_name *name;
    const qn_hub_options *options;
    qn_hub_purpose purpose;
    qn_hub_remote remote;
    qn_hub_files weights;
    quern_error *error;
} fetcher;

static qn_hub_download download_of(fetcher *job, const qn_hub_file *file) {
    return (qn_hub_download){
        .cache = job->cache,
        .remote = &job->remote,
        .options = job->options,
        .file = file,
        .verify_cached = job->purpose == QN_HUB_TO_UPDATE,
    };
}

// ---- Weights --------------------------------------------------------------------------------------------------------

static bool check_disk(fetcher *job) {
    uint64_t needed = 0;
    for (size_t i = 0; i < job->weights.count; i++) {
        qn_hub_download download = download_of(job, &job->weights.items[i]);
        needed += qn_hub_download_bytes_left(&download);
    }

    struct statvfs disk;
    if (!qn_hub_cache_prepare(job->cache, job->remote.commit, job->error)) {
        return false;
    }
    if (statvfs(job->cache->repo, &disk) != 0 || disk.f_blocks == 0) { // some network disks do not say
        return true;
    }

    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    return needed <= available || qn_hub_fail(job->error, QUERN_ERROR_IO,
                                              "the download needs %.0f MB of disk space, but %s has %.0f MB free. "
                                              "Free some, or set HF_HUB_CACHE to a folder that has room",
                                              (double)needed / 1e6, job->cache->root, (double)available / 1e6);
}

static bool fetch_weights(fetcher *job, bool is_gguf) {
    for (size_t i = 0; i < job->weights.count; i++) {
        qn_hub_file *file = &job->weights.items[i];
        if (!qn_hub_remote_describe(&job->remote, file, job->error)) {
            return false;
        }
        if (file->size < 0) {
            return qn_hub_fail(job->error, QUERN_ERROR_IO, "the repo has no file %s", file->name);
        }
    }

    bool succeeded = check_disk(job);
    for (size_t i = 0; succeeded && i < job->weights.count; i++) {
        qn_hub_download download = download_of(job, &job->weights.items[i]);
        download.shows_progress = true;
        download.check_gguf = is_gguf && !job->options->text_only;
        succeeded = qn_hub_download_run(&download, job->error);
    }
    return succeeded;
}

// ---- A GGUF ---------------------------------------------------------------------------------------------------------

static bool fetch_gguf(fetcher *job, const char *first) {
    for (size_t number = 1; number <= qn_hub_gguf_part_count(first); number++) {
        char part[QN_HUB_FILE_SIZE];
        qn_hub_gguf_part(first, number, part);
        if (!qn_hub_files_add(&job->weights, part, job->error)) {
            return false;
        }
    }
    return fetch_weights(job, true);
}

// With no listing, tries the usual names: Model-GGUF holds Model-Q4_K_M.gguf, Model.Q4_K_M.gguf or model-q4_k_m.gguf.
static bool guess_gguf(fetcher *job, char gguf[QN_HUB_FILE_SIZE]) {
    static const struct {
        char separator;
        bool is_lower_case;
    } styles[] = {{'-', false}, {'.', false}, {'-', true}};

    const char *model = qn_hub_base_name(job->name->repo);
    int length = (int)(strlen(model) - (qn_hub_ends_with(model, "-GGUF") ? strlen("-GGUF") : 0));
    char quant[QN_HUB_FILE_SIZE];
    qn_hub_format(quant, sizeof quant, NULL, "%s", job->name->quant[0] ? job->name->quant : QN_HUB_DEFAULT_QUANT);
    qn_hub_capitalize(quant);

    for (size_t i = 0; i < APP_COUNT(styles) && !gguf[0]; i++) {
        qn_hub_file file = {0};
        if (!qn_hub_format(file.name, sizeof file.name, job->error, "%s%.*s%c%s.gguf", job->name->folder, length, model,
                           styles[i].separator, quant)) {
            return false;
        }
        for (char *letter = file.name + strlen(job->name->folder); styles[i].is_lower_case && *letter; letter++) {
            *letter = (char)tolower((unsigned char)*letter);
        }

        if (!qn_hub_remote_describe(&job->remote, &file, job->error)) {
            return false;
        }
        if (file.size >= 0) {
            memcpy(gguf, file.name, sizeof file.name);
        }
    }
    return true;
}

// Leaves `gguf` empty if the listing has none that was asked for.
static bool choose_gguf(fetcher *job, char gguf[QN_HUB_FILE_SIZE]) {
    const char *chosen = NULL;
    if (qn_hub_gguf_choose(&job->remote.listing, job->name, &chosen) > 1) {
        char labels[LABELS_SIZE];
        qn_hub_gguf_describe(&job->remote.listing, job->name, true, labels, sizeof labels);
        return qn_hub_fail(job->error, QUERN_ERROR_IO, "several files match. Name one after the colon: %s", labels);
    }
    return qn_hub_format(gguf, QN_HUB_FILE_SIZE, job->error, "%s", chosen ? chosen : job->name->file);
}

// ---- A safetensors folder -------------------------------------------------------------------------------------------

// Describes a file of the model's folder. Its size is -1 if there is none.
static bool describe(fetcher *job, const char *name, qn_hub_file *file) {
    *file = (qn_hub_file){0};
    return qn_hub_format(file->name, sizeof file->name, job->error, "%s%s", job->name->folder, name) &&
           qn_hub_remote_describe(&job->remote, file, job->error);
}

static bool fetch_text_file(fetcher *job, const qn_hub_file *file) {
    if (file->size > MAX_TEXT_FILE_SIZE) {
        return qn_hub_fail(job->error, QUERN_ERROR_LIMIT, "%s is larger than %d MiB", file->name,
                           MAX_TEXT_FILE_SIZE >> 20);
    }
    qn_hub_download download = download_of(job, file);
    download.shows_progress = file->size >= LARGE_FILE_SIZE;
    return qn_hub_download_run(&download, job->error);
}

static bool fetch_text_files(fetcher *job) {
    for (const qn_hub_text_file *text = qn_hub_text_files + 1; text->name; text++) {
        qn_hub_file file;
        if (!describe(job, text->name, &file)) {
            return false;
        }
        if (file.size < 0 && text->need == QN_HUB_REQUIRED) {
            return qn_hub_fail(job->error, QUERN_ERROR_UNSUPPORTED,
                               "the repo has no %s, which Quern needs. Look for a GGUF of this model", file.name);
        }

        bool succeeded = file.size < 0 ? qn_hub_cache_mark_absent(job->cache, job->remote.commit, file.name, job->error)
                                       : fetch_text_file(job, &file);
        if (!succeeded) {
            return false;
        }
    }
    return true;
}

static bool check_config(fetcher *job) {
    char path[QN_HUB_PATH_SIZE];
    if (!qn_hub_snapshot_path(job->cache, job->remote.commit, job->name->folder, path, job->error)) {
        return false;
    }

    quern_error verdict;
    if (quern_model_check(path, NULL, &verdict) == QUERN_OK) {
        return true;
    }
    const char *cause = verdict.message + (qn_hub_starts_with(verdict.message, path) ? strlen(path) : 0);
    return qn_hub_fail(job->error, verdict.status, "%s", cause + strspn(cause, "/: "));
}

// Fills the list of weights: one file, or the shards that an index names.
static bool find_weights(fetcher *job) {
    qn_hub_file file;
    if (!describe(job, QN_HUB_WEIGHTS, &file)) {
        return false;
    }
    if (file.size >= 0) {
        return qn_hub_files_add(&job->weights, file.name, job->error) != NULL;
    }

    if (!describe(job, QN_HUB_SHARD_INDEX, &file)) {
        return false;
    }
    if (file.size < 0) {
        return qn_hub_fail(job->error, QUERN_ERROR_UNSUPPORTED,
                           "the repo has no %s or %s. Quern reads safetensors and GGUF, not PyTorch or ONNX files",
                           QN_HUB_WEIGHTS, QN_HUB_SHARD_INDEX);
    }

    char path[QN_HUB_PATH_SIZE];
    return fetch_text_file(job, &file) &&
           qn_hub_snapshot_path(job->cache, job->remote.commit, file.name, path, job->error) &&
           qn_hub_read_shard_index(path, job->name->folder, &job->weights, job->error);
}

static bool fetch_folder(fetcher *job, const qn_hub_file *config) {
    if (job->name->quant[0] && !qn_hub_can_quantize(job->name->quant)) {
        char types[128] = "";
        for (size_t i = 0; quern_quant_name(i); i++) {
            qn_hub_join(types, sizeof types, quern_quant_name(i));
        }
        return qn_hub_fail(job->error, QUERN_ERROR_UNSUPPORTED,
                           "the repo has no %s GGUF, and its safetensors can be quantized only to %s", job->name->quant,
                           types);
    }
    if (job->options->text_only || job->purpose == QN_HUB_TO_CONFIRM) {
        return fetch_text_file(job, config) && fetch_text_files(job);
    }
    return fetch_text_file(job, config) && check_config(job) && find_weights(job) && fetch_text_files(job) &&
           fetch_weights(job, false);
}

// ---- The choice between them ----------------------------------------------------------------------------------------

static bool lists_safetensors(const fetcher *job) {
    for (size_t i = 0; i < job->remote.listing.count; i++) {
        const char *file = job->remote.listing.items[i].name;
        if (qn_hub_starts_with(file, job->name->folder) && qn_hub_ends_with(file, ".safetensors")) {
            return true;
        }
    }
    return false;
}

// Some GGUF repos carry a config.json too. One that cannot serve the request from safetensors says what it does have.
static bool refuse_other_quants(fetcher *job) {
    const char *quant = job->name->quant;
    char labels[LABELS_SIZE];
    qn_hub_gguf_describe(&job->remote.listing, job->name, false, labels, sizeof labels);
    if (!labels[0] || (lists_safetensors(job) && (!*quant || qn_hub_can_quantize(quant)))) {
        return true;
    }
    return qn_hub_fail(job->error, QUERN_ERROR_IO, "the repo has no %s GGUF. Name one of these after a colon: %s",
                       *quant ? quant : QN_HUB_DEFAULT_QUANT, labels);
}

static bool fetch_lone_gguf(fetcher *job, const char *lone, char gguf[QN_HUB_FILE_SIZE]) {
    qn_hub_notice(job->options, "%s has no %s GGUF, so its only model is used: %s", job->name->repo,
                  QN_HUB_DEFAULT_QUANT, lone);
    return qn_hub_format(gguf, QN_HUB_FILE_SIZE, job->error, "%s", lone) && fetch_gguf(job, gguf) &&
           qn_hub_cache_mark_absent(job->cache, job->remote.commit, QN_HUB_DEFAULT_GGUF, job->error);
}

static bool fetch_model(fetcher *job, char gguf[QN_HUB_FILE_SIZE]) {
    bool may_be_gguf = job->purpose != QN_HUB_TO_CONFIRM;
    if (may_be_gguf && (!qn_hub_remote_list(&job->remote, job->error) || !choose_gguf(job, gguf))) {
        return false;
    }
    if (gguf[0]) {
        return fetch_gguf(job, gguf);
    }
    const char *lone = qn_hub_gguf_lone_model(&job->remote.listing, job->name);
    if (lone && !lists_safetensors(job)) {
        return fetch_lone_gguf(job, lone, gguf);
    }

    qn_hub_file config;
    if (!refuse_other_quants(job) || !describe(job, QN_HUB_CONFIG, &config)) {
        return false;
    }
    bool is_unlisted = may_be_gguf && !job->remote.has_listing;
    bool may_hide_gguf = config.size < 0 || job->name->quant[0] || qn_hub_ends_with(job->name->repo, "GGUF");
    if (is_unlisted && may_hide_gguf && !guess_gguf(job, gguf)) {
        return false;
    }

    if (gguf[0]) {
        return fetch_gguf(job, gguf);
    }
    if (config.size >= 0) {
        return fetch_folder(job, &config);
    }
    if (is_unlisted) {
        return qn_hub_fail(job->error, QUERN_ERROR_IO,
                           "not found on the hub. Check the spelling. If it is a GGUF repo, the server lists no files, "
                           "so name one: %s:FILE.gguf",
                           job->name->repo);
    }
    return qn_hub_fail(job->error, QUERN_ERROR_IO, "the repo has neither a GGUF file nor %s", config.name);
}

bool qn_hub_fetch(const qn_hub_cache *cache, const qn_hub_name *name, const qn_hub_options *options,
                  qn_hub_purpose purpose, qn_hub_found *found, quern_error *error) {
    fetcher job = {.cache = cache, .name = name, .options = options, .purpose = purpose, .error = error};
    job.remote = (qn_hub_remote){.name = name, .http = qn_hub_http_open(options, purpose == QN_HUB_TO_CONFIRM, error)};
    *found = (qn_hub_found){.state = QN_HUB_COMPLETE};

    qn_hub_download_sweep(cache); // before the free disk is counted

    // The ref moves last, so that an update that fails leaves the old revision in use.
    bool succeeded = job.remote.http && fetch_model(&job, found->gguf) &&
                     qn_hub_cache_write_ref(cache, name->revision, job.remote.commit, error);
    memcpy(found->commit, job.remote.commit, sizeof job.remote.commit);
    qn_hub_download_sweep(cache);

    qn_hub_http_close(job.remote.http);
    qn_hub_files_free(&job.remote.listing);
    qn_hub_files_free(&job.weights);
    return succeeded;
}
