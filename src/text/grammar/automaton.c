// Builds automata by visiting every state that a machine can reach, then cuts the moves that lead to no acceptance.
#include "text/grammar/automaton.h"

#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"

static int compare_characters(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

uint32_t qn_automaton_search_class(const qn_automaton *automaton, uint32_t character) {
    uint32_t low = 0;
    for (uint32_t high = automaton->class_count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(automaton->class_starts[middle] <= character ? &low : &high) = middle;
    }
    return low;
}

static bool make_classes(qn_workshop *shop, const qn_machine *machine, qn_automaton *automaton) {
    const uint32_t always[] = {0, QN_FIRST_SURROGATE, QN_LAST_SURROGATE + 1};
    size_t count = machine->cut_count + QN_COUNT(always);
    uint32_t *starts = qn_take(shop, count, sizeof *starts);
    if (!starts) {
        return false;
    }
    for (size_t at = 0; at < count; at++) {
        starts[at] = at < machine->cut_count ? machine->cuts[at] : always[at - machine->cut_count];
    }
    if (!qn_sort(shop, starts, count, sizeof *starts, compare_characters)) {
        return false;
    }

    automaton->class_starts = starts;
    automaton->class_count = 1;
    for (size_t at = 1; at < count && starts[at] <= QN_LAST_CHARACTER; at++) {
        if (starts[at] != starts[automaton->class_count - 1]) {
            starts[automaton->class_count++] = starts[at];
        }
    }
    for (uint32_t character = 0; character < QN_COUNT(automaton->ascii_classes); character++) {
        automaton->ascii_classes[character] = (uint8_t)qn_automaton_search_class(automaton, character);
    }
    return true;
}

typedef struct explorer {
    qn_workshop *shop;
    qn_automaton *automaton;
    qn_memo numbers;
    const qn_memo_entry **states; // by number
    size_t state_capacity;
    uint16_t *next;
    size_t next_capacity;
} explorer;

// The dead state on failure.
static uint32_t number_state(explorer *e, const uint32_t *state, size_t size) {
    qn_memo_entry *entry = qn_memo_find(e->shop, &e->numbers, state, size * sizeof *state);
    if (!entry || entry->is_known) {
        return entry ? entry->number : QN_DEAD_STATE;
    }

    size_t count = (size_t)e->automaton->state_count + 1;
    if (count > QN_MOST_STATES) {
        qn_error_set(&e->shop->error, QUERN_ERROR_UNSUPPORTED, "it needs an automaton of more than %s states",
                     qn_grouped(QN_MOST_STATES).text);
        return QN_DEAD_STATE;
    }
    if (!qn_grow(e->shop, &e->states, &e->state_capacity, count, sizeof(qn_memo_entry *)) ||
        !qn_grow(e->shop, &e->next, &e->next_capacity, count * e->automaton->class_count, sizeof *e->next)) {
        return QN_DEAD_STATE;
    }
    entry->is_known = true;
    entry->number = e->automaton->state_count++;
    e->states[entry->number] = entry;
    return entry->number;
}

// A search backwards from the accepting states, which are the first `queued` of `queue`.
static bool measure_distances(explorer *e, uint32_t *distances, uint32_t *queue, size_t queued) {
    size_t classes = e->automaton->class_count;
    size_t cells = e->automaton->state_count * classes;
    uint32_t *newest = qn_take(e->shop, e->automaton->state_count, sizeof *newest); // cell that leads to each state
    uint32_t *older = qn_take(e->shop, cells, sizeof *older);                       // with the same target; 0 ends
    if (!newest || !older) {
        return false;
    }
    for (size_t cell = classes; cell < cells; cell++) {
        older[cell] = newest[e->next[cell]];
        newest[e->next[cell]] = (uint32_t)cell;
    }

    for (size_t at = 0; at < queued; at++) {
        for (uint32_t cell = newest[queue[at]]; cell != 0; cell = older[cell]) {
            uint32_t source = (uint32_t)(cell / classes);
            if (distances[source] == QN_NO_DISTANCE) {
                distances[source] = distances[queue[at]] + 1;
                queue[queued++] = source;
            }
        }
    }
    for (size_t cell = classes; cell < cells; cell++) {
        e->next[cell] = distances[e->next[cell]] == QN_NO_DISTANCE ? QN_DEAD_STATE : e->next[cell];
    }
    return true;
}

static bool trim(explorer *e, const qn_machine *machine) {
    uint32_t count = e->automaton->state_count;
    uint32_t *distances = qn_take(e->shop, count, sizeof *distances);
    uint32_t *queue = qn_take(e->shop, count, sizeof *queue);
    if (!distances || !queue) {
        return false;
    }

    size_t queued = 0;
    for (uint32_t state = 0; state < count; state++) {
        const qn_memo_entry *entry = e->states[state];
        bool accepts = entry && machine->accepts(machine->context, entry->key, entry->key_size / sizeof(uint32_t));
        distances[state] = accepts ? 0 : QN_NO_DISTANCE;
        if (accepts) {
            queue[queued++] = state;
        }
    }
    e->automaton->next = e->next;
    e->automaton->distances = distances;
    return measure_distances(e, distances, queue, queued);
}

const qn_automaton *qn_automaton_explore(qn_workshop *shop, const qn_machine *machine) {
    qn_automaton *automaton = qn_take(shop, 1, sizeof *automaton);
    uint32_t *moved = qn_take(shop, machine->largest_size, sizeof *moved);
    if (!automaton || !moved || !make_classes(shop, machine, automaton)) {
        return NULL;
    }

    explorer e = {.shop = shop, .automaton = automaton};
    automaton->state_count = QN_FIRST_STATE;
    if (number_state(&e, machine->first, machine->first_size) == QN_DEAD_STATE) {
        return NULL;
    }
    for (size_t state = QN_FIRST_STATE; state < automaton->state_count; state++) {
        const qn_memo_entry *entry = e.states[state];
        size_t size = entry->key_size / sizeof *moved;
        for (uint32_t index = 0; index < automaton->class_count && qn_spend(shop, size); index++) {
            uint32_t character = automaton->class_starts[index];
            bool is_surrogate = character >= QN_FIRST_SURROGATE && character <= QN_LAST_SURROGATE;
            size_t moved_size = is_surrogate ? 0 : machine->move(machine->context, entry->key, size, character, moved);
            uint32_t target = moved_size > 0 ? number_state(&e, moved, moved_size) : QN_DEAD_STATE;
            e.next[state * automaton->class_count + index] = (uint16_t)target;
        }
    }
    return trim(&e, machine) ? automaton : NULL;
}

// ---- Products -------------------------------------------------------------------------------------------------------

typedef enum combination {
    BOTH,
    ONLY_A,
    EITHER,
} combination;

typedef struct product {
    const qn_automaton *a; // or NULL
    const qn_automaton *b;
    combination wanted;
} product;

static bool is_wanted(const product *p, bool by_a, bool by_b) {
    return p->wanted == EITHER ? by_a || by_b : by_a && by_b == (p->wanted == BOTH);
}

static size_t move_product(void *context, const uint32_t *state, size_t size, uint32_t character, uint32_t *next) {
    const product *p = context;
    next[0] = p->a ? qn_automaton_move(p->a, state[0], character) : QN_FIRST_STATE;
    next[1] = qn_automaton_move(p->b, state[1], character);
    return is_wanted(p, next[0] != QN_DEAD_STATE, p->wanted != ONLY_A && next[1] != QN_DEAD_STATE) ? size : 0;
}

static bool product_accepts(void *context, const uint32_t *state, size_t size) {
    (void)size;
    const product *p = context;
    return is_wanted(p, !p->a || p->a->distances[state[0]] == 0, p->b->distances[state[1]] == 0);
}

static const qn_automaton *explore_product(qn_workshop *shop, product p) {
    size_t count = p.b->class_count + (p.a ? p.a->class_count : 0);
    uint32_t *cuts = qn_take(shop, count, sizeof *cuts);
    if (!cuts) {
        return NULL;
    }
    memcpy(cuts, p.b->class_starts, p.b->class_count * sizeof *cuts);
    if (p.a) {
        memcpy(cuts + p.b->class_count, p.a->class_starts, p.a->class_count * sizeof *cuts);
    }

    const uint32_t first[] = {QN_FIRST_STATE, QN_FIRST_STATE};
    qn_machine machine = {&p, cuts, count, first, QN_COUNT(first), QN_COUNT(first), move_product, product_accepts};
    return qn_automaton_explore(shop, &machine);
}

static const qn_automaton *multiply(qn_workshop *shop, product p) {
    const uintptr_t key[] = {(uintptr_t)p.a, (uintptr_t)p.b, p.wanted};
    qn_memo_entry *entry = qn_memo_find(shop, &shop->products, key, sizeof key);
    if (entry && !entry->pointer) {
        entry->pointer = explore_product(shop, p);
    }
    return entry ? entry->pointer : NULL;
}

const qn_automaton *qn_automaton_both(qn_workshop *shop, const qn_automaton *a, const qn_automaton *b) {
    if (!a || !b || a == b) {
        return a ? a : b;
    }
    return multiply(shop, (product){a, b, BOTH});
}

const qn_automaton *qn_automaton_except(qn_workshop *shop, const qn_automaton *kept, const qn_automaton *left_out) {
    return left_out ? multiply(shop, (product){kept, left_out, ONLY_A}) : NULL;
}

const qn_automaton *qn_automaton_either(qn_workshop *shop, const qn_automaton *a, const qn_automaton *b) {
    return a && b ? multiply(shop, (product){a, b, EITHER}) : NULL;
}

const qn_automaton *qn_automaton_copy(qn_workshop *shop, const qn_automaton *automaton) {
    qn_automaton copy = *automaton;
    copy.class_starts = qn_take_copy(shop, copy.class_starts, copy.class_count, sizeof *copy.class_starts);
    copy.next = qn_take_copy(shop, copy.next, (size_t)copy.state_count * copy.class_count, sizeof *copy.next);
    copy.distances = qn_take_copy(shop, copy.distances, copy.state_count, sizeof *copy.distances);
    return qn_take_copy(shop, &copy, 1, sizeof copy);
}

bool qn_automaton_accepts(const qn_automaton *automaton, const char *text, size_t size) {
    uint32_t state = QN_FIRST_STATE;
    for (size_t at = 0; automaton && at < size;) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(text + at, size - at, &character);
        if (length == 0) {
            return false;
        }
        state = qn_automaton_move(automaton, state, character);
        at += length;
    }
    return !automaton || automaton->distances[state] == 0;
}
