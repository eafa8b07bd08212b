// Classes of characters and changes of case, as Python has them.
#ifndef QN_TEXT_JINJA_LETTERS_H
#define QN_TEXT_JINJA_LETTERS_H

#include "text/jinja/run.h"

typedef enum jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZE,
    JINJA_TITLE,       // str.title: a word is a run of cased letters
    JINJA_TITLE_WORDS, // the title filter: a word follows white space, a hyphen or an opening bracket
    JINJA_SWAP_CASE,
    JINJA_FOLD_CASE,
} jinja_case;

bool qn_jinja_is_space(uint32_t character);
bool qn_jinja_is_line_break(uint32_t character);
bool qn_jinja_is_letter(uint32_t character);
bool qn_jinja_is_decimal(uint32_t character);
bool qn_jinja_is_digit(uint32_t character);
bool qn_jinja_is_numeric(uint32_t character);
bool qn_jinja_is_alphanumeric(uint32_t character);
bool qn_jinja_is_word(uint32_t character); // \w in a pattern
bool qn_jinja_is_printable(uint32_t character);

jinja_value qn_jinja_change_case(jinja_run *run, jinja_value string, jinja_case change);

// Python's islower, isupper and istitle.
bool qn_jinja_has_case(jinja_run *run, jinja_value string, jinja_case expected);

#endif
