// The scalar reference of the ops of a mixture of experts.
#include <math.h>

#include "device/ref/ops.h"

static bool is_among(const float *chosen, uint32_t count, uint32_t expert) {
    for (uint32_t i = 0; i < count; i++) {
        if ((uint32_t)chosen[i] == expert) {
            return true;
        }
    }
    return false;
}

static void choose(const float *scores, uint32_t experts, uint32_t choices, float *chosen) {
    for (uint32_t choice = 0; choice < choices; choice++) {
        uint32_t best = experts;
        for (uint32_t expert = 0; expert < experts; expert++) {
            bool is_better = best == experts || isnan(scores[expert]) || scores[expert] > scores[best];
            if (is_better && !is_among(chosen, choice, expert)) {
                best = expert;
            }
        }
        chosen[choice] = (float)best;
    }
}

void qn_ref_route(const qn_ref_call *call) {
    uint32_t experts = call->command->inputs[0].width;
    uint32_t choices = call->command->output.width / 2;
    const float *gains = qn_ref_vector(call, 1);

    for (uint32_t row = 0; row < call->rows; row++) {
        const float *scores = qn_ref_input(call, 0, row);
        float *routes = qn_ref_output(call, row);
        choose(scores, experts, choices, routes);

        double best = scores[(uint32_t)routes[0]];
        double total = 0;
        for (uint32_t expert = 0; expert < experts; expert++) {
            bool counts = !call->command->attributes.renormalized || is_among(routes, choices, expert);
            total += counts ? exp(scores[expert] - best) : 0;
        }
        for (uint32_t choice = 0; choice < choices; choice++) {
            uint32_t expert = (uint32_t)routes[choice];
            routes[choices + choice] = (float)(exp(scores[expert] - best) / total * (gains ? gains[expert] : 1));
        }
    }
}

void qn_ref_expert_matmul(const qn_ref_call *call) {
    const qn_operand *matrices = &call->command->inputs[1];
    const float *biases = qn_ref_vector(call, 3);
    uint32_t outputs = matrices->rows / call->command->attributes.experts;
    uint32_t choices = call->command->inputs[2].width / 2;
    size_t input_stride = call->command->inputs[0].width == matrices->width ? 0 : matrices->width;
    float *weights = qn_ref_scratch(call);

    for (uint32_t line = 0; line < matrices->rows; line++) {
        qn_ref_decode_row(call, matrices, line, weights);
        for (size_t assignment = 0; assignment < (size_t)call->rows * choices; assignment++) {
            size_t row = assignment / choices;
            size_t choice = assignment % choices;
            uint32_t expert = line / outputs;
            if (qn_ref_input(call, 2, row)[choice] != (float)expert) {
                continue;
            }

            const float *x = qn_ref_input(call, 0, row) + choice * input_stride;
            double sum = qn_ref_dot(x, weights, matrices->width) + (biases ? biases[line] : 0);
            qn_ref_output(call, row)[choice * outputs + line % outputs] = (float)sum;
        }
    }
}

void qn_ref_combine(const qn_ref_call *call) {
    size_t width = call->command->output.width;
    uint32_t choices = call->command->inputs[1].width / 2;

    for (uint32_t row = 0; row < call->rows; row++) {
        const float *weights = qn_ref_input(call, 1, row) + choices;
        for (size_t i = 0; i < width; i++) {
            double sum = 0;
            for (size_t choice = 0; choice < choices; choice++) {
                sum += (double)weights[choice] * qn_ref_input(call, 0, row)[choice * width + i];
            }
            qn_ref_output(call, row)[i] = (float)sum;
        }
    }
}
