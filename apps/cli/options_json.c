// Prints the tables of commands and options as JSON: {COMMAND: {"usage", "summary", "options": [...]}}.
#include "json_values.h"
#include "manual.h"
#include "output.h"

static bool add_text(json_object *object, const char *key, const char *text) {
    return !text || cli_json_add(object, key, cli_json_string(text));
}

static bool add_items(json_object *object, const char *key, const char *list) {
    if (!list) {
        return true;
    }
    json_object *items = json_object_new_array();
    bool ok = cli_json_add(object, key, items);
    char item[CLI_ITEM_SIZE];
    while (ok && cli_next_item(&list, item)) {
        ok = cli_json_push(items, cli_json_string(item));
    }
    return ok;
}

static bool add_range(json_object *object, const cli_option *option) {
    if (option->kind == CLI_REAL) {
        return cli_json_add(object, "minimum", cli_json_real(option->minimum, 2)) &&
               cli_json_add(object, "maximum", cli_json_real(option->maximum, 2));
    }
    return option->maximum == 0 ||
           (cli_json_add(object, "minimum", json_object_new_int64((int64_t)option->minimum)) &&
            cli_json_add(object, "maximum", json_object_new_int64(cli_greatest_integer(option))));
}

static bool add_command(json_object *root, const cli_command *command) {
    json_object *entry = json_object_new_object();
    if (!cli_json_add(root, command->name, entry) || !add_text(entry, "usage", command->usage) ||
        !add_text(entry, "summary", command->summary)) {
        return false;
    }

    json_object *options = json_object_new_array();
    bool ok = cli_json_add(entry, "options", options);
    for (const cli_option *option = cli_options; ok && option < cli_options + cli_option_count; option++) {
        if ((option->commands & command->bit) && option->kind <= CLI_NEEDLESS) {
            json_object *row = json_object_new_object();
            ok = cli_json_push(options, row) && add_items(row, "names", option->names) &&
                 add_text(row, "value", option->value) && add_items(row, "choices", option->choices) &&
                 add_range(row, option) && add_text(row, "help", option->help);
        }
    }
    return ok;
}

bool cli_print_options_json(quern_error *error) {
    json_object *root = json_object_new_object();
    bool ok = true;
    for (size_t i = 0; ok && i < cli_command_count; i++) {
        ok = add_command(root, &cli_commands[i]);
    }
    ok = ok ? cli_json_print(root, true, error) : app_out_of_memory(error);
    json_object_put(root);
    if (ok) {
        putchar('\n');
    }
    return ok;
}
