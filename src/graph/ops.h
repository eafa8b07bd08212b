// The op table: what a node or a command can do, its attributes, and the meaning of each input.
#ifndef QN_GRAPH_OPS_H
#define QN_GRAPH_OPS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

// What a value has one row for. Each axis has a capacity in a plan, and a live count in a step.
typedef enum qn_axis {
    QN_AXIS_TOKENS,
    QN_AXIS_LOGITS,
    QN_AXIS_COUNT,
} qn_axis;

typedef enum qn_op {
    // Ops of the builder, with their inputs. graph/builder.h says what each computes.
    QN_OP_EMBED,       // table
    QN_OP_RMS_NORM,    // x, weight
    QN_OP_MATMUL,      // x, matrix
    QN_OP_ADD,         // x, y
    QN_OP_ADD_BIAS,    // x, bias
    QN_OP_SCALE,       // x
    QN_OP_GLU,         // gate, up
    QN_OP_ROPE_ANGLES, // frequencies
    QN_OP_ROPE,        // x, angles
    QN_OP_KV_WRITE,    // kv, keys, values
    QN_OP_ATTENTION,   // queries, kv
    QN_OP_LOGIT_ROWS,  // x

    // Made by the fusion pass alone, for devices that ask for them. Each means exactly the ops that it replaces, and
    // takes the inputs of qn_fused_input.
    QN_OP_LINEAR,       // [norm,] matmul [, bias] [, scale] [, add]
    QN_OP_GATED_LINEAR, // [norm,] two of (matmul [, bias]), glu
    QN_OP_QKV,          // [norm,] three of (matmul [, bias]), on Q and K [a norm per head and] RoPE, kv write
    QN_OP_COUNT,
} qn_op;

// The inputs of a fused op. Those that a pattern lacks are absent.
typedef enum qn_fused_input {
    QN_FUSED_X,
    QN_FUSED_NORM,
    QN_FUSED_MATRIX,                        // up to three: gate, up; or Q, K, V
    QN_FUSED_BIAS = QN_FUSED_MATRIX + 3,    // one for each matrix
    QN_FUSED_HEAD_NORM = QN_FUSED_BIAS + 3, // Q's, then K's
    QN_FUSED_ANGLES = QN_FUSED_HEAD_NORM + 2,
    QN_FUSED_KV,
    QN_FUSED_RESIDUAL,
    QN_MAX_INPUTS,
} qn_fused_input;

typedef enum qn_activation {
    QN_ACTIVATION_SILU,
} qn_activation;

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

// One record for all ops, so that fusing nodes is merging their attributes. An op leaves zero those that it lacks.
typedef struct qn_attributes {
    float epsilon;       // rms_norm
    float head_epsilon;  // the norms per head of qkv
    float scale;         // scale; attention; the gain of rope_angles
    uint32_t activation; // glu: a qn_activation
    uint32_t pairing;    // rope: a qn_rope_pairing
    uint32_t head_size;  // rope
    uint32_t window;     // attention
    qn_kv_shape kv;      // kv_write, attention
} qn_attributes;

typedef struct qn_op_info {
    const char *name;
    bool row_wise;     // an output row depends on the same row of its inputs, and on no position or state
    bool writes_state; // so it runs though nothing reads its output
    bool fused;
} qn_op_info;

const qn_op_info *qn_op_info_of(qn_op op);

// Accepts NULL. An unknown name is QUERN_ERROR_ARGUMENT, and lists the known ones.
bool qn_op_name_check(const char *name, quern_error *error);

#endif
