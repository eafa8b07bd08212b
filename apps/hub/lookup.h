// Finds a model in the cache, with no network.
#ifndef QN_HUB_LOOKUP_H
#define QN_HUB_LOOKUP_H

#include "hub/cache.h"

// From worst to best.
typedef enum qn_hub_state {
    QN_HUB_ABSENT,
    QN_HUB_PARTIAL,     // files that it needs are missing
    QN_HUB_UNCONFIRMED, // it can run, but the repo may have optional files that were never asked for
    QN_HUB_COMPLETE,
} qn_hub_state;

// A model in a snapshot.
typedef struct qn_hub_found {
    qn_hub_state state;
    char commit[QN_HUB_FILE_SIZE];
    char gguf[QN_HUB_FILE_SIZE];    // its first part; "" for a safetensors folder
    char missing[QN_HUB_FILE_SIZE]; // a list of the files that keep it from being complete
    uint64_t size;
    int64_t modified;
} qn_hub_found;

// How much of the GGUF model that starts with `first` is among the `files` of a snapshot.
void qn_hub_examine_gguf(const qn_hub_files *files, const char *commit, const char *first, qn_hub_found *found);

// The same for the safetensors model in `folder` of the repo.
bool qn_hub_examine_folder(const qn_hub_cache *cache, const qn_hub_files *files, const char *commit, const char *folder,
                           bool text_only, qn_hub_found *found, quern_error *error);

// Whether the library can quantize to this type while loading.
bool qn_hub_can_quantize(const char *quant);

// The best that the cache has of `name`.
bool qn_hub_lookup(const qn_hub_cache *cache, const qn_hub_name *name, bool text_only, qn_hub_found *found,
                   quern_error *error);

#endif
