// Looking ahead in text that is still arriving.
#include "text/tools/look.h"

#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "text/tools/formats.h"

enum {
    LONGEST_SPACE = 256
};

void qn_look_for(qn_look *look, const char *expected) {
    if (look->verdict != QN_YES) {
        return;
    }
    size_t size = expected ? strlen(expected) : 0;
    size_t left = look->size - look->at;
    if (!expected || memcmp(look->text + look->at, expected, qn_min(size, left)) != 0) {
        look->verdict = QN_NO;
    } else if (left < size) {
        look->verdict = QN_MAYBE;
    } else {
        look->at += size;
    }
}

bool qn_look_maybe(qn_look *look, const char *expected) {
    qn_look trial = *look;
    qn_look_for(&trial, expected);
    if (trial.verdict != QN_NO) {
        *look = trial;
    }
    return trial.verdict == QN_YES;
}

void qn_look_past_space(qn_look *look) {
    for (size_t start = look->at; look->verdict == QN_YES && look->at < look->size; look->at++) {
        if (!qn_is_space(look->text[look->at])) {
            return;
        }
        look->verdict = look->at - start < LONGEST_SPACE ? QN_YES : QN_NO;
    }
}

qn_span qn_look_name(qn_look *look, const char *ends) {
    qn_span name = {look->text + look->at, 0};
    for (; look->verdict == QN_YES; look->at++, name.size++) {
        if (look->at == look->size) {
            look->verdict = QN_MAYBE;
            break;
        }

        unsigned char byte = (unsigned char)look->text[look->at];
        bool is_end = qn_is_one_of((char)byte, ends);
        if (is_end ? name.size == 0 : byte < ' ' || name.size == QN_LONGEST_TOOL_NAME) {
            look->verdict = QN_NO;
        }
        if (is_end) {
            break;
        }
    }
    return name;
}
