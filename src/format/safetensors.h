// safetensors files, alone or as the shards that an index names.
#ifndef QN_FORMAT_SAFETENSORS_H
#define QN_FORMAT_SAFETENSORS_H

#include "base/json.h"
#include "format/tensor_list.h"

enum {
    QN_SAFETENSORS_MAX_HEADER_BYTES = 100000000 // the format's own limit
};

// Each of these fills an empty `list` and finishes it. Dimensions past the fourth are folded into the fourth.
bool qn_safetensors_read_file(const char *folder, const char *name, qn_tensor_list *list, quern_error *error);

// `index` is the content of the folder's model.safetensors.index.json.
bool qn_safetensors_read_shards(const char *folder, const json_object *index, qn_tensor_list *list, quern_error *error);

bool qn_safetensors_index_names(const json_object *index, const char *shard);

#endif
