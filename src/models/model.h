// From a model file to its graph. Other layers include only this header of the folder, and export.h.
#ifndef QN_MODELS_MODEL_H
#define QN_MODELS_MODEL_H

#include "graph/builder.h"
#include "quant/recipe.h"

struct qn_model_file;

// Where layers differ, these are the sizes of the first with attention. They are 0 if there is none.
typedef struct qn_model_summary {
    const char *family; // GGUF's name for it; a static string
    uint32_t layers;
    uint32_t recurrent_layers;
    uint32_t window_layers;
    uint32_t window;
    uint32_t experts;
    uint32_t chosen_experts; // by each token
    uint32_t width;
    uint32_t feed_forward;
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t head_size;
    uint32_t vocabulary; // the width of the logits, which may pass the tokenizer's count
    uint32_t trained_context;

    // Only a speech model has these. Its graph's input is one window's features, [mel frames, mel bins], which
    // qn_runner_initialize turns into the block that its sequences read.
    uint32_t mel_bins;
    uint32_t mel_frames;
    uint32_t encoder_layers; // among `layers`

    // The most to use when the user names no context. It is below the trained one where a longer context would change
    // the results of short prompts too, as LongRoPE's does.
    uint32_t default_context;
} qn_model_summary;

// Reads and checks the settings alone, so the weights need not be there. An unknown family, or a setting that Quern
// does not implement, is QUERN_ERROR_UNSUPPORTED. Errors here and below start with the file's path.
bool qn_model_summarize(const struct qn_model_file *file, qn_model_summary *summary, quern_error *error);

typedef struct qn_model_options {
    uint32_t context;        // the most positions that a sequence will have; 0: the default context
    const qn_recipe *recipe; // to quantize by; NULL keeps each type
    qn_kv_type key_type;     // in the KV cache
    qn_kv_type value_type;

    // A speech model's graph gets a readout: the cross-attention weights of its alignment heads, by layer and head,
    // [tokens, heads * mel frames / 2].
    bool alignment;
} qn_model_options;

// What the recipe did with each matrix.
typedef struct qn_quant_counts {
    uint32_t quantized;
    uint32_t already_small; // kept, since its own type is no larger
    uint32_t unaligned;     // kept, since its rows are no whole number of blocks
} qn_quant_counts;

// Returns the finished graph, which borrows `file`. It checks every tensor's name and shape. It reads no matrix, except
// to see whether a tied checkpoint's two copies of one agree. `counts` may be NULL.
qn_graph *qn_model_build(const struct qn_model_file *file, const qn_model_options *options, qn_quant_counts *counts,
                         quern_error *error);

#endif
