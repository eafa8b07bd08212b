// Prints an answer as it is written, then its figures: example_stream MODEL QUESTION
#include <stdio.h>

#include <quern.h>

static quern_status stream_answer(const quern_model *model, quern_engine *engine, const char *question,
                                  quern_error *error) {
    quern_sampling sampling;
    quern_model_get_sampling(model, &sampling, sizeof sampling);
    sampling.temperature = 0.2F;

    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.system_message = "Answer in one paragraph.";
    options.user_message = question;
    options.sampling = &sampling;
    options.max_tokens = 256;

    quern_request *request = NULL;
    quern_status status = quern_engine_submit(engine, &options, &request, error);
    if (status != QUERN_OK) {
        return status;
    }

    while (quern_engine_step(engine)) {
        quern_piece piece;
        while (quern_request_poll(request, &piece, sizeof piece)) {
            fwrite(piece.text, 1, piece.text_size, stdout);
            fflush(stdout);
        }
    }

    quern_result result;
    status = quern_request_get_result(request, &result, sizeof result, error);
    fprintf(stderr, "\n%u tokens; the first took %.0f ms\n", result.generated_tokens, result.first_token_ms);
    quern_request_release(request);
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", arguments[0]);
        return 2;
    }

    quern_error error;
    quern_model *model = NULL;
    quern_engine *engine = NULL;
    bool answered = quern_model_open(arguments[1], &model, &error) == QUERN_OK &&
                    quern_engine_create(model, NULL, &engine, &error) == QUERN_OK &&
                    stream_answer(model, engine, arguments[2], &error) == QUERN_OK;
    if (!answered) {
        fprintf(stderr, "%s\n", error.message);
    }

    quern_engine_destroy(engine);
    quern_model_close(model);
    return answered ? 0 : 1;
}
