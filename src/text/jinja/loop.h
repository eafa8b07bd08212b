// The for statement and its `loop` variable.
#ifndef QN_TEXT_JINJA_LOOP_H
#define QN_TEXT_JINJA_LOOP_H

#include "text/jinja/run.h"
#include "text/jinja/syntax.h"

typedef struct jinja_loop jinja_loop;

void qn_jinja_execute_for(jinja_run *run, const jinja_node *statement);

// `loop(items)`: the text of the same statement over other items.
jinja_value qn_jinja_recurse_loop(jinja_run *run, const jinja_loop *loop, jinja_value items);

size_t qn_jinja_loop_length(jinja_run *run, jinja_loop *loop);

// Absent if there is none by that name.
jinja_value qn_jinja_loop_attribute(jinja_run *run, jinja_loop *loop, jinja_value name);

#endif
