// Describes a model's step as a graph.
//
// The builder keeps its first error. After it, every call does nothing and returns QN_NO_VALUE, so model code checks
// once, at qn_graph_finish. Shapes in the comments are [rows, width]; the rows are a step's, and never known here.
#ifndef QN_GRAPH_BUILDER_H
#define QN_GRAPH_BUILDER_H

#include "graph/ops.h"
#include "graph/weight.h"

typedef struct qn_graph qn_graph;

// A computed value, a weight or a state variable.
typedef uint32_t qn_value;
#define QN_NO_VALUE ((qn_value)0)

qn_graph *qn_graph_create(quern_error *error);
void qn_graph_destroy(qn_graph *graph);

// Records an error of the caller's, unless there is one already.
void qn_graph_fail(qn_graph *graph, const quern_error *error);
bool qn_graph_failed(const qn_graph *graph);

// Starts a block: the nodes that follow, such as one attention or one feed-forward, stay together on a device.
void qn_begin_block(qn_graph *graph, const char *format, ...) QN_PRINTF(2, 3);

// Names the step's result, [logit rows, vocabulary]. Returns the builder's first error, if it had one.
bool qn_graph_finish(qn_graph *graph, qn_value logits, quern_error *error);

// Weights. The tensor must outlive the graph. `constant`, where it is set, is copied. To tie two weights, use one value
// twice.
qn_value qn_declare_weight(qn_graph *graph, const qn_weight_info *weight);
qn_value qn_constant_vector(qn_graph *graph, const char *name, const float *values, uint32_t count);

// One layer's paged keys and values. Any later layer may attend to it too.
qn_value qn_declare_kv(qn_graph *graph, const qn_kv_shape *shape);

// The width of a computed value, or the columns of a weight.
uint32_t qn_width(const qn_graph *graph, qn_value value);

// The row of `table` for each of the step's tokens: [tokens, columns].
qn_value qn_embed(qn_graph *graph, qn_value table);

// x / rms(x) * weight. A weight narrower than x normalizes each run of its own width, such as a head.
qn_value qn_rms_norm(qn_graph *graph, qn_value x, qn_value weight, float epsilon);

// x times the transpose of `matrix`: [rows, matrix rows].
qn_value qn_matmul(qn_graph *graph, qn_value x, qn_value matrix);

qn_value qn_add(qn_graph *graph, qn_value x, qn_value y);
qn_value qn_add_bias(qn_graph *graph, qn_value x, qn_value bias);

// A factor of 1 adds no node.
qn_value qn_scale(qn_graph *graph, qn_value x, float factor);

// activation(gate) * up.
qn_value qn_glu(qn_graph *graph, qn_value gate, qn_value up, qn_activation activation);

// gain * cos, then gain * sin, of position * frequency, for a vector of n frequencies: [tokens, 2n]. Layers with the
// same RoPE share one such value, so a step computes it once.
qn_value qn_rope_angles(qn_graph *graph, qn_value frequencies, float gain);

// Rotates the first 2n channels of each head.
qn_value qn_rope(qn_graph *graph, qn_value x, qn_value angles, uint32_t head_size, qn_rope_pairing pairing);

// Stores the step's keys [tokens, kv heads * key size] and values [tokens, kv heads * value size] at their positions.
void qn_kv_write(qn_graph *graph, qn_value kv, qn_value keys, qn_value values);

// Causal attention of [tokens, heads * key size] over what `kv` holds: [tokens, heads * value size]. Scores are
// multiplied by `scale`. A token sees the last `window` positions, its own included, or all of them if that is 0.
qn_value qn_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale, uint32_t window);

// The rows that asked for logits. A model calls it once, anywhere after its last attention: a pass moves it as early
// as it can go.
qn_value qn_logit_rows(qn_graph *graph, qn_value x);

#endif
