// Finds a model's tensors by their GGUF names in either format, checks their shapes, and notes which were used.
#ifndef QN_MODELS_TENSORS_H
#define QN_MODELS_TENSORS_H

#include "models/config.h"

// A tensor's two names, without the prefix of the model or the layer. Both lack ".weight" and ".bias", or else both are
// whole. A name may have several rows, for checkpoints that differ.
typedef struct qn_tensor_alias {
    const char *name; // GGUF's
    const char *hugging_face;
} qn_tensor_alias;

#define QN_NO_LAYER UINT32_MAX

typedef struct qn_tensor_name {
    uint32_t layer;   // or QN_NO_LAYER
    const char *stem; // such as "attn_q"
    const char *kind; // such as "weight" or "bias"; or NULL
    uint32_t expert;  // takes the place of a # in the name
} qn_tensor_name;

// Innermost first, as in qn_tensor. The dimensions that are left out are 0.
typedef struct qn_shape {
    uint64_t sizes[QN_MAX_DIMENSIONS];
} qn_shape;

uint32_t qn_dimension_count(qn_shape shape);

typedef enum qn_tensor_use {
    QN_TENSOR_UNUSED,
    QN_TENSOR_TAKEN,
    QN_TENSOR_PASSED_OVER, // known, and no weight of the graph
} qn_tensor_use;

typedef struct qn_tensor_set {
    const qn_model_file *file;
    const qn_config *config;
    const struct qn_checkpoint_layout *layout; // NULL for GGUF
    const qn_tensor *list;
    size_t count;
    qn_tensor_use *uses; // [count]
} qn_tensor_set;

// Fails if any tensor that may be needed has a type that Quern cannot run. Release the set even then.
bool qn_tensor_set_init(qn_tensor_set *set, const qn_model_file *file, const qn_config *config, quern_error *error);
void qn_tensor_set_release(qn_tensor_set *set);

// Writes the name as GGUF spells it.
void qn_tensor_name_print(qn_tensor_name name, char *text, size_t size);

bool qn_tensor_set_has(const qn_tensor_set *set, qn_tensor_name name);

// The tensor, which must be there with this shape. Dimensions of 1 do not count.
const qn_tensor *qn_tensor_set_take(qn_tensor_set *set, qn_tensor_name name, qn_shape shape, quern_error *error);

// The tensor need not be there.
void qn_tensor_set_pass_over(qn_tensor_set *set, qn_tensor_name name);

// Fails, naming them, if there are tensors that were not taken and are not known to be harmless.
bool qn_tensor_set_check_all_used(const qn_tensor_set *set, quern_error *error);

#endif
