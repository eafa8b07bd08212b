// Which of a folder's files are its model, judged by their names.
#ifndef QN_FORMAT_FOLDER_H
#define QN_FORMAT_FOLDER_H

#include <stddef.h>

#include "base/error.h"

#define QN_CONFIG_NAME "config.json"
#define QN_GENERATION_CONFIG_NAME "generation_config.json"
#define QN_TOKENIZER_NAME "tokenizer.json"
#define QN_INDEX_NAME "model.safetensors.index.json"

enum {
    QN_FILE_NAME_SIZE = 256
};

typedef struct qn_file_group {
    size_t count;
    char first[QN_FILE_NAME_SIZE]; // in byte order
} qn_file_group;

typedef struct qn_folder_survey {
    bool has_config;
    bool has_tokenizer;
    bool has_index;
    bool has_snapshots;              // it is a repository in the hub's cache, one level above the model
    char weights[QN_FILE_NAME_SIZE]; // the safetensors file or index to read, or ""
    qn_file_group safetensors;
    qn_file_group gguf; // not counting a split model's later parts, nor vision projectors
    qn_file_group pytorch;
} qn_folder_survey;

bool qn_folder_survey_of(const char *path, qn_folder_survey *survey, quern_error *error);

// Fills `error` with the reason why a survey found no weights to read.
void qn_folder_explain(const char *path, const qn_folder_survey *survey, quern_error *error);

#endif
