// A finished graph, as the passes read it.
#ifndef QN_GRAPH_GRAPH_H
#define QN_GRAPH_GRAPH_H

#include "base/arena.h"
#include "graph/builder.h"

typedef enum qn_value_kind {
    QN_VALUE_NONE, // QN_NO_VALUE alone
    QN_VALUE_COMPUTED,
    QN_VALUE_WEIGHT,
    QN_VALUE_KV,
    QN_VALUE_WRITE_ONCE_KV,
    QN_VALUE_TRANSIENT_KV,
    QN_VALUE_RECURRENT, // `width` floats in each slot, in the order that its device likes
} qn_value_kind;

typedef struct qn_value_info {
    qn_value_kind kind;
    uint32_t width;
    qn_axis axis;                 // of a computed value, which is always F32
    uint32_t frames;              // of a value on that axis, or of a write-once or transient KV variable
    const qn_weight_info *weight; // of a weight
    qn_kv_shape kv;               // of a KV variable
    uint32_t window;              // of a KV variable
} qn_value_info;

// Whether it lasts from step to step, in a store.
static inline bool qn_is_state(const qn_value_info *value) {
    return value->kind == QN_VALUE_KV || value->kind == QN_VALUE_WRITE_ONCE_KV || value->kind == QN_VALUE_RECURRENT;
}

static inline qn_state_store qn_store_of(const qn_value_info *state) {
    switch (state->kind) {
    case QN_VALUE_RECURRENT:
        return QN_STORE_SLOTS;
    case QN_VALUE_WRITE_ONCE_KV:
        return QN_STORE_BLOCKS;
    case QN_VALUE_TRANSIENT_KV:
        return QN_STORE_ARENA;
    default:
        return state->window > 0 ? QN_STORE_WINDOW_PAGES : QN_STORE_PAGES;
    }
}

typedef struct qn_node {
    qn_op op;
    qn_axis axis;    // whose rows it computes
    uint32_t frames; // on that axis
    uint32_t block;
    qn_value inputs[QN_MAX_INPUTS];
    qn_value output; // QN_NO_VALUE if it only writes state
    qn_attributes attributes;
} qn_node;

struct qn_graph {
    qn_value_info *values; // indexed by qn_value
    size_t value_count;
    size_t value_capacity;

    qn_node *nodes; // each after those that it reads
    size_t node_count;
    size_t node_capacity;

    const char **block_names;
    size_t block_count;
    size_t block_capacity;

    uint32_t window; // the longest that a KV variable keeps; 0 if none has one
    bool has_write_once;
    qn_value input; // may be QN_NO_VALUE, as may `readout`
    qn_value logits;
    qn_value readout;
    qn_arena arena; // names, weight records and constants
    quern_error error;
};

// For the builder's ops. Each returns QN_NO_VALUE after an error. A node on the axis of frames that names no count has
// that of its first computed input.
qn_value qn_graph_add_value(qn_graph *graph, const qn_value_info *value);
qn_value qn_graph_add_node(qn_graph *graph, qn_node node, uint32_t output_width);
qn_value qn_declare_recurrent(qn_graph *graph, uint64_t floats);

// Records that the model does not hang together, naming the current block. Returns `holds`, and false after any error.
bool qn_graph_require(qn_graph *graph, bool holds, const char *format, ...) QN_PRINTF(3, 4);

#endif
