// What a model remembers of its sequences: a list of kinds of state that move together. It keeps the books; the data
// is on the devices. One thread uses it at a time, and nothing here allocates.
//
//     open or fork -> reserve, prepare, run a step, commit -> reserve, prepare, run a step, commit... -> release
//
// A sequence is a small number that the caller picks, below the count that the kinds were made for.
#ifndef QN_STATE_STATE_H
#define QN_STATE_STATE_H

#include <stdint.h>

#include "graph/step.h"

enum {
    QN_MOST_MARKS = 16,
    QN_MOST_TENTATIVE_ROWS = 15,
};

// Why a later prompt may start from a length, least likely first.
typedef enum qn_mark_kind {
    QN_MARK_PASSING, // it may edit what follows
    QN_MARK_SHARED,  // other conversations start the same way
    QN_MARK_TIP,     // it is this conversation's next turn
} qn_mark_kind;

typedef struct qn_mark {
    uint32_t length;
    qn_mark_kind kind;
} qn_mark;

// Where a sequence wants checkpoints, besides its end. Their lengths differ.
typedef struct qn_marks {
    qn_mark items[QN_MOST_MARKS];
    uint32_t count;
} qn_marks;

// A sequence's part in a step, which starts at its committed length.
typedef struct qn_state_rows {
    uint32_t end;
    uint32_t tentative; // further rows after `end`, of which any number may be committed
    bool may_overwrite; // the step will be committed, or else the sequence is released without `keep`
} qn_state_rows;

typedef struct qn_snapshot {
    uint32_t length;
    uint32_t slot;
} qn_snapshot;

// Where those rows read and write.
typedef struct qn_state_place {
    qn_step_place start;
    const qn_snapshot *snapshots;
    uint32_t snapshot_count;
    bool overwrites; // the committed state, so the step must not be interrupted
} qn_state_place;

typedef bool qn_copy_unit(void *context, qn_state_store store, uint32_t from, uint32_t to, quern_error *error);

typedef struct qn_state_kind qn_state_kind;

// A zeroed one is empty and ready.
typedef struct qn_state {
    qn_state_kind *kinds;
} qn_state;

// Takes over `kind`. Those that can reuse any length come first. False for NULL, the result of a create that failed.
bool qn_state_add(qn_state *state, qn_state_kind *kind);

// Destroys the kinds and leaves `state` empty.
void qn_state_clear(qn_state *state);

// The longest start of `tokens`, up to `limit`, that the cache can supply.
uint32_t qn_state_reusable(const qn_state *state, const int32_t *tokens, uint32_t limit);

// The same for the kind that can supply the most: where `tokens` part from all that is cached.
uint32_t qn_state_shared(const qn_state *state, const int32_t *tokens, uint32_t limit);

// Whether qn_state_reserve would succeed. Ask before forking, for at least the length taken over.
bool qn_state_has_room(const qn_state *state, uint32_t sequence, uint32_t length);

// Whether qn_state_open from `reused` tokens, and then qn_state_reserve for `length`, would succeed.
bool qn_state_has_room_to_open(const qn_state *state, const int32_t *tokens, uint32_t reused, uint32_t length);

// Starts an empty sequence from the cached state of `length` tokens, a length that qn_state_reusable has just given.
// With `marks`, what it commits joins the cache; with NULL, the length is 0. A failure leaves the sequence empty.
bool qn_state_open(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length, const qn_marks *marks,
                   quern_error *error);

// Starts an empty sequence from the first `length` committed tokens of another: all of them, if the model has a window
// or recurrent state. A failure leaves it empty.
bool qn_state_fork(qn_state *state, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error);

// Makes room for `length` tokens in all, evicting cached prefixes if need be. False, with nothing changed, if it
// cannot.
bool qn_state_reserve(qn_state *state, uint32_t sequence, uint32_t length);

// For rows that are reserved. Valid until the commit, which must follow unless the sequence is released without `keep`.
qn_state_place qn_state_prepare(qn_state *state, uint32_t sequence, qn_state_rows rows);

// Adds a sequence's `tokens` from `start` to `end` to a step, with their snapshots. `start` is the committed length, or
// one that may be committed and that an earlier step has reached.
void qn_state_fill_step(qn_step *step, const qn_state_place *place, const int32_t *tokens, uint32_t start, uint32_t end,
                        uint32_t logit_count);

// Accepts the first `length` of the sequence's `tokens`: the length that it had, or the prepared end with any of the
// tentative rows. Later positions may be written again.
void qn_state_commit(qn_state *state, uint32_t sequence, const int32_t *tokens, uint32_t length);

// Empties a sequence. With `keep`, its end becomes a checkpoint. Without, what no other sequence or prefix
// builds on leaves the cache too.
void qn_state_release(qn_state *state, uint32_t sequence, bool keep);

// By sequences and cached prefixes.
uint64_t qn_state_bytes_used(const qn_state *state);

#endif
