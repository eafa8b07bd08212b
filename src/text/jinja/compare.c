// Equality, order, membership and hashing, as in Python.
#include "text/jinja/compare.h"

#include <math.h>

#include "base/checked.h"
#include "base/hash.h"
#include "text/jinja/collections.h"
#include "text/jinja/text.h"

typedef enum order {
    BEFORE,
    SAME,
    AFTER,
    UNORDERED, // a NaN
} order;

static order order_of(int64_t left, int64_t right) {
    if (left == right) {
        return SAME;
    }
    return left < right ? BEFORE : AFTER;
}

static order order_strings(jinja_run *run, jinja_value left, jinja_value right) {
    size_t shared = qn_min(left.size, right.size);
    if (!qn_jinja_spend(run, shared / 64)) {
        return UNORDERED;
    }
    int difference = memcmp(left.text, right.text, shared);
    return difference ? order_of(difference, 0) : order_of((int64_t)left.size, (int64_t)right.size);
}

static order order_numbers(jinja_run *run, jinja_value left, jinja_value right) {
    if (qn_jinja_is_integer(left) && qn_jinja_is_integer(right)) {
        return order_of(left.integer, right.integer);
    }
    if (left.kind == JINJA_BIG_INTEGER && right.kind == JINJA_BIG_INTEGER) {
        return left.size == right.size ? order_strings(run, left, right)
                                       : order_of((int64_t)left.size, (int64_t)right.size);
    }
    if (left.kind != JINJA_FLOAT && right.kind != JINJA_FLOAT) {
        return left.kind == JINJA_BIG_INTEGER ? AFTER : BEFORE;
    }

    double a = qn_jinja_to_double(left);
    double b = qn_jinja_to_double(right);
    if (a == b) {
        return SAME;
    }
    if (isnan(a) || isnan(b)) {
        return UNORDERED;
    }
    return a < b ? BEFORE : AFTER;
}

// The index of the first items that differ, or the shorter count.
static size_t first_difference(jinja_run *run, jinja_value left, jinja_value right) {
    size_t index = 0;
    while (index < left.count && index < right.count && qn_jinja_spend(run, 1) &&
           qn_jinja_equal(run, qn_jinja_at(left, index), qn_jinja_at(right, index))) {
        index++;
    }
    return index;
}

static bool equal_dicts(jinja_run *run, jinja_value left, jinja_value right) {
    bool equal = left.dict->keys.count == right.dict->keys.count;
    for (size_t i = 0; equal && left.dict != right.dict && i < left.dict->keys.count; i++) {
        jinja_value other = qn_jinja_dict_get(run, right, left.dict->keys.items[i]);
        equal = qn_jinja_spend(run, 1) && qn_jinja_equal(run, left.dict->values.items[i], other);
    }
    return equal;
}

static bool contains(jinja_run *run, jinja_value container, jinja_value item) {
    if (container.kind == JINJA_STRING) {
        if (item.kind != JINJA_STRING) {
            qn_jinja_fail_type(run, "search a string for", item);
            return false;
        }
        return qn_jinja_find(run, container, item, 0) != JINJA_NOT_FOUND;
    }
    if (container.kind == JINJA_DICT) {
        return qn_jinja_dict_get(run, container, item).kind != JINJA_ABSENT;
    }

    jinja_value items = qn_jinja_iterate(run, container);
    for (size_t i = 0; i < items.count && qn_jinja_spend(run, 1); i++) {
        if (qn_jinja_equal(run, qn_jinja_at(items, i), item)) {
            if (container.kind == JINJA_GENERATOR) {
                container.cursor->position -= items.count - i - 1;
            }
            return true;
        }
    }
    return false;
}

static bool equal_collections(jinja_run *run, jinja_value left, jinja_value right) {
    if (left.kind == JINJA_DICT) {
        return equal_dicts(run, left, right);
    }
    if (left.kind != JINJA_VIEW) {
        return left.count == right.count && first_difference(run, left, right) == left.count;
    }

    // Keys and items compare as sets, and values are never equal.
    bool equal = left.count == right.count && left.flavor != JINJA_VALUES && right.flavor != JINJA_VALUES;
    for (size_t i = 0; equal && i < left.count; i++) {
        equal = contains(run, right, qn_jinja_at(left, i));
    }
    return equal;
}

bool qn_jinja_equal(jinja_run *run, jinja_value left, jinja_value right) {
    if (left.kind == JINJA_STRING && right.kind == JINJA_STRING) {
        return left.size == right.size && order_strings(run, left, right) == SAME;
    }
    if (qn_jinja_is_number(left) && qn_jinja_is_number(right)) {
        return order_numbers(run, left, right) == SAME;
    }
    if (left.kind != right.kind) {
        return false;
    }
    if (left.kind <= JINJA_NONE) {
        return true;
    }
    if (!qn_jinja_is_sequence(left) && left.kind != JINJA_VIEW && left.kind != JINJA_DICT) {
        return qn_jinja_identical(run, left, right);
    }

    if (!qn_jinja_enter(run)) {
        return false;
    }
    bool equal = equal_collections(run, left, right);
    qn_jinja_leave(run);
    return equal;
}

bool qn_jinja_identical(jinja_run *run, jinja_value left, jinja_value right) {
    if (left.kind != right.kind || left.kind == JINJA_UNDEFINED) {
        return false;
    }
    if (left.kind <= JINJA_STRING) {
        return qn_jinja_equal(run, left, right);
    }
    if (left.kind <= JINJA_VIEW) {
        return left.items == right.items && left.count == right.count && left.stride == right.stride &&
               (left.kind != JINJA_RANGE || left.first == right.first);
    }
    if (left.kind == JINJA_FUNCTION) {
        return left.builtin == right.builtin && left.self == right.self;
    }
    return left.dict == right.dict; // each of the other kinds is one pointer to a struct
}

static order order_values(jinja_run *run, jinja_value left, jinja_value right) {
    // Sequences are ordered by the first items that differ.
    while (left.kind == right.kind && (left.kind == JINJA_LIST || left.kind == JINJA_TUPLE) && qn_jinja_spend(run, 1)) {
        size_t index = first_difference(run, left, right);
        if (index == left.count || index == right.count) {
            return order_of((int64_t)left.count, (int64_t)right.count);
        }
        left = qn_jinja_at(left, index);
        right = qn_jinja_at(right, index);
    }

    if (qn_jinja_is_number(left) && qn_jinja_is_number(right)) {
        return order_numbers(run, left, right);
    }
    if (left.kind == JINJA_STRING && right.kind == JINJA_STRING) {
        return order_strings(run, left, right);
    }
    if (left.kind == JINJA_UNDEFINED || right.kind == JINJA_UNDEFINED) {
        qn_jinja_fail_type(run, "compare", left.kind == JINJA_UNDEFINED ? left : right);
    }
    qn_jinja_fail(run, "cannot put values of types %s and %s in order", qn_jinja_type_name(left),
                  qn_jinja_type_name(right));
    return UNORDERED;
}

bool qn_jinja_compare(jinja_run *run, jinja_comparison comparison, jinja_value left, jinja_value right) {
    static const bool holds[][UNORDERED + 1] = {
        [JINJA_LESS] = {[BEFORE] = true},
        [JINJA_LESS_OR_EQUAL] = {[BEFORE] = true, [SAME] = true},
        [JINJA_GREATER] = {[AFTER] = true},
        [JINJA_GREATER_OR_EQUAL] = {[AFTER] = true, [SAME] = true},
    };

    if (comparison == JINJA_EQUAL || comparison == JINJA_NOT_EQUAL) {
        return qn_jinja_equal(run, left, right) == (comparison == JINJA_EQUAL);
    }
    if (comparison == JINJA_IN || comparison == JINJA_NOT_IN) {
        return contains(run, right, left) == (comparison == JINJA_IN);
    }
    return holds[comparison][order_values(run, left, right)];
}

uint64_t qn_jinja_hash(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_STRING && qn_jinja_spend_bytes(run, value.size)) {
        return qn_hash(value.text, value.size, 0);
    }
    if (qn_jinja_is_number(value)) {
        double number = qn_jinja_to_double(value) + 0.0; // so that 1, 1.0 and true agree, and both zeros
        return qn_hash(&number, sizeof number, 0);
    }

    uint64_t hash = 0;

    if (value.kind == JINJA_TUPLE && qn_jinja_enter(run)) {
        for (size_t i = 0; i < value.count && qn_jinja_spend(run, 1); i++) {
            uint64_t item = qn_jinja_hash(run, qn_jinja_at(value, i));
            hash = qn_hash(&item, sizeof item, hash);
        }
        qn_jinja_leave(run);
    } else if (value.kind == JINJA_LIST || value.kind == JINJA_DICT || value.kind == JINJA_VIEW) {
        qn_jinja_fail_type(run, "make a key of", value);
    }
    return hash;
}
