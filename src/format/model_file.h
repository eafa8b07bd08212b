// One handle over a model's files, whatever their format. Once open it never changes, so threads may share it.
#ifndef QN_FORMAT_MODEL_FILE_H
#define QN_FORMAT_MODEL_FILE_H

#include "base/bytes.h"
#include "base/json.h"
#include "format/metadata.h"
#include "format/tensor.h"

typedef struct qn_model_file qn_model_file;

typedef enum qn_model_format {
    QN_FORMAT_GGUF,        // one file, or all the parts of a split one
    QN_FORMAT_FOLDER,      // a Hugging Face folder
    QN_FORMAT_TOKENIZER,   // a lone tokenizer.json under any name: a folder with that one file and no weights
    QN_FORMAT_WHISPER_BIN, // whisper.cpp's file, which stands for a folder with no tokenizer.json
} qn_model_format;

// Content decides what `path` is: a GGUF file or the first part of one, a Hugging Face folder, a safetensors file or
// the config.json in such a folder, a folder that holds just one GGUF model, a tokenizer.json, or
// whisper.cpp's .bin file.
//
// A folder opens even if its weights are absent or damaged: qn_model_file_tensors then tells what is wrong.
qn_model_file *qn_model_file_open(const char *path, quern_error *error);

// Opens a GGUF file, or any part of a split one, of which only the start may have arrived. Its tensors are listed and
// cannot be read. On failure `*needed` is 0, unless the header goes on past the end of the file: then it is a size
// that the file must at least reach, and may well pass, before another try.
qn_model_file *qn_model_file_open_header(const char *path, uint64_t *needed, quern_error *error);

void qn_model_file_close(qn_model_file *file);

qn_model_format qn_model_file_format(const qn_model_file *file);

// The file or the folder. Errors from the functions here already name it.
const char *qn_model_file_path(const qn_model_file *file);

// In the files' order. A vocabulary-only GGUF has none; a folder without sound weights and a lone tokenizer fail.
bool qn_model_file_tensors(const qn_model_file *file, const qn_tensor **tensors, size_t *count, quern_error *error);

// A pointer into the list above, or NULL.
const qn_tensor *qn_model_file_find_tensor(const qn_model_file *file, const char *name);

// Fails with one message that lists every type that Quern cannot run. A folder without weights passes. `ignored` may be
// NULL; it picks tensors that the caller will not use.
bool qn_model_file_check_types(const qn_model_file *file, bool (*ignored)(const char *name), quern_error *error);

// NULL unless the format is GGUF.
const qn_metadata *qn_model_file_metadata(const qn_model_file *file);

// NULL unless the format is whisper.cpp's.
const struct qn_whisper_bin *qn_model_file_whisper_bin(const qn_model_file *file);

// A folder's other files, such as "config.json", are read at each call and never kept. A GGUF has none, and
// whisper.cpp's file has config.json and generation_config.json.
bool qn_model_file_has(const qn_model_file *file, const char *name);

// The object in a JSON file, for json_object_put. An absent file is an error. Parsed with QN_JSON_HUGE_AS_FLOAT and
// QN_JSON_NUL_IN_KEYS.
json_object *qn_model_file_read_json(const qn_model_file *file, const char *name, quern_error *error);

// Fills an empty `text` with a file as UTF-8, with no byte order mark. An absent file is an error.
bool qn_model_file_read_text(const qn_model_file *file, const char *name, qn_bytes *text, quern_error *error);

#endif
