// A transcription on behalf of a call. It runs on a thread of its own, so that the call's can watch the client and
// ping.
#ifndef SERVER_SPEECH_H
#define SERVER_SPEECH_H

#include "audio/transcript.h"
#include "server/model.h"

enum {
    SERVER_MOST_TRANSCRIPTIONS = 4, // that one model has under way, each with a decoder and minutes of samples
};

typedef struct server_speech_request {
    server_model *model;
    quern_transcription_options options; // but for the callback
    const char *file;                    // in any format that apps/audio reads
    size_t file_size;
    qn_transcript_format format;
} server_speech_request;

typedef struct server_speech server_speech;

// What a finished one gave. It belongs to the call.
typedef struct server_speech_result {
    const char *text; // all segments, joined
    size_t text_size;
    const char *transcript; // in the request's format
    size_t transcript_size;
    double seconds;
    const char *damage; // in the file, that was read past; or ""
} server_speech_result;

// Queues it. The request is not needed afterwards. The call owns the result, and its end cancels the work. NULL has
// failed the call.
server_speech *server_speech_start(server_call *call, const server_speech_request *request);

// The call's bell rings when there is news. This appends the text that is new to `text`, and says whether that is all.
bool server_speech_poll(server_speech *self, server_text *text);

// Once a poll has said so. False has failed the call.
bool server_speech_get_result(server_speech *self, server_speech_result *result);

#endif
