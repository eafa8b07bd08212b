// Parses hub names and URLs.
#include "hub/name.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hub/gguf_name.h"
#include "hub/settings.h"

enum {
    MAX_PART_LENGTH = 96 // of an organization or a repo, by the hub's rule
};

static bool is_repo_part(const char *text, size_t length) {
    return length > 0 && length <= MAX_PART_LENGTH && strspn(text, QN_HUB_ALPHANUMERIC "_-.") == length &&
           !strchr("-.", text[0]) && !strchr("-.", text[length - 1]);
}

bool qn_hub_is_repo(const char *text) {
    const char *slash = strchr(text, '/');
    return slash && is_repo_part(text, (size_t)(slash - text)) && is_repo_part(slash + 1, strlen(slash + 1)) &&
           !strstr(text, "--") && !strstr(text, "..");
}

// What follows `start`, which may be in any letter case; NULL if the text starts otherwise.
static const char *after(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

// What follows the hub's address in a URL; NULL if the argument is no URL of the hub.
static const char *url_path(const char *argument) {
    static const char *const schemes[] = {"https://www.", "https://", "http://", "www.", ""};
    static const char *const hosts[] = {"huggingface.co/", "hf.co/"};
    for (size_t i = 0; i < APP_COUNT(schemes); i++) {
        const char *address = after(argument, schemes[i]);
        for (size_t j = 0; address && j < APP_COUNT(hosts); j++) {
            if (after(address, hosts[j])) {
                return after(address, hosts[j]);
            }
        }
    }

    char endpoint[QN_HUB_PATH_SIZE];
    const char *path = qn_hub_endpoint(endpoint, NULL) ? after(argument, endpoint) : NULL;
    return path && *path == '/' ? path + 1 : after(argument, "hf://");
}

bool qn_hub_is_url(const char *argument) {
    return strstr(argument, "://") || url_path(argument);
}

// Ends `*rest` at its first `separator`, and returns the start. `*rest` moves past it, or to the end.
static char *cut(char **rest, char separator) {
    char *start = *rest;
    char *end = strchr(start, separator);
    *rest = end ? end + 1 : start + strlen(start);
    if (end) {
        *end = '\0';
    }
    return start;
}

// Undoes percent-encoding in place, and copies the result if it is a safe name.
static bool decode(char *text, char decoded[QN_HUB_FILE_SIZE]) {
    char *output = text;
    for (const char *input = text; *input; input++) {
        if (*input == '%' && strspn(input + 1, QN_HUB_DIGITS "abcdefABCDEF") >= 2 && !after(input, "%00")) {
            const char digits[] = {input[1], input[2], '\0'};
            *output++ = (char)strtol(digits, NULL, 16);
            input += 2;
        } else {
            *output++ = *input;
        }
    }
    *output = '\0';
    return qn_hub_is_safe_name(text) && qn_hub_format(decoded, QN_HUB_FILE_SIZE, NULL, "%s", text);
}

static bool parse_repo_and_quant(char *text, qn_hub_name *name) {
    bool has_quant = strchr(text, ':') != NULL;
    const char *repo = cut(&text, ':');
    if (!qn_hub_is_repo(repo) || (has_quant && !qn_hub_is_safe_name(text))) {
        return false;
    }

    size_t length = strlen(repo) - (qn_hub_ends_with(repo, ".git") ? strlen(".git") : 0); // as copied from `git clone`
    memcpy(name->repo, repo, length);
    if (strcasecmp(text, "latest") != 0) { // Ollama's tag for the default
        memcpy(qn_hub_ends_with(text, ".gguf") ? name->file : name->quant, text, strlen(text) + 1);
    }
    return true;
}

// `rest` is "tree/REVISION[/FOLDER]", "blob/REVISION/FILE" or "resolve/REVISION/FILE".
static bool parse_place(char *rest, qn_hub_name *name) {
    const char *kind = cut(&rest, '/');
    bool is_folder = strcmp(kind, "tree") == 0;
    if (!is_folder && strcmp(kind, "blob") != 0 && strcmp(kind, "resolve") != 0) {
        return false;
    }
    if (!decode(cut(&rest, '/'), name->revision)) {
        return false;
    }
    if (*rest == '\0') {
        return true;
    }

    char path[QN_HUB_FILE_SIZE];
    if (!decode(rest, path)) {
        return false;
    }
    if (is_folder) {
        return qn_hub_format(name->folder, sizeof name->folder, NULL, "%s/", path);
    }
    if (qn_hub_ends_with(path, ".gguf")) {
        memcpy(name->file, path, strlen(path) + 1);
    } else { // any other file stands for the model beside it
        memcpy(name->folder, path, (size_t)(qn_hub_base_name(path) - path));
    }
    return true;
}

static bool parse_url_path(char *path, qn_hub_name *name) {
    size_t length = strcspn(path, "?#");
    while (length > 0 && path[length - 1] == '/') {
        length--;
    }
    path[length] = '\0';

    char *slash = strchr(path, '/');
    char *place = slash && !after(path, "datasets/") && !after(path, "spaces/") ? slash + 1 : NULL;
    if (!place) {
        return false;
    }
    cut(&place, '/');
    return parse_repo_and_quant(path, name) && (*place == '\0' || parse_place(place, name));
}

bool qn_hub_name_parse(const char *argument, qn_hub_name *name, quern_error *error) {
    *name = (qn_hub_name){.revision = QN_HUB_MAIN};
    const char *path = url_path(argument);
    char text[QN_HUB_PATH_SIZE];
    if (!qn_hub_path(text, error, "%s", path ? path : argument)) {
        return false;
    }

    if (!path && qn_hub_is_url(argument)) {
        return qn_hub_fail(error, QUERN_ERROR_ARGUMENT,
                           "not a URL of the Hugging Face hub. If it is a mirror's, set HF_ENDPOINT to its address");
    }
    if (path ? !parse_url_path(text, name) : !parse_repo_and_quant(text, name)) {
        return qn_hub_fail(error, QUERN_ERROR_ARGUMENT,
                           "not the name of a model on the hub, which is org/repo, org/repo:QUANT or its URL");
    }

    char named[QN_HUB_FILE_SIZE];
    memcpy(named, name->file, sizeof named);
    qn_hub_gguf_part(named, 1, name->file);
    return true;
}
