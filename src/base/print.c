// Numbers to and from text, in the C locale.
#include "base/print.h"

#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

static pthread_once_t c_locale_once = PTHREAD_ONCE_INIT;
static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

// Affects the calling thread alone. Returns the locale to go back to.
static locale_t enter_c_locale(void) {
    pthread_once(&c_locale_once, make_c_locale);
    return uselocale(c_locale);
}

size_t qn_vprint(char *text, size_t size, const char *format, va_list arguments) {
    locale_t previous = enter_c_locale();
    int length = vsnprintf(text, size, format, arguments);
    uselocale(previous);

    if (length < 0 && size > 0) {
        text[0] = '\0';
    }
    return length < 0 ? 0 : (size_t)length;
}

size_t qn_print(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = qn_vprint(text, size, format, arguments);
    va_end(arguments);
    return length;
}

void qn_list_name(char *list, size_t size, const char *name) {
    size_t used = strlen(list);
    qn_print(list + used, size - used, "%s%s", used > 0 ? ", " : "", name);
}

double qn_parse_double(const char *text, char **end) {
    locale_t previous = enter_c_locale();
    double value = strtod(text, end);
    uselocale(previous);
    return value;
}

qn_number_text qn_grouped(uint64_t number) {
    char digits[24];
    size_t count = qn_print(digits, sizeof digits, "%" PRIu64, number);

    qn_number_text result = {{0}};
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0) {
            result.text[length++] = ',';
        }
        result.text[length++] = digits[i];
    }
    return result;
}

qn_number_text qn_byte_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

    double amount = (double)bytes;
    size_t unit = 0;
    while (amount >= 1024 && unit + 1 < sizeof units / sizeof units[0]) {
        amount /= 1024;
        unit++;
    }

    qn_number_text result;
    qn_print(result.text, sizeof result.text, "%.*f %s", unit > 0, amount, units[unit]);
    return result;
}
