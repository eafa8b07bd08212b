// Counted blocks of write-once state.
#include "state/write_once.h"

#include <assert.h>

#include "base/alloc.h"
#include "state/kind.h"
#include "state/units.h"

typedef struct holding {
    bool is_open;
    uint32_t block;
} holding;

typedef struct write_once {
    qn_state_kind kind;
    qn_write_once_options options;
    qn_units blocks;
    holding *sequences;
} write_once;

static uint32_t reusable(const qn_state_kind *kind, const int32_t *tokens, uint32_t limit) {
    (void)kind;
    (void)tokens;
    (void)limit;
    return 0;
}

static bool open_sequence(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length,
                          const qn_marks *marks, quern_error *error) {
    (void)tokens;
    if (length > 0 || marks) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a model with write-once state cannot cache prompts");
    }
    write_once *own = (write_once *)kind;
    own->sequences[sequence] = (holding){true, qn_units_take(&own->blocks)};
    own->options.reset(own->options.context, own->sequences[sequence].block);
    return true;
}

static bool fork_sequence(qn_state_kind *kind, uint32_t sequence, uint32_t source, uint32_t length,
                          quern_error *error) {
    (void)length;
    (void)error;
    write_once *own = (write_once *)kind;
    own->sequences[sequence] = (holding){true, qn_units_hold(&own->blocks, qn_write_once_block(kind, source))};
    return true;
}

static void prepare(qn_state_kind *kind, uint32_t sequence, qn_state_rows rows, qn_state_place *place) {
    (void)rows;
    place->start.block = qn_write_once_block(kind, sequence);
}

static void commit(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length) {
    (void)kind;
    (void)sequence;
    (void)tokens;
    (void)length;
}

static void release(qn_state_kind *kind, uint32_t sequence, bool keep) {
    (void)keep;
    write_once *own = (write_once *)kind;
    if (own->sequences[sequence].is_open) {
        qn_units_let_go(&own->blocks, own->sequences[sequence].block);
    }
    own->sequences[sequence].is_open = false;
}

static uint64_t bytes_used(const qn_state_kind *kind) {
    const write_once *own = (const write_once *)kind;
    return own->blocks.held_count * own->options.block_bytes;
}

static void destroy(qn_state_kind *kind) {
    write_once *own = (write_once *)kind;
    qn_units_release(&own->blocks);
    qn_free(own->sequences);
    qn_free(own);
}

static const qn_state_operations operations = {
    .reusable = reusable,
    .open = open_sequence,
    .fork = fork_sequence,
    .prepare = prepare,
    .commit = commit,
    .release = release,
    .bytes_used = bytes_used,
    .destroy = destroy,
};

qn_state_kind *qn_write_once_create(const qn_write_once_options *options, quern_error *error) {
    write_once *own = qn_alloc(1, sizeof *own, error);
    if (!own) {
        return NULL;
    }
    *own = (write_once){.kind.operations = &operations, .options = *options};
    own->sequences = qn_alloc(options->sequences, sizeof *own->sequences, error);
    if (!own->sequences || !qn_units_init(&own->blocks, options->sequences, error)) {
        destroy(&own->kind);
        return NULL;
    }
    return &own->kind;
}

uint32_t qn_write_once_block(const qn_state_kind *kind, uint32_t sequence) {
    const holding *held = &((const write_once *)kind)->sequences[sequence];
    assert(held->is_open);
    return held->block;
}
