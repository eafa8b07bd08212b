// Keys and values as a kind of state: counted pages, shared between sequences and kept as cached prefixes.
// A model without such pages has them empty, since they also hold the tokens that say where two prompts part.
#ifndef QN_STATE_KV_PAGES_H
#define QN_STATE_KV_PAGES_H

#include "state/state.h"

typedef struct qn_kv_pages_options {
    uint32_t page_count;
    uint64_t page_bytes;
    uint32_t sequences;
    uint32_t positions; // of one sequence

    // A page takes memory once it is first used. So the cache evicts, rather than use a fresh page, when the pages used
    // reach twice the most that sequences have ever held at once, plus this many.
    uint32_t spare_pages;

    qn_copy_unit *copy;
    void *context;
} qn_kv_pages_options;

qn_state_kind *qn_kv_pages_create(const qn_kv_pages_options *options, quern_error *error);

#endif
