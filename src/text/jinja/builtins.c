// Finds a builtin by name, and matches arguments to its signature.
#include "text/jinja/builtins.h"

#include "base/checked.h"
#include "text/jinja/collections.h"
#include "text/jinja/text.h"

static const jinja_builtin *find_in(const jinja_builtin *table, jinja_value name) {
    for (; table && name.kind == JINJA_STRING && name.size > 0 && table->name; table++) {
        if (table->name[0] == name.text[0] && qn_jinja_text_is(name, table->name)) {
            return table;
        }
    }
    return NULL;
}

const jinja_builtin *qn_jinja_find_filter(jinja_value name) {
    static const jinja_builtin *const tables[] = {qn_jinja_text_filters, qn_jinja_layout_filters,
                                                  qn_jinja_number_filters, qn_jinja_collection_filters};

    const jinja_builtin *filter = NULL;
    for (size_t i = 0; i < QN_COUNT(tables) && !filter; i++) {
        filter = find_in(tables[i], name);
    }
    return filter;
}

const jinja_builtin *qn_jinja_find_test(jinja_value name) {
    return find_in(qn_jinja_tests, name);
}

const jinja_builtin *qn_jinja_find_method(jinja_value object, jinja_value name) {
    static const jinja_builtin *const tables[JINJA_KIND_COUNT] = {
        [JINJA_STRING] = qn_jinja_string_methods,  [JINJA_LIST] = qn_jinja_sequence_methods,
        [JINJA_TUPLE] = qn_jinja_sequence_methods, [JINJA_RANGE] = qn_jinja_sequence_methods,
        [JINJA_DICT] = qn_jinja_dict_methods,      [JINJA_CYCLER] = qn_jinja_cycler_methods,
        [JINJA_LOOP] = qn_jinja_loop_methods,
    };
    return find_in(tables[object.kind], name);
}

jinja_value qn_jinja_find_global(jinja_value name) {
    const jinja_builtin *global = find_in(qn_jinja_globals, name);
    return global ? (jinja_value){.kind = JINJA_FUNCTION, .builtin = global} : (jinja_value){0};
}

jinja_value qn_jinja_fail_unknown(jinja_run *run, const char *what, jinja_value name) {
    if (name.kind != JINJA_STRING) {
        return qn_jinja_fail(run, "the name of a %s must be a string", what);
    }
    return qn_jinja_fail(run, "there is no %s named '%.*s'", what, qn_jinja_quoted_size(name), name.text);
}

typedef struct parameter {
    jinja_value name;
    char type; // 0 for any
    bool optional;
} parameter;

// Moves `*signature` on to the next one.
static parameter read_parameter(const char **signature) {
    const char *text = *signature;
    parameter result = {.name = qn_jinja_string(text, strcspn(text, ":? "))};
    text += result.name.size;
    if (*text == ':') {
        result.type = text[1];
        text += 2;
    }
    result.optional = *text == '?';
    text += result.optional;
    *signature = text + (*text == ' ');
    return result;
}

static void check_argument(jinja_run *run, const char *function, const parameter *wanted, jinja_value value) {
    if (wanted->optional && !qn_jinja_is_given(value)) {
        return;
    }
    int name_size = (int)wanted->name.size;
    if (value.kind == JINJA_ABSENT) {
        qn_jinja_fail(run, "%s needs the argument '%.*s'", function, name_size, wanted->name.text);
    } else if ((wanted->type == 's' && value.kind != JINJA_STRING) ||
               (wanted->type == 'i' && !qn_jinja_is_integer(value)) ||
               (wanted->type == 'n' && !qn_jinja_is_number(value))) {
        qn_jinja_fail(run, "the argument '%.*s' of %s cannot be of type %s", name_size, wanted->name.text, function,
                      qn_jinja_type_name(value));
    }
}

static void match_arguments(jinja_run *run, jinja_call *call) {
    const char *function = call->builtin->name;
    const jinja_arguments *arguments = &call->rest;
    size_t count = 0;
    size_t keywords_used = 0;
    for (const char *signature = call->builtin->signature; *signature && count < JINJA_MAX_PARAMETERS; count++) {
        parameter wanted = read_parameter(&signature);
        if (count < arguments->positional.count) {
            call->given[count] = qn_jinja_at(arguments->positional, count);
        } else {
            call->given[count] = qn_jinja_dict_get(run, arguments->keywords, wanted.name);
            keywords_used += call->given[count].kind != JINJA_ABSENT;
        }
        check_argument(run, function, &wanted, call->given[count]);
    }

    if (arguments->positional.count > count) {
        qn_jinja_fail(run, "%s takes at most %zu arguments", function, count);
    } else if (arguments->keywords.kind == JINJA_DICT && keywords_used < arguments->keywords.dict->keys.count) {
        qn_jinja_fail(run, "%s is given a keyword argument that it does not have, or has been given already", function);
    }
}

jinja_value qn_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, const jinja_value *self,
                            const jinja_arguments *arguments) {
    if (!qn_jinja_enter(run)) {
        return qn_jinja_undefined();
    }
    jinja_call call = {.builtin = builtin, .variant = builtin->variant, .rest = *arguments};
    if (self) {
        call.self = *self;
    }
    if (builtin->signature[0] != '*') {
        match_arguments(run, &call);
    }
    jinja_value result = qn_jinja_spend(run, 2) ? builtin->function(run, &call) : qn_jinja_undefined();
    qn_jinja_leave(run);
    return run->failed ? qn_jinja_undefined() : result;
}
