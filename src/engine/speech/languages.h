// The languages that Whisper may have a token for.
#ifndef QN_ENGINE_SPEECH_LANGUAGES_H
#define QN_ENGINE_SPEECH_LANGUAGES_H

#include <stdbool.h>

enum {
    QN_LANGUAGE_COUNT = 100
};

typedef struct qn_language {
    const char *code; // as in its token, such as <|es|>
    const char *name;
} qn_language;

extern const qn_language qn_languages[QN_LANGUAGE_COUNT];

// By its code or a name, in any letter case. NULL if there is none.
const qn_language *qn_language_named(const char *name);

// Whether it is written with spaces between words.
bool qn_language_has_spaces(const qn_language *language);

#endif
