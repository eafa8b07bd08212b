// The tests that follow `is`.
#include "text/jinja/builtins.h"

#include "text/jinja/arithmetic.h"
#include "text/jinja/compare.h"
#include "text/jinja/letters.h"
#include "text/jinja/print.h"

#define KIND(name) (1 << JINJA_##name)

enum {
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT) | KIND(BIG_INTEGER),
    // What has a length and items. Jinja's Undefined has both.
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(JOINER) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static jinja_value test_kind(jinja_run *run, const jinja_call *call) {
    (void)run;
    return qn_jinja_boolean(call->variant & (1 << call->self.kind));
}

static jinja_value test_truth(jinja_run *run, const jinja_call *call) {
    return qn_jinja_boolean(qn_jinja_identical(run, call->self, qn_jinja_boolean(call->variant)));
}

static jinja_value test_same(jinja_run *run, const jinja_call *call) {
    return qn_jinja_boolean(qn_jinja_identical(run, call->self, call->given[0]));
}

static jinja_value test_remainder(jinja_run *run, const jinja_call *call) {
    jinja_value remainder =
        qn_jinja_operate(run, JINJA_MODULO, call->self, qn_jinja_or(call->given[0], qn_jinja_integer(2)));
    return qn_jinja_boolean(qn_jinja_equal(run, remainder, qn_jinja_integer(call->variant)));
}

static jinja_value test_comparison(jinja_run *run, const jinja_call *call) {
    return qn_jinja_boolean(qn_jinja_compare(run, (jinja_comparison)call->variant, call->self, call->given[0]));
}

static jinja_value test_case(jinja_run *run, const jinja_call *call) {
    return qn_jinja_boolean(qn_jinja_has_case(run, qn_jinja_to_string(run, call->self), (jinja_case)call->variant));
}

static jinja_value test_escaped(jinja_run *run, const jinja_call *call) {
    (void)run;
    return qn_jinja_boolean(call->self.flavor == JINJA_MARKUP);
}

static jinja_value test_exists(jinja_run *run, const jinja_call *call) {
    (void)run;
    return qn_jinja_boolean((call->variant ? qn_jinja_find_test(call->self) : qn_jinja_find_filter(call->self)) !=
                            NULL);
}

const jinja_builtin qn_jinja_tests[] = {
    {"defined", test_kind, ~KIND(UNDEFINED), ""},
    {"undefined", test_kind, KIND(UNDEFINED), ""},
    {"none", test_kind, KIND(NONE), ""},
    {"boolean", test_kind, KIND(BOOLEAN), ""},
    {"integer", test_kind, KIND(INTEGER) | KIND(BIG_INTEGER), ""},
    {"float", test_kind, KIND(FLOAT), ""},
    {"number", test_kind, NUMBERS, ""},
    {"string", test_kind, KIND(STRING), ""},
    {"mapping", test_kind, KIND(DICT), ""},
    {"sequence", test_kind, SEQUENCES, ""},
    {"iterable", test_kind, ITERABLES, ""},
    {"callable", test_kind, CALLABLES, ""},
    {"true", test_truth, true, ""},
    {"false", test_truth, false, ""},
    {"sameas", test_same, 0, "other"},
    {"odd", test_remainder, 1, ""},
    {"even", test_remainder, 0, ""},
    {"divisibleby", test_remainder, 0, "num"},
    {"lower", test_case, JINJA_LOWER, ""},
    {"upper", test_case, JINJA_UPPER, ""},
    {"escaped", test_escaped, 0, ""},
    {"filter", test_exists, false, ""},
    {"test", test_exists, true, ""},
    {"in", test_comparison, JINJA_IN, "seq"},
    {"==", test_comparison, JINJA_EQUAL, "other"},
    {"eq", test_comparison, JINJA_EQUAL, "other"},
    {"equalto", test_comparison, JINJA_EQUAL, "other"},
    {"!=", test_comparison, JINJA_NOT_EQUAL, "other"},
    {"ne", test_comparison, JINJA_NOT_EQUAL, "other"},
    {"<", test_comparison, JINJA_LESS, "other"},
    {"lt", test_comparison, JINJA_LESS, "other"},
    {"lessthan", test_comparison, JINJA_LESS, "other"},
    {"<=", test_comparison, JINJA_LESS_OR_EQUAL, "other"},
    {"le", test_comparison, JINJA_LESS_OR_EQUAL, "other"},
    {">", test_comparison, JINJA_GREATER, "other"},
    {"gt", test_comparison, JINJA_GREATER, "other"},
    {"greaterthan", test_comparison, JINJA_GREATER, "other"},
    {">=", test_comparison, JINJA_GREATER_OR_EQUAL, "other"},
    {"ge", test_comparison, JINJA_GREATER_OR_EQUAL, "other"},
    {0},
};
