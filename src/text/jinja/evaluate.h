// Walks the tree: expressions in evaluate.c, statements in execute.c and calls in call.c.
#ifndef QN_TEXT_JINJA_EVALUATE_H
#define QN_TEXT_JINJA_EVALUATE_H

#include "text/jinja/run.h"
#include "text/jinja/syntax.h"

typedef struct jinja_macro {
    const jinja_node *definition;
    struct jinja_scope *scope;
} jinja_macro;

jinja_value qn_jinja_evaluate(jinja_run *run, const jinja_node *expression);

// Runs a body in the current scope, adding to the output, until its end, a failure or a pending jump.
void qn_jinja_execute(jinja_run *run, const jinja_node *body);

// The same, but returns the text instead.
jinja_value qn_jinja_capture(jinja_run *run, const jinja_node *body);

// Assigns to a name, a tuple of targets or an attribute of a namespace.
void qn_jinja_assign(jinja_run *run, const jinja_node *target, jinja_value value);

jinja_value qn_jinja_evaluate_call(jinja_run *run, const jinja_node *node);
jinja_value qn_jinja_evaluate_builtin(jinja_run *run, const jinja_node *node);

#endif
