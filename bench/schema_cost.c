// schema_cost MODEL: what a schema adds to the sampling of one token, with the vocabulary of MODEL and made-up logits.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "engine/model.h"

enum {
    TOKENS = 200,
    NOISE_SHIFTS = 4096, // each token reads the same noise from another place
};

static const char records_schema[] =
    "{\"type\":\"array\",\"items\":{\"type\":\"object\",\"required\":[\"name\",\"age\",\"role\",\"notes\"],"
    "\"properties\":{\"name\":{\"type\":\"string\"},\"age\":{\"type\":\"integer\",\"minimum\":0},"
    "\"role\":{\"enum\":[\"admin\",\"guest\"]},\"notes\":{\"type\":\"string\",\"maxLength\":65536}}}}";
#define RECORD                                                                                                         \
    "{\"name\": \"Ada Lovelace\", \"age\": 36, \"role\": \"admin\", \"notes\": \"Wrote the first program for a "       \
    "machine that was never built.\"},\n  "
static const char records[] = "[\n  " RECORD RECORD RECORD RECORD RECORD RECORD RECORD RECORD;

static bool would_end_string(qn_span text) {
    return strpbrk(text.bytes, "\"\n") != NULL;
}

static bool is_not_ascii(qn_span text) {
    return (uint8_t)text.bytes[0] >= 0x80 || (text.size > 1 && (uint8_t)text.bytes[1] >= 0x80);
}

typedef struct scenario {
    const char *name;
    const char *schema;
    const char *script;                // the text that the model wants, or NULL...
    bool (*is_favoured)(qn_span text); // ...if it wants any of these tokens more than all the others
} scenario;

static const scenario scenarios[] = {
    {"records, as the schema asks", records_schema, records, NULL},
    {"a long string that the model tries to end", "{\"type\":\"string\",\"minLength\":60000}", NULL, would_end_string},
    {"a pattern of a-z, and a model that wants other scripts",
     "{\"type\":\"string\",\"minLength\":60000,\"pattern\":\"^[a-z ]+$\"}", NULL, is_not_ascii},
};

typedef struct rig {
    const qn_token_trie *trie;
    qn_sampler *sampler;
    float *noise;  // [vocabulary + NOISE_SHIFTS]
    float *favour; // [vocabulary]
    float *logits; // [vocabulary]
    quern_error error;
} rig;

static void check(bool succeeded, const rig *r) {
    if (!succeeded) {
        fprintf(stderr, "schema_cost: %s\n", r->error.message);
        exit(1);
    }
}

// Nanoseconds of this thread's own, so that other programs count for little.
static uint64_t thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void fill_logits(rig *r, const qn_tokens *script, uint32_t position) {
    for (uint32_t token = 0; token < r->trie->vocabulary; token++) {
        r->logits[token] = r->noise[token + position * 17 % NOISE_SHIFTS] + r->favour[token];
    }
    if (position < script->count) {
        r->logits[script->ids[position]] = 30;
    }
}

// Microseconds for each token, less those of sampling it with no schema.
static double measure(rig *r, const qn_grammar *grammar, const qn_tokens *script, quern_sampling sampling) {
    const qn_sample_rules rules = {.sampling = sampling};
    qn_token_matcher *matcher = qn_token_matcher_create(grammar, r->trie, &r->error);
    check(matcher != NULL, r);

    double added = 0;
    for (uint32_t position = 0; position < TOKENS; position++) {
        fill_logits(r, script, position);
        uint64_t start = thread_time();
        qn_sample(r->sampler, &rules, NULL, position, r->logits);
        uint64_t middle = thread_time();
        int32_t token = qn_sample_allowed(r->sampler, &rules, matcher, NULL, position, r->logits);
        check(token >= 0 && qn_token_matcher_take(matcher, token) && !qn_token_matcher_must_end(matcher), r);
        added += (double)(thread_time() - middle) - (double)(middle - start);
    }
    qn_token_matcher_destroy(matcher);
    return added / TOKENS / 1000;
}

static void run_scenario(rig *r, const scenario *s) {
    const qn_tokenizer *tokenizer = r->trie->tokenizer;
    qn_tokens script = {0};
    qn_marked_text text = {.text = s->script ? s->script : "", .size = s->script ? strlen(s->script) : 0};
    json_object *schema = qn_json_parse_object(s->schema, strlen(s->schema), 0, &r->error);
    qn_grammar *grammar = qn_grammar_create(&r->error);
    check(schema && grammar && qn_grammar_finish(grammar, qn_grammar_json(grammar, schema, NULL), &r->error) &&
              qn_tokenizer_encode(tokenizer, text, (qn_encode_options){0}, &script, &r->error),
          r);
    for (uint32_t token = 0; token < r->trie->vocabulary; token++) {
        r->favour[token] = s->is_favoured && s->is_favoured(qn_tokenizer_text(tokenizer, (int32_t)token)) ? 30 : 0;
    }

    quern_sampling usual;
    quern_sampling_init(&usual, sizeof usual);
    usual.seed = 1;
    quern_sampling greedy = usual;
    greedy.temperature = 0;
    quern_sampling unlimited = usual;
    unlimited.top_k = 0;
    printf("| %s | %.0f | %.0f | %.0f |\n", s->name, measure(r, grammar, &script, greedy),
           measure(r, grammar, &script, usual), measure(r, grammar, &script, unlimited));

    qn_tokens_release(&script);
    qn_grammar_destroy(grammar);
    json_object_put(schema);
}

int main(int count, char **arguments) {
    rig r = {.error.message = "give a model or a tokenizer.json"};
    quern_model *model = NULL;
    check(count == 2 && quern_model_open(arguments[1], &model, &r.error) == QUERN_OK, &r);
    strcpy(r.error.message, "a reply ended early");

    uint32_t vocabulary = qn_model_vocabulary(model);
    uint64_t start = thread_time();
    qn_token_trie *trie = qn_token_trie_create(model->tokenizer, vocabulary, &r.error);
    printf("%u tokens, sorted in %.0f ms\n\n", vocabulary, (double)(thread_time() - start) / 1e6);
    r.trie = trie;
    r.sampler = qn_sampler_create(vocabulary, &r.error);
    r.noise = qn_alloc(3 * (size_t)vocabulary + NOISE_SHIFTS, sizeof(float), &r.error);
    check(trie && r.sampler && r.noise, &r);
    r.favour = r.noise + vocabulary + NOISE_SHIFTS;
    r.logits = r.favour + vocabulary;
    for (size_t at = 0; at < vocabulary + NOISE_SHIFTS; at++) {
        r.noise[at] = (float)(4 * (drand48() + drand48() + drand48() + drand48() - 2));
    }

    printf("| microseconds added to a token | greedy | top-k 40 | no top-k |\n|---|--:|--:|--:|\n");
    for (size_t at = 0; at < QN_COUNT(scenarios); at++) {
        run_scenario(&r, &scenarios[at]);
    }
    qn_free(r.noise);
    qn_sampler_destroy(r.sampler);
    qn_token_trie_destroy(trie);
    quern_model_close(model);
    return 0;
}
