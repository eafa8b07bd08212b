// Checks each command of a list by the rule of its op.
#include "device/remote/check_operands.h"

static void embed(qn_checker *c) {
    uint64_t rows = qn_check_matrix(c, 0, c->output);
    if (c->command->axis == QN_AXIS_FRAMES) {
        qn_agree(c, rows >= c->rows);
    } else {
        qn_tighten_bound(c->command->op == QN_OP_EMBED ? &c->bounds->tokens : &c->bounds->positions, rows);
    }
}

static void same_shape(qn_checker *c) {
    qn_check_value(c, 0, c->output);
}

static void rms_norm(qn_checker *c) {
    same_shape(c);
    qn_check_vector(c, 1, qn_input_width(c, 1));
    qn_divides(c, qn_input_width(c, 1), c->output);
}

static void add_bias(qn_checker *c) {
    same_shape(c);
    qn_check_vector(c, 1, c->output);
}

static void layer_norm(qn_checker *c) {
    add_bias(c);
    qn_check_vector(c, 2, c->output);
}

static void matmul(qn_checker *c) {
    qn_agree(c, qn_check_matrix(c, 1, qn_check_any_value(c, 0)) == c->output);
}

static void add(qn_checker *c) {
    same_shape(c);
    qn_check_value(c, 1, c->output);
}

static void columns(qn_checker *c) {
    qn_agree(c, c->command->attributes.first_column + c->output <= qn_check_any_value(c, 0));
}

static void unfold(qn_checker *c) {
    qn_check_floats(c, qn_take_input(c, 0), 1, qn_input_width(c, 0));
    qn_divides(c, qn_input_width(c, 0), c->output);
}

static void glu(qn_checker *c) {
    uint64_t gates = qn_check_any_value(c, 0);
    qn_agree(c, gates == 1 || gates == c->output);
    qn_check_value(c, 1, c->output);
}

static void rope_angles(qn_checker *c) {
    qn_check_vector(c, 0, c->output / 2);
    qn_agree(c, c->output % 2 == 0 && c->command->axis != QN_AXIS_FRAMES);
}

static void rope(qn_checker *c) {
    same_shape(c);
    qn_divides(c, c->command->attributes.head_size, c->output);
    qn_agree(c, qn_check_any_value(c, 1) <= c->command->attributes.head_size);
}

static void kv_write(qn_checker *c) {
    const qn_kv_shape *shape = &c->command->attributes.kv;
    qn_check_kv(c, 0, true);
    qn_check_value(c, 1, (uint64_t)shape->heads * shape->key_size);
    qn_check_value(c, 2, (uint64_t)shape->heads * shape->value_size);
}

// Returns how many heads they have.
static uint64_t queries(qn_checker *c) {
    const qn_kv_shape *shape = &c->command->attributes.kv;
    qn_check_kv(c, 1, false);
    uint64_t width = qn_check_any_value(c, 0);
    return qn_divides(c, (uint64_t)shape->heads * shape->key_size, width) ? width / shape->key_size : 0;
}

static void attention(qn_checker *c) {
    uint64_t heads = queries(c);
    qn_check_optional_vector(c, 2, heads);
    qn_agree(c, c->output == heads * c->command->attributes.kv.value_size);
}

static void attention_map(qn_checker *c) {
    uint64_t frames = c->command->attributes.kv_frames;
    queries(c);
    qn_agree(c, c->command->axis != QN_AXIS_FRAMES);
    qn_check_vector(c, 2, qn_input_width(c, 2));
    uint64_t earlier = qn_has_input(c, 3) ? qn_check_any_value(c, 3) : 0;
    qn_agree(c, frames > 0 && c->output == earlier + qn_input_width(c, 2) * frames);
}

static uint64_t choices_of(qn_checker *c, uint64_t width) {
    qn_agree(c, width % 2 == 0 && width / 2 <= QN_MAX_CHOICES);
    return width / 2;
}

static void route(qn_checker *c) {
    uint64_t experts = qn_check_any_value(c, 0);
    qn_check_optional_vector(c, 1, experts);
    qn_agree(c, choices_of(c, c->output) <= experts);
}

static void expert_product(qn_checker *c, uint32_t matrices, uint32_t biases, uint32_t routes) {
    uint64_t experts = c->command->attributes.experts;
    uint64_t choices = choices_of(c, qn_check_any_value(c, routes));
    uint64_t inputs = qn_input_width(c, matrices);
    uint64_t rows = qn_check_matrix(c, matrices, inputs);
    uint64_t width = qn_check_any_value(c, 0);
    qn_check_optional_vector(c, biases, rows);
    qn_agree(c, width == inputs || width == choices * inputs);
    qn_agree(c, qn_divides(c, experts, rows) && c->output == choices * (rows / experts));
}

static void expert_matmul(qn_checker *c) {
    expert_product(c, 1, 3, 2);
}

static void gated_experts(qn_checker *c) {
    expert_product(c, QN_FUSED_MATRIX, QN_FUSED_BIAS, QN_FUSED_ROUTES);
    expert_product(c, QN_FUSED_MATRIX + 1, QN_FUSED_BIAS + 1, QN_FUSED_ROUTES);
    qn_agree(c, qn_input_width(c, QN_FUSED_MATRIX) == qn_input_width(c, QN_FUSED_MATRIX + 1));
}

static void combine(qn_checker *c) {
    qn_check_value(c, 0, choices_of(c, qn_check_any_value(c, 1)) * c->output);
}

static void causal_conv(qn_checker *c) {
    uint64_t past = qn_input_width(c, 0);
    qn_check_recurrent_state(c, past);
    qn_check_value(c, 1, c->output);
    qn_check_vector(c, 2, past + c->output);
    qn_check_optional_vector(c, 3, c->output);
    qn_agree(c, qn_divides(c, c->output, past) && past < QN_MAX_TAPS * c->output);
}

static void ssm_scan(qn_checker *c) {
    uint64_t size = qn_check_any_value(c, QN_SCAN_B);
    qn_check_recurrent_state(c, size * c->output);
    qn_check_value(c, QN_SCAN_X, c->output);
    qn_check_value(c, QN_SCAN_STEPS, c->output);
    qn_check_value(c, QN_SCAN_C, size);
    qn_check_value(c, QN_SCAN_GATE, c->output);
    qn_check_vector(c, QN_SCAN_A, size * c->output);
    qn_check_vector(c, QN_SCAN_D, c->output);
}

static void gated_delta(qn_checker *c) {
    const qn_delta_shape *shape = &c->command->attributes.delta;
    qn_agree(c, qn_is_head_dimension(shape->value_heads) && qn_is_head_dimension(shape->key_size) &&
                    qn_is_head_dimension(shape->value_size));
    qn_divides(c, shape->key_heads, shape->value_heads);

    uint64_t padded = ((uint64_t)shape->value_size + QN_DELTA_ALIGNMENT - 1) / QN_DELTA_ALIGNMENT * QN_DELTA_ALIGNMENT;
    qn_check_recurrent_state(c, padded * shape->value_heads * shape->key_size);
    qn_agree(c, c->output == (uint64_t)shape->value_heads * shape->value_size);
    qn_check_value(c, QN_DELTA_QKV, 2ULL * shape->key_heads * shape->key_size + c->output);
    qn_check_value(c, QN_DELTA_STEPS, shape->value_heads);
    qn_check_value(c, QN_DELTA_STRENGTHS, shape->value_heads);
    qn_check_vector(c, QN_DELTA_STEP_BIAS, shape->value_heads);
    qn_check_vector(c, QN_DELTA_A, shape->value_heads);
}

static void logit_rows(qn_checker *c) {
    qn_check_floats(c, qn_take_input(c, 0), c->bounds->limits.rows[QN_AXIS_TOKENS], c->output);
    qn_agree(c, c->command->axis == QN_AXIS_LOGITS);
}

// One matrix of a fused op, with what comes before and after it.
static void projection(qn_checker *c, uint32_t part, uint64_t outputs) {
    uint64_t width = qn_check_any_value(c, QN_FUSED_X);
    qn_check_optional_vector(c, QN_FUSED_NORM, width);
    qn_check_optional_vector(c, QN_FUSED_NORM_BIAS, width);
    qn_agree(c, qn_has_input(c, QN_FUSED_NORM) || !qn_has_input(c, QN_FUSED_NORM_BIAS));
    qn_agree(c, qn_check_matrix(c, QN_FUSED_MATRIX + part, width) == outputs);
    qn_check_optional_vector(c, QN_FUSED_BIAS + part, outputs);
}

static void linear(qn_checker *c) {
    projection(c, 0, c->output);
    if (qn_has_input(c, QN_FUSED_RESIDUAL)) {
        qn_check_value(c, QN_FUSED_RESIDUAL, c->output);
    }
}

static void gated_linear(qn_checker *c) {
    projection(c, 0, c->output);
    projection(c, 1, c->output);
}

static void qkv(qn_checker *c) {
    const qn_kv_shape *shape = &c->command->attributes.kv;
    qn_check_kv(c, QN_FUSED_KV, true);
    if (qn_has_input(c, QN_FUSED_MATRIX) || c->output > 0) {
        projection(c, 0, c->output);
        qn_divides(c, shape->key_size, c->output);
    }
    projection(c, 1, (uint64_t)shape->heads * shape->key_size);
    projection(c, 2, (uint64_t)shape->heads * shape->value_size);
    for (uint32_t part = 0; part < 3; part++) {
        qn_check_optional_vector(c, QN_FUSED_HEAD_NORM + part, part < 2 ? shape->key_size : shape->value_size);
    }
    qn_agree(c, !qn_has_input(c, QN_FUSED_ANGLES) || qn_check_any_value(c, QN_FUSED_ANGLES) <= shape->key_size);
}

static void (*const rules[QN_OP_COUNT])(qn_checker *c) = {
    [QN_OP_EMBED] = embed,
    [QN_OP_EMBED_POSITION] = embed,
    [QN_OP_RMS_NORM] = rms_norm,
    [QN_OP_LAYER_NORM] = layer_norm,
    [QN_OP_MATMUL] = matmul,
    [QN_OP_ADD] = add,
    [QN_OP_ADD_BIAS] = add_bias,
    [QN_OP_SCALE] = same_shape,
    [QN_OP_SOFT_CAP] = same_shape,
    [QN_OP_COLUMNS] = columns,
    [QN_OP_UNFOLD] = unfold,
    [QN_OP_GELU] = same_shape,
    [QN_OP_GLU] = glu,
    [QN_OP_ROPE_ANGLES] = rope_angles,
    [QN_OP_ROPE] = rope,
    [QN_OP_KV_WRITE] = kv_write,
    [QN_OP_ATTENTION] = attention,
    [QN_OP_ATTENTION_MAP] = attention_map,
    [QN_OP_ROUTE] = route,
    [QN_OP_EXPERT_MATMUL] = expert_matmul,
    [QN_OP_COMBINE] = combine,
    [QN_OP_CAUSAL_CONV] = causal_conv,
    [QN_OP_SSM_SCAN] = ssm_scan,
    [QN_OP_GATED_DELTA] = gated_delta,
    [QN_OP_LOGIT_ROWS] = logit_rows,
    [QN_OP_LINEAR] = linear,
    [QN_OP_GATED_LINEAR] = gated_linear,
    [QN_OP_QKV] = qkv,
    [QN_OP_GATED_EXPERTS] = gated_experts,
};

// Kernels tell some things by an operand's shape or by an attribute alone, so what an op does not use must be zero.
static void check_unused(qn_checker *c) {
    const qn_command *command = c->command;
    bool has_experts = command->op == QN_OP_EXPERT_MATMUL || command->op == QN_OP_GATED_EXPERTS;
    qn_require(c, has_experts || command->attributes.experts == 0, "it has experts, which its op does not take");

    for (uint32_t i = 0; i <= QN_MAX_INPUTS; i++) {
        const qn_operand *operand = i < QN_MAX_INPUTS ? &command->inputs[i] : &command->output;
        if (operand->slot == QN_SLOT_NONE) {
            qn_require(c, (operand->type | operand->rows | operand->width) == 0, "an absent operand has a shape");
        } else if (i < QN_MAX_INPUTS) {
            qn_require(c, c->seen >> i & 1, "it has an input that its op does not take");
        }
    }
}

static const char *check_command(const qn_command *command, const qn_check_memory *memory, qn_step_bounds *bounds) {
    if (command->op >= QN_OP_COUNT || !rules[command->op] || command->axis > QN_AXIS_FRAMES) {
        return "it has no known op and axis";
    }

    qn_checker c = {command, memory, bounds, .rows = qn_command_capacity(command, &bounds->limits)};
    qn_require(&c, c.rows <= QN_WIRE_MOST_ROWS, "it has too many rows");
    qn_agree(&c, command->attributes.gating.activation <= QN_ACTIVATION_CLAMPED &&
                     command->attributes.pairing <= QN_ROPE_ADJACENT);
    if (command->output.slot != QN_SLOT_NONE || (command->op != QN_OP_KV_WRITE && command->op != QN_OP_QKV)) {
        c.output = command->output.width;
        qn_check_floats(&c, &command->output, c.rows, c.output);
    }
    rules[command->op](&c);
    check_unused(&c);
    return c.fault;
}

const char *qn_check_list(const qn_command_list *list, const qn_check_memory *memory, qn_step_bounds *bounds,
                          uint32_t *index) {
    const qn_step_limits *limits = &list->limits;
    *bounds = (qn_step_bounds){*limits, QN_NO_BOUND, QN_NO_BOUND, {QN_NO_BOUND, QN_NO_BOUND, QN_NO_BOUND, QN_NO_BOUND}};
    *index = 0;
    if (limits->rows[QN_AXIS_TOKENS] > QN_WIRE_MOST_ROWS || limits->sequences > QN_WIRE_MOST_ROWS ||
        limits->positions > QN_WIRE_MOST_ROWS) {
        return "its limits are too large";
    }

    for (; *index < list->count; ++*index) {
        const char *fault = check_command(&list->commands[*index], memory, bounds);
        if (fault) {
            return fault;
        }
    }
    return NULL;
}
