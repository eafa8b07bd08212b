// A tensor in a model file, whatever the file's format.
#ifndef QN_FORMAT_TENSOR_H
#define QN_FORMAT_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "quant/types.h"

enum {
    QN_MAX_DIMENSIONS = 4
};

// Owned by the model file that lists it.
typedef struct qn_tensor {
    const char *name;
    qn_type type;
    uint32_t dimension_count;
    uint64_t shape[QN_MAX_DIMENSIONS]; // innermost first, so shape[0] is the length of a row; the rest are 1

    const struct qn_file *file;
    uint64_t offset; // of its first byte in the file, with no promise of alignment
    uint64_t bytes;
} qn_tensor;

// Reads `size` bytes from `offset` within the tensor. Any number of threads may read at once.
bool qn_tensor_read(const qn_tensor *tensor, uint64_t offset, size_t size, void *destination, quern_error *error);

#endif
