// The tiny random Whisper with Whisper's markers in its tokenizer, so that it can transcribe. It hears 5.5 s at once,
// and knows en, es and ja. From a shell: build/tests/write_tiny_model speech FOLDER.
#ifndef QN_TESTS_TINY_SPEECH_H
#define QN_TESTS_TINY_SPEECH_H

#include "support/tiny_model.h"

enum {
    TINY_SPEECH_START = TINY_END_OF_TEXT + 1,
    TINY_SPEECH_ENGLISH,
    TINY_SPEECH_TRANSCRIBE = TINY_SPEECH_ENGLISH + 4,
    TINY_SPEECH_NO_SPEECH = TINY_SPEECH_TRANSCRIBE + 3,
    TINY_SPEECH_FIRST_TIMESTAMP = TINY_SPEECH_NO_SPEECH + 2,
    TINY_SPEECH_VOCABULARY = TINY_SPEECH_FIRST_TIMESTAMP + 276,
    TINY_SPEECH_CONTEXT = 80,
    TINY_SPEECH_WINDOW = 88000, // samples
};

// To change, write with the next function, and give to json_object_put.
json_object *tiny_speech_recipe(void);
void tiny_speech_write_recipe(json_object *recipe, const char *folder);

void tiny_speech_write(const char *folder);

#endif
