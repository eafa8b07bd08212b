// The files that make up a Hugging Face folder with safetensors weights.
#ifndef QN_HUB_FOLDER_H
#define QN_HUB_FOLDER_H

#include "hub/support.h"

#define QN_HUB_CONFIG "config.json"
#define QN_HUB_WEIGHTS "model.safetensors"
#define QN_HUB_SHARD_INDEX "model.safetensors.index.json"
#define QN_HUB_TOKENIZER_CONFIG "tokenizer_config.json"

typedef enum qn_hub_need {
    QN_HUB_REQUIRED,
    QN_HUB_OPTIONAL, // a repo may lack it, but where it has it the model behaves differently without
    QN_HUB_TEMPLATE, // the same, unless tokenizer_config.json holds a chat template
    QN_HUB_SPARE,    // so seldom needed that its absence from the cache is no reason to ask the hub
} qn_hub_need;

typedef struct qn_hub_text_file {
    const char *name;
    qn_hub_need need;
} qn_hub_text_file;

// All that the library reads beside the weights, config.json first. A NULL name ends it.
extern const qn_hub_text_file qn_hub_text_files[];

// Whether the tokenizer_config.json at `path` holds a chat template.
bool qn_hub_has_inline_template(const char *path);

// Adds the shards that the index at `path` names, each once, with `folder` before their names.
bool qn_hub_read_shard_index(const char *path, const char *folder, qn_hub_files *shards, quern_error *error);

#endif
