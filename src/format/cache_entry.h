// A file of the model cache: a header, then packed weights just as a device's buffer holds them. An offset in the file
// is the same offset in that buffer, so the file is mapped whole. docs/model-cache.md gives the format.
#ifndef QN_FORMAT_CACHE_ENTRY_H
#define QN_FORMAT_CACHE_ENTRY_H

#include "base/new_file.h"
#include "base/pool.h"

enum {
    QN_CACHE_FORMAT_VERSION = 1,
    QN_CACHE_HEADER_BYTES = 64,
    QN_CACHE_BLOCK_BYTES = 2 << 20, // each has a checksum of its own. Written whole, it can be mapped as a huge page
};

// All that an entry's bytes depend on.
typedef struct qn_cache_key {
    uint32_t layout_version;
    uint32_t encoder_version; // 0 if no weight was quantized
    uint64_t source;          // a hash that follows the model's files
    uint64_t matrices;        // a hash of which matrices it holds, in which types and where
    uint64_t size;            // of the file
} qn_cache_key;

// NULL if the `mapped` file has a sound header for `key` and the right size; `*checksum` is then what its blocks must
// add up to. Otherwise what is wrong, as words to follow the file's name.
const char *qn_cache_entry_check(const void *mapped, uint64_t file_size, const qn_cache_key *key, uint64_t *checksum);

// Adds the checksums of the `size` bytes at `blocks`, which belong at `offset` of the file, on all threads. That is the
// start of a block. False if they are `mapped` and cannot be read.
bool qn_cache_entry_sum(qn_pool *pool, const uint8_t *blocks, uint64_t offset, uint64_t size, bool mapped,
                        uint64_t *checksum);

bool qn_cache_entry_write_header(const qn_new_file *file, const qn_cache_key *key, uint64_t checksum,
                                 quern_error *error);

#endif
