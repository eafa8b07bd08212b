// Quern: an inference runtime for generative models. This is its only public header.
#ifndef QUERN_H
#define QUERN_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum quern_status {
    QUERN_OK = 0,
    QUERN_ERROR_ARGUMENT = 1,    // a setting or an input is not valid
    QUERN_ERROR_IO = 2,          // a file or a connection failed
    QUERN_ERROR_FORMAT = 3,      // a file is damaged, or is not what it should be
    QUERN_ERROR_UNSUPPORTED = 4, // valid, but Quern cannot do it
    QUERN_ERROR_MEMORY = 5,
    QUERN_ERROR_CONTEXT = 6,  // the prompt does not fit in the context
    QUERN_ERROR_TEMPLATE = 7, // the chat template is faulty, or rejects the conversation
    QUERN_ERROR_DEVICE = 8,   // a device failed, or computed logits that are not finite
    QUERN_ERROR_CANCELLED = 9,
    QUERN_ERROR_LIMIT = 10, // input passes a stated limit of size, nesting or count
} quern_status;

// Owned by the caller, and filled by a call that fails.
typedef struct quern_error {
    quern_status status;
    char message[1024]; // UTF-8: the thing, the cause and, where there is one, the way out
} quern_error;

#ifdef __cplusplus
}
#endif

#endif
