// Replaying a plan over a step. This is all that happens between two tokens, and none of it allocates.
//
// Copies and submits form one chain of fences. Streams run beside it: a segment's weights set out as soon as the
// streamed segment before it has been submitted, unless they wait for routes.
#include <string.h>

#include "base/checked.h"
#include "device/host.h"
#include "plan/runner_state.h"

typedef struct replay {
    qn_runner *runner;
    const qn_plan *plan;
    qn_submission submission;
    qn_buffer input;
    qn_fence fence;
    uint64_t half_readers[2]; // the fence of the last submit that reads each half of the streaming space
} replay;

// Waits for the chain so far, unless it ends on `device`, which may be NULL. A device would do that itself, but a
// profile would then count the wait as its work.
static bool hand_over(replay *r, const qn_device *device, quern_error *error) {
    qn_fence fence = r->fence;
    if (!fence.device || fence.device == device) {
        return true;
    }
    r->fence = (qn_fence){0};
    bool waited = qn_fence_wait(fence, error);
    if (!fence.device->class->is_host || !device) {
        qn_profile_lap(r->runner->profile, QN_ACTIVITY_WAITING);
    }
    return waited;
}

static bool copy_on(replay *r, uint32_t d, const qn_copy *copy, quern_error *error) {
    qn_device *device = r->runner->devices[d];
    if (copy->size == 0) {
        return true;
    }
    r->runner->counts.devices[d].copied_bytes += copy->size;
    bool queued = hand_over(r, device, error) && device->class->copy(device, copy, &r->fence, error);
    qn_profile_lap(r->runner->profile, QN_ACTIVITY_TRANSFERS);
    return queued;
}

// A copy of a value's live rows from its device.
static qn_copy copy_of(const replay *r, const qn_crossing *crossing, const qn_buffer *to, uint64_t to_offset) {
    bool is_input = crossing->from_device == QN_FROM_HOST;
    return (qn_copy){to, to_offset, is_input ? &r->input : &r->runner->slots[crossing->from_device][QN_SLOT_ARENA],
                     crossing->from_offset, qn_crossing_bytes(crossing, r->submission.step->live)};
}

static bool cross(replay *r, const qn_crossing *crossing, uint32_t receiver, quern_error *error) {
    qn_copy copy = copy_of(r, crossing, &r->runner->slots[receiver][QN_SLOT_ARENA], crossing->to_offset);
    if (copy.from->host) {
        return copy_on(r, receiver, &copy, error);
    }
    if (copy.to->host) {
        return copy_on(r, crossing->from_device, &copy, error);
    }

    qn_copy out = copy_of(r, crossing, &r->runner->staging, 0);
    qn_copy in = {copy.to, copy.to_offset, &r->runner->staging, 0, copy.size};
    return copy_on(r, crossing->from_device, &out, error) && copy_on(r, receiver, &in, error);
}

// ---- Streaming ------------------------------------------------------------------------------------------------------

// Sends the bytes of a stream from `start` to `end`.
static bool send(replay *r, const qn_segment *segment, const qn_weight_stream *stream, uint64_t start, uint64_t end,
                 quern_error *error) {
    qn_runner *runner = r->runner;
    qn_device *device = runner->devices[segment->device];
    qn_copy copy = {&runner->slots[segment->device][QN_SLOT_WEIGHTS], stream->to_offset + start,
                    &runner->slots[runner->options.placement.host][QN_SLOT_WEIGHTS], stream->from_offset + start,
                    end - start};
    runner->counts.devices[segment->device].streamed_bytes += copy.size;
    return device->class->stream(device, &copy, r->half_readers[segment->half], error);
}

// One copy for each run of experts in use.
static bool send_experts(replay *r, const qn_segment *segment, const qn_weight_stream *stream, quern_error *error) {
    const bool *in_use = r->runner->experts_in_use;
    for (uint64_t first = 0, end = 0; first < stream->experts; first = ++end) {
        while (end < stream->experts && in_use[end]) {
            end++;
        }
        uint64_t from = first * stream->expert_rows / stream->group_rows * stream->group_bytes;
        uint64_t to = qn_divide_up(end * stream->expert_rows, stream->group_rows) * stream->group_bytes;
        if (end > first && !send(r, segment, stream, from / 4 * 4, qn_round_up(to, 4), error)) {
            return false;
        }
    }
    return true;
}

static bool send_weights(replay *r, const qn_segment *segment, quern_error *error) {
    bool sent = true;
    for (uint32_t i = 0; i < segment->stream_count && sent; i++) {
        const qn_weight_stream *stream = &r->plan->streams[segment->first_stream + i];
        sent = stream->experts > 0 ? send_experts(r, segment, stream, error)
                                   : send(r, segment, stream, 0, stream->size, error);
    }
    qn_profile_lap(r->runner->profile, QN_ACTIVITY_TRANSFERS);
    return sent;
}

// Sends the weights of the first streamed segment from `segment` on, if it is known by now which they are.
static bool send_ahead(replay *r, const qn_segment *segment, quern_error *error) {
    const qn_segment *end = r->plan->segments + r->plan->segment_count;
    while (segment < end && segment->stream_count == 0) {
        segment++;
    }
    return segment == end || segment->reads_routes || send_weights(r, segment, error);
}

// A cancelled step may have left anything in place of the routes.
static bool read_routes(replay *r, const qn_segment *segment, quern_error *error) {
    const qn_command *command = &r->plan->commands[segment->first_command];
    const qn_operand *routes = qn_command_routes(command);
    uint64_t rows = qn_command_rows(command, r->submission.step);
    qn_copy copy = {&r->runner->staging, 0, &r->runner->slots[segment->device][QN_SLOT_ARENA], routes->offset,
                    rows * routes->width * sizeof(float)};
    if (!copy_on(r, segment->device, &copy, error) || !hand_over(r, NULL, error)) {
        return false;
    }

    uint32_t experts = command->attributes.experts;
    memset(r->runner->experts_in_use, 0, experts * sizeof *r->runner->experts_in_use);
    for (uint64_t row = 0; row < rows; row++) {
        const float *chosen = (const float *)r->runner->staging.host + row * routes->width;
        for (uint32_t choice = 0; choice < routes->width / 2; choice++) {
            if (chosen[choice] >= 0 && chosen[choice] < (float)experts) {
                r->runner->experts_in_use[(uint32_t)chosen[choice]] = true;
            }
        }
    }
    return true;
}

// ---- Segments -------------------------------------------------------------------------------------------------------

bool qn_runner_check_cancel(const atomic_bool *cancel, quern_error *error) {
    return !qn_is_cancelled(cancel) || qn_fail(error, QUERN_ERROR_CANCELLED, "the step was cancelled");
}

static bool submit_segment(replay *r, const qn_segment *segment, quern_error *error) {
    qn_runner *runner = r->runner;
    qn_device *device = runner->devices[segment->device];
    for (uint32_t c = 0; c < segment->crossing_count; c++) {
        if (!cross(r, &r->plan->crossings[segment->first_crossing + c], segment->device, error)) {
            return false;
        }
    }
    if ((segment->reads_routes && !(read_routes(r, segment, error) && send_weights(r, segment, error))) ||
        !hand_over(r, device, error)) {
        return false;
    }

    // A cancelled segment may not have written the next one's inputs.
    if (!qn_runner_check_cancel(r->submission.cancel, error)) {
        return false;
    }

    runner->counts.devices[segment->device].submits++;
    r->submission.times = runner->options.timed ? r->plan->times + segment->first_command : NULL;
    r->submission.host_times = r->plan->host_times + segment->first_command;
    bool queued = device->class->submit(device, segment->prepared, &r->submission, &r->fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_SUBMITS);
    if (!queued || segment->stream_count == 0) {
        return queued;
    }
    r->half_readers[segment->half] = r->fence.sequence;
    return send_ahead(r, segment + 1, error);
}

static bool fetch_result(replay *r, float **result, quern_error *error) {
    qn_copy copy = copy_of(r, &r->plan->result, &r->runner->staging, 0);
    if (copy.from->host) {
        *result = (float *)((char *)copy.from->host + copy.from_offset);
        return true;
    }
    *result = r->runner->staging.host;
    return copy_on(r, r->plan->result.from_device, &copy, error);
}

bool qn_runner_replay(qn_runner *runner, qn_plan *plan, qn_submission submission, const float *input, float **result,
                      quern_error *error) {
    if (runner->options.no_reuse && !qn_runner_rebuild(runner, plan, error)) {
        return false;
    }
    runner->last_plan = plan;
    qn_profile_lap(runner->profile, QN_ACTIVITY_SETUP);
    if (runner->pipeline && result) {
        return qn_step_pipeline_run(runner->pipeline, plan, submission, result, error);
    }

    replay r = {runner, plan, submission, .input = {.host = (void *)input, .size = qn_runner_input_bytes(runner)}};
    bool queued = send_ahead(&r, plan->segments, error);
    for (uint32_t s = 0; s < plan->segment_count && queued; s++) {
        queued = submit_segment(&r, &plan->segments[s], error);
    }
    queued = queued && (!result || fetch_result(&r, result, error));

    // Waits even after a failure, since work that was queued may still be reading the step.
    return hand_over(&r, NULL, queued ? error : NULL) && queued && qn_runner_check_cancel(submission.cancel, error);
}
