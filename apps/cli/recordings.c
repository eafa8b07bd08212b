// Tells the model from the recordings, lists folders, and names the transcripts.
#include "recordings.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "hub/hub.h"
#include "output.h"

static const char media_extensions[] = "wav|wave|w64|rf64|flac|mp3|mp2|mpga|ogg|oga|opus|spx|aif|aiff|aifc|au|caf|sph|"
                                       "m4a|m4b|aac|ac3|amr|wma|wv|ape|mka|weba|webm|mp4|m4v|mov|mkv|avi|wmv|flv|mpg|"
                                       "mpeg|ts|mts|m2ts|ogv|3gp";

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// With its dot. If there is none, the end of `path`.
static const char *extension_of(const char *path) {
    const char *name = file_name(path);
    const char *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

static bool has_extension(const char *path, const char *extensions) {
    const char *extension = extension_of(path);
    char item[CLI_ITEM_SIZE];
    while (*extension && cli_next_item(&extensions, item)) {
        if (strcasecmp(item, extension + 1) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_folder(const char *path) {
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool join(char path[QN_HUB_PATH_SIZE], const char *folder, const char *name) {
    const char *slash = *folder && !*file_name(folder) ? "" : "/";
    return snprintf(path, QN_HUB_PATH_SIZE, "%s%s%s", folder, slash, name) < QN_HUB_PATH_SIZE;
}

// ---- Inputs ---------------------------------------------------------------------------------------------------------

static bool starts_like_a_model(const char *path) {
    char start[4];
    FILE *file = fopen(path, "rb");
    bool is_read = file && fread(start, sizeof start, 1, file) == 1;
    if (file) {
        fclose(file);
    }
    return is_read && (memcmp(start, "lmgg", sizeof start) == 0 || memcmp(start, "GGUF", sizeof start) == 0);
}

// What does not exist is a hub name, unless it is named like a recording, or is one word that stands alone.
static bool is_model(const char *argument, bool is_alone) {
    struct stat status;
    char config[QN_HUB_PATH_SIZE];
    if (strcmp(argument, "-") == 0) {
        return false;
    }
    if (stat(argument, &status) != 0) {
        return !has_extension(argument, media_extensions) &&
               (!is_alone || strchr(argument, '/') || strchr(argument, ':'));
    }
    if (S_ISDIR(status.st_mode)) {
        return join(config, argument, "config.json") && (access(config, F_OK) == 0 || errno == EIO);
    }
    return S_ISREG(status.st_mode) &&
           (has_extension(argument, "bin|gguf|safetensors|json|pt") || starts_like_a_model(argument));
}

static bool add_file(cli_recordings *list, const char *path, quern_error *error) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        cli_recording *items = realloc(list->items, capacity * sizeof *items);
        if (!items) {
            return app_out_of_memory(error);
        }
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count] = (cli_recording){.path = strdup(path)};
    return list->items[list->count++].path || app_out_of_memory(error);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool add_folder(cli_recordings *list, const char *folder, quern_error *error) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0) {
        return app_fail(error, QUERN_ERROR_IO, "cannot read %s: %s", folder, strerror(errno));
    }

    size_t before = list->count;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char path[QN_HUB_PATH_SIZE];
        ok = ok && (join(path, folder, entries[i]->d_name) ||
                    app_fail(error, QUERN_ERROR_LIMIT, "%.300s: a path in this folder is too long", folder));
        if (ok && has_extension(path, media_extensions) && !is_folder(path)) {
            ok = add_file(list, path, error);
        }
        free(entries[i]);
    }
    free(entries);

    size_t taken = list->count - before;
    if (ok && taken == 0 && is_model(folder, false)) {
        return cli_wrong_usage(error, "%s is a model's folder. The one model comes first, or after -m.", folder);
    }
    if (ok && taken < (size_t)count) {
        cli_note("%s: %zu of %d entries are named like audio or video files. The others are left out.", folder, taken,
                 count);
    }
    return ok;
}

static bool list_inputs(cli_recordings *list, const cli_settings *settings, bool *has_folder, quern_error *error) {
    size_t first = 0;
    if (settings->operands.count > 0) {
        list->model = settings->operands.items[0];
    } else if (settings->input_count > 0 && is_model(settings->inputs[0], settings->input_count == 1)) {
        list->model = settings->inputs[first++];
    }
    if (first == settings->input_count) {
        return cli_is_terminal(stdin) ? cli_wrong_usage(error, "`transcribe` needs an AUDIO file. For example:\n%s",
                                                        settings->command->example)
                                      : add_file(list, "-", error);
    }

    size_t pipes = 0;
    for (size_t i = first; i < settings->input_count; i++) {
        const char *path = settings->inputs[i];
        pipes += strcmp(path, "-") == 0;
        *has_folder = *has_folder || is_folder(path);
        if (!(is_folder(path) ? add_folder(list, path, error) : add_file(list, path, error))) {
            return false;
        }
    }
    if (list->count == 0) {
        return app_fail(error, QUERN_ERROR_IO, "%s holds no audio or video files", settings->inputs[first]);
    }
    return pipes <= 1 || cli_wrong_usage(error, "standard input, -, can be given only once");
}

// ---- Outputs --------------------------------------------------------------------------------------------------------

typedef struct stem {
    const char *text;
    int size;
} stem;

static stem stem_of(const char *path) {
    const char *name = strcmp(path, "-") == 0 ? "stdin" : file_name(path);
    return (stem){name, (int)(extension_of(name) - name)};
}

// Letter case is left aside, as some file systems do.
static bool is_taken(const cli_recordings *list, const char *output) {
    for (size_t i = 0; i < list->count && list->items[i].output; i++) {
        if (strcasecmp(list->items[i].output, output) == 0) {
            return true;
        }
    }
    return false;
}

// NAME.txt, or for later recordings of that name NAME-2.txt and so on.
static bool name_output(cli_recordings *list, size_t index, const char *extension, quern_error *error) {
    cli_recording *recording = &list->items[index];
    stem own = stem_of(recording->path);
    size_t number = 0;
    for (size_t i = 0; i < index; i++) {
        stem other = stem_of(list->items[i].path);
        number += other.size == own.size && strncasecmp(other.text, own.text, (size_t)own.size) == 0;
    }

    char output[QN_HUB_PATH_SIZE];
    do {
        char name[QN_HUB_PATH_SIZE];
        char suffix[24] = "";
        if (++number > 1) {
            snprintf(suffix, sizeof suffix, "-%zu", number);
        }
        snprintf(name, sizeof name, "%.*s%s.%s", own.size, own.text, suffix, extension);
        if (!join(output, list->folder, name)) {
            return app_fail(error, QUERN_ERROR_LIMIT, "%.300s: the path of its transcript is too long",
                            recording->path);
        }
    } while (is_taken(list, output));

    if (number > 1) {
        cli_note("%s goes to %s, since another recording has its name.", recording->path, output);
    }
    recording->output = strdup(output);
    return recording->output || app_out_of_memory(error);
}

static bool name_outputs(cli_recordings *list, const cli_settings *settings, bool is_many, quern_error *error) {
    const char *output =
        settings->output_path && strcmp(settings->output_path, "-") != 0 ? settings->output_path : NULL;
    const char *format = settings->transcript_format ? settings->transcript_format : "txt";
    qn_transcript_find_format(format, &list->format);
    if (!output) {
        return list->count == 1 || list->format == QN_TRANSCRIPT_TXT ||
               cli_wrong_usage(error, "several transcripts as %s need a file each: add -o FOLDER", format);
    }
    if (!*output) {
        return cli_wrong_usage(error, "-o needs a file or a folder, not an empty name");
    }

    const char *extension = extension_of(output);
    qn_transcript_format implied = list->format;
    bool names_format = *extension && !is_folder(output) && qn_transcript_find_format(extension + 1, &implied);
    if (!is_many && *file_name(output) && !is_folder(output)) {
        list->format = settings->transcript_format ? list->format : implied;
        list->items[0].output = strdup(output);
        return list->items[0].output || app_out_of_memory(error);
    }
    if (names_format) {
        return cli_wrong_usage(error, "for several recordings -o names a folder, not the file '%s'", output);
    }

    list->folder = output;
    bool ok = true;
    for (size_t i = 0; ok && i < list->count; i++) {
        ok = name_output(list, i, format, error);
    }
    return ok;
}

typedef struct identity {
    bool is_file;
    dev_t device;
    ino_t inode;
} identity;

// "-" stands for `descriptor`.
static identity identify(const char *path, int descriptor) {
    struct stat status;
    if (!path || (strcmp(path, "-") == 0 ? fstat(descriptor, &status) : stat(path, &status)) != 0) {
        return (identity){0};
    }
    return (identity){S_ISREG(status.st_mode), status.st_dev, status.st_ino};
}

// `inputs` has one for each recording, and then the model's.
static bool check_not_input(const cli_recordings *list, const identity *inputs, const char *output,
                            quern_error *error) {
    identity own = identify(output, STDOUT_FILENO);
    for (size_t i = 0; own.is_file && i <= list->count; i++) {
        if (inputs[i].is_file && inputs[i].device == own.device && inputs[i].inode == own.inode) {
            return cli_wrong_usage(error, "%s is an input, and would be overwritten", output);
        }
    }
    return true;
}

static bool check_outputs(const cli_recordings *list, const cli_settings *settings, quern_error *error) {
    identity *inputs = calloc(list->count + 1, sizeof *inputs);
    if (!inputs) {
        return app_out_of_memory(error);
    }
    for (size_t i = 0; i <= list->count; i++) {
        inputs[i] = identify(i < list->count ? list->items[i].path : list->model, STDIN_FILENO);
    }

    bool ok = true;
    for (size_t i = 0; ok && i < list->count; i++) {
        const char *output = list->items[i].output;
        ok = check_not_input(list, inputs, output, error) &&
             (!output || !has_extension(output, media_extensions) ||
              cli_wrong_usage(error, "-o names the transcript, and '%s' is named like a recording", output));
    }
    const char *const reports[] = {settings->stats_path, settings->profile_path};
    for (size_t i = 0; ok && i < APP_COUNT(reports); i++) {
        ok = check_not_input(list, inputs, reports[i], error) &&
             (!reports[i] || !is_taken(list, reports[i]) ||
              cli_wrong_usage(error, "%s would hold both a transcript and figures", reports[i]));
    }
    free(inputs);
    return ok;
}

bool cli_recordings_list(cli_recordings *list, const cli_settings *settings, quern_error *error) {
    *list = (cli_recordings){0};
    bool has_folder = false;
    return list_inputs(list, settings, &has_folder, error) &&
           name_outputs(list, settings, has_folder || list->count > 1, error) && check_outputs(list, settings, error);
}

void cli_recordings_release(cli_recordings *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].output);
    }
    free(list->items);
    *list = (cli_recordings){0};
}
