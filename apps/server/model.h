// A model that is served: its engine, the thread that steps it, and its queue.
#ifndef SERVER_MODEL_H
#define SERVER_MODEL_H

#include <stdatomic.h>

#include "server/call.h"
#include "server/scores.h"
#include "server/server.h"
#include "server/turns.h"

// A request of the engine's, which the stepping thread watches on behalf of a call.
typedef struct server_job {
    server_call *call;
    quern_request *request;
    server_scores *scores;  // NULL unless log-probabilities are wanted
    bool rings_on_progress; // and not only at its first token and its finish

    // The model's lock guards these.
    quern_result result; // as of the last step
    struct server_job *next;
} server_job;

typedef struct server_model {
    server *server;
    server_model_options options;
    const char *name;
    quern_model_info info;
    uint32_t context; // that each request really has
    uint32_t parallel;
    server_turns *turns; // for a server_turn; NULL if it has its cores to itself
    atomic_bool is_lost; // its device has failed, and has computed nothing since

    // A speech model has one place in `turns`, however many transcriptions it runs. They take turns to use it.
    server_turns transcribers;
    server_turn turn;

    pthread_t thread; // only a language model has one
    bool has_thread;
    quern_request *probe; // the thread's own

    pthread_mutex_t lock;
    pthread_cond_t stirred;
    bool has_work;
    bool is_stopping;
    server_job *jobs;        // that have not finished
    uint32_t places;         // taken, by requests that run or wait
    uint32_t transcriptions; // that run. `stirred` tells when one ends
    double prompt_ms;        // totals over the jobs that have finished
    double generation_ms;
} server_model;

// Stop it even after a failure.
bool server_model_start(server_model *model, server *owner, const server_model_options *options, server_turns *turns,
                        quern_error *error);

// Once no call uses it.
void server_model_stop(server_model *model);

// The model that a request names. `name` may be NULL, for the first of its kind; a lone one answers to any name. Fails
// the call if there is none.
server_model *server_find_model(server_call *call, const char *name, bool is_speech);

bool server_model_has_name(const server_model *model, const char *name);

// Takes places in the model's queue, or fails the call with 503. An idle model takes any number at once.
bool server_take_places(server_call *call, server_model *model, uint32_t count);
void server_give_up_places(server_model *model, uint32_t count);

// Submits job->request, and has the call's bell rung when it has news. It holds one place, which it gives up when it
// finishes or is ended.
bool server_job_start(server_model *model, server_job *job, const quern_request_options *options);

quern_result server_job_result(server_model *model, const server_job *job);

// For a job that was started. Cancels it if it has not finished, and releases its request.
void server_job_end(server_model *model, server_job *job);

#endif
