// A model's stepping thread and its queue. The thread only steps and rings: templates, tokenizing and JSON are the work
// of each connection's own thread.
#include "server/model.h"

#include <string.h>

#include "server/state.h"

// ---- The stepping thread --------------------------------------------------------------------------------------------

// A device's error may be one prompt's alone, as with logits that are not finite. A token of its own tells.
static void start_probe(server_model *model) {
    model->is_lost = true;
    if (model->probe) {
        return;
    }
    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.tokens = &(int32_t){0};
    options.token_count = 1;
    options.max_tokens = 0;
    options.cache_prompt = false;
    (void)quern_engine_submit(model->options.engine, &options, &model->probe, NULL);
}

static void check_probe(server_model *model) {
    quern_result result;
    quern_status status = quern_request_get_result(model->probe, &result, sizeof result, NULL);
    if (result.finish != QUERN_FINISH_NONE) {
        model->is_lost = status != QUERN_OK;
        quern_request_release(model->probe);
        model->probe = NULL;
    }
}

static bool is_news(const server_job *job, const quern_result *result) {
    bool has_grown = result->generated_tokens > job->result.generated_tokens;
    return result->finish != QUERN_FINISH_NONE ||
           (has_grown && (job->rings_on_progress || job->result.generated_tokens == 0));
}

// Needs the lock.
static void update(server_model *model, server_job *job) {
    quern_result result;
    quern_status status = quern_request_get_result(job->request, &result, sizeof result, NULL);
    if (job->scores) {
        server_scores_settle(job->scores, job->request, result.finish != QUERN_FINISH_NONE);
    }
    if (status == QUERN_ERROR_DEVICE) {
        start_probe(model);
    } else if (result.generated_tokens > job->result.generated_tokens && model->is_lost) {
        model->is_lost = false;
    }

    if (is_news(job, &result)) {
        server_ring(job->call);
    }
    job->result = result;
}

// Takes the job at `link` off the list. Needs the lock.
static void retire(server_model *model, server_job **link) {
    server_job *job = *link;
    *link = job->next;
    model->places--;
    model->prompt_ms += job->result.prompt_ms;
    model->generation_ms += job->result.generation_ms;
}

// Needs the lock.
static void update_jobs(server_model *model) {
    for (server_job **link = &model->jobs; *link;) {
        server_job *job = *link;
        update(model, job);
        if (job->result.finish == QUERN_FINISH_NONE) {
            link = &job->next;
        } else {
            retire(model, link);
        }
    }
    if (model->probe) {
        check_probe(model);
    }
}

static void *run_steps(void *argument) {
    server_model *model = argument;
    server_turn turn = {.turns = model->turns};
    pthread_mutex_lock(&model->lock);
    while (!model->is_stopping) {
        if (!model->has_work) {
            server_end_turn(&turn);
            pthread_cond_wait(&model->stirred, &model->lock);
            continue;
        }
        model->has_work = false;
        pthread_mutex_unlock(&model->lock);

        server_take_turn(&turn);
        bool has_stepped = quern_engine_step(model->options.engine);

        pthread_mutex_lock(&model->lock);
        update_jobs(model);
        model->has_work |= has_stepped || model->probe;
    }
    pthread_mutex_unlock(&model->lock);
    server_end_turn(&turn);
    return NULL;
}

bool server_model_start(server_model *model, server *owner, const server_model_options *options, server_turns *turns,
                        quern_error *error) {
    quern_engine_stats stats;
    quern_engine_get_stats(options->engine, &stats, sizeof stats);
    quern_model_get_info(options->model, &model->info, sizeof model->info);
    model->server = owner;
    model->options = *options;
    model->name = options->names.items[0];
    model->context = stats.context;
    model->parallel = stats.parallel;
    model->turns = turns;
    model->turn = (server_turn){.turns = turns};
    server_turns_init(&model->transcribers);
    pthread_mutex_init(&model->lock, NULL);
    pthread_cond_init(&model->stirred, NULL);
    if (model->info.is_speech) {
        return true;
    }

    int cause = pthread_create(&model->thread, NULL, run_steps, model);
    model->has_thread = cause == 0;
    return model->has_thread || app_fail(error, QUERN_ERROR_MEMORY, "cannot start a thread: %s", strerror(cause));
}

void server_model_stop(server_model *model) {
    pthread_mutex_lock(&model->lock);
    model->is_stopping = true;
    pthread_cond_signal(&model->stirred);
    pthread_mutex_unlock(&model->lock);

    if (model->has_thread) {
        pthread_join(model->thread, NULL);
    }
    quern_request_release(model->probe);
    server_turns_release(&model->transcribers);
    pthread_cond_destroy(&model->stirred);
    pthread_mutex_destroy(&model->lock);
}

// ---- Finding one ----------------------------------------------------------------------------------------------------

bool server_model_has_name(const server_model *model, const char *name) {
    for (size_t i = 0; i < model->options.names.count; i++) {
        if (strcmp(model->options.names.items[i], name) == 0) {
            return true;
        }
    }
    return false;
}

server_model *server_find_model(server_call *call, const char *name, bool is_speech) {
    server *self = call->server;
    server_model *found = NULL;
    size_t count = 0;
    for (server_model *model = self->models; model < self->models + self->model_count; model++) {
        if (model->info.is_speech != is_speech) {
            continue;
        }
        if (!name || !*name || server_model_has_name(model, name)) {
            return model;
        }
        found = model;
        count++;
    }

    if (count == 0) {
        server_failure_set(call, 404, "model_not_found", "model",
                           "this server has no %s model. Name one more when you start it.",
                           is_speech ? "speech" : "language");
    } else if (count > 1) {
        server_failure_set(call, 404, "model_not_found", "model",
                           "there is no %s model '%.200s' here. /v1/models lists the names.",
                           is_speech ? "speech" : "language", name);
    }
    return count == 1 ? found : NULL;
}

// ---- The queue and its jobs -----------------------------------------------------------------------------------------

bool server_take_places(server_call *call, server_model *model, uint32_t count) {
    uint32_t queue = model->server->options.max_queue;
    pthread_mutex_lock(&model->lock);
    bool has_room = model->places == 0 || model->places + count <= model->parallel + queue;
    model->places += has_room ? count : 0;
    pthread_mutex_unlock(&model->lock);
    return has_room || server_fail(call, 503, "overloaded",
                                   "the queue is full: %u requests may run (-np) and %u may wait (--max-queue)",
                                   model->parallel, queue);
}

void server_give_up_places(server_model *model, uint32_t count) {
    pthread_mutex_lock(&model->lock);
    model->places -= count;
    pthread_mutex_unlock(&model->lock);
}

bool server_job_start(server_model *model, server_job *job, const quern_request_options *options) {
    quern_error error;
    if (quern_engine_submit(model->options.engine, options, &job->request, &error) != QUERN_OK) {
        return server_fail_from(job->call, &error);
    }

    // Steps may have run it already. The next update, which this brings about, will see that.
    pthread_mutex_lock(&model->lock);
    job->next = model->jobs;
    model->jobs = job;
    model->has_work = true;
    pthread_cond_signal(&model->stirred);
    pthread_mutex_unlock(&model->lock);
    return true;
}

quern_result server_job_result(server_model *model, const server_job *job) {
    pthread_mutex_lock(&model->lock);
    quern_result result = job->result;
    pthread_mutex_unlock(&model->lock);
    return result;
}

void server_job_end(server_model *model, server_job *job) {
    pthread_mutex_lock(&model->lock);
    if (job->result.finish == QUERN_FINISH_NONE) {
        server_job **link = &model->jobs;
        while (*link != job) {
            link = &(*link)->next;
        }
        retire(model, link);
    }
    pthread_mutex_unlock(&model->lock);
    quern_request_release(job->request);
    job->request = NULL;
}
