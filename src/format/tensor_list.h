// The tensors of a model and the open files that hold them. Each format's parser fills one.
#ifndef QN_FORMAT_TENSOR_LIST_H
#define QN_FORMAT_TENSOR_LIST_H

#include "base/arena.h"
#include "base/file.h"
#include "format/tensor.h"

enum {
    QN_MAX_TENSORS = 1000000,
    QN_MAX_NAME_BYTES = 1024, // of a tensor or a GGUF key
};

// The way out of every error about a file that is cut short.
#define QN_INCOMPLETE_ADVICE "The download is probably incomplete: run `quern pull` again, or fetch the file afresh."

// A zeroed one is empty and ready.
typedef struct qn_tensor_list {
    qn_tensor *tensors;
    size_t count;
    size_t capacity;
    const qn_tensor **by_name; // set by qn_tensor_list_finish

    qn_file **files;
    size_t file_count;
    size_t file_capacity;

    qn_arena names;
} qn_tensor_list;

// The list owns the file.
const qn_file *qn_tensor_list_open(qn_tensor_list *list, const char *path, quern_error *error);

// Whether a name is short, printable UTF-8, and so safe to show.
bool qn_is_sound_name(const char *name, size_t size);

// Adds a copy of `tensor`, whose type must be known, with a copy of its name and with its size in bytes worked out.
bool qn_tensor_list_add(qn_tensor_list *list, const qn_tensor *tensor, quern_error *error);

// Takes the tensors from `first` on, whose offsets count from `data_start`. Checks that they follow each other with no
// overlap, and no gap but for `alignment`. Then orders them by offset, and makes offsets count from the file's start.
bool qn_tensor_list_place(qn_tensor_list *list, size_t first, uint64_t data_start, uint64_t alignment,
                          quern_error *error);

// Checks that the placed tensors from `first` on lie within their file.
bool qn_tensor_list_check_present(const qn_tensor_list *list, size_t first, quern_error *error);

// Ends the adding, and refuses a name that appears twice.
bool qn_tensor_list_finish(qn_tensor_list *list, quern_error *error);

// NULL if absent.
const qn_tensor *qn_tensor_list_find(const qn_tensor_list *list, const char *name);

// Leaves the list empty.
void qn_tensor_list_release(qn_tensor_list *list);

#endif
