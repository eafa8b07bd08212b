// Builds the grammar that a reply must follow, from bytes, tokens and JSON schemas.
//
// The builder keeps its first error, so a caller checks once, at qn_grammar_finish. It copies what it is given. A rule
// may be used any number of times, and choices need not differ in their first bytes.
#ifndef QN_TEXT_GRAMMAR_GRAMMAR_H
#define QN_TEXT_GRAMMAR_GRAMMAR_H

#include "base/json.h"
#include "base/span.h"

typedef struct qn_grammar qn_grammar;
typedef uint32_t qn_rule;

enum {
    QN_RULE_NEVER = 0, // matches nothing, so a choice leaves it out. Also what a builder that has failed returns
    QN_RULE_EMPTY = 1, // matches no text
};

#define QN_UNBOUNDED UINT32_MAX

qn_grammar *qn_grammar_create(quern_error *error);
void qn_grammar_destroy(qn_grammar *grammar);

// The first error, to which a caller may add a prefix such as a tool's name. NULL if there is none.
quern_error *qn_grammar_error(qn_grammar *grammar);

// Makes `root` the whole reply. Fails with the first error, or if nothing matches `root`. It frees what only building
// needed. From then on the grammar never changes, so any number of threads may use it at once.
bool qn_grammar_finish(qn_grammar *grammar, qn_rule root, quern_error *error);

// The bytes that a finished grammar holds.
size_t qn_grammar_size(const qn_grammar *grammar);

// These bytes, in any tokens that are not control tokens.
qn_rule qn_grammar_text(qn_grammar *grammar, const char *text);

// This token; QN_RULE_NEVER for a negative one. Once a grammar names a token, that token no longer counts as its bytes
// anywhere: only this rule and free text take it. A token that ends a reply needs no rule: it may come wherever the
// root may end.
qn_rule qn_grammar_token(qn_grammar *grammar, int32_t token);

qn_rule qn_grammar_sequence(qn_grammar *grammar, const qn_rule *rules, size_t count);
qn_rule qn_grammar_choice(qn_grammar *grammar, const qn_rule *rules, size_t count);
qn_rule qn_grammar_repeat(qn_grammar *grammar, qn_rule rule, uint32_t least, uint32_t most);
qn_rule qn_grammar_optional(qn_grammar *grammar, qn_rule rule);

#define QN_RULES(...) (const qn_rule[]){__VA_ARGS__}, sizeof((const qn_rule[]){__VA_ARGS__}) / sizeof(qn_rule)
#define QN_SEQUENCE(grammar, ...) qn_grammar_sequence(grammar, QN_RULES(__VA_ARGS__))
#define QN_CHOICE(grammar, ...) qn_grammar_choice(grammar, QN_RULES(__VA_ARGS__))

// Nothing, a space, or a line end and a bounded indent: what may stand between the parts of JSON.
qn_rule qn_grammar_space(qn_grammar *grammar);

// Any text, empty too, that holds none of `texts` and none of `tokens`. Other control tokens may be in it. It does not
// take its terminator or trigger, so that comes next:
//     QN_SEQUENCE(g, free, qn_grammar_repeat(g, QN_SEQUENCE(g, trigger, call, free), 0, QN_UNBOUNDED))
qn_rule qn_grammar_free_text(qn_grammar *grammar, const char *const *texts, size_t text_count, const int32_t *tokens,
                             size_t token_count);

enum {
    QN_LONGEST_BARE_KEY = 128 // in bytes, of a key that a schema names and a style writes without quotes
};

// How a value is spelled. A zeroed one is plain JSON.
typedef struct qn_json_style {
    bool is_object;     // the value is an object, whatever else the schema allows
    bool has_any_order; // properties come in any order, not the schema's, in objects that declare at most 64

    // Gemma's calls: {city:<|"|>Paris<|"|>}. With a `quote`, keys are bare, and a string is raw text between two of
    // that rule, which does not hold `quote_text`.
    qn_rule quote;
    const char *quote_text;

    // Qwen's XML. With these three, the outermost object has no braces or commas, and each member is
    //     before_key KEY after_key VALUE after_value        "<parameter=" city ">\n" Paris "\n</parameter>\n"
    // where a string is raw text that ends at the first `after_value`, and any other value is JSON, or
    // Python's True, False or None.
    const char *before_key;
    const char *after_key;
    const char *after_value;
} qn_json_style;

// A value that `schema` accepts, with no space around it. The schema is the root of its own $refs, and NULL allows any
// value. `style` may be NULL. A keyword that cannot be enforced is QUERN_ERROR_UNSUPPORTED, with its name and place.
qn_rule qn_grammar_json(qn_grammar *grammar, json_object *schema, const qn_json_style *style);

typedef enum qn_json_care {
    QN_CARE_STRICT, // as qn_grammar_json

    // A keyword that cannot be enforced is left out. So are the costly ones of a schema that takes more than its share
    // of the work, and one that is still of no use allows any value. Only a lack of memory fails.
    QN_CARE_LENIENT,
    QN_CARE_KEYS_ONLY, // likewise, with less work and no rule
} qn_json_care;

typedef struct qn_json_job {
    json_object *schema;
    qn_rule rule;
    const struct qn_tag_keys *keys; // in a style with tags; NULL if any key may have any value. The grammar owns them
} qn_json_job;

// Sets the rule and the keys of each job. The lenient ones of one call share a budget of their own.
void qn_grammar_json_jobs(qn_grammar *grammar, qn_json_job *jobs, size_t count, const qn_json_style *style,
                          qn_json_care care);

#endif
