// Describes a placement.
#include "engine/setup/placement_report.h"

#include <string.h>

#include "base/alloc.h"
#include "plan/draft.h"

enum {
    MOST_PARTS = 16 // kinds of block in one model
};

// What the layers' blocks of one name, or their experts, have on one device.
typedef struct part {
    const char *name;
    bool *layers; // NULL outside the layers
} part;

typedef struct holding {
    part parts[MOST_PARTS];
    uint32_t count;
    bool *room; // [MOST_PARTS][layers]
    uint32_t layers;
} holding;

static void add_part(holding *h, const char *block_name, bool is_experts) {
    int32_t layer = qn_layer_in_name(block_name);
    const char *name = is_experts ? "experts" : layer == QN_OUTSIDE_LAYERS ? block_name : strrchr(block_name, '.') + 1;
    uint32_t index = 0;
    while (index < h->count && strcmp(h->parts[index].name, name) != 0) {
        index++;
    }
    if (index == h->count && index < MOST_PARTS) {
        h->parts[h->count++] = (part){name, layer == QN_OUTSIDE_LAYERS ? NULL : h->room + (size_t)index * h->layers};
    }
    if (index < h->count && h->parts[index].layers && (uint32_t)layer < h->layers) {
        h->parts[index].layers[layer] = true;
    }
}

// Such as " 0-3,7".
static bool print_ranges(const bool *layers, uint32_t count, qn_bytes *text, quern_error *error) {
    bool printed = true;
    const char *separator = " ";
    for (uint32_t first = 0, end = 0; printed && first < count; first = ++end) {
        while (end < count && layers[end]) {
            end++;
        }
        if (end > first) {
            printed = qn_bytes_print(text, error, "%s%u", separator, first) &&
                      (end == first + 1 || qn_bytes_print(text, error, "-%u", end - 1));
            separator = ",";
        }
    }
    return printed;
}

static bool falls_back(const qn_setup *setup, uint32_t block) {
    for (uint32_t i = 0; qn_runner_fallback(setup->runner, i); i++) {
        if (qn_runner_fallback(setup->runner, i)->block == block) {
            return true;
        }
    }
    return false;
}

static bool describe_holding(const qn_setup *setup, uint32_t device, uint32_t layers, qn_bytes *text,
                             quern_error *error) {
    const qn_graph *graph = setup->graph;
    holding h = {.room = qn_alloc(MOST_PARTS, layers, error), .layers = layers};
    for (const qn_node *node = graph->nodes; h.room && node < graph->nodes + graph->node_count; node++) {
        if (qn_node_matrix(graph->values, node) != QN_NO_VALUE &&
            device == (falls_back(setup, node->block) ? setup->host : qn_setup_device_of(setup, node))) {
            add_part(&h, graph->block_names[node->block], node->op == QN_OP_EXPERT_MATMUL);
        }
    }

    bool printed = h.room && qn_bytes_print(text, error, "%s holds%s", setup->device_limits[device].name,
                                            h.count > 0 ? "" : " nothing");
    for (uint32_t i = 0; printed && i < h.count; i++) {
        printed = qn_bytes_print(text, error, "%s %s", i > 0 ? ";" : "", h.parts[i].name) &&
                  (!h.parts[i].layers || print_ranges(h.parts[i].layers, layers, text, error));
    }
    qn_free(h.room);
    return printed && qn_bytes_print(text, error, "\n");
}

static bool describe_room(const qn_setup *setup, uint32_t device, qn_bytes *text, quern_error *error) {
    bool is_capped = setup->usable[device] == setup->wishes.memory_caps[device];
    return qn_bytes_print(text, error, "  It may take %s, %s%s.\n", qn_byte_size(setup->usable[device]).text,
                          is_capped ? "by --device-memory" : "which leaves some for the desktop",
                          setup->placement.is_short[device] ? ", and has no room for more" : "");
}

static bool describe_threshold(const qn_setup *setup, uint32_t device, qn_weight_kind kind, qn_bytes *text,
                               quern_error *error) {
    static const char *const origins[] = {
        [QN_THRESHOLD_DEFAULT] = "the default",
        [QN_THRESHOLD_MEASURED] = "measured by `quern tune`",
        [QN_THRESHOLD_GIVEN] = "by --offload-min-batch",
        [QN_THRESHOLD_UNABLE] = "it cannot read the host's layout",
        [QN_THRESHOLD_NO_ROOM] = "it has no room for that",
    };
    qn_threshold threshold = setup->thresholds[device][kind];
    if (threshold.rows == 0) {
        return qn_bytes_print(text, error, "  It never streams %s (%s).\n", qn_weight_kind_name(kind),
                              origins[threshold.origin]);
    }

    const char *why_not = ", but none that it can run is in RAM";
    if (device != setup->offload.device) {
        why_not = ", but another device takes them";
    } else if (qn_runner_most_streamed(setup->runner, kind) > 0) {
        why_not = "";
    } else if (setup->placement.host_multiplies[kind] && threshold.rows > setup->limits.rows[QN_AXIS_TOKENS]) {
        why_not = ", but no step is that long";
    }
    return qn_bytes_print(text, error, "  Its offload threshold for %s is %s rows (%s)%s.\n", qn_weight_kind_name(kind),
                          qn_grouped(threshold.rows).text, origins[threshold.origin], why_not);
}

bool qn_placement_describe(const qn_setup *setup, const qn_model_summary *summary, qn_bytes *text, quern_error *error) {
    bool printed = true;
    for (uint32_t device = 0; printed && device < setup->device_count; device++) {
        printed = describe_holding(setup, device, summary->layers, text, error);
        if (printed && !setup->device_limits[device].is_host) {
            printed = describe_room(setup, device, text, error) &&
                      describe_threshold(setup, device, QN_WEIGHTS_DENSE, text, error) &&
                      (summary->experts == 0 || describe_threshold(setup, device, QN_WEIGHTS_EXPERTS, text, error));
        }
    }
    return printed && qn_bytes_print(text, error, "\n");
}
