// The op table.
#include "graph/ops.h"

#include <string.h>

static const qn_op_info ops[QN_OP_COUNT] = {
    [QN_OP_EMBED] = {.name = "embed"},
    [QN_OP_EMBED_POSITION] = {.name = "embed_position"},
    [QN_OP_RMS_NORM] = {.name = "rms_norm", .row_wise = true},
    [QN_OP_LAYER_NORM] = {.name = "layer_norm", .row_wise = true},
    [QN_OP_MATMUL] = {.name = "matmul", .row_wise = true, .multiplies = true},
    [QN_OP_ADD] = {.name = "add", .row_wise = true},
    [QN_OP_ADD_BIAS] = {.name = "add_bias", .row_wise = true},
    [QN_OP_SCALE] = {.name = "scale", .row_wise = true},
    [QN_OP_SOFT_CAP] = {.name = "soft_cap", .row_wise = true},
    [QN_OP_COLUMNS] = {.name = "columns", .row_wise = true},
    [QN_OP_UNFOLD] = {.name = "unfold"},
    [QN_OP_GELU] = {.name = "gelu", .row_wise = true},
    [QN_OP_GLU] = {.name = "glu", .row_wise = true},
    [QN_OP_ROPE_ANGLES] = {.name = "rope_angles"},
    [QN_OP_ROPE] = {.name = "rope", .row_wise = true},
    [QN_OP_KV_WRITE] = {.name = "kv_write", .writes_state = true},
    [QN_OP_ATTENTION] = {.name = "attention"},
    [QN_OP_ATTENTION_MAP] = {.name = "attention_map"},
    [QN_OP_ROUTE] = {.name = "route", .row_wise = true},
    [QN_OP_EXPERT_MATMUL] = {.name = "expert_matmul", .row_wise = true, .multiplies = true},
    [QN_OP_COMBINE] = {.name = "combine", .row_wise = true},
    [QN_OP_CAUSAL_CONV] = {.name = "causal_conv", .writes_state = true},
    [QN_OP_SSM_SCAN] = {.name = "ssm_scan", .writes_state = true},
    [QN_OP_GATED_DELTA] = {.name = "gated_delta", .writes_state = true},
    [QN_OP_LOGIT_ROWS] = {.name = "logit_rows"},
    [QN_OP_LINEAR] = {.name = "linear", .row_wise = true, .fused = true, .multiplies = true},
    [QN_OP_GATED_LINEAR] = {.name = "gated_linear", .row_wise = true, .fused = true, .multiplies = true},
    [QN_OP_QKV] = {.name = "qkv", .writes_state = true, .fused = true, .multiplies = true},
    [QN_OP_GATED_EXPERTS] = {.name = "gated_experts", .row_wise = true, .fused = true, .multiplies = true},
};

const qn_op_info *qn_op_info_of(qn_op op) {
    return &ops[op];
}

bool qn_op_name_check(const char *name, quern_error *error) {
    char known[512] = "";
    for (uint32_t op = 0; op < QN_OP_COUNT; op++) {
        if (!name || strcmp(name, qn_op_info_of(op)->name) == 0) {
            return true;
        }
        qn_list_name(known, sizeof known, qn_op_info_of(op)->name);
    }
    return qn_fail(error, QUERN_ERROR_ARGUMENT, "there is no op \"%s\". The ops are: %s", name, known);
}
