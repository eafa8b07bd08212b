// Turns cases into rules, as the files that do so share it.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_COMPILER_H
#define QN_TEXT_GRAMMAR_SCHEMA_COMPILER_H

#include "text/grammar/schema/facts.h"

// Where a value stands, so far as the style makes that matter.
typedef enum qn_place {
    QN_PLACE_ANY,
    QN_PLACE_OUTERMOST, // of a style that wants an object
    QN_PLACE_IN_TAGS,
    QN_PLACE_COUNT,
} qn_place;

// How a list's items are set apart.
typedef struct qn_punctuation {
    qn_rule open;
    qn_rule lead;
    qn_rule separator;
    qn_rule close;
} qn_punctuation;

typedef struct qn_task {
    qn_case c;
    qn_place place;
    qn_rule rule; // declared, and not yet defined
} qn_task;

// A key in tags, as all the cases of the outermost object have it.
typedef struct qn_tag {
    qn_tag_key key;
    struct qn_tag_cases *cases;
    const qn_automaton *strings; // the raw text that `key.json` leaves, if that is set
} qn_tag;

typedef struct qn_compiler {
    qn_document document;
    qn_grammar *grammar;
    qn_workshop *shop;
    qn_json_style style;

    qn_punctuation brackets;
    qn_punctuation braces;
    qn_rule colon;
    qn_rule quote;
    const qn_automaton *raw_text; // what the style's raw strings may be; NULL if it has none

    qn_memo tag_numbers; // by name
    qn_tag *tags;
    size_t tag_count;
    size_t tag_capacity;
    qn_tag other_tags;

    qn_memo rules[QN_PLACE_COUNT]; // by case
    qn_task *tasks;
    size_t task_count;
    size_t task_capacity;
} qn_compiler;

// Sets the job's rule and keys, or fails the workshop.
void qn_compile_document(qn_grammar *grammar, qn_json_job *job, const qn_json_style *style, qn_json_care care,
                         bool is_rough);

// The rule for a value that meets any of the cases. It is defined later, so a schema's depth costs no stack.
qn_rule qn_compile_cases(qn_compiler *compiler, qn_cases cases, qn_place place);

// For a value of `types` that meets one case. Only its parts are defined later.
qn_rule qn_compile_case(qn_compiler *compiler, qn_case c, unsigned types, qn_place place);

qn_rule qn_compile_array(qn_compiler *compiler, qn_case c);
qn_rule qn_compile_object(qn_compiler *compiler, qn_case c, qn_place place);

// A string in double quotes, with only the escapes that JSON needs.
qn_span qn_spell_string(qn_workshop *shop, qn_span text);
qn_rule qn_compile_quoted(qn_compiler *compiler, qn_characters characters);

qn_rule qn_compile_list(qn_compiler *compiler, qn_list list, const qn_punctuation *punctuation);

// ---- Tags -----------------------------------------------------------------------------------------------------------

// These are in the order of their use. A NULL name stands for all that no case has as a property.

// `cases` are those of the outermost object. For each, qn_note_members gives every member to qn_note_tag.
void qn_gather_tags(qn_compiler *compiler, qn_cases cases);
void qn_note_members(qn_compiler *compiler, qn_case c);
void qn_note_tag(qn_compiler *compiler, const char *name, qn_cases cases);

// Sets each key's `json`.
void qn_tell_json_from_strings(qn_compiler *compiler);

qn_rule qn_compile_tagged(qn_compiler *compiler, const char *name, qn_cases cases);

// NULL after a failure.
const qn_tag_keys *qn_keep_tag_keys(qn_compiler *compiler);

#endif
