// Parses statements. Each rule starts after the tag's name, and stops before the last closing mark.
#include "text/jinja/parser.h"

#include "base/checked.h"
#include "text/jinja/text.h"

static jinja_node *parse_statement(jinja_parser *parser);

// The names that end a body.
static bool sees_end_of_body(const jinja_parser *parser) {
    const jinja_token *token = qn_jinja_peek(parser);
    return qn_jinja_sees(parser, "else") || qn_jinja_sees(parser, "elif") ||
           (token->kind == JINJA_TOKEN_NAME && qn_jinja_text_has_at(token->value, 0, "end"));
}

// Stops at the end of the template, or at the name of a tag that ends a body.
static jinja_node *parse_statements(jinja_parser *parser) {
    jinja_node *first = NULL;
    for (jinja_node **tail = &first; qn_jinja_peek(parser)->kind != JINJA_TOKEN_END;) {
        if (qn_jinja_peek(parser)->kind == JINJA_TOKEN_TEXT) {
            jinja_node *print = qn_jinja_new_node(parser, NODE_PRINT, NULL);
            print->left = qn_jinja_new_constant(parser, qn_jinja_advance(parser));
            tail = qn_jinja_link(tail, print);
        } else if (qn_jinja_accept(parser, "{{")) {
            jinja_node *print = qn_jinja_new_node(parser, NODE_PRINT, NULL);
            print->left = qn_jinja_parse_tuple(parser, qn_jinja_parse_expression);
            tail = qn_jinja_link(tail, print);
            qn_jinja_expect(parser, "}}");
        } else {
            qn_jinja_expect(parser, "{%");
            if (sees_end_of_body(parser)) {
                break;
            }
            tail = qn_jinja_link(tail, qn_jinja_descend(parser, parse_statement));
            qn_jinja_expect(parser, "%}");
        }
    }
    return first;
}

// Closes the current tag and parses what follows. `in_loop` says whether it may break and continue.
static jinja_node *parse_body(jinja_parser *parser, bool in_loop) {
    qn_jinja_accept(parser, ":");
    qn_jinja_expect(parser, "%}");

    bool outer = parser->in_loop;
    parser->in_loop = in_loop;
    jinja_node *body = parse_statements(parser);
    parser->in_loop = outer;
    return body;
}

static jinja_node *parse_variable(jinja_parser *parser) {
    static const char *const constants[] = {"true", "false", "none", "True", "False", "None"};
    for (size_t i = 0; i < QN_COUNT(constants); i++) {
        if (qn_jinja_sees(parser, constants[i])) {
            qn_jinja_fail(parser->run, "cannot assign to '%s'", constants[i]);
        }
    }
    return qn_jinja_new_name(parser, qn_jinja_expect_name(parser));
}

static jinja_node *parse_targets(jinja_parser *parser);

static jinja_node *parse_target(jinja_parser *parser) {
    if (qn_jinja_accept(parser, "(")) {
        jinja_node *targets = qn_jinja_descend(parser, parse_targets);
        qn_jinja_expect(parser, ")");
        return targets;
    }
    jinja_node *target = parse_variable(parser);
    if (target->symbol == JINJA_SYMBOL_LOOP && parser->in_loop) {
        qn_jinja_fail(parser->run, "cannot assign to 'loop' within a loop");
    }
    if (qn_jinja_accept(parser, ".")) {
        target = qn_jinja_new_node(parser, NODE_ATTRIBUTE, target);
        target->value = qn_jinja_expect_name(parser);
    }
    return target;
}

static jinja_node *parse_targets(jinja_parser *parser) {
    return qn_jinja_parse_tuple(parser, parse_target);
}

static jinja_node *parse_if(jinja_parser *parser) {
    jinja_node *first = NULL;
    jinja_node **tail = &first;
    do {
        jinja_node *branch = qn_jinja_new_node(parser, NODE_IF, NULL);
        branch->condition = qn_jinja_parse_tuple(parser, qn_jinja_parse_unconditional);
        branch->body = parse_body(parser, parser->in_loop);
        *tail = branch;
        tail = &branch->right;
    } while (qn_jinja_accept(parser, "elif"));

    if (qn_jinja_accept(parser, "else")) {
        *tail = parse_body(parser, parser->in_loop);
    }
    qn_jinja_expect(parser, "endif");
    return first;
}

static jinja_node *parse_for(jinja_parser *parser) {
    jinja_node *loop = qn_jinja_new_node(parser, NODE_FOR, NULL);
    loop->left = parse_targets(parser);
    qn_jinja_expect(parser, "in");
    loop->list = qn_jinja_parse_tuple(parser, qn_jinja_parse_unconditional);
    loop->condition = qn_jinja_accept(parser, "if") ? qn_jinja_parse_expression(parser) : NULL;
    loop->variant = qn_jinja_accept(parser, "recursive");

    loop->body = parse_body(parser, true);
    if (qn_jinja_accept(parser, "else")) {
        loop->right = parse_body(parser, parser->in_loop && !loop->variant);
    }
    qn_jinja_expect(parser, "endfor");
    return loop;
}

// Parses any further filters of a set block or a filter block, then its body. Returns the last filter.
static jinja_node *parse_captured(jinja_parser *parser, jinja_node *capture, jinja_node *filtered, const char *end) {
    while (qn_jinja_accept(parser, "|")) {
        filtered = qn_jinja_parse_filter(parser, filtered);
    }
    capture->body = parse_body(parser, parser->in_loop);
    qn_jinja_expect(parser, end);
    return filtered;
}

static jinja_node *parse_set(jinja_parser *parser) {
    jinja_node *set = qn_jinja_new_node(parser, NODE_SET, NULL);
    set->left = parse_targets(parser);
    if (qn_jinja_accept(parser, "=")) {
        set->right = qn_jinja_parse_tuple(parser, qn_jinja_parse_expression);
    } else {
        jinja_node *capture = qn_jinja_new_node(parser, NODE_CAPTURE, NULL);
        set->right = parse_captured(parser, capture, capture, "endset");
    }
    return set;
}

static jinja_node *parse_filter_block(jinja_parser *parser) {
    jinja_node *capture = qn_jinja_new_node(parser, NODE_CAPTURE, NULL);
    jinja_node *filtered = parse_captured(parser, capture, qn_jinja_parse_filter(parser, capture), "endfilter");
    return qn_jinja_new_node(parser, NODE_PRINT, filtered);
}

static jinja_node *parse_with(jinja_parser *parser) {
    jinja_node *with = qn_jinja_new_node(parser, NODE_WITH, NULL);
    for (jinja_node **tail = &with->list;
         !qn_jinja_sees(parser, "%}") && (!with->list || qn_jinja_accept(parser, ",")) && !parser->run->failed;) {
        jinja_node *set = qn_jinja_new_node(parser, NODE_SET, parse_targets(parser));
        qn_jinja_expect(parser, "=");
        set->right = qn_jinja_parse_expression(parser);
        tail = qn_jinja_link(tail, set);
    }
    with->body = parse_body(parser, parser->in_loop);
    qn_jinja_expect(parser, "endwith");
    return with;
}

// transformers marks the assistant's text with this, for training. It prints its body, in a scope of its own.
static jinja_node *parse_generation(jinja_parser *parser) {
    jinja_node *with = qn_jinja_new_node(parser, NODE_WITH, NULL);
    with->body = parse_body(parser, false);
    qn_jinja_expect(parser, "endgeneration");
    return with;
}

static jinja_node *parse_parameters(jinja_parser *parser) {
    jinja_node *first = NULL;
    bool needs_default = false;
    qn_jinja_expect(parser, "(");
    for (jinja_node **tail = &first; !qn_jinja_sees(parser, ")") && (!first || qn_jinja_accept(parser, ","));) {
        jinja_node *parameter = parse_variable(parser);
        if (qn_jinja_accept(parser, "=")) {
            parameter->right = qn_jinja_parse_expression(parser);
            needs_default = true;
        } else if (needs_default) {
            qn_jinja_fail(parser->run, "a parameter without a default follows one that has a default");
        }
        tail = qn_jinja_link(tail, parameter);
    }
    qn_jinja_expect(parser, ")");
    return first;
}

static void parse_macro_body(jinja_parser *parser, jinja_node *macro, const char *end) {
    int outer_names = parser->special_names;
    parser->special_names = 0;
    macro->body = parse_body(parser, false);
    macro->variant = parser->special_names;
    parser->special_names |= outer_names;
    qn_jinja_expect(parser, end);

    for (const jinja_node *parameter = macro->list; parameter && !parser->run->failed; parameter = parameter->next) {
        if (parameter->symbol <= JINJA_SYMBOL_KWARGS) {
            macro->variant &= ~(1 << parameter->symbol);
        }
    }
}

static jinja_node *parse_macro(jinja_parser *parser) {
    jinja_node *name = parse_variable(parser);
    jinja_node *set = qn_jinja_new_node(parser, NODE_SET, name);
    jinja_node *macro = qn_jinja_new_node(parser, NODE_MACRO, NULL);
    set->right = macro;
    macro->value = name->value;
    macro->list = parse_parameters(parser);
    parse_macro_body(parser, macro, "endmacro");
    return set;
}

// Prints the call, with the body as its keyword argument `caller`.
static jinja_node *parse_call_block(jinja_parser *parser) {
    jinja_node *macro = qn_jinja_new_node(parser, NODE_MACRO, NULL);
    macro->value = qn_jinja_literal("caller");
    macro->list = qn_jinja_sees(parser, "(") ? parse_parameters(parser) : NULL;

    jinja_node *call = qn_jinja_parse_expression(parser);
    if (call->kind != NODE_CALL) {
        qn_jinja_fail(parser->run, "'call' must be followed by a call");
    }
    jinja_node *keyword = qn_jinja_new_node(parser, NODE_KEYWORD, macro);
    keyword->value = macro->value;
    keyword->next = call->list;
    call->list = keyword;

    parse_macro_body(parser, macro, "endcall");
    return qn_jinja_new_node(parser, NODE_PRINT, call);
}

static jinja_node *parse_jump(jinja_parser *parser, jinja_flow flow) {
    if (!parser->in_loop) {
        qn_jinja_fail(parser->run, "'%s' is outside a loop", flow == JINJA_BREAK ? "break" : "continue");
    }
    jinja_node *jump = qn_jinja_new_node(parser, NODE_JUMP, NULL);
    jump->variant = (int)flow;
    return jump;
}

static jinja_node *parse_break(jinja_parser *parser) {
    return parse_jump(parser, JINJA_BREAK);
}

static jinja_node *parse_continue(jinja_parser *parser) {
    return parse_jump(parser, JINJA_CONTINUE);
}

static jinja_node *parse_print(jinja_parser *parser) {
    jinja_node *with = qn_jinja_new_node(parser, NODE_WITH, NULL);
    for (jinja_node **tail = &with->body;
         !qn_jinja_sees(parser, "%}") && (!with->body || qn_jinja_accept(parser, ",")) && !parser->run->failed;) {
        tail = qn_jinja_link(tail, qn_jinja_new_node(parser, NODE_PRINT, qn_jinja_parse_expression(parser)));
    }
    return with;
}

// Those without a rule need other files or HTML escaping, neither of which a chat template has.
static const struct {
    const char *name;
    jinja_rule *rule;
} tags[] = {
    {"if", parse_if},           {"for", parse_for},
    {"set", parse_set},         {"macro", parse_macro},
    {"call", parse_call_block}, {"filter", parse_filter_block},
    {"with", parse_with},       {"generation", parse_generation},
    {"break", parse_break},     {"continue", parse_continue},
    {"print", parse_print},     {"include", NULL},
    {"import", NULL},           {"from", NULL},
    {"extends", NULL},          {"block", NULL},
    {"autoescape", NULL},
};

static jinja_node *parse_statement(jinja_parser *parser) {
    jinja_value name = qn_jinja_expect_name(parser);
    for (size_t i = 0; i < QN_COUNT(tags); i++) {
        if (!qn_jinja_text_is(name, tags[i].name)) {
            continue;
        }
        if (tags[i].rule) {
            return tags[i].rule(parser);
        }
        qn_jinja_fail(parser->run, "the tag '%s' is not supported in a chat template", tags[i].name);
    }
    qn_jinja_fail(parser->run, "unknown tag '%.*s'", qn_jinja_quoted_size(name), name.text);
    return &parser->spare;
}

jinja_node *qn_jinja_parse_template(jinja_parser *parser) {
    jinja_node *body = parse_statements(parser);
    const jinja_token *token = qn_jinja_peek(parser);
    if (token->kind != JINJA_TOKEN_END) {
        qn_jinja_fail(parser->run, "'%.*s' has no tag to belong to", qn_jinja_quoted_size(token->value),
                      token->value.text);
    }
    return body;
}
