// Checks an engine's options, and fills in their defaults.
#include "engine/setup/settings.h"

#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "engine/boundary.h"

enum {
    DEFAULT_BATCH = 2048,
    DEFAULT_UBATCH = 512,
};

static const char *const feature_names[QN_FEATURE_COUNT] = {
    [QN_FEATURE_REUSE] = "reuse",
    [QN_FEATURE_FUSION] = "fusion",
    [QN_FEATURE_STATE_INIT] = "state-init",
    [QN_FEATURE_SPECULATION] = "speculation",
    [QN_FEATURE_PREFIX_CACHE] = "prefix-cache",
};

void quern_engine_options_init(quern_engine_options *options, size_t size) {
    qn_export_struct(options, size, &size, sizeof size);
}

const char *quern_quant_name(size_t index) {
    const qn_recipe *recipe = qn_recipe_at(index);
    return recipe ? recipe->name : NULL;
}

// Copies the next item of a list in lower case, with no spaces around it, and cut if it is longer than any valid one.
// Returns the rest of the list, or NULL after the last item.
static const char *next_item(const char *list, qn_list_item item) {
    list += strspn(list, " ");
    size_t span = strcspn(list, ",");
    size_t size = qn_min(span, sizeof(qn_list_item) - 1);
    while (size > 0 && list[size - 1] == ' ') {
        size--;
    }

    for (size_t at = 0; at < size; at++) {
        item[at] = qn_lower_case(list[at]);
    }
    item[size] = '\0';
    return list[span] == ',' ? list + span + 1 : NULL;
}

static bool read_disabled(qn_settings *settings, quern_error *error) {
    for (const char *list = settings->options.disable; qn_is_given(list);) {
        qn_list_item item;
        list = next_item(list, item);

        size_t feature = 0;
        while (feature < QN_FEATURE_COUNT && strcmp(item, feature_names[feature]) != 0) {
            feature++;
        }
        if (feature == QN_FEATURE_COUNT) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT,
                           "cannot disable \"%s\": choose from reuse, fusion, state-init, speculation and prefix-cache",
                           item);
        }
        settings->disabled[feature] = true;
    }
    return true;
}

static bool read_devices(qn_settings *settings, quern_error *error) {
    for (const char *list = settings->options.devices; qn_is_given(list); settings->device_count++) {
        if (settings->device_count == QN_MAX_DEVICES) {
            return qn_fail(error, QUERN_ERROR_LIMIT, "an engine can use at most %d devices", QN_MAX_DEVICES);
        }

        char *name = settings->devices[settings->device_count];
        list = next_item(list, name);
        for (uint32_t earlier = 0; earlier < settings->device_count; earlier++) {
            if (strcmp(name, settings->devices[earlier]) == 0) {
                return qn_fail(error, QUERN_ERROR_ARGUMENT, "the device \"%s\" is named twice", name);
            }
        }
    }
    return true;
}

static bool read_quant(qn_settings *settings, quern_error *error) {
    const char *name = settings->options.quant;
    if (!qn_is_given(name)) {
        return true;
    }

    settings->model.recipe = qn_recipe_named(name, error);
    return settings->model.recipe != NULL;
}

static bool read_cache_type(const char *name, qn_kv_type *type, quern_error *error) {
    qn_type named = qn_is_given(name) ? qn_type_named(name) : QN_TYPE_F16;
    if (named == QN_TYPE_F16 || named == QN_TYPE_Q8_0) {
        *type = named == QN_TYPE_F16 ? QN_KV_F16 : QN_KV_Q8_0;
        return true;
    }
    quern_status status = named == QN_TYPE_LIMIT ? QUERN_ERROR_ARGUMENT : QUERN_ERROR_UNSUPPORTED;
    return qn_fail(error, status, "the KV cache cannot be of type \"%.64s\": use f16 or q8_0", name);
}

// An empty name is most likely a variable that was never set, and would silently keep nothing.
static bool check_folder(const char *what, const char *folder, quern_error *error) {
    return !folder || *folder || qn_fail(error, QUERN_ERROR_ARGUMENT, "%s folder has an empty name", what);
}

static bool check_count(const char *what, uint32_t count, uint32_t limit, quern_error *error) {
    return count <= limit || qn_fail(error, QUERN_ERROR_LIMIT, "%s %s were asked for, and the limit is %s",
                                     qn_grouped(count).text, what, qn_grouped(limit).text);
}

bool qn_settings_read(qn_settings *settings, const quern_engine_options *options, quern_error *error) {
    *settings = (qn_settings){0};
    quern_engine_options *ours = &settings->options;
    if (options && !qn_import_struct(ours, sizeof *ours, options, "quern_engine_options", error)) {
        return false;
    }

    settings->parallel = ours->parallel ? ours->parallel : 1;
    settings->step_tokens =
        (uint32_t)qn_min(ours->batch ? ours->batch : DEFAULT_BATCH, ours->ubatch ? ours->ubatch : DEFAULT_UBATCH);
    settings->batch_tokens = (uint32_t)qn_min(ours->batch ? ours->batch : DEFAULT_BATCH, QN_MAX_STEP_TOKENS);
    settings->most_step_tokens = ours->ubatch ? settings->step_tokens : settings->batch_tokens;

    return check_count("parallel requests", settings->parallel, QN_MAX_PARALLEL, error) &&
           check_count("tokens in a step", settings->step_tokens, QN_MAX_STEP_TOKENS, error) &&
           check_count("threads", ours->threads, QN_MAX_THREADS, error) &&
           read_cache_type(ours->cache_type_k, &settings->model.key_type, error) &&
           read_cache_type(ours->cache_type_v, &settings->model.value_type, error) &&
           check_folder("the model cache's", ours->model_cache, error) &&
           check_folder("the program cache's", ours->program_cache, error) &&
           check_folder("the tuning", ours->tuning_dir, error) && read_quant(settings, error) &&
           read_devices(settings, error) && read_disabled(settings, error);
}

void qn_settings_log(const qn_settings *settings, quern_log_level level, const char *format, ...) {
    if (!settings->options.on_log) {
        return;
    }

    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(message, sizeof message, format, arguments);
    va_end(arguments);
    settings->options.on_log(settings->options.user_data, level, message);
}
