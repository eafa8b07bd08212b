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

    qn_memo rules[QN_PLACE_COUNT]; // by case
    qn_task *tasks;
    size_t task_count;
    size_t task_capacity;
} qn_compiler;

// The rule for a value that meets any of the cases. It is defined later, so a schema's depth costs no stack.
qn_rule qn_compile_cases(qn_compiler *compiler, qn_cases cases, qn_place place);

qn_rule qn_compile_object(qn_compiler *compiler, qn_case c, qn_place place);

// A string in double quotes, with only the escapes that JSON needs.
qn_word qn_spell_string(qn_workshop *shop, qn_word text);
qn_rule qn_compile_quoted(qn_compiler *compiler, qn_characters characters);

qn_rule qn_compile_list(qn_compiler *compiler, qn_list list, const qn_punctuation *punctuation);

#endif
