// Small model files built field by field, sound or not. Whole models that run come from tiny_model.h.
#ifndef QN_TESTS_FILE_WRITER_H
#define QN_TESTS_FILE_WRITER_H

#include "base/bytes.h"
#include "format/metadata.h"
#include "format/model_file.h"
#include "support/testing.h"

// A zeroed one is empty and ready. Counts and bytes may be changed by hand.
typedef struct gguf_writer {
    uint64_t key_count;
    uint64_t tensor_count;
    qn_bytes keys;
    qn_bytes tensors;
    uint64_t data_bytes; // the offset of the next tensor
} gguf_writer;

// Appends the low `size` bytes of `value`, or a string with its length, as GGUF stores them.
void append_integer(qn_bytes *bytes, uint64_t value, size_t size);
void append_string(qn_bytes *bytes, const char *text);

// Starts a key, whose value the caller appends to writer->keys.
void gguf_add_key(gguf_writer *writer, const char *key, uint32_t kind);

void gguf_add_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_add_string(gguf_writer *writer, const char *key, const char *value);
void gguf_add_tensor(gguf_writer *writer, const char *name, uint32_t type, uint64_t columns, uint64_t rows);

// Adds a key for each member of an object that is not null.
void gguf_add_json(gguf_writer *writer, const json_object *metadata);

// Writes the file and empties the writer. Byte N of the data has the value N, modulo 256. Returns the header's size.
size_t gguf_write(gguf_writer *writer, const char *path);

// Writes `header`, with each ' turned into ", and then `data_bytes` bytes as above.
void safetensors_write(const char *path, const char *header, size_t data_bytes);

// A new, empty folder in the scratch folder.
void test_new_folder(char path[TEST_PATH_SIZE]);

// "FOLDER/NAME", after making the folders that NAME passes through. Valid until the next call.
const char *test_path_in(const char *folder, const char *name);

void test_write_text(const char *folder, const char *name, const char *text);

// Opens a model file and lists its tensors, or fails the test.
qn_model_file *open_model_file(const char *path);

// Fails the test unless opening `path` or listing its tensors fails with a message that contains `words`.
void assert_model_refused(const char *path, const char *words);

#endif
