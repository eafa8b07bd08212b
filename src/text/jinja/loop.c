// The for statement and its `loop` variable.
#include "text/jinja/loop.h"

#include "base/checked.h"
#include "text/jinja/builtins.h"
#include "text/jinja/collections.h"
#include "text/jinja/compare.h"
#include "text/jinja/evaluate.h"
#include "text/jinja/scope.h"
#include "text/jinja/text.h"

struct jinja_loop {
    const jinja_node *statement;
    jinja_scope *scope; // that the statement is in
    jinja_value source;
    size_t tested;     // how many of the source's items the statement's condition has seen
    jinja_value items; // those that passed
    size_t index;
    int64_t depth;
    jinja_value last_changed;
};

// Whether there is an item at `index`. The condition is tested no further ahead than that needs, as in Jinja: it may
// read a namespace that the body changes.
static bool reach(jinja_run *run, jinja_loop *loop, size_t index) {
    while (loop->items.count <= index && loop->tested < loop->source.count && !run->failed) {
        jinja_value item = qn_jinja_at(loop->source, loop->tested++);
        jinja_scope *previous = qn_jinja_open_scope(run, loop->scope);
        qn_jinja_assign(run, loop->statement->left, item);
        if (qn_jinja_is_true(qn_jinja_evaluate(run, loop->statement->condition))) {
            qn_jinja_push(run, &loop->items, item);
        }
        qn_jinja_close_scope(run, previous);
    }
    return index < loop->items.count && !run->failed;
}

static void run_loop(jinja_run *run, const jinja_node *statement, jinja_scope *scope, jinja_value iterable,
                     int64_t depth) {
    jinja_loop *loop = qn_jinja_alloc(run, 1, sizeof *loop);
    if (!loop) {
        return;
    }
    *loop =
        (jinja_loop){.statement = statement, .scope = scope, .items = qn_jinja_iterate(run, iterable), .depth = depth};
    if (statement->condition) {
        loop->source = loop->items;
        loop->items = qn_jinja_list(NULL, 0);
    }

    bool completed_a_pass = false;
    for (size_t index = 0; reach(run, loop, index); index++) {
        loop->index = index;
        jinja_scope *previous = qn_jinja_open_scope(run, scope);
        qn_jinja_bind(run, JINJA_SYMBOL_LOOP, (jinja_value){.kind = JINJA_LOOP, .loop = loop});
        qn_jinja_assign(run, statement->left, qn_jinja_at(loop->items, index));
        qn_jinja_execute(run, statement->body);
        qn_jinja_close_scope(run, previous);

        int jump = run->jump;
        run->jump = JINJA_GO_ON;
        completed_a_pass |= jump == JINJA_GO_ON;
        if (jump == JINJA_BREAK) {
            break;
        }
    }

    // Jinja runs the else part unless some pass reached the end of the body.
    if (!completed_a_pass && statement->right) {
        jinja_scope *previous = qn_jinja_open_scope(run, scope);
        qn_jinja_execute(run, statement->right);
        qn_jinja_close_scope(run, previous);
    }
}

void qn_jinja_execute_for(jinja_run *run, const jinja_node *statement) {
    // These two come back to the scope through `loop`, which a namespace can carry out of it.
    jinja_scope *scope = statement->condition || statement->variant ? qn_jinja_keep_scope(run) : run->scope;
    run_loop(run, statement, scope, qn_jinja_evaluate(run, statement->list), 0);
}

jinja_value qn_jinja_recurse_loop(jinja_run *run, const jinja_loop *loop, jinja_value items) {
    if (!loop->statement->variant) {
        return qn_jinja_fail(run, "only a loop marked 'recursive' can be called");
    }
    jinja_value outer = run->output;
    run->output = qn_jinja_literal("");
    run_loop(run, loop->statement, loop->scope, items, loop->depth + 1);
    jinja_value text = run->output;
    run->output = outer;
    return text;
}

size_t qn_jinja_loop_length(jinja_run *run, jinja_loop *loop) {
    reach(run, loop, SIZE_MAX);
    return loop->items.count;
}

// `variant` is what counting starts from.
static jinja_value get_index(jinja_run *run, jinja_loop *loop, int variant) {
    (void)run;
    return qn_jinja_integer((int64_t)loop->index + variant);
}

static jinja_value get_reverse_index(jinja_run *run, jinja_loop *loop, int variant) {
    return qn_jinja_integer((int64_t)(qn_jinja_loop_length(run, loop) - loop->index) - 1 + variant);
}

static jinja_value get_depth(jinja_run *run, jinja_loop *loop, int variant) {
    (void)run;
    return qn_jinja_integer(loop->depth + variant);
}

static jinja_value get_length(jinja_run *run, jinja_loop *loop, int variant) {
    (void)variant;
    return qn_jinja_integer((int64_t)qn_jinja_loop_length(run, loop));
}

// `variant` is the direction.
static jinja_value get_at_edge(jinja_run *run, jinja_loop *loop, int variant) {
    return qn_jinja_boolean(variant < 0 ? loop->index == 0 : !reach(run, loop, loop->index + 1));
}

static jinja_value get_neighbor(jinja_run *run, jinja_loop *loop, int variant) {
    if (get_at_edge(run, loop, variant).integer) {
        return (jinja_value){0};
    }
    return qn_jinja_at(loop->items, variant < 0 ? loop->index - 1 : loop->index + 1);
}

jinja_value qn_jinja_loop_attribute(jinja_run *run, jinja_loop *loop, jinja_value name) {
    static const struct {
        const char *name;
        jinja_value (*get)(jinja_run *run, jinja_loop *loop, int variant);
        int variant;
    } attributes[] = {
        {"index0", get_index, 0},
        {"index", get_index, 1},
        {"first", get_at_edge, -1},
        {"last", get_at_edge, 1},
        {"previtem", get_neighbor, -1},
        {"nextitem", get_neighbor, 1},
        {"length", get_length, 0},
        {"revindex0", get_reverse_index, 0},
        {"revindex", get_reverse_index, 1},
        {"depth0", get_depth, 0},
        {"depth", get_depth, 1},
    };
    for (size_t i = 0; i < QN_COUNT(attributes); i++) {
        if (qn_jinja_text_is(name, attributes[i].name)) {
            return attributes[i].get(run, loop, attributes[i].variant);
        }
    }
    return (jinja_value){0};
}

static jinja_value method_cycle(jinja_run *run, const jinja_call *call) {
    jinja_value choices = call->rest.positional;
    if (choices.count == 0) {
        return qn_jinja_fail(run, "loop.cycle needs something to cycle through");
    }
    return qn_jinja_at(choices, call->self.loop->index % choices.count);
}

static jinja_value method_changed(jinja_run *run, const jinja_call *call) {
    jinja_loop *loop = call->self.loop;
    if (qn_jinja_equal(run, loop->last_changed, call->rest.positional)) {
        return qn_jinja_boolean(false);
    }
    loop->last_changed = qn_jinja_list(NULL, 0);
    qn_jinja_extend(run, &loop->last_changed, call->rest.positional);
    return qn_jinja_boolean(true);
}

const jinja_builtin qn_jinja_loop_methods[] = {
    {"cycle", method_cycle, 0, "*"},
    {"changed", method_changed, 0, "*"},
    {0},
};
