// whisper.cpp's .bin files. They hold sizes, mel filters, the text tokens and the tensors, and take the rest for
// granted.
#ifndef QN_FORMAT_WHISPER_BIN_H
#define QN_FORMAT_WHISPER_BIN_H

#include "base/span.h"
#include "format/tensor_list.h"

#define QN_WHISPER_BIN_SIGNATURE "lmgg"

enum {
    QN_WHISPER_BIN_MAX_HEADER_BYTES = 4 << 20, // a real one has 0.6 MB
    QN_WHISPER_ENGLISH_VOCABULARY = 51864,     // of the .en models. Multilingual ones have more
};

// In the file's order.
typedef struct qn_whisper_sizes {
    uint32_t vocabulary;
    uint32_t audio_positions;
    uint32_t audio_width;
    uint32_t audio_heads;
    uint32_t audio_layers;
    uint32_t text_positions;
    uint32_t text_width;
    uint32_t text_heads;
    uint32_t text_layers;
    uint32_t mel_bins;
    uint32_t file_type; // the version of the quantized layouts times 1,000, plus the type of most matrices
} qn_whisper_sizes;

// Zero it first, and release it after a failure too.
typedef struct qn_whisper_bin {
    qn_whisper_sizes sizes;
    qn_span *tokens;      // the text itself, with no NUL after it
    uint32_t token_count; // of the text tokens, and so the id of <|endoftext|>, which the other special ones follow
    char *header;
} qn_whisper_bin;

// Fills and finishes `list`. The tensors get the names that they have in a Hugging Face folder.
bool qn_whisper_bin_read(qn_whisper_bin *bin, const char *path, qn_tensor_list *list, quern_error *error);

void qn_whisper_bin_release(qn_whisper_bin *bin);

// Appends what the model's folder has in config.json, or in generation_config.json.
bool qn_whisper_bin_print_config(const qn_whisper_bin *bin, qn_bytes *json, quern_error *error);
bool qn_whisper_bin_print_generation(const qn_whisper_bin *bin, qn_bytes *json, quern_error *error);

#endif
