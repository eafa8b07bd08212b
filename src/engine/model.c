// Opening a model, and what it tells of itself.
#include "engine/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "engine/boundary.h"
#include "engine/sampling/sampling.h"
#include "format/unwritten.h"

static const char *const token_variables[QN_TOKEN_ROLE_COUNT] = {
    [QN_TOKEN_BOS] = "bos_token",
    [QN_TOKEN_EOS] = "eos_token",
    [QN_TOKEN_PAD] = "pad_token",
    [QN_TOKEN_UNKNOWN] = "unk_token",
};

static void list_special_tokens(const quern_model *model, qn_chat_token tokens[QN_TOKEN_ROLE_COUNT]) {
    for (int role = 0; role < QN_TOKEN_ROLE_COUNT; role++) {
        tokens[role].name = token_variables[role];
        tokens[role].text = model ? qn_tokenizer_template_text(model->tokenizer, (qn_token_role)role) : NULL;
    }
}

qn_chat_template *qn_model_parse_template(const quern_model *model, const char *source, quern_error *error) {
    qn_chat_token tokens[QN_TOKEN_ROLE_COUNT];
    list_special_tokens(model, tokens);
    return qn_chat_template_parse_file(source, strlen(source), tokens, QN_TOKEN_ROLE_COUNT, error);
}

const qn_chat_template *qn_model_template(const quern_model *model, quern_error *error) {
    if (!model->chat && qn_model_is_speech(model)) {
        *error = model->summary_error;
    } else if (model->chat_error.status != QUERN_OK) {
        *error = model->chat_error;
    } else if (!model->chat) {
        qn_error_set(error, QUERN_ERROR_TEMPLATE, "%s has no chat template. Use a raw prompt, or give a template.",
                     qn_model_file_path(model->file));
    }
    return model->chat;
}

static bool summarize(const qn_model_file *file, qn_model_summary *summary, quern_error *error) {
    if (qn_model_file_format(file) == QN_FORMAT_TOKENIZER) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s is a tokenizer alone, with no model to run",
                       qn_model_file_path(file));
    }
    return qn_model_summarize(file, summary, error);
}

static bool has_weights(const qn_model_file *file) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    return qn_model_file_tensors(file, &tensors, &count, NULL) && count > 0;
}

// A part may be faulty, but one that only lacked memory must not pass for faulty ever after.
static bool is_tolerable(const quern_error *part, quern_error *error) {
    if (part->status == QUERN_ERROR_MEMORY) {
        *error = *part;
    }
    return part->status != QUERN_ERROR_MEMORY;
}

static bool open_parts(quern_model *model, const char *path, quern_error *error) {
    model->file = qn_model_file_open(path, error);
    if (!model->file) {
        return false;
    }
    if (summarize(model->file, &model->summary, &model->summary_error)) {
        model->summary_error.status = QUERN_OK;
    } else {
        model->summary = (qn_model_summary){0};
    }
    if (qn_model_is_speech(model)) {
        qn_error_set(&model->summary_error, QUERN_ERROR_UNSUPPORTED,
                     "%s is a speech model (%s), which takes audio. This needs a language model.",
                     qn_model_file_path(model->file), model->summary.family);
    }

    model->tokenizer = qn_tokenizer_load(model->file, error);
    if (!model->tokenizer) {
        // An unknown family tends to have an unknown tokenizer too, and is the more useful thing to hear of.
        if (!model->summary.family && model->summary_error.status == QUERN_ERROR_UNSUPPORTED &&
            has_weights(model->file)) {
            *error = model->summary_error;
        }
        return false;
    }

    qn_chat_token tokens[QN_TOKEN_ROLE_COUNT];
    list_special_tokens(model, tokens);
    if (qn_chat_template_load(model->file, tokens, QN_TOKEN_ROLE_COUNT, &model->chat, &model->chat_error)) {
        model->chat_error.status = QUERN_OK;
    }
    if (qn_sampling_read(model->file, &model->sampling, &model->suppressed, &model->sampling_error)) {
        model->sampling_error.status = QUERN_OK;
    }

    // A template or sampling settings may be faulty or absent, but a disk that fails must not pass for that.
    if (model->chat_error.status == QUERN_ERROR_IO || model->sampling_error.status == QUERN_ERROR_IO) {
        *error = model->chat_error.status == QUERN_ERROR_IO ? model->chat_error : model->sampling_error;
        return false;
    }
    return is_tolerable(&model->summary_error, error) && is_tolerable(&model->chat_error, error) &&
           is_tolerable(&model->sampling_error, error);
}

quern_status quern_model_open(const char *path, quern_model **model, quern_error *error) {
    quern_error cause;
    *model = qn_alloc(1, sizeof **model, &cause);
    if (*model && !open_parts(*model, path, &cause)) {
        quern_model_close(*model);
        *model = NULL;
    }
    return qn_report(*model != NULL, &cause, error);
}

void quern_model_close(quern_model *model) {
    if (model) {
        qn_chat_template_destroy(model->chat);
        qn_tokenizer_destroy(model->tokenizer);
        qn_model_file_close(model->file);
        qn_free(model);
    }
}

uint32_t qn_model_vocabulary(const quern_model *model) {
    return model->summary.vocabulary > 0 ? model->summary.vocabulary : qn_tokenizer_size(model->tokenizer);
}

static bool refuse_tokenizer(const quern_model *model, uint32_t token, quern_error *error) {
    return qn_fail(error, QUERN_ERROR_FORMAT,
                   "%s: %s has token %u, but the model has weights only for tokens 0 to %u.\n"
                   "The tokenizer is probably another model's.",
                   qn_model_file_path(model->file),
                   qn_model_file_format(model->file) == QN_FORMAT_GGUF ? "its tokenizer" : "tokenizer.json", token,
                   qn_model_vocabulary(model) - 1);
}

bool qn_model_check_weights(const quern_model *model, quern_error *error) {
    uint32_t needed = qn_tokenizer_base_size(model->tokenizer);
    return (needed <= qn_model_vocabulary(model) || refuse_tokenizer(model, needed - 1, error)) &&
           qn_model_file_check_written(model->file, error);
}

bool qn_model_check_tokens(const quern_model *model, const int32_t *tokens, size_t count, quern_error *error) {
    uint32_t vocabulary = qn_model_vocabulary(model);
    for (size_t at = 0; at < count; at++) {
        if ((uint32_t)tokens[at] >= vocabulary && (uint32_t)tokens[at] < qn_tokenizer_size(model->tokenizer)) {
            return refuse_tokenizer(model, (uint32_t)tokens[at], error);
        }
        if (tokens[at] < 0 || (uint32_t)tokens[at] >= vocabulary) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "token %d is not in the model's vocabulary, which is 0 to %u",
                           tokens[at], vocabulary - 1);
        }
    }
    return true;
}

static void count_weights(const qn_model_file *file, quern_model_info *info) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (!qn_model_file_tensors(file, &tensors, &count, NULL)) {
        return;
    }

    for (size_t index = 0; index < count; index++) {
        uint64_t values = 1;
        for (size_t dimension = 0; dimension < QN_MAX_DIMENSIONS; dimension++) {
            values = qn_saturating_multiply(values, tensors[index].shape[dimension]);
        }
        info->parameters = qn_saturating_add(info->parameters, values);
        info->weight_bytes = qn_saturating_add(info->weight_bytes, tensors[index].bytes);
    }
}

void quern_model_get_info(const quern_model *model, quern_model_info *info, size_t size) {
    quern_model_info ours = {
        .family = model->summary.family ? model->summary.family : "",
        .context = model->summary.trained_context,
        .vocabulary_size = qn_model_vocabulary(model),
        .bos_token = qn_tokenizer_special(model->tokenizer, QN_TOKEN_BOS),
        .eos_token = qn_tokenizer_special(model->tokenizer, QN_TOKEN_EOS),
        .adds_bos = qn_tokenizer_adds_bos(model->tokenizer),
        .has_chat_template = model->chat || model->chat_error.status != QUERN_OK,
        .is_speech = qn_model_is_speech(model),
    };

    const qn_metadata *metadata = qn_model_file_metadata(model->file);
    if (metadata && !model->summary.family) {
        (void)qn_metadata_get_string(metadata, "general.architecture", &ours.family, NULL);
    }
    count_weights(model->file, &ours);
    qn_export_struct(info, size, &ours, sizeof ours);
}

void quern_model_get_sampling(const quern_model *model, quern_sampling *sampling, size_t size) {
    quern_sampling ours = model->sampling;
    ours.size = size;
    qn_export_struct(sampling, size, &ours, sizeof ours);
}

static bool check_support(const qn_model_file *file, quern_error *error) {
    // Later parts of a split GGUF list tensors and hold no settings.
    const qn_metadata *metadata = qn_model_file_metadata(file);
    uint32_t part = 0;
    if (metadata && !qn_metadata_get_u32(metadata, "split.no", &part, error)) {
        return false;
    }

    qn_model_summary summary;
    return (part > 0 || summarize(file, &summary, error)) && qn_model_file_check_types(file, NULL, error);
}

quern_status quern_model_check(const char *path, uint64_t *bytes_needed, quern_error *error) {
    quern_error cause;
    uint64_t needed = 0;
    qn_model_file *file = qn_model_file_open(path, &cause);
    if (!file && qn_path_kind_of(path) == QN_PATH_FILE) {
        file = qn_model_file_open_header(path, &needed, &cause);
    }

    bool supported = file && check_support(file, &cause);
    qn_model_file_close(file);
    if (bytes_needed) {
        *bytes_needed = needed;
    }
    return qn_report(supported, &cause, error);
}
