// Reads the environment, by huggingface_hub's rules.
#include "hub/settings.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    DEFAULT_STALL_SECONDS = 30
};

const char *qn_hub_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either_variable(const char *name, const char *older_name) {
    const char *value = qn_hub_variable(name);
    return value ? value : qn_hub_variable(older_name);
}

static bool is_true(const char *value) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value && i < APP_COUNT(spellings); i++) {
        if (strcasecmp(value, spellings[i]) == 0) {
            return true;
        }
    }
    return false;
}

// Joins the two, with a leading ~ expanded: no shell does that for a Dockerfile or a service.
static bool expand(char path[QN_HUB_PATH_SIZE], const char *folder, const char *rest, quern_error *error) {
    if (strcmp(folder, "~") != 0 && !qn_hub_starts_with(folder, "~/")) {
        return qn_hub_path(path, error, "%s%s", folder, rest);
    }

    const char *home = qn_hub_variable("HOME");
    if (!home) {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : NULL;
    }
    if (!home) {
        return qn_hub_fail(error, QUERN_ERROR_IO, "there is no home folder to hold the cache: set HF_HUB_CACHE");
    }
    return qn_hub_path(path, error, "%s%s%s", home, folder + 1, rest);
}

// `chosen` if it is not NULL, and otherwise `name` inside HF_HOME.
static bool locate(char path[QN_HUB_PATH_SIZE], const char *chosen, const char *name, quern_error *error) {
    if (chosen) {
        return expand(path, chosen, "", error);
    }

    const char *home = qn_hub_variable("HF_HOME");
    const char *caches = qn_hub_variable("XDG_CACHE_HOME");
    char rest[64];
    snprintf(rest, sizeof rest, "%s/%s", home ? "" : "/huggingface", name);
    if (home) {
        return expand(path, home, rest, error);
    }
    return expand(path, caches ? caches : "~/.cache", rest, error);
}

bool qn_hub_cache_folder(char path[QN_HUB_PATH_SIZE], quern_error *error) {
    return locate(path, either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", error);
}

bool qn_hub_own_folder(char path[QN_HUB_PATH_SIZE], const char *name, quern_error *error) {
    const char *caches = qn_hub_variable("XDG_CACHE_HOME");
    char rest[64];
    snprintf(rest, sizeof rest, "/quern/%s", name);
    return expand(path, caches ? caches : "~/.cache", rest, error);
}

bool qn_hub_is_offline(void) {
    return is_true(either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
}

bool qn_hub_endpoint(char url[QN_HUB_PATH_SIZE], quern_error *error) {
    const char *chosen = qn_hub_variable("HF_ENDPOINT");
    if (!qn_hub_path(url, error, "%s", chosen ? chosen : "https://huggingface.co")) {
        return false;
    }

    for (size_t length = strlen(url); length > 0 && url[length - 1] == '/'; length--) {
        url[length - 1] = '\0';
    }
    if (!qn_hub_starts_with(url, "https://") && !qn_hub_starts_with(url, "http://")) {
        return qn_hub_fail(error, QUERN_ERROR_ARGUMENT, "HF_ENDPOINT is \"%s\": it must start with https:// or http://",
                           url);
    }
    return true;
}

// Leaves `text` as it is if there is no such file.
static void read_token_file(char *text, size_t size) {
    char path[QN_HUB_PATH_SIZE];
    FILE *file = locate(path, qn_hub_variable("HF_TOKEN_PATH"), "token", NULL) ? fopen(path, "r") : NULL;
    if (file) {
        text[fread(text, 1, size - 1, file)] = '\0';
        fclose(file);
    }
}

bool qn_hub_token(char token[QN_HUB_TOKEN_SIZE], quern_error *error) {
    static const char spaces[] = " \t\r\n";
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    token[0] = '\0';
    if (is_true(qn_hub_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) {
        return true;
    }

    char stored[2 * QN_HUB_TOKEN_SIZE] = "";
    const char *text = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *source = text ? "HF_TOKEN" : "the token file";
    if (!text) {
        read_token_file(stored, sizeof stored);
        text = stored + (qn_hub_starts_with(stored, byte_order_mark) ? strlen(byte_order_mark) : 0);
    }

    text += strspn(text, spaces);
    size_t length = strspn(text, QN_HUB_ALPHANUMERIC "-._~+/=:");
    if (length >= QN_HUB_TOKEN_SIZE || text[length + strspn(text + length, spaces)] != '\0') {
        return qn_hub_fail(error, QUERN_ERROR_ARGUMENT, "%s holds no valid token: one word such as hf_... is expected",
                           source);
    }
    memcpy(token, text, length);
    token[length] = '\0';
    return true;
}

double qn_hub_stall_seconds(void) {
    const char *text = qn_hub_variable("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? (double)seconds : DEFAULT_STALL_SECONDS;
}
