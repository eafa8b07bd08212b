// A list, in the order of last use. It has at most a grammar for each request, and the few that are idle.
#include "engine/request/grammar_cache.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/lock.h"

struct qn_grammar_cache {
    pthread_mutex_t lock; // not the engine's, since requests end both with and without that
    qn_shared_grammar *newest;
};

qn_grammar_cache *qn_grammar_cache_create(quern_error *error) {
    qn_grammar_cache *cache = qn_alloc(1, sizeof *cache, error);
    if (cache && !qn_lock_init(&cache->lock, error)) {
        qn_free(cache);
        return NULL;
    }
    return cache;
}

void qn_shared_grammar_destroy(qn_shared_grammar *shared) {
    if (shared) {
        qn_bytes_release(&shared->key);
        qn_grammar_destroy(shared->grammar);
        qn_free((void *)shared->tool_keys);
        qn_free(shared);
    }
}

static void evict(qn_shared_grammar **link) {
    qn_shared_grammar *shared = *link;
    *link = shared->older;
    qn_shared_grammar_destroy(shared);
}

void qn_grammar_cache_destroy(qn_grammar_cache *cache) {
    if (cache) {
        while (cache->newest) {
            evict(&cache->newest);
        }
        pthread_mutex_destroy(&cache->lock);
        qn_free(cache);
    }
}

qn_shared_grammar *qn_grammar_cache_find(qn_grammar_cache *cache, const qn_bytes *key) {
    uint64_t hash = qn_hash(key->data, key->size, 0);
    pthread_mutex_lock(&cache->lock);
    qn_shared_grammar *shared = cache->newest;
    while (shared && (shared->hash != hash || shared->key.size != key->size ||
                      memcmp(shared->key.data, key->data, key->size) != 0)) {
        shared = shared->older;
    }
    if (shared) {
        shared->users++;
    }
    pthread_mutex_unlock(&cache->lock);
    return shared;
}

void qn_grammar_cache_add(qn_grammar_cache *cache, qn_shared_grammar *shared) {
    shared->hash = qn_hash(shared->key.data, shared->key.size, 0);
    shared->users = 1;
    pthread_mutex_lock(&cache->lock);
    shared->older = cache->newest;
    cache->newest = shared;
    pthread_mutex_unlock(&cache->lock);
}

static void make_newest(qn_grammar_cache *cache, qn_shared_grammar *shared) {
    qn_shared_grammar **link = &cache->newest;
    while (*link != shared) {
        link = &(*link)->older;
    }
    *link = shared->older;
    shared->older = cache->newest;
    cache->newest = shared;
}

void qn_grammar_cache_leave(qn_grammar_cache *cache, qn_shared_grammar *shared) {
    pthread_mutex_lock(&cache->lock);
    shared->users--;
    make_newest(cache, shared);

    size_t idle_count = 0;
    size_t idle_bytes = 0;
    for (qn_shared_grammar **link = &cache->newest; *link;) {
        bool is_idle = (*link)->users == 0;
        size_t size = is_idle ? qn_grammar_size((*link)->grammar) + (*link)->key.capacity : 0;
        if (is_idle && (idle_count == QN_MOST_IDLE_GRAMMARS || idle_bytes + size > QN_MOST_IDLE_GRAMMAR_BYTES)) {
            evict(link);
            continue;
        }
        idle_count += is_idle;
        idle_bytes += size;
        link = &(*link)->older;
    }
    pthread_mutex_unlock(&cache->lock);
}
