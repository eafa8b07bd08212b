// Values as text: Python's str and repr, and HTML escaping.
#ifndef QN_TEXT_JINJA_PRINT_H
#define QN_TEXT_JINJA_PRINT_H

#include "text/jinja/run.h"

// A string is returned as it is, markup or not.
jinja_value qn_jinja_to_string(jinja_run *run, jinja_value value);

void qn_jinja_append_repr(jinja_run *run, jinja_value *target, jinja_value value);

// A character as Python escapes it by number, such as \xe9.
void qn_jinja_append_code(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin);

// The items of a sequence as strings, with the separator between them.
jinja_value qn_jinja_join(jinja_run *run, jinja_value items, jinja_value separator);

// Appends how a character is written and returns true, or returns false to have it copied as it is.
typedef bool jinja_escaper(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin);

// An escape has the origin of the character that it stands for.
void qn_jinja_append_escaped(jinja_run *run, jinja_value *target, jinja_value string, jinja_escaper *escaper);

// Returns markup. What is markup already is left alone.
jinja_value qn_jinja_escape_html(jinja_run *run, jinja_value value);

// A string as it goes into `host`: escaped if that is markup.
jinja_value qn_jinja_escape_for(jinja_run *run, jinja_value host, jinja_value string);

#endif
