// Lists, dicts and going through them.
#include "text/jinja/collections.h"

#include "base/checked.h"
#include "text/jinja/compare.h"
#include "text/jinja/loop.h"
#include "text/jinja/text.h"

enum {
    MOST_SCANNED_KEYS = 8
};

// Lengthens a list by `extra` items and returns them, or NULL.
static jinja_value *grow(jinja_run *run, jinja_value *list, size_t extra) {
    if (!qn_jinja_spend(run, extra)) {
        return NULL;
    }

    jinja_room *room = list->item_room;
    size_t bytes = extra * sizeof(jinja_value);
    if (!room || list->stride != 1 || (const char *)(list->items + list->count) != room->bytes + room->used_to ||
        room->capacity - room->used_to < bytes) {
        size_t capacity = (2 * list->count + qn_max(extra, 2)) * sizeof(jinja_value);
        room = qn_jinja_alloc(run, 1, sizeof *room + capacity);
        if (!room) {
            return NULL;
        }
        jinja_value *items = (jinja_value *)(room + 1);
        for (size_t i = 0; i < list->count; i++) {
            items[i] = qn_jinja_at(*list, i);
        }
        *room = (jinja_room){(char *)items, capacity, 0, list->count * sizeof(jinja_value)};
        list->items = items;
        list->stride = 1;
        list->item_room = room;
    }

    jinja_value *added = (jinja_value *)(room->bytes + room->used_to);
    room->used_to += bytes;
    list->count += extra;
    return added;
}

void qn_jinja_push(jinja_run *run, jinja_value *list, jinja_value item) {
    jinja_value *added = grow(run, list, 1);
    if (added) {
        *added = item;
    }
}

void qn_jinja_extend(jinja_run *run, jinja_value *list, jinja_value sequence) {
    jinja_value *added = sequence.count > 0 ? grow(run, list, sequence.count) : NULL;
    for (size_t i = 0; added && i < sequence.count; i++) {
        added[i] = qn_jinja_at(sequence, i);
    }
}

jinja_value qn_jinja_subsequence(jinja_value sequence, size_t first, size_t count, int64_t step) {
    if (count > 0 && sequence.kind == JINJA_RANGE) {
        sequence.first = qn_jinja_at(sequence, first).integer;
    } else if (count > 0) {
        sequence.items += (int64_t)first * sequence.stride;
    }
    if (count > 1) {
        sequence.stride = (int64_t)((uint64_t)sequence.stride * (uint64_t)step);
    }
    sequence.count = count;
    return sequence;
}

jinja_value qn_jinja_reverse(jinja_value sequence) {
    return qn_jinja_subsequence(sequence, sequence.count - 1, sequence.count, -1);
}

jinja_value qn_jinja_copy_as_tuple(jinja_run *run, jinja_value sequence) {
    jinja_value tuple = {.kind = JINJA_TUPLE, .stride = 1};
    qn_jinja_extend(run, &tuple, sequence);
    return tuple;
}

jinja_value qn_jinja_pair(jinja_run *run, jinja_value first, jinja_value second) {
    const jinja_value items[] = {first, second};
    return qn_jinja_copy_as_tuple(run, qn_jinja_list(items, 2));
}

jinja_value qn_jinja_new_cursor(jinja_run *run, jinja_kind kind, jinja_value source) {
    jinja_cursor *cursor = qn_jinja_alloc(run, 1, sizeof *cursor);
    if (!cursor) {
        return qn_jinja_undefined();
    }
    cursor->source = source;
    return (jinja_value){.kind = kind, .cursor = cursor};
}

jinja_value qn_jinja_generator(jinja_run *run, jinja_value sequence) {
    return qn_jinja_new_cursor(run, JINJA_GENERATOR, sequence);
}

jinja_value qn_jinja_new_dict(jinja_run *run) {
    jinja_dict *dict = qn_jinja_alloc(run, 1, sizeof *dict);
    if (!dict) {
        return qn_jinja_undefined();
    }
    dict->keys = dict->values = qn_jinja_list(NULL, 0);
    return (jinja_value){.kind = JINJA_DICT, .dict = dict};
}

// The slot that holds the key, or the empty one where it belongs.
static uint32_t *find_slot(jinja_run *run, const jinja_dict *dict, jinja_value key) {
    size_t slot = qn_jinja_hash(run, key) % dict->slot_count;
    while (dict->slots[slot] && qn_jinja_spend(run, 1) &&
           !qn_jinja_equal(run, dict->keys.items[dict->slots[slot] - 1], key)) {
        slot = (slot + 1) % dict->slot_count;
    }
    return &dict->slots[slot];
}

static size_t find_key(jinja_run *run, const jinja_dict *dict, jinja_value key) {
    if (dict->slots) {
        uint32_t position = *find_slot(run, dict, key);
        return position ? position - 1 : JINJA_NOT_FOUND;
    }
    if (key.kind != JINJA_STRING) {
        qn_jinja_hash(run, key); // refuses what cannot be a key
    }
    for (size_t i = 0; i < dict->keys.count; i++) {
        if (qn_jinja_equal(run, dict->keys.items[i], key)) {
            return i;
        }
    }
    return JINJA_NOT_FOUND;
}

static void index_last_key(jinja_run *run, jinja_dict *dict) {
    size_t first = dict->keys.count - 1;
    if (2 * dict->keys.count > dict->slot_count) {
        dict->slot_count = 4 * dict->keys.count + 1;
        dict->slots = qn_jinja_alloc(run, dict->slot_count, sizeof *dict->slots);
        first = 0;
    }
    for (size_t i = first; dict->slots && i < dict->keys.count; i++) {
        *find_slot(run, dict, dict->keys.items[i]) = (uint32_t)i + 1;
    }
}

void qn_jinja_dict_set(jinja_run *run, jinja_value dict, jinja_value key, jinja_value value) {
    if (run->failed) {
        return;
    }
    size_t position = find_key(run, dict.dict, key);
    if (position != JINJA_NOT_FOUND) {
        ((jinja_value *)dict.dict->values.items)[position] = value;
        return;
    }

    // Values first, so that a failure leaves no key without one.
    qn_jinja_push(run, &dict.dict->values, value);
    qn_jinja_push(run, &dict.dict->keys, key);
    if (dict.dict->keys.count > MOST_SCANNED_KEYS) {
        index_last_key(run, dict.dict);
    }
}

void qn_jinja_set_in_namespace(jinja_run *run, jinja_value object, jinja_value name, jinja_value value) {
    if (name.kind == JINJA_STRING && qn_jinja_text_has_at(name, 0, "_")) {
        qn_jinja_fail(run, "an attribute of a namespace cannot start with an underscore");
    }
    qn_jinja_dict_set(run, object, name, value);
}

jinja_value qn_jinja_dict_get(jinja_run *run, jinja_value dict, jinja_value key) {
    size_t position = run->failed || dict.kind == JINJA_ABSENT ? JINJA_NOT_FOUND : find_key(run, dict.dict, key);
    return position == JINJA_NOT_FOUND ? (jinja_value){0} : dict.dict->values.items[position];
}

jinja_value qn_jinja_dict_items(jinja_run *run, jinja_value dict) {
    jinja_value pairs = qn_jinja_list(NULL, 0);
    for (size_t i = 0; !run->failed && i < dict.dict->keys.count; i++) {
        qn_jinja_push(run, &pairs, qn_jinja_pair(run, dict.dict->keys.items[i], dict.dict->values.items[i]));
    }
    return pairs;
}

bool qn_jinja_is_iterable(jinja_value value) {
    return value.kind == JINJA_UNDEFINED || (value.kind >= JINJA_STRING && value.kind <= JINJA_DICT);
}

static jinja_value characters_of(jinja_run *run, jinja_value string) {
    jinja_value characters = qn_jinja_list(NULL, 0);
    size_t count = qn_jinja_character_count(run, string);
    jinja_value *items = grow(run, &characters, count);
    for (size_t i = 0, offset = 0; items && i < count; i++) {
        size_t start = offset;
        qn_jinja_next_character(string, &offset);
        items[i] = qn_jinja_with_flavor(qn_jinja_substring(string, start, offset), JINJA_PLAIN);
    }
    return characters;
}

jinja_value qn_jinja_iterate(jinja_run *run, jinja_value value) {
    if (!qn_jinja_is_iterable(value)) {
        qn_jinja_fail_type(run, "iterate over", value);
    }
    if (run->failed || value.kind == JINJA_UNDEFINED) {
        return qn_jinja_list(NULL, 0);
    }

    switch (value.kind) {
    case JINJA_STRING:
        return characters_of(run, value);
    case JINJA_DICT:
        return value.dict->keys;
    case JINJA_GENERATOR: {
        jinja_cursor *cursor = value.cursor;
        size_t position = cursor->position;
        cursor->position = cursor->source.count;
        return qn_jinja_subsequence(cursor->source, position, cursor->source.count - position, 1);
    }
    default:
        return value;
    }
}

jinja_value qn_jinja_to_list(jinja_run *run, jinja_value value) {
    jinja_value items = qn_jinja_iterate(run, value);
    if (items.kind == JINJA_RANGE) {
        jinja_value list = qn_jinja_list(NULL, 0);
        qn_jinja_extend(run, &list, items);
        return list;
    }
    items.kind = JINJA_LIST;
    items.flavor = JINJA_PLAIN;
    return items;
}

size_t qn_jinja_length(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_STRING) {
        return qn_jinja_character_count(run, value);
    }
    if (value.kind == JINJA_LOOP) {
        return qn_jinja_loop_length(run, value.loop);
    }
    if (value.kind == JINJA_GENERATOR || !qn_jinja_is_iterable(value)) {
        qn_jinja_fail_type(run, "take the length of", value);
    }
    return qn_jinja_iterate(run, value).count;
}

// Merges the runs of positions [0, middle) and [middle, count) of `from` into `to`.
static void merge(jinja_run *run, jinja_value keys, bool reverse, const size_t *from, size_t middle, size_t count,
                  size_t *to) {
    size_t left = 0;
    size_t right = middle;
    for (size_t i = 0; i < count; i++) {
        bool take_right = left == middle;
        if (left < middle && right < count) {
            take_right = qn_jinja_compare(run, reverse ? JINJA_GREATER : JINJA_LESS, qn_jinja_at(keys, from[right]),
                                          qn_jinja_at(keys, from[left]));
        }
        to[i] = from[take_right ? right++ : left++];
    }
}

// Not qsort, which is unstable and may misbehave when a comparison fails or meets a NaN.
jinja_value qn_jinja_sort(jinja_run *run, jinja_value items, jinja_value keys, bool reverse) {
    jinja_value sorted = qn_jinja_list(NULL, 0);
    size_t count = items.count;
    size_t *order = qn_jinja_alloc(run, count, 2 * sizeof *order);
    if (!order) {
        return sorted;
    }
    size_t *spare = order + count;
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }

    for (size_t width = 1; width < count && qn_jinja_spend(run, count); width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t rest = count - start;
            merge(run, keys, reverse, order + start, qn_min(width, rest), qn_min(2 * width, rest), spare + start);
        }
        memcpy(order, spare, count * sizeof *order);
    }

    for (size_t i = 0; i < count; i++) {
        qn_jinja_push(run, &sorted, qn_jinja_at(items, order[i]));
    }
    return sorted;
}
