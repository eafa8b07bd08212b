// Writes a model as a quantized GGUF file.
#include <string.h>

#include "base/alloc.h"
#include "base/arena.h"
#include "base/checked.h"
#include "base/file.h"
#include "base/new_file.h"
#include "base/os.h"
#include "base/pool.h"
#include "engine/boundary.h"
#include "engine/model.h"
#include "engine/sampling/sampling.h"
#include "models/export.h"

enum {
    QUANTIZATION_VERSION = 2, // of the blocks' layouts, as GGUF counts them
    CHUNK_VALUES = 64 * 1024, // that a thread converts at a time, unless one row has more
    ROUND_CHUNKS = 32,        // for each thread, between two reports of progress
};

typedef struct worker_state {
    void *rows;
    void *scratch;
    quern_error error;
} worker_state;

typedef struct job {
    const quern_model *model;
    const qn_recipe *recipe;
    quern_quantize_options options;

    qn_export export;
    qn_gguf_writer writer;
    uint64_t *offsets; // [tensors], from the end of the header
    qn_new_file *file;

    qn_pool *pool;
    worker_state *workers; // [threads]
    qn_arena arena;        // the arrays above, and the workers' buffers

    // The current round.
    size_t tensor;
    uint32_t first_row;
    uint32_t end_row;
} job;

void quern_quantize_options_init(quern_quantize_options *options, size_t size) {
    qn_export_struct(options, size, &size, sizeof size);
}

// Says `what` after a count, unless that is 0.
static void warn_of(const job *work, uint32_t count, const char *what) {
    if (count > 0 && work->options.on_log) {
        char message[256];
        qn_print(message, sizeof message, "%u %s", count, what);
        work->options.on_log(work->options.user_data, QUERN_LOG_WARNING, message);
    }
}

// ---- The header -----------------------------------------------------------------------------------------------------

// These describe the file that they are in, not the model.
static bool is_about_the_file(const char *key) {
    static const char *const starts[] = {"general.alignment", "general.file_type", "general.quantization_version",
                                         "split.", "quantize."};
    for (size_t index = 0; index < QN_COUNT(starts); index++) {
        if (strncmp(key, starts[index], strlen(starts[index])) == 0) {
            return true;
        }
    }
    return false;
}

static void copy_metadata(job *work, const qn_metadata *metadata) {
    for (size_t index = 0; index < metadata->count; index++) {
        if (!is_about_the_file(metadata->entries[index].key)) {
            qn_gguf_put_entry(&work->writer, &metadata->entries[index]);
        }
    }
}

static bool describe_folder(job *work, quern_error *error) {
    const quern_model *model = work->model;
    if (model->chat_error.status != QUERN_OK || model->sampling_error.status != QUERN_OK) {
        *error = model->chat_error.status != QUERN_OK ? model->chat_error : model->sampling_error;
        return false;
    }

    uint32_t misplaced = 0;
    if (!qn_tokenizer_write_gguf(model->tokenizer, model->summary.family, model->summary.vocabulary, &work->writer,
                                 &misplaced, error)) {
        qn_error_prefix(error, "%s", qn_model_file_path(model->file));
        return false;
    }
    warn_of(work, misplaced, "added tokens lose their lstrip, rstrip or single_word, for which GGUF has no place");
    uint32_t size = qn_tokenizer_size(model->tokenizer);
    warn_of(work, size - (uint32_t)qn_min(size, model->summary.vocabulary),
            "added tokens are left out, since the model has no embeddings for them");

    if (model->chat) {
        qn_chat_template_write_gguf(model->chat, &work->writer);
    }
    qn_sampling_write_gguf(&model->sampling, &model->suppressed, &work->writer);
    return true;
}

static bool check_types(const job *work, quern_error *error) {
    const qn_quant_counts *counts = &work->export.quant_counts;
    if (counts->quantized == 0 && counts->already_small > 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s: its matrices are no larger than %s already. Start from the unquantized model.",
                       qn_model_file_path(work->model->file), work->recipe->name);
    }
    warn_of(work, counts->unaligned, "matrices keep their type, since their rows are no multiple of 32 values");
    warn_of(work, counts->already_small, "matrices keep their type, which is no larger than the recipe's");
    return true;
}

static bool make_header(job *work, quern_error *error) {
    const qn_model_file *source = work->model->file;
    if (!qn_export_init(&work->export, source, work->recipe, &work->writer, error) || !check_types(work, error)) {
        return false;
    }
    if (qn_model_file_metadata(source)) {
        copy_metadata(work, qn_model_file_metadata(source));
    } else if (!describe_folder(work, error)) {
        return false;
    }
    qn_gguf_put_u32(&work->writer, "general.file_type", work->recipe->file_type);
    qn_gguf_put_u32(&work->writer, "general.quantization_version", QUANTIZATION_VERSION);

    work->offsets = qn_arena_alloc(&work->arena, work->export.count, sizeof *work->offsets, error);
    for (size_t index = 0; work->offsets && index < work->export.count; index++) {
        const qn_export_tensor *tensor = &work->export.tensors[index];
        work->offsets[index] = qn_gguf_put_tensor(&work->writer, tensor->weight.name, tensor->weight.type,
                                                  tensor->shape, tensor->dimension_count);
    }
    return work->offsets && qn_gguf_finish(&work->writer, error);
}

// ---- The tensors ----------------------------------------------------------------------------------------------------

static uint32_t chunk_rows(const qn_weight_info *weight) {
    return (uint32_t)qn_max(CHUNK_VALUES / weight->columns, qn_weight_rows_at_once(weight));
}

static bool start_workers(job *work, quern_error *error) {
    uint64_t row_bytes = 0;
    uint64_t scratch_bytes = 0;
    for (size_t index = 0; index < work->export.count; index++) {
        const qn_weight_info *weight = &work->export.tensors[index].weight;
        row_bytes = qn_max(row_bytes, chunk_rows(weight) * qn_row_bytes(weight->type, weight->columns));
        scratch_bytes = qn_max(scratch_bytes, qn_export_scratch_bytes(&work->export.tensors[index]));
    }

    work->workers = qn_arena_alloc(&work->arena, work->options.threads, sizeof *work->workers, error);
    for (uint32_t index = 0; work->workers && index < work->options.threads; index++) {
        work->workers[index].rows = qn_arena_alloc(&work->arena, row_bytes, 1, error);
        work->workers[index].scratch = qn_arena_alloc(&work->arena, scratch_bytes, 1, error);
        if (!work->workers[index].rows || !work->workers[index].scratch) {
            return false;
        }
    }
    work->pool = work->workers ? qn_pool_create(work->options.threads, error) : NULL;
    return work->pool != NULL;
}

static void write_chunks(void *context, qn_worker *worker) {
    const job *work = context;
    worker_state *state = &work->workers[worker->index];
    const qn_export_tensor *tensor = &work->export.tensors[work->tensor];
    uint64_t row_bytes = qn_row_bytes(tensor->weight.type, tensor->weight.columns);
    uint64_t start = work->writer.header.size + work->offsets[work->tensor];
    uint32_t step = chunk_rows(&tensor->weight);

    uint32_t chunk = 0;
    while (qn_pool_claim(worker, (uint32_t)qn_divide_up(work->end_row - work->first_row, step), &chunk)) {
        uint32_t row = work->first_row + chunk * step;
        uint32_t count = (uint32_t)qn_min(step, work->end_row - row);
        if (state->error.status == QUERN_OK &&
            qn_export_read(tensor, row, count, state->rows, state->scratch, &state->error)) {
            (void)qn_new_file_write(work->file, start + row * row_bytes, state->rows, count * row_bytes, &state->error);
        }
    }
}

static bool report(const job *work, uint64_t data_done, quern_error *error) {
    const quern_quantize_options *options = &work->options;
    uint64_t header = work->writer.header.size;
    return !options->on_progress ||
           options->on_progress(options->user_data, header + data_done, header + work->writer.data_bytes) ||
           qn_fail(error, QUERN_ERROR_CANCELLED, "quantizing was cancelled");
}

static bool write_tensor(job *work, quern_error *error) {
    const qn_weight_info *weight = &work->export.tensors[work->tensor].weight;
    uint64_t round_rows = (uint64_t)chunk_rows(weight) * ROUND_CHUNKS * work->options.threads;

    for (work->first_row = 0; work->first_row < weight->rows; work->first_row = work->end_row) {
        work->end_row = (uint32_t)qn_min(work->first_row + round_rows, weight->rows);
        if (!report(work, work->offsets[work->tensor] + work->first_row * qn_row_bytes(weight->type, weight->columns),
                    error)) {
            return false;
        }

        qn_pool_run(work->pool, write_chunks, work);
        for (uint32_t index = 0; index < work->options.threads; index++) {
            if (work->workers[index].error.status != QUERN_OK) {
                *error = work->workers[index].error;
                return false;
            }
        }
    }
    return true;
}

static bool check_spares_the_source(const job *work, const char *path, quern_error *error) {
    const qn_file *checked = NULL;
    bool is_source = qn_paths_are_one_file(path, qn_model_file_path(work->model->file));
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (!qn_model_file_tensors(work->model->file, &tensors, &count, error)) {
        return false;
    }
    for (const qn_tensor *tensor = tensors; !is_source && tensor < tensors + count; tensor++) {
        if (tensor->file != checked) {
            checked = tensor->file;
            is_source = qn_paths_are_one_file(path, qn_file_path(checked));
        }
    }
    return !is_source ||
           qn_fail(error, QUERN_ERROR_ARGUMENT, "%s is the model that is being read: choose another path", path);
}

static bool write_file(job *work, const char *path, quern_error *error) {
    const qn_bytes *header = &work->writer.header;
    char *folder = qn_path_folder(path, error);
    if (!folder) {
        return false;
    }
    qn_new_file_sweep(folder);
    qn_free(folder);

    work->file = qn_new_file_create(path, error);
    bool written = work->file && qn_new_file_write(work->file, 0, header->data, header->size, error);
    for (work->tensor = 0; written && work->tensor < work->export.count; work->tensor++) {
        written = write_tensor(work, error);
    }
    return written && report(work, work->writer.data_bytes, error) &&
           qn_new_file_commit(work->file, header->size + work->writer.data_bytes, error);
}

static bool read_request(job *work, const char *quant, const quern_quantize_options *options, quern_error *error) {
    work->recipe = qn_recipe_named(quant, error);
    if (!work->recipe ||
        (options && !qn_import_struct(&work->options, sizeof *options, options, "quern_quantize_options", error))) {
        return false;
    }
    if (work->recipe->file_type == QN_NO_FILE_TYPE) {
        return qn_fail(
            error, QUERN_ERROR_UNSUPPORTED,
            "GGUF has no type %s, which is made only while loading. Write Q8_0, or keep the result in the model cache.",
            work->recipe->name);
    }
    if (work->options.threads > QN_MAX_THREADS) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "%s threads were asked for, and the limit is %s",
                       qn_grouped(work->options.threads).text, qn_grouped(QN_MAX_THREADS).text);
    }
    if (work->options.threads == 0) {
        work->options.threads = (uint32_t)qn_min(qn_os_processor_count(), QN_MAX_THREADS);
    }
    if (work->model->summary_error.status != QUERN_OK) {
        *error = work->model->summary_error;
        return false;
    }
    return true;
}

quern_status quern_model_quantize(const quern_model *model, const char *path, const char *quant,
                                  const quern_quantize_options *options, quern_error *error) {
    quern_error cause;
    job work = {.model = model};
    bool written = read_request(&work, quant, options, &cause) && make_header(&work, &cause) &&
                   check_spares_the_source(&work, path, &cause) && qn_model_check_weights(model, &cause) &&
                   start_workers(&work, &cause) && write_file(&work, path, &cause);

    qn_new_file_close(work.file);
    qn_pool_destroy(work.pool);
    qn_arena_release(&work.arena);
    qn_bytes_release(&work.writer.header);
    qn_export_release(&work.export);
    return qn_report(written, &cause, error);
}
