// Choosing experts, and listing the rows of each.
#ifndef QN_GPU_KERNELS_EXPERTS_H
#define QN_GPU_KERNELS_EXPERTS_H

#include "device/gpu/kernels/group.h"

// A NaN comes first, and so spoils the weights rather than go unnoticed. Every rank must have one expert whatever the
// scores, or `chosen` would have a gap.
QN_FUNCTION float qn_ordered(float score) {
    return score >= -INFINITY ? score : INFINITY;
}

// A group takes a row, and each thread counts the experts that beat its own.
QN_KERNEL(route) {
    const qn_gpu_arguments *a = &call->arguments;
    uint32_t row = qn_group(0);
    if (row >= qn_live_rows(call)) {
        return;
    }
    QN_GLOBAL const float *scores = qn_input_row(call, 0, row);
    uint32_t experts = a->input_widths[0];
    uint32_t choices = a->width / 2;
    QN_SHARED uint32_t *chosen = (QN_SHARED uint32_t *)(shared + 272);

    for (uint32_t expert = qn_thread(); expert < experts; expert += 256) {
        float own = qn_ordered(scores[expert]);
        uint32_t rank = 0;
        for (uint32_t other = 0; other < experts; other++) {
            float score = qn_ordered(scores[other]);
            rank += score > own || (score == own && other < expert);
        }
        if (rank < choices) {
            chosen[rank] = expert;
        }
    }
    qn_barrier();

    float best = scores[chosen[0]];
    float total = 0;
    for (uint32_t i = qn_thread(); i < (a->renormalized ? choices : experts); i += 256) {
        total += qn_exp(scores[a->renormalized ? chosen[i] : i] - best);
    }
    total = qn_group_sum(total, shared, 256);

    if (qn_thread() < choices) {
        uint32_t expert = chosen[qn_thread()];
        float gain = qn_has(call, QN_GPU_INPUT + 1) ? qn_input_row(call, 1, 0)[expert] : 1;
        qn_output_row(call, row)[qn_thread()] = (float)expert;
        qn_output_row(call, row)[choices + qn_thread()] = qn_exp(scores[expert] - best) / total * gain;
    }
    qn_rejoin();
}

// Counts a thread's assignments to its group's expert, and lists the first `room` of them.
QN_FUNCTION uint32_t qn_find_assignments(const qn_gpu_call *call, QN_GLOBAL uint32_t *list, uint32_t room) {
    uint32_t choices = call->arguments.choices;
    uint32_t count = 0;
    for (uint32_t at = qn_thread(); at < qn_live_rows(call) * choices; at += 64) {
        float route = qn_floats_of(call, QN_GPU_INPUT)[at + at / choices * choices];
        if (qn_one_among(route, call->arguments.experts) == qn_group(0)) {
            if (count < room) {
                list[count] = at;
            }
            count++;
        }
    }
    return count;
}

// A group takes an expert. The output is a count for each, and then for each a list with room for `input_rows`. Only
// rows that name an expert twice can bring more, and those get no result.
QN_KERNEL(assign) {
    QN_GLOBAL uint32_t *counts = (QN_GLOBAL uint32_t *)call->operands[QN_GPU_OUTPUT];
    QN_SHARED uint32_t *found = (QN_SHARED uint32_t *)shared;
    found[qn_thread()] = qn_find_assignments(call, counts, 0);
    qn_barrier();

    uint32_t before = 0;
    for (uint32_t thread = 0; thread < qn_thread(); thread++) {
        before += found[thread];
    }
    uint32_t room = call->arguments.input_rows;
    uint32_t start = call->arguments.experts + qn_group(0) * room;
    before = qn_least(before, room);
    uint32_t count = qn_find_assignments(call, counts + start + before, room - before);
    if (qn_thread() == 63) {
        counts[qn_group(0)] = qn_least(before + count, room);
    }
}

#endif
