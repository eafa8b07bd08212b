// Passes one of the limits that only the C API can reach, and prints the refusal: pass_limit MODEL LIMIT
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "quern.h"

enum {
    PIECE = 4 << 20
};

// So many letters and a NUL. They are one piece of a file, mapped again and again, and so take no more memory than it.
static const char *long_text(size_t mebibytes) {
    static char piece[PIECE];
    size_t size = mebibytes << 20;
    char *text = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FILE *file = text != MAP_FAILED ? tmpfile() : NULL;
    if (!file) {
        return NULL;
    }

    bool is_well = fwrite(memset(piece, 'a', PIECE), PIECE, 1, file) == 1 && fflush(file) == 0;
    for (size_t at = 0; is_well && at < size; at += PIECE) {
        is_well = mmap(text + at, PIECE, PROT_READ, MAP_SHARED | MAP_FIXED, fileno(file), 0) != MAP_FAILED;
    }
    return fclose(file) == 0 && is_well ? text : NULL;
}

static void pass_text(const quern_model *model, quern_error *error) {
    const char *text = long_text(256);
    int32_t *tokens = NULL;
    size_t count = 0;
    if (text) {
        (void)quern_tokenize(model, text, (256 << 20) + 1, 0, &tokens, &count, error);
    }
    quern_free(tokens);
}

// Creates an engine, and sends it `request` unless that is NULL.
static void use_engine(const quern_model *model, uint32_t parallel, const quern_request_options *request,
                       quern_error *error) {
    quern_engine_options options;
    quern_engine_options_init(&options, sizeof options);
    options.threads = 1;
    options.parallel = parallel;

    quern_engine *engine = NULL;
    char *answer = NULL;
    if (quern_engine_create(model, &options, &engine, error) == QUERN_OK && request) {
        (void)quern_generate(engine, request, &answer, error);
    }
    quern_free(answer);
    quern_engine_destroy(engine);
}

static void pass_message(const quern_model *model, bool is_users, quern_error *error) {
    quern_request_options request;
    quern_request_options_init(&request, sizeof request);
    request.user_message = is_users ? long_text(2048) : "a";
    request.system_message = is_users ? "a" : long_text(2048);
    use_engine(model, 1, &request, error);
}

int main(int count, char **arguments) {
    quern_error error = {0};
    quern_model *model = NULL;
    if (count != 3 || quern_model_open(arguments[1], &model, &error) != QUERN_OK) {
        (void)fprintf(stderr, "%s\nusage: pass_limit MODEL text|parallel|user|system\n", error.message);
        return 2;
    }

    if (strcmp(arguments[2], "text") == 0) {
        pass_text(model, &error);
    } else if (strcmp(arguments[2], "parallel") == 0) {
        use_engine(model, 1025, NULL, &error);
    } else {
        pass_message(model, strcmp(arguments[2], "user") == 0, &error);
    }
    quern_model_close(model);
    (void)fprintf(stderr, "quern: %s\n", error.message);
    return error.status == QUERN_ERROR_LIMIT;
}
