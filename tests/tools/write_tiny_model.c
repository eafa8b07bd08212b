// Writes a tiny model, for tests that are not written in C.
#include <stdio.h>
#include <string.h>

#include "support/tiny_speech.h"

int main(int count, char **arguments) {
    if (count != 3) {
        (void)fputs(
            "usage: write_tiny_model VARIANT PATH\n"
            "VARIANT names a recipe in tests/fixtures/models. A PATH that ends in .gguf is written as a GGUF\n"
            "file, and any other as a Hugging Face folder. The VARIANT speech is a folder that can transcribe.\n",
            stderr);
        return 2;
    }

    if (strcmp(arguments[1], "speech") == 0) {
        tiny_speech_write(arguments[2]);
        return 0;
    }
    const char *ending = strrchr(arguments[2], '.');
    tiny_model_write(arguments[1], ending && strcmp(ending, ".gguf") == 0 ? TINY_GGUF : TINY_FOLDER, arguments[2]);
    return 0;
}
