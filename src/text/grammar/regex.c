// From a pattern's tree to an automaton: Thompson's construction, then sets of its steps as states.
#include "text/grammar/regex.h"

#include <string.h>

#include "base/print.h"

enum {
    MOST_STEPS = 200000,
    MATCH_STEP = 0,
};

typedef struct step {
    const qn_regex *node; // a set or an anchor; NULL for a fork, and for MATCH_STEP
    uint32_t next;
    uint32_t other; // of a fork
    uint32_t visit; // the last search that came by
} step;

// A state is whether the text has begun, then its sets, ends and match, in rising order.
typedef struct program {
    qn_workshop *shop;
    step *steps;
    size_t step_count;
    size_t step_capacity;
    uint32_t entry;
    uint32_t *cuts;
    size_t cut_count;
    size_t cut_capacity;

    uint32_t visit;
    uint32_t *found; // [step_count], what this search has come by
    size_t found_count;
} program;

static uint32_t add_step(program *p, const qn_regex *node, uint32_t next, uint32_t other) {
    if (p->step_count == MOST_STEPS && !qn_has_failed(p->shop)) {
        qn_error_set(&p->shop->error, QUERN_ERROR_UNSUPPORTED,
                     "it has more than %s parts with its counts written out. Bound a length with maxLength instead.",
                     qn_grouped(MOST_STEPS).text);
    }
    if (!qn_grow(p->shop, &p->steps, &p->step_capacity, p->step_count + 1, sizeof *p->steps)) {
        return MATCH_STEP;
    }
    p->steps[p->step_count] = (step){node, next, other, 0};
    return (uint32_t)p->step_count++;
}

static uint32_t emit(program *p, const qn_regex *node, uint32_t next);

static uint32_t emit_repeat(program *p, const qn_regex *node, uint32_t next) {
    uint32_t first = next;
    if (node->most == QN_UNBOUNDED) {
        first = add_step(p, NULL, next, next);
        uint32_t body = emit(p, node->last_child, first);
        p->steps[first].next = body;
    }
    for (uint32_t at = node->least; node->most != QN_UNBOUNDED && at < node->most && qn_spend(p->shop, 1); at++) {
        first = add_step(p, NULL, emit(p, node->last_child, first), next);
    }
    for (uint32_t at = 0; at < node->least && qn_spend(p->shop, 1); at++) {
        first = emit(p, node->last_child, first);
    }
    return first;
}

// Returns the first step of `node`, after which comes `next`.
static uint32_t emit(program *p, const qn_regex *node, uint32_t next) {
    if (!qn_spend(p->shop, 2)) {
        return MATCH_STEP;
    }
    uint32_t first = next;
    switch (node->kind) {
    case QN_REGEX_SEQUENCE:
        for (const qn_regex *child = node->last_child; child; child = child->previous) {
            first = emit(p, child, first);
        }
        return first;
    case QN_REGEX_CHOICE:
        for (const qn_regex *child = node->last_child; child; child = child->previous) {
            uint32_t branch = emit(p, child, next);
            first = child == node->last_child ? branch : add_step(p, NULL, branch, first);
        }
        return first;
    case QN_REGEX_REPEAT:
        return emit_repeat(p, node, next);
    case QN_REGEX_AHEAD:
    case QN_REGEX_NOT_AHEAD:
        qn_error_set(&p->shop->error, QUERN_ERROR_UNSUPPORTED, "it has a lookahead that does not follow its first ^");
        return MATCH_STEP;
    default:
        return add_step(p, node, next, next);
    }
}

static void gather_cuts(program *p, const qn_regex *node) {
    if (!qn_grow(p->shop, &p->cuts, &p->cut_capacity, p->cut_count + 2 * node->range_count, sizeof *p->cuts)) {
        return;
    }
    for (size_t at = 0; at < node->range_count; at++) {
        p->cuts[p->cut_count++] = node->ranges[at].first;
        p->cuts[p->cut_count++] = node->ranges[at].last + 1;
    }
    for (const qn_regex *child = node->last_child; child; child = child->previous) {
        gather_cuts(p, child);
    }
}

static void begin_search(program *p) {
    p->visit++;
    p->found_count = 0;
}

static void reach(program *p, uint32_t index) {
    if (p->steps[index].visit != p->visit) {
        p->steps[index].visit = p->visit;
        p->found[p->found_count++] = index;
    }
}

// Adds all that takes no character to reach. Returns whether the match is among it.
static bool close_search(program *p, bool is_at_start, bool is_at_end) {
    for (size_t at = 0; at < p->found_count; at++) {
        const step *s = &p->steps[p->found[at]];
        if (!s->node || (s->node->kind == QN_REGEX_START && is_at_start) ||
            (s->node->kind == QN_REGEX_END && is_at_end)) {
            reach(p, s->next);
            reach(p, s->other);
        }
    }
    qn_spend(p->shop, 2 * p->found_count);
    return p->steps[MATCH_STEP].visit == p->visit;
}

static int compare_steps(const void *a, const void *b) {
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

// A match may begin anywhere, so the entry is in every state. Once there is a match, nothing else matters.
static size_t make_state(program *p, bool is_at_start, uint32_t *state) {
    reach(p, p->entry);
    size_t size = 0;
    state[size++] = is_at_start;
    if (close_search(p, is_at_start, false)) {
        state[size++] = MATCH_STEP;
        return size;
    }
    for (size_t at = 0; at < p->found_count; at++) {
        const qn_regex *node = p->steps[p->found[at]].node;
        if (node && node->kind != QN_REGEX_START) {
            state[size++] = p->found[at];
        }
    }
    qn_sort(p->shop, state + 1, size - 1, sizeof *state, compare_steps);
    return size;
}

static bool set_holds(const qn_regex *set, uint32_t character) {
    size_t low = 0;
    for (size_t high = set->range_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->ranges[middle].last < character) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < set->range_count && set->ranges[low].first <= character;
}

static size_t move(void *context, const uint32_t *state, size_t size, uint32_t character, uint32_t *next) {
    program *p = context;
    begin_search(p);
    for (size_t at = 1; at < size; at++) {
        const step *s = &p->steps[state[at]];
        if (!s->node || set_holds(s->node, character)) {
            reach(p, s->next);
        }
    }
    size_t next_size = make_state(p, false, next);
    return next_size > 1 ? next_size : 0;
}

static bool accepts(void *context, const uint32_t *state, size_t size) {
    program *p = context;
    begin_search(p);
    for (size_t at = 1; at < size; at++) {
        reach(p, state[at]);
    }
    return close_search(p, state[0], true);
}

static const qn_automaton *compile_tree(qn_workshop *shop, const qn_regex *root, bool is_anchored) {
    static const qn_regex start = {.kind = QN_REGEX_START};
    program p = {.shop = shop};
    add_step(&p, NULL, MATCH_STEP, MATCH_STEP);
    if (p.step_count == 0) {
        return NULL;
    }
    p.entry = emit(&p, root, MATCH_STEP);
    p.entry = is_anchored ? emit(&p, &start, p.entry) : p.entry;
    gather_cuts(&p, root);

    p.found = qn_take(shop, p.step_count, sizeof *p.found);
    uint32_t *first = qn_take(shop, p.step_count + 1, sizeof *first);
    if (!p.found || !first) {
        return NULL;
    }
    begin_search(&p);
    size_t first_size = make_state(&p, true, first);
    qn_machine machine = {&p, p.cuts, p.cut_count, first, first_size, p.step_count + 1, move, accepts};
    return qn_automaton_explore(shop, &machine);
}

static bool is_lookahead(const qn_regex *node) {
    return node->kind == QN_REGEX_AHEAD || node->kind == QN_REGEX_NOT_AHEAD;
}

// Takes out of the tree the lookaheads of ^(?=A)(?!B)C, each of which is one more pattern for the whole text. Returns
// the last, from which they lead back to the ^.
static const qn_regex *detach_lookaheads(qn_regex *root) {
    qn_regex *sequence = root->last_child;
    qn_regex **link = &sequence->last_child;
    qn_regex *first = *link;
    for (; first && first->previous; first = first->previous) {
        link = is_lookahead(first) ? link : &first->previous;
    }
    if (sequence->previous || !first || first->kind != QN_REGEX_START) {
        return NULL;
    }

    const qn_regex *last = *link;
    *link = first;
    return last;
}

const qn_automaton *qn_regex_compile(qn_workshop *shop, const char *pattern, size_t size) {
    qn_regex *root = qn_regex_parse(shop, pattern, size);
    if (!root) {
        return NULL;
    }

    const qn_regex *ahead = detach_lookaheads(root);
    const qn_automaton *automaton = compile_tree(shop, root, false);
    for (; automaton && ahead && is_lookahead(ahead); ahead = ahead->previous) {
        const qn_automaton *other = compile_tree(shop, ahead->last_child, true);
        automaton = ahead->kind == QN_REGEX_AHEAD ? qn_automaton_both(shop, automaton, other)
                                                  : qn_automaton_except(shop, automaton, other);
    }
    return qn_has_failed(shop) ? NULL : automaton;
}

void qn_regex_append(qn_workshop *shop, qn_regex_text *pattern, const char *syntax) {
    size_t size = strlen(syntax);
    if (qn_grow(shop, &pattern->text, &pattern->capacity, pattern->size + size + 1, 1)) {
        memcpy(pattern->text + pattern->size, syntax, size + 1);
        pattern->size += size;
    }
}

void qn_regex_append_literal(qn_workshop *shop, qn_regex_text *pattern, const char *text, size_t size, bool as_bytes) {
    for (size_t at = 0; at < size && qn_spend(shop, 16); at++) {
        char spelling[8] = {text[at]};
        if (as_bytes || (uint8_t)text[at] < 0x80) {
            qn_print(spelling, sizeof spelling, "\\x%02X", (uint8_t)text[at]);
        }
        qn_regex_append(shop, pattern, spelling);
    }
}
