// Sharing out attention. A task is a block of one sequence's queries that read the same KV head, so that the head is
// read once for all of them. When a decode step has too few tasks for the threads, each span is a task of its own.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    SPLIT_ROWS = 4, // the most rows of a step whose spans are shared out
    TASKS_PER_THREAD = 4,
};

typedef struct attention {
    const qn_cpu_call *call;
    uint32_t group; // query heads for each KV head
    size_t partial_floats;

    float *queries; // the thread's own scratch
    float *scores;
    float *running;
    float *next;
} attention;

// A sequence's queries on one KV head are numbered by row, then by head within the group.
typedef struct task {
    qn_step_sequence sequence;
    uint32_t kv_head;
    uint32_t first_query;
    uint32_t count;
} task;

typedef struct own_layout {
    uint64_t queries;
    uint64_t scores;
    uint64_t running;
    uint64_t next;
    uint64_t bytes;
} own_layout;

static own_layout lay_out(const qn_kv_shape *shape) {
    const uint64_t block_bytes = QN_BLOCK_QUERIES * sizeof(float);
    own_layout layout = {0};
    layout.queries = qn_cpu_carve(&layout.bytes, block_bytes * shape->key_size);
    layout.scores = qn_cpu_carve(&layout.bytes, block_bytes * QN_SCORE_STRIDE);
    layout.running = qn_cpu_carve(&layout.bytes, block_bytes * qn_partial_floats(shape->value_size));
    layout.next = qn_cpu_carve(&layout.bytes, block_bytes * qn_partial_floats(shape->value_size));
    return layout;
}

static qn_cpu_scratch attention_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    const qn_kv_shape *shape = &command->attributes.kv;
    uint64_t heads = command->inputs[0].width / shape->key_size;
    uint64_t partials = SPLIT_ROWS * heads * qn_divide_up(limits->positions, QN_SPAN_POSITIONS);
    bool may_split = cpu->threads > 1 && shape->heads < TASKS_PER_THREAD * cpu->threads;
    return (qn_cpu_scratch){lay_out(shape).bytes,
                            may_split ? partials * qn_partial_floats(shape->value_size) * sizeof(float) : 0};
}

static uint32_t blocks_of(const attention *a, const qn_step_sequence *sequence) {
    return (uint32_t)qn_divide_up((uint64_t)sequence->row_count * a->group, QN_BLOCK_QUERIES);
}

// Within a head the last blocks come first: they see the most, and the small ones then even out the end.
static task task_at(const attention *a, uint32_t index) {
    uint32_t kv_heads = a->call->command->attributes.kv.heads;
    const qn_step_sequence *sequence = qn_step_sequences(a->call->step);
    for (; index >= blocks_of(a, sequence) * kv_heads; sequence++) {
        index -= blocks_of(a, sequence) * kv_heads;
    }

    uint32_t blocks = blocks_of(a, sequence);
    task t = {*sequence, index / blocks, (blocks - 1 - index % blocks) * QN_BLOCK_QUERIES, 0};
    t.count = (uint32_t)qn_min(sequence->row_count * a->group - t.first_query, QN_BLOCK_QUERIES);
    return t;
}

// The head of `operand`, whose heads are `size` wide, that belongs to a task's query.
static float *head_of(const attention *a, const task *t, uint32_t query, const qn_operand *operand, uint32_t size) {
    uint32_t number = t->first_query + query;
    size_t head = (size_t)t->kv_head * a->group + number % a->group;
    return qn_host_row(a->call->slots, operand, t->sequence.first_row + number / a->group) + head * size;
}

static qn_query_block gather(const attention *a, const task *t) {
    const qn_command *command = a->call->command;
    uint32_t size = command->attributes.kv.key_size;
    qn_query_block block = {
        .queries = a->queries,
        .count = t->count,
        .attributes = &command->attributes,
        .pages = qn_host_address(a->call->slots, &command->inputs[1]),
        .page_table = qn_step_pages(a->call->step) + t->sequence.first_page,
        .kv_head = t->kv_head,
        .scores = a->scores,
    };

    for (uint32_t q = 0; q < t->count; q++) {
        a->call->kernels->row->scale(head_of(a, t, q, &command->inputs[0], size), command->attributes.scale, size,
                                     a->queries + (size_t)q * size);
        block.positions[q] = t->sequence.position + (t->first_query + q) / a->group;
    }
    return block;
}

// The partials of all spans, when they are shared out, are [KV head][span][row][head within the group].
static float *stored_partials(const attention *a, float *store, uint32_t spans, const task *t, uint32_t span) {
    size_t query = (size_t)t->sequence.first_row * a->group + t->first_query;
    return store + (((size_t)t->kv_head * spans + span) * a->call->rows * a->group + query) * a->partial_floats;
}

// Merges a task's spans in order, and writes its outputs. It computes the spans, unless `store` has them.
static void complete(const attention *a, const task *t, float *store, uint32_t spans) {
    const qn_command *command = a->call->command;
    const qn_attention_kernels *kernels = a->call->kernels->attention;
    uint32_t value_size = command->attributes.kv.value_size;
    qn_query_block block = gather(a, t);
    memset(a->running, 0, t->count * a->partial_floats * sizeof(float));

    uint32_t first = qn_window_start(block.positions[0], command->attributes.window) / QN_SPAN_POSITIONS;
    for (uint32_t span = first; span <= block.positions[t->count - 1] / QN_SPAN_POSITIONS; span++) {
        float *partials = store ? stored_partials(a, store, spans, t, span) : a->next;
        if (!store) {
            kernels->span(&block, span, partials);
        }
        for (uint32_t q = 0; q < t->count; q++) {
            kernels->merge(a->running + q * a->partial_floats, partials + q * a->partial_floats, value_size);
        }
    }

    for (uint32_t q = 0; q < t->count; q++) {
        kernels->finish(a->running + q * a->partial_floats, value_size, head_of(a, t, q, &command->output, value_size));
    }
}

static bool is_finite(const float *values, uint32_t count) {
    uint32_t faults = 0;
    for (uint32_t i = 0; i < count; i++) {
        faults |= !isfinite(values[i]);
    }
    return faults == 0;
}

// A block gives a weight of 0 to the positions that only its other queries see, and 0 times an infinite value is NaN.
// That must not reach a row that cannot see the value, since the row may be cached and shared. Alone, a query reads
// just what it sees.
static void redo_spoiled(const attention *a, const task *t) {
    const qn_command *command = a->call->command;
    uint32_t value_size = command->attributes.kv.value_size;
    for (uint32_t q = 0; q < t->count && t->sequence.row_count > 1; q++) {
        if (!is_finite(head_of(a, t, q, &command->output, value_size), value_size)) {
            complete(a, &(task){t->sequence, t->kv_head, t->first_query + q, 1}, NULL, 0);
        }
    }
}

static void run_attention(qn_cpu_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    own_layout layout = lay_out(shape);
    attention a = {
        .call = call,
        .group = call->command->inputs[0].width / shape->key_size / shape->heads,
        .partial_floats = qn_partial_floats(shape->value_size),
        .queries = (float *)(call->own_scratch + layout.queries),
        .scores = (float *)(call->own_scratch + layout.scores),
        .running = (float *)(call->own_scratch + layout.running),
        .next = (float *)(call->own_scratch + layout.next),
    };

    uint32_t tasks = 0;
    uint32_t spans = 0;
    for (uint32_t s = 0; s < call->step->sequence_count; s++) {
        const qn_step_sequence *sequence = &qn_step_sequences(call->step)[s];
        tasks += blocks_of(&a, sequence) * shape->heads;
        spans = (uint32_t)qn_max(spans, qn_divide_up(sequence->position + sequence->row_count, QN_SPAN_POSITIONS));
    }

    uint32_t threads = call->worker->count;
    uint32_t index = 0;
    float *store = NULL;
    if (threads > 1 && tasks < TASKS_PER_THREAD * threads && spans > 1 && call->rows <= SPLIT_ROWS) {
        store = (float *)qn_cpu_take_shared(call);
        while (qn_cpu_claim(call, tasks * spans, &index)) {
            task t = task_at(&a, index / spans);
            qn_query_block block = gather(&a, &t);
            call->kernels->attention->span(&block, index % spans, stored_partials(&a, store, spans, &t, index % spans));
        }
        qn_pool_barrier(call->worker);
    }

    while (qn_cpu_claim(call, tasks, &index)) {
        task t = task_at(&a, index);
        complete(&a, &t, store, spans);
        redo_spoiled(&a, &t);
    }
}

const qn_cpu_op qn_cpu_attention = {run_attention, attention_scratch};
