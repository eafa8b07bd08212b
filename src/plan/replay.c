// Replaying a plan over a step. This is all that happens between two tokens, and none of it allocates.
#include <assert.h>
#include <string.h>

#include "base/os.h"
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
    uint64_t rows = crossing->axis == QN_AXIS_FRAMES ? crossing->frames : step->live[crossing->axis];
    qn_copy copy = {
        .to = to,
        .to_offset = crossing->to_offset,
        .from = &runner->slots[crossing->from_device][QN_SLOT_ARENA],
        .from_offset = crossing->from_offset,
        .size = rows * crossing->width * sizeof(float),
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
                           const qn_submission *submission, const qn_buffer *input, qn_fence *fence,
                           quern_error *error) {
    qn_device *device = runner->devices[segment->device];
    const qn_buffer *arena = &runner->slots[segment->device][QN_SLOT_ARENA];

    for (uint32_t c = 0; c < segment->crossing_count; c++) {
        const qn_crossing *crossing = &plan->crossings[segment->first_crossing + c];
        bool queued = crossing->from_device == QN_FROM_HOST
                          ? device->class->copy(device, &(qn_copy){arena, crossing->to_offset, input, 0, input->size},
                                                fence, error)
                          : cross(runner, crossing, submission->step, device, arena, fence, error);
        if (!queued) {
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

static bool fetch_result(qn_runner *runner, const qn_plan *plan, const qn_step *step, qn_fence *fence, float **result,
                         quern_error *error) {
    char *arena = runner->slots[plan->result.from_device][QN_SLOT_ARENA].host;
    if (arena) {
        *result = (float *)(arena + plan->result.from_offset);
        return true;
    }
    *result = runner->staging.host;
    bool queued =
        cross(runner, &plan->result, step, runner->devices[plan->result.from_device], &runner->staging, fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_TRANSFERS);
    return queued;
}

// Waits even after a failure, since work that was queued may still be reading the step.
static bool finish(bool queued, qn_fence fence, quern_error *error) {
    return qn_fence_wait(fence, queued ? error : NULL) && queued;
}

// The initializers take `input`, and the other parts give `*result`.
static bool replay(qn_runner *runner, qn_plan *plan, qn_submission submission, const float *input, float **result,
                   quern_error *error) {
    if (runner->options.no_reuse && !qn_runner_rebuild(runner, plan, error)) {
        return false;
    }
    runner->last_plan = plan;
    qn_profile_lap(runner->profile, QN_ACTIVITY_SETUP);

    const qn_buffer input_buffer = {.host = (void *)input, .size = qn_runner_input_bytes(runner)};
    qn_fence fence = {0};
    bool queued = true;
    for (uint32_t s = 0; s < plan->segment_count && queued; s++) {
        submission.times = runner->options.timed ? plan->times + plan->segments[s].first_command : NULL;
        queued = submit_segment(runner, plan, &plan->segments[s], &submission, &input_buffer, &fence, error);
    }
    queued = queued && (!result || fetch_result(runner, plan, submission.step, &fence, result, error));
    bool finished = finish(queued, fence, error);
    qn_profile_lap(runner->profile, QN_ACTIVITY_WAITING);
    if (!finished) {
        return false;
    }

    if (submission.cancel && atomic_load(submission.cancel)) {
        return qn_fail(error, QUERN_ERROR_CANCELLED, "the step was cancelled");
    }
    return true;
}

// `step` has a block and no rows.
static bool run_initializers(qn_runner *runner, const qn_step *step, const float *input, const atomic_bool *cancel,
                             quern_error *error) {
    runner->counts.initializer_runs++;
    return replay(runner, &runner->plans[QN_PLAN_INITIALIZERS], (qn_submission){.step = step, .cancel = cancel}, input,
                  NULL, error);
}

// NULL if the graph has no input.
static float *kept_input(const qn_runner *runner, uint32_t block) {
    return runner->inputs.host ? (float *)runner->inputs.host + block * (qn_runner_input_bytes(runner) / sizeof(float))
                               : NULL;
}

bool qn_runner_initialize(qn_runner *runner, uint32_t block, const float *input, const atomic_bool *cancel,
                          quern_error *error) {
    assert(block < runner->block_count && (input || runner->graph->input == QN_NO_VALUE));
    if (runner->options.no_state_init) {
        if (runner->inputs.host) {
            memcpy(kept_input(runner, block), input, qn_runner_input_bytes(runner));
        }
        runner->initialized[block] = true;
        return true;
    }

    const qn_step step = {.block = block};
    uint64_t start = qn_os_time();
    qn_profile_begin(runner->profile, start, start);
    runner->initialized[block] = run_initializers(runner, &step, input, cancel, error);
    qn_profile_end(runner->profile, QN_PHASE_INITIALIZE, runner->initialized[block] ? &step : NULL);
    return runner->initialized[block];
}

void qn_runner_reset_block(qn_runner *runner, uint32_t block) {
    assert(block < runner->block_count);
    runner->initialized[block] = false;
}

// Computes a block again as a part of a step, whose profile counts that as setup.
static bool refill_block(qn_runner *runner, uint32_t block, const atomic_bool *cancel, quern_error *error) {
    qn_profile *profile = runner->profile;
    runner->profile = NULL;
    bool filled = run_initializers(runner, &(qn_step){.block = block}, kept_input(runner, block), cancel, error);
    runner->profile = profile;
    return filled;
}

static bool ready_blocks(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, quern_error *error) {
    const qn_step_sequence *sequences = qn_step_sequences(step);
    for (uint32_t s = 0; s < step->sequence_count && runner->graph->has_write_once; s++) {
        uint32_t block = sequences[s].block;
        if (block >= runner->block_count || !runner->initialized[block]) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT,
                           "a sequence reads write-once block %u, which is not initialized", block);
        }

        uint32_t first_reader = 0;
        while (sequences[first_reader].block != block) {
            first_reader++;
        }
        if (runner->options.no_state_init && first_reader == s && !refill_block(runner, block, cancel, error)) {
            return false;
        }
    }
    return true;
}

static bool run_step(qn_runner *runner, qn_plan_class kind, qn_submission submission, float **result,
                     quern_error *error) {
    runner->counts.steps++;
    return ready_blocks(runner, submission.step, submission.cancel, error) &&
           replay(runner, &runner->plans[kind], submission, NULL, result, error);
}

bool qn_runner_run(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **logits,
                   quern_error *error) {
    qn_plan_class kind = fits(&runner->plans[QN_PLAN_DECODE], step) ? QN_PLAN_DECODE : QN_PLAN_PREFILL;
    return run_step(runner, kind, (qn_submission){.step = step, .cancel = cancel}, logits, error);
}

bool qn_runner_read_out(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **readout,
                        quern_error *error) {
    assert(runner->graph->readout != QN_NO_VALUE);
    return run_step(runner, QN_PLAN_READOUT, (qn_submission){.step = step, .cancel = cancel}, readout, error);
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
