// Variables. Each pass of a loop, each macro call and each block but `if` has a scope of its own.
#ifndef QN_TEXT_JINJA_SCOPE_H
#define QN_TEXT_JINJA_SCOPE_H

#include "text/jinja/run.h"

typedef struct jinja_scope jinja_scope;

// Makes a new scope within `parent` the current one. Returns the one that was, to be given to qn_jinja_close_scope.
jinja_scope *qn_jinja_open_scope(jinja_run *run, jinja_scope *parent);

// Ends the current scope. Its memory is used again, so that a pass of a loop allocates nothing.
void qn_jinja_close_scope(jinja_run *run, jinja_scope *previous);

// The current scope, kept for the rest of the run.
jinja_scope *qn_jinja_keep_scope(jinja_run *run);

void qn_jinja_bind(jinja_run *run, uint32_t symbol, jinja_value value);

// Absent if no scope and no global has it.
jinja_value qn_jinja_look_up(jinja_run *run, uint32_t symbol);

#endif
