// Which of a folder's files are its model.
#include "format/folder.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "format/gguf.h"

static bool matches(const char *name, const char *pattern) {
    return fnmatch(pattern, name, FNM_PERIOD) == 0; // which passes over the ._NAME files that macOS leaves
}

static void add_to(qn_file_group *group, const char *name) {
    if (group->count++ == 0 || strcmp(name, group->first) < 0) {
        qn_print(group->first, sizeof group->first, "%s", name);
    }
}

static bool note_name(void *context, const char *name, quern_error *error) {
    qn_folder_survey *survey = context;
    (void)error;
    survey->has_config |= strcmp(name, QN_CONFIG_NAME) == 0;
    survey->has_tokenizer |= strcmp(name, QN_TOKENIZER_NAME) == 0;
    survey->has_index |= strcmp(name, QN_INDEX_NAME) == 0;
    survey->has_snapshots |= strcmp(name, "snapshots") == 0;

    if (strcmp(name, "model.safetensors") == 0) {
        qn_print(survey->weights, sizeof survey->weights, "%s", name);
    }
    if (matches(name, "*.safetensors")) {
        add_to(&survey->safetensors, name);
    } else if (matches(name, "*.gguf") && qn_gguf_part_in_name(name) <= 1 && !strstr(name, "mmproj")) {
        add_to(&survey->gguf, name);
    } else if (matches(name, "pytorch_model*.bin") || matches(name, "*.pth") || matches(name, "*.pt")) {
        add_to(&survey->pytorch, name);
    }
    return true;
}

static bool is_shard(const char *name) {
    return matches(name, "*-[0-9]*-of-[0-9]*.safetensors") && !strstr(name, "-of-00001.");
}

// transformers too prefers model.safetensors to an index.
bool qn_folder_survey_of(const char *path, qn_folder_survey *survey, quern_error *error) {
    *survey = (qn_folder_survey){0};
    if (!qn_folder_visit(path, note_name, survey, error)) {
        return false;
    }

    bool index_is_stray = survey->safetensors.count == 0 && survey->gguf.count > 0; // copied into a GGUF repository
    if (!survey->weights[0] && survey->has_index && !index_is_stray) {
        qn_print(survey->weights, sizeof survey->weights, "%s", QN_INDEX_NAME);
    } else if (survey->safetensors.count == 1 && !is_shard(survey->safetensors.first)) {
        qn_print(survey->weights, sizeof survey->weights, "%s", survey->safetensors.first);
    }
    return true;
}

void qn_folder_explain(const char *path, const qn_folder_survey *survey, quern_error *error) {
    const qn_file_group *several = survey->safetensors.count > 0 ? &survey->safetensors : &survey->gguf;
    if (is_shard(survey->safetensors.first)) {
        qn_error_set(error, QUERN_ERROR_IO, "%s: the weights are in shards such as %s, but %s is missing.\n%s", path,
                     survey->safetensors.first, QN_INDEX_NAME, QN_INCOMPLETE_ADVICE);
    } else if (several->count > 1) {
        qn_error_set(error, QUERN_ERROR_ARGUMENT,
                     "%s: this folder holds %zu model files.\nGive the path of one of them, such as %s.", path,
                     several->count, several->first);
    } else if (survey->pytorch.count > 0) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED,
                     "%s: the weights are a PyTorch checkpoint (%s), which Quern does not read.\n"
                     "Use the model's safetensors or GGUF files, or save it again with transformers' save_pretrained.",
                     path, survey->pytorch.first);
    } else if (survey->has_snapshots) {
        qn_error_set(error, QUERN_ERROR_ARGUMENT,
                     "%s: this is a repository in the hub's cache, not a model folder.\n"
                     "Give its name, as org/repo, or one of the folders in its snapshots/.",
                     path);
    } else {
        qn_error_set(error, QUERN_ERROR_IO, "%s: this folder holds no weights: no .safetensors or .gguf file%s", path,
                     survey->has_config ? ".\n" QN_INCOMPLETE_ADVICE : "");
    }
}
