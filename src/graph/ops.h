// The op table: what a node or a command can do, its attributes, and the meaning of each input.
#ifndef QN_GRAPH_OPS_H
#define QN_GRAPH_OPS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

// What a value has one row for. The first axes have a capacity in a plan, and a live count in a step.
typedef enum qn_axis {
    QN_AXIS_TOKENS,
    QN_AXIS_LOGITS,
    QN_AXIS_COUNT,
    QN_AXIS_FRAMES = QN_AXIS_COUNT, // each value and command has a fixed count of its own
} qn_axis;

typedef enum qn_op {
    // Ops of the builder, with their inputs. graph/builder.h says what each computes.
    QN_OP_EMBED,          // table
    QN_OP_EMBED_POSITION, // table
    QN_OP_RMS_NORM,       // x, weight
    QN_OP_LAYER_NORM,     // x, weight, bias
    QN_OP_MATMUL,         // x, matrix
    QN_OP_ADD,            // x, y
    QN_OP_ADD_BIAS,       // x, bias
    QN_OP_SCALE,          // x
    QN_OP_SOFT_CAP,       // x
    QN_OP_COLUMNS,        // x
    QN_OP_UNFOLD,         // x
    QN_OP_GELU,           // x
    QN_OP_GLU,            // gate, up
    QN_OP_ROPE_ANGLES,    // frequencies
    QN_OP_ROPE,           // x, angles
    QN_OP_KV_WRITE,       // kv, keys, values
    QN_OP_ATTENTION,      // queries, kv [, sinks]
    QN_OP_ATTENTION_MAP,  // queries, kv, heads [, earlier maps]
    QN_OP_ROUTE,          // scores [, gains]
    QN_OP_EXPERT_MATMUL,  // x, matrices, routes [, biases]
    QN_OP_COMBINE,        // results, routes
    QN_OP_CAUSAL_CONV,    // state, x, taps [, bias]
    QN_OP_SSM_SCAN,       // those of qn_scan_input
    QN_OP_GATED_DELTA,    // those of qn_delta_input
    QN_OP_LOGIT_ROWS,     // x

    // Made by the fusion pass alone, for devices that ask for them. Each means exactly the ops that it replaces, and
    // takes the inputs of qn_fused_input.
    QN_OP_LINEAR,        // [norm,] matmul [, bias] [, gelu] [, scale] [, add]
    QN_OP_GATED_LINEAR,  // [norm,] two of (matmul [, bias]), glu
    QN_OP_QKV,           // [norm,] three of (matmul [, bias]), [norms per head,] [RoPE,] kv write. Q may be absent
    QN_OP_GATED_EXPERTS, // two of expert_matmul, glu
    QN_OP_COUNT,
} qn_op;

// The inputs of a fused op. Those that a pattern lacks are absent.
typedef enum qn_fused_input {
    QN_FUSED_X,
    QN_FUSED_NORM,
    QN_FUSED_NORM_BIAS,                     // with it the norm is a layer norm, and without an RMS norm
    QN_FUSED_MATRIX,                        // up to three: gate, up; or Q, K, V
    QN_FUSED_BIAS = QN_FUSED_MATRIX + 3,    // one for each matrix
    QN_FUSED_HEAD_NORM = QN_FUSED_BIAS + 3, // one for each matrix
    QN_FUSED_ANGLES = QN_FUSED_HEAD_NORM + 3,
    QN_FUSED_KV,
    QN_FUSED_RESIDUAL,
    QN_FUSED_ROUTES,
    QN_MAX_INPUTS,
} qn_fused_input;

typedef enum qn_scan_input {
    QN_SCAN_STATE,
    QN_SCAN_X,
    QN_SCAN_STEPS,
    QN_SCAN_B,
    QN_SCAN_C,
    QN_SCAN_GATE,
    QN_SCAN_A,
    QN_SCAN_D,
} qn_scan_input;

typedef enum qn_delta_input {
    QN_DELTA_STATE,
    QN_DELTA_QKV,
    QN_DELTA_STEPS,
    QN_DELTA_STRENGTHS,
    QN_DELTA_STEP_BIAS,
    QN_DELTA_A,
} qn_delta_input;

typedef enum qn_activation {
    QN_ACTIVATION_SILU,
    QN_ACTIVATION_GELU, // the approximation by tanh
    QN_ACTIVATION_SIGMOID,
    QN_ACTIVATION_CLAMPED, // see qn_clamped_glu
} qn_activation;

typedef struct qn_gating {
    uint32_t activation; // a qn_activation
    float slope;         // of a clamped one
    float limit;
} qn_gating;

// Where a state variable lives. A store is numbered units, and each of its variables has a share of every unit.
typedef enum qn_state_store {
    QN_STORE_PAGES,        // keys and values of all positions
    QN_STORE_WINDOW_PAGES, // those of layers that need only their last positions
    QN_STORE_SLOTS,        // recurrent state, as it is after some position
    QN_STORE_BLOCKS,       // write-once keys and values of frames, as neighbouring pages
    QN_STORE_COUNT,
    QN_PAGED_STORES = QN_STORE_SLOTS,
    QN_STORE_ARENA = QN_STORE_COUNT, // no store: one such block among the computed values
} qn_state_store;

// Which channels of a head turn together, where n pairs turn.
typedef enum qn_rope_pairing {
    QN_ROPE_HALVES,   // i and i + n, as in transformers
    QN_ROPE_ADJACENT, // 2i and 2i + 1, as in GGUF's llama
} qn_rope_pairing;

// How cached keys or values are stored: see device/kv_layout.h.
typedef enum qn_kv_type {
    QN_KV_F16,
    QN_KV_Q8_0,
    QN_KV_TYPE_COUNT,
} qn_kv_type;

typedef struct qn_kv_shape {
    uint32_t heads;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t key_type; // a qn_kv_type
    uint32_t value_type;
} qn_kv_shape;

enum {
    QN_MAX_CHOICES = 64,     // experts for one token
    QN_MAX_TAPS = 16,        // of a causal convolution
    QN_DELTA_ALIGNMENT = 32, // a delta rule's state has room for a multiple of this many values
};

// Several value heads may share a key head and its query.
typedef struct qn_delta_shape {
    uint32_t key_heads;
    uint32_t value_heads;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t tiled; // value head h has key head h % key_heads, as in GGUF. Otherwise neighbours share one
} qn_delta_shape;

static inline uint32_t qn_delta_key_head(const qn_delta_shape *shape, uint32_t value_head) {
    return shape->tiled ? value_head % shape->key_heads : value_head / (shape->value_heads / shape->key_heads);
}

// One record for all ops, so that fusing nodes is merging their attributes. An op leaves zero those that it lacks.
typedef struct qn_attributes {
    float epsilon;         // rms_norm, layer_norm, gated_delta
    float head_epsilon;    // the norms per head of qkv
    float scale;           // scale; attention; the gain of rope_angles; the limit of soft_cap
    qn_gating gating;      // glu
    uint32_t first_column; // columns
    uint32_t pairing;      // rope: a qn_rope_pairing
    uint32_t head_size;    // rope
    uint32_t window;       // attention
    uint32_t store;        // kv_write, attention: the qn_state_store of the pages
    qn_kv_shape kv;        // kv_write, attention
    uint32_t kv_frames;    // kv_write, attention: how many a block holds; 0 for the pages of tokens
    uint32_t stride;       // unfold
    uint32_t has_gelu;     // linear
    uint32_t experts;      // expert_matmul
    uint32_t renormalized; // route
    qn_delta_shape delta;  // gated_delta
} qn_attributes;

typedef struct qn_op_info {
    const char *name;
    bool row_wise;     // an output row depends on the same row of its inputs, and on no position or state
    bool writes_state; // so it runs though nothing reads its output
    bool fused;
    bool multiplies; // by the matrices among its inputs
} qn_op_info;

const qn_op_info *qn_op_info_of(qn_op op);

// Which input of an op that writes state is the variable.
static inline uint32_t qn_written_input(qn_op op) {
    return op == QN_OP_QKV ? QN_FUSED_KV : 0;
}

// Accepts NULL. An unknown name is QUERN_ERROR_ARGUMENT, and lists the known ones.
bool qn_op_name_check(const char *name, quern_error *error);

#endif
