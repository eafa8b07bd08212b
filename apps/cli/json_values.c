// JSON values from the program's names and figures.
#include "json_values.h"

#include <math.h>
#include <string.h>

#include "output.h"

bool cli_json_add(json_object *object, const char *key, json_object *value) {
    if (!object) {
        json_object_put(value);
    }
    return object && value && qn_tree_set(object, key, value);
}

bool cli_json_add_count(json_object *object, const char *key, uint64_t count) {
    return cli_json_add(object, key, json_object_new_uint64(count));
}

bool cli_json_push(json_object *array, json_object *value) {
    bool ok = array && value && json_object_array_add(array, value) == 0;
    if (!ok) {
        json_object_put(value);
    }
    return ok;
}

json_object *cli_json_string(const char *text) {
    quern_error error;
    cli_text valid = {0};
    bool ok = cli_text_append(&valid, "", 0, &error);
    for (size_t left = strlen(text), length = 0; ok && left > 0; text += length, left -= length) {
        int32_t character = 0;
        length = cli_read_character(text, left, &character);
        ok = character < 0 ? cli_text_append_string(&valid, "\xEF\xBF\xBD", &error)
                           : cli_text_append(&valid, text, length, &error);
    }
    json_object *string = ok ? json_object_new_string(valid.data) : NULL;
    cli_text_release(&valid);
    return string;
}

json_object *cli_json_real(double value, int digits) {
    char text[64];
    value = isfinite(value) ? value : 0; // JSON has no word for the others
    snprintf(text, sizeof text, "%.*f", digits, value);
    return json_object_new_double_s(value, text);
}

bool cli_json_print(json_object *value, bool is_indented, quern_error *error) {
    char *text = qn_tree_text(value, is_indented);
    if (!text) {
        return app_out_of_memory(error);
    }
    cli_write(text, strlen(text));
    quern_free(text);
    return true;
}
