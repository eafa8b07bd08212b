// The library's scenarios. They use quern.h alone, and nothing else that may fail.
#include "faults/work.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "support/transcript_record.h"

enum {
    ABOUT_MODEL,
    TOKENS,
    FIRST_REPLY,
    SECOND_REPLY,
    FILE_WRITTEN,
};

static const char earlier_file[] = "what was there";

static const char *text_of(const work *self, const char *key) {
    return json_object_get_string(qn_json_member(self->settings, key));
}

static uint32_t number_of(const work *self, const char *key) {
    return (uint32_t)json_object_get_int(qn_json_member(self->settings, key));
}

static QN_PRINTF(2, 3) void note(char *result, const char *format, ...) {
    size_t used = strlen(result);
    va_list arguments;
    va_start(arguments, format);
    assert_true(used + qn_vprint(result + used, WORK_RESULT_SIZE - used, format, arguments) < WORK_RESULT_SIZE);
    va_end(arguments);
}

static uint64_t add_to_hash(uint64_t hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at++) {
        hash = (hash ^ ((const unsigned char *)data)[at]) * 0x100000001b3;
    }
    return hash;
}

void work_note_bytes(char *result, const void *data, size_t size) {
    note(result, "%zu bytes %016llx\n", size, (unsigned long long)add_to_hash(1, data, size));
}

// ---- Models ---------------------------------------------------------------------------------------------------------

static bool open_only(work *self, quern_error *error) {
    return quern_model_open(text_of(self, "model"), &self->model, error) == QUERN_OK;
}

static bool check_only(work *self, quern_error *error) {
    bool is_supported = quern_model_check(text_of(self, "model"), NULL, error) == QUERN_OK;
    note(self->results[ABOUT_MODEL], "%s", is_supported ? "supported" : "");
    return is_supported;
}

static void describe_model(work *self) {
    quern_model_info info;
    quern_sampling sampling;
    quern_model_get_info(self->model, &info, sizeof info);
    quern_model_get_sampling(self->model, &sampling, sizeof sampling);
    note(self->results[ABOUT_MODEL], "%s %llu %u %u %d %d %d %d %g %d", info.family,
         (unsigned long long)info.parameters, info.context, info.vocabulary_size, info.bos_token, info.eos_token,
         info.adds_bos, info.has_chat_template, sampling.temperature, sampling.top_k);
}

static bool tokenize(work *self, quern_error *error) {
    const char *text = text_of(self, "text");
    int32_t *tokens = NULL;
    size_t count = 0;
    char *spelled = NULL;
    bool is_well =
        quern_tokenize(self->model, text, strlen(text), 0, &tokens, &count, error) == QUERN_OK &&
        quern_detokenize(self->model, tokens, count, QUERN_DETOKENIZE_SPECIAL, &spelled, NULL, error) == QUERN_OK;
    if (is_well) {
        work_note_bytes(self->results[TOKENS], tokens, count * sizeof *tokens);
        note(self->results[TOKENS], "%s", spelled);
    }
    quern_free(tokens);
    quern_free(spelled);
    return is_well;
}

static bool render(work *self, quern_error *error) {
    char *text = NULL;
    size_t size = 0;
    if (quern_render_template(NULL, text_of(self, "chat_template"), text_of(self, "variables"), &text, &size, error)) {
        return false;
    }
    work_note_bytes(self->results[TOKENS], text, size);
    quern_free(text);
    return true;
}

// ---- Engines --------------------------------------------------------------------------------------------------------

static void empty_folder(const work *self) {
    char pattern[TEST_PATH_SIZE];
    glob_t found = {0};
    qn_print(pattern, sizeof pattern, "%s/*", text_of(self, "folder"));
    (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        assert_int_equal(unlink(found.gl_pathv[i]), 0);
    }
    globfree(&found);
}

static bool open_models(work *self, quern_error *error) {
    if (number_of(self, "empties_folder")) {
        empty_folder(self);
    }
    const char *draft = text_of(self, "draft_model");
    return open_only(self, error) && (!draft || quern_model_open(draft, &self->draft, error) == QUERN_OK);
}

static bool create(work *self, quern_error *error) {
    quern_engine_options options = engine_options();
    options.devices = "cpu";
    options.threads += number_of(self, "more_threads");
    options.context = number_of(self, "context");
    options.parallel = 2;
    options.ubatch = 32;
    options.quant = text_of(self, "quant");
    options.chat_template = text_of(self, "chat_template");
    options.model_cache = text_of(self, "folder");
    options.profile = number_of(self, "profile");
    options.draft_model = self->draft;

    quern_engine_destroy(self->engine);
    self->engine = NULL;
    return quern_engine_create(self->model, &options, &self->engine, error) == QUERN_OK;
}

static bool open_and_create(work *self, quern_error *error) {
    return open_models(self, error) && create(self, error);
}

// ---- Generating -----------------------------------------------------------------------------------------------------

static void hash_logits(void *hash, uint32_t position, const float *logits, uint32_t count) {
    (void)position;
    *(uint64_t *)hash = add_to_hash(*(uint64_t *)hash, logits, count * sizeof *logits);
}

static bool note_reply(quern_request *request, uint64_t logits, char *note_to, quern_error *error) {
    quern_result result;
    if (!request || quern_request_get_result(request, &result, sizeof result, error) != QUERN_OK) {
        return false;
    }
    note(note_to, "finish %d, %u + %u tokens, logits %016llx\n", result.finish, result.prompt_tokens,
         result.generated_tokens, (unsigned long long)logits);
    work_note_bytes(note_to, result.reasoning, result.reasoning_size);
    work_note_bytes(note_to, result.text, result.text_size);

    quern_tool_call call;
    for (size_t i = 0; quern_request_get_tool_call(request, i, &call, sizeof call); i++) {
        note(note_to, "call %s %.*s %d\n", call.name, (int)call.arguments_size, call.arguments, call.is_complete);
    }
    return true;
}

static quern_request_options request_of(const work *self, const quern_sampling *sampling) {
    static const char *const stop_strings[] = {"a text that never comes"};
    static const quern_logit_bias bias = {'e', 1};
    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.messages_json = text_of(self, "messages");
    options.user_message = options.messages_json ? NULL : "the";
    options.tools_json = text_of(self, "tools");
    options.parse_tool_calls = options.tools_json != NULL;
    options.tool_choice = (quern_tool_choice)number_of(self, "tool_choice");
    options.template_kwargs_json = "{\"enable_thinking\": false}";
    options.json_schema = text_of(self, "json_schema");
    options.max_tokens = (int32_t)number_of(self, "max_tokens");
    options.sampling = sampling;
    options.logit_biases = &bias;
    options.logit_bias_count = 1;
    options.stop_strings = stop_strings;
    options.stop_string_count = 1;
    return options;
}

// Two requests run together. One's failure must leave the other's reply right, or give it an error too.
static bool generate(work *self, quern_error *error) {
    quern_sampling sampling;
    quern_model_get_sampling(self->model, &sampling, sizeof sampling);
    sampling.seed = 1;
    sampling.repeat_penalty = 1.01F;
    quern_request_options options[2] = {request_of(self, &sampling), token_request(NULL, 0, 2)};
    options[1].raw_prompt = "he";

    uint64_t logits[2] = {0};
    quern_request *requests[2] = {NULL};
    for (size_t i = 0; i < 2; i++) {
        options[i].on_logits = hash_logits;
        options[i].user_data = &logits[i];
        (void)quern_engine_submit(self->engine, &options[i], &requests[i], error);
    }
    run_until_idle(self->engine);

    bool is_well = true;
    for (size_t i = 0; i < 2; i++) {
        is_well &= note_reply(requests[i], logits[i], self->results[FIRST_REPLY + i], error);
        quern_request_release(requests[i]);
    }
    assert_int_equal(stats_of(self->engine).running_requests + stats_of(self->engine).waiting_requests, 0);
    return is_well;
}

// ---- Transcribing ---------------------------------------------------------------------------------------------------

static bool transcribe(work *self, quern_error *error) {
    static float samples[QUERN_SAMPLE_RATE];
    static transcript_record record;
    uint64_t seed = 1;
    for (size_t at = 0; at < QUERN_SAMPLE_RATE; at++) {
        samples[at] = at < QUERN_SAMPLE_RATE / 2 ? ((float)next_random(&seed, 2001) - 1000) / 2000 : 0;
    }

    quern_transcription_options options = plain_transcription();
    options.beam_size = 2;
    options.word_timestamps = true;
    options.prompt = "the";
    options.no_vad = number_of(self, "no_vad");
    options.no_fallback = !options.no_vad;
    memset(&record, 0, sizeof record);
    if (record_transcript(self->engine, options, samples, QUERN_SAMPLE_RATE, 9000, &record, error) != QUERN_OK) {
        return false;
    }
    assert_true(record.words > 0);
    work_note_bytes(self->results[FIRST_REPLY], record.text, record.size);
    return true;
}

static bool use(work *self, quern_error *error) {
    quern_model_info info;
    quern_model_get_info(self->model, &info, sizeof info);
    bool is_well = info.is_speech ? transcribe(self, error) : generate(self, error);
    assert_true(!info.is_speech || stats_of(self->engine).state_bytes == 0);
    return is_well;
}

// A part of a model that could not be read is reported when it is needed.
static bool use_all_of_model(work *self, quern_error *error) {
    if (!tokenize(self, error) || (!number_of(self, "has_no_weights") && !(create(self, error) && use(self, error)))) {
        return false;
    }
    describe_model(self);
    return true;
}

// ---- Quantizing -----------------------------------------------------------------------------------------------------

static bool open_and_write_earlier_file(work *self, quern_error *error) {
    test_write_file(text_of(self, "output"), earlier_file, sizeof earlier_file);
    return open_only(self, error);
}

static bool quantize(work *self, quern_error *error) {
    quern_quantize_options options;
    quern_quantize_options_init(&options, sizeof options);
    options.threads = 1 + number_of(self, "more_threads");
    return quern_model_quantize(self->model, text_of(self, "output"), text_of(self, "quant"), &options, error) ==
           QUERN_OK;
}

static bool read_output(work *self, quern_error *error) {
    qn_bytes file = {0};
    assert_succeeded(qn_file_read_whole(text_of(self, "output"), 1 << 30, &file, error), error);
    work_note_bytes(self->results[FILE_WRITTEN], file.data, file.size);
    qn_bytes_release(&file);
    return true;
}

static bool holds_earlier_file(const char *path) {
    qn_bytes file = {0};
    bool is_same = qn_file_read_whole(path, sizeof earlier_file, &file, NULL) && strcmp(file.data, earlier_file) == 0;
    qn_bytes_release(&file);
    return is_same;
}

const char *work_litter(const work *self, bool has_failed) {
    if (!text_of(self, "folder")) {
        return NULL;
    }
    if (has_failed && text_of(self, "output") && !holds_earlier_file(text_of(self, "output"))) {
        return "the earlier file is lost";
    }

    char pattern[TEST_PATH_SIZE];
    glob_t found = {0};
    qn_print(pattern, sizeof pattern, "%s/*.partial", text_of(self, "folder"));
    bool is_clean = glob(pattern, 0, NULL, &found) == GLOB_NOMATCH;
    globfree(&found);
    return is_clean ? NULL : "a temporary file is left";
}

void work_end(work *self) {
    quern_engine_destroy(self->engine);
    quern_model_close(self->draft);
    quern_model_close(self->model);
    *self = (work){.settings = self->settings};
}

const scenario library_scenarios[] = {
    {"open", NULL, open_only, use_all_of_model, false},
    {"check", NULL, check_only, NULL, false},
    {"tokenize", open_only, tokenize, NULL, true},
    {"render", NULL, render, NULL, false},
    {"create", open_models, create, use, false},
    {"load", open_models, create, NULL, false},
    {"create-twice", open_models, create, use, true},
    {"use", open_and_create, use, NULL, true},
    {"quantize", open_and_write_earlier_file, quantize, read_output, false},
    {NULL, NULL, NULL, NULL, false},
};
