// Declares a model's tensors as weights of its graph, and chooses the type that each runs in.
#include "models/network.h"

#include <string.h>

#include "base/checked.h"

static uint32_t layer_index(const qn_network *net) {
    return net->layer ? (uint32_t)(net->layer - net->config->layers) : QN_NO_LAYER;
}

bool qn_next_layer(qn_network *net) {
    uint32_t next = net->layer ? layer_index(net) + 1 : 0;
    bool more = next < net->config->layer_count && !qn_graph_failed(net->graph);
    net->layer = more ? &net->config->layers[next] : NULL;
    return more;
}

void qn_begin_part(qn_network *net, const char *part) {
    if (net->layer) {
        qn_begin_block(net->graph, "blk.%u.%s", layer_index(net), part);
    } else {
        qn_begin_block(net->graph, "%s", part);
    }
}

static qn_tensor_name name_of(const qn_network *net, const char *stem, const char *kind) {
    return (qn_tensor_name){layer_index(net), stem, kind};
}

// A whole tensor as a weight in the file's type. Its `tensor` is NULL after an error.
static qn_weight_info take(qn_network *net, qn_tensor_name name, uint32_t rows, uint32_t columns) {
    qn_weight_info weight = {.rows = rows, .columns = columns, .is_matrix = true};
    if (qn_graph_failed(net->graph)) {
        return weight;
    }

    quern_error error;
    weight.tensor = qn_tensor_set_take(&net->tensors, name, rows, columns, &error);
    if (!weight.tensor) {
        qn_graph_fail(net->graph, &error);
        return weight;
    }
    weight.type = weight.tensor->type;
    qn_tensor_name_print(name, weight.name, sizeof weight.name);
    return weight;
}

static qn_value declare_vector(qn_network *net, qn_tensor_name name, uint32_t size) {
    qn_weight_info weight = take(net, name, 1, size);
    weight.is_matrix = false;
    weight.type = QN_TYPE_F32;
    return weight.tensor ? qn_declare_weight(net->graph, &weight) : QN_NO_VALUE;
}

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
    bool holds_values = strcmp(stem, "attn_v") == 0 || strcmp(stem, "attn_qkv") == 0;
    if (!net->layer || !(holds_values || strcmp(stem, "ffn_down") == 0)) {
        return QN_MATRIX_PLAIN;
    }
    if (is_sensitive_layer(layer_index(net), net->config->layer_count)) {
        return QN_MATRIX_SENSITIVE;
    }
    bool is_70b = net->config->layer_count == 80 && net->layer->kv_heads < net->layer->heads;
    return holds_values && is_70b ? QN_MATRIX_SHARED_VALUES : QN_MATRIX_PLAIN;
}

static qn_value declare_matrix(qn_network *net, qn_weight_info weight, qn_matrix_role role) {
    if (!weight.tensor) {
        return QN_NO_VALUE;
    }
    if (net->options.recipe) {
        weight.type = quantized_type(net, &weight, qn_recipe_type(net->options.recipe, role, weight.columns));
    }
    return qn_declare_weight(net->graph, &weight);
}

qn_value qn_vector_weight(qn_network *net, const char *stem, uint32_t size) {
    return declare_vector(net, name_of(net, stem, "weight"), size);
}

qn_value qn_bias_weight(qn_network *net, const char *stem, uint32_t size, qn_bias rule) {
    qn_tensor_name name = name_of(net, stem, "bias");
    bool wanted = rule == QN_BIAS_REQUIRED || (rule == QN_BIAS_IF_PRESENT && qn_tensor_set_has(&net->tensors, name));
    return wanted ? declare_vector(net, name, size) : QN_NO_VALUE;
}

qn_value qn_matrix_weight(qn_network *net, const char *stem, uint32_t rows, uint32_t columns) {
    return declare_matrix(net, take(net, name_of(net, stem, "weight"), rows, columns), role_of(net, stem));
}

void qn_stacked_weights(qn_network *net, const char *stem, const uint32_t *rows, uint32_t part_count, uint32_t columns,
                        qn_value *parts) {
    uint32_t all_rows = 0;
    for (uint32_t index = 0; index < part_count; index++) {
        all_rows += rows[index];
    }

    const qn_weight_info whole = take(net, name_of(net, stem, "weight"), all_rows, columns);
    qn_weight_info part = whole;
    for (uint32_t index = 0; index < part_count; index++) {
        part.rows = rows[index];
        qn_print(part.name, sizeof part.name, "%s[%u]", whole.name, index);
        parts[index] = declare_matrix(net, part, role_of(net, stem));
        part.first_row += rows[index];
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
    qn_tensor_name table_name = name_of(net, "token_embd", "weight");
    qn_tensor_name output_name = name_of(net, "output", "weight");
    if (config->tied && !qn_tensor_set_has(&net->tensors, output_name)) {
        output_name = table_name;
    } else if (config->tied && !qn_tensor_set_has(&net->tensors, table_name)) {
        table_name = output_name;
    }

    qn_weight_info table = take(net, table_name, config->vocabulary, config->width);
    qn_weight_info output = take(net, output_name, config->vocabulary, config->width);
    bool shared = table.tensor == output.tensor || (config->tied && are_copies(net, table.tensor, output.tensor));
    qn_value table_value = declare_matrix(net, table, shared ? QN_MATRIX_OUTPUT : QN_MATRIX_PLAIN);
    net->output = shared ? table_value : declare_matrix(net, output, QN_MATRIX_OUTPUT);
    return table_value;
}
