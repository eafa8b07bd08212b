// Attributes, items and slices.
#include "text/jinja/access.h"

#include "text/jinja/builtins.h"
#include "text/jinja/collections.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

static jinja_value missing(jinja_value name, jinja_flavor why) {
    jinja_value undefined = qn_jinja_with_flavor(qn_jinja_undefined(), why);
    if (name.kind == JINJA_STRING) {
        undefined.text = name.text;
        undefined.size = name.size;
    }
    return undefined;
}

static jinja_value bind_method(jinja_run *run, jinja_value object, jinja_value name, const jinja_builtin *method) {
    if (!method->function) {
        return missing(name, JINJA_FORBIDDEN);
    }
    jinja_value *self = qn_jinja_alloc(run, 1, sizeof *self);
    if (!self) {
        return qn_jinja_undefined();
    }
    *self = object;
    return (jinja_value){.kind = JINJA_FUNCTION, .builtin = method, .self = self};
}

static jinja_value find_attribute(jinja_run *run, jinja_value object, jinja_value name) {
    if (name.kind != JINJA_STRING) {
        return (jinja_value){0};
    }
    const jinja_builtin *method = qn_jinja_find_method(object, name);
    if (method) {
        return bind_method(run, object, name, method);
    }

    if (object.kind == JINJA_NAMESPACE) {
        return qn_jinja_dict_get(run, object, name);
    }
    if (object.kind == JINJA_LOOP) {
        return qn_jinja_loop_attribute(run, object.loop, name);
    }
    if (object.kind == JINJA_CYCLER && qn_jinja_text_is(name, "current")) {
        return qn_jinja_at(object.cursor->source, object.cursor->position);
    }
    if (object.kind == JINJA_TUPLE && object.flavor == JINJA_GROUP && object.count == 2) {
        if (qn_jinja_text_is(name, "grouper") || qn_jinja_text_is(name, "list")) {
            return qn_jinja_at(object, qn_jinja_text_is(name, "list"));
        }
    }
    return (jinja_value){0};
}

static jinja_value find_character(jinja_run *run, jinja_value string, int64_t index) {
    size_t start = qn_jinja_character_offset(run, string, index);
    bool is_before_start = start == 0 && index < -1 && qn_jinja_character_offset(run, string, index + 1) == 0;
    if (start == string.size || is_before_start) {
        return (jinja_value){0};
    }
    size_t end = start;
    qn_jinja_next_character(string, &end);
    return qn_jinja_substring(string, start, end);
}

static jinja_value find_item(jinja_run *run, jinja_value object, jinja_value key) {
    if (object.kind == JINJA_DICT && key.kind != JINJA_LIST && key.kind != JINJA_DICT) {
        return qn_jinja_dict_get(run, object, key);
    }
    if (object.kind == JINJA_STRING && qn_jinja_is_integer(key)) {
        return find_character(run, object, key.integer);
    }
    if (qn_jinja_is_sequence(object) && qn_jinja_is_integer(key)) {
        int64_t index = key.integer < 0 ? key.integer + (int64_t)object.count : key.integer;
        if (index >= 0 && index < (int64_t)object.count) {
            return qn_jinja_at(object, (size_t)index);
        }
    }
    return (jinja_value){0};
}

typedef jinja_value finder(jinja_run *run, jinja_value object, jinja_value key);

static jinja_value look_up(jinja_run *run, jinja_value object, jinja_value key, finder *preferred, finder *otherwise) {
    if (object.kind == JINJA_UNDEFINED) {
        return qn_jinja_fail_type(run, "look into", object);
    }
    jinja_value found = preferred(run, object, key);
    if (found.kind == JINJA_ABSENT && otherwise) {
        found = otherwise(run, object, key);
    }
    return found.kind == JINJA_ABSENT ? missing(key, JINJA_NO_MEMBER) : found;
}

jinja_value qn_jinja_get_attribute(jinja_run *run, jinja_value object, jinja_value name) {
    return look_up(run, object, name, find_attribute, find_item);
}

jinja_value qn_jinja_get_item(jinja_run *run, jinja_value object, jinja_value key) {
    return look_up(run, object, key, find_item, find_attribute);
}

jinja_value qn_jinja_get_only_attribute(jinja_run *run, jinja_value object, jinja_value name) {
    return look_up(run, object, name, find_attribute, NULL);
}

// A step of a path is an index if it is all digits.
static jinja_value path_step(jinja_value part) {
    int64_t index = 0;
    for (size_t i = 0; i < part.size; i++) {
        if (part.text[i] < '0' || part.text[i] > '9' || index > INT32_MAX) {
            return part;
        }
        index = 10 * index + (part.text[i] - '0');
    }
    return part.size > 0 ? qn_jinja_integer(index) : part;
}

static jinja_value follow(jinja_run *run, jinja_value object, jinja_value step, jinja_value fallback) {
    jinja_value found = qn_jinja_get_item(run, object, step);
    return found.kind == JINJA_UNDEFINED && qn_jinja_is_given(fallback) ? fallback : found;
}

jinja_value qn_jinja_get_path(jinja_run *run, jinja_value object, jinja_value path, jinja_value fallback) {
    if (path.kind != JINJA_STRING) {
        return qn_jinja_is_given(path) ? follow(run, object, path, fallback) : object;
    }
    for (size_t from = 0; from <= path.size && qn_jinja_spend(run, 1);) {
        size_t dot = qn_jinja_find(run, path, qn_jinja_literal("."), from);
        size_t to = dot == JINJA_NOT_FOUND ? path.size : dot;
        object = follow(run, object, path_step(qn_jinja_substring(path, from, to)), fallback);
        from = to + 1;
    }
    return object;
}

static int64_t clamp_bound(jinja_value bound, int64_t fallback, int64_t count, int64_t lowest) {
    if (!qn_jinja_is_given(bound)) {
        return fallback;
    }
    int64_t index = bound.integer < 0 ? bound.integer + count : bound.integer;
    if (index < lowest) {
        return lowest;
    }
    return index > count + lowest ? count + lowest : index;
}

static jinja_value slice_sequence(jinja_value sequence, jinja_value start, jinja_value stop, int64_t step) {
    int64_t count = (int64_t)sequence.count;
    int64_t lowest = step > 0 ? 0 : -1;
    int64_t first = clamp_bound(start, step > 0 ? 0 : count - 1, count, lowest);
    int64_t end = clamp_bound(stop, step > 0 ? count : -1, count, lowest);

    int64_t taken = 0;
    if (step > 0 ? first < end : first > end) {
        taken = (end - first + (step > 0 ? -1 : 1)) / step + 1;
    }
    return qn_jinja_with_flavor(qn_jinja_subsequence(sequence, (size_t)first, (size_t)taken, step), JINJA_PLAIN);
}

static jinja_value slice_string(jinja_run *run, jinja_value string, jinja_value start, jinja_value stop, int64_t step) {
    if (step == 1) {
        size_t from = qn_jinja_is_given(start) ? qn_jinja_character_offset(run, string, start.integer) : 0;
        size_t to = qn_jinja_is_given(stop) ? qn_jinja_character_offset(run, string, stop.integer) : string.size;
        return qn_jinja_substring(string, from, to);
    }
    jinja_value characters = slice_sequence(qn_jinja_iterate(run, string), start, stop, step);
    return qn_jinja_with_flavor(qn_jinja_join(run, characters, qn_jinja_literal("")), string.flavor);
}

jinja_value qn_jinja_slice(jinja_run *run, jinja_value object, jinja_value start, jinja_value stop, jinja_value step) {
    if (object.kind != JINJA_STRING && !qn_jinja_is_sequence(object)) {
        return qn_jinja_fail_type(run, "slice", object);
    }
    const jinja_value bounds[] = {start, stop, step};
    for (size_t i = 0; i < 3; i++) {
        if (qn_jinja_is_given(bounds[i]) && !qn_jinja_is_integer(bounds[i])) {
            return qn_jinja_fail_type(run, "bound a slice with", bounds[i]);
        }
    }

    int64_t stride = qn_jinja_is_given(step) ? step.integer : 1;
    if (stride == 0) {
        return qn_jinja_fail(run, "the step of a slice cannot be zero");
    }
    return object.kind == JINJA_STRING ? slice_string(run, object, start, stop, stride)
                                       : slice_sequence(object, start, stop, stride);
}
