// Declares a model's vectors as weights of its graph. Those that an op needs in another form than the file's are read
// and changed here, so that no device knows of it.
#include <math.h>

#include "base/alloc.h"
#include "models/export.h"
#include "models/family.h"

// What llama.cpp's converter does to a folder's values.
typedef enum conversion {
    KEEP,
    ADD_ONE,
    NEGATE_EXPONENTIAL,
} conversion;

// A tensor that GGUF holds as `rows` rows of `columns`.
typedef struct vector {
    qn_tensor_name name;
    uint32_t rows;
    uint32_t columns;
    conversion conversion;
    bool by_columns;    // the op wants it transposed
    const char *source; // if not NULL, the stem of a tensor that has these values at every other place, from `first`
    uint32_t first;
} vector;

static bool decode(const qn_tensor *tensor, float *values, uint64_t count, quern_error *error) {
    const qn_type_info *type = qn_type_info_of(tensor->type);
    if (!type->decode) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "tensor %s is %s, which holds no numbers", tensor->name, type->name);
    }
    void *blocks = qn_alloc(tensor->bytes, 1, error);
    bool read = blocks && qn_tensor_read(tensor, 0, tensor->bytes, blocks, error);
    if (read) {
        type->decode(blocks, values, count);
    }
    qn_free(blocks);
    return read;
}

static float converted(float value, conversion kind) {
    if (kind == NEGATE_EXPONENTIAL) {
        return -expf(value);
    }
    return kind == ADD_ONE ? value + 1 : value;
}

static qn_shape shape_of(const vector *wanted, uint32_t spread) {
    return wanted->columns == 1 ? (qn_shape){{(uint64_t)wanted->rows * spread}}
                                : (qn_shape){{(uint64_t)wanted->columns * spread, wanted->rows}};
}

// The values as GGUF holds them, with as much room again after them, for qn_free. NULL after an error.
static float *read_values(qn_network *net, const vector *wanted) {
    uint32_t spread = wanted->source ? 2 : 1;
    qn_tensor_name stored = wanted->name;
    stored.stem = wanted->source ? wanted->source : stored.stem;
    const qn_tensor *tensor = qn_take_tensor(net, stored, shape_of(wanted, spread));
    if (!tensor) {
        return NULL;
    }

    quern_error error;
    uint64_t count = (uint64_t)wanted->rows * wanted->columns;
    float *values = qn_alloc(2 * count, sizeof *values, &error);
    if (!values || !decode(tensor, values, count * spread, &error)) {
        qn_graph_fail(net->graph, &error);
        qn_free(values);
        return NULL;
    }
    for (uint64_t index = 0; index < count; index++) {
        values[index] = converted(values[index * spread + wanted->first], wanted->conversion);
    }

    if (net->export) {
        qn_weight_info weight = {.rows = wanted->rows, .columns = wanted->columns, .constant = values};
        qn_tensor_name_print(wanted->name, weight.name, sizeof weight.name);
        qn_export_add(net, &weight, wanted->name.stem, shape_of(wanted, 1));
    }
    return values;
}

static qn_value declare(qn_network *net, vector wanted) {
    size_t count = (size_t)wanted.rows * wanted.columns;
    qn_weight_info weight = {.columns = count > UINT32_MAX ? UINT32_MAX : (uint32_t)count};
    qn_tensor_name_print(wanted.name, weight.name, sizeof weight.name);
    if (wanted.conversion == KEEP && !wanted.by_columns && !wanted.source && !net->export) {
        weight.tensor = qn_take_tensor(net, wanted.name, shape_of(&wanted, 1));
        return weight.tensor ? qn_declare_weight(net->graph, &weight) : QN_NO_VALUE;
    }

    float *values = read_values(net, &wanted);
    if (!values) {
        return QN_NO_VALUE;
    }
    for (size_t index = 0; wanted.by_columns && index < count; index++) {
        values[count + index % wanted.columns * wanted.rows + index / wanted.columns] = values[index];
    }
    weight.constant = wanted.by_columns ? values + count : values;
    qn_value value = qn_declare_weight(net->graph, &weight);
    qn_free(values);
    return value;
}

qn_value qn_vector_weight(qn_network *net, const char *stem, const char *kind, uint32_t size) {
    return declare(net, (vector){.name = qn_name_in(net, stem, kind), .rows = size, .columns = 1});
}

qn_value qn_norm_weight(qn_network *net, const char *stem, uint32_t size) {
    conversion kind = net->config->traits & QN_TRAIT_NORMS_FROM_ONE ? ADD_ONE : KEEP;
    return declare(net,
                   (vector){.name = qn_name_in(net, stem, "weight"), .rows = size, .columns = 1, .conversion = kind});
}

qn_value qn_ones(qn_network *net, uint32_t size) {
    quern_error error;
    float *values = qn_alloc(size, sizeof *values, &error);
    if (!values) {
        qn_graph_fail(net->graph, &error);
        return QN_NO_VALUE;
    }
    for (uint32_t index = 0; index < size; index++) {
        values[index] = 1;
    }
    qn_value ones = qn_constant_vector(net->graph, "ones", values, size);
    qn_free(values);
    return ones;
}

qn_value qn_bias_weight(qn_network *net, const char *stem, uint32_t size, qn_bias rule) {
    return qn_has_bias(net, stem, rule) ? qn_vector_weight(net, stem, "bias", size) : QN_NO_VALUE;
}

float qn_scalar_weight(qn_network *net, const char *stem) {
    float *values = read_values(net, &(vector){.name = qn_name_in(net, stem, "weight"), .rows = 1, .columns = 1});
    float scalar = values ? values[0] : 1;
    qn_free(values);
    return scalar;
}

qn_value qn_taps_weight(qn_network *net, const char *stem, uint32_t channels) {
    return declare(net, (vector){.name = qn_name_in(net, stem, "weight"),
                                 .rows = channels,
                                 .columns = net->config->recurrent.taps,
                                 .by_columns = true});
}

qn_value qn_decay_weight(qn_network *net, const char *stem, uint32_t channels, uint32_t states) {
    bool is_gguf = qn_model_file_format(net->tensors.file) == QN_FORMAT_GGUF;
    return declare(net, (vector){.name = qn_name_in(net, stem, NULL),
                                 .rows = channels,
                                 .columns = states,
                                 .conversion = is_gguf ? KEEP : NEGATE_EXPONENTIAL,
                                 .by_columns = true});
}

qn_value qn_expert_biases(qn_network *net, const char *stem, uint32_t size, const char *source, uint32_t first) {
    return declare(net, (vector){.name = qn_name_in(net, stem, "bias"),
                                 .rows = net->config->experts.count,
                                 .columns = size,
                                 .source = source,
                                 .first = first});
}
