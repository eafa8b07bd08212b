// A weight of the graph: what it is, where its values come from, and the type that it runs in.
#ifndef QN_GRAPH_WEIGHT_H
#define QN_GRAPH_WEIGHT_H

#include "format/tensor.h"

enum {
    QN_NAME_SIZE = 64
};

typedef struct qn_weight_info {
    char name[QN_NAME_SIZE]; // for dumps and errors
    uint32_t rows;           // a matrix's outputs; 1 for a vector
    uint32_t columns;        // a matrix's inputs; a vector's length
    bool is_matrix;          // devices may pack a matrix; a vector is always plain F32
    qn_type type;            // in memory. Where the source's differs, rows are converted as they are read

    // Either rows of a source, from `first_row` on, which is how Q, K and V share one...
    const qn_tensor *tensor;
    uint32_t first_row;
    uint32_t run; // if not 0, it takes only this many of every `period` rows
    uint32_t period;

    // At most one of these is set, where the source is more than the rows of `tensor`.
    const qn_tensor *const *stack; // tensors of one type and shape, one below the other, of which `tensor` is the first
    uint32_t stack_count;
    const qn_tensor *scales;  // MXFP4 as safetensors has it: these exponents, and pairs of neighbours in `tensor`
    uint32_t transposed_rows; // `tensor` is matrices of this many rows, each stored by columns

    // ...or rows of `type`, in the file layout, that the graph owns.
    const void *constant;
    uint32_t constant_rows; // if not 0, there are only this many, and they repeat
} qn_weight_info;

// The type of the source's rows.
qn_type qn_weight_source_type(const qn_weight_info *weight);

// Each tensor of the source in turn, and then NULL.
const qn_tensor *qn_weight_tensor(const qn_weight_info *weight, uint32_t index);

// Whether the source has all of the weight's rows.
bool qn_weight_fits_source(const qn_weight_info *weight);

// Whether the weight can be used straight from its file, and if so where in the file it starts.
bool qn_weight_file_offset(const qn_weight_info *weight, uint64_t *offset);

// The size of all its rows in the file layout.
uint64_t qn_weight_bytes(const qn_weight_info *weight);

// Reading fewer rows than this at a time is slow.
uint32_t qn_weight_rows_at_once(const qn_weight_info *weight);

// The scratch that qn_weight_read needs.
size_t qn_weight_scratch_bytes(const qn_weight_info *weight);

// Reads rows as `weight->type`, in the file layout. Any number of threads may read at once, each with its own scratch.
bool qn_weight_read(const qn_weight_info *weight, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error);

#endif
