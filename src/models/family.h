// What a model family tells the shared code, and the registry of families.
#ifndef QN_MODELS_FAMILY_H
#define QN_MODELS_FAMILY_H

#include "models/config.h"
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
    QN_WINDOW_SWITCHED,    // only with `use_sliding_window`, and from layer `max_window_layers` on
} qn_window_rule;

// One of transformers' config classes.
typedef struct qn_config_class {
    const char *model_type;
    const qn_default *defaults; // ends with a NULL key
    qn_window_rule window;
} qn_config_class;

enum {
    QN_MAX_CONFIG_CLASSES = 3
};

typedef struct qn_family {
    const char *name; // GGUF's general.architecture
    qn_config_class classes[QN_MAX_CONFIG_CLASSES];
    qn_rope_pairing gguf_pairing; // adjacent where llama.cpp's converter permutes the rows of Q and K
    bool partial_rotary;          // config.json may turn only a part of each head

    // Hugging Face's names for tensors of a layer, where they are not the usual ones. NULL, or ends with a NULL name.
    const qn_tensor_alias *aliases;

    // Each reads the family's own settings, after the common ones. They may be NULL.
    bool (*read_json)(const json_object *json, qn_config *config, quern_error *error);
    bool (*read_gguf)(const qn_metadata *metadata, qn_config *config, quern_error *error);

    // Writes what read_gguf reads. It may be NULL.
    void (*write_gguf)(const qn_config *config, qn_gguf_writer *writer);

    // From the step's tokens to its logits.
    qn_value (*build)(qn_network *net);
} qn_family;

// An unknown name is an error that lists the known ones.
const qn_family *qn_family_named(const char *name, quern_error *error);
const qn_family *qn_family_of_model_type(const char *model_type, const qn_config_class **config_class,
                                         quern_error *error);

#endif
