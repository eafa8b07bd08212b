// POST /v1/completions.
#include <math.h>

#include "server/routes.h"
#include "server/routes/openai.h"

// A choice's tokens as `logprobs` lists them: with `echo`, the prompt's first, which has no score, and then the scored.
typedef struct listing {
    const server_request *request;
    const server_prompt *prompt;
    const server_reply *reply;
    uint32_t choice;
    size_t first;
    size_t end;
} listing;

// NULL for the prompt's first token.
static const server_score *scores_at(const listing *list, size_t index) {
    bool echoes = list->request->echoes;
    return echoes && index == 0 ? NULL : server_reply_scores(list->reply, list->choice, index - echoes);
}

static int32_t token_at(const listing *list, size_t index) {
    const server_score *scores = scores_at(list, index);
    return scores ? scores[0].token : list->prompt->tokens[0];
}

// One that is part of a character is spelled as OpenAI does, so that it stays a key of its own: "bytes:\xe6\xad".
static void write_token(const server_model *model, int32_t token, server_text *out) {
    size_t size = 0;
    char *bytes = server_token_bytes(model, token, &size, out);
    server_separate(out);
    if (server_is_utf8(bytes, size)) {
        server_quote(out, bytes, size);
    } else {
        server_append_string(out, "\"bytes:");
        for (size_t i = 0; i < size; i++) {
            server_print(out, "\\\\x%02x", (unsigned char)bytes[i]);
        }
        server_append_string(out, "\"");
    }
    quern_free(bytes);
}

// The likeliest, and the token itself if it is not among them.
static void write_top(const server_request *request, const server_score *scores, server_text *out) {
    server_separate(out);
    if (!scores) {
        server_write(out, "null");
        return;
    }

    bool has_own = false;
    server_write(out, "{");
    for (uint32_t rank = 1; rank <= request->top_count + !has_own; rank++) {
        server_score score = scores[rank <= request->top_count ? rank : 0];
        write_token(request->model, score.token, out);
        server_write(out, ":%g", (double)score.log_probability);
        has_own |= score.token == scores[0].token;
    }
    server_write(out, "}");
}

// Control tokens are no part of the text, and a character counts where it begins.
static size_t characters_of(const server_model *model, int32_t token, server_text *out) {
    char *bytes = NULL;
    size_t size = 0;
    out->has_failed |=
        quern_detokenize(model->options.model, &token, 1, QUERN_DETOKENIZE_BYTES, &bytes, &size, NULL) != QUERN_OK;
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        count += !app_is_continuation(bytes[i]);
    }
    quern_free(bytes);
    return count;
}

static void write_listing(const listing *list, size_t *offset, server_text *out) {
    const server_model *model = list->request->model;
    server_write(out, "{'tokens':[");
    for (size_t i = list->first; i < list->end; i++) {
        write_token(model, token_at(list, i), out);
    }

    server_write(out, "],'token_logprobs':[");
    for (size_t i = list->first; i < list->end; i++) {
        const server_score *scores = scores_at(list, i);
        server_separate(out);
        server_write(out, "%g", scores ? (double)scores[0].log_probability : NAN);
    }

    server_write(out, "],'top_logprobs':[");
    for (size_t i = list->first; i < list->end; i++) {
        write_top(list->request, scores_at(list, i), out);
    }

    server_write(out, "],'text_offset':[");
    for (size_t i = list->first; i < list->end; i++) {
        server_separate(out);
        server_write(out, "%zu", *offset);
        *offset += characters_of(model, token_at(list, i), out);
    }
    server_write(out, "]}");
}

// Those not yet written. Evaluation harnesses count on the token that ended the reply being among them.
static void write_scores(server_completion *completion, uint32_t index, const server_prompt *prompt, server_text *out) {
    const server_request *request = completion->reply->request;
    const server_choice *choice = &completion->reply->choices[index];
    if (!request->has_scores) {
        server_write(out, "null");
        return;
    }

    size_t end = (request->echoes ? prompt->token_count : 0) + choice->result.generated_tokens;
    listing list = {request, prompt, completion->reply, index, completion->progress[index].scores, end};
    write_listing(&list, &completion->progress[index].offset, out);
    completion->progress[index].scores = end;
}

static void append_prompt(const server_model *model, const server_prompt *prompt, server_text *text) {
    if (prompt->text) {
        server_append(text, json_object_get_string(prompt->text), (size_t)json_object_get_string_len(prompt->text));
        return;
    }
    char *decoded = NULL;
    size_t size = 0;
    text->has_failed |= quern_detokenize(model->options.model, prompt->tokens, prompt->token_count, 0, &decoded, &size,
                                         NULL) != QUERN_OK;
    server_append(text, decoded, size);
    quern_free(decoded);
}

// The first that is written of a choice has the echo before its text.
static void write_choice(server_completion *completion, uint32_t index, const char *text, size_t size, bool is_last,
                         server_text *out) {
    const server_request *request = completion->reply->request;
    const server_prompt *prompt = &request->prompts[index / request->choices_per_prompt];
    server_text whole = {0};
    if (request->echoes && !completion->progress[index].has_echoed) {
        completion->progress[index].has_echoed = true;
        append_prompt(request->model, prompt, &whole);
    }
    server_append(&whole, text, size);
    out->has_failed |= whole.has_failed;

    server_separate(out);
    server_write(out, "{'index':%u,'text':%.*s,'finish_reason':%s,'logprobs':", index, (int)whole.size, whole.data,
                 is_last ? server_finish_reason(&completion->reply->choices[index]) : NULL);
    write_scores(completion, index, prompt, out);
    server_write(out, "}");
    server_text_release(&whole);
}

static void write_event(void *state, const server_event *event, server_text *out) {
    server_completion *completion = state;
    if (event->kind == SERVER_EVENT_END || event->kind == SERVER_EVENT_ERROR) {
        server_completion_end_stream(completion, event, out);
    } else if (event->kind == SERVER_EVENT_TEXT || event->kind == SERVER_EVENT_FINISH) {
        server_completion_open_chunk(completion, out);
        write_choice(completion, event->choice, event->text, event->size, event->kind == SERVER_EVENT_FINISH, out);
        server_completion_close_chunk(completion, event, out);
    }
}

bool server_completions(server_call *call) {
    server_completion *completion =
        server_completion_start(server_read_completion(call, call->json), "cmpl-", "text_completion");
    if (!completion) {
        return false;
    }
    server_reply *reply = completion->reply;
    if (reply->request->is_streamed) {
        return server_reply_stream(reply, write_event, completion);
    }

    if (!server_reply_wait(reply)) {
        return false;
    }
    server_completion_open(completion, &call->out);
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        write_choice(completion, i, reply->choices[i].result.text, reply->choices[i].result.text_size, true,
                     &call->out);
    }
    server_completion_close(completion, &call->out);
    return server_send_json(call);
}
