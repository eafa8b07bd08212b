// `quern inspect`: what a model's files hold. It shows what it can of a model that Quern cannot run.
#include <string.h>

#include "commands.h"
#include "downloads.h"
#include "engine/model.h"
#include "output.h"
#include "table.h"
#include "json/tree.h"

enum {
    LABEL_WIDTH = 16,
};

static void show(const char *label, const char *format, ...) APP_PRINTF(2, 3);

static void show(const char *label, const char *format, ...) {
    char value[QN_HUB_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);

    cli_write_cell(label, LABEL_WIDTH);
    cli_write_cell(value, 0);
    putchar('\n');
}

static void show_failure(const char *label, const char *verdict, const quern_error *failure) {
    show(label, "%s: %.*s", verdict, (int)strcspn(failure->message, "\n"), failure->message);
}

// ---- The summary ----------------------------------------------------------------------------------------------------

// `model` is NULL if its tokenizer is unusable.
static void show_verdict(const qn_model_file *file, const quern_model *model) {
    quern_error failure;
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (qn_model_file_tensors(file, &tensors, &count, NULL) && count == 0) {
        show("runs", "no: it has no weights");
        return;
    }

    qn_graph *graph = qn_model_build(file, &(qn_model_options){0}, NULL, &failure);
    if (!graph || (model && !qn_model_check_weights(model, &failure))) {
        show_failure("runs", "no", &failure);
    } else if (model && model->summary.mel_bins > 0) {
        show("runs", "yes, with `quern transcribe`");
    } else if (model && model->summary_error.status != QUERN_OK) {
        show_failure("runs", "no", &model->summary_error);
    } else {
        show("runs", "%s", model ? "yes" : "no: its vocabulary is unusable");
    }
    qn_graph_destroy(graph);
}

static void show_network(const qn_model_file *file, const quern_model *model) {
    quern_error failure;
    qn_model_summary summary;
    if (!qn_model_summarize(file, &summary, &failure)) {
        show_failure("runs", "no", &failure);
        return;
    }
    show("family", "%s", summary.family);
    show("layers", "%u", summary.layers);
    if (summary.heads == 0) {
        show("width", "%u", summary.width);
    } else {
        show("width", "%u, feed-forward %u", summary.width, summary.feed_forward);
        show("attention", "%u heads of %u, %u for keys and values", summary.heads, summary.head_size, summary.kv_heads);
    }
    if (summary.encoder_layers > 0) {
        show("encoder", "%u layers, over %u frames of %u mel bins", summary.encoder_layers, summary.mel_frames,
             summary.mel_bins);
    }
    if (summary.window_layers > 0) {
        show("window", "%u positions, in %u layers", summary.window, summary.window_layers);
    }
    if (summary.recurrent_layers > 0) {
        show("recurrent", "%u layers", summary.recurrent_layers);
    }
    if (summary.experts > 0) {
        show("experts", "%u, of which a token uses %u", summary.experts, summary.chosen_experts);
    }
    show("context", "%u", summary.trained_context);
    show_verdict(file, model);
}

static void show_token(const quern_model *model, const char *label, int32_t token) {
    if (token >= 0) {
        show(label, "%d %s", (int)token, qn_tokenizer_text(model->tokenizer, token).bytes);
    }
}

static void show_text(const quern_model *model) {
    quern_model_info info;
    quern_model_get_info(model, &info, sizeof info);
    show("vocabulary", "%u", info.vocabulary_size);
    show_token(model, info.adds_bos ? "BOS, added" : "BOS, not added", info.bos_token);
    show_token(model, "EOS", info.eos_token);
    if (model->summary.mel_bins > 0) {
        return;
    }

    if (model->chat_error.status != QUERN_OK) {
        show_failure("chat template", "unusable", &model->chat_error);
    } else {
        show("chat template", "%s", info.has_chat_template ? "yes" : "none");
    }

    quern_sampling sampling;
    quern_model_get_sampling(model, &sampling, sizeof sampling);
    show("sampling", "--temp %g --top-k %d --top-p %g --min-p %g --repeat-penalty %g", (double)sampling.temperature,
         (int)sampling.top_k, (double)sampling.top_p, (double)sampling.min_p, (double)sampling.repeat_penalty);
}

static void show_summary(const qn_model_file *file) {
    quern_error failure;
    quern_model *model = NULL;
    quern_status status = quern_model_open(qn_model_file_path(file), &model, &failure);
    if (qn_model_file_format(file) != QN_FORMAT_TOKENIZER) {
        show_network(file, model);
    }
    if (status == QUERN_OK) {
        show_text(model);
    } else {
        show_failure("vocabulary", "unusable", &failure);
    }
    quern_model_close(model);
}

// ---- Tensors --------------------------------------------------------------------------------------------------------

typedef struct tensor_totals {
    uint64_t count;
    uint64_t values;
    uint64_t bytes;
} tensor_totals;

// QN_TYPE_LIMIT takes in every type.
static tensor_totals add_up(const qn_tensor *tensors, size_t count, unsigned type) {
    tensor_totals totals = {0};
    for (const qn_tensor *tensor = tensors; count > 0; tensor++, count--) {
        if (type == QN_TYPE_LIMIT || (unsigned)tensor->type == type) {
            totals.count++;
            totals.values += tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
            totals.bytes += tensor->bytes;
        }
    }
    return totals;
}

static const char *type_name(unsigned type) {
    const qn_type_info *info = qn_type_info_of(type);
    return info ? info->name : "unknown";
}

static bool show_types(const qn_tensor *tensors, size_t count, quern_error *error) {
    cli_table table = {.alignments = "lrrr"};
    CLI_TABLE_ROW(&table, "TYPE", "TENSORS", "PARAMETERS", "SIZE");
    for (unsigned type = 0; type <= QN_TYPE_LIMIT; type++) {
        tensor_totals totals = add_up(tensors, count, type);
        if (totals.count > 0) {
            CLI_TABLE_ROW(&table, type == QN_TYPE_LIMIT ? "all" : type_name(type), cli_grouped(totals.count).text,
                          cli_grouped(totals.values).text, cli_byte_size(totals.bytes).text);
        }
    }
    putchar('\n');
    return cli_table_finish(&table, error);
}

static bool show_tensors(const qn_tensor *tensors, size_t count, quern_error *error) {
    cli_table table = {.alignments = "lllr"};
    CLI_TABLE_ROW(&table, "TENSOR", "TYPE", "SHAPE", "SIZE");
    for (size_t i = 0; i < count; i++) {
        // Outermost first, as PyTorch and NumPy write shapes.
        char shape[QN_MAX_DIMENSIONS * 24] = "";
        size_t length = 0;
        for (uint32_t d = tensors[i].dimension_count; d-- > 0;) {
            length += (size_t)snprintf(shape + length, sizeof shape - length, "%llu%s",
                                       (unsigned long long)tensors[i].shape[d], d > 0 ? " x " : "");
        }
        CLI_TABLE_ROW(&table, tensors[i].name, type_name(tensors[i].type), shape, cli_byte_size(tensors[i].bytes).text);
    }
    putchar('\n');
    return cli_table_finish(&table, error);
}

// ---- Metadata -------------------------------------------------------------------------------------------------------

static bool list_metadata(const qn_metadata *metadata, cli_table *table, quern_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < metadata->count; i++) {
        qn_bytes value = {0};
        ok = qn_metadata_describe(&metadata->entries[i], &value, error);
        CLI_TABLE_ROW(table, metadata->entries[i].key, value.data ? value.data : "");
        qn_bytes_release(&value);
    }
    return ok;
}

static bool list_config(const qn_model_file *file, cli_table *table, quern_error *error) {
    json_object *config = qn_model_file_read_json(file, "config.json", error);
    if (!config) {
        return false;
    }
    json_object_iter member;
    json_object_object_foreachC(config, member) {
        char *value = qn_tree_text(member.val, false);
        table->is_out_of_memory |= !value;
        CLI_TABLE_ROW(table, member.key, value ? value : "");
        quern_free(value);
    }
    json_object_put(config);
    return true;
}

static bool show_metadata(const qn_model_file *file, quern_error *error) {
    cli_table table = {.alignments = "ll"};
    CLI_TABLE_ROW(&table, "KEY", "VALUE");
    const qn_metadata *metadata = qn_model_file_metadata(file);
    if (!(metadata ? list_metadata(metadata, &table, error) : list_config(file, &table, error))) {
        cli_text_release(&table.cells);
        return false;
    }
    putchar('\n');
    return cli_table_finish(&table, error);
}

static bool show_file(const cli_settings *settings, const qn_model_file *file, quern_error *error) {
    static const char *const format_names[] = {[QN_FORMAT_GGUF] = "GGUF",
                                               [QN_FORMAT_FOLDER] = "Hugging Face folder",
                                               [QN_FORMAT_TOKENIZER] = "tokenizer",
                                               [QN_FORMAT_WHISPER_BIN] = "whisper.cpp"};
    qn_model_format format = qn_model_file_format(file);

    // A folder whose weights are absent, or in a format that Quern does not read, still has settings to show.
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (format != QN_FORMAT_TOKENIZER && !qn_model_file_tensors(file, &tensors, &count, error) &&
        error->status != QUERN_ERROR_IO && error->status != QUERN_ERROR_UNSUPPORTED) {
        return false;
    }

    show("path", "%s", qn_model_file_path(file));
    show("format", "%s", format_names[format]);
    show_summary(file);

    return (count == 0 || show_types(tensors, count, error)) &&
           (!settings->show_metadata || show_metadata(file, error)) &&
           (!settings->show_tensors || show_tensors(tensors, count, error));
}

bool cli_inspect(const cli_settings *settings, quern_error *error) {
    qn_hub_options options = cli_hub_options(settings);
    qn_hub_model source;
    if (!qn_hub_resolve(settings->operands.items[0], &options, &source, error)) {
        return false;
    }
    qn_model_file *file = qn_model_file_open(source.path, error);
    bool ok = file && show_file(settings, file, error);
    qn_model_file_close(file);
    return ok;
}
