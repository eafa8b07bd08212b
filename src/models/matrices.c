// Declares a model's matrices as weights of its graph, and chooses the type that each runs in.
#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "models/export.h"
#include "models/family.h"

static bool is_smaller(qn_type type, qn_type other) {
    const qn_type_info *info = qn_type_info_of(type);
    const qn_type_info *other_info = qn_type_info_of(other);
    return info->block_bytes * other_info->block_size < other_info->block_bytes * info->block_size;
}

static qn_type quantized_type(qn_network *net, const qn_weight_info *weight, qn_type wanted) {
    if (!is_smaller(wanted, weight->type)) {
        net->counts.already_small++;
        return weight->type;
    }
    if (weight->columns % qn_type_info_of(wanted)->block_size != 0) {
        net->counts.unaligned++;
        return weight->type;
    }
    net->counts.quantized++;
    return wanted;
}

// The first and the last eighth of the layers, and every third one between them.
static bool is_sensitive_layer(uint32_t layer, uint32_t count) {
    return layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2;
}

static qn_matrix_role role_of(const qn_network *net, const char *stem) {
    const qn_config *config = net->config;
    if (!net->layer) {
        bool is_table = strstr(stem, "token_embd") != NULL;
        return strcmp(stem, "output") == 0 || (is_table && net->is_tied) ? QN_MATRIX_OUTPUT : QN_MATRIX_PLAIN;
    }

    bool holds_values = strcmp(stem, "attn_v") == 0 || strcmp(stem, "attn_qkv") == 0;
    if (config->experts.count == 8 && (holds_values || strcmp(stem, "attn_k") == 0)) {
        return QN_MATRIX_TINY;
    }
    if (config->experts.count == 8 && strcmp(stem, "attn_output") == 0) {
        return QN_MATRIX_MINOR;
    }
    if ((holds_values || qn_starts_with(stem, "ffn_down")) &&
        is_sensitive_layer(qn_layer_index(net), config->layer_count)) {
        return QN_MATRIX_SENSITIVE;
    }
    bool is_70b = config->layer_count == 80 && net->layer->kv_heads < net->layer->heads;
    return holds_values && is_70b ? QN_MATRIX_MINOR : QN_MATRIX_PLAIN;
}

static qn_type type_for(qn_network *net, const qn_weight_info *weight, const char *stem) {
    const qn_recipe *recipe = net->options.recipe;
    const char *spared = net->config->family->unquantized;
    if (!recipe || (spared && strcmp(stem, spared) == 0)) {
        return weight->type;
    }
    if (qn_starts_with(stem, "ffn_gate_inp")) {
        return QN_TYPE_F32; // a router's errors change the choice of experts, and it is small
    }
    return quantized_type(net, weight, qn_recipe_type(recipe, role_of(net, stem), weight->columns));
}

// Gives a weight with a source its name and type, and adds it to the export.
static void settle(qn_network *net, qn_weight_info *weight, const char *stem, uint32_t count) {
    qn_tensor_name_print(qn_name_in(net, stem, "weight"), weight->name, sizeof weight->name);
    weight->is_matrix = true;
    weight->type = qn_weight_source_type(weight);
    weight->type = type_for(net, weight, stem);
    if (net->export) {
        qn_export_add(net, weight, stem, (qn_shape){{weight->columns, weight->rows / count, count > 1 ? count : 0}});
    }
}

qn_value qn_declare_matrices(qn_network *net, qn_weight_info weight, const char *stem, uint32_t count) {
    if (qn_graph_failed(net->graph)) {
        return QN_NO_VALUE;
    }
    settle(net, &weight, stem, count);
    return qn_declare_weight(net->graph, &weight);
}

// Its `tensor` is NULL after an error.
static qn_weight_info take(qn_network *net, const char *stem, uint32_t rows, uint32_t columns) {
    const qn_tensor *tensor = qn_take_tensor(net, qn_name_in(net, stem, "weight"), (qn_shape){{columns, rows}});
    return (qn_weight_info){.rows = rows, .columns = columns, .tensor = tensor};
}

qn_value qn_matrix_weight(qn_network *net, const char *stem, uint32_t rows, uint32_t columns) {
    return qn_declare_matrices(net, take(net, stem, rows, columns), stem, 1);
}

// `part` has its rows chosen, and still the name of the whole.
static qn_value declare_part(qn_network *net, qn_weight_info part, uint32_t index) {
    size_t length = strlen(part.name);
    qn_print(part.name + length, sizeof part.name - length, "[%u]", index);
    return part.tensor ? qn_declare_weight(net->graph, &part) : QN_NO_VALUE;
}

void qn_stacked_weights(qn_network *net, const char *stem, const uint32_t *rows, uint32_t part_count, uint32_t columns,
                        qn_value *parts) {
    uint32_t all_rows = 0;
    for (uint32_t index = 0; index < part_count; index++) {
        all_rows += rows[index];
    }

    qn_weight_info part = take(net, stem, all_rows, columns);
    if (part.tensor) {
        settle(net, &part, stem, 1);
    }
    for (uint32_t index = 0; index < part_count; index++) {
        part.rows = rows[index];
        parts[index] = declare_part(net, part, index);
        part.first_row += rows[index];
    }
}

void qn_alternating_weights(qn_network *net, const char *stem, uint32_t rows, uint32_t run, uint32_t columns,
                            qn_value parts[2]) {
    qn_weight_info part = take(net, stem, 2 * rows, columns);
    if (part.tensor) {
        settle(net, &part, stem, 1);
    }
    part.rows = rows;
    part.run = run;
    part.period = 2 * run;
    for (uint32_t index = 0; index < 2; index++) {
        part.first_row = index * run;
        parts[index] = declare_part(net, part, index);
    }
}

// Whether two tensors of one shape hold the same bytes.
static bool are_copies(qn_network *net, const qn_tensor *first, const qn_tensor *second) {
    if (!first || !second || first->type != second->type) {
        return false;
    }
    char runs[2][16384];
    for (uint64_t offset = 0; offset < first->bytes; offset += sizeof runs[0]) {
        size_t size = qn_min(sizeof runs[0], first->bytes - offset);
        quern_error error;
        if (!qn_tensor_read(first, offset, size, runs[0], &error) ||
            !qn_tensor_read(second, offset, size, runs[1], &error)) {
            qn_graph_fail(net->graph, &error);
            return false;
        }
        if (memcmp(runs[0], runs[1], size) != 0) {
            return false;
        }
    }
    return true;
}

// A tied checkpoint holds either tensor or both. Where the two differ, transformers unties them, and so does this.
qn_value qn_vocabulary_weights(qn_network *net) {
    const qn_config *config = net->config;
    const char *table_stem = "token_embd";
    const char *output_stem = "output";
    if (config->tied && !qn_has_weight(net, output_stem)) {
        output_stem = table_stem;
    } else if (config->tied && !qn_has_weight(net, table_stem)) {
        table_stem = output_stem;
    }

    qn_weight_info table = take(net, table_stem, config->vocabulary, config->width);
    qn_weight_info output = take(net, output_stem, config->vocabulary, config->width);
    net->is_tied = table.tensor == output.tensor || (config->tied && are_copies(net, table.tensor, output.tensor));
    qn_value table_value = qn_declare_matrices(net, table, "token_embd", 1);
    net->output = net->is_tied ? table_value : qn_declare_matrices(net, output, "output", 1);
    return table_value;
}
