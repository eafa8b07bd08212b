// A schema as it is written: its keywords, its references, and the errors that name a place in it.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_DOCUMENT_H
#define QN_TEXT_GRAMMAR_SCHEMA_DOCUMENT_H

#include <string.h>

#include "text/grammar/rules.h"
#include "text/grammar/tag_keys.h"

typedef struct qn_document {
    qn_grammar *grammar;
    qn_workshop *shop;
    json_object *root;
    bool is_lenient;
    bool is_rough;  // it is lenient, and goes without what needs an automaton or multiplies its cases
    qn_memo cases;  // of each schema that has been expanded
    uint32_t depth; // of the expansion that is running
} qn_document;

// For the members of an object, or of NULL. The name and value are json-c's lh_entry_k and qn_member_value.
#define QN_EACH_MEMBER(member, object)                                                                                 \
    for (const struct lh_entry *(member) = qn_first_member(object); (member) != NULL; (member) = (member)->next)

static inline const struct lh_entry *qn_first_member(const json_object *object) {
    return json_object_is_type(object, json_type_object) ? json_object_get_object(object)->head : NULL;
}

static inline json_object *qn_member_value(const struct lh_entry *member) {
    return lh_entry_v(member);
}

// Its bytes are NULL unless it is a string.
static inline qn_span qn_string_of(const json_object *string) {
    const char *bytes =
        json_object_is_type(string, json_type_string) ? json_object_get_string((json_object *)string) : NULL;
    return (qn_span){bytes, bytes ? (size_t)json_object_get_string_len(string) : 0};
}

// Refuses each keyword of a schema that is unknown or malformed. Returns whether the schema says anything of a value by
// itself, and not only through $ref, allOf and their like.
bool qn_check_keywords(qn_document *document, json_object *schema);

// NULL if the keyword is absent or malformed, or if `schema` is no object. Not for `const`, whose value may be null.
// It takes constant time, so it does not look at the parts of a list: a lenient document may have malformed ones.
json_object *qn_keyword(const json_object *schema, const char *name);

// The types that a schema's `type` and OpenAPI's `nullable` allow.
unsigned qn_declared_types(const json_object *schema);

// The schema that this one's $ref names. NULL if it has none, or after a refusal.
json_object *qn_follow_reference(qn_document *document, json_object *schema);

// Fails with the keyword's name and place, and `reason` after them. A lenient document goes on without the keyword.
void qn_refuse_keyword(qn_document *document, json_object *schema, const char *name, const char *reason);

// The same, if the workshop has just failed on the keyword's value. Its message is the reason.
void qn_blame_keyword(qn_document *document, json_object *schema, const char *name);

#endif
