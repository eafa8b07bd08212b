// Matmul, and the ops fused around it. The input rows are normed and staged once. Then each thread multiplies a chunk
// of columns into a tile of its own, and finishes it while it is in the cache: bias, activation, residual, RoPE, or the
// write to the KV cache.
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    MAX_PARTS = 3,
    OWN_STAGING_ROWS = 4,        // up to here every thread stages the rows for itself, which is quicker than a barrier
    TILE_ROWS = 12,              // whole tiles of any kernel
    BLOCK_ROWS = 22 * TILE_ROWS, // half of the usual prompt chunk
    CHUNK_COLUMNS = 128,
    ROWS_AHEAD = 2,
    CHUNKS_PER_THREAD = 4, // chunks shrink until there are this many, so that the threads end together

    // With few rows memory sets the pace, and each chunk starts slowly. So a thread claims a long run of chunks at
    // once, and only the last of a command go singly.
    STREAMING_ROWS = 16,
    STREAMING_COLUMNS = 64,
    STREAMING_CHUNKS_PER_THREAD = 8,
    SINGLE_PERCENT = 15,
    RUN_BYTES = 2 << 20,
    RUN_CHUNKS = 32,
};

// One of the command's matrices.
typedef struct part {
    const qn_operand *matrix;
    const qn_operand *bias;
    qn_matmul_kernel kernel;
    uint32_t head_size; // columns that must be finished together; 1 outside attention
    uint32_t chunk_columns;
    uint32_t chunk_count;
} part;

// A command's shape, and its places in the scratch.
typedef struct linear {
    part parts[MAX_PARTS];
    uint32_t part_count;
    uint32_t chunk_count; // for each block of rows, numbered through the parts
    uint32_t run_count;   // the first claims are runs
    uint32_t run_chunks;
    const qn_operand *x;
    uint32_t rows;

    bool needs[QN_STAGING_COUNT];
    uint64_t staged[QN_STAGING_COUNT]; // offsets in the staging area
    uint64_t counters;
    uint64_t staging_bytes;

    uint64_t panel; // offsets in a thread's own scratch
    uint64_t normed;
    uint64_t tile;
    uint64_t packed;    // a chunk of a mapped matrix
    uint64_t own_bytes; // up to its own staging area
    uint32_t tile_stride;
} linear;

// How many of a block's chunks have been claimed.
typedef struct block_counter {
    _Alignas(QN_OPERAND_ALIGNMENT) atomic_uint claimed;
} block_counter;

// Rows and columns of one part's output, in a tile.
typedef struct chunk {
    uint32_t part;
    uint32_t first_row;
    uint32_t rows;
    uint32_t first_column;
    uint32_t columns;
    float *tile;
} chunk;

static void size_chunks(part *p, uint32_t rows, uint32_t threads) {
    uint32_t unit = p->head_size;
    while (unit % QN_STRIP_ROWS != 0) {
        unit += p->head_size;
    }

    uint64_t columns = rows <= STREAMING_ROWS
                           ? qn_min(p->matrix->rows / (STREAMING_CHUNKS_PER_THREAD * threads), STREAMING_COLUMNS)
                           : qn_min(p->matrix->rows / (CHUNKS_PER_THREAD * threads), CHUNK_COLUMNS);
    if (columns > STREAMING_COLUMNS) {
        columns -= columns % STREAMING_COLUMNS; // kernels take 4 strips at a time
    }
    p->chunk_columns = (uint32_t)qn_max(columns / unit, 1) * unit;
    p->chunk_count = (uint32_t)qn_divide_up(p->matrix->rows, p->chunk_columns);
}

// A chunk of a gate brings that of `up` with it. A mapped matrix is packed as it goes, which must fit the cache.
static void count_chunks(linear *l, qn_op op, uint32_t threads) {
    const part *end = l->parts + (op == QN_OP_GATED_LINEAR ? 1 : l->part_count);
    bool streams = l->rows <= STREAMING_ROWS;
    for (const part *p = l->parts; p < l->parts + l->part_count; p++) {
        l->chunk_count += p < end ? p->chunk_count : 0;
        streams = streams && p->matrix->slot != QN_SLOT_MAPPED;
    }

    uint64_t chunk_bytes = l->parts[0].chunk_columns * qn_row_bytes(l->parts[0].matrix->type, l->x->width);
    uint64_t longest = qn_min(qn_divide_up(RUN_BYTES, chunk_bytes), RUN_CHUNKS);
    uint32_t share = (l->chunk_count - l->chunk_count * SINGLE_PERCENT / 100) / threads;
    uint32_t rounds = streams ? (uint32_t)qn_divide_up(share, longest) : 0;
    l->run_count = rounds * threads;
    l->run_chunks = rounds > 0 ? share / rounds : 1;

    for (const part *p = l->parts; p < end; p++) {
        l->tile_stride = (uint32_t)qn_max(l->tile_stride, qn_min(l->run_chunks, p->chunk_count) * p->chunk_columns);
    }
}

static void find_parts(linear *l, const qn_cpu_kernels *kernels, const qn_command *command, uint32_t threads) {
    static const qn_operand absent = {.slot = QN_SLOT_NONE};
    bool fused = command->op != QN_OP_MATMUL;
    l->part_count = command->op == QN_OP_QKV ? 3 : command->op == QN_OP_GATED_LINEAR ? 2 : 1;

    for (uint32_t i = 0; i < l->part_count; i++) {
        part *p = &l->parts[i];
        p->matrix = &command->inputs[fused ? QN_FUSED_MATRIX + i : 1];
        p->bias = fused ? &command->inputs[QN_FUSED_BIAS + i] : &absent;
        p->kernel = kernels->matmul(p->matrix->type);
        p->head_size = 1;
        if (command->op == QN_OP_QKV) {
            p->head_size = i < 2 ? command->attributes.kv.key_size : command->attributes.kv.value_size;
        }
        size_chunks(p, l->rows, threads);

        l->needs[p->kernel.staging] |= p->matrix->slot != QN_SLOT_NONE;
    }
}

static linear lay_out(const qn_cpu_kernels *kernels, const qn_command *command, uint32_t rows, uint32_t threads) {
    linear l = {.x = &command->inputs[QN_FUSED_X], .rows = rows};
    find_parts(&l, kernels, command, threads);
    count_chunks(&l, command->op, threads);

    uint64_t groups = qn_divide_up(l.x->width, QN_GROUP_SIZE) * rows;
    for (uint32_t s = 0; s < QN_STAGING_COUNT; s++) {
        l.staged[s] = qn_cpu_carve(&l.staging_bytes, l.needs[s] ? groups * kernels->stagers[s].group_bytes : 0);
    }

    l.counters = qn_cpu_carve(&l.staging_bytes, qn_divide_up(rows, BLOCK_ROWS) * sizeof(block_counter));

    uint64_t tiles = command->op == QN_OP_GATED_LINEAR ? 2 : 1;
    l.panel = qn_cpu_carve(&l.own_bytes, QN_PANEL_BYTES);
    l.normed = qn_cpu_carve(&l.own_bytes, l.x->width * sizeof(float));
    l.tile = qn_cpu_carve(&l.own_bytes, tiles * qn_min(rows, BLOCK_ROWS) * l.tile_stride * sizeof(float));

    uint64_t packed_bytes = 0;
    for (const part *p = l.parts; p < l.parts + l.part_count; p++) {
        if (p->matrix->slot == QN_SLOT_MAPPED) {
            packed_bytes = qn_max(packed_bytes, l.tile_stride * qn_row_bytes(p->matrix->type, p->matrix->width));
        }
    }
    l.packed = qn_cpu_carve(&l.own_bytes, packed_bytes);
    return l;
}

// The layout depends on the row count, and grows with it between these.
static qn_cpu_scratch linear_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    linear few = lay_out(cpu->kernels, command, OWN_STAGING_ROWS, cpu->threads);
    linear streaming = lay_out(cpu->kernels, command, STREAMING_ROWS, cpu->threads);
    linear most = lay_out(cpu->kernels, command, qn_command_capacity(command, limits), cpu->threads);
    uint64_t own = qn_max(few.own_bytes + few.staging_bytes, qn_max(streaming.own_bytes, most.own_bytes));
    return (qn_cpu_scratch){.own = own, .shared = most.staging_bytes};
}

// NULL if the command lacks that input.
static const float *fused_input(const qn_cpu_call *call, uint32_t input) {
    return call->command->op == QN_OP_MATMUL ? NULL : qn_host_address(call->slots, &call->command->inputs[input]);
}

static void stage_rows(const qn_cpu_call *call, const linear *l, uint32_t first, uint32_t end, uint8_t *staging) {
    const float *norm = fused_input(call, QN_FUSED_NORM);
    const float *norm_bias = fused_input(call, QN_FUSED_NORM_BIAS);
    float *normed = (float *)(call->own_scratch + l->normed);

    for (uint32_t row = first; row < end; row++) {
        const float *x = qn_host_row(call->slots, l->x, row);
        if (norm_bias) {
            call->kernels->row->layer_norm(x, norm, norm_bias, call->command->attributes.epsilon, l->x->width, normed);
            x = normed;
        } else if (norm) {
            call->kernels->row->rms_norm(x, norm, call->command->attributes.epsilon, l->x->width, normed);
            x = normed;
        }

        for (uint32_t s = 0; s < QN_STAGING_COUNT; s++) {
            const qn_stager *stager = &call->kernels->stagers[s];
            if (l->needs[s]) {
                stager->stage(x, l->x->width, staging + l->staged[s] + row * stager->group_bytes,
                              l->rows * stager->group_bytes);
            }
        }
    }
}

// A thread stages the same rows in every command, and multiplies their block first. Rows then mostly stay in one core's
// cache, which matters where cores share none.
static uint32_t first_own_row(uint32_t rows, uint32_t thread, uint32_t threads) {
    uint64_t first = (uint64_t)rows * thread / threads;
    return (uint32_t)(rows > BLOCK_ROWS ? qn_min(qn_round_up(first, TILE_ROWS), rows) : first);
}

// Returns the staging area, with all rows in it.
static uint8_t *stage(qn_cpu_call *call, const linear *l) {
    if (l->rows <= OWN_STAGING_ROWS) {
        stage_rows(call, l, 0, l->rows, call->own_scratch + l->own_bytes);
        return call->own_scratch + l->own_bytes;
    }

    uint8_t *staging = qn_cpu_take_shared(call);
    const qn_worker *worker = call->worker;
    for (size_t block = worker->index; block * BLOCK_ROWS < l->rows; block += worker->count) {
        atomic_store_explicit(&((block_counter *)(staging + l->counters))[block].claimed, 0, memory_order_relaxed);
    }
    if (!qn_is_cancelled(call->cancel)) {
        stage_rows(call, l, first_own_row(l->rows, worker->index, worker->count),
                   first_own_row(l->rows, worker->index + 1, worker->count), staging);
    }
    qn_pool_barrier(call->worker);
    return staging;
}

qn_matmul qn_cpu_matmul_of(const qn_cpu_call *call, const qn_operand *matrix, uint32_t first, uint32_t count,
                           uint8_t *packed) {
    size_t strip_bytes = qn_strip_bytes(matrix->type, matrix->width);
    const uint8_t *strips = (uint8_t *)qn_host_address(call->slots, matrix) + first / QN_STRIP_ROWS * strip_bytes;
    if (matrix->slot == QN_SLOT_MAPPED) {
        qn_pack_rows(matrix->type, matrix->width, strips, count, packed);
        strips = packed;
    }
    return (qn_matmul){
        .type = matrix->type,
        .strips = strips,
        .strip_bytes = strip_bytes,
        .strip_count = (uint32_t)qn_divide_up(count, QN_STRIP_ROWS),
        .depth = matrix->width,
        .reading = call->reading,
    };
}

// Fills a chunk's tile with the product, plus the bias.
static void multiply(const qn_cpu_call *call, const linear *l, const uint8_t *staging, const chunk *c) {
    const part *p = &l->parts[c->part];
    size_t group_bytes = call->kernels->stagers[p->kernel.staging].group_bytes;

    qn_matmul matmul = qn_cpu_matmul_of(call, p->matrix, c->first_column, c->columns, call->own_scratch + l->packed);
    matmul.groups = staging + l->staged[p->kernel.staging] + c->first_row * group_bytes;
    matmul.group_stride = l->rows * group_bytes;
    matmul.rows = c->rows;
    matmul.output = c->tile;
    matmul.output_stride = l->tile_stride;
    matmul.panel = call->own_scratch + l->panel;
    p->kernel.run(&matmul);

    const float *bias = qn_host_address(call->slots, p->bias);
    for (size_t row = 0; row < c->rows && bias; row++) {
        float *values = c->tile + row * l->tile_stride;
        call->kernels->row->add(values, bias + c->first_column, c->columns, values);
    }
}

static float *output_of(const qn_cpu_call *call, const chunk *c, size_t row) {
    return qn_cpu_output(call, c->first_row + row) + c->first_column;
}

// A chunk's rows are too short and too far apart for the processor to see them coming.
static void prefetch_later_row(const qn_cpu_call *call, const chunk *c, const float *values, size_t row) {
    for (size_t column = 0; row + ROWS_AHEAD < c->rows && column < c->columns; column += QN_CPU_LINE_FLOATS) {
        __builtin_prefetch(values + ROWS_AHEAD * call->command->output.width + column, 1);
    }
}

static void finish_linear(const qn_cpu_call *call, const linear *l, const chunk *c) {
    const float *residual = fused_input(call, QN_FUSED_RESIDUAL);
    float scale = call->command->op == QN_OP_LINEAR ? call->command->attributes.scale : 1;

    for (size_t row = 0; row < c->rows; row++) {
        float *values = c->tile + row * l->tile_stride;
        if (call->command->attributes.has_gelu) {
            call->kernels->row->gelu(values, c->columns, values);
        }
        if (scale != 1) {
            call->kernels->row->scale(values, scale, c->columns, values);
        }

        if (residual) {
            const float *other = residual + (c->first_row + row) * call->command->output.width + c->first_column;
            prefetch_later_row(call, c, other, row);
            prefetch_later_row(call, c, output_of(call, c, row), row);
            call->kernels->row->add(other, values, c->columns, output_of(call, c, row));
        } else {
            memcpy(output_of(call, c, row), values, c->columns * sizeof *values);
        }
    }
}

static void finish_gated(const qn_cpu_call *call, const linear *l, const uint8_t *staging, const chunk *gate) {
    chunk up = *gate;
    up.part = 1;
    up.tile += (size_t)gate->rows * l->tile_stride;
    multiply(call, l, staging, &up);

    for (size_t row = 0; row < gate->rows; row++) {
        prefetch_later_row(call, gate, output_of(call, gate, row), row);
        call->kernels->row->glu(&call->command->attributes.gating, gate->tile + row * l->tile_stride,
                                up.tile + row * l->tile_stride, gate->columns, output_of(call, gate, row));
    }
}

static void finish_heads(const qn_cpu_call *call, const linear *l, const chunk *c) {
    enum {
        QUERIES,
        KEYS,
        VALUES
    };
    const qn_command *command = call->command;
    const qn_operand *angles = &command->inputs[QN_FUSED_ANGLES];
    const float *norm = fused_input(call, QN_FUSED_HEAD_NORM + c->part);
    void *pages = qn_host_address(call->slots, &command->inputs[QN_FUSED_KV]);
    uint32_t size = l->parts[c->part].head_size;

    for (uint32_t column = 0; column < c->columns; column += size) {
        for (uint32_t i = 0; i < c->rows; i++) {
            uint32_t row = c->first_row + i;
            float *head = c->tile + (size_t)i * l->tile_stride + column;
            if (norm) {
                call->kernels->row->rms_norm(head, norm, command->attributes.head_epsilon, size, head);
            }
            if (c->part != VALUES && angles->slot != QN_SLOT_NONE) {
                call->kernels->row->rope(head, qn_host_row(call->slots, angles, row), angles->width / 2,
                                         command->attributes.pairing);
            }

            if (c->part == QUERIES) {
                memcpy(output_of(call, c, i) + column, head, size * sizeof *head);
            } else if (c->part == KEYS) {
                qn_cpu_store_key(call, pages, row, (c->first_column + column) / size, head);
            } else {
                qn_cpu_store_value(call, pages, row, (c->first_column + column) / size, head);
            }
        }
    }
}

// As many of `count` chunks from `index` as lie in one part.
static chunk join_chunks(const linear *l, uint32_t index, uint32_t count, uint8_t *own_scratch) {
    chunk c = {.first_row = index / l->chunk_count * BLOCK_ROWS, .tile = (float *)(own_scratch + l->tile)};
    for (index %= l->chunk_count; index >= l->parts[c.part].chunk_count; c.part++) {
        index -= l->parts[c.part].chunk_count;
    }

    const part *p = &l->parts[c.part];
    c.rows = (uint32_t)qn_min(l->rows - c.first_row, BLOCK_ROWS);
    c.first_column = index * p->chunk_columns;
    c.columns = (uint32_t)qn_min(p->matrix->rows - c.first_column, (uint64_t)count * p->chunk_columns);
    return c;
}

static void run_chunks(const qn_cpu_call *call, const linear *l, const uint8_t *staging, uint32_t index, uint32_t end) {
    while (index < end) {
        chunk c = join_chunks(l, index, end - index, call->own_scratch);
        index += (uint32_t)qn_divide_up(c.columns, l->parts[c.part].chunk_columns);
        multiply(call, l, staging, &c);

        if (call->command->op == QN_OP_QKV) {
            finish_heads(call, l, &c);
        } else if (call->command->op == QN_OP_GATED_LINEAR) {
            finish_gated(call, l, staging, &c);
        } else {
            finish_linear(call, l, &c);
        }
    }
}

static void run_one_block(const qn_cpu_call *call, const linear *l, const uint8_t *staging) {
    uint32_t claim = 0;
    while (qn_cpu_claim(call, l->chunk_count - l->run_count * (l->run_chunks - 1), &claim)) {
        uint32_t first = claim + (uint32_t)qn_min(claim, l->run_count) * (l->run_chunks - 1);
        run_chunks(call, l, staging, first, first + (claim < l->run_count ? l->run_chunks : 1));
    }
}

static void run_blocks(const qn_cpu_call *call, const linear *l, uint8_t *staging) {
    block_counter *counters = (block_counter *)(staging + l->counters);
    uint32_t blocks = (uint32_t)qn_divide_up(l->rows, BLOCK_ROWS);
    uint32_t home = first_own_row(l->rows, call->worker->index, call->worker->count) / BLOCK_ROWS;

    for (uint32_t turn = 0; turn < blocks; turn++) {
        uint32_t block = (home + turn) % blocks;
        while (!qn_is_cancelled(call->cancel)) {
            uint32_t index = atomic_fetch_add_explicit(&counters[block].claimed, 1, memory_order_relaxed);
            if (index >= l->chunk_count) {
                break;
            }
            index += block * l->chunk_count;
            run_chunks(call, l, staging, index, index + 1);
        }
    }
}

static void run_linear(qn_cpu_call *call) {
    const linear l = lay_out(call->kernels, call->command, call->rows, call->worker->count);
    uint8_t *staging = stage(call, &l);
    if (l.rows > BLOCK_ROWS) {
        run_blocks(call, &l, staging);
    } else {
        run_one_block(call, &l, staging);
    }
}

const qn_cpu_op qn_cpu_linear = {run_linear, linear_scratch};
