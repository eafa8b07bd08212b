// From the progress of a reply's jobs to events. A job runs to its end however slowly its client reads: events are made
// from the reply so far, and only when the client has taken the last ones.
#include <string.h>

#include "server/reply.h"

static void emit(const server_reply *reply, server_event event, server_text *out) {
    reply->write(reply->writer_state, &event, out);
}

// Emits what `text` has past `*sent`, if anything.
static void emit_rest(const server_reply *reply, server_event event, const char *text, size_t size, size_t *sent,
                      server_text *out) {
    if (size > *sent) {
        event.text = text + *sent;
        event.size = size - *sent;
        *sent = size;
        emit(reply, event, out);
    }
}

static void emit_arguments(const server_reply *reply, uint32_t index, server_text *out) {
    server_choice *choice = &reply->choices[index];
    server_event event = {SERVER_EVENT_ARGUMENTS, index, .call_index = choice->sent_calls - 1};
    quern_tool_call call = server_reply_tool_call(choice, event.call_index);
    emit_rest(reply, event, call.arguments, call.arguments_size, &choice->sent_arguments, out);
}

static void emit_progress(const server_reply *reply, uint32_t index, server_text *out) {
    server_choice *choice = &reply->choices[index];
    const quern_result *result = &choice->result;
    if (choice->sent_calls > 0) {
        emit_arguments(reply, index, out);
    }
    emit_rest(reply, (server_event){SERVER_EVENT_REASONING, .choice = index}, result->reasoning, result->reasoning_size,
              &choice->sent_reasoning, out);
    emit_rest(reply, (server_event){SERVER_EVENT_TEXT, .choice = index}, result->text, result->text_size,
              &choice->sent_text, out);

    while (choice->sent_calls < result->tool_call_count) {
        const char *name = server_reply_tool_call(choice, choice->sent_calls).name;
        emit(reply, (server_event){SERVER_EVENT_CALL, index, choice->sent_calls, name, strlen(name)}, out);
        choice->sent_calls++;
        choice->sent_arguments = 0;
        emit_arguments(reply, index, out);
    }

    if (result->finish != QUERN_FINISH_NONE) {
        choice->has_sent_finish = true;
        emit(reply, (server_event){SERVER_EVENT_FINISH, .choice = index}, out);
    }
}

// Returns false once it has emitted the end.
static bool emit_news(const server_reply *reply, server_text *out) {
    for (uint32_t i = 0; i < reply->choice_count; i++) {
        if (!reply->choices[i].has_sent_finish) {
            emit_progress(reply, i, out);
        }
    }
    if (!server_reply_has_finished(reply)) {
        return true;
    }
    emit(reply, (server_event){.kind = SERVER_EVENT_END}, out);
    return false;
}

// Tokens may come and yet give no event, as while text is held back. So the silence is timed, and not each wait.
static bool produce(void *state, server_text *out) {
    server_reply *reply = state;
    server_call *call = reply->request->call;
    double ping_time = app_seconds() + server_ping_seconds(call);
    while (out->size == 0 && !out->has_failed) {
        double silence = ping_time - app_seconds();
        server_waking waking = silence > 0 ? server_wait(call, silence) : SERVER_TIMED_OUT;
        if (waking == SERVER_LEFT) {
            return false;
        }
        if (waking == SERVER_TIMED_OUT) {
            server_write_ping(call, out);
        } else if (!server_reply_refresh(reply)) {
            emit(reply, (server_event){.kind = SERVER_EVENT_ERROR}, out);
            return false;
        } else if (!emit_news(reply, out)) {
            return false;
        }
    }
    return true;
}

bool server_reply_stream(server_reply *reply, server_event_writer *write, void *state) {
    server_call *call = reply->request->call;
    if (server_wait(call, server_ping_seconds(call)) == SERVER_LEFT || !server_reply_refresh(reply)) {
        return false;
    }

    reply->write = write;
    reply->writer_state = state;
    emit(reply, (server_event){.kind = SERVER_EVENT_START}, &call->out);
    return server_send_stream(call, emit_news(reply, &call->out) ? produce : NULL, reply);
}
