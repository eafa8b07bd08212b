// Replaying a plan over a step. This is all that happens between two tokens, and none of it allocates.
#include "plan/runner_state.h"

static bool fits(const qn_plan *plan, const qn_step *step) {
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT; axis++) {
        if (step->live[axis] > plan->limits.rows[axis]) {
            return false;
        }
    }
    return true;
}

// Copies the live rows of a value from its device to `to`, which belongs to `receiver` or to the host.
static bool cross(qn_runner *runner, const qn_crossing *crossing, const qn_step *step, qn_device *receiver,
                  const qn_buffer *to, qn_fence *fence, quern_error *error) {
    qn_device *sender = runner->devices[crossing->from_device];
    qn_copy copy = {
        .to = to,
        .to_offset = crossing->to_offset,
        .from = &runner->slots[crossing->from_device][QN_SLOT_ARENA],
        .from_offset = crossing->from_offset,
        .size = (uint64_t)step->live[crossing->axis] * crossing->width * sizeof(float),
    };
    if (to->host) {
        return sender->class->copy(sender, &copy, fence, error);
    }

    if (!copy.from->host) {
        qn_copy out = {&runner->staging, 0, copy.from, copy.from_offset, copy.size};
        if (!sender->class->copy(sender, &out, fence, error)) {
            return false;
        }
        copy.from = &runner->staging;
        copy.from_offset = 0;
    }
    return receiver->class->copy(receiver, &copy, fence, error);
}

static bool submit_segment(qn_runner *runner, const qn_plan *plan, const qn_segment *segment,
                           const qn_submission *submission, qn_fence *fence, quern_error *error) {
    qn_device *device = runner->devices[segment->device];
    const qn_buffer *arena = &runner->slots[segment->device][QN_SLOT_ARENA];

    for (uint32_t c = 0; c < segment->crossing_count; c++) {
        if (!cross(runner, &plan->crossings[segment->first_crossing + c], submission->step, device, arena, fence,
                   error)) {
            return false;
        }
    }

    if (segment->crossing_count > 0) {
        qn_profile_lap(runner->profile, QN_ACTIVITY_TRANSFERS);
    }

    runner->counts.devices[segment->device].submits++;
    bool queued = device->class->submit(device, segment->prepared, submission, fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_SUBMITS);
    return queued;
}

static bool fetch_logits(qn_runner *runner, const qn_plan *plan, const qn_step *step, qn_fence *fence, float **logits,
                         quern_error *error) {
    char *arena = runner->slots[plan->logits.from_device][QN_SLOT_ARENA].host;
    if (arena) {
        *logits = (float *)(arena + plan->logits.from_offset);
        return true;
    }
    *logits = runner->staging.host;
    bool queued =
        cross(runner, &plan->logits, step, runner->devices[plan->logits.from_device], &runner->staging, fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_TRANSFERS);
    return queued;
}

// Waits even after a failure, since work that was queued may still be reading the step.
static bool finish(bool queued, qn_fence fence, quern_error *error) {
    return qn_fence_wait(fence, queued ? error : NULL) && queued;
}

bool qn_runner_run(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **logits,
                   quern_error *error) {
    qn_plan *plan = &runner->plans[fits(&runner->plans[QN_PLAN_DECODE], step) ? QN_PLAN_DECODE : QN_PLAN_PREFILL];
    if (runner->options.no_reuse && !qn_runner_rebuild(runner, plan, error)) {
        return false;
    }
    runner->counts.steps++;
    runner->last_plan = plan;
    qn_profile_lap(runner->profile, QN_ACTIVITY_SETUP);

    qn_submission submission = {.step = step, .cancel = cancel};
    qn_fence fence = {0};
    bool queued = true;
    for (uint32_t s = 0; s < plan->segment_count && queued; s++) {
        submission.times = runner->options.timed ? plan->times + plan->segments[s].first_command : NULL;
        queued = submit_segment(runner, plan, &plan->segments[s], &submission, &fence, error);
    }
    queued = queued && fetch_logits(runner, plan, step, &fence, logits, error);
    bool finished = finish(queued, fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_WAITING);
    if (!finished) {
        return false;
    }

    if (cancel && atomic_load(cancel)) {
        return qn_fail(error, QUERN_ERROR_CANCELLED, "the step was cancelled");
    }
    return true;
}

bool qn_runner_copy_unit(qn_runner *runner, qn_state_store store, uint32_t from, uint32_t to, quern_error *error) {
    qn_fence fence = {0};
    bool queued = true;

    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        const qn_home *homes = runner->plans[QN_PLAN_DECODE].residents[d].homes;
        for (qn_value value = 0; value < runner->graph->value_count && queued; value++) {
            const qn_value_info *info = &runner->graph->values[value];
            if (qn_is_state(info) && qn_store_of(info) == store && homes[value].slot != QN_SLOT_NONE) {
                const qn_buffer *units = &runner->slots[d][homes[value].slot];
                uint64_t bytes = qn_state_unit_bytes(info);
                qn_copy copy = {units, to * bytes, units, from * bytes, bytes};
                queued = runner->devices[d]->class->copy(runner->devices[d], &copy, &fence, error);
            }
        }
    }
    return finish(queued, fence, error);
}
