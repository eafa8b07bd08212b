// What a model remembers of its sequences: a list of kinds of state that move together. It keeps the books; the data
// is on the devices. One thread uses it at a time, and nothing here allocates.
//
//     open or fork -> reserve, run a step, commit -> reserve, run a step, commit... -> release
//
// A sequence is a small number that the caller picks, below the count that the kinds were made for.
#ifndef QN_STATE_STATE_H
#define QN_STATE_STATE_H

#include <stdint.h>

#include "graph/step.h"

typedef struct qn_state_kind qn_state_kind;

// A zeroed one is empty and ready.
typedef struct qn_state {
    qn_state_kind *kinds;
} qn_state;

// Takes over `kind`.
void qn_state_add(qn_state *state, qn_state_kind *kind);

// Destroys the kinds and leaves `state` empty.
void qn_state_clear(qn_state *state);

// The longest start of `tokens`, up to `limit`, that the cache can supply.
uint32_t qn_state_reusable(const qn_state *state, const int32_t *tokens, uint32_t limit);

// Whether qn_state_reserve would succeed. Ask before forking, for at least the length taken over.
bool qn_state_has_room(const qn_state *state, uint32_t sequence, uint32_t length);

// Whether qn_state_open from `reused` tokens, and then qn_state_reserve for `length`, would succeed.
bool qn_state_has_room_to_open(const qn_state *state, const int32_t *tokens, uint32_t reused, uint32_t length);

// Starts an empty sequence from the cached state of `length` tokens, a length that qn_state_reusable has just given.
// With `cached`, all that it commits joins the cache; without, the length is 0. A failure leaves the sequence empty.
bool qn_state_open(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length, bool cached,
                   quern_error *error);

// Starts an empty sequence from the first `length` committed tokens of another. A failure leaves it empty.
bool qn_state_fork(qn_state *state, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error);

// Makes room for `length` tokens in all, evicting cached prefixes if need be. False, with nothing changed, if it
// cannot.
bool qn_state_reserve(qn_state *state, uint32_t sequence, uint32_t length);

// Valid until the sequence next changes.
qn_step_place qn_state_locate(const qn_state *state, uint32_t sequence);

// Accepts what steps have computed for the first `length` of the sequence's `tokens`. Later positions may be written
// again.
void qn_state_commit(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length);

// Empties a sequence. Without `keep`, what no other sequence or prefix builds on leaves the cache too.
void qn_state_release(qn_state *state, uint32_t sequence, bool keep);

// By sequences and cached prefixes.
uint64_t qn_state_bytes_used(const qn_state *state);

#endif
