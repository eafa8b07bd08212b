// The parser's state, and its steps over the tokens. After a failure the tokens read as ended, so it unwinds by itself.
#ifndef QN_TEXT_JINJA_PARSER_H
#define QN_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

enum {
    JINJA_MAX_SYNTAX_DEPTH = 100 // statements and brackets within one another
};

typedef struct jinja_parser {
    jinja_run *run;
    const jinja_token *token;
    jinja_value symbols; // a dict from each name to its number
    uint32_t depth;
    bool in_loop;
    int special_names; // a bit for each JINJA_SYMBOL_ met in the macro being parsed
    jinja_node spare;  // stands in for a node that could not be allocated
} jinja_parser;

jinja_parser qn_jinja_begin_parser(jinja_run *run, const jinja_token *tokens);

const jinja_token *qn_jinja_peek(const jinja_parser *parser);

// The value of the current token, which is then passed.
jinja_value qn_jinja_advance(jinja_parser *parser);

// Whether the token is this name or symbol.
bool qn_jinja_token_is(const jinja_token *token, const char *text);
bool qn_jinja_sees(const jinja_parser *parser, const char *text);
bool qn_jinja_accept(jinja_parser *parser, const char *text);
void qn_jinja_expect(jinja_parser *parser, const char *text);
jinja_value qn_jinja_expect_name(jinja_parser *parser);

// "expected WHAT, but found ...".
void qn_jinja_fail_expected(jinja_parser *parser, const char *what);

// Never NULL.
jinja_node *qn_jinja_new_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *left);
jinja_node *qn_jinja_new_constant(jinja_parser *parser, jinja_value value);
jinja_node *qn_jinja_new_name(jinja_parser *parser, jinja_value name);

// Links `node` at `*tail`, and returns the new tail.
jinja_node **qn_jinja_link(jinja_node **tail, jinja_node *node);

// Calls a rule that may lead back to itself, within the limit on depth.
typedef jinja_node *jinja_rule(jinja_parser *parser);
jinja_node *qn_jinja_descend(jinja_parser *parser, jinja_rule *rule);

// In parse_expression.c.
jinja_node *qn_jinja_parse_expression(jinja_parser *parser);
jinja_node *qn_jinja_parse_unconditional(jinja_parser *parser);               // stops before an `if`
jinja_node *qn_jinja_parse_tuple(jinja_parser *parser, jinja_rule *item);     // one item, or several between commas
jinja_node *qn_jinja_parse_filter(jinja_parser *parser, jinja_node *subject); // starts at its name

// In parse_statement.c.
jinja_node *qn_jinja_parse_template(jinja_parser *parser);

#endif
