// The fields that chat and text completions share.
#include "server/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "server/fields.h"

// ---- What cannot be done --------------------------------------------------------------------------------------------

// Front ends send many of these at the value that asks for nothing: that is `neutral`, or an empty string or list.
// NOT_POSITIVE stands for zero and all below it.
#define NOT_POSITIVE (-1)

static const struct {
    const char *key;
    double neutral;
    const char *cause;
} unsupported[] = {
    {"grammar", 0, "there are no GBNF grammars. Use `response_format` or `json_schema`"},
    {"suffix", 0, "there is no filling in the middle. Put the model's own markers for that in `prompt`"},
    {"audio", 0, "no model here makes audio"},
    {"functions", 0, "it is an older form of `tools`. Use that"},
    {"web_search_options", 0, "the server searches nothing"},
    {"lora", 0, "there are no LoRA adapters"},
    {"n_probs", 0, "use `logprobs`"},
    {"post_sampling_probs", 0, "`logprobs` are the model's own, before sampling"},
    {"use_beam_search", 0, "there is no beam search"},
    {"min_tokens", 0, "use `ignore_eos` with `max_tokens`"},
    {"n_indent", 0, "a reply does not end by its indentation"},
    {"mirostat", 0, "there is no such sampler"},
    {"typical_p", 1, "there is no such sampler"},
    {"dry_multiplier", 0, "there is no such sampler"},
    {"xtc_probability", 0, "there is no such sampler"},
    {"dynatemp_range", 0, "there is no such sampler"},
    {"top_n_sigma", NOT_POSITIVE, "there is no such sampler"},
    {"t_max_predict_ms", NOT_POSITIVE, "use `max_tokens`, or close the connection"},

    // vLLM's.
    {"structured_outputs", 0, "use `response_format` or `json_schema`"},
    {"guided_json", 0, "use `response_format` or `json_schema`"},
    {"guided_choice", 0, "use `json_schema` with an `enum`"},
    {"guided_regex", 0, "use `json_schema` with a `pattern`"},
    {"guided_grammar", 0, "use `response_format` or `json_schema`"},
    {"stop_token_ids", 0, "the model's own end tokens end a reply. For others, give their text as `stop`"},
    {"include_stop_str_in_output", 0, "a reply ends before its stop string"},
    {"allowed_token_ids", 0, "use `logit_bias`"},
    {"bad_words", 0, "use `logit_bias`"},
    {"prompt_logprobs", 0, "use `echo` and `logprobs` on /v1/completions"},
    {"truncate_prompt_tokens", 0, "a prompt is never cut"},
};

static bool asks_for_nothing(json_object *value, double neutral) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        return true;
    case json_type_string:
        return json_object_get_string_len(value) == 0;
    case json_type_array:
        return json_object_array_length(value) == 0;
    case json_type_object:
        return false;
    default:
        return neutral == NOT_POSITIVE ? json_object_get_double(value) <= 0 : json_object_get_double(value) == neutral;
    }
}

static bool check_supported(server_call *call, json_object *json) {
    for (size_t i = 0; i < APP_COUNT(unsupported); i++) {
        const char *key = unsupported[i].key;
        if (!asks_for_nothing(server_member(json, key), unsupported[i].neutral)) {
            return server_refuse_unsupported(call, key, unsupported[i].cause);
        }
    }
    return true;
}

// ---- Tokens ---------------------------------------------------------------------------------------------------------

static bool append_text(server_call *call, const server_model *model, json_object *text, uint32_t flags,
                        server_text *tokens) {
    quern_error error;
    int32_t *ids = NULL;
    size_t count = 0;
    if (quern_tokenize(model->options.model, json_object_get_string(text), (size_t)json_object_get_string_len(text),
                       flags, &ids, &count, &error) != QUERN_OK) {
        return server_fail_from(call, &error);
    }
    server_append(tokens, ids, count * sizeof *ids);
    quern_free(ids);
    return true;
}

static bool append_item(server_call *call, const server_model *model, json_object *item, const char *name,
                        uint32_t flags, server_text *tokens) {
    if (json_object_is_type(item, json_type_string)) {
        return append_text(call, model, item, flags, tokens);
    }
    int64_t id = 0;
    if (!server_as_integer(call, item, name, 0, model->info.vocabulary_size - 1, &id)) {
        return server_refuse(call, name, "`%s` must hold text, or token ids from 0 to %u", name,
                             model->info.vocabulary_size - 1);
    }
    server_append(tokens, &(int32_t){(int32_t)id}, sizeof(int32_t));
    return true;
}

// As in llama-server, only a string that comes first gets BOS.
bool server_read_tokens(server_call *call, const server_model *model, json_object *json, const char *name,
                        uint32_t flags, server_prompt *prompt) {
    bool is_text = json_object_is_type(json, json_type_string);
    if (!is_text && !json_object_is_type(json, json_type_array)) {
        return server_refuse(call, name, "`%s` must be a string or an array of tokens", name);
    }

    server_text tokens = {.account = &call->account};
    server_append(&tokens, "", 0);
    bool is_read = !is_text || append_text(call, model, json, flags, &tokens);
    for (size_t i = 0; is_read && !is_text && i < json_object_array_length(json); i++) {
        uint32_t own_flags = i > 0 ? flags | QUERN_TOKENIZE_NO_BOS : flags;
        is_read = append_item(call, model, json_object_array_get_idx(json, i), name, own_flags, &tokens);
    }
    *prompt = (server_prompt){(const void *)tokens.data, tokens.size / sizeof(int32_t), is_text ? json : NULL};
    return server_defer(call, free, tokens.data) && is_read && (!tokens.has_failed || server_out_of_memory(call));
}

// ---- Sampling -------------------------------------------------------------------------------------------------------

// -1 is llama-server's way to ask for a fresh seed, also as 32 bits. To OpenAI, other negative numbers are seeds like
// any.
static bool read_seed(server_call *call, json_object *json, int64_t *seed) {
    json_object *member = server_member(json, "seed");
    if (member && !server_as_integer(call, member, "seed", INT64_MIN, INT64_MAX, seed)) {
        return false;
    }
    *seed = *seed == UINT32_MAX ? -1 : *seed < -1 ? *seed & INT64_MAX : *seed;
    return true;
}

static bool read_sampling(server_call *call, json_object *json, quern_sampling *sampling) {
    return read_seed(call, json, &sampling->seed) &&
           server_get_real(call, json, "temperature", -1, 100, &sampling->temperature) &&
           server_get_int32(call, json, "top_k", -1, INT32_MAX, &sampling->top_k) &&
           server_get_real(call, json, "top_p", 0, 1, &sampling->top_p) &&
           server_get_real(call, json, "min_p", 0, 1, &sampling->min_p) &&
           server_get_real(call, json, "repetition_penalty", 0.01, 100, &sampling->repeat_penalty) &&
           server_get_real(call, json, "repeat_penalty", 0.01, 100, &sampling->repeat_penalty) &&
           server_get_real(call, json, "presence_penalty", -100, 100, &sampling->presence_penalty) &&
           server_get_real(call, json, "frequency_penalty", -100, 100, &sampling->frequency_penalty) &&
           server_get_int32(call, json, "repeat_last_n", -1, INT32_MAX, &sampling->repeat_last_n);
}

// `target` is a token's id, or text for all of its tokens. An `amount` of false is a ban.
static bool add_bias(const server_request *request, json_object *target, json_object *amount, server_text *biases) {
    server_call *call = request->call;
    bool is_ban = json_object_is_type(amount, json_type_boolean) && !json_object_get_boolean(amount);
    if (!is_ban && !server_is_number(amount)) {
        return server_refuse(call, "logit_bias", "each bias in `logit_bias` must be a number, or false for a ban");
    }
    float bias = is_ban ? -INFINITY : (float)fmin(fmax(json_object_get_double(amount), -1e30), 1e30);

    server_text tokens = {0};
    bool is_read = append_item(call, request->model, target, "logit_bias", QUERN_TOKENIZE_NO_BOS, &tokens);
    for (size_t at = 0; is_read && at < tokens.size; at += sizeof(int32_t)) {
        quern_logit_bias entry = {.bias = bias};
        memcpy(&entry.token, tokens.data + at, sizeof entry.token);
        server_append(biases, &entry, sizeof entry);
    }
    biases->has_failed |= tokens.has_failed;
    server_text_release(&tokens);
    return is_read &&
           (biases->size <= SERVER_MOST_BIASES * sizeof(quern_logit_bias) ||
            server_refuse(call, "logit_bias", "`logit_bias` passes the limit of %d tokens", SERVER_MOST_BIASES));
}

// OpenAI's form: {"15043": 1.5}.
static bool add_bias_members(const server_request *request, json_object *object, server_text *biases) {
    struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        char *rest = NULL;
        long long id = strtoll(key, &rest, 10);
        json_object *target = rest > key && !*rest ? json_object_new_int64(id) : json_object_new_string(key);
        bool is_added = target ? add_bias(request, target, json_object_iter_peek_value(&at), biases)
                               : server_out_of_memory(request->call);
        json_object_put(target);
        if (!is_added) {
            return false;
        }
    }
    return true;
}

// llama-server's form: [[15043, 1.5]].
static bool add_bias_pairs(const server_request *request, json_object *list, server_text *biases) {
    bool is_valid = json_object_is_type(list, json_type_array);
    for (size_t i = 0; is_valid && i < json_object_array_length(list); i++) {
        json_object *pair = json_object_array_get_idx(list, i);
        is_valid = server_length(pair) == 2;
        if (is_valid &&
            !add_bias(request, json_object_array_get_idx(pair, 0), json_object_array_get_idx(pair, 1), biases)) {
            return false;
        }
    }
    return is_valid || server_refuse(request->call, "logit_bias",
                                     "`logit_bias` must be an object, or an array of [token, bias] pairs");
}

static bool read_biases(server_request *request, json_object *json) {
    json_object *member = server_member(json, "logit_bias");
    if (!member) {
        return true;
    }
    server_text biases = {.account = &request->call->account};
    bool is_read = json_object_is_type(member, json_type_object) ? add_bias_members(request, member, &biases)
                                                                 : add_bias_pairs(request, member, &biases);
    request->options.logit_biases = (const void *)biases.data;
    request->options.logit_bias_count = biases.size / sizeof(quern_logit_bias);
    return server_defer(request->call, free, biases.data) && is_read &&
           (!biases.has_failed || server_out_of_memory(request->call));
}

// ---- The reply ------------------------------------------------------------------------------------------------------

// An empty one stops nothing, and front ends send it for a field that was left blank.
static bool read_stops(server_request *request, json_object *json) {
    json_object *member = server_member(json, "stop");
    bool is_list = json_object_is_type(member, json_type_array);
    size_t count = is_list ? json_object_array_length(member) : member != NULL;
    const char **stops = server_alloc(request->call, count, sizeof *stops);
    request->options.stop_strings = stops;

    size_t total = 0;
    for (size_t i = 0; stops && i < count; i++) {
        const char *stop = NULL;
        if (!server_as_string(request->call, is_list ? json_object_array_get_idx(member, i) : member, "stop", &stop)) {
            return false;
        }
        total += strlen(stop);
        if (total > SERVER_MOST_STOP_BYTES) {
            return server_refuse(request->call, "stop", "the stop strings together pass the limit of %d bytes",
                                 SERVER_MOST_STOP_BYTES);
        }
        if (*stop) {
            stops[request->options.stop_string_count++] = stop;
        }
    }
    return stops != NULL;
}

// Of several that are given, the lowest holds. A negative one is no limit.
static bool read_max_tokens(server_request *request, json_object *json) {
    static const char *const keys[] = {"max_tokens", "max_completion_tokens", "n_predict"};
    int64_t lowest = INT64_MAX;
    bool is_given = false;
    for (size_t i = 0; i < APP_COUNT(keys); i++) {
        json_object *member = server_member(json, keys[i]);
        int64_t limit = -1;
        if (member && !server_as_integer(request->call, member, keys[i], -2, INT64_MAX, &limit)) {
            return false;
        }
        is_given |= member != NULL;
        lowest = limit >= 0 && limit < lowest ? limit : lowest;
    }
    request->options.max_tokens = !is_given            ? request->model->options.max_tokens
                                  : lowest > INT32_MAX ? -1
                                                       : (int32_t)lowest;
    return true;
}

static bool read_schema(server_request *request, json_object *json) {
    server_call *call = request->call;
    json_object *format = NULL;
    const char *type = "text";
    if (!server_get_object(call, json, "response_format", &format) || !server_get_string(call, format, "type", &type)) {
        return false;
    }

    bool is_text = strcmp(type, "text") == 0;
    if (!is_text && strcmp(type, "json_object") != 0 && strcmp(type, "json_schema") != 0) {
        return server_refuse(call, "response_format",
                             "the type of `response_format` must be text, json_object or json_schema, not '%.64s'",
                             type);
    }

    // OpenAI's place for it, then llama-server's two.
    json_object *schema = is_text ? NULL : server_member(server_member(format, "json_schema"), "schema");
    schema = schema || is_text ? schema : server_member(format, "schema");
    json_object *plain = server_member(json, "json_schema");
    if (schema && plain) {
        return server_refuse(call, "json_schema", "give a schema in `response_format` or in `json_schema`, not both");
    }
    schema = schema ? schema : plain;
    if (!schema && strcmp(type, "json_schema") == 0) {
        return server_refuse(call, "response_format", "`response_format` of type json_schema needs json_schema.schema");
    }

    request->options.json_schema = schema ? server_json_text(call, schema) : is_text ? NULL : "{\"type\":\"object\"}";
    return !schema || request->options.json_schema;
}

static bool read_delivery(server_request *request, json_object *json) {
    server_call *call = request->call;
    int32_t count = 1;
    json_object *stream_options = NULL;
    bool is_read = server_get_int32(call, json, "n_cmpl", 1, SERVER_MOST_CHOICES, &count) &&
                   server_get_int32(call, json, "n", 1, SERVER_MOST_CHOICES, &count) &&
                   server_get_bool(call, json, "stream", &request->is_streamed) &&
                   server_get_object(call, json, "stream_options", &stream_options) &&
                   server_get_bool(call, stream_options, "include_usage", &request->streams_usage);
    request->prompt_count = 1;
    request->choices_per_prompt = (uint32_t)count;
    return is_read;
}

server_request *server_read_common(server_call *call, json_object *json) {
    const char *name = NULL;
    server_model *model = server_get_string(call, json, "model", &name) ? server_find_model(call, name, false) : NULL;
    server_request *request = model ? server_alloc(call, 1, sizeof *request) : NULL;
    if (!request) {
        return NULL;
    }

    request->call = call;
    request->model = model;
    request->sampling = model->options.sampling;
    quern_request_options *options = &request->options;
    quern_request_options_init(options, sizeof *options);
    options->sampling = &request->sampling;
    options->ignore_eos = model->options.ignore_eos;

    bool is_read = check_supported(call, json) && read_sampling(call, json, &request->sampling) &&
                   read_biases(request, json) && read_stops(request, json) && read_max_tokens(request, json) &&
                   read_schema(request, json) && read_delivery(request, json) &&
                   server_get_bool(call, json, "ignore_eos", &options->ignore_eos) &&
                   server_get_bool(call, json, "cache_prompt", &options->cache_prompt);
    return is_read ? request : NULL;
}
