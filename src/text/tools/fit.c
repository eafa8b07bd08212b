// Each pass moves the messages, one at a time, into a new list, and puts right one thing on the way.
#include "text/tools/fit.h"

#include <string.h>

#include "text/tools/as_text.h"
#include "text/tools/json_edits.h"

// Stands for a prefill while the template renders, which might trim the real text.
#define PREFILL_PLACE "qPrefillPlace"

typedef struct fitter {
    const qn_template_traits *traits;
    qn_conversation *conversation; // the new list
    qn_message *old_end;
    quern_error *error;

    const qn_call_format *format_of_text; // in which to write calls; NULL if the template does
    bool writes_results;
    bool is_after_result; // the last message is made of results
    bool awaits_answer;   // of the messages that must alternate, the last was the user's
} fitter;

typedef bool fit_pass(fitter *fit, qn_message *message);

static qn_message *last_of(const qn_conversation *conversation) {
    return conversation->count > 0 ? &conversation->messages[conversation->count - 1] : NULL;
}

static bool keep(fitter *fit, qn_message *message) {
    qn_message *kept = qn_conversation_add(fit->conversation, message->role, fit->error);
    if (kept) {
        *kept = *message;
        *message = (qn_message){.role = QN_ROLE_GONE};
    }
    return kept != NULL;
}

static bool run_pass(fitter *fit, fit_pass *pass) {
    qn_conversation old = {.messages = fit->conversation->messages, .count = fit->conversation->count};
    fit->conversation->messages = NULL;
    fit->conversation->count = 0;
    fit->conversation->capacity = 0;
    fit->old_end = old.count > 0 ? old.messages + old.count : NULL;

    bool succeeded = true;
    for (size_t i = 0; succeeded && old.messages && i < old.count; i++) {
        succeeded = old.messages[i].role == QN_ROLE_GONE || pass(fit, &old.messages[i]);
    }
    qn_conversation_release(&old);
    return succeeded;
}

// `earlier` has no calls, and takes all that `later` has.
static bool merge(qn_message *earlier, const qn_message *later, quern_error *error) {
    if (!qn_join(&earlier->content, "\n\n", later->content.data, later->content.size, error)) {
        return false;
    }
    if (later->marker_size > 0) {
        earlier->marker_start = earlier->content.size - later->content.size + later->marker_start;
        earlier->marker_size = later->marker_size;
    }
    earlier->calls = later->calls;
    earlier->call_count = later->call_count;
    return qn_join(&earlier->reasoning, "\n\n", later->reasoning.data, later->reasoning.size, error);
}

// ---- Calls and results ----------------------------------------------------------------------------------------------

static bool fit_as_text(fitter *fit, qn_message *message) {
    bool follows_result = fit->is_after_result;
    fit->is_after_result = message->role == QN_ROLE_TOOL && fit->writes_results;
    if (fit->is_after_result) {
        qn_message *user = follows_result ? last_of(fit->conversation)
                                          : qn_conversation_add(fit->conversation, QN_ROLE_USER, fit->error);
        return user && qn_write_result_as_text(user, message, fit->error);
    }
    return (message->call_count == 0 || !fit->format_of_text ||
            qn_write_calls_as_text(message, fit->format_of_text, fit->error)) &&
           keep(fit, message);
}

static bool fit_calls_alone(fitter *fit, qn_message *message) {
    if (message->call_count > 0) {
        if (!qn_join(&message->reasoning, "\n\n", message->content.data, message->content.size, fit->error)) {
            return false;
        }
        message->content.size = 0;
    }
    return keep(fit, message);
}

// Each call becomes a message, and its result follows it.
static bool fit_one_call(fitter *fit, qn_message *message) {
    qn_past_call *calls = message->calls;
    size_t count = message->call_count;
    message->call_count = count > 0;
    bool succeeded = keep(fit, message);

    for (size_t i = 0; succeeded && i < count; i++) {
        qn_message further = {.role = QN_ROLE_ASSISTANT, .calls = &calls[i], .call_count = 1};
        succeeded = i == 0 || keep(fit, &further);
        for (qn_message *next = message + 1; calls[i].has_result && next < fit->old_end; next++) {
            if (next->answered == &calls[i]) {
                succeeded = succeeded && keep(fit, next);
                break;
            }
        }
    }
    return succeeded;
}

// ---- Roles ----------------------------------------------------------------------------------------------------------

static bool fit_late_system(fitter *fit, qn_message *message) {
    qn_message *last = last_of(fit->conversation);
    if (message->role == QN_ROLE_SYSTEM && last && last->role == QN_ROLE_SYSTEM) {
        return merge(last, message, fit->error);
    }
    message->role = message->role == QN_ROLE_SYSTEM && last ? QN_ROLE_USER : message->role;
    return keep(fit, message);
}

// Templates refuse an empty message, but not a blank one.
static bool add_blank(qn_message *message, quern_error *error) {
    return message && (message->content.size > 0 || qn_bytes_append(&message->content, " ", 1, error));
}

// Templates that count turns leave out calls and their results.
static bool fit_alternation(fitter *fit, qn_message *message) {
    bool is_user = message->role == QN_ROLE_USER;
    if (!is_user && message->role != QN_ROLE_ASSISTANT) {
        return keep(fit, message);
    }
    qn_message *last = last_of(fit->conversation);
    if (last && last->role == message->role && last->call_count == 0) {
        fit->awaits_answer = is_user || message->call_count > 0;
        return merge(last, message, fit->error);
    }

    if (is_user == fit->awaits_answer) {
        qn_role missing = is_user ? QN_ROLE_ASSISTANT : QN_ROLE_USER;
        if (!add_blank(qn_conversation_add(fit->conversation, missing, fit->error), fit->error)) {
            return false;
        }
    }
    fit->awaits_answer = is_user || message->call_count > 0;
    return (fit->awaits_answer || add_blank(message, fit->error)) && keep(fit, message);
}

// The system's text leads the first user's message, or the last if that is where the template would have put it.
static bool move_system_message(fitter *fit) {
    qn_conversation *conversation = fit->conversation;
    qn_message *system = conversation->messages;
    bool is_lost = conversation->count > 0 && system->role == QN_ROLE_SYSTEM &&
                   (fit->traits->loses_system ||
                    (fit->traits->loses_system_unless_user_is_last && last_of(conversation)->role != QN_ROLE_USER));
    if (!is_lost) {
        return true;
    }

    qn_message *user = NULL;
    for (size_t i = 1; i < conversation->count && !(user && fit->traits->loses_system); i++) {
        user = conversation->messages[i].role == QN_ROLE_USER ? &conversation->messages[i] : user;
    }
    system->role = user ? QN_ROLE_GONE : QN_ROLE_USER;
    if (!user) {
        return true;
    }

    bool succeeded = merge(system, user, fit->error);
    qn_bytes joined = system->content;
    system->content = user->content;
    user->content = joined;
    return succeeded;
}

static bool describe_tools(fitter *fit, json_object *tools) {
    qn_conversation *conversation = fit->conversation;
    if (conversation->count == 0 || conversation->messages[0].role != QN_ROLE_SYSTEM) {
        if (!qn_conversation_add(conversation, QN_ROLE_SYSTEM, fit->error)) {
            return false;
        }
        memmove(conversation->messages + 1, conversation->messages, (conversation->count - 1) * sizeof(qn_message));
        conversation->messages[0] = (qn_message){.role = QN_ROLE_SYSTEM};
    }
    return qn_describe_tools(conversation->messages, tools, fit->error);
}

static bool fit_messages(qn_fitting *fitting, qn_conversation *conversation, json_object *variables,
                         quern_error *error) {
    const qn_template_traits *traits = fitting->traits;
    json_object *tools = qn_json_member(variables, "tools");
    bool teaches = !traits->shows_tools || (!traits->format && fitting->parses_calls);
    fitting->format = teaches ? qn_default_call_format() : traits->format;

    fitter fit = {.traits = traits, .conversation = conversation, .error = error};
    if (teaches || !traits->shows_calls) {
        fit.format_of_text = fitting->format ? fitting->format : qn_default_call_format();
    }
    fit.writes_results = teaches || !traits->shows_results;

    bool fitted = run_pass(&fit, fit_as_text) && (!traits->wants_calls_alone || run_pass(&fit, fit_calls_alone)) &&
                  (!traits->wants_one_call || run_pass(&fit, fit_one_call)) &&
                  (!(traits->loses_late_system || traits->loses_system) || run_pass(&fit, fit_late_system)) &&
                  (!teaches || qn_json_length(tools) == 0 || describe_tools(&fit, tools)) &&
                  (!traits->needs_alternation || run_pass(&fit, fit_alternation)) && move_system_message(&fit);
    if (teaches && traits->shows_tools) {
        json_object_object_del(variables, "tools");
    }
    return fitted;
}

// ---- Rendering ------------------------------------------------------------------------------------------------------

// A last message of the assistant's with nothing in it is only a place for the reply.
static bool ends_with_prefill(qn_conversation *conversation) {
    qn_message *last = last_of(conversation);
    if (!last || last->role != QN_ROLE_ASSISTANT || last->call_count > 0) {
        return false;
    }
    if (last->content.size > 0 || last->reasoning.size > 0) {
        return true;
    }
    last->role = QN_ROLE_GONE;
    return false;
}

static bool put_prefill(qn_chat_prompt *prompt, const qn_bytes *prefill, quern_error *error) {
    size_t size = strlen(PREFILL_PLACE);
    size_t end = prompt->text.size;
    while (end >= size && memcmp(prompt->text.data + end - size, PREFILL_PLACE, size) != 0) {
        end--;
    }
    if (end < size) {
        return qn_fail(error, QUERN_ERROR_TEMPLATE,
                       "the chat template leaves out the assistant's last message, so the reply cannot continue it");
    }

    prompt->text.size = end - size;
    prompt->origins.size = end - size;
    const char *text = prefill->data ? prefill->data : "";
    if (!qn_bytes_append(&prompt->text, text, prefill->size, error) ||
        !qn_bytes_append(&prompt->origins, text, prefill->size, error)) {
        return false;
    }
    memset(prompt->origins.data + end - size, QN_ORIGIN_INPUT, prefill->size);
    return true;
}

bool qn_fit_and_render(qn_fitting *fitting, qn_conversation *conversation, json_object *variables,
                       qn_chat_prompt *prompt, quern_error *error) {
    bool is_decided = qn_json_member(variables, "add_generation_prompt") != NULL;
    fitting->is_prefilled = !is_decided && ends_with_prefill(conversation);

    bool rendered = true;
    if (fitting->is_prefilled) {
        qn_bytes *content = &last_of(conversation)->content;
        fitting->prefill = *content;
        *content = (qn_bytes){0};
        rendered = qn_bytes_append(content, PREFILL_PLACE, strlen(PREFILL_PLACE), error);
    }

    return rendered && fit_messages(fitting, conversation, variables, error) &&
           qn_conversation_write(conversation, fitting->traits, variables, error) &&
           (is_decided ||
            qn_json_set(variables, "add_generation_prompt", json_object_new_boolean(!fitting->is_prefilled), error)) &&
           qn_chat_template_render(fitting->chat, variables, prompt, error) &&
           (!fitting->is_prefilled || put_prefill(prompt, &fitting->prefill, error));
}
