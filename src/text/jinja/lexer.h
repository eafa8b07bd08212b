// Cuts a template's source into tokens, and applies whitespace control.
#ifndef QN_TEXT_JINJA_LEXER_H
#define QN_TEXT_JINJA_LEXER_H

#include "text/jinja/run.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END,
    JINJA_TOKEN_TEXT,
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SYMBOL, // an operator, a bracket, or one of {{ }} {% %}
    JINJA_TOKEN_STRING,
    JINJA_TOKEN_NUMBER,
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    uint32_t line;
    jinja_value value; // of a literal; else the token's text
} jinja_token;

// `source` has "\n" for its line ends, and a NUL after it. Returns an array, for qn_free, whose last token is
// JINJA_TOKEN_END, or NULL.
jinja_token *qn_jinja_tokenize(jinja_run *run, jinja_value source);

#endif
