// The targets for tools: the conversations that clients send, and the calls that models write. No model is run.
#include <string.h>

#include "base/hash.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "fuzz/fuzz.h"
#include "support/grammar_testing.h"
#include "support/tool_testing.h"

#define TOOLS                                                                                                          \
    "[{'type': 'function', 'function': {'name': 'write', 'description': 'A', 'strict': false, 'parameters': {"         \
    "'type': 'object', 'properties': {'text': {'type': 'string'}, 'size': {'type': ['integer', 'null']}, "             \
    "'list': {'type': 'array', 'items': {'$ref': '#/$defs/a'}}}, 'required': ['size'], '$defs': {'a': {}}}}}, "        \
    "{'type': 'function', 'function': {'name': 'clock.now-1', 'description': 'B'}}]"

#define MESSAGES                                                                                                       \
    "[{'role': 'developer', 'content': [{'type': 'text', 'text': 'Be brief'}]}, {'role': 'user', 'content': 'Go'}, "   \
    "{'role': 'assistant', 'content': null, 'reasoning_content': 'Hm', 'tool_calls': [{'id': 'a', 'type': "            \
    "'function', 'function': {'name': 'write', 'arguments': '{\\\"size\\\": 1}'}}]}, "                                 \
    "{'role': 'tool', 'tool_call_id': 'a', 'content': 'Done'}]"

enum {
    MOST_FAMILIES = 32,
    MOST_WALKED_TOKENS = 160,
};

static tool_bench benches[MOST_FAMILIES];
static size_t family_count;

static void open_benches(void) {
    for (; family_at(family_count); family_count++) {
        assert_true(family_count < MOST_FAMILIES);
        benches[family_count] = open_bench(family_at(family_count));
    }
}

static void check_calls(const quern_tool_call *calls, uint32_t count) {
    for (const quern_tool_call *call = calls; call < calls + count; call++) {
        assert_in_range(strlen(call->name), 1, QN_LONGEST_TOOL_NAME);
        assert_utf8(call->name, strlen(call->name));
        assert_utf8(call->arguments, call->arguments_size);

        quern_error error;
        json_object *value = NULL;
        if (call->is_complete && !(value = qn_json_parse_object(call->arguments, call->arguments_size, 0, &error)) &&
            error.status == QUERN_ERROR_FORMAT) {
            fail_msg("%s: %s", error.message, call->arguments);
        }
        json_object_put(value);
    }
}

// What has been shown must stay as it was.
static void assert_grows(qn_bytes *shown, const char *text, size_t size) {
    assert_true(size >= shown->size && (shown->size == 0 || memcmp(text, shown->data, shown->size) == 0));
    assert_utf8(text + shown->size, size - shown->size);
    assert_true(qn_bytes_append(shown, text + shown->size, size - shown->size, NULL));
}

// Reads tokens as the reply of a request like `model`. The caller releases it.
static qn_reply read_reply(const qn_reply *model, const qn_tokens *tokens, quern_finish ending) {
    qn_reply reply = {.decoder = model->decoder, .splitter = model->splitter, .rules = model->rules};
    assert_true(qn_reply_reserve(&reply, (uint32_t)tokens->count, NULL));

    qn_bytes shown[3] = {{0}};
    uint32_t count = 0;
    quern_finish finish = QUERN_FINISH_NONE;
    for (size_t at = 0; at <= tokens->count; at++) {
        if (at == tokens->count) {
            qn_reply_finish(&reply, finish ? finish : ending);
        } else if (!finish) {
            finish = qn_reply_add(&reply, tokens->ids[at]);
        }
        const quern_tool_call *calls = qn_reply_calls(&reply, &count);
        assert_grows(&shown[0], reply.text, reply.settled);
        assert_grows(&shown[1], qn_reply_reasoning(&reply), reply.reasoning_settled);
        assert_grows(&shown[2], count > 0 ? calls->arguments : "", count > 0 ? calls->arguments_size : 0);
    }

    const quern_tool_call *calls = qn_reply_calls(&reply, &count);
    if (calls) {
        check_calls(calls, count);
    }
    for (size_t index = 0; index < QN_COUNT(shown); index++) {
        qn_bytes_release(&shown[index]);
    }
    return reply;
}

// ---- Conversations --------------------------------------------------------------------------------------------------

static void prepare_conversations(void) {
    open_benches();
    for (size_t index = 0; index < family_count; index++) {
        json_object *request = json_tokener_parse(json("{'messages': " MESSAGES ", 'tools': " TOOLS
                                                       ", 'variables': {'enable_thinking': false}, 'single': false}"));
        json_object_object_add(request, "family", json_object_new_int((int)index));
        json_object_object_add(request, "choice", json_object_new_int(index % 4 == 0 ? 0 : QUERN_TOOL_CHOICE_REQUIRED));
        fuzz_add_json_seed(request);
    }
}

// The scanner must find a whole call in any reply that the grammar of a required one allows.
static void walk_reply(const quern_request *request, uint64_t seed, bool requires_call) {
    qn_tokens tokens = {0};
    bool has_ended = grammar_walk_tokens(request->constraint.shared->grammar, request->engine->token_trie, &seed,
                                         MOST_WALKED_TOKENS, &tokens);
    qn_reply reply = read_reply(&request->reply, &tokens, has_ended ? QUERN_FINISH_END : QUERN_FINISH_LENGTH);
    uint32_t count = 0;
    const quern_tool_call *calls = qn_reply_calls(&reply, &count);
    if (has_ended && requires_call && (count == 0 || !calls[0].is_complete)) {
        fail_msg("no call was found in: %s", reply.answer);
    }
    qn_reply_release(&reply);
    qn_tokens_release(&tokens);
}

static void run_conversation(const char *data, size_t size) {
    json_object *document = fuzz_parse(data, size);
    quern_engine *engine = benches[json_object_get_uint64(qn_json_member(document, "family")) % family_count].engine;
    quern_request_options options = tool_request(fuzz_text_of(document, "tools"));
    options.max_tokens = 1;
    options.messages_json = fuzz_text_of(document, "messages");
    options.template_kwargs_json = fuzz_text_of(document, "variables");
    options.single_tool_call = json_object_get_boolean(qn_json_member(document, "single"));
    options.tool_choice = json_object_get_uint64(qn_json_member(document, "choice")) % 3;

    quern_error error = {0};
    quern_request *request = NULL;
    if (is_done(quern_engine_submit(engine, &options, &request, &error) == QUERN_OK, &error) &&
        request->constraint.matcher) {
        walk_reply(request, qn_hash(data, size, 0), options.tool_choice == QUERN_TOOL_CHOICE_REQUIRED);
    }
    quern_request_release(request);
    json_object_put(document);
}

const fuzz_target fuzz_conversation = {"conversation", prepare_conversations, run_conversation, fuzz_mutate_json, 45};

// ---- Calls ----------------------------------------------------------------------------------------------------------

// An input is a byte that chooses one of these, a byte of flags, and then tokens: in these vocabularies a byte stands
// for itself or for a marker.
static quern_request *requests[MOST_FAMILIES];

static void add_reply(size_t family, const char *text) {
    int32_t *tokens = NULL;
    size_t count = 0;
    const quern_model *model = benches[family].model;
    assert_int_equal(quern_tokenize(model, text, strlen(text), 0, &tokens, &count, NULL), QUERN_OK);

    qn_bytes seed = {0};
    assert_true(qn_bytes_append(&seed, (const char[]){(char)family, 0}, 2, NULL));
    for (size_t at = 0; at < count && !qn_tokenizer_is_end(model->tokenizer, tokens[at]); at++) {
        qn_span piece = qn_tokenizer_text(model->tokenizer, tokens[at]);
        piece = tokens[at] < TINY_FIRST_MERGED ? (qn_span){(const char *)&tokens[at], 1} : piece;
        assert_true(qn_bytes_append(&seed, piece.bytes, piece.size, NULL));
    }
    fuzz_add_seed(seed.data, seed.size);
    qn_bytes_release(&seed);
    quern_free(tokens);
}

static void prepare_calls(void) {
    open_benches();
    for (size_t index = 0; index < family_count; index++) {
        quern_request_options options = tool_request(json(TOOLS));
        requests[index] = submit(benches[index].engine, &options);
        add_reply(index, json("<think>\nHm</think>So <tool_call>{'name': 'write', 'arguments': '{}'}</tool_call>"));
        if (family_at(index)->writes_calls) {
            char *text = write_reply(&benches[index], family_at(index), TOOLS,
                                     "{'text': 'a \\'é\\'\\n', 'size': -7, 'list': [{'b': [1.5e-07, true, null]}]}");
            add_reply(index, text);
            quern_free(text);
        }
    }
}

// All that a scanner makes of the answer, whole or a character at a time.
static qn_bytes scan(const qn_reply *reply, bool is_whole) {
    qn_bytes outcome = {0};
    qn_call_scanner *scanner = qn_call_scanner_create(&reply->rules, reply->answer, reply->answer_size + 1, NULL);
    for (size_t end = is_whole ? reply->answer_size : 0; end <= reply->answer_size; end++) {
        bool is_last = end == reply->answer_size;
        while (is_last || (reply->answer[end] & 0xc0) != 0x80) {
            qn_span run = qn_call_scanner_next(scanner, end, is_last);
            assert_true(qn_bytes_append(&outcome, run.bytes, run.size, NULL));
            if (run.size == 0) {
                break;
            }
        }
    }

    uint32_t count = 0;
    const quern_tool_call *calls = qn_call_scanner_calls(scanner, &count);
    for (const quern_tool_call *call = calls; call < calls + count; call++) {
        assert_true(qn_bytes_print(&outcome, NULL, "\n%d %s ", call->is_complete, call->name) &&
                    qn_bytes_append(&outcome, call->arguments, call->arguments_size, NULL));
    }
    qn_call_scanner_destroy(scanner);
    return outcome;
}

static void run_calls(const char *data, size_t size) {
    int32_t ids[4096];
    if (size < 2 || size > QN_COUNT(ids)) {
        return;
    }
    qn_reply model = requests[(uint8_t)data[0] % family_count]->reply;
    model.rules.is_exact = data[1] & 1;
    model.rules.most_calls = data[1] & 2 ? 1 : model.rules.most_calls;
    for (size_t at = 2; at < size; at++) {
        ids[at - 2] = (uint8_t)data[at];
    }

    qn_reply reply =
        read_reply(&model, &(qn_tokens){ids, size - 2, 0}, data[1] & 4 ? QUERN_FINISH_LENGTH : QUERN_FINISH_END);
    qn_bytes whole = scan(&reply, true);
    qn_bytes split = scan(&reply, false);
    if (!whole.data || !split.data || whole.size != split.size || memcmp(whole.data, split.data, whole.size) != 0) {
        fail_msg("%s\nwhole: %s\nsplit: %s", reply.answer, whole.data, split.data);
    }
    qn_bytes_release(&whole);
    qn_bytes_release(&split);
    qn_reply_release(&reply);
}

const fuzz_target fuzz_calls = {"calls", prepare_calls, run_calls, fuzz_mutate_words, 600};
