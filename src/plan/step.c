// What a loaded runner is asked to do: run a step on the plan that suits it, fill a block, or copy a unit of state.
#include <assert.h>
#include <string.h>

#include "base/checked.h"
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

static qn_plan_class class_for(const qn_runner *runner, const qn_step *step) {
    uint64_t rows = qn_min(step->live[QN_AXIS_TOKENS], runner->streaming_limit);
    for (qn_plan_class kind = QN_PLAN_ALL_STREAMED; kind >= QN_PLAN_STREAMED; kind--) {
        if (runner->plans[kind].command_count > 0 && rows >= runner->plans[kind].stream_rows) {
            return kind;
        }
    }
    return fits(&runner->plans[QN_PLAN_DECODE], step) ? QN_PLAN_DECODE : QN_PLAN_PREFILL;
}

// `step` has a block and no rows.
static bool run_initializers(qn_runner *runner, const qn_step *step, const float *input, const atomic_bool *cancel,
                             quern_error *error) {
    runner->counts.initializer_runs++;
    return qn_runner_replay(runner, &runner->plans[QN_PLAN_INITIALIZERS],
                            (qn_submission){.step = step, .cancel = cancel}, input, NULL, error);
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
           qn_runner_replay(runner, &runner->plans[kind], submission, NULL, result, error);
}

bool qn_runner_run(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **logits,
                   quern_error *error) {
    return run_step(runner, class_for(runner, step), (qn_submission){.step = step, .cancel = cancel}, logits, error);
}

bool qn_runner_read_out(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **readout,
                        quern_error *error) {
    assert(runner->graph->readout != QN_NO_VALUE);
    return run_step(runner, QN_PLAN_READOUT, (qn_submission){.step = step, .cancel = cancel}, readout, error);
}

void qn_runner_launch(qn_runner *runner, const qn_step *step) {
    runner->counts.steps++;
    qn_step_pipeline_launch(runner->pipeline, &runner->plans[class_for(runner, step)], step);
}

bool qn_runner_land(qn_runner *runner, qn_landing *landing, quern_error *error) {
    qn_profile_lap(runner->profile, QN_ACTIVITY_SETUP);
    return qn_step_pipeline_land(runner->pipeline, landing, error);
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
    return qn_fence_wait(fence, queued ? error : NULL) && queued;
}
