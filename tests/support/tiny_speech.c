// Widens the tiny Whisper's vocabulary.
#include "support/tiny_speech.h"

#include <stdio.h>
#include <string.h>

static const char *const markers[] = {
    "<|endoftext|>",  "<|startoftranscript|>", "<|en|>",          "<|es|>",       "<|ja|>",           "<|translate|>",
    "<|transcribe|>", "<|startoflm|>",         "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>",
};

json_object *tiny_speech_recipe(void) {
    json_object *recipe = tiny_model_recipe("whisper");
    json_object *config = json_object_object_get(recipe, "config");
    json_object_set_int(json_object_object_get(config, "vocab_size"), TINY_SPEECH_VOCABULARY);
    json_object_set_int(json_object_object_get(config, "eos_token_id"), TINY_END_OF_TEXT);

    const json_object *tensors = json_object_object_get(recipe, "tensors");
    for (size_t index = 0; index < json_object_array_length(tensors); index++) {
        const json_object *row = json_object_array_get_idx(tensors, index);
        if (strstr(json_object_get_string(json_object_object_get(row, "name")), "embed_tokens")) {
            json_object *rows = json_object_array_get_idx(json_object_object_get(row, "shape"), 0);
            json_object_set_int(rows, TINY_SPEECH_VOCABULARY);
        }
    }
    return recipe;
}

static void write_json(const char *folder, const char *name, json_object *content) {
    char path[TEST_PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_int_equal(json_object_to_file(path, content), 0);
}

void tiny_speech_write_recipe(json_object *recipe, const char *folder) {
    tiny_model_write_recipe(recipe, TINY_FOLDER, folder);

    json_object *common = tiny_model_recipe("common");
    json_object *tokenizer = json_object_object_get(json_object_object_get(common, "files"), "tokenizer.json");
    json_object *added = json_object_new_array();
    for (size_t index = 0; index < sizeof markers / sizeof *markers; index++) {
        char text[128];
        (void)snprintf(text, sizeof text,
                       "{\"id\": %zu, \"content\": \"%s\", \"special\": true, \"normalized\": false}",
                       TINY_END_OF_TEXT + index, markers[index]);
        json_object_array_add(added, json_tokener_parse(text));
    }
    json_object_object_add(tokenizer, "added_tokens", added);
    write_json(folder, "tokenizer.json", tokenizer);
    json_object_put(common);

    json_object *empty = json_object_new_object();
    write_json(folder, "tokenizer_config.json", empty);
    write_json(folder, "generation_config.json", empty);
    json_object_put(empty);
}

void tiny_speech_write(const char *folder) {
    json_object *recipe = tiny_speech_recipe();
    tiny_speech_write_recipe(recipe, folder);
    json_object_put(recipe);
}
