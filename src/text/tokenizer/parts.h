// What a tokenizer is made of, and the loaders that fill it in.
#ifndef QN_TEXT_TOKENIZER_PARTS_H
#define QN_TEXT_TOKENIZER_PARTS_H

#include "format/model_file.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/vocabulary.h"

struct qn_tokenizer {
    // From a loader, which also indexes the vocabulary and the merges, and flags the end tokens that its files name.
    qn_vocabulary vocabulary;
    qn_pipeline normalizer;
    qn_pipeline pre_tokenizer;
    qn_bpe bpe;
    int32_t roles[QN_TOKEN_ROLE_COUNT];
    bool is_null[QN_TOKEN_ROLE_COUNT]; // the tokenizer's own files deny the role, though the model's may give an id
    int32_t first_token;               // what add_bos adds, or QN_NO_TOKEN

    // Worked out from the above.
    qn_added_tokens raw_tokens;
    qn_added_tokens normalized_tokens;
    qn_tokens end_tokens;
    bool adds_leading_space;
};

// The values of tokenizer.ggml.token_type.
enum {
    QN_GGUF_TOKEN_UNDEFINED = 0,
    QN_GGUF_TOKEN_NORMAL = 1,
    QN_GGUF_TOKEN_UNKNOWN = 2,
    QN_GGUF_TOKEN_CONTROL = 3,
    QN_GGUF_TOKEN_USER_DEFINED = 4,
    QN_GGUF_TOKEN_UNUSED = 5,
    QN_GGUF_TOKEN_BYTE = 6,
};

// GGUF's keys for the token of each role, and for end tokens other than EOS.
extern const char *const qn_gguf_role_keys[QN_TOKEN_ROLE_COUNT];
extern const char *const qn_gguf_end_keys[2];

// The value of tokenizer.ggml.pre that makes the same words as this tokenizer. Fails if there is none.
const char *qn_tokenizer_preset_name(const qn_tokenizer *tokenizer, quern_error *error);

// Their errors name the file.
bool qn_tokenizer_read_gguf(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error);
bool qn_tokenizer_read_json(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error);
bool qn_tokenizer_read_whisper_bin(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error);

// Adds a tokenizer.json's normalizer, pre-tokenizer and post-processor, and checks its decoder.
bool qn_tokenizer_read_components(qn_tokenizer *tokenizer, const json_object *root, quern_error *error);

// Flags the well-known end markers, which many files do not name. One that means something else in this vocabulary
// loses its flag, unless it is `eos`.
void qn_flag_end_markers(qn_vocabulary *vocabulary, int32_t eos);

bool qn_tokens_append(qn_tokens *tokens, int32_t token, quern_error *error);

#endif
