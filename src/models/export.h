// A model as a GGUF file holds it: its settings, and its tensors with their names, types and order of rows.
#ifndef QN_MODELS_EXPORT_H
#define QN_MODELS_EXPORT_H

#include "base/arena.h"
#include "format/gguf_writer.h"
#include "models/network.h"

// From `first` on, each run of a folder's rows or columns is [outer][inner][unit], and GGUF's is [inner][outer][unit].
// An `outer` of 0 changes nothing.
typedef struct qn_reordering {
    uint32_t first;
    uint32_t outer;
    uint32_t inner;
    uint32_t unit;
} qn_reordering;

typedef struct qn_export_tensor {
    qn_weight_info weight; // a vector has one value in each row, so that it can be reordered as a matrix is
    uint64_t shape[QN_MAX_DIMENSIONS];
    uint32_t dimension_count;
    qn_reordering row_order;
    qn_reordering column_order;
} qn_export_tensor;

// Zero it first, and release it after a failure too.
typedef struct qn_export {
    qn_export_tensor *tensors; // they borrow the model file
    size_t count;
    qn_quant_counts quant_counts;
    qn_config *config;
    qn_arena arena; // the list, and what its weights point to
} qn_export;

// Checks the model as a load does. A folder's settings go to `writer`; a GGUF's are the caller's to copy.
bool qn_export_init(qn_export *export, const struct qn_model_file *file, const qn_recipe *recipe,
                    qn_gguf_writer *writer, quern_error *error);
void qn_export_release(qn_export *export);

// For the network that builds it. Without a tensor, the weight is floats, which are copied.
void qn_export_add(qn_network *net, const qn_weight_info *weight, const char *stem, qn_shape shape);

size_t qn_export_scratch_bytes(const qn_export_tensor *tensor);

// As qn_weight_read, with the rows in the order of the GGUF file.
bool qn_export_read(const qn_export_tensor *tensor, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error);

#endif
