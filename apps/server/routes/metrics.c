// GET /metrics, in Prometheus's text format. What llama-server has too keeps its name, so that dashboards keep working.
#include "server/routes.h"
#include "server/state.h"

// One model's figures.
typedef struct figures {
    double computed_tokens;
    double prompt_seconds;
    double generated_tokens;
    double generation_seconds;
    double steps;
    double prompt_rate;
    double generation_rate;
    double running;
    double waiting;
    double places;
    double cached_tokens;
    double drafted_tokens;
    double accepted_tokens;
    double preemptions;
    double state_bytes;
} figures;

#define FIGURE(name) offsetof(figures, name)

static const struct {
    const char *name;
    const char *type;
    size_t offset;
    const char *help;
} metrics[] = {
    {"llamacpp:prompt_tokens_total", "counter", FIGURE(computed_tokens), "Prompt tokens that were not cached."},
    {"llamacpp:prompt_seconds_total", "counter", FIGURE(prompt_seconds), "Time that requests spent on prompts."},
    {"llamacpp:tokens_predicted_total", "counter", FIGURE(generated_tokens), "Tokens generated."},
    {"llamacpp:tokens_predicted_seconds_total", "counter", FIGURE(generation_seconds), "Time that replies took."},
    {"llamacpp:n_decode_total", "counter", FIGURE(steps), "Steps."},
    {"llamacpp:prompt_tokens_seconds", "gauge", FIGURE(prompt_rate), "A request's mean prompt tokens per second."},
    {"llamacpp:predicted_tokens_seconds", "gauge", FIGURE(generation_rate), "A reply's mean tokens per second."},
    {"llamacpp:requests_processing", "gauge", FIGURE(running), "Requests that are running."},
    {"llamacpp:requests_deferred", "gauge", FIGURE(waiting), "Requests that are waiting."},
    {"quern_requests", "gauge", FIGURE(places), "Choices and transcriptions under way, which the queue limits."},
    {"quern_cached_tokens_total", "counter", FIGURE(cached_tokens), "Prompt tokens that were cached."},
    {"quern_drafted_tokens_total", "counter", FIGURE(drafted_tokens), "Guessed tokens that were checked."},
    {"quern_accepted_tokens_total", "counter", FIGURE(accepted_tokens), "Guessed tokens that were right."},
    {"quern_preemptions_total", "counter", FIGURE(preemptions), "Times that a request gave up its state."},
    {"quern_state_bytes", "gauge", FIGURE(state_bytes), "State of running requests and cached prefixes."},
};

static figures gather(server_model *model) {
    quern_engine_stats stats;
    quern_engine_get_stats(model->options.engine, &stats, sizeof stats);
    figures all = {
        .computed_tokens = (double)(stats.prompt_tokens - stats.cached_tokens),
        .generated_tokens = (double)stats.generated_tokens,
        .steps = (double)stats.steps,
        .running = stats.running_requests,
        .waiting = stats.waiting_requests,
        .cached_tokens = (double)stats.cached_tokens,
        .drafted_tokens = (double)stats.drafted_tokens,
        .accepted_tokens = (double)stats.accepted_tokens,
        .preemptions = (double)stats.preemptions,
        .state_bytes = (double)stats.state_bytes,
    };

    pthread_mutex_lock(&model->lock);
    all.places = model->places;
    all.prompt_seconds = model->prompt_ms / 1000;
    all.generation_seconds = model->generation_ms / 1000;
    pthread_mutex_unlock(&model->lock);
    all.prompt_rate = all.prompt_seconds > 0 ? all.computed_tokens / all.prompt_seconds : 0;
    all.generation_rate = all.generation_seconds > 0 ? all.generated_tokens / all.generation_seconds : 0;
    return all;
}

static void write_heading(server_text *out, const char *name, const char *type, const char *help) {
    server_print(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

// A label has only three escapes.
static void write_label(server_text *out, const char *value) {
    for (; *value; value++) {
        bool is_special = *value == '\\' || *value == '"' || *value == '\n';
        server_print(out, "%s%c", is_special ? "\\" : "", *value == '\n' ? 'n' : *value);
    }
}

static void write_http(server *self, server_text *out) {
    write_heading(out, "quern_connections", "gauge", "Open connections.");
    server_print(out, "quern_connections %u\n", (unsigned)self->connections.count);
    write_heading(out, "quern_body_bytes", "gauge", "Bodies, their JSON and replies under way, but for uploads.");
    server_print(out, "quern_body_bytes %llu\n", (unsigned long long)self->body_bytes);
    write_heading(out, "quern_upload_bytes", "gauge", "Uploads under way.");
    server_print(out, "quern_upload_bytes %llu\n", (unsigned long long)self->upload_bytes);
    write_heading(out, "quern_http_requests_total", "counter", "Requests that have ended. 499: the client left.");
    for (unsigned status = 0; status <= SERVER_LAST_STATUS; status++) {
        unsigned long long count = self->answers[status];
        if (count > 0) {
            server_print(out, "quern_http_requests_total{status=\"%u\"} %llu\n", status, count);
        }
    }
}

bool server_metrics(server_call *call) {
    server *self = call->server;
    figures *all = server_alloc(call, self->model_count, sizeof *all);
    if (!all) {
        return false;
    }
    for (size_t i = 0; i < self->model_count; i++) {
        all[i] = gather(&self->models[i]);
    }

    server_text *out = &call->out;
    for (size_t row = 0; row < APP_COUNT(metrics); row++) {
        write_heading(out, metrics[row].name, metrics[row].type, metrics[row].help);
        for (size_t i = 0; i < self->model_count; i++) {
            server_print(out, "%s{model=\"", metrics[row].name);
            write_label(out, self->models[i].name);
            server_print(out, "\"} %.15g\n", *(const double *)((const char *)&all[i] + metrics[row].offset));
        }
    }
    write_http(self, out);
    return server_send(call, "text/plain; version=0.0.4; charset=utf-8");
}
