// A graph that is being built from a model file: its weights by name, and the layer that the names refer to.
//
// As in graph/builder.h, the first error is kept in the graph, and calls after it return QN_NO_VALUE.
#ifndef QN_MODELS_NETWORK_H
#define QN_MODELS_NETWORK_H

#include "models/model.h"
#include "models/tensors.h"

typedef struct qn_network {
    qn_graph *graph;
    const qn_config *config;
    const qn_layer *layer; // NULL before the first layer and after the last

    qn_value angles; // RoPE's, which the layers share
    qn_value output; // the output matrix

    qn_tensor_set tensors;
    qn_model_options options; // with the context filled in
    qn_quant_counts counts;
} qn_network;

// Moves to the first layer, or the next. False after the last, or after an error.
bool qn_next_layer(qn_network *net);

// Starts a block of the graph, named for the current layer and `part`.
void qn_begin_part(qn_network *net, const char *part);

// Weights of the current layer, or of the model outside the layers. `stem` is GGUF's name, such as "attn_q".
qn_value qn_vector_weight(qn_network *net, const char *stem, uint32_t size);
qn_value qn_matrix_weight(qn_network *net, const char *stem, uint32_t rows, uint32_t columns);

// QN_NO_VALUE where the rule says that there is none.
qn_value qn_bias_weight(qn_network *net, const char *stem, uint32_t size, qn_bias rule);

// Matrices that the file stacks in one tensor: `parts[i]` gets the next `rows[i]` rows.
void qn_stacked_weights(qn_network *net, const char *stem, const uint32_t *rows, uint32_t part_count, uint32_t columns,
                        qn_value *parts);

// Returns the embedding table and sets `net->output`, to the same value if the two are tied.
qn_value qn_vocabulary_weights(qn_network *net);

#endif
