// Errors. An internal function that can fail returns false, or NULL, after filling the caller's quern_error.
#ifndef QN_BASE_ERROR_H
#define QN_BASE_ERROR_H

#include <stdbool.h>

#include "base/print.h"
#include "quern.h"

// `error` may be NULL.
void qn_error_set(quern_error *error, quern_status status, const char *format, ...) QN_PRINTF(3, 4);

// Passes on an error that was kept elsewhere. `error` may be NULL.
void qn_error_copy(quern_error *error, const quern_error *cause);

// Puts "PREFIX: " before the message, to name the file or tensor that a deeper error is about.
void qn_error_prefix(quern_error *error, const char *format, ...) QN_PRINTF(2, 3);

// `return qn_fail(error, status, format, ...)`. Macros, so that the static analyzer sees the false.
#define qn_fail(...) (qn_error_set(__VA_ARGS__), false)
#define qn_fail_with(error, cause) (qn_error_copy(error, cause), false)

#endif
