// Write-once state as a kind: counted blocks. Opening a sequence takes an empty block, and a fork of any length, 0
// included, shares its source's. All other state then depends on what is in the block, which tokens do not tell, so no
// prefix is reused and sequences are opened without marks.
#ifndef QN_STATE_WRITE_ONCE_H
#define QN_STATE_WRITE_ONCE_H

#include "state/state.h"

typedef struct qn_write_once_options {
    uint32_t sequences; // the store must have as many blocks. Only those that are held at once are ever written
    uint64_t block_bytes;

    void (*reset)(void *context, uint32_t block); // told of each block that a sequence is opened with
    void *context;
} qn_write_once_options;

qn_state_kind *qn_write_once_create(const qn_write_once_options *options, quern_error *error);

// The block of a sequence that is not empty, to initialize before its first step.
uint32_t qn_write_once_block(const qn_state_kind *kind, uint32_t sequence);

#endif
