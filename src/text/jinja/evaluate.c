// Evaluates expressions.
#include "text/jinja/evaluate.h"

#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/collections.h"
#include "text/jinja/compare.h"
#include "text/jinja/scope.h"

static jinja_value evaluate_constant(jinja_run *run, const jinja_node *node) {
    (void)run;
    return node->value;
}

static jinja_value evaluate_name(jinja_run *run, const jinja_node *node) {
    jinja_value value = qn_jinja_look_up(run, node->symbol);
    if (value.kind == JINJA_ABSENT) {
        return (jinja_value){.kind = JINJA_UNDEFINED, .text = node->value.text, .size = node->value.size};
    }
    return value;
}

static jinja_value evaluate_sequence(jinja_run *run, const jinja_node *node) {
    jinja_value sequence = qn_jinja_list(NULL, 0);
    for (const jinja_node *item = node->list; item; item = item->next) {
        qn_jinja_push(run, &sequence, qn_jinja_evaluate(run, item));
    }
    sequence.kind = node->kind == NODE_TUPLE ? JINJA_TUPLE : JINJA_LIST;
    return sequence;
}

static jinja_value evaluate_dict(jinja_run *run, const jinja_node *node) {
    jinja_value dict = qn_jinja_new_dict(run);
    for (const jinja_node *entry = node->list; entry; entry = entry->next->next) {
        jinja_value key = qn_jinja_evaluate(run, entry);
        qn_jinja_dict_set(run, dict, key, qn_jinja_evaluate(run, entry->next));
    }
    return dict;
}

static jinja_value evaluate_attribute(jinja_run *run, const jinja_node *node) {
    return qn_jinja_get_attribute(run, qn_jinja_evaluate(run, node->left), node->value);
}

static jinja_value evaluate_item(jinja_run *run, const jinja_node *node) {
    jinja_value object = qn_jinja_evaluate(run, node->left);
    return qn_jinja_get_item(run, object, qn_jinja_evaluate(run, node->right));
}

static jinja_value evaluate_slice(jinja_run *run, const jinja_node *node) {
    jinja_value object = qn_jinja_evaluate(run, node->left);
    jinja_value start = qn_jinja_evaluate(run, node->list);
    jinja_value stop = qn_jinja_evaluate(run, node->list->next);
    return qn_jinja_slice(run, object, start, stop, qn_jinja_evaluate(run, node->list->next->next));
}

static jinja_value evaluate_not(jinja_run *run, const jinja_node *node) {
    return qn_jinja_boolean(!qn_jinja_is_true(qn_jinja_evaluate(run, node->left)));
}

static jinja_value evaluate_sign(jinja_run *run, const jinja_node *node) {
    return qn_jinja_apply_sign(run, qn_jinja_evaluate(run, node->left), node->variant);
}

static jinja_value evaluate_operator(jinja_run *run, const jinja_node *node) {
    jinja_value left = qn_jinja_evaluate(run, node->left);
    return qn_jinja_operate(run, (jinja_operator)node->variant, left, qn_jinja_evaluate(run, node->right));
}

static jinja_value evaluate_logic(jinja_run *run, const jinja_node *node) {
    jinja_value left = qn_jinja_evaluate(run, node->left);
    return qn_jinja_is_true(left) == (bool)node->variant ? left : qn_jinja_evaluate(run, node->right);
}

static jinja_value evaluate_comparison(jinja_run *run, const jinja_node *node) {
    jinja_value left = qn_jinja_evaluate(run, node->left);
    for (const jinja_node *operand = node->list; operand; operand = operand->next) {
        jinja_value right = qn_jinja_evaluate(run, operand->left);
        if (!qn_jinja_compare(run, (jinja_comparison)operand->variant, left, right)) {
            return qn_jinja_boolean(false);
        }
        left = right;
    }
    return qn_jinja_boolean(true);
}

static jinja_value evaluate_conditional(jinja_run *run, const jinja_node *node) {
    const jinja_node *chosen = qn_jinja_is_true(qn_jinja_evaluate(run, node->condition)) ? node->left : node->right;
    return chosen ? qn_jinja_evaluate(run, chosen) : qn_jinja_undefined();
}

static jinja_value evaluate_capture(jinja_run *run, const jinja_node *node) {
    jinja_scope *previous = qn_jinja_open_scope(run, run->scope);
    jinja_value text = qn_jinja_capture(run, node->body);
    qn_jinja_close_scope(run, previous);
    return text;
}

static jinja_value evaluate_macro(jinja_run *run, const jinja_node *node) {
    jinja_macro *macro = qn_jinja_alloc(run, 1, sizeof *macro);
    if (!macro) {
        return qn_jinja_undefined();
    }
    *macro = (jinja_macro){node, qn_jinja_keep_scope(run)};
    return (jinja_value){.kind = JINJA_MACRO, .macro = macro};
}

static jinja_value (*const evaluators[NODE_KIND_COUNT])(jinja_run *run, const jinja_node *node) = {
    [NODE_CONSTANT] = evaluate_constant,
    [NODE_NAME] = evaluate_name,
    [NODE_LIST] = evaluate_sequence,
    [NODE_TUPLE] = evaluate_sequence,
    [NODE_DICT] = evaluate_dict,
    [NODE_ATTRIBUTE] = evaluate_attribute,
    [NODE_ITEM] = evaluate_item,
    [NODE_SLICE] = evaluate_slice,
    [NODE_CALL] = qn_jinja_evaluate_call,
    [NODE_BUILTIN] = qn_jinja_evaluate_builtin,
    [NODE_NOT] = evaluate_not,
    [NODE_SIGN] = evaluate_sign,
    [NODE_OPERATOR] = evaluate_operator,
    [NODE_LOGIC] = evaluate_logic,
    [NODE_COMPARE] = evaluate_comparison,
    [NODE_CONDITIONAL] = evaluate_conditional,
    [NODE_CAPTURE] = evaluate_capture,
    [NODE_MACRO] = evaluate_macro,
};

jinja_value qn_jinja_evaluate(jinja_run *run, const jinja_node *expression) {
    if (!qn_jinja_enter(run)) {
        return qn_jinja_undefined();
    }
    uint32_t outer_line = run->line;
    run->line = expression->line;
    jinja_value value = evaluators[expression->kind](run, expression);
    run->line = outer_line;
    qn_jinja_leave(run);
    return run->failed ? qn_jinja_undefined() : value;
}
