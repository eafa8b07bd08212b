// What a model family tells the shared code, and the registry of families.
#ifndef QN_MODELS_FAMILY_H
#define QN_MODELS_FAMILY_H

#include "models/config.h"
#include "models/export.h"
#include "models/network.h"

// What transformers assumes for a key that config.json lacks. A key that is there and null gets no default.
typedef struct qn_default {
    const char *key;
    double value;
} qn_default;

// How config.json says which layers have a window, where it has no `layer_types`.
typedef enum qn_window_rule {
    QN_WINDOW_NEVER,
    QN_WINDOW_EVERY_LAYER, // unless `sliding_window` is null
    QN_WINDOW_SWITCHED,    // only with `use_sliding_window`, and if dense, from layer `max_window_layers` on
    QN_WINDOW_PERIODIC,    // all but the last of each period
} qn_window_rule;

// What the shared readers accept of a config class. Without the trait, a setting that asks for it is refused.
enum {
    QN_TRAIT_EXPERTS = 1 << 0,
    QN_TRAIT_INTERLEAVED_EXPERTS = 1 << 1, // a folder alternates gate and up rows, and has them transposed or in MXFP4
    QN_TRAIT_NO_ATTENTION = 1 << 2,        // every layer is recurrent
    QN_TRAIT_HYBRID = 1 << 3,              // all but the last layer of each period are
    QN_TRAIT_GELU = 1 << 4,                // in place of SiLU
    QN_TRAIT_LOGIT_CAP = 1 << 5,
    QN_TRAIT_NORMS_FROM_ONE = 1 << 6,  // a folder's norms scale by 1 + weight
    QN_TRAIT_WINDOW_ROPE = 1 << 7,     // layers with a window have a RoPE of their own
    QN_TRAIT_WINDOW_HEADS = 1 << 8,    // and a size and number of heads
    QN_TRAIT_PARTIAL_ROPE = 1 << 9,    // config.json may turn only a part of each head
    QN_TRAIT_SECTIONED_ROPE = 1 << 10, // its sections are for images, and text turns them all alike
    QN_TRAIT_SPEECH = 1 << 11,         // the family reads all its settings itself, and has no GGUF form
};

// One of transformers' config classes.
typedef struct qn_config_class {
    const char *model_type;
    const qn_default *defaults; // ends with a NULL key
    qn_window_rule window;
    unsigned traits;
    const char *other_defaults; // of any type, as a JSON object; or NULL
} qn_config_class;

enum {
    QN_MAX_CONFIG_CLASSES = 3
};

typedef struct qn_family {
    const char *name; // GGUF's general.architecture
    qn_config_class classes[QN_MAX_CONFIG_CLASSES];
    qn_rope_pairing gguf_pairing; // adjacent where llama.cpp's converter permutes the rows of Q and K
    bool exact_yarn_ramp;         // in a GGUF, which has no key for that
    uint32_t period;              // the usual one, where the layers are of two kinds

    const char *unquantized; // the stem of a matrix that keeps its type under every recipe, or NULL

    // Hugging Face's names for tensors, where they are not the usual ones. NULL, or ends with a NULL name.
    const qn_tensor_alias *aliases;

    // Each reads the family's own settings, after the common ones. They may be NULL.
    bool (*read_json)(const json_object *json, qn_config *config, quern_error *error);
    bool (*read_gguf)(const qn_metadata *metadata, qn_config *config, quern_error *error);

    // Writes what read_gguf reads, or fails if GGUF cannot hold it. It may be NULL.
    bool (*write_gguf)(const qn_config *config, qn_gguf_writer *writer, quern_error *error);

    // Says how GGUF orders a layer's tensor, if not as a folder does. It may be NULL.
    void (*reorder)(const qn_config *config, const char *stem, qn_export_tensor *tensor);

    // From the step's tokens to its logits.
    qn_value (*build)(qn_network *net);
} qn_family;

// An unknown name is an error that lists the known ones.
const qn_family *qn_family_named(const char *name, quern_error *error);
const qn_family *qn_family_of_model_type(const char *model_type, const qn_config_class **config_class,
                                         quern_error *error);

#endif
