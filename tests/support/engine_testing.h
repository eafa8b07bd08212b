// Shorthand for tests that drive an engine. Any failure fails the test.
#ifndef QN_TESTS_ENGINE_TESTING_H
#define QN_TESTS_ENGINE_TESTING_H

#include "engine/setup/setup.h"
#include "support/tiny_model.h"

// A cmocka group's setup: each test's state is then the "aligned" tiny model.
int open_aligned_model(void **state);

// The teardown of any group whose state is a model.
int close_group_model(void **state);

// For groups that run on each kind of state other than plain KV pages. Moves to the next tiny model, which
// open_variant_model then opens, and is false after the last.
bool next_variant(void);
int open_variant_model(void **state);

quern_model *open_model(const char *path);

// One thread, and otherwise the defaults.
quern_engine_options engine_options(void);
quern_engine *create_engine(const quern_model *model, const quern_engine_options *options);

// Memory that just fails to give an engine all of `capacity`.
uint64_t memory_short_of(const quern_model *model, const quern_engine_options *options, qn_capacity capacity);

// An engine whose memory holds just `pages` KV pages. The options name a context. If the model has no such pages,
// memory is instead just short of a third checkpoint, and no request can then be preempted.
quern_engine *create_cramped_engine(const quern_model *model, const quern_engine_options *options, uint32_t pages);

bool has_kv_pages(const quern_engine *engine);
quern_engine_stats stats_of(quern_engine *engine);

// Seeded, and never ending by itself.
quern_request_options token_request(const int32_t *tokens, size_t count, int32_t max_tokens);

quern_request *submit(quern_engine *engine, const quern_request_options *options);
void run_until_idle(quern_engine *engine);
quern_result result_of(quern_request *request);

// Submits, runs and releases. The result has no text.
quern_result run_request(quern_engine *engine, const quern_request_options *options);

// Appends to a conversation, which owns the message that is returned.
json_object *append_message(json_object *messages, const char *role, const char *content);

// Below `limit`.
uint32_t next_random(uint64_t *seed, uint32_t limit);

// Tokens of text, the same for the same seed.
void random_tokens(int32_t *tokens, size_t count, uint64_t seed);

// The logits that a request was shown, for positions `first` to `end` - 1.
typedef struct logit_record {
    uint32_t first;
    uint32_t end;
    float rows[TINY_CONTEXT][TINY_VOCABULARY]; // by position
} logit_record;

// Empties `record`, and has the request fill it.
void record_logits(quern_request_options *options, logit_record *record);

// `record` is not empty, and has the same bits as `reference` wherever it has any.
void assert_same_logits(const logit_record *record, const logit_record *reference);

#endif
