// The rows pass. A prompt needs logits for one row in hundreds, so all that follows the last write of state is computed
// for the logit rows alone, wherever the model asked for them. Nodes that nothing needs go too.
#include "plan/draft.h"

typedef enum need {
    NEED_NOTHING,
    NEED_LOGIT_ROWS,
    NEED_ALL_ROWS,
} need;

// Attention over frames, or over keys that an earlier block wrote. Beside its own keys, its queries are best left to be
// fused with them.
static bool reads_earlier_keys(const qn_node *nodes, const qn_node *node) {
    if (node->op != QN_OP_ATTENTION) {
        return false;
    }
    for (const qn_node *end = node; node->attributes.kv_frames == 0 && end > nodes && end[-1].block == node->block;
         end--) {
        if (end[-1].op == QN_OP_KV_WRITE) {
            return false;
        }
    }
    return true;
}

static need need_of_node(const qn_node *nodes, const qn_node *node, const need *needs) {
    const qn_op_info *info = qn_op_info_of(node->op);
    if (info->writes_state) {
        return NEED_ALL_ROWS;
    }
    if (needs[node->output] == NEED_NOTHING) {
        return NEED_NOTHING;
    }
    bool narrows = info->row_wise || node->op == QN_OP_LOGIT_ROWS || reads_earlier_keys(nodes, node);
    return narrows ? needs[node->output] : NEED_ALL_ROWS;
}

static void find_needs(const qn_draft *draft, need *needs) {
    needs[draft->result] = NEED_LOGIT_ROWS;
    if (draft->readout != QN_NO_VALUE) {
        needs[draft->readout] = NEED_ALL_ROWS;
    }
    for (uint32_t n = draft->node_count; n-- > 0;) {
        const qn_node *node = &draft->nodes[n];
        need wanted = need_of_node(draft->nodes, node, needs);
        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            if (wanted > needs[node->inputs[i]]) {
                needs[node->inputs[i]] = wanted;
            }
        }
    }
}

// The value that holds the logit rows of `value`, adding the node that picks them if there is none yet.
static qn_value narrow(qn_draft *draft, qn_value *narrowed, qn_value value, uint32_t block) {
    const qn_value_info *info = &draft->values[value];
    if (narrowed[value] != QN_NO_VALUE) {
        return narrowed[value];
    }
    if (info->kind != QN_VALUE_COMPUTED || info->axis == QN_AXIS_LOGITS) {
        return value;
    }

    narrowed[value] = draft->value_count++;
    draft->values[narrowed[value]] = *info;
    draft->values[narrowed[value]].axis = QN_AXIS_LOGITS;
    draft->nodes[draft->node_count++] = (qn_node){
        .op = QN_OP_LOGIT_ROWS, .axis = QN_AXIS_LOGITS, .block = block, .inputs = {value}, .output = narrowed[value]};
    return narrowed[value];
}

bool qn_pass_rows(qn_draft *draft, quern_error *error) {
    need *needs = qn_arena_alloc(&draft->arena, draft->value_count, sizeof *needs, error);
    qn_value *narrowed = qn_arena_alloc(&draft->arena, draft->value_count, sizeof *narrowed, error);
    qn_node *nodes = qn_arena_alloc(&draft->arena, 2 * (size_t)draft->node_count, sizeof *nodes, error);
    if (!needs || !narrowed || !nodes) {
        return false;
    }
    find_needs(draft, needs);

    const qn_node *old_nodes = draft->nodes;
    uint32_t old_count = draft->node_count;
    draft->nodes = nodes;
    draft->node_count = 0;

    for (uint32_t n = 0; n < old_count; n++) {
        qn_node node = old_nodes[n];
        need wanted = need_of_node(old_nodes, &old_nodes[n], needs);
        if (wanted == NEED_NOTHING) {
            continue;
        }
        if (node.op == QN_OP_LOGIT_ROWS) {
            narrowed[node.output] = narrow(draft, narrowed, node.inputs[0], node.block);
            continue;
        }

        if (wanted == NEED_LOGIT_ROWS) {
            for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
                node.inputs[i] = narrow(draft, narrowed, node.inputs[i], node.block);
            }
            node.axis = QN_AXIS_LOGITS;
            draft->values[node.output].axis = QN_AXIS_LOGITS;
        }
        draft->nodes[draft->node_count++] = node;
    }

    draft->result = narrow(draft, narrowed, draft->result, 0);
    return true;
}
