// Choosing marks. Each costs a slot's worth of writing, so they are few: one before the generation prompt, one after
// the first message, and others at distances from the end that at least double. An edit then costs a small multiple of
// what follows it.
#include "engine/request/marks.h"

#include "base/checked.h"

enum {
    LONGEST_GENERATION_PROMPT = 32,
    UNMARKED_TAIL = 8,    // text that is appended may change a prompt's last tokens
    SHORTEST_MESSAGE = 6, // with its markers
    LEAST_SAVING = 32,    // tokens. Fewer are computed again sooner than a slot is first written
    LEAST_MESSAGE_GAP = 64,
    LEAST_INTERVAL = 256,
};

// Templates rewrite a reply from its very start, and so the markers that open it: those after the last end of a turn.
static uint32_t generation_prompt_start(const qn_tokenizer *tokenizer, const int32_t *tokens, uint32_t length) {
    uint32_t first_control = 0;
    for (uint32_t at = length - 1; at > 1 && length - at <= LONGEST_GENERATION_PROMPT; at--) {
        first_control = qn_tokenizer_is_control(tokenizer, tokens[at]) ? at : first_control;
        if (qn_tokenizer_is_end(tokenizer, tokens[at - 1])) {
            return first_control > 0 ? first_control : at;
        }
    }
    return length - (uint32_t)qn_min(1 + length / 4, UNMARKED_TAIL);
}

static bool is_boundary(const qn_tokenizer *tokenizer, const int32_t *tokens, uint32_t at) {
    return qn_tokenizer_is_control(tokenizer, tokens[at]) && !qn_tokenizer_is_control(tokenizer, tokens[at - 1]);
}

qn_marks qn_marks_of_prompt(const qn_tokenizer *tokenizer, const int32_t *tokens, uint32_t length) {
    qn_marks marks = {0};
    uint32_t tip = generation_prompt_start(tokenizer, tokens, length);
    if (tip == 0) {
        return marks;
    }
    marks.items[marks.count++] = (qn_mark){tip, QN_MARK_TIP};

    uint32_t first = 0;
    for (uint32_t at = LEAST_SAVING; first == 0 && at + SHORTEST_MESSAGE <= tip; at++) {
        if (is_boundary(tokenizer, tokens, at)) {
            first = at;
            marks.items[marks.count++] = (qn_mark){first, QN_MARK_SHARED};
        }
    }

    // One place stays free for a divergence.
    uint32_t later = tip;
    for (uint32_t at = tip; at >= LEAST_MESSAGE_GAP && marks.count + 1 < QN_MOST_MARKS; at--) {
        uint32_t least_gap = (uint32_t)qn_max(tip - later, LEAST_MESSAGE_GAP);
        bool is_due = later - at >= qn_max(2 * (uint64_t)least_gap, LEAST_INTERVAL) ||
                      (later - at >= least_gap && is_boundary(tokenizer, tokens, at));
        if (at == first) {
            later = at;
        } else if (is_due && (at < first || at - first >= LEAST_SAVING)) {
            later = at;
            marks.items[marks.count++] = (qn_mark){at, QN_MARK_PASSING};
        }
    }
    return marks;
}

void qn_marks_add_divergence(qn_marks *marks, uint32_t reused, uint32_t shared) {
    if (shared < reused + LEAST_SAVING) {
        return;
    }

    for (qn_mark *mark = marks->items; mark < marks->items + marks->count; mark++) {
        if (mark->length <= shared && shared - mark->length < LEAST_SAVING) {
            mark->kind = mark->kind == QN_MARK_PASSING ? QN_MARK_SHARED : mark->kind;
            return;
        }
    }
    marks->items[marks->count++] = (qn_mark){shared, QN_MARK_SHARED};
}
