// Decides which cached snapshot holds a model, and whether it holds all of it.
#include "hub/lookup.h"

#include <string.h>
#include <strings.h>

#include "hub/folder.h"
#include "hub/gguf_name.h"

static void start(qn_hub_found *found, const char *commit) {
    *found = (qn_hub_found){.state = QN_HUB_COMPLETE};
    qn_hub_format(found->commit, sizeof found->commit, NULL, "%s", commit);
}

// Counts the file if it is there.
static bool take(qn_hub_found *found, const qn_hub_files *files, const char *name) {
    const qn_hub_file *file = qn_hub_files_find(files, name);
    if (file) {
        found->size += (uint64_t)file->size;
        found->modified = file->modified > found->modified ? file->modified : found->modified;
    }
    return file != NULL;
}

static void lack(qn_hub_found *found, const char *name, qn_hub_state state) {
    if (state < found->state) {
        found->state = state;
        found->missing[0] = '\0';
    }
    if (state == found->state) {
        qn_hub_join(found->missing, sizeof found->missing, qn_hub_base_name(name));
    }
}

static void require(qn_hub_found *found, const qn_hub_files *files, const char *name) {
    if (!take(found, files, name)) {
        lack(found, name, QN_HUB_PARTIAL);
    }
}

void qn_hub_examine_gguf(const qn_hub_files *files, const char *commit, const char *first, qn_hub_found *found) {
    start(found, commit);
    qn_hub_gguf_part(first, 1, found->gguf);
    for (size_t number = 1; number <= qn_hub_gguf_part_count(first); number++) {
        char part[QN_HUB_FILE_SIZE];
        qn_hub_gguf_part(first, number, part);
        require(found, files, part);
    }
}

// A damaged index leaves the weights missing, to be fetched again. One that cannot be read is a failure, or an older
// snapshot would take this one's place.
static bool require_weights(const qn_hub_cache *cache, const qn_hub_files *files, const char *folder,
                            qn_hub_found *found, quern_error *error) {
    char name[2 * QN_HUB_FILE_SIZE];
    qn_hub_format(name, sizeof name, NULL, "%s%s", folder, QN_HUB_WEIGHTS);
    if (take(found, files, name)) {
        return true;
    }

    char path[QN_HUB_PATH_SIZE];
    qn_hub_files shards = {0};
    quern_error cause = {0};
    qn_hub_format(name, sizeof name, NULL, "%s%s", folder, QN_HUB_SHARD_INDEX);
    if (take(found, files, name) && qn_hub_snapshot_path(cache, found->commit, name, path, &cause) &&
        qn_hub_read_shard_index(path, folder, &shards, &cause)) {
        for (size_t i = 0; i < shards.count; i++) {
            require(found, files, shards.items[i].name);
        }
    } else {
        lack(found, "the weights", QN_HUB_PARTIAL);
    }
    qn_hub_files_free(&shards);
    return (cause.status != QUERN_ERROR_IO && cause.status != QUERN_ERROR_MEMORY) ||
           qn_hub_fail(error, cause.status, "%s", cause.message);
}

static bool would_be_missed(const qn_hub_cache *cache, const char *commit, const char *folder, qn_hub_need need) {
    if (need != QN_HUB_TEMPLATE) {
        return need != QN_HUB_SPARE;
    }

    char name[2 * QN_HUB_FILE_SIZE];
    char path[QN_HUB_PATH_SIZE];
    qn_hub_format(name, sizeof name, NULL, "%s%s", folder, QN_HUB_TOKENIZER_CONFIG);
    return !qn_hub_snapshot_path(cache, commit, name, path, NULL) || !qn_hub_has_inline_template(path);
}

bool qn_hub_examine_folder(const qn_hub_cache *cache, const qn_hub_files *files, const char *commit, const char *folder,
                           bool text_only, qn_hub_found *found, quern_error *error) {
    start(found, commit);
    for (const qn_hub_text_file *text = qn_hub_text_files; text->name; text++) {
        char name[2 * QN_HUB_FILE_SIZE];
        qn_hub_format(name, sizeof name, NULL, "%s%s", folder, text->name);
        if (text->need == QN_HUB_REQUIRED) {
            require(found, files, name);
        } else if (!take(found, files, name) && would_be_missed(cache, commit, folder, text->need) &&
                   !qn_hub_cache_is_known_absent(cache, commit, name)) {
            lack(found, name, QN_HUB_UNCONFIRMED);
        }
    }
    if (!text_only && !require_weights(cache, files, folder, found, error)) {
        return false;
    }
    if (found->size == 0) {
        found->state = QN_HUB_ABSENT;
    }
    return true;
}

bool qn_hub_can_quantize(const char *quant) {
    for (size_t i = 0; quern_quant_name(i); i++) {
        if (strcasecmp(quant, quern_quant_name(i)) == 0) {
            return true;
        }
    }
    return false;
}

// Of two in the same state a GGUF wins, and otherwise the one found first.
static void keep_better(qn_hub_found *best, const qn_hub_found *other) {
    if (other->state > best->state || (other->state == best->state && other->gguf[0] && !best->gguf[0])) {
        *best = *other;
    }
}

static bool search_snapshot(const qn_hub_cache *cache, const qn_hub_name *name, const char *commit,
                            const qn_hub_files *files, bool text_only, qn_hub_found *best, quern_error *error) {
    qn_hub_found found;
    const char *gguf = NULL;
    size_t count = qn_hub_gguf_choose(files, name, &gguf);
    bool lacks_default = false;
    if (count == 0 && !qn_hub_cache_read_absence(cache, commit, QN_HUB_DEFAULT_GGUF, &lacks_default, error)) {
        return false;
    }
    if (lacks_default) {
        gguf = qn_hub_gguf_lone_model(files, name);
    }
    if (gguf && count <= 1) {
        qn_hub_examine_gguf(files, commit, gguf, &found);
        keep_better(best, &found);
    }
    if (!name->file[0] && (!name->quant[0] || qn_hub_can_quantize(name->quant))) {
        if (!qn_hub_examine_folder(cache, files, commit, name->folder, text_only, &found, error)) {
            return false;
        }
        keep_better(best, &found);
    }
    return true;
}

bool qn_hub_lookup(const qn_hub_cache *cache, const qn_hub_name *name, bool text_only, qn_hub_found *found,
                   quern_error *error) {
    *found = (qn_hub_found){.state = QN_HUB_ABSENT};
    qn_hub_files commits = {0};
    bool succeeded = qn_hub_cache_commits_for(cache, name->revision, &commits, error);

    for (size_t i = 0; succeeded && found->state < QN_HUB_UNCONFIRMED && i < commits.count; i++) {
        qn_hub_files files = {0};
        succeeded = qn_hub_cache_files(cache, commits.items[i].name, &files, error) &&
                    search_snapshot(cache, name, commits.items[i].name, &files, text_only, found, error);
        qn_hub_files_free(&files);
    }
    qn_hub_files_free(&commits);
    return succeeded;
}
