// The Jinja language, as transformers sets it up: sandboxed and immutable, with trim_blocks, lstrip_blocks, loop
// controls and no autoescaping. Callers make values with value.h, text.h, collections.h and json.h.
#ifndef QN_TEXT_JINJA_JINJA_H
#define QN_TEXT_JINJA_JINJA_H

#include <stddef.h>

#include "base/error.h"
#include "text/jinja/run.h"
#include "text/jinja/value.h"

// Immutable, so any number of threads may render one.
typedef struct qn_jinja_template qn_jinja_template;

qn_jinja_template *qn_jinja_parse(const char *source, size_t size, quern_error *error);
void qn_jinja_destroy(qn_jinja_template *parsed);

// Renders with a dict of variables. Returns a string that lives as long as `run`, `parsed` and the variables do.
jinja_value qn_jinja_render(jinja_run *run, const qn_jinja_template *parsed, jinja_value variables);

#endif
