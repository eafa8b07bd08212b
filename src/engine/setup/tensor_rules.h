// The rules of override_tensor: a list of PATTERN=DEVICE, where the pattern is a regular expression.
#ifndef QN_ENGINE_SETUP_TENSOR_RULES_H
#define QN_ENGINE_SETUP_TENSOR_RULES_H

#include "base/error.h"

typedef struct qn_tensor_rule {
    const char *pattern; // in the list
    size_t pattern_size;
    char device[32];
    void *code; // the pattern, compiled
} qn_tensor_rule;

// Reads the first rule of `*list`, and moves that past it. Release the rule even after a failure.
bool qn_tensor_rule_read(const char **list, qn_tensor_rule *rule, quern_error *error);
void qn_tensor_rule_release(qn_tensor_rule *rule);

// Whether the pattern is found in a weight's name. Parts of one tensor all have its name.
bool qn_tensor_rule_matches(const qn_tensor_rule *rule, const char *name, bool *matches, quern_error *error);

#endif
