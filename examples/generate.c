// Answers one question: example_generate MODEL QUESTION
#include <stdio.h>

#include <quern.h>

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", arguments[0]);
        return 2;
    }

    quern_request_options request;
    quern_request_options_init(&request, sizeof request);
    request.user_message = arguments[2];
    request.max_tokens = 256;

    quern_error error;
    quern_model *model = NULL;
    quern_engine *engine = NULL;
    char *answer = NULL;
    if (quern_model_open(arguments[1], &model, &error) == QUERN_OK &&
        quern_engine_create(model, NULL, &engine, &error) == QUERN_OK &&
        quern_generate(engine, &request, &answer, &error) == QUERN_OK) {
        puts(answer);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }

    int status = answer ? 0 : 1;
    quern_free(answer);
    quern_engine_destroy(engine);
    quern_model_close(model);
    return status;
}
