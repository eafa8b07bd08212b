// Text files as editors save them: UTF-8 with or without a byte order mark, or UTF-16 with one.
#ifndef QN_BASE_ENCODING_H
#define QN_BASE_ENCODING_H

#include "base/bytes.h"

bool qn_has_byte_order_mark(const char *text, size_t size);

// Turns `text` into UTF-8 with no mark. Text that has no mark stays as it is, unchecked. So does text that fails.
bool qn_convert_to_utf8(qn_bytes *text, quern_error *error);

#endif
