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

    qn_value angles;        // RoPE's, which the layers share
    qn_value window_angles; // those of the layers with a window
    qn_value output;        // the output matrix
    bool is_tied;           // which is the embedding table too

    qn_tensor_set tensors;
    qn_model_options options; // with the context filled in
    qn_quant_counts counts;
    struct qn_export *export; // if not NULL, it gets each tensor as GGUF holds it
} qn_network;

// Builds the graph of a network that has only its options and `export` set. Release its tensors and destroy its graph
// even after a failure.
bool qn_network_build(qn_network *net, const qn_model_file *file, qn_config *config, quern_error *error);

// Moves to the first layer, or the next. False after the last, or after an error.
bool qn_next_layer(qn_network *net);

// The current layer's number, or QN_NO_LAYER.
uint32_t qn_layer_index(const qn_network *net);

// Starts a block of the graph, named for the current layer and `part`.
void qn_begin_part(qn_network *net, const char *part);

// Tensors of the current layer, or of the model outside the layers. `stem` is GGUF's name, such as "attn_q".
qn_tensor_name qn_name_in(const qn_network *net, const char *stem, const char *kind);
bool qn_has_weight(const qn_network *net, const char *stem);
bool qn_has_bias(const qn_network *net, const char *stem, qn_bias rule);

// NULL after an error.
const qn_tensor *qn_take_tensor(qn_network *net, qn_tensor_name name, qn_shape shape);

// ---- Matrices: matrices.c -------------------------------------------------------------------------------------------

qn_value qn_matrix_weight(qn_network *net, const char *stem, uint32_t rows, uint32_t columns);

// Matrices that the file stacks in one tensor: `parts[i]` gets the next `rows[i]` rows.
void qn_stacked_weights(qn_network *net, const char *stem, const uint32_t *rows, uint32_t part_count, uint32_t columns,
                        qn_value *parts);

// Two matrices of `rows` rows that alternate in one tensor, `run` rows at a time.
void qn_alternating_weights(qn_network *net, const char *stem, uint32_t rows, uint32_t run, uint32_t columns,
                            qn_value parts[2]);

// Returns the embedding table and sets `net->output`, to the same value if the two are tied.
qn_value qn_vocabulary_weights(qn_network *net);

// Declares what GGUF holds as one tensor of `count` matrices, given its source, rows and columns.
qn_value qn_declare_matrices(qn_network *net, qn_weight_info weight, const char *stem, uint32_t count);

// ---- Vectors: vectors.c ---------------------------------------------------------------------------------------------

qn_value qn_vector_weight(qn_network *net, const char *stem, const char *kind, uint32_t size);

// The scales of a norm.
qn_value qn_norm_weight(qn_network *net, const char *stem, uint32_t size);
qn_value qn_ones(qn_network *net, uint32_t size);

// QN_NO_VALUE where the rule says that there is none.
qn_value qn_bias_weight(qn_network *net, const char *stem, uint32_t size, qn_bias rule);

// A tensor of one value. 1 after an error.
float qn_scalar_weight(qn_network *net, const char *stem);

// A convolution's taps, as [tap][channel].
qn_value qn_taps_weight(qn_network *net, const char *stem, uint32_t channels);

// A recurrence's A, as [state][channel]. A folder has the logarithm of its negative.
qn_value qn_decay_weight(qn_network *net, const char *stem, uint32_t channels, uint32_t states);

// The biases of all experts, end to end. With a `source`, they are every other value of that tensor, from `first`.
qn_value qn_expert_biases(qn_network *net, const char *stem, uint32_t size, const char *source, uint32_t first);

#endif
