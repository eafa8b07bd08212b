// The selective scan and the gated delta rule. Both take a token at a time, since forms that take chunks of tokens as
// matrix products would make the bits depend on where a chunk ends.
#include <math.h>

#include "device/cpu/kernels/isa.h"

enum {
    TUNED_STATES = 16,
    FEWEST_LONG_ROWS = 6,
    BLOCK_ROWS = 4 * QN_EXP_BATCH, // whose steps and gates the long scan works out together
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
        tokens[i].step = steps[i] * 1.44269504F;
        tokens[i].input = steps[i] * x;
        tokens[i].sum = x * qn_load_some(s->d + channels[i], lanes);
        tokens[i].gate /= 1.0F + decays[i];
    }
}

// Replaces step * A with the decay, to within 2 parts in ten million.
QN_INLINE void raise_decays(qn_floats *x, uint32_t count) {
    static const float series[] = {0.00132186773F, 0.00967170723F, 0.0555089306F, 0.240222379F, 0.693146856F, 1};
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

// For few tokens, or any number of states. Between snapshots the state is in the scratch.
static void short_scan(const qn_scan_run *s, size_t first, size_t end) {
    const qn_recurrence *r = &s->recurrence;
    const state_rows own = {r->scratch, QN_SCAN_CHANNELS};
    state_rows from = own;
    if (r->source) {
        from = (state_rows){r->source + first, s->width};
    } else {
        memset(own.numbers, 0, s->states * own.stride * sizeof(float));
    }

    for (uint32_t row = 0; row < r->row_count; row++) {
        float *snapshot = qn_snapshot_of(r, row);
        state_rows to = snapshot ? (state_rows){snapshot + first, s->width} : own;
        scan_row(s, row, first, end, from, to);
        from = to;
    }
}

static void read_block(const qn_scan_run *s, size_t channel, size_t first_row, scan_token *tokens) {
    const size_t last = s->recurrence.row_count - 1;
    for (size_t i = 0; i < BLOCK_ROWS && first_row + i <= last; i += QN_EXP_BATCH) {
        size_t offsets[QN_EXP_BATCH];
        size_t channels[QN_EXP_BATCH];
        for (size_t t = 0; t < QN_EXP_BATCH; t++) {
            channels[t] = channel;
            offsets[t] = qn_min(first_row + i + t, last) * s->width + channel;
        }
        read_tokens(s, offsets, channels, QN_EXP_BATCH, QN_LANES, tokens + i);
    }
}

// Returns the token's sum.
QN_INLINE qn_floats step_states(const scan_token *token, const qn_floats *a, const float *b, const float *c,
                                qn_floats *states) {
    qn_floats sum = token->sum;
    QN_UNROLL
    for (uint32_t first = 0; first < TUNED_STATES; first += QN_EXP_BATCH) {
        qn_floats decays[QN_EXP_BATCH];
        QN_UNROLL
        for (uint32_t i = 0; i < QN_EXP_BATCH; i++) {
            decays[i] = token->step * a[first + i];
        }
        raise_decays(decays, QN_EXP_BATCH);

        QN_UNROLL
        for (uint32_t n = first; n < first + QN_EXP_BATCH; n++) {
            states[n] = qn_fma(decays[n - first], states[n], token->input * b[n]);
            sum = qn_fma(states[n], qn_splat(c[n]), sum);
        }
    }
    return sum;
}

// One vector of channels through the whole sequence. The state stays in registers, and so does A where there is room.
static void long_scan(const qn_scan_run *shared, size_t channel) {
    const qn_scan_run s = *shared; // so that stores cannot be thought to change it
    const qn_recurrence *r = &s.recurrence;
    const ptrdiff_t next_block = (ptrdiff_t)(BLOCK_ROWS * sizeof(float) * s.width);
    qn_floats a[TUNED_STATES];
    qn_floats states[TUNED_STATES];
    QN_UNROLL
    for (size_t n = 0; n < TUNED_STATES; n++) {
        a[n] = qn_load(s.a + n * s.width + channel);
        states[n] = r->source ? qn_load(r->source + n * s.width + channel) : (qn_floats){0};
    }

    scan_token tokens[BLOCK_ROWS];
    for (size_t row = 0; row < r->row_count; row++) {
        if (row % BLOCK_ROWS == 0) {
            read_block(shared, channel, row, tokens);
        }
        size_t at = row * s.width + channel;
        qn_prefetch(s.x + at, next_block);
        qn_prefetch(s.steps + at, next_block);
        qn_prefetch(s.gate + at, next_block);
        qn_prefetch(s.y + at, next_block);

        const scan_token *token = &tokens[row % BLOCK_ROWS];
        qn_store(s.y + at,
                 step_states(token, a, s.b + row * TUNED_STATES, s.c + row * TUNED_STATES, states) * token->gate);

        float *snapshot = qn_snapshot_of(r, row);
        if (snapshot) {
            QN_UNROLL
            for (size_t n = 0; n < TUNED_STATES; n++) {
                qn_store(snapshot + n * s.width + channel, states[n]);
            }
        }
    }
}

static void scan(const qn_scan_run *s, size_t first, size_t end) {
    bool is_long = s->states == TUNED_STATES && s->recurrence.row_count >= FEWEST_LONG_ROWS;
    for (; is_long && first + QN_LANES <= end; first += QN_LANES) {
        long_scan(s, first);
    }
    if (first < end) {
        short_scan(s, first, end);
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
