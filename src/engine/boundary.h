// What every public function does at the library's edge: structs that grow, and an error that may be NULL.
#ifndef QN_ENGINE_BOUNDARY_H
#define QN_ENGINE_BOUNDARY_H

#include "base/bytes.h"

// Fills the caller's struct of `size` bytes from ours. Fields that this library does not know become zero.
void qn_export_struct(void *theirs, size_t size, const void *ours, size_t our_size);

// Copies a struct that starts with its own size over ours, which holds the defaults. A setting that this library does
// not know is an error. `name` is the struct's.
bool qn_import_struct(void *ours, size_t our_size, const void *theirs, const char *name, quern_error *error);

// The status of a call that worked with an error of its own, `cause`, which a failure copies to the caller's.
quern_status qn_report(bool succeeded, const quern_error *cause, quern_error *error);

// Gives the caller `bytes`, or after a failure frees them and gives NULL. `text_size` may be NULL.
void qn_hand_over_text(bool succeeded, qn_bytes *bytes, char **text, size_t *text_size);

#endif
