// Has the chunks of a step, or several small steps, follow each other through the devices, so that all work at once.
#ifndef QN_PLAN_STEP_PIPELINE_H
#define QN_PLAN_STEP_PIPELINE_H

#include "plan/plan.h"

enum {
    QN_PIPELINE_SLOTS = 2 // beside the caller's. They take turns to carry recurrent state from a chunk to the next
};

typedef struct qn_step_pipeline qn_step_pipeline;

// For a runner whose plans are built. `first_slot` is the first of those above.
qn_step_pipeline *qn_step_pipeline_create(qn_runner *runner, uint32_t first_slot, quern_error *error);
void qn_step_pipeline_destroy(qn_step_pipeline *pipeline);

// As qn_runner_replay, for a plan that has a result, and no input or streams.
bool qn_step_pipeline_run(qn_step_pipeline *pipeline, qn_plan *plan, qn_submission submission, float **result,
                          quern_error *error);

// As qn_runner_launch and qn_runner_land.
void qn_step_pipeline_launch(qn_step_pipeline *pipeline, qn_plan *plan, const qn_step *step);
bool qn_step_pipeline_land(qn_step_pipeline *pipeline, qn_landing *landing, quern_error *error);

// Waits until no device has work queued. Accepts NULL.
void qn_step_pipeline_settle(qn_step_pipeline *pipeline);

#endif
