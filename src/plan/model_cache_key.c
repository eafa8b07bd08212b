// Naming an entry of the model cache, and telling when it is stale.
#include "base/alloc.h"
#include "base/checked.h"
#include "base/hash.h"
#include "plan/model_cache.h"
#include "quant/encode.h"

enum {
    STEM_SIZE = 96,
    SAMPLE_BYTES = 256,
};

// Keeps what every file system and shell takes. The name is only for people: the hash tells entries apart.
static void make_plain(char *name) {
    for (char *at = name; *at; at++) {
        bool is_letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');
        bool is_plain = is_letter || (*at >= '0' && *at <= '9') || (at > name && (*at == '.' || *at == '-'));
        if (!is_plain) {
            *at = '_';
        }
    }
}

// The path's last part, but for a hub's snapshot, which is named for a commit: then the name of its repository's
// folder.
static const char *stem_of(char *path) {
    char *snapshots = strstr(path, "/snapshots/");
    if (snapshots && qn_path_name(path) == snapshots + strlen("/snapshots/") && strstr(path, "/models--")) {
        *snapshots = '\0';
    }
    return qn_path_name(path);
}

char *qn_model_cache_path(const qn_model_cache *cache, const qn_device_limits *device, quern_error *error) {
    char *model = qn_path_absolute(cache->model_path, error);
    if (!model) {
        return NULL;
    }
    const char *quant = cache->quant ? cache->quant : "";
    uint64_t hash = qn_hash_text(model, 0);
    hash = qn_hash_text(device->layout, qn_hash_text(device->name, qn_hash_text(quant, hash)));

    char name[256];
    qn_print(name, sizeof name, "%.*s%s%s-%s-%016llx.weights", STEM_SIZE, stem_of(model), *quant ? "-" : "", quant,
             device->name, (unsigned long long)hash);
    make_plain(name);
    qn_free(model);
    return qn_path_join(cache->folder, name, error);
}

// The sample is for where a file's times say nothing, as in an image whose files all have the same.
static bool hash_source(const qn_tensor *tensor, uint64_t *hash, quern_error *error) {
    qn_file_stamp stamp;
    uint8_t sample[SAMPLE_BYTES];
    size_t size = qn_min(tensor->bytes, sizeof sample);
    if (!qn_file_read_stamp(tensor->file, &stamp, error) ||
        !qn_tensor_read(tensor, (tensor->bytes - size) / 2, size, sample, error)) {
        return false;
    }
    *hash = qn_hash(sample, size, qn_hash(&stamp, sizeof stamp, *hash));
    return true;
}

bool qn_model_cache_key(const qn_cache_load *load, const qn_device_limits *device, qn_cache_key *key,
                        quern_error *error) {
    *key = (qn_cache_key){.layout_version = device->layout_version, .size = load->residents->cached_bytes};
    key->matrices = qn_hash_text(device->layout, 0);

    for (qn_value value = 0; value < load->graph->value_count; value++) {
        const qn_weight_info *weight = qn_cached_matrix(load->graph, load->residents, value);
        if (!weight) {
            continue;
        }
        for (uint32_t index = 0; qn_weight_tensor(weight, index); index++) {
            if (!hash_source(qn_weight_tensor(weight, index), &key->source, error)) {
                return false;
            }
        }

        const uint64_t facts[] = {weight->tensor->offset, weight->tensor->type,
                                  weight->first_row,      weight->run,
                                  weight->period,         weight->transposed_rows,
                                  weight->rows,           weight->columns,
                                  weight->type,           load->residents->homes[value].offset};
        key->matrices = qn_hash(facts, sizeof facts, qn_hash_text(weight->tensor->name, key->matrices));
        if (weight->type != qn_weight_source_type(weight)) {
            key->encoder_version = QN_ENCODER_VERSION;
        }
    }
    return true;
}
