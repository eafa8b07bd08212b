// The CPU's microkernels, as one table for each ISA. They know nothing of threads, commands or plans.
//
// Every kernel gives an output the same bits whatever is computed beside it: a lane owns an output, and sums run in one
// order for one row and for many.
#ifndef QN_DEVICE_CPU_KERNELS_H
#define QN_DEVICE_CPU_KERNELS_H

#include "device/command.h"
#include "device/kv_layout.h"
#include "quant/tile.h"

// Kernels over one row of floats, of any length. The output may be an input.
typedef struct qn_row_kernels {
    void (*rms_norm)(const float *x, const float *weight, float epsilon, size_t count, float *y);
    void (*layer_norm)(const float *x, const float *weight, const float *bias, float epsilon, size_t count, float *y);
    void (*gelu)(const float *x, size_t count, float *y);
    void (*add)(const float *x, const float *other, size_t count, float *y);
    void (*scale)(const float *x, float factor, size_t count, float *y);
    void (*soft_cap)(const float *x, float limit, size_t count, float *y);
    void (*glu)(const qn_gating *gating, const float *gate, const float *up, size_t count, float *y);
    void (*combine)(const float *const *rows, const float *weights, uint32_t row_count, size_t count, float *y);

    // SiLU of the bias plus each row times its taps.
    void (*convolve)(const float *const *rows, const float *taps, uint32_t tap_count, size_t tap_stride,
                     const float *bias, size_t count, float *y);

    // Turns one head in place. `angles` is the cosines of its pairs, then their sines.
    void (*rope)(float *head, const float *angles, size_t pairs, qn_rope_pairing pairing);
} qn_row_kernels;

// A matmul's input rows are first staged in the form that its weights want, in groups of 256 values: all rows' first
// groups, then all rows' second groups. A tile of rows is then one run of memory with a constant stride.
enum {
    QN_GROUP_SIZE = 256
};

typedef enum qn_staging {
    QN_STAGING_FLOAT,
    QN_STAGING_BF16,
    QN_STAGING_INT8_32,        // a scale for each 32 values
    QN_STAGING_INT8_256,       // one scale, so that the weights' own sub-block scales can be applied as integers
    QN_STAGING_LOW_BIT,        // one scale, with the sums that the low-bit types need
    QN_STAGING_LOW_BIT_ACROSS, // the same, with each 16 values transposed as 4 by 4
    QN_STAGING_BOUNDED,        // within the norms that Q8_N needs
    QN_STAGING_COUNT,
} qn_staging;

typedef struct qn_stager {
    size_t group_bytes;

    // Stages one row, whose groups are `group_stride` bytes apart.
    void (*stage)(const float *x, size_t count, void *groups, size_t group_stride);
} qn_stager;

enum {
    QN_PANEL_BYTES = 32 * 1024,
    QN_MAX_STREAMS = 8,
};

// How one core reads memory fastest.
typedef struct qn_reading {
    uint32_t streams;     // to walk abreast
    uint32_t prefetch;    // bytes ahead in each
    bool bypasses_caches; // with weights that are used once
    bool pairs_strips;    // in tiles of many rows: half the loads of inputs, for twice the decoding of weights
} qn_reading;

// output[row][16 x strip + i] = row . (row i of that strip).
typedef struct qn_matmul {
    qn_type type;
    const uint8_t *strips;
    size_t strip_bytes;
    uint32_t strip_count;
    uint32_t depth; // values in a row
    qn_reading reading;

    const uint8_t *groups; // of the first row
    size_t group_stride;
    uint32_t rows;

    float *output;
    size_t output_stride; // in floats
    void *panel;          // QN_PANEL_BYTES of scratch, aligned to 64
} qn_matmul;

typedef struct qn_matmul_kernel {
    qn_staging staging;
    void (*run)(const qn_matmul *matmul);
} qn_matmul_kernel;

// Attention works through fixed spans of absolute positions. Each yields its own maximum, sum and weighted values, and
// spans merge in order, so the result does not depend on which thread took which.
enum {
    QN_SPAN_PAGES = 4,
    QN_SPAN_POSITIONS = QN_SPAN_PAGES * QN_PAGE_POSITIONS,
    QN_MOST_TILE_QUERIES = 6, // every ISA's tile divides it
    QN_BLOCK_QUERIES = 44 * QN_MOST_TILE_QUERIES,
};

// One KV head of one sequence, up to some page.
typedef struct qn_cached_head {
    const qn_kv_shape *shape;
    void *pages;
    const uint32_t *page_table; // NULL: the pages are neighbours
    uint32_t page_count;
    uint32_t head;
} qn_cached_head;

// Where that is in each page of a span.
typedef struct qn_span_heads {
    uint8_t *heads[QN_SPAN_PAGES];
    uint32_t count;
} qn_span_heads;

static inline qn_span_heads qn_span_heads_of(const qn_cached_head *cache, uint32_t span) {
    qn_span_heads found = {.count = 0};
    for (uint32_t page = span * QN_SPAN_PAGES; found.count < QN_SPAN_PAGES && page < cache->page_count; page++) {
        uint32_t number = cache->page_table ? cache->page_table[page] : page;
        found.heads[found.count++] = qn_kv_head(cache->pages, cache->shape, number, cache->head);
    }
    return found;
}

// How a block's keys and values come from memory.
typedef enum qn_cache_reading {
    QN_READ_COLD,     // each span is fetched during the one before
    QN_READ_FETCHED,  // so was the first, as the `later` of the block before
    QN_READ_STREAMED, // for one query: as they are used, where the head before left off
} qn_cache_reading;

// Query heads of one sequence that share a KV head.
typedef struct qn_query_block {
    const int16_t *queries; // in the form of stage_query, in room for whole tiles of the padded key size
    const float *units;
    const uint32_t *positions; // in rising order
    uint32_t count;
    uint32_t window;

    qn_cached_head cache;
    qn_cache_reading reading;
    qn_span_heads later; // to ask for during its last span
    uint8_t *scratch;    // aligned to 64
} qn_query_block;

static inline size_t qn_head_padding(uint32_t size) {
    return ((size_t)size + 15) / 16 * 16;
}

// A partial is one query's result over some spans: the weighted values, padded, then the maximum and the sum.
static inline size_t qn_partial_floats(uint32_t value_size) {
    return qn_head_padding(value_size) + 16;
}

// Makes it the result over no positions.
static inline void qn_partial_clear(float *partial, uint32_t value_size) {
    partial[qn_head_padding(value_size)] = 0;
    partial[qn_head_padding(value_size) + 1] = 0;
}

typedef struct qn_attention_kernels {
    // `head` is from qn_kv_head, and `position` counts from the start of its page.
    void (*write_key)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *key);
    void (*write_value)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *value);

    size_t (*scratch_bytes)(const qn_kv_shape *shape);

    // Puts query number `index` among a block's codes, and returns its unit.
    float (*stage_query)(const float *query, uint32_t size, float scale, uint32_t index, int16_t *codes);

    // Merges spans, each of which some query sees, into a partial for each query. `partials` moves on by `span_stride`
    // floats after each span.
    void (*attend)(const qn_query_block *block, uint32_t first_span, uint32_t end_span, float *partials,
                   size_t span_stride);
    void (*merge)(float *partial, const float *next, uint32_t value_size);
    void (*finish)(const float *partial, uint32_t value_size, const float *sink, float *output); // sink or NULL

    // The softmax weights of a block of one query with no window, for each position up to its own.
    void (*weigh)(const qn_query_block *block, float *weights);

    size_t query_bytes; // that stage_query takes for each channel of a padded head
    bool in_fp16;
} qn_attention_kernels;

// One sequence's rows in a recurrent op, and its state.
typedef struct qn_recurrence {
    float *source; // NULL: zeros
    float *slots;
    size_t slot_floats;
    const qn_step_row *rows;
    uint32_t row_count;
    float *scratch;
} qn_recurrence;

// Where the state after a row goes, or NULL.
static inline float *qn_snapshot_of(const qn_recurrence *r, size_t row) {
    return r->rows[row].snapshot == QN_NO_SLOT ? NULL : r->slots + r->rows[row].snapshot * r->slot_floats;
}

enum {
    QN_SCAN_CHANNELS = 512,    // the most in one call
    QN_BLOCK_CHANNELS = 128,   // the most in one that takes blocks of tokens
    QN_SCAN_ROWS = 16,         // in such a block
    QN_DELTA_TOKEN_FLOATS = 4, // of scratch for each row, after QN_DELTA_ALIGNMENT for each key
};

// The state with some padding, then four numbers for each channel of a block's tokens, then its part of A.
static inline size_t qn_scan_scratch_floats(size_t states) {
    return states * (QN_SCAN_CHANNELS + 16 + QN_BLOCK_CHANNELS) + (size_t)4 * QN_SCAN_ROWS * QN_BLOCK_CHANNELS;
}

// The operands of qn_ssm_scan, from the sequence's first row.
typedef struct qn_scan_run {
    qn_recurrence recurrence;
    size_t width;
    size_t states;
    const float *x, *steps, *b, *c, *gate, *a, *d;
    float *y;
} qn_scan_run;

// One value head's part of the operands of qn_gated_delta, from the sequence's first row.
typedef struct qn_delta_run {
    qn_recurrence recurrence;
    size_t heads;
    size_t key_size;
    size_t value_size;
    size_t qkv_stride;
    const float *queries, *keys, *values, *steps, *strengths;
    float step_bias, a, epsilon;
    float *y;
} qn_delta_run;

typedef struct qn_recurrent_kernels {
    void (*scan)(const qn_scan_run *run, size_t first_channel, size_t end_channel);
    void (*delta)(const qn_delta_run *run);
} qn_recurrent_kernels;

// For measuring limits. Each returns some digest of its work.
typedef struct qn_peak_kernels {
    // Reads neighbouring runs of memory abreast, in that way. A `prefetch` of 0 asks for nothing ahead.
    uint32_t (*read)(const uint8_t *data, size_t stream_bytes, qn_reading reading);
    uint32_t (*multiply_int8)(uint64_t multiplies, uint32_t seed);
    uint32_t (*multiply_floats)(uint64_t multiplies, uint32_t seed);
    uint32_t (*multiply_bf16)(uint64_t multiplies, uint32_t seed);
} qn_peak_kernels;

typedef struct qn_cpu_kernels {
    const char *name;
    const qn_row_kernels *row;
    const qn_stager *stagers;                 // for each qn_staging
    qn_matmul_kernel (*matmul)(qn_type type); // any type that has a decoder
    const qn_attention_kernels *attention;
    const qn_recurrent_kernels *recurrent;
    const qn_peak_kernels *peak;
} qn_cpu_kernels;

#endif
