// Parses expressions, from the tightest binding to the loosest.
#include "text/jinja/parser.h"

#include "base/checked.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/builtins.h"
#include "text/jinja/collections.h"
#include "text/jinja/compare.h"
#include "text/jinja/text.h"

// Makes a list or tuple of constants a constant, so that `role in ['user', 'tool']` allocates nothing.
static jinja_node *fold_sequence(jinja_parser *parser, jinja_node *sequence) {
    jinja_value items = qn_jinja_list(NULL, 0);
    for (const jinja_node *item = sequence->list; item; item = item->next) {
        if (item->kind != NODE_CONSTANT || parser->run->failed) {
            return sequence;
        }
        qn_jinja_push(parser->run, &items, item->value);
    }
    items.kind = sequence->kind == NODE_TUPLE ? JINJA_TUPLE : JINJA_LIST;
    return qn_jinja_new_constant(parser, items);
}

// Whether another item comes before `closing`. Passes the comma before the item, or `closing` itself.
static bool another_item(jinja_parser *parser, bool first, const char *closing) {
    if ((first || qn_jinja_accept(parser, ",")) && !qn_jinja_sees(parser, closing)) {
        return !parser->run->failed;
    }
    qn_jinja_expect(parser, closing);
    return false;
}

static jinja_node *parse_list(jinja_parser *parser) {
    jinja_node *list = qn_jinja_new_node(parser, NODE_LIST, NULL);
    for (jinja_node **tail = &list->list; another_item(parser, !list->list, "]");) {
        tail = qn_jinja_link(tail, qn_jinja_parse_expression(parser));
    }
    return fold_sequence(parser, list);
}

static jinja_node *parse_dict(jinja_parser *parser) {
    jinja_node *dict = qn_jinja_new_node(parser, NODE_DICT, NULL);
    for (jinja_node **tail = &dict->list; another_item(parser, !dict->list, "}");) {
        tail = qn_jinja_link(tail, qn_jinja_parse_expression(parser));
        qn_jinja_expect(parser, ":");
        tail = qn_jinja_link(tail, qn_jinja_parse_expression(parser));
    }
    return dict;
}

static jinja_node *parse_parenthesized(jinja_parser *parser) {
    jinja_node *node = qn_jinja_sees(parser, ")") ? qn_jinja_new_node(parser, NODE_TUPLE, NULL)
                                                  : qn_jinja_parse_tuple(parser, qn_jinja_parse_expression);
    qn_jinja_expect(parser, ")");
    return node->kind == NODE_TUPLE ? fold_sequence(parser, node) : node;
}

static jinja_node *parse_name(jinja_parser *parser) {
    static const struct {
        const char *lower;
        const char *capitalized;
        jinja_value value;
    } constants[] = {
        {"true", "True", {.kind = JINJA_BOOLEAN, .integer = 1}},
        {"false", "False", {.kind = JINJA_BOOLEAN}},
        {"none", "None", {.kind = JINJA_NONE}},
    };
    for (size_t i = 0; i < QN_COUNT(constants); i++) {
        if (qn_jinja_accept(parser, constants[i].lower) || qn_jinja_accept(parser, constants[i].capitalized)) {
            return qn_jinja_new_constant(parser, constants[i].value);
        }
    }

    jinja_node *name = qn_jinja_new_name(parser, qn_jinja_peek(parser)->value);
    qn_jinja_advance(parser);
    if (name->symbol <= JINJA_SYMBOL_KWARGS) {
        parser->special_names |= 1 << name->symbol;
    }
    return name;
}

static jinja_node *parse_primary(jinja_parser *parser) {
    jinja_token_kind kind = qn_jinja_peek(parser)->kind;
    if (kind == JINJA_TOKEN_NAME) {
        return parse_name(parser);
    }
    if (kind == JINJA_TOKEN_STRING || kind == JINJA_TOKEN_NUMBER) {
        jinja_value value = qn_jinja_advance(parser);
        while (kind == JINJA_TOKEN_STRING && qn_jinja_peek(parser)->kind == JINJA_TOKEN_STRING) {
            qn_jinja_append(parser->run, &value, qn_jinja_advance(parser));
        }
        return qn_jinja_new_constant(parser, value);
    }

    if (qn_jinja_accept(parser, "(")) {
        return parse_parenthesized(parser);
    }
    if (qn_jinja_accept(parser, "[")) {
        return parse_list(parser);
    }
    if (qn_jinja_accept(parser, "{")) {
        return parse_dict(parser);
    }
    qn_jinja_fail_expected(parser, "an expression");
    return &parser->spare;
}

static jinja_node *parse_argument(jinja_parser *parser) {
    jinja_node *argument = NULL;
    if (qn_jinja_sees(parser, "*") || qn_jinja_sees(parser, "**")) {
        argument = qn_jinja_new_node(parser, NODE_SPREAD, NULL);
        argument->variant = qn_jinja_text_is(qn_jinja_advance(parser), "**");
    } else if (qn_jinja_peek(parser)->kind == JINJA_TOKEN_NAME && qn_jinja_token_is(parser->token + 1, "=")) {
        argument = qn_jinja_new_node(parser, NODE_KEYWORD, NULL);
        argument->value = qn_jinja_advance(parser);
        qn_jinja_advance(parser);
    } else {
        return qn_jinja_parse_expression(parser);
    }
    argument->left = qn_jinja_parse_expression(parser);
    return argument;
}

// Starts after the opening bracket.
static jinja_node *parse_arguments(jinja_parser *parser) {
    jinja_node *first = NULL;
    bool positional_allowed = true;
    for (jinja_node **tail = &first; another_item(parser, !first, ")");) {
        jinja_node *argument = parse_argument(parser);
        bool positional = argument->kind != NODE_KEYWORD && argument->kind != NODE_SPREAD;
        if (positional && !positional_allowed) {
            qn_jinja_fail(parser->run, "a positional argument follows a keyword or a starred one");
        }
        positional_allowed = positional;
        tail = qn_jinja_link(tail, argument);
    }
    return first;
}

static jinja_node *parse_call(jinja_parser *parser, jinja_node *callee) {
    jinja_node *call = qn_jinja_new_node(parser, NODE_CALL, callee);
    call->list = parse_arguments(parser);
    return call;
}

static jinja_node *parse_bound(jinja_parser *parser) {
    if (qn_jinja_sees(parser, ":") || qn_jinja_sees(parser, "]")) {
        return qn_jinja_new_constant(parser, qn_jinja_none());
    }
    return qn_jinja_parse_expression(parser);
}

static jinja_node *parse_subscript(jinja_parser *parser, jinja_node *object) {
    jinja_node *node = qn_jinja_new_node(parser, NODE_ITEM, object);
    node->right =
        qn_jinja_sees(parser, ":") ? parse_bound(parser) : qn_jinja_parse_tuple(parser, qn_jinja_parse_expression);
    if (qn_jinja_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        jinja_node **tail = qn_jinja_link(&node->list, node->right);
        tail = qn_jinja_link(tail, parse_bound(parser));
        qn_jinja_link(tail, qn_jinja_accept(parser, ":") ? parse_bound(parser)
                                                         : qn_jinja_new_constant(parser, qn_jinja_none()));
    }
    qn_jinja_expect(parser, "]");
    return node;
}

static jinja_node *parse_attribute(jinja_parser *parser, jinja_node *object) {
    jinja_node *node = qn_jinja_new_node(parser, NODE_ATTRIBUTE, object);
    if (qn_jinja_peek(parser)->kind == JINJA_TOKEN_NUMBER) {
        node->kind = NODE_ITEM;
        node->right = qn_jinja_new_constant(parser, qn_jinja_advance(parser));
    } else {
        node->value = qn_jinja_expect_name(parser);
    }
    return node;
}

static jinja_node *parse_postfix(jinja_parser *parser, jinja_node *node) {
    for (;;) {
        if (qn_jinja_accept(parser, ".")) {
            node = parse_attribute(parser, node);
        } else if (qn_jinja_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (qn_jinja_accept(parser, "(")) {
            node = parse_call(parser, node);
        } else {
            return node;
        }
    }
}

static jinja_node *parse_builtin_name(jinja_parser *parser, jinja_node *subject, bool is_test) {
    jinja_node *node = qn_jinja_new_node(parser, NODE_BUILTIN, subject);
    node->variant = is_test;
    node->value = qn_jinja_expect_name(parser);
    while (qn_jinja_accept(parser, ".")) {
        qn_jinja_append(parser->run, &node->value, qn_jinja_literal("."));
        qn_jinja_append(parser->run, &node->value, qn_jinja_expect_name(parser));
    }
    node->builtin = is_test ? qn_jinja_find_test(node->value) : qn_jinja_find_filter(node->value);
    return node;
}

jinja_node *qn_jinja_parse_filter(jinja_parser *parser, jinja_node *subject) {
    jinja_node *filter = parse_builtin_name(parser, subject, false);
    if (qn_jinja_accept(parser, "(")) {
        filter->list = parse_arguments(parser);
    }
    return filter;
}

// As in `x is divisibleby 3`.
static bool sees_bare_argument(const jinja_parser *parser) {
    jinja_token_kind kind = qn_jinja_peek(parser)->kind;
    if (kind == JINJA_TOKEN_NAME) {
        return !qn_jinja_sees(parser, "else") && !qn_jinja_sees(parser, "or") && !qn_jinja_sees(parser, "and");
    }
    return kind == JINJA_TOKEN_STRING || kind == JINJA_TOKEN_NUMBER || qn_jinja_sees(parser, "[") ||
           qn_jinja_sees(parser, "{");
}

static jinja_node *parse_test(jinja_parser *parser, jinja_node *subject) {
    bool negated = qn_jinja_accept(parser, "not");
    jinja_node *test = parse_builtin_name(parser, subject, true);
    if (qn_jinja_accept(parser, "(")) {
        test->list = parse_arguments(parser);
    } else if (qn_jinja_sees(parser, "is")) {
        qn_jinja_fail(parser->run, "tests cannot be chained with 'is'");
    } else if (sees_bare_argument(parser)) {
        test->list = parse_postfix(parser, parse_primary(parser));
    }
    return negated ? qn_jinja_new_node(parser, NODE_NOT, test) : test;
}

static jinja_node *parse_signed(jinja_parser *parser) {
    if (!qn_jinja_sees(parser, "-") && !qn_jinja_sees(parser, "+")) {
        return parse_postfix(parser, parse_primary(parser));
    }
    jinja_node *sign = qn_jinja_new_node(parser, NODE_SIGN, NULL);
    sign->variant = qn_jinja_text_is(qn_jinja_advance(parser), "-");
    sign->left = qn_jinja_descend(parser, parse_signed);
    return sign;
}

static jinja_node *parse_filtered(jinja_parser *parser) {
    for (jinja_node *node = parse_signed(parser);;) {
        if (qn_jinja_accept(parser, "|")) {
            node = qn_jinja_parse_filter(parser, node);
        } else if (qn_jinja_accept(parser, "is")) {
            node = parse_test(parser, node);
        } else if (qn_jinja_accept(parser, "(")) {
            node = parse_call(parser, node);
        } else {
            return node;
        }
    }
}

// Passes an operator that binds more tightly than `precedence` and returns it, or -1.
static int accept_operator(jinja_parser *parser, int precedence) {
    for (int i = 0; i < JINJA_OPERATOR_COUNT; i++) {
        if (qn_jinja_operators[i].precedence > precedence && qn_jinja_accept(parser, qn_jinja_operators[i].symbol)) {
            return i;
        }
    }
    return -1;
}

static jinja_node *parse_arithmetic(jinja_parser *parser, int precedence) {
    jinja_node *node = parse_filtered(parser);
    for (int found = accept_operator(parser, precedence); found >= 0; found = accept_operator(parser, precedence)) {
        node = qn_jinja_new_node(parser, NODE_OPERATOR, node);
        node->variant = found;
        node->right = parse_arithmetic(parser, qn_jinja_operators[found].precedence);
    }
    return node;
}

// Passes a comparison and returns it, or -1.
static int accept_comparison(jinja_parser *parser) {
    static const char *const symbols[] = {
        [JINJA_EQUAL] = "==",  [JINJA_NOT_EQUAL] = "!=",        [JINJA_LESS] = "<", [JINJA_LESS_OR_EQUAL] = "<=",
        [JINJA_GREATER] = ">", [JINJA_GREATER_OR_EQUAL] = ">=", [JINJA_IN] = "in"};
    for (int i = 0; i < (int)QN_COUNT(symbols); i++) {
        if (qn_jinja_accept(parser, symbols[i])) {
            return i;
        }
    }
    if (!qn_jinja_accept(parser, "not")) {
        return -1;
    }
    qn_jinja_expect(parser, "in");
    return JINJA_NOT_IN;
}

static jinja_node *parse_comparison(jinja_parser *parser) {
    jinja_node *left = parse_arithmetic(parser, 0);
    int found = accept_comparison(parser);
    if (found < 0) {
        return left;
    }
    jinja_node *chain = qn_jinja_new_node(parser, NODE_COMPARE, left);
    for (jinja_node **tail = &chain->list; found >= 0; found = accept_comparison(parser)) {
        jinja_node *operand = qn_jinja_new_node(parser, NODE_OPERAND, parse_arithmetic(parser, 0));
        operand->variant = found;
        tail = qn_jinja_link(tail, operand);
    }
    return chain;
}

static jinja_node *parse_not(jinja_parser *parser) {
    return qn_jinja_accept(parser, "not") ? qn_jinja_new_node(parser, NODE_NOT, qn_jinja_descend(parser, parse_not))
                                          : parse_comparison(parser);
}

static jinja_node *parse_logic(jinja_parser *parser, bool is_or, jinja_rule *operand) {
    jinja_node *node = operand(parser);
    while (qn_jinja_accept(parser, is_or ? "or" : "and")) {
        node = qn_jinja_new_node(parser, NODE_LOGIC, node);
        node->variant = is_or;
        node->right = operand(parser);
    }
    return node;
}

static jinja_node *parse_and(jinja_parser *parser) {
    return parse_logic(parser, false, parse_not);
}

jinja_node *qn_jinja_parse_unconditional(jinja_parser *parser) {
    return parse_logic(parser, true, parse_and);
}

static jinja_node *parse_conditional(jinja_parser *parser) {
    jinja_node *node = qn_jinja_parse_unconditional(parser);
    while (qn_jinja_accept(parser, "if")) {
        node = qn_jinja_new_node(parser, NODE_CONDITIONAL, node);
        node->condition = qn_jinja_parse_unconditional(parser);
        node->right = qn_jinja_accept(parser, "else") ? qn_jinja_parse_expression(parser) : NULL;
    }
    return node;
}

jinja_node *qn_jinja_parse_expression(jinja_parser *parser) {
    return qn_jinja_descend(parser, parse_conditional);
}

jinja_node *qn_jinja_parse_tuple(jinja_parser *parser, jinja_rule *item) {
    jinja_node *first = item(parser);
    if (!qn_jinja_sees(parser, ",")) {
        return first;
    }
    jinja_node *tuple = qn_jinja_new_node(parser, NODE_TUPLE, NULL);
    jinja_node **tail = qn_jinja_link(&tuple->list, first);
    while (qn_jinja_accept(parser, ",") && !qn_jinja_sees(parser, ")") && !qn_jinja_sees(parser, "}}") &&
           !qn_jinja_sees(parser, "%}")) {
        tail = qn_jinja_link(tail, item(parser));
    }
    return tuple;
}
