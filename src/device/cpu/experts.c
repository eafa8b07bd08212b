// Matmul by the chosen experts. The inputs are staged once, and the assignments sorted by expert. A thread then gathers
// one expert's staged inputs and multiplies them as a dense matmul would, so no other expert's weights are read.
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    MAX_PARTS = 2,
    OWN_STAGING_VALUES = 16 * 1024, // up to here every thread stages the inputs for itself, and saves a barrier
    STAGED_TOGETHER = 16,
    BLOCK_ROWS = 264,
    CHUNK_COLUMNS = 128,
    STREAMING_ROWS = 16, // up to here memory sets the pace, and wants long runs
    STREAMING_COLUMNS = 2048,
    PIECES_PER_THREAD = 4,
    ROWS_AHEAD = 2,
};

// Assignments of one expert: `count` of the sorted ones, from `first`.
typedef struct block {
    uint32_t expert;
    uint32_t first;
    uint32_t count;
} block;

// The gates or the ups; or the one matrix.
typedef struct part {
    const qn_operand *matrices;
    const qn_operand *biases;
    qn_matmul_kernel kernel;
    size_t group_bytes;
    uint64_t staged;   // offset in the staging area
    uint64_t gathered; // offsets in a thread's own scratch
    uint64_t tile;
} part;

// A command's shape, and its places in the scratch.
typedef struct experts {
    part parts[MAX_PARTS];
    uint32_t part_count;
    uint32_t staged_parts; // 1 if the second part uses the inputs of the first
    uint32_t count;        // of experts
    uint32_t choices;
    uint32_t depth;
    uint32_t outputs; // of one expert
    uint32_t groups;  // in an input
    uint32_t assignments;
    uint32_t sharing; // assignments that have one input
    uint32_t inputs;
    uint32_t block_rows; // the most in a block. Only routes that repeat an expert give it more than the step has rows
    uint64_t staging_bytes;

    uint64_t panel; // offsets in a thread's own scratch
    uint64_t packed;
    uint64_t ends;
    uint64_t order;
    uint64_t blocks;
    uint64_t own_bytes; // up to its own staging area
} experts;

static void find_parts(experts *e, const qn_cpu_kernels *kernels, const qn_command *command) {
    bool gated = command->op == QN_OP_GATED_EXPERTS;
    e->part_count = gated ? 2 : 1;
    for (uint32_t i = 0; i < e->part_count; i++) {
        part *p = &e->parts[i];
        p->matrices = &command->inputs[gated ? QN_FUSED_MATRIX + i : 1];
        p->biases = &command->inputs[gated ? QN_FUSED_BIAS + i : 3];
        p->kernel = kernels->matmul(p->matrices->type);
        p->group_bytes = kernels->stagers[p->kernel.staging].group_bytes;
    }
    e->staged_parts = gated && e->parts[0].kernel.staging != e->parts[1].kernel.staging ? 2 : 1;
}

// An expert need not start at a strip, so a tile has room for one more.
static uint64_t tile_floats(uint64_t rows, uint64_t columns) {
    return rows * (columns + QN_STRIP_ROWS);
}

static experts lay_out(const qn_cpu_kernels *kernels, const qn_command *command, uint32_t rows) {
    experts e = {.count = command->attributes.experts, .choices = qn_command_routes(command)->width / 2};
    find_parts(&e, kernels, command);
    e.depth = e.parts[0].matrices->width;
    e.outputs = e.parts[0].matrices->rows / e.count;
    e.groups = (uint32_t)qn_divide_up(e.depth, QN_GROUP_SIZE);
    e.assignments = rows * e.choices;
    e.sharing = command->inputs[0].width == e.depth ? e.choices : 1;
    e.inputs = e.assignments / e.sharing;
    e.block_rows = (uint32_t)qn_min(qn_max(rows, 1), BLOCK_ROWS);

    uint64_t tile =
        qn_max(tile_floats(e.block_rows, CHUNK_COLUMNS), tile_floats(qn_min(rows, STREAMING_ROWS), STREAMING_COLUMNS));
    uint64_t packed_bytes = 0;
    for (uint32_t i = 0; i < e.part_count; i++) {
        part *p = &e.parts[i];
        bool stages = i < e.staged_parts;
        uint64_t input_bytes = p->group_bytes * e.groups;
        p->staged = stages ? qn_cpu_carve(&e.staging_bytes, input_bytes * e.inputs) : e.parts[0].staged;
        p->gathered = stages ? qn_cpu_carve(&e.own_bytes, input_bytes * e.block_rows) : e.parts[0].gathered;
        p->tile = qn_cpu_carve(&e.own_bytes, tile * sizeof(float));
        if (p->matrices->slot == QN_SLOT_MAPPED) {
            packed_bytes =
                qn_max(packed_bytes, (CHUNK_COLUMNS + QN_STRIP_ROWS) * qn_row_bytes(p->matrices->type, e.depth));
        }
    }

    e.panel = qn_cpu_carve(&e.own_bytes, QN_PANEL_BYTES);
    e.packed = qn_cpu_carve(&e.own_bytes, packed_bytes);
    e.ends = qn_cpu_carve(&e.own_bytes, (e.count + 1) * sizeof(uint32_t));
    e.order = qn_cpu_carve(&e.own_bytes, e.assignments * sizeof(uint32_t));
    e.blocks = qn_cpu_carve(&e.own_bytes, (e.count + e.assignments / e.block_rows) * sizeof(block));
    return e;
}

static bool stages_alone(const experts *e) {
    return (uint64_t)e->inputs * e->depth <= OWN_STAGING_VALUES;
}

static qn_cpu_scratch experts_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    experts most = lay_out(cpu->kernels, command, qn_command_capacity(command, limits));
    uint64_t own_staging = lay_out(cpu->kernels, command, OWN_STAGING_VALUES / command->inputs[0].width).staging_bytes;
    return (qn_cpu_scratch){.own = most.own_bytes + qn_min(own_staging, most.staging_bytes),
                            .shared = most.staging_bytes};
}

// An input's groups are neighbours here, so that gathering reads one run.
static void stage_inputs(const qn_cpu_call *call, const experts *e, size_t first, size_t end, uint8_t *staging) {
    const float *x = qn_host_address(call->slots, &call->command->inputs[0]);
    for (size_t input = first; input < end; input++) {
        for (const part *p = e->parts; p < e->parts + e->staged_parts; p++) {
            call->kernels->stagers[p->kernel.staging].stage(x + input * e->depth, e->depth,
                                                            staging + p->staged + input * e->groups * p->group_bytes,
                                                            p->group_bytes);
        }
    }
}

static const uint8_t *stage(qn_cpu_call *call, const experts *e) {
    if (stages_alone(e)) {
        stage_inputs(call, e, 0, e->inputs, call->own_scratch + e->own_bytes);
        return call->own_scratch + e->own_bytes;
    }

    uint8_t *staging = qn_cpu_take_shared(call);
    uint32_t run = 0;
    while (qn_cpu_claim(call, (uint32_t)qn_divide_up(e->inputs, STAGED_TOGETHER), &run)) {
        size_t first = (size_t)run * STAGED_TOGETHER;
        stage_inputs(call, e, first, qn_min(first + STAGED_TOGETHER, e->inputs), staging);
    }
    qn_pool_barrier(call->worker);
    return staging;
}

// After a cancel the routes may be any bytes. No task runs then, but the threads must still count the same tasks.
static uint32_t expert_of(const experts *e, float chosen) {
    return chosen >= 0 && chosen < (float)e->count ? (uint32_t)chosen : 0;
}

// A counting sort, which leaves `ends` at the end of each expert's assignments.
static void sort(const qn_cpu_call *call, const experts *e, uint32_t *ends, uint32_t *order) {
    const qn_operand *routes = qn_command_routes(call->command);
    memset(ends, 0, (e->count + 1) * sizeof *ends);
    for (uint32_t row = 0; row < call->rows; row++) {
        const float *chosen = qn_host_row(call->slots, routes, row);
        for (uint32_t choice = 0; choice < e->choices; choice++) {
            ends[expert_of(e, chosen[choice]) + 1]++;
        }
    }
    for (uint32_t expert = 1; expert < e->count; expert++) {
        ends[expert] += ends[expert - 1];
    }
    for (uint32_t row = 0; row < call->rows; row++) {
        const float *chosen = qn_host_row(call->slots, routes, row);
        for (uint32_t choice = 0; choice < e->choices; choice++) {
            order[ends[expert_of(e, chosen[choice])]++] = row * e->choices + choice;
        }
    }
}

// The busier experts come first, so that the small ones even out the end. Returns the count.
static uint32_t list_blocks(const experts *e, const uint32_t *ends, block *blocks) {
    uint32_t count = 0;
    for (uint32_t pass = 0; pass < 2; pass++) {
        for (uint32_t expert = 0, first = 0; expert < e->count; first = ends[expert++]) {
            bool is_busy = (uint64_t)(ends[expert] - first) * e->count > e->assignments;
            for (; is_busy == (pass == 0) && first < ends[expert]; first += e->block_rows) {
                blocks[count++] = (block){expert, first, (uint32_t)qn_min(ends[expert] - first, e->block_rows)};
            }
        }
    }
    return count;
}

// Into the order that the kernels want: all first groups, then all second groups.
static void gather(const qn_cpu_call *call, const experts *e, const uint8_t *staging, const block *b) {
    const uint32_t *order = (const uint32_t *)(call->own_scratch + e->order) + b->first;
    for (const part *p = e->parts; p < e->parts + e->staged_parts; p++) {
        for (size_t row = 0; row < b->count; row++) {
            const uint8_t *input = staging + p->staged + order[row] / e->sharing * p->group_bytes * e->groups;
            for (size_t group = 0; group < e->groups; group++) {
                memcpy(call->own_scratch + p->gathered + (group * b->count + row) * p->group_bytes,
                       input + group * p->group_bytes, p->group_bytes);
            }
        }
    }
}

// Some columns of a block's outputs.
typedef struct chunk {
    const block *block;
    uint32_t first;
    uint32_t columns;
    size_t stride; // of its tiles
} chunk;

// Returns the products, plus the biases.
static float *multiply(const qn_cpu_call *call, const experts *e, const part *p, const chunk *c) {
    uint32_t line = c->block->expert * e->outputs + c->first;
    uint32_t lead = line % QN_STRIP_ROWS;
    float *tile = (float *)(call->own_scratch + p->tile);

    qn_matmul matmul =
        qn_cpu_matmul_of(call, p->matrices, line - lead, lead + c->columns, call->own_scratch + e->packed);
    matmul.groups = call->own_scratch + p->gathered;
    matmul.group_stride = c->block->count * p->group_bytes;
    matmul.rows = c->block->count;
    matmul.output = tile;
    matmul.output_stride = c->stride;
    matmul.panel = call->own_scratch + e->panel;
    p->kernel.run(&matmul);

    const float *biases = qn_host_address(call->slots, p->biases);
    for (size_t row = 0; row < c->block->count && biases; row++) {
        float *values = tile + row * c->stride + lead;
        call->kernels->row->add(values, biases + line, c->columns, values);
    }
    return tile + lead;
}

static void run_chunk(const qn_cpu_call *call, const experts *e, const chunk *c) {
    const uint32_t *order = (const uint32_t *)(call->own_scratch + e->order) + c->block->first;
    const float *products = multiply(call, e, &e->parts[0], c);
    const float *ups = e->part_count == 2 ? multiply(call, e, &e->parts[1], c) : NULL;
    float *outputs = qn_cpu_output(call, 0) + c->first;

    for (size_t row = 0; row < c->block->count; row++) {
        for (size_t column = 0; row + ROWS_AHEAD < c->block->count && column < c->columns;
             column += QN_CPU_LINE_FLOATS) {
            __builtin_prefetch(outputs + (size_t)order[row + ROWS_AHEAD] * e->outputs + column, 1);
        }

        float *y = outputs + (size_t)order[row] * e->outputs;
        if (ups) {
            call->kernels->row->glu(&call->command->attributes.gating, products + row * c->stride,
                                    ups + row * c->stride, c->columns, y);
        } else {
            memcpy(y, products + row * c->stride, c->columns * sizeof *y);
        }
    }
}

static void run_columns(const qn_cpu_call *call, const experts *e, const block *b, uint32_t first, uint32_t end) {
    bool is_mapped =
        e->parts[0].matrices->slot == QN_SLOT_MAPPED || e->parts[e->part_count - 1].matrices->slot == QN_SLOT_MAPPED;
    uint32_t most = b->count <= STREAMING_ROWS && !is_mapped ? STREAMING_COLUMNS : CHUNK_COLUMNS;
    for (; first < end && !qn_is_cancelled(call->cancel); first += most) {
        uint32_t columns = (uint32_t)qn_min(end - first, most);
        run_chunk(call, e, &(chunk){b, first, columns, qn_round_up(columns, QN_STRIP_ROWS) + QN_STRIP_ROWS});
    }
}

// A thread takes whole blocks, but for the last few, which go in pieces so that the threads end together.
static void run_experts(qn_cpu_call *call) {
    const experts e = lay_out(call->kernels, call->command, call->rows);
    const uint8_t *staging = stage(call, &e);

    uint32_t *ends = (uint32_t *)(call->own_scratch + e.ends);
    block *blocks = (block *)(call->own_scratch + e.blocks);
    sort(call, &e, ends, (uint32_t *)(call->own_scratch + e.order));
    uint32_t count = list_blocks(&e, ends, blocks);
    if (count == 0) {
        return;
    }

    uint32_t shared = (uint32_t)qn_min(count, call->worker->count);
    uint64_t wanted = qn_divide_up((uint64_t)PIECES_PER_THREAD * call->worker->count, shared);
    uint32_t columns = (uint32_t)qn_round_up(qn_divide_up(e.outputs, wanted), CHUNK_COLUMNS / 2);
    uint32_t pieces = (uint32_t)qn_divide_up(e.outputs, columns);
    uint32_t whole = count - shared;

    uint32_t gathered = UINT32_MAX;
    uint32_t task = 0;
    while (qn_cpu_claim(call, whole + shared * pieces, &task)) {
        uint32_t index = task < whole ? task : whole + (task - whole) / pieces;
        const block *b = &blocks[index];
        if (index != gathered) {
            gather(call, &e, staging, b);
            gathered = index;
        }
        uint32_t first = task < whole ? 0 : (task - whole) % pieces * columns;
        run_columns(call, &e, b, first, task < whole ? e.outputs : (uint32_t)qn_min(first + columns, e.outputs));
    }
}

const qn_cpu_op qn_cpu_experts = {run_experts, experts_scratch};
