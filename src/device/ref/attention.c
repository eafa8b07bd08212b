// The scalar reference of the ops on keys and values.
#include <math.h>

#include "device/kv_layout.h"
#include "device/ref/ops.h"
#include "quant/half.h"

// Where the scale of a number in the KV cache is.
static uint16_t *scale_of(const qn_kv_part *part, uint8_t *head, uint32_t position, uint32_t channel) {
    size_t row = part->type == QN_KV_F16 ? 0 : channel / QN_KV_BLOCK;
    return qn_kv_scales(part, head) + row * QN_PAGE_POSITIONS + position;
}

static void write_part(qn_kv_part part, uint8_t *head, uint32_t position, const float *x) {
    uint32_t block = part.type == QN_KV_F16 ? part.size : QN_KV_BLOCK;
    for (uint32_t first = 0; first < part.size; first += block) {
        uint32_t end = first + block < part.size ? first + block : part.size;
        float largest = 0;
        for (uint32_t i = first; i < end; i++) {
            largest = fabsf(x[i]) > largest || isnan(x[i]) ? fabsf(x[i]) : largest;
        }
        float scale = part.type == QN_KV_F16 ? largest : largest / 127;
        *scale_of(&part, head, position, first) = qn_float_to_f16(scale);

        for (uint32_t i = first; i < end; i++) {
            size_t index = qn_kv_index(&part, position, i);
            if (part.type == QN_KV_F16) {
                ((uint16_t *)qn_kv_numbers(&part, head))[index] = qn_float_to_f16(x[i]);
            } else {
                ((int8_t *)qn_kv_numbers(&part, head))[index] = (int8_t)(scale > 0 ? lrintf(x[i] * (1 / scale)) : 0);
            }
        }
    }
}

static inline float read_part(const qn_kv_part *part, uint8_t *head, uint32_t position, uint32_t channel) {
    size_t index = qn_kv_index(part, position, channel);
    if (part->type == QN_KV_F16) {
        return qn_f16_to_float(((const uint16_t *)qn_kv_numbers(part, head))[index]);
    }
    float code = ((const int8_t *)qn_kv_numbers(part, head))[index];
    return code * qn_f16_to_float(*scale_of(part, head, position, channel));
}

void qn_ref_kv_write(const qn_ref_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    void *pages = qn_host_address(call->slots, &call->command->inputs[0]);

    for (uint32_t row = 0; row < call->rows; row++) {
        qn_kv_place place = qn_command_kv_place(call->command, call->step, row);
        for (uint32_t h = 0; h < shape->heads; h++) {
            uint8_t *head = qn_kv_head(pages, shape, place.page, h);
            write_part(qn_kv_keys(shape), head, place.position,
                       qn_ref_input(call, 1, row) + (size_t)h * shape->key_size);
            write_part(qn_kv_values(shape), head, place.position,
                       qn_ref_input(call, 2, row) + (size_t)h * shape->value_size);
        }
    }
}

// One head of a row's queries, and the positions that it sees.
typedef struct query {
    const qn_ref_call *call;
    const float *channels;
    uint32_t kv_head;
    const uint32_t *page_table; // NULL: the pages are neighbours
    uint32_t first_page;
    uint32_t first;
    uint32_t last;
} query;

static const qn_step_sequence *sequence_of(const qn_ref_call *call, uint32_t row) {
    const qn_step_sequence *sequence = qn_step_sequences_on(call->step, call->command->axis).items;
    while (row >= sequence->first_row + sequence->row_count) {
        sequence++;
    }
    return sequence;
}

static query query_of(const qn_ref_call *call, uint32_t row, uint32_t head) {
    const qn_command *command = call->command;
    const qn_attributes *attributes = &command->attributes;
    uint32_t group = command->inputs[0].width / attributes->kv.key_size / attributes->kv.heads;
    query q = {call, qn_ref_input(call, 0, row) + (size_t)head * attributes->kv.key_size, .kv_head = head / group};

    if (attributes->kv_frames > 0) {
        uint32_t block = command->axis == QN_AXIS_FRAMES ? call->step->block : sequence_of(call, row)->block;
        q.first_page = qn_command_block_page(command, block);
        q.last = attributes->kv_frames - 1;
    } else {
        const qn_step_sequence *sequence = sequence_of(call, row);
        q.page_table = qn_step_pages(call->step) + sequence->first_pages[attributes->store];
        q.last = sequence->position + row - sequence->first_row;
        q.first = qn_window_start(q.last, attributes->window);
    }
    return q;
}

static uint8_t *head_at(const query *q, uint32_t position) {
    const qn_command *command = q->call->command;
    uint32_t page = position / QN_PAGE_POSITIONS;
    return qn_kv_head(qn_host_address(q->call->slots, &command->inputs[1]), &command->attributes.kv,
                      q->page_table ? q->page_table[page] : q->first_page + page, q->kv_head);
}

// Fills `weights` at the positions seen, and returns what they must be divided by.
static double weigh(const query *q, float sink, float *weights) {
    const qn_attributes *attributes = &q->call->command->attributes;
    const qn_kv_part keys = qn_kv_keys(&attributes->kv);

    float maximum = sink;
    for (uint32_t at = q->first; at <= q->last; at++) {
        uint8_t *head = head_at(q, at);
        double dot = 0;
        for (uint32_t i = 0; i < keys.size; i++) {
            dot += (double)q->channels[i] * read_part(&keys, head, at % QN_PAGE_POSITIONS, i);
        }
        weights[at] = (float)(dot * attributes->scale);
        maximum = fmaxf(maximum, weights[at]);
    }

    double total = expf(sink - maximum);
    for (uint32_t at = q->first; at <= q->last; at++) {
        weights[at] = expf(weights[at] - maximum);
        total += weights[at];
    }
    return total;
}

static void attend(query q, float sink, float *result) {
    const qn_kv_part values = qn_kv_values(&q.call->command->attributes.kv);
    float *weights = qn_ref_scratch(q.call);
    double total = weigh(&q, sink, weights);

    for (uint32_t i = 0; i < values.size; i++) {
        double sum = 0;
        uint8_t *head = head_at(&q, q.first);
        for (uint32_t at = q.first; at <= q.last; at++) {
            head = at % QN_PAGE_POSITIONS == 0 ? head_at(&q, at) : head;
            sum += (double)weights[at] * read_part(&values, head, at % QN_PAGE_POSITIONS, i);
        }
        result[i] = (float)(sum / total);
    }
}

void qn_ref_attention(const qn_ref_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    const float *sinks = qn_ref_vector(call, 2);
    for (uint32_t row = 0; row < call->rows; row++) {
        for (uint32_t head = 0; head < call->command->inputs[0].width / shape->key_size; head++) {
            attend(query_of(call, row, head), sinks ? sinks[head] : -INFINITY,
                   qn_ref_output(call, row) + (size_t)head * shape->value_size);
        }
    }
}

void qn_ref_attention_map(const qn_ref_call *call) {
    const qn_command *command = call->command;
    for (uint32_t row = 0; row < call->rows; row++) {
        float *weights = qn_ref_output(call, row);
        for (uint32_t i = 0; i < command->inputs[3].width; i++) {
            *weights++ = qn_ref_input(call, 3, row)[i];
        }

        for (uint32_t choice = 0; choice < command->inputs[2].width; choice++) {
            float chosen = qn_ref_vector(call, 2)[choice];
            uint32_t heads = command->inputs[0].width / command->attributes.kv.key_size;
            query q = query_of(call, row, chosen >= 0 && chosen < (float)heads ? (uint32_t)chosen : 0);
            double total = weigh(&q, -INFINITY, weights);
            for (uint32_t at = 0; at <= q.last; at++, weights++) {
                *weights = (float)(*weights / total);
            }
        }
    }
}
