// The header and the checksum of a file of the model cache.
#include "format/cache_entry.h"

#include <stdatomic.h>

#include "base/checked.h"
#include "base/hash.h"

static const char magic[8] = {'Q', 'U', 'E', 'R', 'N', 'P', 'A', 'K'};

// As it lies in the file. Every version of the format starts with the first two fields.
typedef struct header {
    char magic[8];
    uint64_t format_version;
    qn_cache_key key;
    uint64_t weights_checksum;
    uint64_t header_checksum; // of the fields above
} header;

_Static_assert(sizeof(header) == QN_CACHE_HEADER_BYTES, "the header is a stored format");

static uint64_t checksum_of(const header *fields) {
    return qn_hash(fields, offsetof(header, header_checksum), 0);
}

const char *qn_cache_entry_check(const void *mapped, uint64_t file_size, const qn_cache_key *key, uint64_t *checksum) {
    static const char other_version[] = "is from another version of Quern";
    header stored = {0};
    if (file_size >= sizeof stored && qn_file_fetch_mapped(mapped, sizeof stored)) {
        memcpy(&stored, mapped, sizeof stored);
    }
    if (memcmp(stored.magic, magic, sizeof magic) != 0) {
        return "is damaged: it has no header";
    }
    if (stored.format_version != QN_CACHE_FORMAT_VERSION) {
        return other_version;
    }
    if (stored.header_checksum != checksum_of(&stored)) {
        return "is damaged: its header fails its checksum";
    }
    if (file_size != stored.key.size) {
        return "is damaged: it has the wrong size";
    }

    if (stored.key.source != key->source) {
        return "is stale: the model's files have changed";
    }
    if (stored.key.layout_version != key->layout_version || stored.key.encoder_version != key->encoder_version) {
        return other_version;
    }
    if (stored.key.matrices != key->matrices || stored.key.size != key->size) {
        return "is stale: it holds other matrices than the device needs";
    }
    *checksum = stored.weights_checksum;
    return NULL;
}

bool qn_cache_entry_write_header(const qn_new_file *file, const qn_cache_key *key, uint64_t checksum,
                                 quern_error *error) {
    header fields = {.format_version = QN_CACHE_FORMAT_VERSION, .key = *key, .weights_checksum = checksum};
    memcpy(fields.magic, magic, sizeof magic);
    fields.header_checksum = checksum_of(&fields);
    return qn_new_file_write(file, 0, &fields, sizeof fields, error);
}

typedef struct summing {
    const uint8_t *blocks;
    uint64_t offset;
    uint64_t size;
    bool mapped;
    atomic_uint_fast64_t sum;
    atomic_bool failed;
} summing;

// A block's offset is its seed, so blocks that changed places are noticed though the sum has no order.
static void sum_share(void *context, qn_worker *worker) {
    summing *job = context;
    uint32_t count = (uint32_t)qn_divide_up(job->size, QN_CACHE_BLOCK_BYTES);
    for (uint32_t block = 0; qn_pool_claim(worker, count, &block);) {
        uint64_t start = (uint64_t)block * QN_CACHE_BLOCK_BYTES;
        uint64_t size = qn_min(job->size - start, QN_CACHE_BLOCK_BYTES);
        if (job->mapped && !qn_file_fetch_mapped(job->blocks + start, size)) {
            job->failed = true;
            continue;
        }

        uint64_t skipped = job->offset + start == 0 ? QN_CACHE_HEADER_BYTES : 0;
        job->sum += qn_hash(job->blocks + start + skipped, size - skipped, job->offset + start);
    }
}

bool qn_cache_entry_sum(qn_pool *pool, const uint8_t *blocks, uint64_t offset, uint64_t size, bool mapped,
                        uint64_t *checksum) {
    summing job = {.blocks = blocks, .offset = offset, .size = size, .mapped = mapped};
    qn_pool_run(pool, sum_share, &job);
    *checksum += job.sum;
    return !job.failed;
}
