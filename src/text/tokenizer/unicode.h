// What the tokenizer needs to know of Unicode: normal forms, white space and the characters of words.
#ifndef QN_TEXT_TOKENIZER_UNICODE_H
#define QN_TEXT_TOKENIZER_UNICODE_H

#include "text/tokenizer/marked_buffer.h"

typedef enum qn_normal_form {
    QN_FORM_NFC,
    QN_FORM_NFD,
    QN_FORM_NFKC,
    QN_FORM_NFKD,
} qn_normal_form;

// Appends the normal form of valid UTF-8.
bool qn_unicode_normalize(qn_marked_text text, qn_normal_form form, qn_marked_buffer *output, quern_error *error);

bool qn_unicode_is_space(uint32_t character);

// As \w in Unicode's own regular expressions (UTS #18).
bool qn_unicode_is_word(uint32_t character);

#endif
