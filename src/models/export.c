// Lists a model's tensors for a GGUF file. They are noted as its graph is built, so a file gets the types that a load
// does.
#include "models/export.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "models/family.h"

enum {
    ROPE_TENSORS = 2 // at most
};

static qn_export_tensor *append(qn_export *export, const qn_weight_info *weight, qn_shape shape) {
    qn_export_tensor *added = &export->tensors[export->count++];
    *added = (qn_export_tensor){.weight = *weight, .dimension_count = qn_dimension_count(shape)};
    memcpy(added->shape, shape.sizes, sizeof added->shape);
    return added;
}

static const void *keep(qn_network *net, const void *bytes, size_t size) {
    quern_error error;
    const void *copy = qn_arena_text(&net->export->arena, bytes, size, &error);
    if (!copy) {
        qn_graph_fail(net->graph, &error);
    }
    return copy;
}

void qn_export_add(qn_network *net, const qn_weight_info *weight, const char *stem, qn_shape shape) {
    qn_export_tensor *added = append(net->export, weight, shape);
    if (weight->stack) {
        added->weight.stack = keep(net, (const void *)weight->stack, weight->stack_count * sizeof(qn_tensor *));
    } else if (!weight->tensor) {
        added->weight.constant = keep(net, weight->constant, qn_weight_bytes(weight));
    }

    const qn_config *config = net->config;
    if (!net->layer || qn_model_file_format(net->tensors.file) == QN_FORMAT_GGUF) {
        return;
    }
    if (config->rope.pairing != config->family->gguf_pairing &&
        (strcmp(stem, "attn_q") == 0 || strcmp(stem, "attn_k") == 0)) {
        added->row_order = (qn_reordering){.outer = 2, .inner = net->layer->key_size / 2, .unit = 1};
    }
    if (config->family->reorder) {
        config->family->reorder(config, stem, added);
    }
}

// RoPE's factors, and what other runtimes may have a use for.
static bool copy_passed_over(qn_export *export, const qn_tensor_set *set, quern_error *error) {
    for (const qn_tensor *tensor = set->list; tensor < set->list + set->count; tensor++) {
        if (set->uses[tensor - set->list] != QN_TENSOR_PASSED_OVER || tensor->bytes == 0) {
            continue;
        }
        uint64_t rows = tensor->bytes / qn_row_bytes(tensor->type, tensor->shape[0]);
        if (strlen(tensor->name) >= QN_NAME_SIZE || rows > UINT32_MAX || tensor->shape[0] > QN_MAX_FEED_FORWARD) {
            return qn_fail(error, QUERN_ERROR_LIMIT, "%s: tensor %s has too long a name or side",
                           qn_model_file_path(set->file), tensor->name);
        }

        qn_weight_info weight = {
            .rows = (uint32_t)rows, .columns = (uint32_t)tensor->shape[0], .type = tensor->type, .tensor = tensor};
        qn_print(weight.name, sizeof weight.name, "%s", tensor->name);
        qn_shape shape = {{0}};
        memcpy(shape.sizes, tensor->shape, tensor->dimension_count * sizeof *shape.sizes);
        shape.sizes[0] = tensor->shape[0];
        append(export, &weight, shape);
    }
    return true;
}

static void add_divisors(qn_export *export, const char *name, const float *values) {
    qn_weight_info weight = {.rows = export->config->rope.channels / 2, .columns = 1, .constant = values};
    qn_print(weight.name, sizeof weight.name, "%s", name);
    append(export, &weight, (qn_shape){{weight.rows}});
}

static void make_rope_tensors(qn_export *export) {
    qn_rope_config *rope = &export->config->rope;
    if (rope->scaling == QN_SCALING_BANDS) {
        qn_rope_fold_scaling(rope);
        add_divisors(export, "rope_freqs.weight", rope->divisors);
    } else if (rope->scaling == QN_SCALING_LONG_ROPE) {
        add_divisors(export, "rope_factors_long.weight", rope->long_divisors);
        add_divisors(export, "rope_factors_short.weight", rope->divisors);
    } else if (export->config->traits & QN_TRAIT_WINDOW_HEADS) {
        add_divisors(export, "rope_freqs.weight", rope->divisors);
    }
}

static bool list_tensors(qn_export *export, const qn_model_file *file, const qn_recipe *recipe, quern_error *error) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (!qn_model_file_tensors(file, &tensors, &count, error)) {
        return false;
    }

    // One tensor of the model may become two.
    export->tensors = qn_arena_alloc(&export->arena, 2 * count + ROPE_TENSORS, sizeof *export->tensors, error);
    qn_network net = {.options.recipe = recipe, .export = export};
    bool listed = export->tensors && qn_network_build(&net, file, export->config, error) &&
                  (qn_model_file_format(file) != QN_FORMAT_GGUF || copy_passed_over(export, &net.tensors, error));
    export->quant_counts = net.counts;
    qn_tensor_set_release(&net.tensors);
    qn_graph_destroy(net.graph);
    return listed;
}

bool qn_export_init(qn_export *export, const qn_model_file *file, const qn_recipe *recipe, qn_gguf_writer *writer,
                    quern_error *error) {
    export->config = qn_config_read(file, error);
    if (!export->config || !list_tensors(export, file, recipe, error)) {
        return false;
    }
    if (qn_model_file_format(file) == QN_FORMAT_GGUF) {
        return true;
    }

    if (!qn_config_write_gguf(export->config, writer, error)) {
        qn_error_prefix(error, "%s", qn_model_file_path(file));
        return false;
    }
    make_rope_tensors(export);
    return true;
}

void qn_export_release(qn_export *export) {
    qn_arena_release(&export->arena);
    qn_free(export->config);
    *export = (qn_export){0};
}

// Where a folder has what GGUF has at `place`.
static uint32_t source_place(const qn_reordering *order, uint32_t place) {
    if (order->outer == 0 || place < order->first) {
        return place;
    }
    uint32_t within = (place - order->first) % (order->outer * order->inner * order->unit);
    uint32_t unit = within / order->unit;
    return place - within + (unit % order->outer * order->inner + unit / order->outer) * order->unit +
           within % order->unit;
}

static qn_weight_info as_floats(const qn_weight_info *weight) {
    qn_weight_info floats = *weight;
    floats.type = QN_TYPE_F32;
    return floats;
}

size_t qn_export_scratch_bytes(const qn_export_tensor *tensor) {
    if (tensor->column_order.outer == 0) {
        return qn_weight_scratch_bytes(&tensor->weight);
    }
    qn_weight_info floats = as_floats(&tensor->weight);
    return 2 * sizeof(float) * floats.columns + qn_weight_scratch_bytes(&floats);
}

// Columns must move before they are quantized, since a block may span several units.
static bool read_row(const qn_export_tensor *tensor, uint32_t row, void *blocks, void *scratch, quern_error *error) {
    const qn_weight_info *weight = &tensor->weight;
    if (tensor->column_order.outer == 0) {
        return qn_weight_read(weight, row, 1, blocks, scratch, error);
    }

    qn_weight_info floats = as_floats(weight);
    float *stored = scratch;
    float *moved = stored + weight->columns;
    if (!qn_weight_read(&floats, row, 1, stored, moved + weight->columns, error)) {
        return false;
    }
    for (uint32_t column = 0; column < weight->columns; column++) {
        moved[column] = stored[source_place(&tensor->column_order, column)];
    }
    qn_type_info_of(weight->type)->encode(moved, blocks, weight->columns);
    return true;
}

bool qn_export_read(const qn_export_tensor *tensor, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error) {
    const qn_weight_info *weight = &tensor->weight;
    if (tensor->row_order.outer == 0 && tensor->column_order.outer == 0) {
        return qn_weight_read(weight, first_row, row_count, rows, scratch, error);
    }

    uint8_t *next = rows;
    for (uint32_t row = first_row; row < first_row + row_count; row++) {
        if (!read_row(tensor, source_place(&tensor->row_order, row), next, scratch, error)) {
            return false;
        }
        next += qn_row_bytes(weight->type, weight->columns);
    }
    return true;
}
