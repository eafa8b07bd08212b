// The values of `format` that can be enforced.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_FORMATS_H
#define QN_TEXT_GRAMMAR_SCHEMA_FORMATS_H

// A pattern that only strings of the format match, though not all of them. NULL if there is none.
const char *qn_format_pattern(const char *format);

#endif
