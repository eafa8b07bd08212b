// Thresholds of streaming. docs/placement.md describes their files.
#include "engine/setup/thresholds.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/new_file.h"
#include "engine/setup/notices.h"
#include "graph/graph.h"

enum {
    DEFAULT_ROWS = 32,
    FILE_VERSION = 1,
    MOST_FILE_BYTES = 65536,
};

static const char *const keys[QN_WEIGHT_KINDS] = {
    [QN_WEIGHTS_DENSE] = "dense_rows", [QN_WEIGHTS_EXPERTS] = "expert_rows"};

uint32_t qn_default_threshold(const qn_model_summary *summary, qn_weight_kind kind) {
    if (kind == QN_WEIGHTS_DENSE) {
        return DEFAULT_ROWS;
    }
    return (uint32_t)qn_divide_up((uint64_t)DEFAULT_ROWS * summary->experts, qn_max(summary->chosen_experts, 1));
}

// A break-even depends on the matrices' shapes and types and on both processors, but not on the weights' values. So a
// model keeps its file when it is moved, and shares it with its fine-tunes.
static char *path_of(const qn_setup *setup, const qn_model_summary *summary, uint32_t device, quern_error *error) {
    const qn_device_limits *host = &setup->device_limits[setup->host];
    const uint32_t counts[] = {host->threads, summary->chosen_experts};
    uint64_t hash = qn_hash_text(setup->device_limits[device].description, qn_hash(counts, sizeof counts, 0));
    hash = qn_hash_text(host->kernels, qn_hash_text(host->description, hash));
    for (qn_value value = 0; value < setup->graph->value_count; value++) {
        const qn_weight_info *weight = setup->graph->values[value].weight;
        if (weight && weight->is_matrix) {
            const uint32_t shape[] = {weight->type, weight->rows, weight->columns};
            hash = qn_hash(shape, sizeof shape, hash);
        }
    }

    char name[128];
    qn_print(name, sizeof name, "%s-%s-%016llx.json", summary->family, setup->device_limits[device].name,
             (unsigned long long)hash);
    return qn_path_join(setup->settings.options.tuning_dir, name, error);
}

// Changes nothing if it fails, or if there is no such file.
static bool read_file(const char *path, qn_threshold *thresholds, quern_error *error) {
    if (qn_path_kind_of(path) == QN_PATH_MISSING) {
        return true;
    }
    qn_bytes text = {0};
    json_object *root = qn_file_read_whole(path, MOST_FILE_BYTES, &text, error)
                            ? qn_json_parse_object(text.data, text.size, 0, error)
                            : NULL;
    uint32_t version = 0;
    bool read =
        root && qn_json_get_u32(root, "version", &version, error) &&
        (version == FILE_VERSION ||
         qn_fail(error, QUERN_ERROR_FORMAT, "it has version %u, and this Quern reads %d", version, FILE_VERSION));

    uint32_t rows[QN_WEIGHT_KINDS] = {0};
    for (uint32_t kind = 0; kind < QN_WEIGHT_KINDS; kind++) {
        read = read && qn_json_get_u32(root, keys[kind], &rows[kind], error);
    }
    for (uint32_t kind = 0; kind < QN_WEIGHT_KINDS && read; kind++) {
        if (qn_json_member(root, keys[kind])) {
            thresholds[kind] = (qn_threshold){rows[kind], QN_THRESHOLD_MEASURED};
        }
    }
    json_object_put(root);
    qn_bytes_release(&text);
    return read;
}

static bool choose_for(qn_setup *setup, const qn_model_summary *summary, uint32_t device, quern_error *error) {
    qn_threshold *thresholds = setup->thresholds[device];
    uint32_t wish = setup->wishes.offload_rows[device];
    bool takes_streams = qn_device_takes_streams(setup->devices[device], setup->devices[setup->host]);
    for (qn_weight_kind kind = 0; kind < QN_WEIGHT_KINDS; kind++) {
        thresholds[kind] = !takes_streams ? (qn_threshold){0, QN_THRESHOLD_UNABLE}
                           : wish > 0     ? (qn_threshold){wish == QN_NEVER_STREAM ? 0 : wish, QN_THRESHOLD_GIVEN}
                                          : (qn_threshold){qn_default_threshold(summary, kind), QN_THRESHOLD_DEFAULT};
    }
    if (!takes_streams && wish > 0 && wish != QN_NEVER_STREAM) {
        return qn_setup_fall_back(setup, QUERN_ERROR_UNSUPPORTED, error,
                                  "ignoring --offload-min-batch: %s cannot read weights as %s stores them",
                                  setup->device_limits[device].name, setup->device_limits[setup->host].name);
    }
    if (!takes_streams || wish > 0 || !setup->settings.options.tuning_dir) {
        return true;
    }

    quern_error cause;
    char *path = path_of(setup, summary, device, error);
    if (path && !read_file(path, thresholds, &cause)) {
        qn_settings_log(&setup->settings, QUERN_LOG_WARNING, "%s is not used: %s. `quern tune` writes it anew", path,
                        cause.message);
    }
    bool chosen = path != NULL;
    qn_free(path);
    return chosen;
}

// Lower is better: by dense weights, then by experts. Never is the worst.
static uint64_t rank_of(const qn_threshold *thresholds) {
    return (uint64_t)(thresholds[QN_WEIGHTS_DENSE].rows - 1) << 32 | (thresholds[QN_WEIGHTS_EXPERTS].rows - 1);
}

bool qn_thresholds_choose(qn_setup *setup, const qn_model_summary *summary, quern_error *error) {
    uint32_t best = setup->accelerators[0];
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        uint32_t device = setup->accelerators[i];
        if (!choose_for(setup, summary, device, error)) {
            return false;
        }
        best = rank_of(setup->thresholds[device]) < rank_of(setup->thresholds[best]) ? device : best;
    }

    setup->offload.device = best;
    for (qn_weight_kind kind = 0; kind < QN_WEIGHT_KINDS; kind++) {
        setup->offload.rows[kind] = setup->thresholds[best][kind].rows;
    }
    return true;
}

static bool write_file(const char *path, const qn_threshold *thresholds, quern_error *error) {
    qn_bytes text = {0};
    bool written = qn_bytes_print(&text, error, "{\"version\": %d", FILE_VERSION);
    for (uint32_t kind = 0; kind < QN_WEIGHT_KINDS && written; kind++) {
        written = thresholds[kind].origin != QN_THRESHOLD_MEASURED ||
                  qn_bytes_print(&text, error, ", \"%s\": %u", keys[kind], thresholds[kind].rows);
    }

    qn_new_file *file = written && qn_bytes_print(&text, error, "}\n") ? qn_new_file_create(path, error) : NULL;
    written =
        file && qn_new_file_write(file, 0, text.data, text.size, error) && qn_new_file_commit(file, text.size, error);
    qn_new_file_close(file);
    qn_bytes_release(&text);
    return written;
}

char *qn_thresholds_store(const qn_setup *setup, const qn_model_summary *summary, uint32_t device,
                          const qn_threshold thresholds[QN_WEIGHT_KINDS], quern_error *error) {
    char *path = path_of(setup, summary, device, error);
    if (!path) {
        return NULL;
    }

    // An earlier file that cannot be read is simply replaced.
    qn_threshold merged[QN_WEIGHT_KINDS] = {0};
    read_file(path, merged, &(quern_error){0});
    for (uint32_t kind = 0; kind < QN_WEIGHT_KINDS; kind++) {
        merged[kind] = thresholds[kind].origin == QN_THRESHOLD_MEASURED ? thresholds[kind] : merged[kind];
    }
    if (!write_file(path, merged, error)) {
        qn_free(path);
        return NULL;
    }
    return path;
}
