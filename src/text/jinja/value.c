// What every value has: a truth and a type.
#include "text/jinja/value.h"

#include "base/print.h"
#include "text/jinja/collections.h"

bool qn_jinja_is_true(jinja_value value) {
    if (qn_jinja_is_integer(value)) {
        return value.integer != 0;
    }
    if (qn_jinja_is_sequence(value) || value.kind == JINJA_VIEW) {
        return value.count > 0;
    }
    switch (value.kind) {
    case JINJA_FLOAT:
        return value.number != 0;
    case JINJA_STRING:
        return value.size > 0;
    case JINJA_DICT:
        return value.dict->keys.count > 0;
    default:
        return value.kind > JINJA_NONE;
    }
}

const char *qn_jinja_type_name(jinja_value value) {
    static const char *const names[JINJA_KIND_COUNT] = {
        [JINJA_ABSENT] = "nothing",    [JINJA_UNDEFINED] = "Undefined", [JINJA_NONE] = "NoneType",
        [JINJA_BOOLEAN] = "bool",      [JINJA_INTEGER] = "int",         [JINJA_FLOAT] = "float",
        [JINJA_BIG_INTEGER] = "int",   [JINJA_STRING] = "str",          [JINJA_LIST] = "list",
        [JINJA_TUPLE] = "tuple",       [JINJA_RANGE] = "range",         [JINJA_GENERATOR] = "generator",
        [JINJA_DICT] = "dict",         [JINJA_NAMESPACE] = "Namespace", [JINJA_CYCLER] = "Cycler",
        [JINJA_JOINER] = "Joiner",     [JINJA_LOOP] = "LoopContext",    [JINJA_MACRO] = "Macro",
        [JINJA_FUNCTION] = "function",
    };
    static const char *const views[] = {
        [JINJA_KEYS] = "dict_keys", [JINJA_VALUES] = "dict_values", [JINJA_ITEMS] = "dict_items"};
    return value.kind == JINJA_VIEW ? views[value.flavor] : names[value.kind];
}

double qn_jinja_to_double(jinja_value number) {
    if (number.kind == JINJA_BIG_INTEGER) {
        return qn_parse_double(number.text, NULL); // a NUL follows the digits
    }
    return number.kind == JINJA_FLOAT ? number.number : (double)number.integer;
}
