// An engine's finished grammars. Requests that ask the same share one, and the last few outlive their requests, since
// an agent sends the same tools in each turn. Any number of threads may use it at once.
#ifndef QN_ENGINE_REQUEST_GRAMMAR_CACHE_H
#define QN_ENGINE_REQUEST_GRAMMAR_CACHE_H

#include "base/bytes.h"
#include "text/grammar/grammar.h"

enum {
    QN_MOST_IDLE_GRAMMARS = 8,
    QN_MOST_IDLE_GRAMMAR_BYTES = 64 << 20,
};

typedef struct qn_grammar_cache qn_grammar_cache;

typedef struct qn_shared_grammar {
    qn_bytes key; // all that it was made from
    qn_grammar *grammar;
    const struct qn_tag_keys **tool_keys; // [the request's tools]

    // The cache's own.
    uint64_t hash;
    uint32_t users;
    struct qn_shared_grammar *older;
} qn_shared_grammar;

qn_grammar_cache *qn_grammar_cache_create(quern_error *error);
void qn_grammar_cache_destroy(qn_grammar_cache *cache);

// NULL if it has none with this key. Otherwise the caller is one more user.
qn_shared_grammar *qn_grammar_cache_find(qn_grammar_cache *cache, const qn_bytes *key);

// Takes over `shared`, which is from qn_alloc like its parts. The caller is its first user.
void qn_grammar_cache_add(qn_grammar_cache *cache, qn_shared_grammar *shared);

// The caller no longer uses it.
void qn_grammar_cache_leave(qn_grammar_cache *cache, qn_shared_grammar *shared);

// For one that is in no cache.
void qn_shared_grammar_destroy(qn_shared_grammar *shared);

#endif
