// The selective scan and the gated delta rule. Both take a token at a time, since forms that take chunks of tokens as
// matrix products would make the bits depend on where a chunk ends.
#include <math.h>

#include "device/cpu/kernels/isa.h"

enum {
    FEWEST_BLOCK_ROWS = 3,
    ROWS_AHEAD = 3,
    LINE_FLOATS = QN_CACHE_LINE / sizeof(float),
    SLAB_VECTORS = 2,
    SLAB_VALUES = SLAB_VECTORS * QN_LANES,
};

_Static_assert(QN_DELTA_ALIGNMENT % SLAB_VALUES == 0, "a head's state must be whole slabs");

// max(x, 0) + log(1 + e), where e = exp(-|x|). The logarithm is 2 atanh(e / (2 + e)).
QN_INLINE void softplus(qn_floats *x, uint32_t count) {
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    qn_floats ratios[QN_EXP_BATCH];
    qn_floats squares[QN_EXP_BATCH];
    qn_floats logarithms[QN_EXP_BATCH];

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        ratios[i] =
            qn_maximum(qn_splat(-40), (qn_floats)((qn_ints)x[i] | 0x80000000)); // so that no square is subnormal
    }
    qn_exp_batch(ratios, count);

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        ratios[i] /= 2.0F + ratios[i];
        squares[i] = ratios[i] * ratios[i];
    }
    qn_scaled_series(series, QN_COUNT(series), squares, ratios, count, logarithms);

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        x[i] = qn_maximum(qn_splat(0), x[i]) + logarithms[i];
    }
}

// What the scan needs of one token, for a vector of channels.
typedef struct scan_token {
    qn_floats step;  // times log2(e)
    qn_floats input; // x times the step
    qn_floats sum;   // starts as the skip
    qn_floats gate;  // after SiLU
} scan_token;

// Reads `count` tokens, whose inputs are at `offsets`, and whose D is at `channels`. Each has `lanes` channels.
QN_INLINE void read_tokens(const qn_scan_run *s, const size_t *offsets, const size_t *channels, uint32_t count,
                           size_t lanes, scan_token *tokens) {
    qn_floats steps[QN_EXP_BATCH];
    qn_floats decays[QN_EXP_BATCH];
    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        steps[i] = qn_load_some(s->steps + offsets[i], lanes);
        tokens[i].gate = qn_load_some(s->gate + offsets[i], lanes);
        decays[i] = -tokens[i].gate;
    }
    softplus(steps, count);
    qn_exp_batch(decays, count);

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        qn_floats x = qn_load_some(s->x + offsets[i], lanes);
        tokens[i].step = steps[i] * QN_LOG2_E;
        tokens[i].input = steps[i] * x;
        tokens[i].sum = x * qn_load_some(s->d + channels[i], lanes);
        tokens[i].gate /= 1.0F + decays[i];
    }
}

// Replaces step * A with the decay, to within 3 parts in a million. The error shrinks with the step, so it does not add
// up in a state that lasts long.
QN_INLINE void raise_decays(qn_floats *x, uint32_t count) {
    static const float series[] = {0.0095828558F, 0.0559064677F, 0.240240988F, 0.693124189F, 1};
    qn_raise_two(series, QN_COUNT(series), x, count);
}

// One state of `count` vectors of channels, for one token.
QN_INLINE void step_vectors(const float *a, const float *from, float b, float c, uint32_t count, size_t lanes,
                            scan_token *tokens, float *to) {
    qn_floats decays[QN_EXP_BATCH];
    QN_UNROLL
    for (size_t v = 0; v < count; v++) {
        decays[v] = tokens[v].step * qn_load_some(a + v * QN_LANES, lanes);
    }
    raise_decays(decays, count);

    QN_UNROLL
    for (size_t v = 0; v < count; v++) {
        qn_floats state = qn_fma(decays[v], qn_load_some(from + v * QN_LANES, lanes), tokens[v].input * b);
        qn_store_some(to + v * QN_LANES, state, lanes);
        tokens[v].sum = qn_fma(state, qn_splat(c), tokens[v].sum);
    }
}

// The state of a run of channels, as [state][channel].
typedef struct state_rows {
    float *numbers;
    size_t stride;
} state_rows;

// One token, a state at a time, so that A and the state are read in long runs.
static void scan_row(const qn_scan_run *s, size_t row, size_t first, size_t end, state_rows from, state_rows to) {
    const size_t batch = (size_t)QN_EXP_BATCH * QN_LANES;
    const size_t count = end - first;
    const size_t batched = count - count % batch;
    scan_token tokens[QN_SCAN_CHANNELS / QN_LANES];

    for (size_t i = 0; i < count; i += i < batched ? batch : QN_LANES) {
        size_t offsets[QN_EXP_BATCH];
        size_t channels[QN_EXP_BATCH];
        for (size_t v = 0; v < QN_EXP_BATCH; v++) {
            channels[v] = first + i + v * QN_LANES;
            offsets[v] = row * s->width + channels[v];
        }
        if (i < batched) {
            read_tokens(s, offsets, channels, QN_EXP_BATCH, QN_LANES, tokens + i / QN_LANES);
        } else {
            read_tokens(s, offsets, channels, 1, count - i, tokens + i / QN_LANES);
        }
    }

    for (size_t n = 0; n < s->states; n++, from.numbers += from.stride, to.numbers += to.stride) {
        const float *a = s->a + n * s->width + first;
        const float b = s->b[row * s->states + n];
        const float c = s->c[row * s->states + n];
        for (size_t i = 0; i < batched; i += batch) {
            QN_UNROLL
            for (size_t line = i; line < i + batch; line += LINE_FLOATS) {
                qn_prefetch(a + line, (ptrdiff_t)(2 * sizeof(float) * s->width));
                qn_prefetch(from.numbers + line, (ptrdiff_t)(2 * sizeof(float) * from.stride));
            }
            step_vectors(a + i, from.numbers + i, b, c, QN_EXP_BATCH, QN_LANES, tokens + i / QN_LANES, to.numbers + i);
        }
        for (size_t i = batched; i < count; i += QN_LANES) {
            step_vectors(a + i, from.numbers + i, b, c, 1, count - i, tokens + i / QN_LANES, to.numbers + i);
        }
    }

    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_store_some(s->y + row * s->width + first + i, tokens[i / QN_LANES].sum * tokens[i / QN_LANES].gate,
                      count - i);
    }
}

// `count` states of one vector of channels, from state `first`, through the tokens of a block. They and their part of A
// stay in registers.
QN_INLINE void step_states(const qn_scan_run *s, size_t row, size_t rows, const float *a, uint32_t first,
                           uint32_t count, state_rows from, state_rows to, scan_token *tokens) {
    const size_t stride = s->states;
    const float *b = s->b + row * stride + first;
    const float *c = s->c + row * stride + first;

    // In one loop the two would make a chain too long for the processor to overlap with the next token's.
    qn_floats decays[QN_SCAN_ROWS][QN_EXP_BATCH];
    for (size_t t = 0; t < rows; t++) {
        qn_floats powers[QN_EXP_BATCH];
        QN_UNROLL
        for (size_t n = 0; n < count; n++) {
            powers[n] = tokens[t].step * qn_load(a + (first + n) * QN_LANES);
        }
        raise_decays(powers, count);
        QN_UNROLL
        for (uint32_t n = 0; n < count; n++) {
            decays[t][n] = powers[n];
        }
    }

    qn_floats states[QN_EXP_BATCH];
    QN_UNROLL
    for (size_t n = 0; n < count; n++) {
        states[n] = qn_load(from.numbers + (first + n) * from.stride);
    }
    for (size_t t = 0; t < rows; t++, b += stride, c += stride) {
        scan_token *token = &tokens[t];
        qn_floats sum = token->sum;
        QN_UNROLL
        for (uint32_t n = 0; n < count; n++) {
            states[n] = qn_fma(decays[t][n], states[n], token->input * b[n]);
            sum = qn_fma(states[n], qn_splat(c[n]), sum);
        }
        token->sum = sum;
    }

    QN_UNROLL
    for (size_t n = 0; n < count; n++) {
        qn_store(to.numbers + (first + n) * to.stride, states[n]);
    }
}

// A scan's scratch, after the state.
typedef struct block_scratch {
    scan_token tokens[QN_BLOCK_CHANNELS / QN_LANES][QN_SCAN_ROWS];
    float a[]; // [vector][state][lane]
} block_scratch;

// Whole rows at a time: those of a model are often a power of two apart, so a column of them would not fit the cache.
static void read_block(const qn_scan_run *s, size_t row, size_t rows, size_t first, size_t count,
                       block_scratch *block) {
    const ptrdiff_t ahead = (ptrdiff_t)(ROWS_AHEAD * sizeof(float) * s->width);
    for (size_t t = 0; t < rows; t++) {
        for (size_t i = 0; i < count; i += (size_t)QN_EXP_BATCH * QN_LANES) {
            size_t offsets[QN_EXP_BATCH];
            size_t channels[QN_EXP_BATCH];
            scan_token tokens[QN_EXP_BATCH];
            QN_UNROLL
            for (size_t v = 0; v < QN_EXP_BATCH; v++) {
                channels[v] = first + i + v * QN_LANES;
                offsets[v] = (row + t) * s->width + channels[v];
                if (v * QN_LANES % LINE_FLOATS == 0) {
                    qn_prefetch(s->x + offsets[v], ahead);
                    qn_prefetch(s->steps + offsets[v], ahead);
                    qn_prefetch(s->gate + offsets[v], ahead);
                    qn_prefetch(s->y + offsets[v], 0);
                }
            }
            read_tokens(s, offsets, channels, QN_EXP_BATCH, QN_LANES, tokens);
            QN_UNROLL
            for (size_t v = 0; v < QN_EXP_BATCH; v++) {
                block->tokens[i / QN_LANES + v][t] = tokens[v];
            }
        }
    }
}

// Some tokens, a vector of channels at a time.
static void scan_block(const qn_scan_run *shared, size_t row, size_t rows, size_t first, size_t count, state_rows from,
                       state_rows to, block_scratch *block) {
    const qn_scan_run s = *shared; // so that stores cannot be thought to change it
    read_block(&s, row, rows, first, count, block);

    for (size_t i = 0; i < count; i += QN_LANES, from.numbers += QN_LANES, to.numbers += QN_LANES) {
        const float *a = block->a + i * s.states;
        uint32_t n = 0;
        for (; n + QN_EXP_BATCH <= s.states; n += QN_EXP_BATCH) {
            step_states(&s, row, rows, a, n, QN_EXP_BATCH, from, to, block->tokens[i / QN_LANES]);
        }
        for (; n < s.states; n++) {
            step_states(&s, row, rows, a, n, 1, from, to, block->tokens[i / QN_LANES]);
        }
    }

    for (size_t t = 0; t < rows; t++) {
        for (size_t i = 0; i < count; i += QN_LANES) {
            const scan_token *token = &block->tokens[i / QN_LANES][t];
            qn_store(s.y + (row + t) * s.width + first + i, token->sum * token->gate);
        }
    }
}

// The rows from `row` up to the next snapshot, as far as a block has room.
static uint32_t block_rows(const qn_recurrence *r, uint32_t row) {
    uint32_t rows = 1;
    while (rows < QN_SCAN_ROWS && row + rows < r->row_count && !qn_snapshot_of(r, row + rows - 1)) {
        rows++;
    }
    return rows;
}

// Between snapshots the state is in the scratch.
static void scan(const qn_scan_run *s, size_t first, size_t end) {
    const qn_recurrence *r = &s->recurrence;
    const size_t count = end - first;
    const state_rows own = {r->scratch, qn_round_up(count, LINE_FLOATS) + LINE_FLOATS};
    block_scratch *block = (block_scratch *)(own.numbers + s->states * own.stride);
    state_rows from = own;
    if (r->source) {
        from = (state_rows){r->source + first, s->width};
    } else {
        memset(own.numbers, 0, s->states * own.stride * sizeof(float));
    }

    bool has_blocks = r->row_count >= FEWEST_BLOCK_ROWS && count <= QN_BLOCK_CHANNELS &&
                      count % ((size_t)QN_EXP_BATCH * QN_LANES) == 0;
    for (size_t n = 0; has_blocks && n < s->states; n++) {
        for (size_t i = 0; i < count; i += QN_LANES) {
            qn_store(block->a + i * s->states + n * QN_LANES, qn_load(s->a + n * s->width + first + i));
        }
    }

    for (uint32_t row = 0, rows = 0; row < r->row_count; row += rows) {
        rows = has_blocks ? block_rows(r, row) : 1;
        float *snapshot = qn_snapshot_of(r, row + rows - 1);
        state_rows to = snapshot ? (state_rows){snapshot + first, s->width} : own;
        if (rows > 1) {
            scan_block(s, row, rows, first, count, from, to, block);
        } else {
            scan_row(s, row, first, end, from, to);
        }
        from = to;
    }
}

// What the delta rule needs of one token besides its vectors, which stay as they are: their norms go into these.
typedef struct delta_token {
    float decay;
    float recall;   // from key . state to what the decayed state holds for the unit key
    float strength; // from the error to what the key is multiplied by
    float result;
} delta_token;

_Static_assert(sizeof(delta_token) == sizeof(float[QN_DELTA_TOKEN_FLOATS]), "the scratch must hold the tokens");

QN_INLINE float sum_of_squares(const float *x, size_t count) {
    qn_floats sums = {0};
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_floats values = qn_load_some(x + i, count - i);
        sums = qn_fma(values, values, sums);
    }
    return qn_sum_lanes(sums);
}

// A head's part of a later row is too far away for the processor to see it coming.
QN_INLINE void prefetch_vectors(const qn_delta_run *d, size_t row) {
    for (size_t i = 0; i < d->key_size && row < d->recurrence.row_count; i += LINE_FLOATS) {
        __builtin_prefetch(d->queries + row * d->qkv_stride + i);
        __builtin_prefetch(d->keys + row * d->qkv_stride + i);
    }
}

// A lane for each token.
static void read_delta_tokens(const qn_delta_run *d, size_t first, size_t count, delta_token *tokens) {
    qn_floats steps = {0};
    qn_floats strengths = {0};
    for (size_t i = 0; i < count; i++) {
        steps[i] = d->steps[(first + i) * d->heads] + d->step_bias;
        strengths[i] = d->strengths[(first + i) * d->heads];
    }
    softplus(&steps, 1);
    qn_floats decays = qn_exp(steps * d->a);
    decays = qn_select(decays < 0x1p-60F, qn_splat(0), decays); // or its products would be subnormal, and slow
    strengths = 1.0F / (1.0F + qn_exp(-strengths));

    for (size_t i = 0; i < count; i++) {
        prefetch_vectors(d, first + i + 4);
        size_t at = (first + i) * d->qkv_stride;
        float key_factor = 1 / sqrtf(sum_of_squares(d->keys + at, d->key_size) + d->epsilon);
        float query_factor =
            1 / sqrtf((sum_of_squares(d->queries + at, d->key_size) + d->epsilon) * (float)d->key_size);
        tokens[i] = (delta_token){decays[i], decays[i] * key_factor, strengths[i] * key_factor, query_factor};
    }
}

// A vector of values for each part of a slab.
typedef struct slab_row {
    qn_floats parts[SLAB_VECTORS];
} slab_row;

QN_INLINE slab_row recall(const float *slab, const float *key, size_t size) {
    slab_row sums = {0};
    for (size_t i = 0; i < size; i++) {
        QN_UNROLL
        for (size_t v = 0; v < SLAB_VECTORS; v++) {
            sums.parts[v] = qn_fma(qn_load(slab + i * SLAB_VALUES + v * QN_LANES), qn_splat(key[i]), sums.parts[v]);
        }
    }
    return sums;
}

// One pass over a slab: it decays and takes the change, and meets this token's query and the next token's key.
QN_INLINE slab_row update(const qn_delta_run *d, size_t row, bool fetches, float decay, slab_row change,
                          const float *from, float *to, slab_row *recalled) {
    const size_t size = d->key_size;
    const float *query = d->queries + row * d->qkv_stride;
    const float *key = d->keys + row * d->qkv_stride;
    const float *next_key = row + 1 < d->recurrence.row_count ? key + d->qkv_stride : key;
    slab_row results = {0};
    slab_row next = {0};

#pragma GCC unroll 2
    for (size_t i = 0; i < size; i++) {
        QN_UNROLL
        for (size_t v = 0; v < SLAB_VECTORS; v++) {
            size_t at = i * SLAB_VALUES + v * QN_LANES;
            if (fetches && v * QN_LANES % LINE_FLOATS == 0) {
                qn_prefetch(from + at, (ptrdiff_t)(size * SLAB_VALUES * sizeof(float)));
            }
            qn_floats state = qn_fma(qn_splat(key[i]), change.parts[v], qn_load(from + at) * decay);
            qn_store(to + at, state);
            results.parts[v] = qn_fma(state, qn_splat(query[i]), results.parts[v]);
            next.parts[v] = qn_fma(state, qn_splat(next_key[i]), next.parts[v]);
        }
    }
    *recalled = next;
    return results;
}

// A slab is the state of a few values, as [key][value]. It goes through the whole sequence in the first-level cache.
static void run_slab(const qn_delta_run *d, size_t first, const delta_token *tokens) {
    const qn_recurrence *r = &d->recurrence;
    const size_t offset = first * d->key_size;
    const float *from = r->source ? r->source + offset : memset(r->scratch, 0, d->key_size * sizeof(slab_row));
    slab_row recalled = recall(from, d->keys, d->key_size);

    for (size_t row = 0; row < r->row_count; row++) {
        const delta_token token = tokens[row];
        const float *values = d->values + row * d->qkv_stride + first;
        float *y = d->y + row * d->heads * d->value_size + first;
        prefetch_vectors(d, row + 3);

        slab_row change = {0};
        for (size_t v = 0, i = 0; v < SLAB_VECTORS && first + i < d->value_size; v++, i += QN_LANES) {
            qn_prefetch(values + i, (ptrdiff_t)(2 * sizeof(float) * d->qkv_stride));
            qn_prefetch(y + i, (ptrdiff_t)(2 * sizeof(float) * d->heads * d->value_size));
            qn_floats wanted = qn_load_some(values + i, d->value_size - first - i);
            change.parts[v] = qn_fma(recalled.parts[v], qn_splat(-token.recall), wanted) * token.strength;
        }

        float *snapshot = qn_snapshot_of(r, row);
        float *to = snapshot ? snapshot + offset : r->scratch;
        slab_row results = row == 0 ? update(d, row, true, token.decay, change, from, to, &recalled)
                                    : update(d, row, false, token.decay, change, from, to, &recalled);
        from = to;

        for (size_t v = 0, i = 0; v < SLAB_VECTORS && first + i < d->value_size; v++, i += QN_LANES) {
            qn_store_some(y + i, results.parts[v] * token.result, d->value_size - first - i);
        }
    }
}

static void delta(const qn_delta_run *d) {
    const size_t rows = d->recurrence.row_count;
    delta_token *tokens = (delta_token *)(d->recurrence.scratch + (size_t)d->key_size * QN_DELTA_ALIGNMENT);
    for (size_t row = 0; row < rows; row += QN_LANES) {
        read_delta_tokens(d, row, qn_min(rows - row, QN_LANES), tokens + row);
    }
    for (size_t first = 0; first < d->value_size; first += SLAB_VALUES) {
        run_slab(d, first, tokens);
    }
}

const qn_recurrent_kernels QN_OF_ISA(recurrent_kernels) = {scan, delta};
