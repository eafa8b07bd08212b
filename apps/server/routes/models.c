// GET /v1/models, /v1/models/ID, /props and /health.
#include <microhttpd.h>

#include "server/routes.h"
#include "server/state.h"

// Clients look for the context under llama-server's name for it, vLLM's or OpenRouter's.
static void write_model(const server_model *model, server_text *out) {
    const quern_model_info *info = &model->info;
    server_write(out, "{'id':%s,'object':'model','created':%lld,'owned_by':'quern','kind':%s,'aliases':[", model->name,
                 (long long)model->server->start_time, info->is_speech ? "speech" : "language");
    for (size_t i = 0; i < model->options.names.count; i++) {
        server_separate(out);
        server_write(out, "%s", model->options.names.items[i]);
    }
    server_write(out, "],'max_model_len':%u,'context_length':%u,", model->context, model->context);
    server_write(out, "'meta':{'n_ctx':%u,'n_ctx_train':%u,'n_vocab':%u,'n_params':%lld,'size':%lld}}", model->context,
                 info->context, info->vocabulary_size, (long long)info->parameters, (long long)info->weight_bytes);
}

bool server_list_models(server_call *call) {
    server_write(&call->out, "{'object':'list','data':[");
    for (size_t i = 0; i < call->server->model_count; i++) {
        server_separate(&call->out);
        write_model(&call->server->models[i], &call->out);
    }
    server_write(&call->out, "]}");
    return server_send_json(call);
}

bool server_show_model(server_call *call) {
    const server *self = call->server;
    const server_model *model = self->model_count == 1 ? self->models : NULL;
    for (size_t i = 0; !model && i < self->model_count; i++) {
        model = server_model_has_name(&self->models[i], call->path_rest) ? &self->models[i] : NULL;
    }
    model = model ? model : server_find_model(call, call->path_rest, false);
    if (!model) {
        return false;
    }
    write_model(model, &call->out);
    return server_send_json(call);
}

// The part of llama-server's answer that clients read: the context, the number of slots and the defaults.
bool server_props(server_call *call) {
    const char *name = MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, "model");
    const server_model *model = server_find_model(call, name, false);
    if (!model) {
        return false;
    }

    const quern_sampling *sampling = &model->options.sampling;
    server_text *out = &call->out;
    server_write(out, "{'default_generation_settings':{'n_ctx':%u,'params':{'n_predict':%d,", model->context,
                 model->options.max_tokens);
    server_write(out, "'temperature':%g,'top_k':%d,'top_p':%g,'min_p':%g,", (double)sampling->temperature,
                 sampling->top_k, (double)sampling->top_p, (double)sampling->min_p);
    server_write(out, "'repeat_penalty':%g,'repeat_last_n':%d,'presence_penalty':%g,'frequency_penalty':%g}},",
                 (double)sampling->repeat_penalty, sampling->repeat_last_n, (double)sampling->presence_penalty,
                 (double)sampling->frequency_penalty);
    server_write(out, "'total_slots':%u,'model_alias':%s,'modalities':{'vision':false,'audio':false},'build_info':%s}",
                 model->parallel, model->name, quern_version());
    return server_send_json(call);
}

bool server_health(server_call *call) {
    const server *self = call->server;
    if (self->phase != SERVER_OPEN) {
        return server_fail(call, 503, "loading", "Loading model");
    }
    for (size_t i = 0; i < self->model_count; i++) {
        if (self->models[i].is_lost) {
            return server_fail(call, 503, "device_lost", "a model's device has failed. Start the server again.");
        }
    }
    server_write(&call->out, "{'status':'ok'}");
    return server_send_json(call);
}
