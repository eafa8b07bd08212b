// Dates and times as text. The C library gives the standard fields; its flags are not portable, so they are done here.
#include "text/jinja/clock.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/strings.h"
#include "text/jinja/letters.h"
#include "text/jinja/text.h"

typedef struct clock_reading {
    struct tm time;
    long microseconds;
    locale_t c_locale;
} clock_reading;

// Absent for a letter that is not a field.
static jinja_value format_letter(jinja_run *run, const clock_reading *reading, char letter, uint8_t origin) {
    jinja_value text = qn_jinja_literal("");
    if (letter == 'f') {
        qn_jinja_append_format(run, &text, origin, "%06ld", reading->microseconds);
    } else if (letter == 'P') {
        qn_jinja_append_text(run, &text, reading->time.tm_hour < 12 ? "am" : "pm", origin);
    } else if (qn_is_one_of(letter, "aAbBcCdDeFgGhHIjklmMnprRsStTuUVwWxXyY%")) {
        const char format[] = {'%', letter, '\0'};
        char field[64];
        field[strftime_l(field, sizeof field, format, &reading->time, reading->c_locale)] = '\0';
        qn_jinja_append_text(run, &text, field, origin);
    } else if (letter != 'z' && letter != 'Z') {
        return (jinja_value){0};
    }
    return text;
}

static jinja_value apply_flag(jinja_run *run, jinja_value field, char flag, char letter) {
    if (flag == '^') {
        return qn_jinja_change_case(run, field, JINJA_UPPER);
    }
    if (!flag || !qn_is_one_of(letter, "CdegHIjklmMSUVWy") || field.size == 0) {
        return field;
    }
    size_t kept =
        qn_jinja_strip(run, qn_jinja_substring(field, 0, field.size - 1), qn_jinja_literal("0 "), JINJA_LEFT).size + 1;
    jinja_value bare = qn_jinja_substring(field, field.size - kept, field.size);
    return flag == '-'
               ? bare
               : qn_jinja_pad(run, bare, (int64_t)field.size, qn_jinja_literal(flag == '_' ? " " : "0"), JINJA_LEFT);
}

static jinja_value format_reading(jinja_run *run, jinja_value format, const clock_reading *reading) {
    jinja_value text = qn_jinja_literal("");
    size_t copied = 0;
    for (size_t start = 0; start + 1 < format.size && qn_jinja_spend(run, 1); start++) {
        if (format.text[start] != '%') {
            continue;
        }
        bool has_flag = qn_is_one_of(format.text[start + 1], "-_0^") && start + 2 < format.size;
        size_t last = start + 1 + has_flag;
        jinja_value field = format_letter(run, reading, format.text[last], qn_jinja_origin_at(format, last));
        if (field.kind != JINJA_ABSENT && qn_jinja_spend(run, 20)) {
            qn_jinja_append(run, &text, qn_jinja_substring(format, copied, start));
            qn_jinja_append(
                run, &text,
                apply_flag(run, field, (char)(has_flag ? format.text[start + 1] : '\0'), format.text[last]));
            start = last;
            copied = last + 1;
        }
    }
    qn_jinja_append(run, &text, qn_jinja_substring(format, copied, format.size));
    return text;
}

jinja_value qn_jinja_format_time(jinja_run *run, jinja_value format, struct timespec moment) {
    clock_reading reading = {.microseconds = moment.tv_nsec / 1000};
    if (!localtime_r(&moment.tv_sec, &reading.time)) {
        return qn_jinja_fail(run, "the system's clock is out of range");
    }
    reading.c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!reading.c_locale) {
        return qn_jinja_fail_with(run, QUERN_ERROR_MEMORY, "out of memory");
    }
    jinja_value text = format_reading(run, format, &reading);
    freelocale(reading.c_locale);
    return text;
}
