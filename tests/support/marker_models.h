// Tiny models whose vocabularies have the markers of real ones, and engines with real chat templates.
#ifndef QN_TESTS_MARKER_MODELS_H
#define QN_TESTS_MARKER_MODELS_H

#include "base/bytes.h"
#include "support/engine_testing.h"

// Tokens to add, 18 at most. Lists end with NULL.
typedef struct vocabulary {
    const char *controls[10];
    const char *words[10];
} vocabulary;

quern_model *open_with(const char *variant, const vocabulary *added);

// `name` is that of a template among the public test files, such as "Qwen3.5-4B", or is Jinja source itself.
qn_bytes read_template(const char *name);

quern_engine *engine_with_template(const quern_model *model, const char *name, uint32_t context);

#endif
