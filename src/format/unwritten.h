// Finds weights that a download never wrote. Some programs give a file its full size first, and leave zeros if stopped.
#ifndef QN_FORMAT_UNWRITTEN_H
#define QN_FORMAT_UNWRITTEN_H

#include "format/model_file.h"

// Fails, naming the tensor, if one is zero where no trained model's is. Reads a few KiB of each.
bool qn_model_file_check_written(const qn_model_file *file, quern_error *error);

#endif
