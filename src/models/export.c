// Lists a model's tensors for a GGUF file. They are the weights of its graph, so a file gets the types that a load
// does.
#include "models/export.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "graph/graph.h"
#include "models/family.h"

static const char *const rope_names[] = {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"};

static void add_divisors(qn_export *export, const char *name, const qn_tensor *tensor, const float *values) {
    qn_weight_info *weight = &export->tensors[export->count++].weight;
    *weight = (qn_weight_info){.rows = export->config->rope.channels / 2,
                               .columns = 1,
                               .type = QN_TYPE_F32,
                               .tensor = tensor,
                               .constant = values};
    qn_print(weight->name, sizeof weight->name, "%s", name);
}

// Building the graph has checked that each of these that is there is in use, and its shape.
static void copy_rope_tensors(qn_export *export, const qn_model_file *file) {
    for (size_t index = 0; index < QN_COUNT(rope_names); index++) {
        const qn_tensor *tensor = qn_model_file_find_tensor(file, rope_names[index]);
        if (tensor) {
            add_divisors(export, rope_names[index], tensor, NULL);
        }
    }
}

static void make_rope_tensors(qn_export *export) {
    qn_rope_config *rope = &export->config->rope;
    if (rope->scaling == QN_SCALING_BANDS) {
        qn_rope_fold_scaling(rope);
        add_divisors(export, rope_names[0], NULL, rope->divisors);
    } else if (rope->scaling == QN_SCALING_LONG_ROPE) {
        add_divisors(export, rope_names[1], NULL, rope->long_divisors);
        add_divisors(export, rope_names[2], NULL, rope->divisors);
    }
}

// The graph has a weight for each part of a stacked tensor, named NAME[PART]. The first stands for them all.
static void add_weight(qn_export *export, const qn_weight_info *weight, bool interleaves) {
    qn_export_tensor *added = &export->tensors[export->count++];
    added->weight = *weight;
    added->weight.name[strcspn(weight->name, "[")] = '\0';
    added->weight.rows = weight->is_matrix ? (uint32_t)weight->tensor->shape[1] : weight->columns;
    added->weight.columns = weight->is_matrix ? weight->columns : 1;

    // A quantized vector can be read only as one row. Only a GGUF has such, and its rows keep their order.
    if (!weight->is_matrix && qn_type_info_of(weight->tensor->type)->block_size > 1) {
        added->weight = *weight;
    }
    if (interleaves && (strstr(weight->name, ".attn_q.") || strstr(weight->name, ".attn_k."))) {
        added->paired_rows = export->config->layers[0].key_size;
    }
}

static bool list_tensors(qn_export *export, const qn_model_file *file, const qn_graph *graph, quern_error *error) {
    export->tensors = qn_alloc(graph->value_count + QN_COUNT(rope_names), sizeof *export->tensors, error);
    if (!export->tensors) {
        return false;
    }

    const qn_config *config = export->config;
    for (size_t index = 0; index < graph->value_count; index++) {
        const qn_weight_info *weight = graph->values[index].weight;
        if (graph->values[index].kind == QN_VALUE_WEIGHT && weight->tensor && weight->first_row == 0) {
            add_weight(export, weight, config->rope.pairing != config->family->gguf_pairing);
        }
    }

    // The embedding table comes first. A tied checkpoint may hold it under the name of the output matrix.
    qn_print(export->tensors[0].weight.name, QN_NAME_SIZE, "token_embd.weight");

    if (qn_model_file_format(file) == QN_FORMAT_GGUF) {
        copy_rope_tensors(export, file);
    } else {
        make_rope_tensors(export);
    }
    return true;
}

bool qn_export_init(qn_export *export, const qn_model_file *file, const qn_recipe *recipe, qn_gguf_writer *writer,
                    quern_error *error) {
    qn_graph *graph = qn_model_build(file, &(qn_model_options){.recipe = recipe}, &export->quant_counts, error);
    export->config = graph ? qn_config_read(file, error) : NULL;
    if (!export->config) {
        qn_graph_destroy(graph);
        return false;
    }

    bool listed = qn_model_file_format(file) == QN_FORMAT_GGUF || qn_config_write_gguf(export->config, writer, error);
    if (!listed) {
        qn_error_prefix(error, "%s", qn_model_file_path(file));
    }
    listed = listed && list_tensors(export, file, graph, error);
    qn_graph_destroy(graph);
    return listed;
}

void qn_export_release(qn_export *export) {
    qn_free(export->tensors);
    qn_free(export->config);
    *export = (qn_export){0};
}

bool qn_export_read(const qn_export_tensor *tensor, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error) {
    const qn_weight_info *weight = &tensor->weight;
    uint32_t run = tensor->paired_rows;
    if (run == 0) {
        return qn_weight_read(weight, first_row, row_count, rows, scratch, error);
    }

    uint8_t *next = rows;
    for (uint32_t row = first_row; row < first_row + row_count; row++) {
        uint32_t within = row % run;
        if (!qn_weight_read(weight, row - within + within % 2 * (run / 2) + within / 2, 1, next, scratch, error)) {
            return false;
        }
        next += qn_row_bytes(weight->type, weight->columns);
    }
    return true;
}
