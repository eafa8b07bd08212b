// Numbers to and from text, with a decimal point whatever the host program's locale.
#ifndef QN_BASE_PRINT_H
#define QN_BASE_PRINT_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define QN_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

// As snprintf: the text is cut to fit, and the result is the length that it would have had.
size_t qn_print(char *text, size_t size, const char *format, ...) QN_PRINTF(3, 4);
size_t qn_vprint(char *text, size_t size, const char *format, va_list arguments) QN_PRINTF(3, 0);

// Appends a name to a list such as "cpu, ref", as far as it fits.
void qn_list_name(char *list, size_t size, const char *name);

// As strtod.
double qn_parse_double(const char *text, char **end);

// Returned by value, so that `qn_grouped(n).text` can be an argument of a message.
typedef struct qn_number_text {
    char text[32];
} qn_number_text;

qn_number_text qn_grouped(uint64_t number);  // 981,204,992
qn_number_text qn_byte_size(uint64_t bytes); // 935.8 MiB

#endif
