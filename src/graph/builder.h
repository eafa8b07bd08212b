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

// Names a second result, [tokens, any width], that only qn_runner_read_out computes.
void qn_set_readout(qn_graph *graph, qn_value readout);

// Weights. The tensor must outlive the graph. `constant` and `stack` are copied. To tie two weights, use one value
// twice.
qn_value qn_declare_weight(qn_graph *graph, const qn_weight_info *weight);
qn_value qn_constant_vector(qn_graph *graph, const char *name, const float *values, uint32_t count);

// One layer's paged keys and values. Any later layer may attend to it too. With a `window` other than 0, only that many
// last positions are kept, and no attention over it may look further back.
qn_value qn_declare_kv(qn_graph *graph, const qn_kv_shape *shape, uint32_t window);

// The width of a computed value, or the columns of a weight.
uint32_t qn_width(const qn_graph *graph, qn_value value);

// The row of `table` for each of the step's tokens: [tokens, columns].
qn_value qn_embed(qn_graph *graph, qn_value table);

// The row of `table` for each token's position. No plan can be made for more positions than it has rows.
qn_value qn_embed_position(qn_graph *graph, qn_value table);

// x / rms(x) * weight. A weight narrower than x normalizes each run of its own width, such as a head.
qn_value qn_rms_norm(qn_graph *graph, qn_value x, qn_value weight, float epsilon);

// (x - mean(x)) / deviation(x) * weight + bias, over whole rows.
qn_value qn_layer_norm(qn_graph *graph, qn_value x, qn_value weight, qn_value bias, float epsilon);

// x times the transpose of `matrix`: [rows, matrix rows].
qn_value qn_matmul(qn_graph *graph, qn_value x, qn_value matrix);

qn_value qn_add(qn_graph *graph, qn_value x, qn_value y);
qn_value qn_add_bias(qn_graph *graph, qn_value x, qn_value bias);

// A factor of 1 adds no node.
qn_value qn_scale(qn_graph *graph, qn_value x, float factor);

// limit * tanh(x / limit).
qn_value qn_soft_cap(qn_graph *graph, qn_value x, float limit);

// `count` columns of x, from `first`.
qn_value qn_columns(qn_graph *graph, qn_value x, uint32_t first, uint32_t count);

// x times the normal distribution's integral up to x: GELU itself, not its approximation by tanh.
qn_value qn_gelu(qn_graph *graph, qn_value x);

// activation(gate) * up. A gate that is 1 wide serves the whole row.
qn_value qn_glu(qn_graph *graph, qn_value gate, qn_value up, qn_activation activation);

// g * sigmoid(slope * g) * (u + 1), where g is the gate held below `limit`, and u is up held within it.
qn_value qn_clamped_glu(qn_graph *graph, qn_value gate, qn_value up, float slope, float limit);

// gain * cos, then gain * sin, of position * frequency, for a vector of n frequencies: [tokens, 2n]. Layers with the
// same RoPE share one such value, so a step computes it once.
qn_value qn_rope_angles(qn_graph *graph, qn_value frequencies, float gain);

// Rotates the first 2n channels of each head.
qn_value qn_rope(qn_graph *graph, qn_value x, qn_value angles, uint32_t head_size, qn_rope_pairing pairing);

// Stores the step's keys [tokens, kv heads * key size] and values [tokens, kv heads * value size] at their positions.
void qn_kv_write(qn_graph *graph, qn_value kv, qn_value keys, qn_value values);

// Causal attention of [tokens, heads * key size] over what `kv` holds: [tokens, heads * value size]. Scores are
// multiplied by `scale`. A token sees the last `window` positions, its own included, or all of them if that is 0.
// `sinks` is QN_NO_VALUE, or a vector with a score for each head that joins its softmax and brings no value.
qn_value qn_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale, uint32_t window, qn_value sinks);

// Frames are rows that belong to no token, such as those of an audio window, and whose count is fixed. Every op that
// needs no position takes them too. Tokens see them only through attention.

// What the host gives to qn_runner_initialize: [frames, width]. A graph has at most one, and the step may depend on it
// only through write-once variables.
qn_value qn_input(qn_graph *graph, uint32_t frames, uint32_t width);

// The rows of `table` as frames.
qn_value qn_table_frames(qn_graph *graph, qn_value table);

// Every `stride`th frame with its neighbours, an odd number `taps` in all, and zeros past either end:
// [frames / stride rounded up, channels * taps], with each channel's taps together. A matmul by a convolution's weights
// [outputs][channels][taps] then completes it.
qn_value qn_unfold(qn_graph *graph, qn_value x, uint32_t taps, uint32_t stride);

// Keys and values of frames, declared with what fills them. A write-once variable is state: it is filled once for a
// block, and sequences name the block that they read. A transient one lasts only while its readers run.
qn_value qn_write_once_kv(qn_graph *graph, const qn_kv_shape *shape, qn_value keys, qn_value values);
qn_value qn_transient_kv(qn_graph *graph, const qn_kv_shape *shape, qn_value keys, qn_value values);

// As qn_attention, but each query, of a token or a frame, sees all the frames of such a variable.
qn_value qn_full_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale);

// The weights that this attention's softmax gives in `count` chosen heads, for tokens: [tokens, count * frames]. They
// follow the columns of `earlier`, which may be QN_NO_VALUE.
qn_value qn_attention_map(qn_graph *graph, qn_value earlier, qn_value queries, qn_value kv, float scale,
                          const uint32_t *heads, uint32_t count);

// A mixture of experts. Every row chooses the same number of them, so a row's assignments lie side by side in it, and
// no shape depends on the choice.

// From `scores` [rows, experts], the routes [rows, 2 * choices]: the numbers of the best experts, best first, and then
// their weights. Of equal scores the earlier wins. The weights are a softmax over the chosen scores if `renormalized`,
// or else over all. `gains` is QN_NO_VALUE, or a vector that multiplies each expert's weight.
qn_value qn_route(qn_graph *graph, qn_value scores, uint32_t choices, bool renormalized, qn_value gains);

// A matmul for each chosen expert: [rows, choices * outputs]. `matrices` is those of all `experts`, one below the
// other, and `biases` is QN_NO_VALUE or their vectors end to end. x is one input for all choices, or one for each.
qn_value qn_expert_matmul(qn_graph *graph, qn_value x, qn_value matrices, qn_value biases, uint32_t experts,
                          qn_value routes);

// The sum of `results` [rows, choices * width] by their weights, in the routes' order: [rows, width].
qn_value qn_combine(qn_graph *graph, qn_value results, qn_value routes);

// Recurrent ops. Each declares a state variable of its own, which is zero before a sequence's first token.

// SiLU of each channel's convolution with its past. `taps` is a vector [tap][channel], whose last tap meets the current
// token. `bias` may be QN_NO_VALUE.
qn_value qn_causal_conv(qn_graph *graph, qn_value x, qn_value taps, qn_value bias);

// Mamba's selective scan. For each token, with t = softplus(steps) and h as [state][channel]:
//     h = exp(t * a) * h + t * x * b        result = (sum over states of c * h + d * x) * silu(gate)
typedef struct qn_scan {
    qn_value x;     // [tokens, channels]
    qn_value steps; // [tokens, channels]
    qn_value b;     // [tokens, states]
    qn_value c;     // [tokens, states]
    qn_value gate;  // [tokens, channels]
    qn_value a;     // a vector [state][channel]
    qn_value d;     // a vector [channel]
} qn_scan;

qn_value qn_ssm_scan(qn_graph *graph, const qn_scan *scan);

// The gated delta rule: [tokens, value heads * value size]. Queries and keys are divided by the root of their sum of
// squares plus `epsilon`, and queries by the root of their size too. Then for each token and value head, with S as
// [key][value]:
//     S = exp(a * softplus(step + step bias)) * S        S += k (sigmoid(strength) * (v - k S))        result = q S
typedef struct qn_delta {
    qn_value qkv;       // [tokens, all heads of queries, then of keys, then of values]
    qn_value steps;     // [tokens, value heads]
    qn_value strengths; // [tokens, value heads]
    qn_value step_bias; // a vector [value head]
    qn_value a;         // a vector [value head]
    qn_delta_shape shape;
    float epsilon;
} qn_delta;

qn_value qn_gated_delta(qn_graph *graph, const qn_delta *delta);

// The rows that asked for logits. A model calls it once, anywhere after its last attention or scan: a pass moves it as
// early as it can go.
qn_value qn_logit_rows(qn_graph *graph, qn_value x);

#endif
