// A model's settings, the same whether they came from GGUF metadata or from config.json.
#ifndef QN_MODELS_CONFIG_H
#define QN_MODELS_CONFIG_H

#include "format/gguf_writer.h"
#include "format/model_file.h"
#include "models/rope.h"

// Several times those of any published model, and small enough that sums and products of widths fit 32 bits.
enum {
    QN_MAX_LAYERS = 1024,
    QN_MAX_HEADS = 1024,
    QN_MAX_WIDTH = 1 << 17,
    QN_MAX_FEED_FORWARD = 1 << 20,
    QN_MAX_VOCABULARY = 1 << 22,
};

typedef enum qn_bias {
    QN_BIAS_NONE,
    QN_BIAS_REQUIRED,
    QN_BIAS_IF_PRESENT, // GGUF has no setting for biases
} qn_bias;

typedef struct qn_layer {
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t feed_forward;
    uint32_t window; // 0: none
} qn_layer;

typedef struct qn_config {
    const struct qn_family *family;
    bool multimodal; // the text model is one part of the checkpoint
    bool tied;       // the embedding table may serve as the output matrix

    uint32_t width;
    uint32_t vocabulary;
    uint32_t trained_context;
    float norm_epsilon;
    qn_bias attention_bias;
    qn_bias feed_forward_bias;
    qn_rope_config rope;

    float attention_scale; // on the scores; NaN: one over the root of the layer's key size
    float embedding_scale;
    float residual_scale;
    float logit_divisor;

    uint32_t layer_count;
    qn_layer layers[QN_MAX_LAYERS];
} qn_config;

// Reads and checks the settings, for qn_free. It reads no tensor, so RoPE's divisors are still 1 where GGUF has them
// as tensors.
qn_config *qn_config_read(const qn_model_file *file, quern_error *error);

// For settings that came from a folder. Fails, naming the setting, if GGUF cannot hold one.
bool qn_config_write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error);

// For qn_config_read: each fills a config that holds the neutral values.
bool qn_config_read_gguf(const qn_model_file *file, qn_config *config, quern_error *error);
bool qn_config_read_json(const qn_model_file *file, qn_config *config, quern_error *error);

// For qn_config_read_json, once the sizes are read.
bool qn_config_read_json_rope(const json_object *json, qn_config *config, quern_error *error);

// Fails, naming the key, unless `size` is from 1 to `limit`.
bool qn_check_size(const char *key, uint64_t size, uint32_t limit, quern_error *error);

// Copies one setting into every layer. `field` is an offset in qn_layer.
bool qn_set_layer_sizes(qn_config *config, size_t field, const char *key, const uint32_t *sizes, uint32_t limit,
                        quern_error *error);

#endif
