// POST /v1/audio/transcriptions and /v1/audio/translations.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server/routes.h"
#include "server/routes/form.h"
#include "server/speech.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

// ---- Whole answers --------------------------------------------------------------------------------------------------

static void write_json(const server_speech_result *result, server_text *out) {
    server_write(out, "{'text':%.*s,'usage':{'type':'duration','seconds':%g}}", (int)result->text_size, result->text,
                 ceil(result->seconds));
}

static void write_text(const server_speech_result *result, server_text *out) {
    server_print(out, "%s\n", result->text);
}

static void write_transcript(const server_speech_result *result, server_text *out) {
    server_append(out, result->transcript, result->transcript_size);
}

// Those with QN_TRANSCRIPT_TXT have no times, and may be streamed.
typedef struct answer_format {
    const char *name;
    qn_transcript_format transcript;
    const char *content_type;
    void (*write)(const server_speech_result *result, server_text *out);
} answer_format;

static const answer_format formats[] = {
    {"json", QN_TRANSCRIPT_TXT, "application/json", write_json},
    {"text", QN_TRANSCRIPT_TXT, PLAIN_TEXT, write_text},
    {"srt", QN_TRANSCRIPT_SRT, PLAIN_TEXT, write_transcript},
    {"vtt", QN_TRANSCRIPT_VTT, "text/vtt; charset=utf-8", write_transcript},
    {"verbose_json", QN_TRANSCRIPT_JSON, "application/json", write_transcript},
};

typedef struct answer {
    server_call *call;
    const answer_format *format;
    bool is_streamed;
    server_speech *speech;
} answer;

static bool send_whole(const answer *self) {
    server_call *call = self->call;
    for (bool has_finished = false; !has_finished;) {
        if (server_wait(call, -1) == SERVER_LEFT) {
            return false;
        }
        has_finished = server_speech_poll(self->speech, &call->out);
        call->out.size = 0;
    }

    server_speech_result result;
    if (!server_speech_get_result(self->speech, &result)) {
        return false;
    }
    if (*result.damage) {
        server_add_header(call, "Quern-Warning", result.damage);
    }
    self->format->write(&result, &call->out);
    return server_send(call, self->format->content_type);
}

// ---- Streams --------------------------------------------------------------------------------------------------------

static void end_stream(const answer *self, server_text *out) {
    server_speech_result result;
    server_append_string(out, "data: ");
    if (server_speech_get_result(self->speech, &result)) {
        server_write(out, "{'type':'transcript.text.done','text':%.*s", (int)result.text_size, result.text);
        if (*result.damage) {
            server_write(out, ",'warning':%s", result.damage);
        }
        server_write(out, "}\n\ndata: [DONE]");
    } else {
        server_write_error(out, &self->call->failure);
    }
    server_append_string(out, "\n\n");
}

static bool produce(void *state, server_text *out) {
    const answer *self = state;
    server_waking waking = server_wait(self->call, server_ping_seconds(self->call));
    if (waking == SERVER_LEFT) {
        return false;
    }

    server_text text = {0};
    bool has_finished = server_speech_poll(self->speech, &text);
    if (text.size > 0) {
        server_write(out, "data: {'type':'transcript.text.delta','delta':%.*s}\n\n", (int)text.size, text.data);
    } else if (waking == SERVER_TIMED_OUT) {
        server_write_ping(self->call, out);
    }
    out->has_failed |= text.has_failed;
    server_text_release(&text);

    if (has_finished) {
        end_stream(self, out);
    }
    return !has_finished;
}

// The first event is awaited here, so that a file that cannot be read gets its proper status.
static bool send_stream(answer *self) {
    server_call *call = self->call;
    bool has_more = produce(self, &call->out);
    return !call->failure.status && server_send_stream(call, has_more ? produce : NULL, self);
}

// ---- The request ----------------------------------------------------------------------------------------------------

static bool check_supported(server_call *call, const server_form *form) {
    static const char *const unsupported[][2] = {
        {"include", "there are no logprobs of tokens. verbose_json has their mean for each segment"},
        {"keywords", "put them in `prompt`"},
        {"languages", "give one as `language`, or none to have it detected"},
        {"known_speaker_names", "Whisper does not tell speakers apart"},
        {"known_speaker_references", "Whisper does not tell speakers apart"},
    };
    for (size_t i = 0; i < APP_COUNT(unsupported); i++) {
        const char *name = unsupported[i][0];
        const server_form_field *field = server_form_find(form, name, NULL);
        if (field && field->size > 0) {
            return server_refuse_unsupported(call, name, unsupported[i][1]);
        }
    }
    return true;
}

static bool read_delivery(answer *self, const server_form *form) {
    server_call *call = self->call;
    const char *name = "json";
    const char *stream = "false";
    if (!server_form_get_text(call, form, "response_format", &name) ||
        !server_form_get_text(call, form, "stream", &stream)) {
        return false;
    }
    for (size_t i = 0; i < APP_COUNT(formats); i++) {
        self->format = strcmp(name, formats[i].name) == 0 ? &formats[i] : self->format;
    }
    if (!self->format) {
        return server_refuse(call, "response_format",
                             "`response_format` must be json, text, srt, vtt or verbose_json, not '%.64s'", name);
    }

    self->is_streamed = strcasecmp(stream, "true") == 0 || strcmp(stream, "1") == 0;
    if (!self->is_streamed && strcasecmp(stream, "false") != 0 && strcmp(stream, "0") != 0) {
        return server_refuse(call, "stream", "`stream` must be true or false");
    }
    return !self->is_streamed || self->format->transcript == QN_TRANSCRIPT_TXT ||
           server_refuse(call, "stream", "a stream has only text, so its `response_format` must be json or text");
}

// Segments are listed whatever is asked for.
static bool read_granularities(server_call *call, const server_form *form, server_speech_request *request) {
    static const char name[] = "timestamp_granularities";
    for (const server_form_field *field = NULL; (field = server_form_find(form, name, field)) != NULL;) {
        bool is_word = strcmp(field->value, "word") == 0;
        if (!is_word && field->size > 0 && strcmp(field->value, "segment") != 0) {
            return server_refuse(call, name, "each of `%s` must be word or segment", name);
        }
        request->options.word_timestamps |= is_word;
    }
    return !request->options.word_timestamps || request->format != QN_TRANSCRIPT_TXT ||
           server_refuse(call, name, "the times of words need `response_format` to be verbose_json, srt or vtt");
}

static bool read_temperature(server_call *call, const server_form *form, float *temperature) {
    const char *text = "0";
    if (!server_form_get_text(call, form, "temperature", &text)) {
        return false;
    }
    char *end = NULL;
    *temperature = strtof(text, &end);
    return (!*end && *temperature >= 0 && *temperature <= 1) ||
           server_refuse(call, "temperature", "`temperature` must be a number from 0 to 1");
}

static bool read_request(answer *self, const server_form *form, server_speech_request *request) {
    server_call *call = self->call;
    const char *name = NULL;
    request->model = server_form_get_text(call, form, "model", &name) ? server_find_model(call, name, true) : NULL;
    if (!request->model || !check_supported(call, form) || !read_delivery(self, form)) {
        return false;
    }

    const server_form_field *file = server_form_find(form, "file", NULL);
    if (!file || server_form_find(form, "file", file)) {
        return server_refuse(call, "file", "the form must have one `file`, as from curl -F file=@speech.wav");
    }
    request->file = file->value;
    request->file_size = file->size;
    request->format = self->format->transcript;
    return server_form_get_text(call, form, "language", &request->options.language) &&
           server_form_get_text(call, form, "prompt", &request->options.prompt) &&
           read_temperature(call, form, &request->options.temperature) && read_granularities(call, form, request);
}

static bool serve(server_call *call, bool translates) {
    server_form form;
    server_speech_request request = {0};
    quern_transcription_options_init(&request.options, sizeof request.options);
    request.options.translate = translates;

    answer *self = server_alloc(call, 1, sizeof *self);
    if (!self) {
        return false;
    }
    self->call = call;
    if (!server_read_form(call, &form) || !read_request(self, &form, &request)) {
        return false;
    }
    self->speech = server_speech_start(call, &request);
    server_text_release(&call->body);
    return self->speech && (self->is_streamed ? send_stream(self) : send_whole(self));
}

bool server_check_speech(server_call *call) {
    return server_find_model(call, NULL, true) != NULL;
}

bool server_audio_transcriptions(server_call *call) {
    return serve(call, false);
}

bool server_audio_translations(server_call *call) {
    return serve(call, true);
}
