// Reads the options on placement. Errors call each by its flag, which is how llama.cpp's users know it.
#include "engine/setup/wishes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "engine/setup/notices.h"
#include "engine/setup/tensor_rules.h"
#include "graph/graph.h"

enum {
    ITEM_SIZE = 64
};

static const char digits[] = "0123456789";

static bool read_count(const char *text, uint32_t *count) {
    size_t length = strspn(text, digits);
    if (length == 0 || length > 10 || text[length] != '\0' || strtoll(text, NULL, 10) > INT32_MAX) {
        return false;
    }
    *count = (uint32_t)strtoll(text, NULL, 10);
    return true;
}

// A decimal number with no sign or exponent, which `*text` is moved past.
static bool read_decimal(const char **text, double *number) {
    char *end = NULL;
    *number = qn_parse_double(*text, &end);
    bool is_decimal = end > *text && end <= *text + strspn(*text, "0123456789.") && isfinite(*number);
    *text = end;
    return is_decimal;
}

// llama.cpp also writes auto as -1, and all as -2.
static bool read_gpu_layers(const char *text, uint32_t *layers, quern_error *error) {
    if (!qn_is_given(text) || qn_equals_any_case(text, "auto") || strcmp(text, "-1") == 0) {
        *layers = QN_FIT_LAYERS;
    } else if (qn_equals_any_case(text, "all") || strcmp(text, "-2") == 0) {
        *layers = INT32_MAX;
    } else if (!read_count(text, layers)) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "-ngl takes a number of layers, auto or all, not '%.64s'", text);
    }
    return true;
}

static bool read_shares(qn_setup *setup, quern_error *error) {
    const char *const given = setup->settings.options.tensor_split;
    const char *text = given;
    double sum = 0;
    for (uint32_t index = 0; qn_is_given(text); index++) {
        double share = 0;
        text += strspn(text, " ");
        if (!read_decimal(&text, &share) || (*text != '\0' && !strchr(",/", *text))) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "-ts takes a share for each GPU, such as 3,1, not '%.64s'",
                           given);
        }
        text += *text != '\0';
        sum += share;

        if (index < setup->accelerator_count) {
            setup->wishes.shares[setup->accelerators[index]] = share;
        } else if (share > 0 && setup->accelerator_count > 0) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "-ts gives a share to GPU number %u, but only %u %s in use",
                           index + 1, setup->accelerator_count, setup->accelerator_count == 1 ? "is" : "are");
        }
    }
    setup->wishes.has_shares = sum > 0;
    return true;
}

// Gives QN_MAX_DEVICES for a name that is of no use, since there is no accelerator.
static bool find_device(const qn_setup *setup, const char *flag, const char *name, uint32_t *device,
                        quern_error *error) {
    char known[256] = "";
    for (*device = 0; *device < setup->device_count; ++*device) {
        if (qn_equals_any_case(name, setup->device_limits[*device].name)) {
            return true;
        }
        qn_list_name(known, sizeof known, setup->device_limits[*device].name);
    }
    bool is_host = qn_equals_any_case(name, "cpu") || qn_equals_any_case(name, "cuda_host");
    *device = is_host ? setup->host : QN_MAX_DEVICES;
    return is_host || setup->accelerator_count == 0 ||
           qn_fail(error, QUERN_ERROR_ARGUMENT, "%s names the device \"%s\", but those in use are: %s", flag, name,
                   known);
}

static bool read_threshold(const char *text, uint64_t *rows) {
    uint32_t count = 0;
    bool is_never = qn_equals_any_case(text, "never");
    bool is_count = read_count(text, &count) && count > 0;
    *rows = is_never ? QN_NEVER_STREAM : count;
    return is_never || is_count || qn_equals_any_case(text, "auto");
}

// Every unit is a power of 1,024, as on a GPU's box. A bare number could be meant in any of them.
static bool read_size(const char *text, uint64_t *bytes) {
    static const char *const units[][3] = {
        {"b", "b", "b"}, {"k", "kb", "kib"}, {"m", "mb", "mib"}, {"g", "gb", "gib"}, {"t", "tb", "tib"}};
    double number = 0;
    bool is_number = read_decimal(&text, &number);
    text += strspn(text, " ");
    for (size_t i = 0; is_number && i < QN_COUNT(units) * QN_COUNT(*units); i++) {
        if (qn_equals_any_case(text, units[i / QN_COUNT(*units)][i % QN_COUNT(*units)])) {
            *bytes = (uint64_t)fmin(ldexp(number, 10 * (int)(i / QN_COUNT(*units))), 0x1p62);
            return true;
        }
    }
    return false;
}

// An option that is a list of [DEVICE=]VALUE. A value with no name is for every accelerator that has none of its own.
typedef struct device_list {
    const char *flag;
    const char *form; // of a value
    bool (*read)(const char *text, uint64_t *value);
    bool is_for_hosts_too;
    uint64_t unset;
} device_list;

static const device_list thresholds = {"--offload-min-batch", "a number of rows from 1, auto or never", read_threshold,
                                       false, 0};
static const device_list caps = {"--device-memory", "a size such as 6G or 512M", read_size, true, UINT64_MAX};

// Sets `*is_unused` if a value was for an accelerator, and there is none.
static bool read_device_list(const qn_setup *setup, const device_list *list, const char *text, uint64_t *values,
                             bool *is_unused, quern_error *error) {
    uint64_t common = list->unset;
    bool is_named[QN_MAX_DEVICES] = {0};
    for (size_t length = 0; qn_is_given(text); text += length + (text[length] == ',')) {
        char item[ITEM_SIZE];
        text += strspn(text, " ");
        length = strcspn(text, ",");
        qn_print(item, sizeof item, "%.*s", (int)qn_min(length, sizeof item), text);

        char *equals = strchr(item, '=');
        uint64_t value = 0;
        if (length >= sizeof item || !list->read(equals ? equals + 1 : item, &value)) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "%s takes %s, alone or after DEVICE=, not '%s'", list->flag,
                           list->form, item);
        }
        uint32_t device = QN_MAX_DEVICES;
        if (equals) {
            *equals = '\0';
        }
        if (equals && !find_device(setup, list->flag, item, &device, error)) {
            return false;
        }
        if (device == QN_MAX_DEVICES) {
            common = value;
            *is_unused |= setup->accelerator_count == 0 && value != list->unset && value != QN_NEVER_STREAM;
        } else if (setup->device_limits[device].is_host && !list->is_for_hosts_too) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "%s names %s, which is not a GPU", list->flag, item);
        } else {
            values[device] = value;
            is_named[device] = true;
        }
    }

    for (uint32_t device = 0; device < setup->device_count; device++) {
        values[device] = is_named[device]                       ? values[device]
                         : setup->device_limits[device].is_host ? list->unset
                                                                : common;
    }
    return true;
}

static bool report_unused(const qn_setup *setup, bool has_threshold, bool has_cap, quern_error *error) {
    const quern_engine_options *options = &setup->settings.options;
    const struct {
        bool is_given;
        const char *flag;
    } flags[] = {
        {setup->wishes.gpu_layers > 0 && setup->wishes.gpu_layers != QN_FIT_LAYERS, "-ngl"},
        {setup->wishes.has_shares, "-ts"},
        {qn_is_given(options->override_tensor), "-ot"},
        {options->cpu_moe, "--cpu-moe"},
        {options->cpu_moe_layers > 0, "--n-cpu-moe"},
        {has_threshold, thresholds.flag},
        {has_cap, caps.flag},
    };
    char unused[128] = "";
    for (size_t i = 0; i < QN_COUNT(flags) && setup->accelerator_count == 0; i++) {
        if (flags[i].is_given) {
            qn_list_name(unused, sizeof unused, flags[i].flag);
        }
    }
    return !*unused || qn_setup_fall_back(setup, QUERN_ERROR_UNSUPPORTED, error,
                                          "ignoring %s: no GPU is in use, so the model runs on the CPU", unused);
}

bool qn_wishes_read(qn_setup *setup, quern_error *error) {
    const quern_engine_options *options = &setup->settings.options;
    qn_wishes *wishes = &setup->wishes;
    uint64_t rows[QN_MAX_DEVICES] = {0};
    bool has_threshold = false;
    bool has_cap = false;
    if (!read_gpu_layers(options->gpu_layers, &wishes->gpu_layers, error) || !read_shares(setup, error) ||
        !read_device_list(setup, &thresholds, options->offload_min_batch, rows, &has_threshold, error) ||
        !read_device_list(setup, &caps, options->device_memory, wishes->memory_caps, &has_cap, error)) {
        return false;
    }

    wishes->cpu_moe_layers = options->cpu_moe ? UINT32_MAX : options->cpu_moe_layers;
    for (uint32_t device = 0; device < setup->device_count; device++) {
        wishes->offload_rows[device] = (uint32_t)rows[device];
    }
    return report_unused(setup, has_threshold, has_cap, error);
}

int32_t qn_layer_in_name(const char *name) {
    static const char start[] = "blk.";
    return qn_starts_with(name, start) ? (int32_t)strtol(name + strlen(start), NULL, 10) : QN_OUTSIDE_LAYERS;
}

// As in llama.cpp, the first rule that matches counts.
static bool apply_rule(const qn_setup *setup, const qn_tensor_rule *rule, uint8_t *devices, quern_error *error) {
    uint32_t device = 0;
    bool applied = find_device(setup, "-ot", rule->device, &device, error);
    bool is_used = false;
    for (qn_value value = 0; value < setup->graph->value_count && applied; value++) {
        const qn_weight_info *weight = setup->graph->values[value].weight;
        bool matches = false;
        applied = !weight || !weight->is_matrix || qn_tensor_rule_matches(rule, weight->name, &matches, error);
        devices[value] = matches && devices[value] == QN_WITH_BLOCK ? (uint8_t)device : devices[value];
        is_used = is_used || matches;
    }
    if (applied && !is_used) {
        qn_settings_log(&setup->settings, QUERN_LOG_WARNING,
                        "-ot: no matrix has a name that matches '%.*s'. Names are those of GGUF, such as "
                        "blk.0.ffn_up.weight",
                        (int)rule->pattern_size, rule->pattern);
    }
    return applied;
}

bool qn_wishes_for_matrices(const qn_setup *setup, uint8_t *devices, quern_error *error) {
    const qn_graph *graph = setup->graph;
    memset(devices, QN_WITH_BLOCK, graph->value_count);
    for (const char *rules = setup->settings.options.override_tensor; qn_is_given(rules);) {
        qn_tensor_rule rule;
        bool applied = qn_tensor_rule_read(&rules, &rule, error) && apply_rule(setup, &rule, devices, error);
        qn_tensor_rule_release(&rule);
        if (!applied) {
            return false;
        }
    }

    for (const qn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op == QN_OP_EXPERT_MATMUL && devices[node->inputs[1]] == QN_WITH_BLOCK &&
            (uint32_t)qn_layer_in_name(graph->block_names[node->block]) < setup->wishes.cpu_moe_layers) {
            devices[node->inputs[1]] = (uint8_t)setup->host;
        }
    }
    return true;
}
