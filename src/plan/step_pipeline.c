// The pipeline. In each round, every chunk whose next device is free is sent there, and then all of them are waited
// for. A step in flight is a single chunk.
//
// A device finishes with a chunk before it starts the next. So one arena serves them all, and each finds the state that
// the earlier ones wrote. What later segments need from it comes back in the same round trip, into the chunk's lane.
#include "plan/step_pipeline.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/remote/remote.h"
#include "plan/runner_state.h"

enum {
    LEAST_CHUNK_ROWS = 16, // each chunk reads all the weights, and with fewer rows that is most of its time
    CHUNKS_PER_SEGMENT = 2,
};

// A chunk under way.
typedef struct lane {
    qn_step *step;
    qn_buffer values; // room for each of a plan's crossings, in order
    uint64_t *times;  // of each command, if the runner is timed

    qn_plan *plan;
    const atomic_bool *cancel;
    uint64_t result_offset;
    uint32_t segment; // its next, or the one that it is in. After a failure, it skips the rest
    bool is_sent;
    qn_fence fence;
    uint64_t computing; // the far sides' nanoseconds
    quern_error failure;
} lane;

struct qn_step_pipeline {
    qn_runner *runner;
    lane lanes[QN_MAX_DEVICES]; // chunk c has lane c % lane_count
    uint32_t lane_count;
    uint64_t started; // chunks
    uint64_t finished;

    uint32_t first_slot;
    qn_buffer results;      // of a whole step, or of one chunk for each lane
    uint64_t chunk_result;  // the most bytes of the latter
    uint64_t *submit_times; // the host's for each segment, since they were last profiled
};

// A step that is being cut into chunks.
typedef struct cutting {
    const qn_step *step;
    uint32_t chunk_rows;
    uint32_t done[QN_AXIS_COUNT]; // rows of the chunks that have started
    uint32_t carried;             // the slot with the state after the last of those rows
} cutting;

static uint64_t place_in_lane(const qn_plan *plan, uint32_t crossing) {
    uint64_t offset = 0;
    for (uint32_t earlier = 0; earlier < crossing; earlier++) {
        offset += qn_crossing_bytes(&plan->crossings[earlier], plan->limits.rows);
    }
    return offset;
}

static bool allocate_pages(qn_buffer *buffer, uint64_t size, quern_error *error) {
    buffer->size = qn_max(size, 1);
    buffer->host = qn_alloc_pages(buffer->size, false, error);
    return buffer->host != NULL;
}

qn_step_pipeline *qn_step_pipeline_create(qn_runner *runner, uint32_t first_slot, quern_error *error) {
    uint64_t lane_bytes = 0;
    uint64_t result_bytes = 0;
    uint64_t chunk_result = 0;
    uint64_t commands = 0;
    for (const qn_plan *plan = runner->plans; plan < runner->plans + QN_PLAN_INITIALIZERS; plan++) {
        lane_bytes = qn_max(lane_bytes, place_in_lane(plan, plan->crossing_count));
        result_bytes = qn_max(result_bytes, qn_crossing_bytes(&plan->result, runner->options.limits.rows));
        chunk_result = qn_max(chunk_result, qn_crossing_bytes(&plan->result, plan->limits.rows));
        commands = qn_max(commands, plan->command_count);
    }

    qn_step_pipeline *pipeline = qn_alloc(1, sizeof *pipeline, error);
    if (!pipeline) {
        return NULL;
    }
    pipeline->runner = runner;
    pipeline->lane_count = runner->options.device_count;
    pipeline->first_slot = first_slot;
    pipeline->chunk_result = chunk_result;
    pipeline->submit_times = qn_alloc(commands, sizeof *pipeline->submit_times, error);
    bool made = pipeline->submit_times &&
                allocate_pages(&pipeline->results, qn_max(result_bytes, pipeline->lane_count * chunk_result), error);
    for (lane *l = pipeline->lanes; l < pipeline->lanes + pipeline->lane_count && made; l++) {
        l->step = qn_step_create(&runner->options.limits, error);
        l->times = qn_alloc(commands, sizeof *l->times, error);
        made = l->step && l->times && allocate_pages(&l->values, lane_bytes, error);
    }
    if (!made) {
        qn_step_pipeline_destroy(pipeline);
        return NULL;
    }
    return pipeline;
}

void qn_step_pipeline_destroy(qn_step_pipeline *pipeline) {
    if (!pipeline) {
        return;
    }
    for (lane *l = pipeline->lanes; l < pipeline->lanes + pipeline->lane_count; l++) {
        qn_step_destroy(l->step);
        qn_free(l->times);
        qn_free_pages(l->values.host, l->values.size);
    }
    qn_free_pages(pipeline->results.host, pipeline->results.size);
    qn_free(pipeline->submit_times);
    qn_free(pipeline);
}

// ---- Chunks ---------------------------------------------------------------------------------------------------------

static lane *lane_of(qn_step_pipeline *p, uint64_t chunk) {
    return &p->lanes[chunk % p->lane_count];
}

// Gives a chunk the parts of the step's sequences that are among its rows on an axis. Returns how many there are.
static uint32_t cut_sequences(const cutting *c, qn_step *chunk, uint32_t axis) {
    qn_sequence_list whole = qn_step_sequences_on(c->step, axis);
    qn_step_sequence *parts = (qn_step_sequence *)qn_step_sequences_on(chunk, axis).items;
    uint32_t count = 0;
    for (const qn_step_sequence *sequence = whole.items; sequence < whole.items + whole.count; sequence++) {
        uint32_t first = (uint32_t)qn_max(sequence->first_row, c->done[axis]);
        uint32_t end = (uint32_t)qn_min(sequence->first_row + sequence->row_count, c->done[axis] + chunk->live[axis]);
        if (first < end) {
            qn_step_sequence *part = &parts[count++];
            *part = *sequence;
            part->first_row = first - c->done[axis];
            part->row_count = end - first;
            part->position += first - sequence->first_row;
            part->source = first > sequence->first_row ? c->carried : sequence->source;
        }
    }
    return count;
}

// If the cut leaves recurrent state with no slot to wait in, it gets `spare_slot`.
static void cut_chunk(cutting *c, qn_step *chunk, uint32_t spare_slot) {
    const qn_step *step = c->step;
    uint32_t first = c->done[QN_AXIS_TOKENS];
    uint32_t count = (uint32_t)qn_min(c->chunk_rows, step->live[QN_AXIS_TOKENS] - first);

    qn_step_clear(chunk);
    chunk->live[QN_AXIS_TOKENS] = count;
    chunk->page_count = step->page_count;
    qn_step_row *rows = memcpy((void *)qn_step_rows(chunk), qn_step_rows(step) + first, count * sizeof *rows);
    memcpy((void *)qn_step_pages(chunk), qn_step_pages(step), step->page_count * sizeof(uint32_t));
    for (uint32_t i = c->done[QN_AXIS_LOGITS];
         i < step->live[QN_AXIS_LOGITS] && qn_step_logit_rows(step)[i] < first + count; i++) {
        ((uint32_t *)qn_step_logit_rows(chunk))[chunk->live[QN_AXIS_LOGITS]++] = qn_step_logit_rows(step)[i] - first;
    }
    chunk->sequence_count = cut_sequences(c, chunk, QN_AXIS_TOKENS);
    chunk->logit_sequence_count = cut_sequences(c, chunk, QN_AXIS_LOGITS);

    if (first + count < step->live[QN_AXIS_TOKENS] && rows[count - 1].snapshot == QN_NO_SLOT) {
        rows[count - 1].snapshot = spare_slot;
    }
    c->carried = rows[count - 1].snapshot;
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT; axis++) {
        c->done[axis] += chunk->live[axis];
    }
}

static void start_chunk(qn_step_pipeline *p, qn_plan *plan, cutting *c, const atomic_bool *cancel,
                        uint64_t result_offset) {
    lane *l = lane_of(p, p->started);
    cut_chunk(c, l->step, p->first_slot + (uint32_t)(p->started++ % QN_PIPELINE_SLOTS));
    l->plan = plan;
    l->cancel = cancel;
    l->result_offset = result_offset;
    l->segment = 0;
    l->computing = 0;
    l->failure.status = QUERN_OK;
}

// ---- Rounds ---------------------------------------------------------------------------------------------------------

// The first segment from `segment` on that is on a device, or the count of segments.
static uint32_t next_on(const qn_plan *plan, uint32_t segment, uint32_t device) {
    while (segment < plan->segment_count && plan->segments[segment].device != device) {
        segment++;
    }
    return segment;
}

static bool has_ended(const lane *l) {
    return l->segment == l->plan->segment_count;
}

static bool copy_on(qn_runner *runner, lane *l, uint32_t d, qn_copy copy) {
    qn_device *device = runner->devices[d];
    runner->counts.devices[d].copied_bytes += copy.size;
    return copy.size == 0 || device->class->copy(device, &copy, &l->fence, &l->failure);
}

// Queues the reading of all that is needed from a segment's device before the chunk returns there.
static bool fetch_values(const qn_step_pipeline *p, lane *l, uint32_t d) {
    const qn_plan *plan = l->plan;
    const qn_buffer *arena = &p->runner->slots[d][QN_SLOT_ARENA];
    const qn_segment *segment = &plan->segments[l->segment];
    uint32_t next = next_on(plan, l->segment + 1, d);
    uint32_t end = next < plan->segment_count ? plan->segments[next].first_crossing : plan->crossing_count;

    for (uint32_t c = segment->first_crossing + segment->crossing_count; c < end; c++) {
        const qn_crossing *crossing = &plan->crossings[c];
        qn_copy copy = {&l->values, place_in_lane(plan, c), arena, crossing->from_offset,
                        qn_crossing_bytes(crossing, l->step->live)};
        if (crossing->from_device == d && !copy_on(p->runner, l, d, copy)) {
            return false;
        }
    }
    qn_copy copy = {&p->results, l->result_offset, arena, plan->result.from_offset,
                    qn_crossing_bytes(&plan->result, l->step->live)};
    return next < plan->segment_count || plan->result.from_device != d || copy_on(p->runner, l, d, copy);
}

// A failure is left in the lane.
static bool send_chunk(const qn_step_pipeline *p, lane *l) {
    qn_runner *runner = p->runner;
    const qn_segment *segment = &l->plan->segments[l->segment];
    uint32_t d = segment->device;
    l->is_sent = true;
    l->computing -= qn_remote_counts_of(runner->devices[d]).computing;

    for (uint32_t c = segment->first_crossing; c < segment->first_crossing + segment->crossing_count; c++) {
        const qn_crossing *crossing = &l->plan->crossings[c];
        qn_copy copy = {&runner->slots[d][QN_SLOT_ARENA], crossing->to_offset, &l->values, place_in_lane(l->plan, c),
                        qn_crossing_bytes(crossing, l->step->live)};
        if (!copy_on(runner, l, d, copy)) {
            return false;
        }
    }

    // A cancelled segment may not have written the next one's inputs.
    if (!qn_runner_check_cancel(l->cancel, &l->failure)) {
        return false;
    }
    qn_device *device = runner->devices[d];
    qn_submission submission = {l->step, l->cancel,
                                .times = runner->options.timed ? l->times + segment->first_command : NULL};
    runner->counts.devices[d].submits++;
    uint64_t start = qn_os_time();
    bool queued = device->class->submit(device, segment->prepared, &submission, &l->fence, &l->failure);
    p->submit_times[l->segment] += qn_os_time() - start;
    return queued && fetch_values(p, l, d);
}

// Whether the earlier chunks are done with the device that this one needs next.
static bool has_turn(qn_step_pipeline *p, uint64_t chunk) {
    const lane *l = lane_of(p, chunk);
    for (uint64_t earlier = p->finished; earlier < chunk; earlier++) {
        const lane *ahead = lane_of(p, earlier);
        if (next_on(ahead->plan, ahead->segment, l->plan->segments[l->segment].device) < ahead->plan->segment_count) {
            return false;
        }
    }
    return true;
}

// It stops at a failure, since the next chunk may need the state that this one was to write.
static void send_chunks(qn_step_pipeline *p) {
    for (uint64_t chunk = p->finished; chunk < p->started; chunk++) {
        lane *l = lane_of(p, chunk);
        if (!l->is_sent && !has_ended(l) && has_turn(p, chunk) && !send_chunk(p, l)) {
            return;
        }
    }
}

// Waits even after a failure, since work that was queued may still be writing to the lane.
static void receive_chunk(const qn_step_pipeline *p, lane *l) {
    qn_fence_wait(l->fence, l->failure.status == QUERN_OK ? &l->failure : NULL);
    l->fence = (qn_fence){0};
    l->is_sent = false;
    l->computing += qn_remote_counts_of(p->runner->devices[l->plan->segments[l->segment].device]).computing;
    l->segment = l->failure.status == QUERN_OK ? l->segment + 1 : l->plan->segment_count;
}

void qn_step_pipeline_settle(qn_step_pipeline *pipeline) {
    for (uint64_t chunk = pipeline ? pipeline->finished : 0; pipeline && chunk < pipeline->started; chunk++) {
        if (lane_of(pipeline, chunk)->is_sent) {
            receive_chunk(pipeline, lane_of(pipeline, chunk));
        }
    }
}

static bool is_sound(const lane *l, quern_error *error) {
    return l->failure.status == QUERN_OK || qn_fail_with(error, &l->failure);
}

// Frees the oldest lane, and adds its times to its plan's.
static void finish_chunk(qn_step_pipeline *p) {
    const lane *l = lane_of(p, p->finished++);
    for (uint32_t i = 0; i < l->plan->command_count && p->runner->options.timed; i++) {
        l->plan->times[i] += l->times[i];
    }
}

static void begin_times(const qn_step_pipeline *p, qn_plan *plan) {
    p->runner->last_plan = plan;
    memset(plan->times, 0, plan->command_count * sizeof *plan->times);
    memset(p->submit_times, 0, plan->segment_count * sizeof *p->submit_times);
}

static void end_times(const qn_step_pipeline *p, const qn_plan *plan) {
    for (uint32_t segment = 0; segment < plan->segment_count; segment++) {
        qn_profile_lap_of(p->runner->profile, QN_ACTIVITY_SUBMITS, p->submit_times[segment]);
    }
    qn_profile_lap(p->runner->profile, QN_ACTIVITY_WAITING);
}

// ---- Steps ----------------------------------------------------------------------------------------------------------

static bool run_round(qn_step_pipeline *p, quern_error *error) {
    send_chunks(p);
    qn_step_pipeline_settle(p);
    for (uint64_t chunk = p->finished; chunk < p->started; chunk++) {
        if (!is_sound(lane_of(p, chunk), error)) {
            p->finished = p->started;
            return false;
        }
    }
    if (has_ended(lane_of(p, p->finished))) {
        finish_chunk(p);
    }
    return true;
}

bool qn_step_pipeline_run(qn_step_pipeline *pipeline, qn_plan *plan, qn_submission submission, float **result,
                          quern_error *error) {
    assert(pipeline->started == pipeline->finished);
    uint32_t rows = submission.step->live[QN_AXIS_TOKENS];
    uint64_t even_rows = qn_max(qn_divide_up(rows, CHUNKS_PER_SEGMENT * plan->segment_count), LEAST_CHUNK_ROWS);
    cutting c = {submission.step, .chunk_rows = (uint32_t)qn_min(even_rows, pipeline->runner->options.chunk_rows)};
    begin_times(pipeline, plan);

    bool ran = true;
    while (ran && (c.done[QN_AXIS_TOKENS] < rows || pipeline->finished < pipeline->started)) {
        if (c.done[QN_AXIS_TOKENS] < rows && pipeline->started - pipeline->finished < pipeline->lane_count) {
            start_chunk(pipeline, plan, &c, submission.cancel, qn_crossing_bytes(&plan->result, c.done));
        }
        ran = run_round(pipeline, error);
    }

    end_times(pipeline, plan);
    *result = pipeline->results.host;
    return ran && qn_runner_check_cancel(submission.cancel, error);
}

void qn_step_pipeline_launch(qn_step_pipeline *pipeline, qn_plan *plan, const qn_step *step) {
    cutting whole = {step, .chunk_rows = pipeline->runner->options.chunk_rows};
    assert(step->live[QN_AXIS_TOKENS] <= whole.chunk_rows &&
           pipeline->started - pipeline->finished < pipeline->lane_count);
    start_chunk(pipeline, plan, &whole, NULL, pipeline->started % pipeline->lane_count * pipeline->chunk_result);
}

bool qn_step_pipeline_land(qn_step_pipeline *pipeline, qn_landing *landing, quern_error *error) {
    assert(pipeline->started > pipeline->finished);
    const lane *l = lane_of(pipeline, pipeline->finished);
    begin_times(pipeline, l->plan);

    // The last sends keep the later devices at work while the caller samples.
    send_chunks(pipeline);
    while (!has_ended(l)) {
        qn_step_pipeline_settle(pipeline);
        send_chunks(pipeline);
    }
    finish_chunk(pipeline);

    end_times(pipeline, l->plan);
    *landing = (qn_landing){l->step, (float *)((char *)pipeline->results.host + l->result_offset), l->computing};
    return is_sound(l, error);
}
