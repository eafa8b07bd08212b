// Answers one question from C++: answer MODEL QUESTION
#include <cstdio>
#include <cstdlib>

#include <quern.h>

// One of the library's own names. It must neither clash with that nor take its place.
extern "C" void qn_alloc() {
    std::abort();
}

int main(int count, char **arguments) {
    quern_request_options request;
    quern_request_options_init(&request, sizeof request);
    request.user_message = arguments[count - 1];
    request.max_tokens = 256;

    quern_error error{};
    quern_model *model = nullptr;
    quern_engine *engine = nullptr;
    char *answer = nullptr;
    bool failed = quern_model_open(arguments[1], &model, &error) ||
                  quern_engine_create(model, nullptr, &engine, &error) ||
                  quern_generate(engine, &request, &answer, &error);
    std::puts(failed ? error.message : answer);

    quern_free(answer);
    quern_engine_destroy(engine);
    quern_model_close(model);
    return failed;
}
