// Applies each operation to every kind of state that a model has.
#include "state/state.h"

#include "base/checked.h"
#include "state/kind.h"

bool qn_state_add(qn_state *state, qn_state_kind *kind) {
    qn_state_kind **link = &state->kinds;
    while (*link) {
        link = &(*link)->next;
    }
    *link = kind;
    return kind != NULL;
}

void qn_state_clear(qn_state *state) {
    while (state->kinds) {
        qn_state_kind *kind = state->kinds;
        state->kinds = kind->next;
        kind->operations->destroy(kind);
    }
}

uint32_t qn_state_reusable(const qn_state *state, const int32_t *tokens, uint32_t limit) {
    // A length that one kind shortens may no longer suit those before it, so start over until all agree.
    const qn_state_kind *kind = state->kinds;
    while (kind) {
        uint32_t length = kind->operations->reusable(kind, tokens, limit);
        kind = length < limit && kind != state->kinds ? state->kinds : kind->next;
        limit = length;
    }
    return limit;
}

uint32_t qn_state_shared(const qn_state *state, const int32_t *tokens, uint32_t limit) {
    uint32_t length = 0;
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        length = (uint32_t)qn_max(length, kind->operations->reusable(kind, tokens, limit));
    }
    return length;
}

bool qn_state_has_room(const qn_state *state, uint32_t sequence, uint32_t length) {
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (kind->operations->has_room && !kind->operations->has_room(kind, sequence, length)) {
            return false;
        }
    }
    return true;
}

bool qn_state_has_room_to_open(const qn_state *state, const int32_t *tokens, uint32_t reused, uint32_t length) {
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (kind->operations->has_room_to_open && !kind->operations->has_room_to_open(kind, tokens, reused, length)) {
            return false;
        }
    }
    return true;
}

bool qn_state_open(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length, const qn_marks *marks,
                   quern_error *error) {
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (!kind->operations->open(kind, sequence, tokens, length, marks, error)) {
            qn_state_release(state, sequence, true);
            return false;
        }
    }
    return true;
}

bool qn_state_fork(qn_state *state, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error) {
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (!kind->operations->fork(kind, sequence, source, length, error)) {
            qn_state_release(state, sequence, true);
            return false;
        }
    }
    return true;
}

bool qn_state_reserve(qn_state *state, uint32_t sequence, uint32_t length) {
    if (!qn_state_has_room(state, sequence, length)) {
        return false;
    }
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (kind->operations->reserve) {
            kind->operations->reserve(kind, sequence, length);
        }
    }
    return true;
}

qn_state_place qn_state_prepare(qn_state *state, uint32_t sequence, qn_state_rows rows) {
    qn_state_place place = {.start.source = QN_NO_SLOT};
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        kind->operations->prepare(kind, sequence, rows, &place);
    }
    return place;
}

void qn_state_fill_step(qn_step *step, const qn_state_place *place, const int32_t *tokens, uint32_t start, uint32_t end,
                        uint32_t logit_count) {
    qn_step_place source = place->start;
    for (uint32_t index = 0; index < place->snapshot_count; index++) {
        source.source = place->snapshots[index].length == start ? place->snapshots[index].slot : source.source;
    }
    qn_step_add(step, tokens + start, end - start, start, &source, logit_count);

    for (uint32_t index = 0; index < place->snapshot_count; index++) {
        qn_snapshot snapshot = place->snapshots[index];
        if (snapshot.length > start && snapshot.length <= end) {
            qn_step_snapshot(step, snapshot.length, snapshot.slot);
        }
    }
}

void qn_state_commit(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length) {
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        kind->operations->commit(kind, sequence, tokens, length);
    }
}

void qn_state_release(qn_state *state, uint32_t sequence, bool keep) {
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        kind->operations->release(kind, sequence, keep);
    }
}

uint64_t qn_state_bytes_used(const qn_state *state) {
    uint64_t bytes = 0;
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        bytes += kind->operations->bytes_used(kind);
    }
    return bytes;
}
