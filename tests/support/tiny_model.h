// Tiny models with seeded random F32 weights, a byte-level tokenizer and a ChatML template, written as a test needs
// them. From a shell: build/tests/write_tiny_model VARIANT PATH, where a PATH that ends in .gguf asks for a GGUF file.
//
// Each variant has a recipe in fixtures/models. These two suit tests of the layers above:
//   "llama"    awkward sizes, which no quantized type fits
//   "aligned"  a llama whose widths are multiples of 32, so that it can be quantized
// Both have two layers and a trained context of TINY_CONTEXT. No BOS token is added, and TINY_IM_END ends a reply.
#ifndef QN_TESTS_TINY_MODEL_H
#define QN_TESTS_TINY_MODEL_H

#include <json.h>

#include "support/testing.h"

enum {
    // Ids 0 to 255 are the bytes of that value.
    TINY_FIRST_MERGED = 256, // "he", then "the"
    TINY_END_OF_TEXT = 258,  // <|endoftext|>
    TINY_IM_START = 259,     // <|im_start|>
    TINY_IM_END = 260,       // <|im_end|>
    TINY_VOCABULARY = 261,
    TINY_CONTEXT = 1024,
};

typedef enum tiny_format {
    TINY_FOLDER,
    TINY_GGUF,
} tiny_format;

// Writes a variant at `path`, making the folder if it is one. A failure fails the test.
void tiny_model_write(const char *variant, tiny_format format, const char *path);

// The same, at a new path in the scratch folder.
void tiny_model_path(char path[TEST_PATH_SIZE], const char *variant, tiny_format format);

// A variant's recipe, for json_object_put; or "common", which holds what they share. To make an unusual model, change
// its "config", "metadata" or "tensors" and write that.
json_object *tiny_model_recipe(const char *variant);
void tiny_model_write_recipe(json_object *recipe, tiny_format format, const char *path);

#endif
