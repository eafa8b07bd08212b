// A step offers its symbol to each reading's top frame, and to the frames below for as long as those above may end. A
// frame offers it in turn to the rules that may begin there, after leaving a frame that says how to go on from them.
#include "text/grammar/readings.h"

#include <string.h>

#include "base/alloc.h"

enum {
    END_FRAME = 0,
    FRAMES_PER_READING = QN_MOST_NESTED_LISTS + 32,
    SPARE = 65536, // frames and readings, for the bytes of one token

    AFTER_ITEM = 0, // the phases of a list
    BEFORE_ITEM = 1,
};

// ---- Frames ---------------------------------------------------------------------------------------------------------

// END_FRAME if there is no room.
static inline uint32_t push(qn_readings *r, const qn_frame *frame) {
    if (r->made.frame_end == r->frame_capacity) {
        return END_FRAME;
    }
    uint64_t mixed = (frame->bits * 31 + frame->count) * 0x9E3779B97F4A7C15 + ((uint64_t)frame->rule << 24) +
                     ((uint64_t)frame->at << 8) + frame->phase + ((uint64_t)r->frames[frame->parent].hash << 20);
    r->frames[r->made.frame_end] = *frame;
    r->frames[r->made.frame_end].hash = (uint32_t)(mixed * 0xBF58476D1CE4E5B9 >> 32);
    return r->made.frame_end++;
}

static bool are_equal(const qn_readings *r, uint32_t a, uint32_t b) {
    for (; a != b; a = r->frames[a].parent, b = r->frames[b].parent) {
        if (r->frames[a].hash != r->frames[b].hash ||
            memcmp(&r->frames[a], &r->frames[b], offsetof(qn_frame, parent)) != 0) {
            return false;
        }
    }
    return true;
}

// The symbol has been taken, and `frame` is where that leads.
static void add_reading(qn_readings *r, const qn_frame *frame) {
    uint32_t count = r->made.end - r->made.first;
    uint32_t top = count < r->limit && r->made.end < r->top_capacity ? push(r, frame) : END_FRAME;
    if (top == END_FRAME) {
        return;
    }

    uint16_t *slot = &r->slots[r->frames[top].hash % QN_READING_SLOTS];
    if (*slot < count && are_equal(r, r->tops[r->made.first + *slot], top)) {
        r->made.frame_end--;
        return;
    }
    *slot = (uint16_t)count;
    r->tops[r->made.end++] = top;
}

static bool fits(const qn_readings *r, qn_rule rule, uint32_t depth) {
    return depth + r->nodes[rule].depth <= QN_MOST_NESTED_LISTS;
}

static qn_frame first_frame(const qn_readings *r, qn_rule rule, uint32_t parent) {
    const qn_rule_node *node = &r->nodes[rule];
    return (qn_frame){
        .bits = node->kind == QN_KIND_WORDS ? node->count : 0,
        .rule = rule,
        .at = node->kind == QN_KIND_CHARACTERS || node->kind == QN_KIND_FREE_TEXT ? QN_FIRST_STATE : 0,
        .depth = (uint16_t)(r->frames[parent].depth + (node->kind == QN_KIND_LIST)),
        .parent = parent,
    };
}

static void offer(qn_readings *r, const qn_frame *frame, uint32_t symbol);

static void begin(qn_readings *r, qn_rule rule, uint32_t parent, uint32_t symbol) {
    if (fits(r, rule, r->frames[parent].depth)) {
        qn_frame frame = first_frame(r, rule, parent);
        offer(r, &frame, symbol);
    }
}

// Begins `rule`, after which comes `then`.
static void begin_before(qn_readings *r, qn_rule rule, const qn_frame *then, uint32_t symbol) {
    qn_reading_set before = r->made;
    uint32_t parent = push(r, then);
    if (parent != END_FRAME) {
        begin(r, rule, parent, symbol);
    }
    if (r->made.end == before.end) {
        r->made = before;
    }
}

// ---- Lists ----------------------------------------------------------------------------------------------------------

// Of the items that a list has neither had nor passed.
typedef struct outlook {
    uint32_t required;
    uint64_t possible; // how many can still count toward the least
} outlook;

static bool is_open(const qn_list *list, const qn_frame *frame, uint32_t item) {
    return list->order != QN_ORDER_ANY || (frame->bits >> item & 1) == 0;
}

static outlook look_ahead(const qn_readings *r, const qn_list *list, const qn_frame *frame) {
    if (list->order == QN_ORDER_ARRAY) {
        return (outlook){0, UINT32_MAX}; // it was begun only if its first `least` items fit
    }
    outlook ahead = {0, fits(r, list->extra, frame->depth)};
    for (uint32_t item = frame->at; item < list->count; item++) {
        ahead.required += is_open(list, frame, item) && list->is_required[item];
        ahead.possible += is_open(list, frame, item) && fits(r, list->items[item], frame->depth);
    }
    return ahead;
}

// Offers the symbol, unless it is NULL, to each item with which the list can still be completed. Returns whether there
// is one.
static bool offer_to_items(qn_readings *r, const qn_list *list, const qn_frame *frame, const uint32_t *symbol) {
    if (frame->count == list->most) {
        return false;
    }
    outlook ahead = look_ahead(r, list, frame);
    qn_frame then = *frame;
    then.phase = AFTER_ITEM;
    then.count++;

    bool has_item = false;
    for (uint32_t item = frame->at; item < list->count && (symbol || !has_item); item++) {
        bool is_required = list->is_required[item];
        if (is_open(list, frame, item) && fits(r, list->items[item], frame->depth)) {
            if ((is_required || (uint64_t)then.count + ahead.required <= list->most) &&
                frame->count + ahead.possible >= list->least) {
                then.at = list->order == QN_ORDER_ANY ? frame->at : item + 1;
                then.bits = list->order == QN_ORDER_ANY ? frame->bits | (uint64_t)1 << item : 0;
                has_item = true;
                if (symbol) {
                    begin_before(r, list->items[item], &then, *symbol);
                }
            }
            ahead.possible -= list->order == QN_ORDER_DECLARED;
        }
        if (list->order == QN_ORDER_ARRAY || (list->order == QN_ORDER_DECLARED && is_required)) {
            return has_item;
        }
    }

    bool takes_extra = ahead.required == 0 && fits(r, list->extra, frame->depth) &&
                       (list->order == QN_ORDER_ARRAY || then.count >= list->least);
    if (takes_extra && symbol) {
        then.at = list->count;
        then.bits = 0;
        begin_before(r, list->extra, &then, *symbol);
    }
    return has_item || takes_extra;
}

static bool may_close(const qn_readings *r, const qn_list *list, const qn_frame *frame) {
    return frame->phase == AFTER_ITEM && frame->count >= list->least && look_ahead(r, list, frame).required == 0;
}

static void offer_to_list(qn_readings *r, const qn_list *list, const qn_frame *frame, uint32_t symbol) {
    qn_rule lead = frame->count == 0 ? list->lead : list->separator;
    if (frame->phase == AFTER_ITEM && offer_to_items(r, list, frame, NULL)) {
        qn_frame then = *frame;
        then.phase = BEFORE_ITEM;
        begin_before(r, lead, &then, symbol);
    }
    if (frame->phase == BEFORE_ITEM || r->nodes[lead].may_be_empty) {
        offer_to_items(r, list, frame, &symbol);
    }
    if (may_close(r, list, frame)) {
        begin(r, list->close, frame->parent, symbol);
    }
}

// ---- The other rules ------------------------------------------------------------------------------------------------

// The first word of the frame's range whose next byte is at least `byte`.
static uint32_t find_word(const qn_rule_node *node, const qn_frame *frame, uint32_t byte) {
    uint32_t low = frame->at;
    for (uint32_t high = (uint32_t)frame->bits; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const qn_span *word = &node->words[middle];
        if (word->size == frame->count || (uint8_t)word->bytes[frame->count] < byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool step_words(const qn_rule_node *node, qn_frame *frame, uint32_t symbol) {
    frame->at = find_word(node, frame, symbol);
    frame->bits = find_word(node, frame, symbol + 1);
    frame->count++;
    return frame->at < frame->bits;
}

static bool step_free_text(const qn_rule_node *node, qn_frame *frame, uint32_t symbol) {
    if (symbol < QN_FIRST_TOKEN_SYMBOL) {
        frame->at = qn_automaton_move(node->free_text.automaton, frame->at, symbol);
        return frame->at != QN_DEAD_STATE;
    }
    for (uint32_t at = 0; at < node->count; at++) {
        if (node->free_text.tokens[at] == (int32_t)(symbol - QN_FIRST_TOKEN_SYMBOL)) {
            return false;
        }
    }
    return true;
}

static void offer_to_sequence(qn_readings *r, const qn_rule_node *node, const qn_frame *frame, uint32_t symbol) {
    for (qn_frame then = *frame; then.at < node->count;) {
        qn_rule child = node->children[then.at++];
        if (then.at == node->count) {
            begin(r, child, frame->parent, symbol);
        } else {
            begin_before(r, child, &then, symbol);
        }
        if (!r->nodes[child].may_be_empty) {
            break;
        }
    }
}

// Adds the readings in which the frame's own rule takes the symbol.
static void offer(qn_readings *r, const qn_frame *frame, uint32_t symbol) {
    if (++r->work > QN_MOST_WORK) {
        return;
    }
    const qn_rule_node *node = &r->nodes[frame->rule];
    qn_frame moved = *frame;
    bool is_taken = false;
    switch (node->kind) {
    case QN_KIND_CHOICE:
        r->work += node->count;
        for (uint32_t at = 0; at < node->count; at++) {
            begin(r, node->children[at], frame->parent, symbol);
        }
        break;
    case QN_KIND_SEQUENCE:
        offer_to_sequence(r, node, frame, symbol);
        break;
    case QN_KIND_REPEAT:
        if (frame->count < node->repeat.most) {
            moved.count += moved.count < node->repeat.least || node->repeat.most != QN_UNBOUNDED;
            begin_before(r, node->repeat.rule, &moved, symbol);
        }
        break;
    case QN_KIND_LIST:
        r->work += node->count;
        offer_to_list(r, node->list, frame, symbol);
        break;
    case QN_KIND_TOKEN:
        is_taken = moved.count++ == 0 && symbol == (uint32_t)node->token + QN_FIRST_TOKEN_SYMBOL;
        break;
    case QN_KIND_WORDS:
        is_taken = step_words(node, &moved, symbol);
        break;
    case QN_KIND_CHARACTERS:
        is_taken = symbol < QN_FIRST_TOKEN_SYMBOL && qn_characters_step(node->characters, &moved, (uint8_t)symbol);
        break;
    case QN_KIND_FREE_TEXT:
        is_taken = step_free_text(node, &moved, symbol);
        break;
    }
    if (is_taken) {
        add_reading(r, &moved);
    }
}

static bool may_end(const qn_readings *r, const qn_frame *frame) {
    const qn_rule_node *node = &r->nodes[frame->rule];
    switch (node->kind) {
    case QN_KIND_SEQUENCE:
        for (uint32_t at = frame->at; at < node->count; at++) {
            if (!r->nodes[node->children[at]].may_be_empty) {
                return false;
            }
        }
        return true;
    case QN_KIND_REPEAT:
        return frame->count >= node->repeat.least;
    case QN_KIND_LIST:
        return r->nodes[node->list->close].may_be_empty && may_close(r, node->list, frame);
    case QN_KIND_TOKEN:
        return frame->count > 0;
    case QN_KIND_WORDS:
        return frame->count == 0 ? node->may_be_empty : node->words[frame->at].size == frame->count;
    case QN_KIND_CHARACTERS:
        return qn_characters_may_end(node->characters, frame);
    default:
        return node->may_be_empty;
    }
}

// ---- Sets -----------------------------------------------------------------------------------------------------------

bool qn_readings_step(qn_readings *readings, qn_reading_set set, uint32_t symbol, qn_reading_set *next) {
    readings->made = (qn_reading_set){set.end, set.end, set.frame_end};
    for (uint32_t at = set.first; at < set.end && readings->work <= QN_MOST_WORK; at++) {
        for (uint32_t index = readings->tops[at]; index != END_FRAME;) {
            const qn_frame *frame = &readings->frames[index];
            offer(readings, frame, symbol);
            index = may_end(readings, frame) ? frame->parent : END_FRAME;
        }
    }
    *next = readings->made;
    return next->end > next->first;
}

bool qn_readings_may_end(const qn_readings *readings, qn_reading_set set) {
    for (uint32_t at = set.first; at < set.end; at++) {
        uint32_t index = readings->tops[at];
        while (index != END_FRAME && may_end(readings, &readings->frames[index])) {
            index = readings->frames[index].parent;
        }
        if (index == END_FRAME) {
            return true;
        }
    }
    return false;
}

qn_reading_set qn_readings_keep(qn_readings *readings, qn_reading_set set) {
    qn_frame *frames = readings->frames;
    uint32_t *places = readings->new_places;
    memset(places, 0, set.frame_end * sizeof *places);
    for (uint32_t at = set.first; at < set.end; at++) {
        for (uint32_t index = readings->tops[at]; index != END_FRAME && !places[index]; index = frames[index].parent) {
            places[index] = 1;
        }
    }

    qn_reading_set kept = {0, set.end - set.first, END_FRAME + 1};
    for (uint32_t index = END_FRAME + 1; index < set.frame_end; index++) {
        if (places[index]) {
            places[index] = kept.frame_end++;
            frames[index].parent = places[frames[index].parent];
            frames[places[index]] = frames[index];
        }
    }
    for (uint32_t at = 0; at < kept.end; at++) {
        readings->tops[at] = places[readings->tops[set.first + at]];
    }
    return kept;
}

static uint64_t size_of_room(const qn_readings *readings) {
    return (uint64_t)readings->frame_capacity * (sizeof(qn_frame) + sizeof(uint32_t)) +
           (uint64_t)readings->top_capacity * sizeof(uint32_t);
}

bool qn_readings_init(qn_readings *readings, const qn_grammar *grammar, qn_reading_set *set, quern_error *error) {
    readings->nodes = grammar->nodes;
    readings->limit = (uint32_t)qn_min(QN_FEWEST_READINGS + grammar->branches, QN_MOST_READINGS);
    readings->frame_capacity = readings->limit * FRAMES_PER_READING + SPARE;
    readings->top_capacity = readings->frame_capacity;
    readings->frames = qn_alloc_pages(size_of_room(readings), false, error);
    if (!readings->frames) {
        return false;
    }
    readings->new_places = (uint32_t *)(readings->frames + readings->frame_capacity);
    readings->tops = readings->new_places + readings->frame_capacity;

    readings->made = (qn_reading_set){0, 0, END_FRAME + 1};
    qn_frame root = first_frame(readings, grammar->root, END_FRAME);
    add_reading(readings, &root);
    *set = readings->made;
    return true;
}

void qn_readings_release(qn_readings *readings) {
    qn_free_pages(readings->frames, size_of_room(readings));
    readings->frames = NULL;
}
