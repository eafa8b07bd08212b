// Counts who holds each unit of a store: a page or a slot. A unit takes memory once it is first written, so the one
// freed last is taken first.
#ifndef QN_STATE_UNITS_H
#define QN_STATE_UNITS_H

#include <stdint.h>

#include "base/error.h"

typedef struct qn_unit {
    uint32_t holders;
    uint32_t pins;      // the holders that are checkpoints
    uint32_t next_free; // in the stack
} qn_unit;

typedef struct qn_units {
    qn_unit *items;
    uint32_t count;
    uint32_t first_fresh; // it and all after it have never been used
    uint32_t newest_free;
    uint32_t held_count;
    uint32_t pinned_count;
} qn_units;

bool qn_units_init(qn_units *units, uint32_t count, quern_error *error);
void qn_units_release(qn_units *units);

// Holds a unit that nothing else does. There must be one.
uint32_t qn_units_take(qn_units *units);

// Holds a unit that is held already, and returns it.
uint32_t qn_units_hold(qn_units *units, uint32_t unit);
void qn_units_let_go(qn_units *units, uint32_t unit);

// The same two, for a checkpoint.
uint32_t qn_units_pin(qn_units *units, uint32_t unit);
void qn_units_unpin(qn_units *units, uint32_t unit);

#endif
