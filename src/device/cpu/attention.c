// Sharing out attention. A task is a block of one sequence's queries that read the same KV head, so that the head is
// read once for all of them. When a decode step has too few tasks for the threads, they share each task's spans.
// When each head has one query, memory sets the pace, and a thread takes neighbouring heads together.
//
// Over frames, all neighbouring rows that read one block count as one sequence, and every query is at the last frame.
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    SPLIT_ROWS = 4, // the most rows of a step whose spans are shared out
    TASKS_PER_THREAD = 4,
    RUNS_PER_THREAD = 2,                   // of spans or heads. Few, since memory is fetched ahead only within a run
    BLOCK_STEP = 4 * QN_MOST_TILE_QUERIES, // blocks are a multiple of this many queries
    HEADS_AHEAD = 6,

    // Streaming pays only for long runs of whole pages.
    FEWEST_STREAMED_HEADS = 4,
    MOST_STREAMED_HEADS = 16,
    FEWEST_STREAMED_SPANS = 3,
};

typedef struct attention {
    const qn_cpu_call *call;
    const qn_attention_kernels *kernels;
    const qn_kv_shape *shape;
    qn_sequence_list sequences;
    uint32_t group; // query heads for each KV head
    uint32_t block_queries;
    size_t partial_floats;

    int16_t *queries; // the thread's own scratch
    float *partials;
    uint8_t *kernel_scratch;

    float *store; // each span's partials, [KV head][span][row][head within the group]. NULL unless they are shared out
    uint32_t spans; // of the longest sequence
} attention;

// A sequence's queries on one KV head are numbered by row, then by head within the group.
typedef struct task {
    qn_step_sequence sequence;
    uint32_t kv_head;
    uint32_t first_query;
    uint32_t count;
    uint32_t first_span; // that any of them sees
    uint32_t end_span;

    qn_cache_reading reading;
    qn_span_heads later;
} task;

typedef struct own_layout {
    uint64_t queries;
    uint64_t partials;
    uint64_t kernel;
    uint64_t bytes; // the readers of frames follow
} own_layout;

static own_layout lay_out(const qn_cpu_kernels *kernels, const qn_kv_shape *shape) {
    own_layout layout = {0};
    layout.queries = qn_cpu_carve(&layout.bytes, qn_head_padding(shape->key_size) * kernels->attention->query_bytes *
                                                     QN_BLOCK_QUERIES);
    layout.partials =
        qn_cpu_carve(&layout.bytes, qn_partial_floats(shape->value_size) * sizeof(float[QN_BLOCK_QUERIES]));
    layout.kernel = qn_cpu_carve(&layout.bytes, kernels->attention->scratch_bytes(shape));
    return layout;
}

static qn_cpu_scratch attention_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    const qn_kv_shape *shape = &command->attributes.kv;
    uint64_t heads = command->inputs[0].width / shape->key_size;
    uint64_t partials = SPLIT_ROWS * heads * qn_divide_up(qn_command_positions(command, limits), QN_SPAN_POSITIONS);
    bool may_split = cpu->threads > 1 && shape->heads < TASKS_PER_THREAD * cpu->threads;
    return (qn_cpu_scratch){lay_out(cpu->kernels, shape).bytes +
                                qn_max(limits->sequences, 1) * sizeof(qn_step_sequence),
                            may_split ? partials * qn_partial_floats(shape->value_size) * sizeof(float) : 0};
}

// A large block shares the work of reading a span among many queries, but there must be blocks for all the threads.
static uint32_t choose_block(const attention *a) {
    uint64_t queries = (uint64_t)a->call->rows * a->group;
    uint64_t wanted = qn_divide_up((uint64_t)TASKS_PER_THREAD * a->call->worker->count, a->shape->heads);
    uint64_t blocks = qn_max(wanted, qn_divide_up(queries, QN_BLOCK_QUERIES));
    return (uint32_t)qn_max(qn_round_up(qn_divide_up(queries, blocks), BLOCK_STEP), BLOCK_STEP);
}

static uint32_t blocks_of(const attention *a, const qn_step_sequence *sequence) {
    return (uint32_t)qn_divide_up((uint64_t)sequence->row_count * a->group, a->block_queries);
}

static uint32_t position_of(const attention *a, const task *t, uint32_t query) {
    uint32_t frames = a->call->command->attributes.kv_frames;
    return frames > 0 ? frames - 1 : t->sequence.position + (t->first_query + query) / a->group;
}

// The last blocks of all heads come first: they see the most, and the small ones then even out the end.
static task task_at(const attention *a, uint32_t index) {
    uint32_t kv_heads = a->shape->heads;
    const qn_step_sequence *sequence = a->sequences.items;
    for (; index >= blocks_of(a, sequence) * kv_heads; sequence++) {
        index -= blocks_of(a, sequence) * kv_heads;
    }

    task t = {.sequence = *sequence, .kv_head = index % kv_heads};
    t.first_query = (blocks_of(a, sequence) - 1 - index / kv_heads) * a->block_queries;
    t.count = (uint32_t)qn_min(sequence->row_count * a->group - t.first_query, a->block_queries);
    t.first_span = qn_window_start(position_of(a, &t, 0), a->call->command->attributes.window) / QN_SPAN_POSITIONS;
    t.end_span = position_of(a, &t, t.count - 1) / QN_SPAN_POSITIONS + 1;
    return t;
}

// The head of `operand`, whose heads are `size` wide, that belongs to a task's query.
static float *head_of(const attention *a, const task *t, uint32_t query, const qn_operand *operand, uint32_t size) {
    uint32_t number = t->first_query + query;
    size_t head = (size_t)t->kv_head * a->group + number % a->group;
    return qn_host_row(a->call->slots, operand, t->sequence.first_row + number / a->group) + head * size;
}

// A task's heads are a row apart, which is too far for the processor to see them coming.
static void prefetch_head(const attention *a, const task *t, uint32_t query, const qn_operand *operand, uint32_t size) {
    if (query < t->count) {
        const float *head = head_of(a, t, query, operand, size);
        for (uint32_t i = 0; i < size; i += QN_CPU_LINE_FLOATS) {
            __builtin_prefetch(head + i);
        }
    }
}

static qn_cached_head cached_block(const qn_cpu_call *call, uint32_t block, uint32_t kv_head) {
    const qn_command *command = call->command;
    const qn_kv_shape *shape = &command->attributes.kv;
    void *pages = qn_host_address(call->slots, &command->inputs[1]);
    return (qn_cached_head){
        .shape = shape,
        .pages = qn_kv_head(pages, shape, qn_command_block_page(command, block), 0),
        .page_count = qn_pages_of(command->attributes.kv_frames),
        .head = kv_head,
    };
}

static qn_cached_head cache_of(const attention *a, const task *t) {
    if (a->call->command->attributes.kv_frames > 0) {
        return cached_block(a->call, t->sequence.block, t->kv_head);
    }
    return (qn_cached_head){
        .shape = a->shape,
        .pages = qn_host_address(a->call->slots, &a->call->command->inputs[1]),
        .page_table = qn_step_pages(a->call->step) + t->sequence.first_pages[a->call->command->attributes.store],
        .page_count = position_of(a, t, t->count - 1) / QN_PAGE_POSITIONS + 1,
        .head = t->kv_head,
    };
}

static void clear_partials(const attention *a, const task *t, float *partials) {
    for (size_t q = 0; q < t->count; q++) {
        qn_partial_clear(partials + q * a->partial_floats, a->shape->value_size);
    }
}

// Fills the three arrays, which the block then points to.
static qn_query_block stage(const attention *a, const task *t, int16_t *codes, float *units, uint32_t *positions) {
    const qn_command *command = a->call->command;
    uint32_t size = a->shape->key_size;
    for (uint32_t q = 0; q < t->count; q++) {
        prefetch_head(a, t, q + HEADS_AHEAD, &command->inputs[0], size);
        positions[q] = position_of(a, t, q);
        units[q] = a->kernels->stage_query(head_of(a, t, q, &command->inputs[0], size), size, command->attributes.scale,
                                           q, codes);
    }

    return (qn_query_block){
        .queries = codes,
        .units = units,
        .positions = positions,
        .count = t->count,
        .window = command->attributes.window,
        .cache = cache_of(a, t),
        .reading = t->reading,
        .later = t->later,
        .scratch = a->kernel_scratch,
    };
}

static void attend(const attention *a, const task *t, uint32_t first_span, uint32_t end_span, float *partials,
                   size_t span_stride) {
    uint32_t positions[QN_BLOCK_QUERIES];
    float units[QN_BLOCK_QUERIES];
    qn_query_block block = stage(a, t, a->queries, units, positions);
    a->kernels->attend(&block, first_span, end_span, partials, span_stride);
}

static size_t stored_span_floats(const attention *a) {
    return (size_t)a->call->rows * a->group * a->partial_floats;
}

static float *stored_partials(const attention *a, const task *t, uint32_t span) {
    size_t query = (size_t)t->sequence.first_row * a->group + t->first_query;
    return a->store + ((size_t)t->kv_head * a->spans + span) * stored_span_floats(a) + query * a->partial_floats;
}

// Computes run number `run`, of `runs` that the task's spans are cut into, and stores each span's partials.
static void store_run(const attention *a, const task *t, uint32_t run, uint32_t runs) {
    uint64_t spans = t->end_span - t->first_span;
    uint32_t first = t->first_span + (uint32_t)(spans * run / runs);
    uint32_t end = t->first_span + (uint32_t)(spans * (run + 1) / runs);
    for (uint32_t span = first; span < end; span++) {
        clear_partials(a, t, stored_partials(a, t, span));
    }
    if (first < end) {
        attend(a, t, first, end, stored_partials(a, t, first), stored_span_floats(a));
    }
}

static void write_outputs(const attention *a, const task *t, const float *partials) {
    uint32_t size = a->shape->value_size;
    const float *sinks = qn_host_address(a->call->slots, &a->call->command->inputs[2]);
    for (uint32_t q = 0; q < t->count; q++) {
        const float *sink = sinks ? sinks + (size_t)t->kv_head * a->group + (t->first_query + q) % a->group : NULL;
        prefetch_head(a, t, q + HEADS_AHEAD, &a->call->command->output, size);
        a->kernels->finish(partials + q * a->partial_floats, size, sink,
                           head_of(a, t, q, &a->call->command->output, size));
    }
}

// Merges a task's spans in order, and writes its outputs. It computes the spans, unless they are stored.
static void complete(const attention *a, const task *t) {
    uint32_t size = a->shape->value_size;
    clear_partials(a, t, a->partials);
    if (!a->store) {
        attend(a, t, t->first_span, t->end_span, a->partials, 0);
    }
    for (uint32_t span = t->first_span; a->store && span < t->end_span; span++) {
        const float *stored = stored_partials(a, t, span);
        for (size_t q = 0; q < t->count; q++) {
            a->kernels->merge(a->partials + q * a->partial_floats, stored + q * a->partial_floats, size);
        }
    }
    write_outputs(a, t, a->partials);
}

// While there are plenty of small tasks, a thread claims its next one early, so as to fetch its start during this one.
static void complete_all(const attention *a, uint32_t tasks) {
    uint32_t index = 0;
    bool is_fetched = false;
    for (bool claimed = qn_cpu_claim(a->call, tasks, &index); claimed;) {
        task t = task_at(a, index);
        t.reading = is_fetched ? QN_READ_FETCHED : QN_READ_COLD;

        bool is_early = !a->store && index + 2 * (a->call->worker->count - 1) < tasks && t.count <= BLOCK_STEP;
        claimed = is_early && qn_cpu_claim(a->call, tasks, &index);
        is_fetched = claimed;
        if (claimed) {
            task next = task_at(a, index);
            qn_cached_head cache = cache_of(a, &next);
            t.later = qn_span_heads_of(&cache, next.first_span);
        }

        complete(a, &t);
        claimed = is_early ? claimed : qn_cpu_claim(a->call, tasks, &index);
    }
}

// Runs tasks that are neighbouring heads of one row, span by span. Each page is then read from one head on into the
// next, in long runs: on Zen 4 that is 30% faster than a head at a time.
static void stream_heads(const attention *a, uint32_t first_task, uint32_t count) {
    task tasks[MOST_STREAMED_HEADS];
    qn_query_block blocks[MOST_STREAMED_HEADS];
    uint32_t positions[MOST_STREAMED_HEADS];
    float units[MOST_STREAMED_HEADS];
    size_t tile_codes =
        QN_MOST_TILE_QUERIES * qn_head_padding(a->shape->key_size) * a->kernels->query_bytes / sizeof *a->queries;
    const task first = task_at(a, first_task);

    for (uint32_t i = 0; i < count; i++) {
        tasks[i] = first;
        tasks[i].kv_head += i;
        tasks[i].reading = QN_READ_STREAMED;
        blocks[i] = stage(a, &tasks[i], a->queries + i * tile_codes, &units[i], &positions[i]);
        clear_partials(a, &tasks[i], a->partials + i * a->partial_floats);
    }
    for (uint32_t span = first.first_span; span < first.end_span; span++) {
        for (uint32_t i = 0; i < count; i++) {
            a->kernels->attend(&blocks[i], span, span + 1, a->partials + i * a->partial_floats, 0);
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        write_outputs(a, &tasks[i], a->partials + i * a->partial_floats);
    }
}

// False if the step is not one for streaming.
static bool stream_all(const attention *a, uint32_t tasks) {
    uint32_t rows = a->call->rows;
    uint32_t heads = a->shape->heads;
    uint32_t share =
        (uint32_t)qn_min(qn_min(tasks / (RUNS_PER_THREAD * a->call->worker->count), heads), MOST_STREAMED_HEADS);
    if (a->group > 1 || rows > a->sequences.count || share < FEWEST_STREAMED_HEADS ||
        a->spans < FEWEST_STREAMED_SPANS) {
        return false;
    }

    uint32_t runs = (uint32_t)qn_divide_up(heads, share);
    uint32_t index = 0;
    while (qn_cpu_claim(a->call, rows * runs, &index)) {
        uint32_t first = (uint32_t)((uint64_t)heads * (index % runs) / runs);
        uint32_t end = (uint32_t)((uint64_t)heads * (index % runs + 1) / runs);
        stream_heads(a, index / runs * heads + first, end - first);
    }
    return true;
}

static qn_sequence_list sequences_of(const qn_cpu_call *call, qn_step_sequence *room) {
    if (call->command->attributes.kv_frames == 0) {
        return qn_step_sequences_on(call->step, call->command->axis);
    }
    uint32_t count = 0;
    uint32_t row = 0;
    do {
        room[count] = qn_command_block_readers(call->command, call->step, row);
        row += room[count++].row_count;
    } while (row < call->rows);
    return (qn_sequence_list){room, count};
}

static void run_attention(qn_cpu_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    own_layout layout = lay_out(call->kernels, shape);
    attention a = {
        .call = call,
        .kernels = call->kernels->attention,
        .shape = shape,
        .sequences = sequences_of(call, (qn_step_sequence *)(call->own_scratch + layout.bytes)),
        .group = (uint32_t)qn_max(call->command->inputs[0].width / shape->key_size / shape->heads, 1),
        .partial_floats = qn_partial_floats(shape->value_size),
        .queries = (int16_t *)(call->own_scratch + layout.queries),
        .partials = (float *)(call->own_scratch + layout.partials),
        .kernel_scratch = call->own_scratch + layout.kernel,
    };
    a.block_queries = choose_block(&a);

    const uint32_t frames = call->command->attributes.kv_frames;
    uint32_t tasks = 0;
    for (uint32_t s = 0; s < a.sequences.count; s++) {
        const qn_step_sequence *sequence = &a.sequences.items[s];
        tasks += blocks_of(&a, sequence) * shape->heads;
        uint32_t end = frames > 0 ? frames : sequence->position + sequence->row_count;
        a.spans = (uint32_t)qn_max(a.spans, qn_divide_up(end, QN_SPAN_POSITIONS));
    }

    if (stream_all(&a, tasks)) {
        return;
    }

    uint32_t threads = call->worker->count;
    bool is_even = tasks % threads == 0 && a.sequences.count == 1;
    if (threads > 1 && !is_even && tasks < TASKS_PER_THREAD * threads && a.spans > 1 && call->rows <= SPLIT_ROWS) {
        uint32_t runs = (uint32_t)qn_min(qn_max(qn_divide_up((uint64_t)RUNS_PER_THREAD * threads, tasks), 2), a.spans);
        a.store = (float *)qn_cpu_take_shared(call);
        uint32_t index = 0;
        while (qn_cpu_claim(call, tasks * runs, &index)) {
            task t = task_at(&a, index / runs);
            store_run(&a, &t, index % runs, runs);
        }
        qn_pool_barrier(call->worker);
    }
    complete_all(&a, tasks);
}

const qn_cpu_op qn_cpu_attention = {run_attention, attention_scratch};

static void map_row(const qn_cpu_call *call, uint32_t row, uint32_t block) {
    const qn_command *command = call->command;
    const qn_attributes *attributes = &command->attributes;
    const qn_attention_kernels *kernels = call->kernels->attention;
    const own_layout layout = lay_out(call->kernels, &attributes->kv);
    const uint32_t size = attributes->kv.key_size;
    const uint32_t group = command->inputs[0].width / size / attributes->kv.heads;
    const uint32_t last = attributes->kv_frames - 1;
    const float *heads = qn_host_address(call->slots, &command->inputs[2]);
    const qn_operand *earlier = &command->inputs[3];

    float *weights = qn_cpu_output(call, row);
    if (earlier->slot != QN_SLOT_NONE) {
        memcpy(weights, qn_host_row(call->slots, earlier, row), earlier->width * sizeof *weights);
    }

    int16_t *codes = (int16_t *)(call->own_scratch + layout.queries);
    for (size_t choice = 0; choice < command->inputs[2].width; choice++) {
        // A far side checks commands, but not the numbers in their buffers.
        bool exists = heads[choice] >= 0 && heads[choice] < (float)(group * attributes->kv.heads);
        uint32_t head = exists ? (uint32_t)heads[choice] : 0;
        const float *query = qn_cpu_input(call, 0, row) + (size_t)head * size;
        float unit = kernels->stage_query(query, size, attributes->scale, 0, codes);
        qn_query_block one = {codes,
                              &unit,
                              &last,
                              1,
                              .cache = cached_block(call, block, head / group),
                              .scratch = call->own_scratch + layout.kernel};
        kernels->weigh(&one, weights + earlier->width + choice * attributes->kv_frames);
    }
}

static void run_attention_map(qn_cpu_call *call) {
    qn_step_sequence readers = {0};
    uint32_t row = 0;
    while (qn_cpu_claim(call, call->rows, &row)) {
        while (row >= readers.first_row + readers.row_count) {
            readers = qn_command_block_readers(call->command, call->step, readers.first_row + readers.row_count);
        }
        map_row(call, row, readers.block);
    }
}

const qn_cpu_op qn_cpu_attention_map = {run_attention_map, attention_scratch};
