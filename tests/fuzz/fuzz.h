// What the fuzz targets share. A target checks with cmocka's assertions, which abort here.
#ifndef QN_TESTS_FUZZ_H
#define QN_TESTS_FUZZ_H

#include "base/bytes.h"
#include "base/checked.h"
#include "base/json.h"
#include "support/engine_testing.h"

// Changes an input in place, and returns its new size, which is at most `room`.
typedef size_t fuzz_mutator(uint8_t *data, size_t size, size_t room, uint64_t *seed);

typedef struct fuzz_target {
    const char *name;
    void (*prepare)(void); // once: adds the seeds, and makes what every run needs
    void (*run)(const char *data, size_t size);
    fuzz_mutator *mutate; // NULL: libFuzzer's own alone
    uint32_t brief_runs;  // in CI, those of the seeds included
} fuzz_target;

extern const fuzz_target fuzz_gguf, fuzz_gguf_keys, fuzz_safetensors, fuzz_whisper, fuzz_tokenizer, fuzz_text,
    fuzz_jinja, fuzz_schema, fuzz_conversation, fuzz_calls, fuzz_remote;

// ---- main.c ---------------------------------------------------------------------------------------------------------

void fuzz_add_seed(const void *data, size_t size);
void fuzz_add_json_seed(json_object *document); // takes it over
const qn_bytes *fuzz_random_seed(uint64_t *seed);

// Calls `visit` with the content of each public test file in a folder whose name has this ending, in order.
void fuzz_visit_data(const char *folder, const char *ending, void (*visit)(const qn_bytes *content));

void assert_utf8(const char *text, size_t size);

// Returns `succeeded`. A failure must have a status, and a message of valid text.
bool is_done(bool succeeded, const quern_error *error);

// An input as a JSON object, or NULL.
json_object *fuzz_parse(const char *data, size_t size);

// A member as text, which is JSON unless it is a string. NULL if it is absent.
const char *fuzz_text_of(const json_object *document, const char *key);

// ---- mutators.c -----------------------------------------------------------------------------------------------------

// Each takes parts from the seeds.
fuzz_mutator fuzz_mutate_json;    // a member or an item
fuzz_mutator fuzz_mutate_words;   // a few words
fuzz_mutator fuzz_mutate_numbers; // a 32-bit number, in one place or in all that have it

// A size or a count at the edge of something.
uint32_t fuzz_odd_number(uint64_t *seed);

void fuzz_replace_numbers(json_object *json, int64_t from, int64_t to);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

// ---- documents.c ----------------------------------------------------------------------------------------------------

// A model as one JSON object, so that a change to it leaves a file that gets past the checks of its layout.
//     "gguf"       the keys of a GGUF file. Without it, the model is a folder
//     "tensors"    as a safetensors header, whose offsets are worked out where it has none
//     a file name  that file of the folder
// With `has_tokenizer`, the tiny models' is there unless the document has its own. The path lasts until the next call.
const char *fuzz_write_document(const json_object *document, bool has_tokenizer);

// "tensors" for a model's files.
json_object *fuzz_list_tensors(const char *path);

// Makes a file `size` bytes long with small random weights, unless that would be many.
void fuzz_append_weights(const char *path, uint64_t size);

// ---- models.c -------------------------------------------------------------------------------------------------------

// The tiny Whisper, with less of everything that takes time.
json_object *fuzz_speech_document(void);

// Generates or transcribes a little. Returns whether that worked.
bool fuzz_use_engine(const quern_model *model, quern_engine *engine);

// Encodes `text` and decodes it again. Returns the result for quern_free, or NULL if it was refused.
char *fuzz_round_trip(const quern_model *model, const char *text, size_t size, uint32_t flags, size_t *result_size);

#endif
