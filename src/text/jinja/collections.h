// Lists, dicts and going through them.
#ifndef QN_TEXT_JINJA_COLLECTIONS_H
#define QN_TEXT_JINJA_COLLECTIONS_H

#include "text/jinja/run.h"

// Keeps the order of insertion.
typedef struct jinja_dict {
    jinja_value keys;
    jinja_value values;
    uint32_t *slots; // a hash table of positions plus one; NULL while a scan is as fast
    size_t slot_count;
} jinja_dict;

// Adding to a list or tuple takes time in proportion to what is added, on average.
void qn_jinja_push(jinja_run *run, jinja_value *list, jinja_value item);
void qn_jinja_extend(jinja_run *run, jinja_value *list, jinja_value sequence);

// A view of `count` items of a sequence, from `first` on, `step` apart.
jinja_value qn_jinja_subsequence(jinja_value sequence, size_t first, size_t count, int64_t step);

jinja_value qn_jinja_reverse(jinja_value sequence);

jinja_value qn_jinja_copy_as_tuple(jinja_run *run, jinja_value sequence);
jinja_value qn_jinja_pair(jinja_run *run, jinja_value first, jinja_value second);

// Gives a sequence Python's lazy behaviour: always true, without a length, and good for one pass.
jinja_value qn_jinja_generator(jinja_run *run, jinja_value sequence);

// A generator, cycler or joiner.
jinja_value qn_jinja_new_cursor(jinja_run *run, jinja_kind kind, jinja_value source);

jinja_value qn_jinja_new_dict(jinja_run *run);

// Only for a namespace, or a dict that is still being built.
void qn_jinja_dict_set(jinja_run *run, jinja_value dict, jinja_value key, jinja_value value);

// Refuses a name that starts with an underscore, as transformers does.
void qn_jinja_set_in_namespace(jinja_run *run, jinja_value object, jinja_value name, jinja_value value);

// Absent if there is no such key, or if `dict` is absent itself.
jinja_value qn_jinja_dict_get(jinja_run *run, jinja_value dict, jinja_value key);

// A list of (key, value) tuples.
jinja_value qn_jinja_dict_items(jinja_run *run, jinja_value dict);

bool qn_jinja_is_iterable(jinja_value value);

// What a loop over the value would visit, as a sequence. Uses up a generator.
jinja_value qn_jinja_iterate(jinja_run *run, jinja_value value);

// The same, always as a list.
jinja_value qn_jinja_to_list(jinja_run *run, jinja_value value);

size_t qn_jinja_length(jinja_run *run, jinja_value value);

// A list of the items in the order of their keys. Stable.
jinja_value qn_jinja_sort(jinja_run *run, jinja_value items, jinja_value keys, bool reverse);

#endif
