// The well-known names of a Hugging Face folder, and its index of shards.
#include "hub/folder.h"

#include <string.h>

#include "json/tree.h"

enum {
    MAX_SHARDS = 10000
};

const qn_hub_text_file qn_hub_text_files[] = {
    {QN_HUB_CONFIG, QN_HUB_REQUIRED},
    {"tokenizer.json", QN_HUB_REQUIRED},
    {QN_HUB_TOKENIZER_CONFIG, QN_HUB_OPTIONAL},
    {"generation_config.json", QN_HUB_OPTIONAL},
    {"special_tokens_map.json", QN_HUB_SPARE},
    {"chat_template.jinja", QN_HUB_TEMPLATE},
    {"chat_template.json", QN_HUB_SPARE},
    {"additional_chat_templates/tool_use.jinja", QN_HUB_SPARE},
    {NULL, QN_HUB_SPARE},
};

bool qn_hub_has_inline_template(const char *path) {
    json_object *config = NULL;
    bool has_template =
        qn_tree_read_file(path, &config, NULL) && json_object_object_get(config, "chat_template") != NULL;
    json_object_put(config);
    return has_template;
}

static bool add_shard(json_object *value, const char *folder, qn_hub_files *shards, quern_error *error) {
    const char *shard = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    if (!qn_hub_is_safe_name(shard) || strlen(shard) != (size_t)json_object_get_string_len(value)) {
        return qn_hub_fail(error, QUERN_ERROR_FORMAT, "%s names the shard \"%.100s\", which is no file inside the repo",
                           QN_HUB_SHARD_INDEX, shard);
    }
    if (shards->count >= MAX_SHARDS) {
        return qn_hub_fail(error, QUERN_ERROR_LIMIT, "%s names more than %d shards", QN_HUB_SHARD_INDEX, MAX_SHARDS);
    }

    char name[QN_HUB_FILE_SIZE];
    return qn_hub_format(name, sizeof name, error, "%s%s", folder, shard) &&
           (qn_hub_files_find(shards, name) || qn_hub_files_add(shards, name, error));
}

bool qn_hub_read_shard_index(const char *path, const char *folder, qn_hub_files *shards, quern_error *error) {
    json_object *index = NULL;
    if (!qn_tree_read_file(path, &index, error)) {
        return false;
    }
    json_object *map = json_object_object_get(index, "weight_map");
    if (!json_object_is_type(map, json_type_object) || json_object_object_length(map) == 0) {
        json_object_put(index);
        return qn_hub_fail(error, QUERN_ERROR_FORMAT, "%s is damaged: it has no weight_map", QN_HUB_SHARD_INDEX);
    }

    bool succeeded = true;
    struct json_object_iterator end = json_object_iter_end(map);
    struct json_object_iterator tensor = json_object_iter_begin(map);
    for (; succeeded && !json_object_iter_equal(&tensor, &end); json_object_iter_next(&tensor)) {
        succeeded = add_shard(json_object_iter_peek_value(&tensor), folder, shards, error);
    }
    json_object_put(index);
    qn_hub_files_sort(shards);
    return succeeded;
}
