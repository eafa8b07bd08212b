// Executes statements.
#include "text/jinja/evaluate.h"

#include "text/jinja/collections.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"
#include "text/jinja/scope.h"
#include "text/jinja/text.h"

static void unpack(jinja_run *run, const jinja_node *targets, jinja_value value) {
    jinja_value items = qn_jinja_iterate(run, value);
    size_t count = 0;
    for (const jinja_node *target = targets; target; target = target->next, count++) {
        if (count < items.count) {
            qn_jinja_assign(run, target, qn_jinja_at(items, count));
        }
    }
    if (count != items.count) {
        qn_jinja_fail(run, "cannot unpack %zu values into %zu names", items.count, count);
    }
}

void qn_jinja_assign(jinja_run *run, const jinja_node *target, jinja_value value) {
    if (!qn_jinja_spend(run, 1)) {
        return;
    }
    if (target->kind == NODE_NAME) {
        qn_jinja_bind(run, target->symbol, value);
        return;
    }
    if (target->kind == NODE_TUPLE) {
        unpack(run, target->list, value);
        return;
    }

    jinja_value object = qn_jinja_evaluate(run, target->left);
    if (object.kind != JINJA_NAMESPACE) {
        qn_jinja_fail_type(run, "set an attribute of", object);
    }
    qn_jinja_set_in_namespace(run, object, target->value, value);
}

// A jump out of a filter block or a set block drops what the block held.
static void execute_print(jinja_run *run, const jinja_node *node) {
    jinja_value text = qn_jinja_to_string(run, qn_jinja_evaluate(run, node->left));
    if (run->jump == JINJA_GO_ON) {
        qn_jinja_append(run, &run->output, text);
    }
}

static void execute_set(jinja_run *run, const jinja_node *node) {
    jinja_value value = qn_jinja_evaluate(run, node->right);
    if (run->jump == JINJA_GO_ON) {
        qn_jinja_assign(run, node->left, value);
    }
}

static void execute_if(jinja_run *run, const jinja_node *node) {
    while (!qn_jinja_is_true(qn_jinja_evaluate(run, node->condition))) {
        node = node->right;
        if (!node || node->kind != NODE_IF || node->next) {
            qn_jinja_execute(run, node);
            return;
        }
    }
    qn_jinja_execute(run, node->body);
}

static void execute_with(jinja_run *run, const jinja_node *node) {
    jinja_scope *outer = qn_jinja_open_scope(run, run->scope);
    jinja_scope *inner = run->scope;
    for (const jinja_node *set = node->list; set; set = set->next) {
        run->scope = outer; // the values do not see one another
        jinja_value value = qn_jinja_evaluate(run, set->right);
        run->scope = inner;
        qn_jinja_assign(run, set->left, value);
    }
    qn_jinja_execute(run, node->body);
    qn_jinja_close_scope(run, outer);
}

static void execute_jump(jinja_run *run, const jinja_node *node) {
    run->jump = node->variant;
}

static void (*const executors[NODE_KIND_COUNT])(jinja_run *run, const jinja_node *node) = {
    [NODE_PRINT] = execute_print, [NODE_IF] = execute_if,     [NODE_FOR] = qn_jinja_execute_for,
    [NODE_SET] = execute_set,     [NODE_WITH] = execute_with, [NODE_JUMP] = execute_jump,
};

void qn_jinja_execute(jinja_run *run, const jinja_node *body) {
    if (!qn_jinja_enter(run)) {
        return;
    }
    uint32_t outer_line = run->line;
    for (const jinja_node *node = body; node && run->jump == JINJA_GO_ON && qn_jinja_spend(run, 1); node = node->next) {
        run->line = node->line;
        executors[node->kind](run, node);
    }
    run->line = outer_line;
    qn_jinja_leave(run);
}

jinja_value qn_jinja_capture(jinja_run *run, const jinja_node *body) {
    jinja_value outer = run->output;
    run->output = qn_jinja_literal("");
    qn_jinja_execute(run, body);
    jinja_value text = run->output;
    run->output = outer;
    return text;
}
