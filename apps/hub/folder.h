// The files that make up a Hugging Face folder with safetensors weights.
#ifndef QN_HUB_FOLDER_H
#define QN_HUB_FOLDER_H

#include "hub/support.h"

#define QN_HUB_CONFIG "config.json"
#define QN_HUB_WEIGHTS "model.safetensors"
#define QN_HUB_SHARD_INDEX "model.safetensors.index.json"

typedef struct qn_hub_text_file {
    const char *name;
    bool required;
} qn_hub_text_file;

// All that the library reads beside the weights, config.json first. A NULL name ends it.
extern const qn_hub_text_file qn_hub_text_files[];

// Adds the shards that the index at `path` names, each once, with `folder` before their names.
bool qn_hub_read_shard_index(const char *path, const char *folder, qn_hub_files *shards, quern_error *error);

#endif
