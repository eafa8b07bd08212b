// The engine and its requests, as the files under this folder share them. docs/architecture.md has a map of those.
#ifndef QN_ENGINE_ENGINE_H
#define QN_ENGINE_ENGINE_H

#include <pthread.h>

#include "engine/request/constraint.h"
#include "engine/request/reply.h"
#include "engine/sampling/sampler.h"
#include "engine/setup/setup.h"
#include "engine/speculation/speculation.h"
#include "engine/speculation/step_costs.h"
#include "plan/profile.h"
#include "state/state.h"
#include "text/tools/traits.h"

#define QN_NO_SEQUENCE UINT32_MAX

typedef struct qn_speech qn_speech;

// Once it is submitted, the engine's lock guards all but the atomics and the tokens past its length, which are the
// stepping thread's. Times are qn_os_time's, and 0 until reached.
struct quern_request {
    quern_engine *engine;
    quern_request *older;
    quern_request *newer;

    // What was asked.
    qn_arena arena;
    qn_sample_rules rules;
    const int32_t *forced_tokens;
    size_t forced_count;
    quern_logits_callback *on_logits;
    void *user_data;
    bool cached;
    qn_marks marks;
    uint32_t untimed_length;
    uint32_t prompt_length;
    uint32_t max_length; // of the prompt and the reply

    // How far it has come.
    int32_t *tokens; // [max_length]
    uint32_t length;
    uint32_t sequence;      // in the state, or QN_NO_SEQUENCE unless it is running
    uint32_t computed;      // tokens whose state its sequence holds
    uint32_t next_logits;   // the first position whose logits are still wanted
    uint32_t cached_length; // of the prompt
    uint32_t processed;     // of the prompt; a preemption does not lower it
    qn_reply reply;
    qn_constraint constraint;
    qn_guesser guesser;
    quern_finish finish;
    quern_error error;
    uint64_t submit_time;
    uint64_t prompt_start_time;
    uint64_t prompt_end_time;
    uint64_t last_token_time;

    // Its part in the step that is running.
    uint32_t step_rows;
    uint32_t step_logit_rows;
    uint32_t draft_rows; // after those, each with logits
    qn_state_place place;
    uint64_t flight;             // that step's number, if it is in flight
    atomic_uint rows_to_give_up; // step_rows, until a cancel takes them
    atomic_bool cancelled;
    bool released; // so the step frees it

    size_t polled_text;
    size_t polled_reasoning;
    uint32_t polled_tokens;
};

typedef struct qn_request_list {
    quern_request *oldest;
    quern_request *newest;
    uint32_t count;
} qn_request_list;

// Over the requests that have finished.
typedef struct qn_engine_totals {
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t generated_tokens;
    uint64_t replies; // that have a first token
    uint64_t first_token_time;
    uint64_t next_token_time;
} qn_engine_totals;

struct quern_engine {
    // Fixed once it is made.
    const quern_model *model;
    qn_setup setup;
    qn_chat_template *chat; // NULL: the model's own
    qn_template_traits traits;
    uint64_t quantized_matrices;
    uint64_t cache_hits; // entries of the model cache, the draft model's too
    uint64_t cache_writes;
    uint64_t load_time;
    qn_speech *speech; // NULL unless it is a speech model's, which has its state there and takes no requests

    // The stepping thread's own.
    qn_step *step;
    qn_sampler *sampler;
    uint32_t draft_vocabulary;
    float *draft_logits;   // room for one row of the main model's, if there is a draft model
    quern_request **batch; // [the step's sequences]
    uint32_t batch_count;
    uint32_t batch_rows[QN_AXIS_COUNT]; // without drafts
    const atomic_bool *step_cancel;     // `interrupt`, or NULL if the step overwrites state and so must run to its end
    qn_step_costs step_costs;
    bool drafts_are_free; // for tests: drafts are as long as they can be, whatever the clock says

    // Steps of replies that were put in flight, and that have landed. Up to `most_in_flight` are between the two.
    uint64_t launched;
    uint64_t landed;
    uint32_t most_in_flight;

    // Guards what follows. A step holds it except while the devices compute.
    pthread_mutex_t lock;
    qn_state state;
    uint32_t *free_sequences; // a stack of [parallel - running.count]
    qn_request_list running;  // in the order that they started
    qn_request_list waiting;
    qn_request_list finished;
    qn_engine_totals totals;
    qn_runner_counts counts; // as of the last step
    uint64_t speech_bytes;   // of state, likewise
    uint64_t preemptions;
    uint64_t drafted_tokens;
    uint64_t accepted_tokens;
    qn_profile *profile; // NULL unless it was asked for

    qn_token_trie *_Atomic token_trie; // NULL until a request has a constraint
    qn_grammar_cache *grammars;

    atomic_int rows_to_interrupt; // once cancels have given up this many of the step's rows, it is not worth finishing
    atomic_bool interrupt;
};

static inline bool qn_request_is_replying(const quern_request *request) {
    return request->length > request->prompt_length && request->computed + 1 == request->length;
}

// quern_engine_create, as if no device had more than `memory_cap` bytes free.
quern_engine *qn_engine_create(const quern_model *model, const quern_engine_options *options, uint64_t memory_cap,
                               quern_error *error);

// quern_engine_create, with devices from `source`.
quern_engine *qn_engine_create_on(const quern_model *model, const quern_engine_options *options,
                                  const qn_device_source *source, quern_error *error);

// Frees a request, with no regard for the lists.
void qn_request_destroy(quern_request *request);

#endif
