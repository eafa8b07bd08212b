// Attention over pages, with a running softmax. A group has a tile of the queries that share a sequence and a KV head,
// and takes a page at a time: a thread owns a position for the scores, and then channels for the values. Where that
// gives too few groups, several split the pages, and merge adds up their results.
#ifndef QN_GPU_KERNELS_ATTENTION_H
#define QN_GPU_KERNELS_ATTENTION_H

#include "device/gpu/kernels/group.h"
#include "device/gpu/kernels/pages.h"

enum {
    QN_MOST_QUERIES = 16,
    QN_MOST_SUMS = 64,
    QN_LOADS_AHEAD = 32, // numbers that a thread asks for before it uses the first
    QN_ATTENTION_KV = QN_GPU_INPUT + 1,
    QN_ATTENTION_SINKS,
};

// A sequence's queries are numbered [row][head of the KV head].
typedef struct qn_queries {
    uint32_t first;
    uint32_t count; // of the tile; 0 if the step has no such tile
    uint32_t per_row;
    uint32_t first_row;
    uint32_t position;   // of that row
    uint32_t first_page; // of its frames, or where its page table starts
} qn_queries;

QN_FUNCTION qn_queries qn_find_queries(const qn_gpu_call *call, const uint32_t tile) {
    const qn_gpu_arguments *a = &call->arguments;
    qn_queries queries;
    queries.per_row = a->heads / a->kv_heads;
    queries.first = qn_group(0) * tile;
    queries.first_row = queries.position = 0;
    queries.first_page = qn_step_of(call)->block * a->block_pages;
    uint32_t total = a->axis == QN_GPU_FRAMES ? a->rows * queries.per_row : 0;

    uint32_t sequences = a->axis == QN_GPU_FRAMES ? 0 : qn_step_of(call)->sequence_count[a->axis];
    for (uint32_t s = 0; s < sequences && queries.first >= total; s++) {
        QN_GLOBAL const qn_gpu_sequence *sequence = qn_sequence_of(call, s);
        queries.first -= qn_count_of(total, tile) * tile;
        total = sequence->row_count * queries.per_row;
        queries.first_row = sequence->first_row;
        queries.position = sequence->position;
        queries.first_page = a->kv_frames > 0 ? sequence->block * a->block_pages : sequence->first_pages[a->store];
    }
    queries.count = queries.first < total ? qn_least(total - queries.first, tile) : 0;
    return queries;
}

// The positions that query `index` of the tile sees are [start, end).
QN_FUNCTION uint32_t qn_end_seen(const qn_gpu_arguments *a, const qn_queries *queries, uint32_t index) {
    return a->kv_frames > 0 ? a->kv_frames : queries->position + (queries->first + index) / queries->per_row + 1;
}

// Or 0. It is signed, since unsigned arithmetic becomes an instruction that oclgrind cannot run.
QN_FUNCTION uint32_t qn_distance_past(uint32_t position, uint32_t start) {
    int32_t distance = (int32_t)position - (int32_t)start;
    return distance > 0 ? (uint32_t)distance : 0;
}

QN_FUNCTION uint32_t qn_start_seen(const qn_gpu_arguments *a, const qn_queries *queries, uint32_t index) {
    return a->window > 0 ? qn_distance_past(qn_end_seen(a, queries, index), a->window) : 0;
}

// Its number among all heads of all rows.
QN_FUNCTION uint32_t qn_head_number(const qn_gpu_arguments *a, const qn_queries *queries, uint32_t index) {
    uint32_t number = queries->first + index;
    return (queries->first_row + number / queries->per_row) * a->heads + qn_group(1) * queries->per_row +
           number % queries->per_row;
}

// A few queries have no arithmetic to hide the wait for memory behind, so more of their loads are under way at once.
QN_FUNCTION uint32_t qn_loads_for(const uint32_t tile) {
    return tile == QN_GPU_FEW_QUERIES ? QN_LOADS_AHEAD : 8;
}

// Scaled, as [channel][query], with zeros for the padding of either.
QN_FUNCTION void qn_load_queries(const qn_gpu_call *call, const qn_queries *queries, const uint32_t tile,
                                 QN_SHARED float *to) {
    const qn_gpu_arguments *a = &call->arguments;
    uint32_t index = qn_thread() % tile;
    uint64_t start = (uint64_t)qn_head_number(a, queries, index) * a->keys.size;
    uint32_t channels = qn_count_of(a->keys.size, qn_loads_for(tile)) * qn_loads_for(tile);
    for (uint32_t channel = qn_thread() / tile; channel < channels; channel += 64 / tile) {
        bool exists = index < queries->count && channel < a->keys.size;
        to[channel * tile + index] = exists ? qn_floats_of(call, QN_GPU_INPUT)[start + channel] * a->scale : 0;
    }
}

// Fills `scores`, which is [position][query]. Past a key's end its last channels are read again, and meet zeros.
QN_FUNCTION void qn_score_page(const qn_gpu_arguments *a, QN_GLOBAL uint8_t *head, const bool is_quantized,
                               const uint32_t tile, QN_SHARED const float *queries, QN_SHARED float *scores) {
    float sums[QN_MOST_QUERIES];
    QN_UNROLL
    for (uint32_t q = 0; q < tile; q++) {
        sums[q] = 0;
    }

    const uint32_t run = qn_loads_for(tile);
    for (uint32_t channel = 0; channel < a->keys.size; channel += run) {
        float key[QN_LOADS_AHEAD];
        QN_UNROLL
        for (uint32_t i = 0; i < run; i += 4) {
            uint32_t first = qn_least(channel + i, qn_padded_size(a->keys) - 4);
            qn_read_key(head, a->keys, is_quantized, qn_thread(), first, key + i);
        }

        QN_UNROLL
        for (uint32_t i = 0; i < run; i++) {
            float factors[QN_MOST_QUERIES];
            qn_read_shared(queries + (channel + i) * tile, tile, factors);
            QN_UNROLL
            for (uint32_t q = 0; q < tile; q++) {
                sums[q] += key[i] * factors[q];
            }
        }
    }

    QN_UNROLL
    for (uint32_t q = 0; q < tile; q++) {
        scores[qn_thread() * tile + q] = sums[q];
    }
}

// In the softmax a thread has one query, and every so many of a page's positions.
typedef struct qn_softmax {
    uint32_t start;
    uint32_t end;
    float maximum; // of all the query's scores so far
    float total;   // of the thread's own weights
} qn_softmax;

// Turns the scores of the page at position `base` into weights. `spare` gets 64 floats, and then the factor by which
// each query's earlier sums shrink.
QN_FUNCTION void qn_weigh_page(qn_softmax *softmax, uint32_t base, const uint32_t tile, QN_SHARED float *scores,
                               QN_SHARED float *spare) {
    float own[QN_MOST_QUERIES];
    float maximum = softmax->maximum;
    QN_UNROLL
    for (uint32_t i = 0; i < tile; i++) {
        uint32_t position = base + (i * 64 + qn_thread()) / tile;
        own[i] = position >= softmax->start && position < softmax->end ? scores[i * 64 + qn_thread()] : -INFINITY;
        maximum = qn_fmax(maximum, own[i]);
    }
    spare[qn_thread()] = maximum;
    qn_barrier();

    QN_UNROLL
    for (uint32_t i = 0; i < 64; i += tile) {
        maximum = qn_fmax(maximum, spare[i + qn_thread() % tile]);
    }
    float shrinkage = qn_fast_exp(qn_fmax(softmax->maximum - maximum, -100.0F));
    softmax->maximum = maximum;
    softmax->total *= shrinkage;
    QN_UNROLL
    for (uint32_t i = 0; i < tile; i++) {
        float weight = own[i] - maximum < -100 ? 0 : qn_fast_exp(own[i] - maximum);
        softmax->total += weight;
        scores[i * 64 + qn_thread()] = weight;
    }
    if (qn_thread() < tile) {
        spare[64 + qn_thread()] = shrinkage;
    }
    qn_barrier();
}

// Adds positions [start, end) of a page to `sums`, which is [one of the thread's channels][query].
QN_FUNCTION void qn_add_values(const qn_gpu_arguments *a, QN_GLOBAL uint8_t *head, const bool is_quantized,
                               uint32_t start, uint32_t end, const uint32_t tile, const uint32_t size,
                               QN_SHARED const float *weights, float *sums) {
    const uint32_t run = qn_most(qn_loads_for(tile) / (size / 64), 4);
    for (uint32_t position = start / run * run; position < end; position += run) {
        float values[QN_LOADS_AHEAD]; // [channel][position]
        QN_UNROLL
        for (uint32_t i = 0; i < size / 64 * run; i += 4) {
            uint32_t channel = qn_least(i / run * 64 + qn_thread(), a->values.size - 1);
            qn_read_values(head, a->values, is_quantized, position + i % run, start, end, channel, values + i);
        }

        QN_UNROLL
        for (uint32_t i = 0; i < run; i++) {
            float factors[QN_MOST_QUERIES];
            qn_read_shared(weights + (position + i) * tile, tile, factors);
            QN_UNROLL
            for (uint32_t s = 0; s < size / 64 * tile; s++) {
                sums[s] += values[s / tile * run + i] * factors[s % tile];
            }
        }
    }
}

// The weight that a head's sink has beside scores whose maximum is given.
QN_FUNCTION float qn_sink_weight(const qn_gpu_call *call, uint32_t head_number, float maximum) {
    return qn_has(call, QN_ATTENTION_SINKS)
               ? qn_exp(qn_floats_of(call, QN_ATTENTION_SINKS)[head_number % call->arguments.heads] - maximum)
               : 0;
}

// With several splits the output is [head number][split] of a maximum, a total and then the sums.
QN_FUNCTION void qn_store_attention(const qn_gpu_call *call, const qn_queries *queries, const qn_softmax *softmax,
                                    const uint32_t tile, const uint32_t size, const float *sums,
                                    QN_SHARED float *shared, QN_SHARED float *spare) {
    const qn_gpu_arguments *a = &call->arguments;
    QN_GLOBAL float *output = qn_floats_of(call, QN_GPU_OUTPUT);
    uint32_t header = a->splits > 1 ? 2 : 0;
    uint64_t pitch = header + a->values.size;
    spare[qn_thread()] = softmax->total;
    QN_UNROLL
    for (uint32_t s = 0; s < size / 64 * tile; s++) {
        shared[s * 64 + qn_thread()] = sums[s];
    }
    qn_barrier();

    if (qn_thread() < queries->count) {
        uint32_t number = qn_head_number(a, queries, qn_thread());
        float total = 0;
        for (uint32_t i = qn_thread(); i < 64; i += tile) {
            total += spare[i];
        }
        spare[64 + qn_thread()] = header ? 1 : 1 / (total + qn_sink_weight(call, number, softmax->maximum));
        if (header) {
            output[((uint64_t)number * a->splits + qn_group(2)) * pitch] = softmax->maximum;
            output[((uint64_t)number * a->splits + qn_group(2)) * pitch + 1] = total;
        }
    }
    qn_barrier();

    for (uint32_t q = 0; q < queries->count; q++) {
        uint64_t start = ((uint64_t)qn_head_number(a, queries, q) * a->splits + qn_group(2)) * pitch + header;
        for (uint32_t channel = qn_thread(); channel < a->values.size; channel += 64) {
            output[start + channel] = shared[(channel / 64 * tile + q) * 64 + qn_thread()] * spare[64 + q];
        }
    }
}

// `size` is at least that of a key and of a value. The grid is [tile][KV head][split].
QN_FUNCTION void qn_attend(const qn_gpu_call *call, QN_SHARED float *shared, const uint32_t tile, const uint32_t size) {
    const qn_gpu_arguments *a = &call->arguments;
    qn_queries queries = qn_find_queries(call, tile);
    if (queries.count == 0) {
        return;
    }
    QN_SHARED float *scores = shared + size * tile;
    QN_SHARED float *spare = scores + QN_GPU_PAGE * tile;
    qn_load_queries(call, &queries, tile, shared);

    qn_softmax softmax;
    softmax.start = qn_start_seen(a, &queries, qn_thread() % tile);
    softmax.end = qn_thread() % tile < queries.count ? qn_end_seen(a, &queries, qn_thread() % tile) : 0;
    softmax.maximum = -1e30F; // finite, so that it can be taken from itself
    softmax.total = 0;
    float sums[QN_MOST_SUMS];
    QN_UNROLL
    for (uint32_t s = 0; s < size / 64 * tile; s++) {
        sums[s] = 0;
    }
    qn_barrier();

    uint32_t start = qn_start_seen(a, &queries, 0);
    uint32_t end = qn_end_seen(a, &queries, queries.count - 1);
    for (uint32_t page = start / QN_GPU_PAGE + qn_group(2); page * QN_GPU_PAGE < end; page += a->splits) {
        uint32_t base = page * QN_GPU_PAGE;
        uint32_t place = queries.first_page + page;
        place = a->kv_frames > 0 ? place : qn_step_words(call, qn_step_of(call)->pages_at)[place];
        QN_GLOBAL uint8_t *head = qn_head_in(call, QN_ATTENTION_KV, place, qn_group(1));
        if (a->keys.is_quantized) {
            qn_score_page(a, head, true, tile, shared, scores);
        } else {
            qn_score_page(a, head, false, tile, shared, scores);
        }
        qn_barrier();

        qn_weigh_page(&softmax, base, tile, scores, spare);
        QN_UNROLL
        for (uint32_t s = 0; s < size / 64 * tile; s++) {
            sums[s] *= spare[64 + s % tile];
        }
        uint32_t from = qn_distance_past(start, base);
        uint32_t to = qn_least(end - base, QN_GPU_PAGE);
        if (a->values.is_quantized) {
            qn_add_values(a, head, true, from, to, tile, size, scores, sums);
        } else {
            qn_add_values(a, head, false, from, to, tile, size, scores, sums);
        }
        qn_barrier();
    }
    qn_store_attention(call, &queries, &softmax, tile, size, sums, shared, spare);
    qn_rejoin();
}

QN_KERNEL(attend_few) {
    qn_attend(call, shared, QN_GPU_FEW_QUERIES, size);
}

QN_KERNEL(attend_many) {
    qn_attend(call, shared, QN_GPU_MANY_QUERIES(size), size);
}

// Its first input is what the splits left. A group takes one head of a row.
QN_KERNEL(merge) {
    const qn_gpu_arguments *a = &call->arguments;
    uint32_t pitch = 2 + a->values.size;
    QN_GLOBAL const float *splits = qn_floats_of(call, QN_GPU_INPUT) + (uint64_t)qn_group(0) * a->splits * pitch;
    uint32_t channels = qn_group(0) < qn_live_rows(call) * a->heads ? a->values.size : 0;

    for (uint32_t channel = qn_thread(); channel < channels; channel += 64) {
        float maximum = splits[0];
        for (uint32_t at = pitch; at < a->splits * pitch; at += pitch) {
            maximum = qn_fmax(maximum, splits[at]);
        }

        float total = qn_sink_weight(call, qn_group(0), maximum);
        float sum = 0;
        for (uint32_t at = 0; at < a->splits * pitch; at += pitch) {
            float weight = qn_fast_exp(qn_fmax(splits[at] - maximum, -100.0F));
            total += weight * splits[at + 1];
            sum += weight * splits[at + 2 + channel];
        }
        qn_floats_of(call, QN_GPU_OUTPUT)[(uint64_t)qn_group(0) * channels + channel] = sum / total;
    }
}

// The grid is [row][chosen head]. A thread keeps to its own frames, whose scores wait in the output, from `first`.
QN_KERNEL(attention_map) {
    const qn_gpu_arguments *a = &call->arguments;
    uint32_t row = qn_group(0);
    if (row >= qn_live_rows(call)) {
        return;
    }
    uint32_t head = qn_one_among(qn_floats_of(call, QN_GPU_INPUT + 2)[qn_group(1)], a->heads);
    uint32_t first_page = qn_sequence_of(call, qn_row_of(call, row)->sequence)->block * a->block_pages;
    QN_GLOBAL const float *query = qn_input_row(call, 0, row) + head * a->keys.size;
    QN_GLOBAL float *weights = qn_output_row(call, row) + a->first + qn_group(1) * a->kv_frames;

    float maximum = -INFINITY;
    for (uint32_t frame = qn_thread(); frame < a->kv_frames; frame += 256) {
        QN_GLOBAL uint8_t *keys =
            qn_head_in(call, QN_ATTENTION_KV, first_page + frame / QN_GPU_PAGE, head / (a->heads / a->kv_heads));
        float score = 0;
        for (uint32_t channel = 0; channel < a->keys.size; channel += 4) {
            float key[4];
            qn_read_key(keys, a->keys, a->keys.is_quantized, frame % QN_GPU_PAGE, channel, key);
            QN_UNROLL
            for (uint32_t i = 0; i < 4; i++) {
                score += key[i] * query[qn_least(channel + i, a->keys.size - 1)];
            }
        }
        weights[frame] = score * a->scale;
        maximum = qn_fmax(maximum, score * a->scale);
    }
    maximum = qn_group_maximum(maximum, shared, 256);

    float total = 0;
    for (uint32_t frame = qn_thread(); frame < a->kv_frames; frame += 256) {
        total += qn_exp(weights[frame] - maximum);
    }
    total = qn_group_sum(total, shared, 256);
    for (uint32_t frame = qn_thread(); frame < a->kv_frames; frame += 256) {
        weights[frame] = qn_exp(weights[frame] - maximum) / total;
    }
    qn_rejoin();
}

#endif
