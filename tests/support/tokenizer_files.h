// Tokenizers for tests, from the fixtures of generate/tokenizer_fixtures.py or from JSON in the test itself.
#ifndef QN_TESTS_TOKENIZER_FILES_H
#define QN_TESTS_TOKENIZER_FILES_H

#include <json.h>

#include "support/testing.h"
#include "text/tokenizer/tokenizer.h"

// Each result is for json_object_put.
json_object *tokenizer_fixture(const char *name);         // a file of fixtures/tokenizer
json_object *tokenizer_variant_json(const char *variant); // a whole tokenizer.json
json_object *tokenizer_base_metadata(const char *base);   // the GGUF keys of "byte_level" or "sentencepiece"
json_object *json_from_quoted(const char *text);          // with ' for "

// Each gives NULL and fills `error` if the tokenizer is refused.
qn_tokenizer *tokenizer_from_path(const char *path, quern_error *error);
qn_tokenizer *tokenizer_from_json(json_object *tokenizer_json, quern_error *error);
qn_tokenizer *tokenizer_from_metadata(json_object *metadata, quern_error *error);

// These fail the test if it is refused.
qn_tokenizer *tokenizer_of_variant(const char *variant);
qn_tokens tokens_of(const qn_tokenizer *tokenizer, qn_marked_text text, qn_encode_options options);

qn_marked_text unmarked_text(const char *text);

#endif
