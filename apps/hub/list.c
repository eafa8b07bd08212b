// Lists the models in the cache, whoever fetched them.
#include "hub/hub.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hub/gguf_name.h"
#include "hub/lookup.h"

typedef struct listing {
    qn_hub_entry *entries;
    size_t count;
    size_t repo_start; // the first entry of the repo being read
    char repo[QN_HUB_FILE_SIZE];
    qn_hub_cache cache;
} listing;

// The entry of this name, or a new one that is not complete.
static qn_hub_entry *entry_named(listing *list, const char *name, quern_error *error) {
    for (size_t i = list->repo_start; i < list->count; i++) {
        if (strcmp(list->entries[i].name, name) == 0) {
            return &list->entries[i];
        }
    }

    qn_hub_entry *entries = realloc(list->entries, (list->count + 1) * sizeof *entries);
    if (!entries) {
        qn_hub_error_set(error, QUERN_ERROR_MEMORY, "out of memory for the list of models");
        return NULL;
    }
    list->entries = entries;
    qn_hub_entry *entry = &entries[list->count++];
    *entry = (qn_hub_entry){0};
    qn_hub_format(entry->name, sizeof entry->name, NULL, "%s", name);
    return entry;
}

// Of the snapshots that hold one model, the first that holds all of it is listed.
static bool add(listing *list, const char *label, const qn_hub_found *found, quern_error *error) {
    char name[QN_HUB_NAME_SIZE];
    qn_hub_format(name, sizeof name, NULL, "%s%s%s", list->repo, *label ? ":" : "", label);
    qn_hub_entry *entry = entry_named(list, name, error);
    if (!entry) {
        return false;
    }

    bool complete = found->state >= QN_HUB_UNCONFIRMED;
    if (entry->format && (entry->complete || !complete)) {
        return true;
    }
    entry->format = found->gguf[0] ? "gguf" : "safetensors";
    entry->size = found->size;
    entry->modified = found->modified;
    entry->complete = complete;
    return true;
}

static bool add_snapshot(listing *list, const char *commit, quern_error *error) {
    qn_hub_files files = {0};
    qn_hub_found found;
    bool succeeded = qn_hub_cache_files(&list->cache, commit, &files, error);

    for (size_t i = 0; succeeded && i < files.count; i++) {
        if (qn_hub_gguf_is_model(files.items[i].name)) {
            char label[QN_HUB_FILE_SIZE];
            qn_hub_gguf_label(&files, files.items[i].name, label);
            qn_hub_examine_gguf(&files, commit, files.items[i].name, &found);
            succeeded = add(list, label, &found, error);
        }
    }

    succeeded = succeeded && qn_hub_examine_folder(&list->cache, &files, commit, "", false, &found, error) &&
                (found.state == QN_HUB_ABSENT || add(list, "", &found, error));
    qn_hub_files_free(&files);
    return succeeded;
}

// An interrupted download is in no snapshot yet. If the repo has nothing else to show, its room is listed all the same.
static bool add_leftovers(listing *list, const qn_hub_file *folder, quern_error *error) {
    uint64_t bytes = 0;
    if (!qn_hub_cache_blob_bytes(&list->cache, &bytes, error)) {
        return false;
    }

    if (list->count == list->repo_start && bytes > 0) {
        qn_hub_entry *entry = entry_named(list, list->repo, error);
        if (!entry) {
            return false;
        }
        entry->format = "unknown";
        entry->modified = folder->modified;
    }
    if (list->count == list->repo_start + 1) {
        qn_hub_entry *entry = &list->entries[list->repo_start];
        entry->size = entry->complete || entry->size > bytes ? entry->size : bytes;
    }
    return true;
}

// "models--org--repo" gives "org/repo".
static bool repo_of_folder(const char *folder, char repo[QN_HUB_FILE_SIZE]) {
    const char *org = qn_hub_starts_with(folder, QN_HUB_REPO_PREFIX) ? folder + strlen(QN_HUB_REPO_PREFIX) : "";
    const char *separator = strstr(org, "--");
    return separator &&
           qn_hub_format(repo, QN_HUB_FILE_SIZE, NULL, "%.*s/%s", (int)(separator - org), org, separator + 2) &&
           qn_hub_is_repo(repo);
}

static bool add_repo(listing *list, const qn_hub_file *folder, quern_error *error) {
    qn_hub_files preferred = {0};
    qn_hub_files all = {0};
    list->repo_start = list->count;
    bool succeeded = qn_hub_cache_locate(&list->cache, list->repo, error) &&
                     qn_hub_cache_commits_for(&list->cache, QN_HUB_MAIN, &preferred, error) &&
                     qn_hub_cache_commits(&list->cache, &all, error);

    for (size_t i = 0; succeeded && i < preferred.count; i++) {
        succeeded = add_snapshot(list, preferred.items[i].name, error);
    }
    for (size_t i = 0; succeeded && i < all.count; i++) {
        succeeded = qn_hub_files_find(&preferred, all.items[i].name) || add_snapshot(list, all.items[i].name, error);
    }
    qn_hub_files_free(&preferred);
    qn_hub_files_free(&all);
    return succeeded && add_leftovers(list, folder, error);
}

static int compare_entries(const void *left, const void *right) {
    return strcasecmp(((const qn_hub_entry *)left)->name, ((const qn_hub_entry *)right)->name);
}

bool qn_hub_list(qn_hub_entry **entries, size_t *count, quern_error *error) {
    char root[QN_HUB_PATH_SIZE];
    listing list = {0};
    qn_hub_files folders = {0};
    bool succeeded = qn_hub_cache_folder(root, error) && qn_hub_read_folder(root, &folders, error);

    for (size_t i = 0; succeeded && i < folders.count; i++) {
        if (repo_of_folder(folders.items[i].name, list.repo)) {
            succeeded = add_repo(&list, &folders.items[i], error);
        }
    }
    qn_hub_files_free(&folders);

    if (!succeeded) {
        free(list.entries);
    } else if (list.count > 1) {
        qsort(list.entries, list.count, sizeof *list.entries, compare_entries);
    }
    *entries = succeeded ? list.entries : NULL;
    *count = succeeded ? list.count : 0;
    return succeeded;
}
