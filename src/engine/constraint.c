// From a request's options to the grammar of its reply.
#include "engine/constraint.h"

#include <string.h>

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
        (void)qn_grammar_finish(grammar, rule, error);
    }

    json_object_put(schema);
    if (rule == QN_RULE_NEVER) {
        qn_error_prefix(error, "the JSON schema");
    }
    return rule;
}

static bool is_constrained(const quern_request *request, const quern_request_options *options) {
    return options->json_schema || request->reply.rules.is_exact;
}

// The one place where a request's grammar is put together.
static bool build_grammar(qn_grammar *grammar, const quern_request *request, const quern_request_options *options,
                          quern_error *error) {
    const qn_tokenizer *tokenizer = request->engine->model->tokenizer;
    const qn_reply *reply = &request->reply;
    qn_rule answer = options->json_schema ? schema_rule(grammar, options->json_schema, error) : QN_RULE_NEVER;
    if (options->json_schema && answer == QN_RULE_NEVER) {
        return false;
    }

    if (reply->rules.format) {
        qn_call_demands demands = {&reply->rules, options->tool_choice, options->tool_name, answer};
        return qn_grammar_finish_with_calls(grammar, &demands, tokenizer, &reply->splitter, error);
    }
    qn_opening opening = qn_grammar_opening(grammar, tokenizer, &reply->splitter);
    return qn_grammar_finish(grammar, QN_SEQUENCE(grammar, opening.reasoning, opening.header, answer), error);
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

bool qn_constraint_prepare(quern_request *request, const quern_request_options *options, quern_error *error) {
    qn_constraint *constraint = &request->constraint;
    if (!is_constrained(request, options)) {
        return true;
    }
    constraint->grammar = qn_grammar_create(error);
    if (!constraint->grammar || !build_grammar(constraint->grammar, request, options, error)) {
        return false;
    }
    const qn_token_trie *trie = trie_of(request->engine, error);
    constraint->matcher = trie ? qn_token_matcher_create(constraint->grammar, trie, error) : NULL;
    return constraint->matcher != NULL;
}

void qn_constraint_release(qn_constraint *constraint) {
    qn_token_matcher_destroy(constraint->matcher);
    qn_grammar_destroy(constraint->grammar);
    *constraint = (qn_constraint){0};
}
