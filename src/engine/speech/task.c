// Checks a transcription's options against its model.
#include "engine/speech/task.h"

#include <string.h>

#include "audio/mel.h"
#include "base/alloc.h"
#include "engine/boundary.h"
#include "engine/speech/speech.h"

enum {
    SMALLEST_CONTEXT = 16,
    PRUNED_DECODER = 4, // turbo and its like have this many times more layers in the encoder, and never translate
};

static const char translators[] = "Use a model that can, such as openai/whisper-small or openai/whisper-large-v3.";

void quern_transcription_options_init(quern_transcription_options *options, size_t size) {
    qn_export_struct(options, size, &size, sizeof size);
}

static const char *path_of(const qn_task *task) {
    return qn_model_file_path(task->engine->model->file);
}

static bool read_language(qn_task *task, const char *name, quern_error *error) {
    const qn_language *english = qn_language_named("en");
    if (!name || !*name || strcmp(name, "auto") == 0) {
        task->language = task->markers.is_multilingual ? NULL : english;
        return true;
    }

    task->language = qn_language_named(name);
    if (!task->language) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "\"%.64s\" is not a language that Whisper knows: give a code or a name, such as es or spanish",
                       name);
    }
    if (task->markers.is_multilingual ? task->markers.languages[task->language - qn_languages] == QN_NO_TOKEN
                                      : task->language != english) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s does not know %s.\nUse a model that does, such as openai/whisper-large-v3.", path_of(task),
                       task->language->name);
    }
    return true;
}

static bool check_translation(const qn_task *task, quern_error *error) {
    const qn_model_summary *summary = &task->engine->model->summary;
    if (!task->markers.is_multilingual) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s knows only English, and cannot translate.\n%s",
                       path_of(task), translators);
    }
    if ((summary->layers - summary->encoder_layers) * PRUNED_DECODER <= summary->encoder_layers) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s is a turbo or distilled model, which was not trained to translate.\n%s", path_of(task),
                       translators);
    }
    return true;
}

// As the model met earlier text in training: after one space.
static bool read_prompt(qn_task *task, const char *prompt, quern_error *error) {
    static const char blanks[] = " \t\r\n";
    prompt = prompt ? prompt + strspn(prompt, blanks) : "";
    size_t size = strlen(prompt);
    while (size > 0 && strchr(blanks, prompt[size - 1])) {
        size--;
    }
    if (size == 0) {
        return true;
    }

    qn_tokens *tokens = &task->prompt;
    if (!qn_reserve(&tokens->ids, &tokens->capacity, 1, sizeof *tokens->ids, error)) {
        return false;
    }
    tokens->ids[tokens->count++] = task->markers.previous;
    qn_bytes text = {0};
    bool encoded = qn_bytes_append(&text, " ", 1, error) && qn_bytes_append(&text, prompt, size, error) &&
                   qn_tokenizer_encode(task->engine->model->tokenizer, (qn_marked_text){text.data, NULL, text.size},
                                       (qn_encode_options){0}, tokens, error);
    qn_bytes_release(&text);
    if (!encoded) {
        qn_error_prefix(error, "the prompt");
        return false;
    }

    for (size_t at = 1; at < tokens->count; at++) {
        if (tokens->ids[at] >= task->markers.end) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "the prompt holds %s, which the model would not take as text",
                           qn_tokenizer_text(task->engine->model->tokenizer, tokens->ids[at]).bytes);
        }
    }
    return tokens->count <= task->context / 2 ||
           qn_fail(error, QUERN_ERROR_CONTEXT, "the prompt has %s tokens, and the limit is %u: shorten it",
                   qn_grouped(tokens->count - 1).text, task->context / 2 - 1);
}

static bool check_numbers(const qn_task *task, quern_error *error) {
    const quern_transcription_options *options = &task->options;
    uint32_t parallel = task->engine->setup.capacity.sequences;
    if (!(options->temperature >= 0 && options->temperature <= 1)) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the temperature of a transcription must be from 0 to 1");
    }
    if (options->beam_size > parallel) {
        return qn_fail(error, QUERN_ERROR_LIMIT,
                       "%u beams were asked for, and the engine decodes %u sequences at once: use fewer, or raise "
                       "`parallel` (-np)",
                       options->beam_size, parallel);
    }
    return task->context >= SMALLEST_CONTEXT ||
           qn_fail(error, QUERN_ERROR_CONTEXT, "a context of %u tokens is too short to transcribe in: the least is %d",
                   task->context, SMALLEST_CONTEXT);
}

bool qn_task_init(qn_task *task, quern_engine *engine, const quern_transcription_options *options, quern_error *error) {
    quern_transcription_options *ours = &task->options;
    task->engine = engine;
    if (!engine->speech) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s is a language model (%s), which takes text. This needs a speech model, such as "
                       "openai/whisper-base.",
                       path_of(task), engine->model->summary.family);
    }
    if (options && !qn_import_struct(ours, sizeof *ours, options, "quern_transcription_options", error)) {
        return false;
    }
    ours->beam_size = ours->beam_size ? ours->beam_size : 1;
    task->markers = *qn_speech_markers(engine->speech);
    task->context = engine->setup.limits.positions;
    task->window_samples = engine->model->summary.mel_frames * QN_MEL_HOP;

    bool read = check_numbers(task, error) && read_language(task, ours->language, error) &&
                (!ours->translate || check_translation(task, error)) && read_prompt(task, ours->prompt, error);
    ours->language = ours->prompt = NULL;
    return read;
}

void qn_task_release(qn_task *task) {
    qn_tokens_release(&task->prompt);
}

uint32_t qn_task_opening(const qn_task *task, const qn_language *language, int32_t tokens[QN_OPENING_TOKENS]) {
    const qn_markers *markers = &task->markers;
    tokens[0] = markers->start;
    if (!task->markers.is_multilingual) {
        return 1;
    }
    tokens[1] = markers->languages[language - qn_languages];
    tokens[2] = task->options.translate ? markers->translate : markers->transcribe;
    return QN_OPENING_TOKENS;
}
