// `quern pull`, `list` and `rm`: the models in the Hugging Face cache.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "downloads.h"
#include "output.h"
#include "table.h"

bool cli_pull(const cli_settings *settings, quern_error *error) {
    qn_hub_options options = cli_hub_options(settings);
    for (size_t i = 0; i < settings->operands.count; i++) {
        qn_hub_model model;
        if (!qn_hub_pull(settings->operands.items[i], &options, &model, error)) {
            return false;
        }
        cli_write(model.path, strlen(model.path));
        putchar('\n');
        if (!cli_flush(error)) {
            return false;
        }
        cli_note("Ready: `quern run %s` starts it.", model.name);
    }
    return true;
}

static cli_figure local_date(int64_t seconds) {
    cli_figure date = {"unknown"};
    time_t moment = (time_t)seconds;
    struct tm parts;
    if (localtime_r(&moment, &parts)) {
        strftime(date.text, sizeof date.text, "%Y-%m-%d", &parts);
    }
    return date;
}

bool cli_list(const cli_settings *settings, quern_error *error) {
    (void)settings;
    char folder[QN_HUB_PATH_SIZE];
    qn_hub_entry *entries = NULL;
    size_t count = 0;
    if (!qn_hub_cache_folder(folder, error) || !qn_hub_list(&entries, &count, error)) {
        return false;
    }

    cli_table table = {.alignments = "llrll"};
    if (count == 0) {
        cli_note("%s holds no models. `quern pull ORG/REPO` downloads one.", folder);
    } else {
        CLI_TABLE_ROW(&table, "MODEL", "FORMAT", "SIZE", "MODIFIED", "");
    }
    for (size_t i = 0; i < count; i++) {
        const qn_hub_entry *entry = &entries[i];
        CLI_TABLE_ROW(&table, entry->name, entry->format, cli_byte_size(entry->size).text,
                      local_date(entry->modified).text, entry->complete ? "" : "incomplete");
    }
    free(entries);
    return cli_table_finish(&table, error);
}

bool cli_remove(const cli_settings *settings, quern_error *error) {
    for (size_t i = 0; i < settings->operands.count; i++) {
        uint64_t freed = 0;
        if (!qn_hub_remove(settings->operands.items[i], &freed, error)) {
            return false;
        }
        cli_note("Deleted %s, which freed %s.", settings->operands.items[i], cli_byte_size(freed).text);
    }
    return true;
}
