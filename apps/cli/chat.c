// The chat: its commands, its turns, and making room when the context fills.
#include "chat.h"

#include <string.h>

#include "editor.h"
#include "interrupt.h"
#include "json_values.h"
#include "output.h"
#include "reply.h"

enum {
    MOST_REPLY_ROOM = 1024, // tokens kept free for a reply, if a quarter of the context is more
};

typedef struct chat {
    cli_session *session;
    const quern_request_options *request;
    const char *system_message;
    json_object *messages; // a turn is two of them: the user's, then the assistant's
    bool is_raw;           // each message is a text to continue, and none is kept
    bool is_over;
} chat;

// ---- The conversation -----------------------------------------------------------------------------------------------

static bool push_message(json_object *messages, const char *role, const char *content, size_t size) {
    json_object *message = json_object_new_object();
    return cli_json_push(messages, message) && cli_json_add(message, "role", json_object_new_string(role)) &&
           cli_json_add(message, "content", json_object_new_string_len(content, (int)size));
}

// Most templates drop the reasoning of earlier turns, and the rest know it by this name. --special puts markers in it.
static bool push_reply(const chat *state, const cli_replied *reply) {
    if (!push_message(state->messages, "assistant", reply->answer.data, reply->answer.size)) {
        return false;
    }
    json_object *message = json_object_array_get_idx(state->messages, json_object_array_length(state->messages) - 1);
    return reply->reasoning.size == 0 || state->request->show_special ||
           cli_json_add(message, "reasoning_content",
                        json_object_new_string_len(reply->reasoning.data, (int)reply->reasoning.size));
}

static size_t count_turns(const chat *state) {
    return json_object_array_length(state->messages) / 2;
}

static void drop_oldest_turns(chat *state, size_t count) {
    if (count > 0) {
        json_object_array_del_idx(state->messages, 0, 2 * count);
    }
}

// The request for a reply to `message`, with the oldest `skipped` turns left out. It borrows from `*owner`.
static bool build_request(const chat *state, size_t skipped, const char *message, quern_request_options *request,
                          char **owner, quern_error *error) {
    *request = *state->request;
    if (state->is_raw) {
        request->raw_prompt = message;
        return true;
    }

    json_object *list = json_object_new_array();
    const char *system = state->system_message;
    bool ok = !system || push_message(list, "system", system, strlen(system));
    for (size_t i = 2 * skipped; ok && i < 2 * count_turns(state); i++) {
        ok = cli_json_push(list, json_object_get(json_object_array_get_idx(state->messages, i)));
    }
    ok = ok && push_message(list, "user", message, strlen(message));

    request->messages_json = *owner = ok ? qn_tree_text(list, false) : NULL;
    json_object_put(list);
    return request->messages_json || app_out_of_memory(error);
}

static bool count_tokens(const chat *state, size_t skipped, const char *message, size_t *count, quern_error *error) {
    quern_request_options request;
    char *owner = NULL;
    int32_t *tokens = NULL;
    bool ok = build_request(state, skipped, message, &request, &owner, error) &&
              quern_engine_tokenize(state->session->engine, &request, &tokens, count, error) == QUERN_OK;
    quern_free(tokens);
    quern_free(owner);
    return ok;
}

static size_t reply_room(const chat *state, size_t context) {
    size_t room = context / 4 < MOST_REPLY_ROOM ? context / 4 : MOST_REPLY_ROOM;
    int32_t max_tokens = state->request->max_tokens;
    return max_tokens > 0 && (size_t)max_tokens < room ? (size_t)max_tokens : room;
}

// The fewest turns to drop so that the prompt has at most `limit` tokens; all of them if that is not enough.
static bool find_turns_to_drop(const chat *state, const char *message, size_t limit, size_t *turns,
                               quern_error *error) {
    size_t fewest = 1;
    size_t most = count_turns(state);
    while (fewest < most) {
        size_t middle = (fewest + most) / 2;
        size_t count = 0;
        if (!count_tokens(state, middle, message, &count, error)) {
            return false;
        }
        if (count <= limit) {
            most = middle;
        } else {
            fewest = middle + 1;
        }
    }
    *turns = most;
    return true;
}

// Dropping a turn makes the engine compute the rest again. So twice the room is made, and the next turns are cheap.
static bool make_room(chat *state, const char *message, quern_error *error) {
    size_t context = cli_session_context(state->session);
    size_t room = reply_room(state, context);
    size_t count = 0;
    if (!count_tokens(state, 0, message, &count, error)) {
        return false;
    }
    if (count + room <= context) {
        return true;
    }

    // A message that cannot fit even alone must not cost the conversation.
    if (!count_tokens(state, count_turns(state), message, &count, error)) {
        return false;
    }
    if (count >= context) {
        return app_fail(error, QUERN_ERROR_CONTEXT,
                        "this message makes a prompt of %s tokens, and the context holds %s.\n"
                        "Shorten it, or start again with a larger -c.",
                        cli_grouped(count).text, cli_grouped(context).text);
    }

    size_t turns = 0;
    if (!find_turns_to_drop(state, message, context - 2 * room, &turns, error)) {
        return false;
    }
    if (turns > 0) {
        cli_note("The context is full: dropped the oldest %zu of %zu earlier turns.", turns, count_turns(state));
        drop_oldest_turns(state, turns);
    }
    return true;
}

static bool take_turn(chat *state, const char *message, quern_error *error) {
    quern_request_options request;
    char *owner = NULL;
    cli_replied reply = {0};
    bool ok = make_room(state, message, error) && build_request(state, 0, message, &request, &owner, error) &&
              cli_reply(state->session, &request, &reply, error);

    // What the user saw of a stopped reply is kept. A message that got no answer is taken back.
    if (ok && !state->is_raw && (reply.finish != QUERN_FINISH_CANCELLED || reply.answer.size > 0)) {
        ok = (push_message(state->messages, "user", message, strlen(message)) && push_reply(state, &reply)) ||
             app_out_of_memory(error);
    }
    state->is_over = ok && state->session->settings->single_turn;
    cli_replied_release(&reply);
    quern_free(owner);

    // These faults are the message's own, so the chat goes on.
    bool is_refusal = !ok && (error->status == QUERN_ERROR_CONTEXT || error->status == QUERN_ERROR_LIMIT ||
                              error->status == QUERN_ERROR_TEMPLATE);
    if (is_refusal) {
        cli_report(error);
    }
    return ok || is_refusal;
}

// ---- Commands -------------------------------------------------------------------------------------------------------

static void clear_command(chat *state) {
    drop_oldest_turns(state, count_turns(state));
    cli_note("Cleared the conversation.");
}

static void exit_command(chat *state) {
    state->is_over = true;
}

static void help_command(chat *state) {
    (void)state;
    cli_note("/clear      forget the conversation, but not the system message\n"
             "/exit       leave; so does Ctrl-D\n"
             "Ctrl-C      stop the reply, or discard what you have typed\n"
             "Alt-Enter   start a new line; so does Enter after a backslash\n"
             "Up, Down    recall earlier messages\n"
             "Pasted text is one message, however many lines it has.");
}

static const struct {
    const char *name;
    void (*action)(chat *state);
} chat_commands[] = {
    {"/clear", clear_command}, {"/help", help_command}, {"/exit", exit_command},
    {"/?", help_command},      {"/quit", exit_command}, {"/bye", exit_command},
};

static void perform_command(chat *state, const char *line) {
    char name[CLI_ITEM_SIZE];
    cli_next_item(&line, name);
    cli_nearest nearest = {.word = name};
    for (size_t i = 0; i < APP_COUNT(chat_commands); i++) {
        if (strcmp(name, chat_commands[i].name) == 0) {
            chat_commands[i].action(state);
            return;
        }
        cli_nearest_offer(&nearest, chat_commands[i].name);
    }
    cli_note("Unknown command %s. The nearest is %s. To send it as a message, put a space before it.", name,
             nearest.best);
}

static bool handle_message(chat *state, const cli_text *message, quern_error *error) {
    if (strspn(message->data, " \t\n") == message->size) {
        return true;
    }
    if (cli_is_chat_command(message->data, message->size)) {
        perform_command(state, message->data);
        return true;
    }
    return take_turn(state, message->data, error);
}

bool cli_chat(cli_session *session, const quern_request_options *request, bool is_raw, const char *system_message,
              const char *first_message, quern_error *error) {
    chat state = {
        .session = session,
        .request = request,
        .system_message = system_message,
        .messages = json_object_new_array(),
        .is_raw = is_raw,
    };
    cli_catch_interrupts();

    // A faulty template or faulty variables would fail every turn, so they are found before the user types.
    size_t count = 0;
    bool ok = (state.messages || app_out_of_memory(error)) && count_tokens(&state, 0, "Hello", &count, error) &&
              cli_editor_open(error);
    if (ok) {
        cli_note("Type %s. /help shows the commands, and Ctrl-D leaves.",
                 is_raw ? "the start of a text; each is continued by itself" : "a message");
    }
    if (ok && first_message && *first_message) {
        ok = take_turn(&state, first_message, error);
    }

    while (ok && !state.is_over) {
        cli_text message = {0};
        ok = cli_editor_read(&message, &state.is_over, error) &&
             (state.is_over || handle_message(&state, &message, error));
        cli_text_release(&message);
    }
    cli_editor_close();
    json_object_put(state.messages);
    return ok;
}
