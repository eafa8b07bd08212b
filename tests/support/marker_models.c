// Tiny models with the markers and templates of real ones.
#include "support/marker_models.h"

#include <string.h>

#include "base/file.h"

enum {
    TYPE_CONTROL = 3,
    TYPE_USER_DEFINED = 4,
    FIRST_SPARE_TOKEN = 14, // up to 31, these are control characters
};

quern_model *open_with(const char *variant, const vocabulary *added) {
    json_object *recipe = tiny_model_recipe(variant);
    json_object *common = tiny_model_recipe("common");
    json_object *shared = json_object_object_get(common, "metadata");
    json_object *tokens = json_object_object_get(shared, "tokenizer.ggml.tokens");
    json_object *types = json_object_object_get(shared, "tokenizer.ggml.token_type");

    size_t id = FIRST_SPARE_TOKEN;
    for (int is_word = 0; is_word < 2; is_word++) {
        for (const char *const *text = is_word ? added->words : added->controls; *text; text++, id++) {
            json_object_array_put_idx(tokens, id, json_object_new_string(*text));
            json_object_array_put_idx(types, id, json_object_new_int(is_word ? TYPE_USER_DEFINED : TYPE_CONTROL));
        }
    }
    json_object *metadata = json_object_object_get(recipe, "metadata");
    json_object_object_add(metadata, "tokenizer.ggml.tokens", json_object_get(tokens));
    json_object_object_add(metadata, "tokenizer.ggml.token_type", json_object_get(types));

    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "reasoning.gguf");
    tiny_model_write_recipe(recipe, TINY_GGUF, path);
    json_object_put(common);
    json_object_put(recipe);
    return open_model(path);
}

qn_bytes read_template(const char *name) {
    quern_error error;
    qn_bytes source = {0};
    if (strchr(name, '{')) {
        assert_succeeded(qn_bytes_append(&source, name, strlen(name), &error), &error);
        return source;
    }

    char file[128];
    char path[TEST_PATH_SIZE];
    qn_print(file, sizeof file, "templates/permissive/%s.jinja", name);
    test_data_path(path, file);
    assert_succeeded(qn_file_read_whole(path, 1 << 20, &source, &error), &error);
    return source;
}

quern_engine *engine_with_template(const quern_model *model, const char *name, uint32_t context) {
    qn_bytes source = read_template(name);
    quern_engine_options settings = engine_options();
    settings.context = context;
    settings.chat_template = source.data;
    quern_engine *engine = create_engine(model, &settings);
    qn_bytes_release(&source);
    return engine;
}
