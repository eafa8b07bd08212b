// The parser's steps over the tokens, and the making of nodes.
#include "text/jinja/parser.h"

#include "base/checked.h"
#include "text/jinja/collections.h"
#include "text/jinja/text.h"

static uint32_t symbol_of(jinja_parser *parser, jinja_value name) {
    jinja_value symbol = qn_jinja_dict_get(parser->run, parser->symbols, name);
    if (symbol.kind == JINJA_ABSENT && !parser->run->failed) {
        symbol = qn_jinja_integer((int64_t)parser->symbols.dict->keys.count);
        qn_jinja_dict_set(parser->run, parser->symbols, name, symbol);
    }
    return (uint32_t)symbol.integer;
}

jinja_parser qn_jinja_begin_parser(jinja_run *run, const jinja_token *tokens) {
    static const char *const special_names[] = {[JINJA_SYMBOL_LOOP] = "loop",
                                                [JINJA_SYMBOL_CALLER] = "caller",
                                                [JINJA_SYMBOL_VARARGS] = "varargs",
                                                [JINJA_SYMBOL_KWARGS] = "kwargs"};

    jinja_parser parser = {.run = run, .token = tokens, .symbols = qn_jinja_new_dict(run)};
    for (size_t i = 0; i < QN_COUNT(special_names); i++) {
        symbol_of(&parser, qn_jinja_literal(special_names[i]));
    }
    run->line = tokens->line;
    return parser;
}

const jinja_token *qn_jinja_peek(const jinja_parser *parser) {
    static const jinja_token end = {.kind = JINJA_TOKEN_END, .value = {.kind = JINJA_STRING, .text = ""}};
    return parser->run->failed ? &end : parser->token;
}

jinja_value qn_jinja_advance(jinja_parser *parser) {
    const jinja_token *token = qn_jinja_peek(parser);
    if (token->kind != JINJA_TOKEN_END) {
        parser->token++;
        parser->run->line = parser->token->line;
    }
    return token->value;
}

bool qn_jinja_token_is(const jinja_token *token, const char *text) {
    return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SYMBOL) &&
           qn_jinja_text_is(token->value, text);
}

bool qn_jinja_sees(const jinja_parser *parser, const char *text) {
    return qn_jinja_token_is(qn_jinja_peek(parser), text);
}

bool qn_jinja_accept(jinja_parser *parser, const char *text) {
    bool seen = qn_jinja_sees(parser, text);
    if (seen) {
        qn_jinja_advance(parser);
    }
    return seen;
}

void qn_jinja_fail_expected(jinja_parser *parser, const char *what) {
    static const char *const descriptions[] = {[JINJA_TOKEN_END] = "the end of the template",
                                               [JINJA_TOKEN_TEXT] = "text",
                                               [JINJA_TOKEN_STRING] = "a string",
                                               [JINJA_TOKEN_NUMBER] = "a number"};

    const jinja_token *token = qn_jinja_peek(parser);
    if (descriptions[token->kind]) {
        qn_jinja_fail(parser->run, "expected %s, but found %s", what, descriptions[token->kind]);
    } else {
        qn_jinja_fail(parser->run, "expected %s, but found '%.*s'", what, qn_jinja_quoted_size(token->value),
                      token->value.text);
    }
}

void qn_jinja_expect(jinja_parser *parser, const char *text) {
    if (!qn_jinja_accept(parser, text)) {
        char quoted[32];
        qn_print(quoted, sizeof quoted, "'%s'", text);
        qn_jinja_fail_expected(parser, quoted);
    }
}

jinja_value qn_jinja_expect_name(jinja_parser *parser) {
    if (qn_jinja_peek(parser)->kind != JINJA_TOKEN_NAME) {
        qn_jinja_fail_expected(parser, "a name");
    }
    return qn_jinja_advance(parser);
}

jinja_node *qn_jinja_new_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *left) {
    jinja_node *node = qn_jinja_alloc(parser->run, 1, sizeof *node);
    node = node ? node : &parser->spare;
    *node = (jinja_node){.kind = kind, .line = parser->run->line, .left = left};
    return node;
}

jinja_node *qn_jinja_new_constant(jinja_parser *parser, jinja_value value) {
    // Renders share a constant, so none of them may grow it in place.
    if (value.kind == JINJA_STRING) {
        value = qn_jinja_string(value.text, value.size);
    } else if (qn_jinja_is_sequence(value)) {
        value.item_room = NULL;
    }
    jinja_node *node = qn_jinja_new_node(parser, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

jinja_node *qn_jinja_new_name(jinja_parser *parser, jinja_value name) {
    jinja_node *node = qn_jinja_new_node(parser, NODE_NAME, NULL);
    node->value = name;
    node->symbol = symbol_of(parser, name);
    return node;
}

jinja_node **qn_jinja_link(jinja_node **tail, jinja_node *node) {
    *tail = node;
    return &node->next;
}

jinja_node *qn_jinja_descend(jinja_parser *parser, jinja_rule *rule) {
    if (parser->depth >= JINJA_MAX_SYNTAX_DEPTH) {
        qn_jinja_fail_with(parser->run, QUERN_ERROR_LIMIT, "nesting passes the limit of %d levels",
                           JINJA_MAX_SYNTAX_DEPTH);
        return &parser->spare;
    }
    parser->depth++;
    jinja_node *node = rule(parser);
    parser->depth--;
    return node;
}
