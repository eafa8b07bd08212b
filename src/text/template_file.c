// Any text is valid Jinja, so a failed download would pass for a template that ignores the conversation.
#include "text/template_file.h"

#include <string.h>

#include "base/checked.h"
#include "base/strings.h"

enum {
    LONGEST_QUOTE = 60 // bytes
};

static const char white_space[] = " \t\r\n";

static const char web_page[] = "this is an HTML page, not a chat template.\n"
                               "Download the file from its /resolve/ link, not from its web page (/blob/).";

// These are told by their start, since the web page of a template holds its tags too.
static const struct {
    const char *start;
    const char *message;
} impostors[] = {
    {"version https://git-lfs", "this is a Git LFS pointer, not a chat template.\n"
                                "Run `git lfs pull` in its repository."},
    {"<!doctype html", web_page},
    {"<html", web_page},
    {"<head>", web_page},
    {"<?xml", "this is an XML document, not a chat template.\n"
              "It is probably a server's error message: download the file again."},
};

static bool starts_like_json(const char *start) {
    return *start == '{' && strspn(start + 1 + strspn(start + 1, white_space), "\"}") > 0;
}

// A template may start as JSON does, so text that does not parse is at fault only if it has the key.
static bool read_settings(const qn_bytes *text, json_object **settings, quern_error *error) {
    quern_error cause;
    *settings = qn_json_parse_object(text->data, text->size, QN_JSON_HUGE_AS_FLOAT | QN_JSON_NUL_IN_KEYS, &cause);
    if (!*settings) {
        bool may_be_jinja = cause.status != QUERN_ERROR_MEMORY && !strstr(text->data, "\"chat_template\"");
        return may_be_jinja || qn_fail_with(error, &cause);
    }
    if (qn_json_member(*settings, "chat_template")) {
        return true;
    }

    json_object_put(*settings);
    *settings = NULL;
    return qn_fail(error, QUERN_ERROR_FORMAT, "this is JSON with no \"chat_template\", not a chat template");
}

static bool check_tags(const char *start, quern_error *error) {
    if (strstr(start, "{{") || strstr(start, "{%")) {
        return true;
    }
    int length = 0;
    while (length < LONGEST_QUOTE && start[length] >= ' ' && start[length] <= '~') {
        length++;
    }
    return qn_fail(error, QUERN_ERROR_FORMAT,
                   "this is not a chat template: it has no Jinja tag, such as {{ or {%%, and starts \"%.*s\"", length,
                   start);
}

bool qn_template_file_identify(const qn_bytes *text, json_object **settings, quern_error *error) {
    *settings = NULL;
    const char *start = text->size > 0 ? text->data + strspn(text->data, white_space) : "";
    if (*start == '\0') {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the chat template is empty");
    }
    for (size_t i = 0; i < QN_COUNT(impostors); i++) {
        if (qn_starts_with_any_case(start, impostors[i].start)) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "%s", impostors[i].message);
        }
    }

    if (starts_like_json(start) && !read_settings(text, settings, error)) {
        return false;
    }
    return *settings || check_tags(start, error);
}
