// Finds the markers in a model's tokenizer.
#include "engine/speech/markers.h"

#include "base/checked.h"
#include "base/json.h"

enum {
    ENGLISH_VOCABULARY = 51864 // of the .en models, whose tokenizers list the languages all the same
};

static bool find_tokens(qn_markers *markers, const quern_model *model, quern_error *error) {
    const qn_tokenizer *tokenizer = model->tokenizer;
    bool says_captions = qn_tokenizer_find_added(tokenizer, "<|nocaptions|>") != QN_NO_TOKEN;
    const struct {
        const char *spelling;
        int32_t *token;
    } wanted[] = {
        {"<|endoftext|>", &markers->end},
        {"<|startoftranscript|>", &markers->start},
        {"<|translate|>", &markers->translate},
        {"<|transcribe|>", &markers->transcribe},
        {"<|startofprev|>", &markers->previous},
        {says_captions ? "<|nocaptions|>" : "<|nospeech|>", &markers->no_speech},
        {"<|notimestamps|>", &markers->no_timestamps},
    };

    markers->vocabulary = (int32_t)qn_model_vocabulary(model);
    int32_t last = 0;
    for (size_t index = 0; index < QN_COUNT(wanted); index++) {
        int32_t token = qn_tokenizer_find_added(tokenizer, wanted[index].spelling);
        if (token <= last || token >= markers->vocabulary - 1) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "%s: its tokenizer has no %s where Whisper's does.\nIt is probably another model's.",
                           qn_model_file_path(model->file), wanted[index].spelling);
        }
        *wanted[index].token = last = token;
    }
    markers->first_timestamp = last + 1;

    for (size_t index = 0; index < QN_LANGUAGE_COUNT; index++) {
        char spelling[16];
        qn_print(spelling, sizeof spelling, "<|%s|>", qn_languages[index].code);
        int32_t token = qn_tokenizer_find_added(tokenizer, spelling);
        markers->languages[index] = token > markers->start && token < markers->translate ? token : QN_NO_TOKEN;
        markers->is_multilingual |= markers->languages[index] != QN_NO_TOKEN;
    }
    return true;
}

static bool read_multilingual(qn_markers *markers, const qn_model_file *file, quern_error *error) {
    static const char name[] = "generation_config.json";
    bool is_multilingual = markers->vocabulary != ENGLISH_VOCABULARY;
    bool read = true;
    if (qn_model_file_has(file, name)) {
        json_object *config = qn_model_file_read_json(file, name, error);
        read = config && qn_json_get_bool(config, "is_multilingual", &is_multilingual, error);
        json_object_put(config);
    }
    markers->is_multilingual &= is_multilingual;
    return read;
}

bool qn_markers_find(qn_markers *markers, const quern_model *model, quern_error *error) {
    *markers = (qn_markers){0};
    return find_tokens(markers, model, error) && read_multilingual(markers, model->file, error);
}
