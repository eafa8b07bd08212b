// Applies each operation to every kind of state that a model has.
#include "state/state.h"

#include "state/kind.h"

void qn_state_add(qn_state *state, qn_state_kind *kind) {
    kind->next = state->kinds;
    state->kinds = kind;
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

bool qn_state_has_room(const qn_state *state, uint32_t sequence, uint32_t length) {
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (!kind->operations->has_room(kind, sequence, length)) {
            return false;
        }
    }
    return true;
}

bool qn_state_has_room_to_open(const qn_state *state, const int32_t *tokens, uint32_t reused, uint32_t length) {
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (!kind->operations->has_room_to_open(kind, tokens, reused, length)) {
            return false;
        }
    }
    return true;
}

bool qn_state_open(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length, bool cached,
                   quern_error *error) {
    for (qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        if (!kind->operations->open(kind, sequence, tokens, length, cached, error)) {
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
        kind->operations->reserve(kind, sequence, length);
    }
    return true;
}

qn_step_place qn_state_locate(const qn_state *state, uint32_t sequence) {
    qn_step_place place = {.source = QN_NO_SLOT};
    for (const qn_state_kind *kind = state->kinds; kind; kind = kind->next) {
        kind->operations->locate(kind, sequence, &place);
    }
    return place;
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
