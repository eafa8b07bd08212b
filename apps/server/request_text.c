// The fields of a text completion: its prompts, and what is echoed and scored.
#include "server/fields.h"
#include "server/request.h"

// An array with an id in it is one prompt. Any other is a list of them.
static bool is_list_of_prompts(json_object *prompt) {
    if (!json_object_is_type(prompt, json_type_array)) {
        return false;
    }
    for (size_t i = 0; i < json_object_array_length(prompt); i++) {
        json_object *item = json_object_array_get_idx(prompt, i);
        if (!json_object_is_type(item, json_type_string) && !json_object_is_type(item, json_type_array)) {
            return false;
        }
    }
    return json_object_array_length(prompt) > 0;
}

static bool read_prompts(server_request *request, json_object *json) {
    server_call *call = request->call;
    json_object *member = server_member(json, "prompt");
    bool is_list = is_list_of_prompts(member);
    size_t count = is_list ? json_object_array_length(member) : 1;
    if (count * request->choices_per_prompt > SERVER_MOST_CHOICES) {
        return server_refuse(call, "prompt", "%zu prompts with %u choices each pass the limit of %d choices", count,
                             request->choices_per_prompt, SERVER_MOST_CHOICES);
    }

    server_prompt *prompts = server_alloc(call, count, sizeof *prompts);
    bool is_read = prompts != NULL;
    for (size_t i = 0; is_read && i < count; i++) {
        json_object *prompt = is_list ? json_object_array_get_idx(member, i) : member;
        is_read = server_read_tokens(call, request->model, prompt, "prompt", 0, &prompts[i]);
    }
    request->prompts = prompts;
    request->prompt_count = (uint32_t)count;
    return is_read;
}

// A count, though some clients send chat's switch.
static bool read_scoring(server_request *request, json_object *json) {
    json_object *member = server_member(json, "logprobs");
    if (json_object_is_type(member, json_type_boolean)) {
        request->has_scores = json_object_get_boolean(member);
        return true;
    }
    int32_t count = 0;
    bool is_read = server_get_int32(request->call, json, "logprobs", 0, SERVER_MOST_TOP_SCORES, &count);
    request->has_scores = member != NULL;
    request->top_count = (uint32_t)count;
    return is_read;
}

static bool check_best_of(const server_request *request, json_object *json) {
    int32_t count = 1;
    return server_get_int32(request->call, json, "best_of", 0, INT32_MAX, &count) &&
           ((uint32_t)count <= request->choices_per_prompt ||
            server_refuse(request->call, "best_of",
                          "`best_of` above `n` is not supported: ask for `n` with `logprobs`"));
}

server_request *server_read_completion(server_call *call, json_object *json) {
    server_request *request = server_read_common(call, json);
    bool is_read = request && read_prompts(request, json) && read_scoring(request, json) &&
                   check_best_of(request, json) && server_get_bool(call, json, "echo", &request->echoes);
    return is_read ? request : NULL;
}
