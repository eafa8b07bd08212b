// The experts of a layer. Files hold their matrices in many ways, and the graph gets three: those of all experts, one
// below the other, for gate, for up and for down.
#include "models/experts.h"

#include "models/blocks.h"
#include "models/family.h"

static const char *const gate_and_up = "ffn_gate_up_exps";

// Where the file has a tensor for each expert.
static qn_value declare_separate(qn_network *net, const char *stem, const char *own_stem, qn_weight_info weight) {
    const qn_tensor *stack[QN_MAX_EXPERTS] = {0};
    uint32_t count = net->config->experts.count;
    qn_tensor_name name = qn_name_in(net, own_stem, "weight");
    for (name.expert = 0; name.expert < count; name.expert++) {
        const qn_tensor *tensor = qn_take_tensor(net, name, (qn_shape){{weight.columns, weight.rows / count}});
        if (!tensor) {
            return QN_NO_VALUE;
        }
        stack[name.expert] = tensor;
        if (tensor->type != stack[0]->type) {
            quern_error error;
            qn_error_set(&error, QUERN_ERROR_UNSUPPORTED, "tensors %s and %s must have the same type", stack[0]->name,
                         tensor->name);
            qn_graph_fail(net->graph, &error);
        }
    }
    weight.tensor = stack[0];
    weight.stack = stack;
    weight.stack_count = count;
    return qn_declare_matrices(net, weight, stem, count);
}

// Sets the source to a tensor that has a matrix of `rows` rows for each expert.
static void take_stacked(qn_network *net, const char *stem, uint32_t rows, qn_weight_info *weight) {
    uint32_t count = net->config->experts.count;
    qn_tensor_name codes = qn_name_in(net, stem, "blocks");
    if (!(net->config->traits & QN_TRAIT_INTERLEAVED_EXPERTS)) {
        weight->tensor =
            qn_take_tensor(net, qn_name_in(net, stem, "weight"), (qn_shape){{weight->columns, rows, count}});
    } else if (qn_tensor_set_has(&net->tensors, codes)) {
        const qn_type_info *type = qn_type_info_of(QN_TYPE_MXFP4);
        uint32_t blocks = (weight->columns + type->block_size - 1) / type->block_size;
        weight->tensor = qn_take_tensor(net, codes, (qn_shape){{type->block_bytes - 1, blocks, rows, count}});
        weight->scales = qn_take_tensor(net, qn_name_in(net, stem, "scales"), (qn_shape){{blocks, rows, count}});
        if (weight->scales && (weight->tensor->type != QN_TYPE_U8 || weight->scales->type != weight->tensor->type)) {
            quern_error error;
            qn_error_set(&error, QUERN_ERROR_FORMAT, "tensors %s and %s must be U8", weight->tensor->name,
                         weight->scales->name);
            qn_graph_fail(net->graph, &error);
        }
    } else {
        weight->tensor =
            qn_take_tensor(net, qn_name_in(net, stem, "weight"), (qn_shape){{rows, weight->columns, count}});
        weight->transposed_rows = rows;
    }
}

typedef enum part {
    GATE,
    UP,
    DOWN,
} part;

static const struct {
    const char *stem;
    const char *own_stem;
} parts[] = {
    [GATE] = {"ffn_gate_exps", "ffn_gate.#"},
    [UP] = {"ffn_up_exps", "ffn_up.#"},
    [DOWN] = {"ffn_down_exps", "ffn_down.#"},
};

static qn_value matrices_of(qn_network *net, part which, uint32_t rows, uint32_t columns) {
    uint32_t count = net->config->experts.count;
    bool interleaved = net->config->traits & QN_TRAIT_INTERLEAVED_EXPERTS;
    bool is_gguf = qn_model_file_format(net->tensors.file) == QN_FORMAT_GGUF;
    qn_weight_info weight = {.rows = count * rows, .columns = columns};
    if (qn_has_weight(net, parts[which].own_stem)) {
        return declare_separate(net, parts[which].stem, parts[which].own_stem, weight);
    }

    if (which == DOWN || (is_gguf && !qn_has_weight(net, gate_and_up))) {
        take_stacked(net, parts[which].stem, rows, &weight);
    } else {
        take_stacked(net, gate_and_up, 2 * rows, &weight);
        weight.run = interleaved ? 1 : rows;
        weight.period = 2 * weight.run;
        weight.first_row = which == UP ? weight.run : 0;
    }
    return qn_declare_matrices(net, weight, parts[which].stem, count);
}

// [rows, choices * outputs].
static qn_value project(qn_network *net, qn_value x, qn_value routes, part which, bool has_biases) {
    const qn_config *config = net->config;
    uint32_t size = config->experts.size > 0 ? config->experts.size : net->layer->feed_forward;
    uint32_t outputs = which == DOWN ? config->width : size;
    qn_value matrices = matrices_of(net, which, outputs, which == DOWN ? size : config->width);

    qn_value biases = QN_NO_VALUE;
    if (has_biases) {
        bool shared = which != DOWN && config->traits & QN_TRAIT_INTERLEAVED_EXPERTS;
        biases = qn_expert_biases(net, parts[which].stem, outputs, shared ? gate_and_up : NULL, shared && which == UP);
    }
    return qn_expert_matmul(net->graph, x, matrices, biases, config->experts.count, routes);
}

qn_value qn_expert_scores(qn_network *net, qn_value x, qn_bias bias) {
    if (net->config->experts.count == 0) {
        quern_error error;
        qn_error_set(&error, QUERN_ERROR_FORMAT, "a %s model needs experts, but its settings give it none",
                     net->config->family->name);
        qn_graph_fail(net->graph, &error);
    }
    return qn_linear(net, x, "ffn_gate_inp", net->config->experts.count, bias);
}

qn_value qn_experts(qn_network *net, qn_value x, qn_value routes, bool has_biases) {
    const qn_gating *gating = &net->config->experts.gating;
    qn_value gate = project(net, x, routes, GATE, has_biases);
    qn_value up = project(net, x, routes, UP, has_biases);
    qn_value hidden = gating->activation == QN_ACTIVATION_CLAMPED
                          ? qn_clamped_glu(net->graph, gate, up, gating->slope, gating->limit)
                          : qn_glu(net->graph, gate, up, net->config->activation);
    return qn_combine(net->graph, project(net, hidden, routes, DOWN, has_biases), routes);
}

qn_value qn_mixture(qn_network *net, qn_value x) {
    const qn_experts_config *experts = &net->config->experts;
    qn_value scores = qn_expert_scores(net, x, QN_BIAS_NONE);
    return qn_experts(net, x, qn_route(net->graph, scores, experts->choices, experts->renormalized, QN_NO_VALUE),
                      false);
}

qn_value qn_dense_or_mixture(qn_network *net, qn_value x) {
    const qn_config *config = net->config;
    return config->experts.count > 0 ? qn_mixture(net, x) : qn_feed_forward(net, x, config->feed_forward_bias);
}
