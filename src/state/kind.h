// What each kind of state implements. state/state.h says what the operations mean.
#ifndef QN_STATE_KIND_H
#define QN_STATE_KIND_H

#include "state/state.h"

typedef struct qn_state_operations {
    // At most `limit`. A kind that reuses only some lengths gives the longest of those.
    uint32_t (*reusable)(const qn_state_kind *kind, const int32_t *tokens, uint32_t limit);

    // These two and `reserve` are NULL in a kind that has room for every sequence.
    // Whether a sequence, empty or not, could grow to `length` once every cached prefix has been evicted.
    bool (*has_room)(const qn_state_kind *kind, uint32_t sequence, uint32_t length);

    // Whether an empty sequence, opened from `reused` cached tokens, could. What others hold costs it nothing.
    bool (*has_room_to_open)(const qn_state_kind *kind, const int32_t *tokens, uint32_t reused, uint32_t length);

    // These three are called only where there is room. `length` is one that every kind can reuse.
    bool (*open)(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length, const qn_marks *marks,
                 quern_error *error);
    bool (*fork)(qn_state_kind *kind, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error);
    void (*reserve)(qn_state_kind *kind, uint32_t sequence, uint32_t length);

    // Fills this kind's part of `place`.
    void (*prepare)(qn_state_kind *kind, uint32_t sequence, qn_state_rows rows, qn_state_place *place);

    void (*commit)(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length);
    void (*release)(qn_state_kind *kind, uint32_t sequence, bool keep);

    uint64_t (*bytes_used)(const qn_state_kind *kind);
    void (*destroy)(qn_state_kind *kind);
} qn_state_operations;

// The first member of each kind's own struct.
struct qn_state_kind {
    const qn_state_operations *operations;
    qn_state_kind *next;
};

#endif
