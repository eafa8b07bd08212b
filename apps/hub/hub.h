// Models by name: turns a MODEL argument into a local path, and keeps models in the standard Hugging Face cache.
//
// Nothing here prints. The environment is read at each call: HF_HUB_CACHE, HF_HOME, HF_TOKEN, HF_ENDPOINT and so on.
// The library `quern_hub` is built with QUERN_HUB=OFF too: paths and cached models work, and a download is refused.
#ifndef QN_HUB_H
#define QN_HUB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "quern.h"

enum {
    QN_HUB_PATH_SIZE = 4096,
    QN_HUB_NAME_SIZE = 512,
    QN_HUB_QUANT_SIZE = 64,
};

// The progress of one file. Only large files report it.
typedef struct qn_hub_progress {
    const char *file; // its name in the repo: valid UTF-8 with no control characters
    uint64_t done;    // bytes, `resumed` included. It falls back if the download has to start over
    uint64_t total;
    uint64_t resumed; // bytes that were on disk already, to be left out of a rate
    bool finished;    // the last report for this file: it is verified and in place
} qn_hub_progress;

// All zeros is valid. Callbacks run on the calling thread and may be NULL.
typedef struct qn_hub_options {
    bool offline;   // never use the network, as with HF_HUB_OFFLINE=1
    bool text_only; // only the tokenizer and chat template are wanted: a safetensors repo's weights are left out
    void (*progress)(void *context, const qn_hub_progress *progress); // at most ten times a second
    void (*notice)(void *context, const char *line);                  // a retry, a wait for a lock; no newline
    void *context;
} qn_hub_options;

typedef struct qn_hub_model {
    char path[QN_HUB_PATH_SIZE];   // a file or a folder, for the library to load
    char quant[QN_HUB_QUANT_SIZE]; // the type to quantize to while loading, in capitals, or ""
    char name[QN_HUB_NAME_SIZE];   // `org/repo` or `org/repo:QUANT`; "" for a local path
} qn_hub_model;

// `argument` is an existing path, `org/repo[:QUANT]` or a hub URL. Downloads the model unless all of it is cached.
bool qn_hub_resolve(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error);

// `argument` is `org/repo[:QUANT]` or a hub URL. Asks the hub for the newest revision and downloads what is not cached.
bool qn_hub_pull(const char *argument, const qn_hub_options *options, qn_hub_model *model, quern_error *error);

typedef struct qn_hub_entry {
    char name[QN_HUB_NAME_SIZE]; // as qn_hub_resolve and qn_hub_remove take it
    const char *format;          // "gguf", "safetensors" or "unknown"
    uint64_t size;               // bytes on disk
    int64_t modified;            // seconds since 1970
    bool complete;               // false if files are missing, as after an interrupted download
} qn_hub_entry;

// The cached models, sorted by name. The caller frees `*entries` with free().
bool qn_hub_list(qn_hub_entry **entries, size_t *count, quern_error *error);

// Deletes `org/repo` from the cache, or only the files of `org/repo:QUANT`. `*freed` is in bytes.
bool qn_hub_remove(const char *argument, uint64_t *freed, quern_error *error);

// The folder of the cache, which need not exist.
bool qn_hub_cache_folder(char path[QN_HUB_PATH_SIZE], quern_error *error);

// The same for Quern's own folder `name`, beside the hub's usual one.
bool qn_hub_own_folder(char path[QN_HUB_PATH_SIZE], const char *name, quern_error *error);

#endif
