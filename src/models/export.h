// A model as a GGUF file holds it: its settings, and its tensors with their names, types and order of rows.
#ifndef QN_MODELS_EXPORT_H
#define QN_MODELS_EXPORT_H

#include "format/gguf_writer.h"
#include "models/model.h"

typedef struct qn_export_tensor {
    qn_weight_info weight; // a vector has one value in each row, so that it can be reordered as a matrix is
    uint32_t paired_rows;  // if not 0, the two halves of every run of this many rows are to be interleaved
} qn_export_tensor;

// Zero it first, and release it after a failure too.
typedef struct qn_export {
    qn_export_tensor *tensors; // they borrow the model file
    size_t count;
    qn_quant_counts quant_counts;
    struct qn_config *config;
} qn_export;

// Checks the model as a load does. A folder's settings go to `writer`; a GGUF's are the caller's to copy.
bool qn_export_init(qn_export *export, const struct qn_model_file *file, const qn_recipe *recipe,
                    qn_gguf_writer *writer, quern_error *error);
void qn_export_release(qn_export *export);

// As qn_weight_read, with the rows in the order of the GGUF file.
bool qn_export_read(const qn_export_tensor *tensor, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error);

#endif
