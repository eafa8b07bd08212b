// Walks a model's layers, and finds the tensors of the current one.
#include "models/network.h"

uint32_t qn_layer_index(const qn_network *net) {
    return net->layer ? (uint32_t)(net->layer - net->config->layers) : QN_NO_LAYER;
}

bool qn_next_layer(qn_network *net) {
    uint32_t next = net->layer ? qn_layer_index(net) + 1 : 0;
    bool more = next < net->config->layer_count && !qn_graph_failed(net->graph);
    net->layer = more ? &net->config->layers[next] : NULL;
    return more;
}

void qn_begin_part(qn_network *net, const char *part) {
    if (net->layer) {
        qn_begin_block(net->graph, "blk.%u.%s", qn_layer_index(net), part);
    } else {
        qn_begin_block(net->graph, "%s", part);
    }
}

qn_tensor_name qn_name_in(const qn_network *net, const char *stem, const char *kind) {
    return (qn_tensor_name){.layer = qn_layer_index(net), .stem = stem, .kind = kind};
}

bool qn_has_weight(const qn_network *net, const char *stem) {
    return qn_tensor_set_has(&net->tensors, qn_name_in(net, stem, "weight"));
}

bool qn_has_bias(const qn_network *net, const char *stem, qn_bias rule) {
    return rule == QN_BIAS_REQUIRED ||
           (rule == QN_BIAS_IF_PRESENT && qn_tensor_set_has(&net->tensors, qn_name_in(net, stem, "bias")));
}

const qn_tensor *qn_take_tensor(qn_network *net, qn_tensor_name name, qn_shape shape) {
    if (qn_graph_failed(net->graph)) {
        return NULL;
    }
    quern_error error;
    const qn_tensor *tensor = qn_tensor_set_take(&net->tensors, name, shape, &error);
    if (!tensor) {
        qn_graph_fail(net->graph, &error);
    }
    return tensor;
}
