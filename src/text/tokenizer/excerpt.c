// The start of some text from a file, made fit for an error message.
#include "text/tokenizer/excerpt.h"

#include <string.h>

#include "base/print.h"
#include "base/utf8.h"

qn_excerpt qn_excerpt_of(const char *bytes, size_t size) {
    qn_excerpt excerpt = {{0}};
    size_t used = 0;
    size_t at = 0;
    while (at < size && used + sizeof "\\xNN..." <= sizeof excerpt.text) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(bytes + at, size - at, &character);
        if (length == 0 || qn_is_control(character)) {
            used += qn_print(excerpt.text + used, sizeof excerpt.text - used, "\\x%02X", (uint8_t)bytes[at++]);
        } else {
            memcpy(excerpt.text + used, bytes + at, length);
            used += length;
            at += length;
        }
    }

    if (at < size) {
        memcpy(excerpt.text + used, "...", sizeof "...");
    }
    return excerpt;
}

qn_excerpt qn_excerpt_of_name(const char *name) {
    return qn_excerpt_of(name, strlen(name));
}
