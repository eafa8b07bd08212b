// A model's settings, the same whether they came from GGUF metadata or from config.json.
#ifndef QN_MODELS_CONFIG_H
#define QN_MODELS_CONFIG_H

#include "format/gguf_writer.h"
#include "format/model_file.h"
#include "models/rope.h"

struct qn_config_class;

// Several times those of any published model, and small enough that sums and products of widths fit 32 bits.
enum {
    QN_MAX_LAYERS = 1024,
    QN_MAX_HEADS = 1024,
    QN_MAX_WIDTH = 1 << 17,
    QN_MAX_FEED_FORWARD = 1 << 20,
    QN_MAX_VOCABULARY = 1 << 22,
    QN_MAX_EXPERTS = 1024,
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
    bool recurrent;  // in place of attention
} qn_layer;

typedef struct qn_experts_config {
    uint32_t count;       // 0: a dense model
    uint32_t choices;     // for each token
    uint32_t size;        // of one's hidden layer; 0: the layer's feed-forward size
    uint32_t shared_size; // of one that every token uses
    bool renormalized;    // the weights of the chosen ones add up to 1
    qn_gating gating;
} qn_experts_config;

typedef struct qn_recurrent_config {
    uint32_t taps; // of the convolution
    qn_bias taps_bias;

    // The selective scan.
    uint32_t channels;
    uint32_t states;
    uint32_t step_rank;
    bool normed; // the steps, B and C go through a norm with no weight
    float epsilon;

    qn_delta_shape delta;
} qn_recurrent_config;

typedef struct qn_config {
    const struct qn_family *family;
    unsigned traits; // its config class's. A GGUF has those of all its family's classes, less a folder's own
    bool multimodal; // the text model is one part of the checkpoint
    bool tied;       // the embedding table may serve as the output matrix

    uint32_t width;
    uint32_t vocabulary;
    uint32_t trained_context;
    float norm_epsilon;
    qn_bias attention_bias;
    qn_bias feed_forward_bias;
    qn_activation activation;
    qn_rope_config rope;
    qn_rope_config window_rope; // with QN_TRAIT_WINDOW_ROPE
    qn_experts_config experts;
    qn_recurrent_config recurrent;

    float attention_scale; // on the scores; NaN: one over the root of the layer's key size
    float embedding_scale;
    float residual_scale;
    float logit_divisor;
    float logit_cap; // 0: none

    bool keys_as_values;        // a layer without a window may lack the matrix for values
    uint32_t layer_input_width; // of an embedding that each layer has for itself; 0: none
    uint32_t shared_kv_layers;  // the last ones, which attend to the keys and values of earlier ones
    uint32_t prediction_layers; // that follow the others in a GGUF, and are not run

    // Those of a speech model.
    uint32_t mel_bins;
    uint32_t mel_frames;
    uint32_t encoder_layers; // the first ones

    uint32_t layer_count;
    qn_layer layers[QN_MAX_LAYERS];
} qn_config;

// The RoPE of a layer.
const qn_rope_config *qn_rope_of(const qn_config *config, const qn_layer *layer);

// The first layer with a window, or the first without. If there is none, the first of all.
const qn_layer *qn_first_layer(const qn_config *config, bool has_window);

// Reads and checks the settings, for qn_free. It reads no tensor, so RoPE's divisors are still 1 where GGUF has them
// as tensors.
qn_config *qn_config_read(const qn_model_file *file, quern_error *error);

// For settings that came from a folder. Fails, naming the setting, if GGUF cannot hold one.
bool qn_config_write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error);

// For qn_config_read: each fills a config that holds the neutral values.
bool qn_config_read_gguf(const qn_model_file *file, qn_config *config, quern_error *error);
bool qn_config_read_json(const qn_model_file *file, qn_config *config, quern_error *error);

// For qn_config_read_json, in this order, where the model has attention.
bool qn_config_read_json_layers(const json_object *json, const struct qn_config_class *config_class, qn_config *config,
                                quern_error *error);
bool qn_config_read_json_rope(const json_object *json, qn_config *config, quern_error *error);

// Fails, naming the key, unless `size` is from 1 to `limit`.
bool qn_check_size(const char *key, uint64_t size, uint32_t limit, quern_error *error);

// Each reads a size that must be there, and checks it so. `ending` follows the family's name.
bool qn_json_size(const json_object *json, const char *key, uint32_t limit, uint32_t *size, quern_error *error);
bool qn_gguf_size(const qn_metadata *metadata, const qn_config *config, const char *ending, uint32_t limit,
                  uint32_t *size, quern_error *error);

// The GGUF key of a setting of the config's family.
typedef struct qn_key {
    char text[128];
} qn_key;

qn_key qn_key_of(const qn_config *config, const char *ending);

// Fails with QUERN_ERROR_UNSUPPORTED.
bool qn_gguf_cannot_hold(const char *setting, quern_error *error);

// Copies one setting into every layer. `field` is an offset in qn_layer.
bool qn_set_layer_sizes(qn_config *config, size_t field, const char *key, const uint32_t *sizes, uint32_t limit,
                        quern_error *error);

#endif
