// Loading a matrix: each thread reads a few strips at a time into their final place and packs them there, so that
// memory never holds a second copy of the model.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    READ_BYTES = 128 * 1024 // at a time, so that packing finds them in the cache
};

typedef struct loader {
    const qn_weight_info *weight;
    uint8_t *strips;
    uint64_t strip_bytes;
    uint32_t chunk_strips;

    uint8_t *buffers; // for each thread: a strip's rows, then the reader's scratch
    uint64_t rows_bytes;
    uint64_t buffer_bytes;

    atomic_bool failed;
    quern_error *error; // filled by the thread that sets `failed`
} loader;

// Packing out of a buffer would save a copy within the cache, but its small stores would each wait for memory, which
// the read's long ones do not. That was slower on Zen 4.
static bool load_chunk(const loader *l, uint32_t first_strip, uint8_t *rows, quern_error *error) {
    const qn_weight_info *weight = l->weight;
    uint32_t first_row = first_strip * QN_STRIP_ROWS;
    uint32_t row_count = (uint32_t)qn_min(weight->rows - first_row, (uint64_t)l->chunk_strips * QN_STRIP_ROWS);
    uint8_t *strip = l->strips + first_strip * l->strip_bytes;
    if (!qn_weight_read(weight, first_row, row_count, strip, rows + l->rows_bytes, error)) {
        return false;
    }

    for (uint32_t row = 0; row < row_count; row += QN_STRIP_ROWS, strip += l->strip_bytes) {
        uint32_t count = (uint32_t)qn_min(row_count - row, QN_STRIP_ROWS);
        memcpy(rows, strip, count * qn_row_bytes(weight->type, weight->columns));
        qn_pack_rows(weight->type, weight->columns, rows, count, strip);
    }
    return true;
}

// Each thread takes one long run of the matrix. In turns of a chunk, they would queue for the same huge page's fault.
static void load_share(void *context, qn_worker *worker) {
    loader *l = context;
    uint64_t chunks = qn_divide_up(l->weight->rows, (uint64_t)l->chunk_strips * QN_STRIP_ROWS);
    uint64_t end = chunks * (worker->index + 1) / worker->count;

    for (uint64_t chunk = chunks * worker->index / worker->count; chunk < end && !atomic_load(&l->failed); chunk++) {
        quern_error error;
        if (!load_chunk(l, (uint32_t)chunk * l->chunk_strips, l->buffers + worker->index * l->buffer_bytes, &error) &&
            !atomic_exchange(&l->failed, true)) {
            qn_error_copy(l->error, &error);
        }
    }
}

bool qn_cpu_load_matrix(const qn_cpu *cpu, const qn_weight_info *weight, uint8_t *strips, quern_error *error) {
    loader l = {.weight = weight, .strips = strips, .error = error};
    l.strip_bytes = qn_strip_bytes(weight->type, weight->columns);
    uint64_t fewest_strips = qn_divide_up(qn_weight_rows_at_once(weight), QN_STRIP_ROWS);
    l.chunk_strips =
        (uint32_t)qn_min(qn_max(READ_BYTES / l.strip_bytes, fewest_strips), qn_divide_up(weight->rows, QN_STRIP_ROWS));

    qn_cpu_carve(&l.buffer_bytes, l.strip_bytes);
    l.rows_bytes = qn_cpu_carve(&l.buffer_bytes, qn_weight_scratch_bytes(weight));
    l.buffers = qn_alloc(cpu->threads, l.buffer_bytes, error);
    if (!l.buffers) {
        return false;
    }

    qn_pool_run(cpu->pool, load_share, &l);
    qn_free(l.buffers);
    return !atomic_load(&l.failed);
}
