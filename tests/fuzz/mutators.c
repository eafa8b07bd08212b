// Changes that keep an input's form, since nearly all of libFuzzer's own end at the first check of syntax.
#include <ctype.h>
#include <string.h>

#include "fuzz/fuzz.h"

enum {
    LONGEST_STRING = 4096,
    MOST_GRAFT_TRIES = 12,
};

uint32_t fuzz_odd_number(uint64_t *seed) {
    static const uint32_t edges[] = {0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 1 << 16, 1 << 20, 1U << 31};
    uint32_t edge = edges[next_random(seed, QN_COUNT(edges))];
    return next_random(seed, 3) == 0 ? next_random(seed, 50) : edge + (next_random(seed, 4) + 1) / 2 - 1;
}

size_t fuzz_mutate_numbers(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    uint32_t from = 0;
    size_t place = 0;
    for (int tries = 0; tries < 64 && size > sizeof from && (from == 0 || from >= 256); tries++) {
        place = next_random(seed, (uint32_t)(size - sizeof from));
        memcpy(&from, data + place, sizeof from);
    }
    uint32_t way = next_random(seed, 4);
    if (from == 0 || way < 2) {
        return LLVMFuzzerMutate(data, size, room);
    }

    uint32_t to = fuzz_odd_number(seed);
    for (size_t at = 0; at + sizeof from <= size; at++) {
        if (way == 2 ? at == place : memcmp(data + at, &from, sizeof from) == 0) {
            memcpy(data + at, &to, sizeof to);
        }
    }
    return size;
}

// ---- Words ----------------------------------------------------------------------------------------------------------

// Moves on to a place that is not inside a word.
static size_t next_edge(const uint8_t *text, size_t size, size_t at) {
    while (at > 0 && at < size && (isalnum(text[at]) || text[at] == '_') &&
           (isalnum(text[at - 1]) || text[at - 1] == '_')) {
        at++;
    }
    return qn_min(at, size);
}

static size_t pick_words(const uint8_t *text, size_t size, uint64_t *seed, size_t *start) {
    *start = next_edge(text, size, next_random(seed, (uint32_t)size + 1));
    return next_edge(text, size, *start + (next_random(seed, 3) ? 1 : next_random(seed, 24))) - *start;
}

size_t fuzz_mutate_words(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    const qn_bytes *donor = fuzz_random_seed(seed);
    size_t from = 0;
    size_t at = 0;
    size_t added = pick_words((const uint8_t *)donor->data, donor->size, seed, &from);
    size_t removed = pick_words(data, size, seed, &at);
    if (next_random(seed, 3) == 0 || size - removed + added > room) {
        return LLVMFuzzerMutate(data, size, room);
    }
    memmove(data + at + added, data + at + removed, size - at - removed);
    memcpy(data + at, donor->data + from, added);
    return size - removed + added;
}

// ---- JSON -----------------------------------------------------------------------------------------------------------

// A member or an item.
typedef struct place {
    json_object *parent;
    const char *parent_key; // the nearest above it
    const char *key;        // NULL in an array
    size_t index;
    json_object *value;
} place;

static size_t count_children(const json_object *json) {
    if (json_object_is_type(json, json_type_object)) {
        return (size_t)json_object_object_length(json);
    }
    return json_object_is_type(json, json_type_array) ? json_object_array_length(json) : 0;
}

static place child_at(json_object *parent, size_t index) {
    if (json_object_is_type(parent, json_type_array)) {
        return (place){.parent = parent, .index = index, .value = json_object_array_get_idx(parent, index)};
    }
    struct json_object_iterator member = json_object_iter_begin(parent);
    for (size_t passed = 0; passed < index; passed++) {
        json_object_iter_next(&member);
    }
    return (place){parent, NULL, json_object_iter_peek_name(&member), index, json_object_iter_peek_value(&member)};
}

// By a random way down, so that a vocabulary's size does not crowd out the settings. `root` has children.
static place pick_place(json_object *root, uint64_t *seed) {
    place picked = {.parent_key = "", .value = root};
    do {
        const char *above = picked.key ? picked.key : picked.parent_key;
        picked = child_at(picked.value, next_random(seed, (uint32_t)count_children(picked.value)));
        picked.parent_key = above;
    } while (count_children(picked.value) > 0 && next_random(seed, picked.parent == root ? 16 : 4) > 0);
    return picked;
}

static void put(const place *where, json_object *value) {
    (void)(where->key ? json_object_object_add(where->parent, where->key, value)
                      : json_object_array_put_idx(where->parent, where->index, value));
}

void fuzz_replace_numbers(json_object *json, int64_t from, int64_t to) {
    if (json_object_is_type(json, json_type_int) && json_object_get_int64(json) == from) {
        json_object_set_int64(json, to);
    } else if (json_object_is_type(json, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC(json, member) {
            fuzz_replace_numbers(member.val, from, to);
        }
    } else {
        for (size_t index = 0; index < count_children(json); index++) {
            fuzz_replace_numbers(json_object_array_get_idx(json, index), from, to);
        }
    }
}

static json_object *odd_value(uint64_t *seed) {
    static const char *const values[] = {
        "null",
        "true",
        "false",
        "\"\"",
        "[]",
        "{}",
        "[0]",
        "[null]",
        "[[]]",
        "[{}]",
        "-1",
        "-0.0",
        "0.5",
        "1e-320",
        "1e308",
        "0.1",
        "2.0",
        "-1e30",
        "1e-9",
        "9223372036854775807",
        "NaN",
        "\"\\u0000\"",
        "\"#\"",
        "\"é正\"",
        "-9223372036854775808",
        "18446744073709551615",
        "Infinity",
    };
    return json_tokener_parse(values[next_random(seed, QN_COUNT(values))]);
}

static json_object *changed_string(const char *text, size_t size, uint64_t *seed) {
    uint8_t changed[LONGEST_STRING];
    size = qn_min(size, sizeof changed / 2);
    memcpy(changed, text, size);
    size = fuzz_mutate_words(changed, size, size + 32, seed);
    return json_object_new_string_len((const char *)changed, (int)size);
}

static void change_value(json_object *root, const place *where, uint64_t *seed) {
    json_object *value = where->value;
    if (json_object_is_type(value, json_type_int) && next_random(seed, 3) == 0) {
        fuzz_replace_numbers(root, json_object_get_int64(value), fuzz_odd_number(seed));
    } else if (json_object_is_type(value, json_type_int)) {
        put(where, json_object_new_int64(fuzz_odd_number(seed)));
    } else if (json_object_is_type(value, json_type_string)) {
        put(where, changed_string(json_object_get_string(value), (size_t)json_object_get_string_len(value), seed));
    } else if (json_object_is_type(value, json_type_boolean)) {
        put(where, json_object_new_boolean(!json_object_get_boolean(value)));
    } else {
        put(where, odd_value(seed));
    }
}

// Adds a part of a seed, if it can under the key that it had there.
static void graft(json_object *root, place where, uint64_t *seed) {
    json_object *donor = json_tokener_parse(fuzz_random_seed(seed)->data);
    if (count_children(donor) > 0) {
        place part = pick_place(donor, seed);
        for (int tries = (int)next_random(seed, MOST_GRAFT_TRIES);
             tries > 0 && strcmp(where.parent_key, part.parent_key) != 0; tries--) {
            where = pick_place(root, seed);
        }
        where.key = where.key && part.key ? part.key : where.key;
        where.index = !where.key && next_random(seed, 2) ? count_children(where.parent) : where.index;
        put(&where, json_object_get(part.value));
    }
    json_object_put(donor);
}

static void repeat(const place *where, uint64_t *seed) {
    json_object *copy = NULL;
    (void)json_object_deep_copy(where->value, &copy, NULL);
    if (where->key) {
        json_object *key = changed_string(where->key, strlen(where->key), seed);
        json_object_object_add(where->parent, json_object_get_string(key), copy);
        json_object_put(key);
    } else {
        json_object_array_add(where->parent, copy);
    }
}

static void change_json(json_object *root, uint64_t *seed) {
    place where = pick_place(root, seed);
    uint32_t way = next_random(seed, 10);
    if (way < 4) {
        change_value(root, &where, seed);
    } else if (way < 7) {
        graft(root, where, seed);
    } else if (way == 7) {
        put(&where, odd_value(seed));
    } else if (way == 8) {
        repeat(&where, seed);
    } else if (where.key) {
        json_object_object_del(where.parent, where.key);
    } else {
        json_object_array_del_idx(where.parent, where.index, 1);
    }
}

size_t fuzz_mutate_json(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    json_tokener *tokener = json_tokener_new();
    json_object *root = json_tokener_parse_ex(tokener, (const char *)data, (int)size);
    json_tokener_free(tokener);

    size_t length = SIZE_MAX;
    const char *text = NULL;
    if (count_children(root) > 0 && next_random(seed, 32) > 0) {
        change_json(root, seed);
        text = json_object_to_json_string_length(root, JSON_C_TO_STRING_NOSLASHESCAPE, &length);
    }
    if (text && length <= room) {
        memcpy(data, text, length);
    } else {
        length = LLVMFuzzerMutate(data, size, room);
    }
    json_object_put(root);
    return length;
}
