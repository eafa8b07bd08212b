// From a request's options to the grammar of its reply.
#include "engine/request/constraint.h"

#include <string.h>

#include "base/alloc.h"
#include "base/strings.h"
#include "engine/engine.h"
#include "text/grammar/opening.h"
#include "text/tools/call_grammar.h"

enum {
    LARGEST_SCHEMA = 16 << 20 // bytes
};

static qn_rule schema_rule(qn_grammar *grammar, const char *text, quern_error *error) {
    json_object *schema = NULL;
    qn_rule rule = QN_RULE_NEVER;
    size_t size = strlen(text);
    if (size > LARGEST_SCHEMA) {
        qn_error_set(error, QUERN_ERROR_LIMIT, "it has more than %s", qn_byte_size(LARGEST_SCHEMA).text);
    } else if (!qn_json_parse(text, size, &schema, error)) {
        error->status = error->status == QUERN_ERROR_FORMAT ? QUERN_ERROR_ARGUMENT : error->status;
    } else if (!schema) {
        qn_error_set(error, QUERN_ERROR_ARGUMENT, "a schema must be an object, true or false");
    } else {
        rule = qn_grammar_json(grammar, schema, NULL);
        if (qn_grammar_error(grammar)) {
            *error = *qn_grammar_error(grammar);
        }
    }

    json_object_put(schema);
    if (rule == QN_RULE_NEVER) {
        qn_error_prefix(error, "the JSON schema");
    }
    return rule;
}

// The one place where a request's grammar is put together. What it reads of the request is in write_key.
static bool build_grammar(qn_shared_grammar *shared, const quern_request *request, const quern_request_options *options,
                          quern_error *error) {
    const qn_tokenizer *tokenizer = request->engine->model->tokenizer;
    const qn_reply *reply = &request->reply;
    qn_grammar *grammar = shared->grammar = qn_grammar_create(error);
    shared->tool_keys = grammar ? qn_alloc(reply->rules.toolset.count, sizeof(struct qn_tag_keys *), error) : NULL;
    if (!shared->tool_keys) {
        return false;
    }

    qn_rule answer = options->json_schema ? schema_rule(grammar, options->json_schema, error) : QN_RULE_NEVER;
    if (options->json_schema && answer == QN_RULE_NEVER) {
        return false;
    }
    if (reply->rules.format) {
        quern_tool_choice choice = reply->rules.most_calls == 0 ? QUERN_TOOL_CHOICE_NONE : options->tool_choice;
        qn_call_demands demands = {&reply->rules, choice, options->tool_name, answer};
        return qn_grammar_finish_with_calls(grammar, &demands, tokenizer, &reply->splitter, shared->tool_keys, error);
    }
    qn_opening opening = qn_grammar_opening(grammar, tokenizer, &reply->splitter);
    return qn_grammar_finish(grammar, QN_SEQUENCE(grammar, opening.reasoning, opening.header, answer), error);
}

static bool write_key(qn_bytes *key, const qn_reply *reply, const quern_request_options *options, quern_error *error) {
    const uintptr_t calls[] = {(uintptr_t)reply->rules.format, reply->rules.most_calls, options->tool_choice};
    const char *const texts[] = {options->json_schema, options->tools_json, options->tool_name};
    qn_opening_key opening = qn_opening_key_of(&reply->splitter);
    bool is_written =
        qn_bytes_append(key, calls, sizeof calls, error) && qn_bytes_append(key, &opening, sizeof opening, error);
    for (size_t at = 0; is_written && at < QN_COUNT(texts); at++) {
        size_t size = texts[at] ? strlen(texts[at]) + 1 : 0;
        is_written = qn_bytes_append(key, &size, sizeof size, error) &&
                     qn_bytes_append(key, qn_or_empty(texts[at]), size, error);
    }
    return is_written;
}

// Two requests that come at once may each make their own.
static qn_shared_grammar *find_or_build(const quern_request *request, const quern_request_options *options,
                                        quern_error *error) {
    qn_grammar_cache *cache = request->engine->grammars;
    qn_shared_grammar *made = qn_alloc(1, sizeof *made, error);
    qn_shared_grammar *found = NULL;
    if (made && write_key(&made->key, &request->reply, options, error)) {
        found = qn_grammar_cache_find(cache, &made->key);
        if (!found && build_grammar(made, request, options, error)) {
            qn_grammar_cache_add(cache, made);
            return made;
        }
    }
    qn_shared_grammar_destroy(made);
    return found;
}

// The first request that needs it makes it. If two do so at once, one keeps the other's.
static const qn_token_trie *trie_of(quern_engine *engine, quern_error *error) {
    qn_token_trie *trie = atomic_load(&engine->token_trie);
    if (trie) {
        return trie;
    }
    qn_token_trie *made = qn_token_trie_create(engine->model->tokenizer, qn_model_vocabulary(engine->model), error);
    if (!made || atomic_compare_exchange_strong(&engine->token_trie, &trie, made)) {
        return made;
    }
    qn_token_trie_destroy(made);
    return trie;
}

qn_span qn_begun_answer(const qn_splitter *splitter, const quern_request_options *options, qn_span prefill) {
    if (!options->json_schema || options->tool_choice == QUERN_TOOL_CHOICE_REQUIRED || prefill.size == 0 ||
        splitter->part == QN_PART_REASONING) {
        return (qn_span){0};
    }

    const char *start = prefill.bytes;
    if (splitter->format && qn_starts_with(start, qn_splitter_spelling(splitter, QN_MARKER_OPEN))) {
        const char *close = qn_splitter_spelling(splitter, QN_MARKER_CLOSE);
        const char *found = strstr(start, close);
        start = found ? found + strlen(close) : start;
    }
    start += strspn(start, " \t\r\n");
    return (qn_span){start, prefill.size - (size_t)(start - prefill.bytes)};
}

bool qn_constraint_prepare(quern_request *request, const quern_request_options *options, qn_span begun,
                           quern_error *error) {
    qn_constraint *constraint = &request->constraint;
    const qn_call_rules *rules = &request->reply.rules;
    bool is_constrained = options->json_schema || rules->is_exact;
    if (!is_constrained && !(rules->format && rules->format->syntax == QN_SYNTAX_TAGS)) {
        return true;
    }

    constraint->shared = find_or_build(request, options, error);
    for (size_t at = 0; constraint->shared && at < rules->toolset.count; at++) {
        rules->toolset.tools[at].keys = constraint->shared->tool_keys[at];
    }
    if (!constraint->shared || !is_constrained) {
        return constraint->shared != NULL;
    }

    const qn_token_trie *trie = trie_of(request->engine, error);
    constraint->matcher = trie ? qn_token_matcher_create(constraint->shared->grammar, trie, error) : NULL;
    if (!constraint->matcher) {
        return false;
    }
    size_t taken = qn_token_matcher_take_text(constraint->matcher, begun);
    return taken == begun.size ||
           qn_fail(error, QUERN_ERROR_ARGUMENT,
                   "the reply continues the assistant's last message, but no answer in the JSON schema begins with "
                   "that: it parts from them at byte %zu. Leave the message out, or give only the start of the JSON.",
                   taken);
}

void qn_constraint_release(quern_request *request) {
    qn_token_matcher_destroy(request->constraint.matcher);
    if (request->constraint.shared) {
        qn_grammar_cache_leave(request->engine->grammars, request->constraint.shared);
    }
    request->constraint = (qn_constraint){0};
}
