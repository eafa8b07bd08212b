// Dates and times as text.
#ifndef QN_TEXT_JINJA_CLOCK_H
#define QN_TEXT_JINJA_CLOCK_H

#include <time.h>

#include "text/jinja/run.h"

// As Python's strftime on Linux, for a time without a zone. Always in English, whatever the host program's locale.
jinja_value qn_jinja_format_time(jinja_run *run, jinja_value format, struct timespec moment);

#endif
