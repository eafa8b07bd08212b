// The cache of recent state. A checkpoint is what a sequence held at one length: a slot, and the pages of a window.
//
// It is found by a hash of the tokens that led to it. The hash has 64 bits and a random start, so no prompt can be made
// to collide with another.
#ifndef QN_STATE_CHECKPOINTS_H
#define QN_STATE_CHECKPOINTS_H

#include "state/state.h"
#include "state/units.h"

// What sequences and checkpoints share.
typedef struct qn_recent_stores {
    uint32_t window; // 0 without window pages
    qn_units pages;
    qn_units slots;                             // none without recurrent state
    uint64_t (*page_hashes)[QN_PAGE_POSITIONS]; // [page]: of the tokens up to and with each position
    uint64_t first_hash;                        // of no tokens
} qn_recent_stores;

static inline uint64_t qn_hash_token(uint64_t hash, int32_t token) {
    hash = (hash ^ hash >> 31 ^ (uint32_t)token) * UINT64_C(0x9E3779B97F4A7C15);
    return (hash ^ hash >> 29) * UINT64_C(0xD6E8FEB86659FD93);
}

// The state after `length` tokens needs a sequence's window pages from this number...
static inline uint32_t qn_window_first_page(uint32_t window, uint32_t length) {
    return window > 0 && length > window ? (length - window) / QN_PAGE_POSITIONS : 0;
}

// ...up to, but without, this one.
static inline uint32_t qn_window_end_page(uint32_t window, uint32_t length) {
    return window > 0 ? qn_pages_of(length) : 0;
}

// The state after some tokens. It holds nothing by itself.
typedef struct qn_moment {
    uint32_t length;
    uint64_t hash;
    uint32_t slot;   // or QN_NO_SLOT
    uint32_t *pages; // from the window's first
} qn_moment;

typedef struct qn_checkpoint {
    qn_moment moment;
    qn_mark_kind kind;
    uint64_t owner;    // the sequence that made it or used it last, as a number that no other has had
    uint64_t last_use; // by the clock
    bool is_in_use;    // its owner has not ended
    bool is_pending;   // a step has yet to write it
    bool matches;      // scratch of qn_checkpoints_resume
} qn_checkpoint;

typedef struct qn_checkpoints {
    qn_recent_stores *stores;
    qn_checkpoint *items; // by rising length. Those past `count` are empty, but have their room for pages
    uint32_t count;
    uint32_t capacity;
    uint32_t page_budget;
    uint32_t *page_storage;
    uint64_t clock; // tokens that sequences have added
} qn_checkpoints;

// There is room for `whole` checkpoints of `pages` window pages each. More fit where they have no slots and share
// pages.
bool qn_checkpoints_init(qn_checkpoints *cache, qn_recent_stores *stores, uint32_t whole, uint32_t pages,
                         quern_error *error);
void qn_checkpoints_release(qn_checkpoints *cache);

// The longest start of `tokens`, up to `limit`, whose state a checkpoint has. Valid until the cache next changes.
qn_moment qn_checkpoints_find(const qn_checkpoints *cache, const int32_t *tokens, uint32_t limit);

// Notes that `owner` goes on from the first `length` of `tokens`, and wants the checkpoints at its `marks` kept.
void qn_checkpoints_resume(qn_checkpoints *cache, uint64_t owner, const int32_t *tokens, uint32_t length,
                           const qn_marks *marks);

// Adds one that the next step will write, unless it is not worth what it would evict. Gives `moment` a slot of its own
// if it needs one and has none. Its hash is not read.
bool qn_checkpoints_plan(qn_checkpoints *cache, uint64_t owner, qn_mark_kind kind, qn_moment *moment);

// Settles what was planned for a step that began at `start`: those up to `length` join the cache, and the rest go.
void qn_checkpoints_commit(qn_checkpoints *cache, uint64_t owner, const qn_moment *start, const int32_t *tokens,
                           uint32_t length);

// Ends an owner, and adds the state that it has now.
void qn_checkpoints_finish(qn_checkpoints *cache, uint64_t owner, const qn_moment *moment);

// Ends an owner, and removes all of its checkpoints.
void qn_checkpoints_forget(qn_checkpoints *cache, uint64_t owner);

#endif
