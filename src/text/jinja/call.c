// Calls: gathers the arguments, and hands them to a macro or a builtin.
#include "text/jinja/evaluate.h"

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/collections.h"
#include "text/jinja/compare.h"
#include "text/jinja/loop.h"
#include "text/jinja/scope.h"
#include "text/jinja/text.h"

enum {
    LOCAL_ARGUMENTS = 3 // as many as this need no allocation
};

static void add_keyword(jinja_run *run, jinja_arguments *arguments, jinja_value name, jinja_value value) {
    if (arguments->keywords.kind == JINJA_ABSENT) {
        arguments->keywords = qn_jinja_new_dict(run);
    }
    if (name.kind != JINJA_STRING) {
        qn_jinja_fail_type(run, "name an argument with", name);
    } else if (qn_jinja_dict_get(run, arguments->keywords, name).kind != JINJA_ABSENT) {
        qn_jinja_fail(run, "the argument '%.*s' is given twice", qn_jinja_quoted_size(name), name.text);
    }
    qn_jinja_dict_set(run, arguments->keywords, name, value);
}

static void spread_keywords(jinja_run *run, jinja_arguments *arguments, jinja_value dict) {
    if (dict.kind != JINJA_DICT) {
        qn_jinja_fail_type(run, "take keyword arguments from", dict);
    }
    for (size_t i = 0; !run->failed && i < dict.dict->keys.count; i++) {
        add_keyword(run, arguments, qn_jinja_at(dict.dict->keys, i), qn_jinja_at(dict.dict->values, i));
    }
}

static void gather(jinja_run *run, const jinja_node *list, jinja_value local[LOCAL_ARGUMENTS],
                   jinja_arguments *arguments) {
    *arguments = (jinja_arguments){.positional = qn_jinja_list(local, 0)};
    for (const jinja_node *node = list; node && !run->failed; node = node->next) {
        bool wrapped = node->kind == NODE_KEYWORD || node->kind == NODE_SPREAD;
        jinja_value value = qn_jinja_evaluate(run, wrapped ? node->left : node);
        if (node->kind == NODE_KEYWORD) {
            add_keyword(run, arguments, node->value, value);
        } else if (node->kind == NODE_SPREAD && node->variant) {
            spread_keywords(run, arguments, value);
        } else if (node->kind == NODE_SPREAD) {
            qn_jinja_extend(run, &arguments->positional, qn_jinja_iterate(run, value));
        } else if (arguments->positional.count < LOCAL_ARGUMENTS) { // none follows a spread, so they are still local
            local[arguments->positional.count++] = value;
        } else {
            qn_jinja_push(run, &arguments->positional, value);
        }
    }
}

static bool uses(const jinja_node *macro, int symbol) {
    return macro->variant & (1 << symbol);
}

// Whether a parameter that no positional argument filled has this name.
static bool takes_keyword(jinja_run *run, const jinja_node *macro, size_t positional_count, jinja_value name) {
    size_t index = 0;
    for (const jinja_node *parameter = macro->list; parameter && qn_jinja_spend(run, 1); parameter = parameter->next) {
        if (index++ >= positional_count && qn_jinja_equal(run, parameter->value, name)) {
            return true;
        }
    }
    return uses(macro, JINJA_SYMBOL_CALLER) && qn_jinja_text_is(name, "caller");
}

static void bind_extra_keywords(jinja_run *run, const jinja_node *macro, const jinja_arguments *arguments) {
    jinja_value extra = uses(macro, JINJA_SYMBOL_KWARGS) ? qn_jinja_new_dict(run) : (jinja_value){0};
    const jinja_dict *keywords = arguments->keywords.dict;
    for (size_t i = 0; keywords && i < keywords->keys.count && !run->failed; i++) {
        jinja_value name = qn_jinja_at(keywords->keys, i);
        if (takes_keyword(run, macro, arguments->positional.count, name)) {
            continue;
        }
        if (extra.kind == JINJA_ABSENT) {
            qn_jinja_fail(run, "the macro '%.*s' cannot take the keyword argument '%.*s'",
                          qn_jinja_quoted_size(macro->value), macro->value.text, qn_jinja_quoted_size(name), name.text);
        }
        qn_jinja_dict_set(run, extra, name, qn_jinja_at(keywords->values, i));
    }

    if (uses(macro, JINJA_SYMBOL_KWARGS)) {
        qn_jinja_bind(run, JINJA_SYMBOL_KWARGS, extra);
    }
    if (uses(macro, JINJA_SYMBOL_CALLER)) {
        qn_jinja_bind(run, JINJA_SYMBOL_CALLER,
                      qn_jinja_dict_get(run, arguments->keywords, qn_jinja_literal("caller")));
    }
}

static void bind_extra_positional(jinja_run *run, const jinja_node *macro, jinja_value positional, size_t taken) {
    if (uses(macro, JINJA_SYMBOL_VARARGS)) {
        jinja_value extra = {.kind = JINJA_TUPLE, .stride = 1};
        for (size_t i = taken; i < positional.count; i++) {
            qn_jinja_push(run, &extra, qn_jinja_at(positional, i));
        }
        qn_jinja_bind(run, JINJA_SYMBOL_VARARGS, extra);
    } else if (positional.count > taken) {
        qn_jinja_fail(run, "the macro '%.*s' takes at most %zu arguments", qn_jinja_quoted_size(macro->value),
                      macro->value.text, taken);
    }
}

// A parameter that is not given is bound as absent, which reads as undefined, until its default is evaluated.
static void bind_parameters(jinja_run *run, const jinja_node *macro, const jinja_arguments *arguments) {
    size_t index = 0;
    for (const jinja_node *parameter = macro->list; parameter && qn_jinja_spend(run, 1);
         parameter = parameter->next, index++) {
        bool positional = index < arguments->positional.count;
        qn_jinja_bind(run, parameter->symbol,
                      positional ? qn_jinja_at(arguments->positional, index)
                                 : qn_jinja_dict_get(run, arguments->keywords, parameter->value));
    }
    bind_extra_positional(run, macro, arguments->positional, index);
    bind_extra_keywords(run, macro, arguments);

    for (const jinja_node *parameter = macro->list; parameter && !run->failed; parameter = parameter->next) {
        if (parameter->right && qn_jinja_look_up(run, parameter->symbol).kind == JINJA_ABSENT) {
            qn_jinja_bind(run, parameter->symbol, qn_jinja_evaluate(run, parameter->right));
        }
    }
}

static jinja_value call_macro(jinja_run *run, const jinja_macro *macro, const jinja_arguments *arguments) {
    jinja_scope *previous = qn_jinja_open_scope(run, macro->scope);
    bind_parameters(run, macro->definition, arguments);
    jinja_value text = qn_jinja_capture(run, macro->definition->body);
    qn_jinja_close_scope(run, previous);
    return text;
}

static jinja_value call_value(jinja_run *run, const jinja_value *callee, const jinja_arguments *arguments) {
    switch (callee->kind) {
    case JINJA_MACRO:
        return call_macro(run, callee->macro, arguments);
    case JINJA_FUNCTION:
        return qn_jinja_invoke(run, callee->builtin, callee->self, arguments);
    case JINJA_JOINER:
        return callee->cursor->position++ > 0 ? callee->cursor->source : qn_jinja_literal("");
    case JINJA_LOOP:
        if (arguments->positional.count != 1) {
            return qn_jinja_fail(run, "a loop is called with one argument");
        }
        return qn_jinja_recurse_loop(run, callee->loop, qn_jinja_at(arguments->positional, 0));
    default:
        return qn_jinja_fail_type(run, "call", *callee);
    }
}

// A method that is called at once refers to `self`, which saves allocating a copy of it.
static jinja_value evaluate_callee(jinja_run *run, const jinja_node *node, jinja_value *self) {
    if (node->kind != NODE_ATTRIBUTE) {
        return qn_jinja_evaluate(run, node);
    }
    *self = qn_jinja_evaluate(run, node->left);
    const jinja_builtin *method = qn_jinja_find_method(*self, node->value);
    if (method && method->function) {
        return (jinja_value){.kind = JINJA_FUNCTION, .builtin = method, .self = self};
    }
    return qn_jinja_get_attribute(run, *self, node->value);
}

jinja_value qn_jinja_evaluate_call(jinja_run *run, const jinja_node *node) {
    jinja_value self;
    jinja_value callee = evaluate_callee(run, node->left, &self);

    jinja_value local[LOCAL_ARGUMENTS];
    jinja_arguments arguments;
    gather(run, node->list, local, &arguments);
    return run->failed ? qn_jinja_undefined() : call_value(run, &callee, &arguments);
}

jinja_value qn_jinja_evaluate_builtin(jinja_run *run, const jinja_node *node) {
    jinja_value subject = qn_jinja_evaluate(run, node->left);
    if (!node->builtin) {
        return qn_jinja_fail_unknown(run, node->variant ? "test" : "filter", node->value);
    }

    jinja_value local[LOCAL_ARGUMENTS];
    jinja_arguments arguments;
    gather(run, node->list, local, &arguments);
    return qn_jinja_invoke(run, node->builtin, &subject, &arguments);
}
