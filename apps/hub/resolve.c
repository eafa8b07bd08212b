// From a MODEL argument to a local path: an existing path, else the cache, else the hub.
#include "hub/hub.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "hub/lookup.h"
#include "hub/network/fetch.h"
#include "hub/settings.h"

#ifndef QN_HUB_NETWORK
bool qn_hub_fetch(const qn_hub_cache *cache, const qn_hub_name *name, const qn_hub_options *options,
                  qn_hub_purpose purpose, qn_hub_found *found, quern_error *error) {
    (void)cache;
    (void)name;
    (void)options;
    (void)purpose;
    (void)found;
    return qn_hub_fail(error, QUERN_ERROR_UNSUPPORTED, "this program was built with QUERN_HUB=OFF and cannot download");
}
#endif

static bool is_offline(const qn_hub_options *options) {
    return options->offline || qn_hub_is_offline();
}

static bool describe(const qn_hub_cache *cache, const qn_hub_name *name, const qn_hub_found *found, qn_hub_model *model,
                     quern_error *error) {
    const char *choice = name->file[0] ? name->file : name->quant;
    if (!found->gguf[0]) {
        qn_hub_format(model->quant, sizeof model->quant, NULL, "%s", name->quant);
        qn_hub_capitalize(model->quant);
    }
    return qn_hub_format(model->name, sizeof model->name, error, "%s%s%s", name->repo, *choice ? ":" : "", choice) &&
           qn_hub_snapshot_path(cache, found->commit, found->gguf[0] ? found->gguf : name->folder, model->path, error);
}

// Asks once for the optional files of a snapshot that another program fetched. The model runs whatever the answer.
static void confirm(const qn_hub_cache *cache, const qn_hub_name *name, const qn_hub_options *options,
                    const qn_hub_found *found) {
    qn_hub_name pinned = *name;
    memcpy(pinned.revision, found->commit, sizeof pinned.revision);

    qn_hub_found fetched;
    quern_error cause;
    if (!qn_hub_fetch(cache, &pinned, options, QN_HUB_TO_CONFIRM, &fetched, &cause)) {
        qn_hub_notice(options, "%s: using the cached files, without %s, which the repo may have (%s)", name->repo,
                      found->missing, cause.message);
    }
}

static bool find_or_fetch(const qn_hub_name *name, const qn_hub_options *options, qn_hub_model *model,
                          quern_error *error) {
    qn_hub_cache cache;
    qn_hub_found found;
    if (!qn_hub_cache_locate(&cache, name->repo, error) ||
        !qn_hub_lookup(&cache, name, options->text_only, &found, error)) {
        return false;
    }

    if (found.state == QN_HUB_UNCONFIRMED && !is_offline(options)) {
        confirm(&cache, name, options, &found);
    }
    if (found.state >= QN_HUB_UNCONFIRMED) {
        return describe(&cache, name, &found, model, error);
    }
    if (is_offline(options)) {
        return qn_hub_fail(error, QUERN_ERROR_IO,
                           "%s%s, and offline mode (--offline or HF_HUB_OFFLINE) forbids a download. "
                           "`quern list` shows what is cached",
                           found.state == QN_HUB_PARTIAL ? "its copy in the cache lacks " : "not in the cache",
                           found.state == QN_HUB_PARTIAL ? found.missing : "");
    }
    return qn_hub_fetch(&cache, name, options, QN_HUB_TO_RUN, &found, error) &&
           describe(&cache, name, &found, model, error);
}

// Takes PATH or PATH:QUANT if the path exists, and otherwise leaves the cause in errno.
static bool take_local_path(const char *argument, qn_hub_model *model) {
    struct stat status;
    const char *colon = strrchr(argument, ':');
    if (lstat(argument, &status) == 0) {
        return qn_hub_path(model->path, NULL, "%s", argument);
    }

    if (colon && qn_hub_can_quantize(colon + 1) &&
        qn_hub_path(model->path, NULL, "%.*s", (int)(colon - argument), argument) && lstat(model->path, &status) == 0) {
        qn_hub_format(model->quant, sizeof model->quant, NULL, "%s", colon + 1);
        qn_hub_capitalize(model->quant);
        return true;
    }
    return false;
}

static bool is_named_like_a_file(const qn_hub_name *name) {
    static const char *const extensions[] = {".gguf", ".safetensors", ".json", ".bin"};
    for (size_t i = 0; i < APP_COUNT(extensions); i++) {
        if (qn_hub_ends_with(name->repo, extensions[i])) {
            return true;
        }
    }
    return false;
}

// Whether "models/typo" may be a slip in a path: the folder "models" exists.
static bool starts_in_a_local_folder(const char *argument) {
    char folder[QN_HUB_PATH_SIZE];
    struct stat status;
    return qn_hub_path(folder, NULL, "%.*s", (int)strcspn(argument, "/"), argument) && stat(folder, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool resolve(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error) {
    if (take_local_path(argument, model)) {
        return true;
    }
    int cause = errno;

    qn_hub_name name;
    bool is_name = qn_hub_name_parse(argument, &name, error);
    if (qn_hub_is_url(argument)) {
        return is_name && find_or_fetch(&name, options, model, error);
    }
    bool is_absent = qn_hub_means_absence(cause) || cause == EACCES; // a hub name works from a folder that is closed
    if (!is_name || !is_absent || (is_named_like_a_file(&name) && !strchr(argument, ':'))) {
        return qn_hub_fail(error, QUERN_ERROR_IO,
                           "%s. A model is a GGUF file, a Hugging Face folder or a hub name such as org/repo:Q4_K_M",
                           cause == ENOENT ? "no such file or folder" : strerror(cause));
    }

    bool succeeded = find_or_fetch(&name, options, model, error);
    if (!succeeded && error->status == QUERN_ERROR_IO && starts_in_a_local_folder(argument)) {
        qn_hub_error_prefix(error, "no such file or folder, so it was taken for a hub name");
    }
    return succeeded;
}

bool qn_hub_resolve(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error) {
    *model = (qn_hub_model){0};
    if (!resolve(argument, options, model, error)) {
        qn_hub_error_prefix(error, *argument ? argument : "\"\"");
        return false;
    }
    return true;
}

static bool pull(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error) {
    qn_hub_name name;
    qn_hub_cache cache;
    if (!qn_hub_name_parse(argument, &name, error) || !qn_hub_cache_locate(&cache, name.repo, error)) {
        return false;
    }
    if (is_offline(options)) {
        return qn_hub_fail(error, QUERN_ERROR_IO, "offline mode (--offline or HF_HUB_OFFLINE) forbids a download");
    }

    qn_hub_found found;
    return qn_hub_fetch(&cache, &name, options, QN_HUB_TO_UPDATE, &found, error) &&
           describe(&cache, &name, &found, model, error);
}

bool qn_hub_pull(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error) {
    *model = (qn_hub_model){0};
    if (!pull(argument, options, model, error)) {
        qn_hub_error_prefix(error, argument);
        return false;
    }
    return true;
}
