// Errors, growing text, figures and spelling suggestions.
#include "text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

void cli_error_advise(quern_error *error, const char *advice) {
    app_error_set(error, error->status, "%s\n%s", error->message, advice);
}

bool cli_text_append(cli_text *text, const void *data, size_t size, quern_error *error) {
    if (size >= SIZE_MAX / 2 - text->size) {
        return app_out_of_memory(error);
    }
    if (!text->data || text->size + size >= text->capacity) {
        size_t capacity = 2 * (text->size + size) + 1;
        char *grown = realloc(text->data, capacity);
        if (!grown) {
            return app_out_of_memory(error);
        }
        text->data = grown;
        text->capacity = capacity;
    }

    if (size > 0) {
        memcpy(text->data + text->size, data, size);
    }
    text->size += size;
    text->data[text->size] = '\0';
    return true;
}

bool cli_text_append_string(cli_text *text, const char *string, quern_error *error) {
    return cli_text_append(text, string, strlen(string), error);
}

// Reads one character or escape, and returns how many bytes it took.
static size_t read_escape(const char *string, char *byte) {
    static const char letters[] = "nrt\\'\"";
    static const char meanings[] = "\n\r\t\\'\"";

    *byte = string[0];
    if (string[0] != '\\' || string[1] == '\0') {
        return 1;
    }
    const char *letter = strchr(letters, string[1]);
    if (letter) {
        *byte = meanings[letter - letters];
        return 2;
    }
    if (string[1] == 'x' && isxdigit((unsigned char)string[2]) && isxdigit((unsigned char)string[3])) {
        char digits[] = {string[2], string[3], '\0'};
        *byte = (char)strtol(digits, NULL, 16);
        return 4;
    }
    return 1;
}

bool cli_text_append_unescaped(cli_text *text, const char *string, quern_error *error) {
    bool ok = cli_text_append(text, "", 0, error);
    while (ok && *string) {
        char byte = 0;
        string += read_escape(string, &byte);
        ok = cli_text_append(text, &byte, 1, error);
    }
    return ok;
}

void cli_text_release(cli_text *text) {
    free(text->data);
    *text = (cli_text){0};
}

size_t cli_read_character(const char *text, size_t size, int32_t *character) {
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)size, character);
    if (length <= 0) {
        *character = -1;
        return 1;
    }
    return (size_t)length;
}

cli_figure cli_grouped(uint64_t number) {
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);

    cli_figure figure = {{0}};
    char *end = figure.text;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0) {
            *end++ = ',';
        }
        *end++ = digits[i];
    }
    return figure;
}

cli_figure cli_byte_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    while (value >= 1024 && unit + 1 < APP_COUNT(units)) {
        value /= 1024;
        unit++;
    }

    cli_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", unit > 0, value, units[unit]);
    return figure;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

// The edits that turn one word into the other, in any letter case. Swapping two neighbours is one edit.
static size_t edit_distance(const char *from, const char *to) {
    enum {
        LONGEST = 48
    };
    size_t from_length = strnlen(from, LONGEST);
    size_t to_length = strnlen(to, LONGEST);
    size_t cost[LONGEST + 1][LONGEST + 1] = {{0}};

    for (size_t i = 0; i <= from_length; i++) {
        for (size_t j = 0; j <= to_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)from[i - 1]) != tolower((unsigned char)to[j - 1]);
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[from_length][to_length];
}

void cli_nearest_offer(cli_nearest *nearest, const char *candidate) {
    const char *word = nearest->word + strspn(nearest->word, "-");
    const char *bare = candidate + strspn(candidate, "-");

    // An abbreviation, such as --ctx, is as near as one slip of the finger.
    size_t distance = edit_distance(word, bare);
    if (strlen(word) >= 3 && strncmp(word, bare, strlen(word)) == 0) {
        distance = smaller(distance, 1);
    }
    if (nearest->best[0] == '\0' || distance < nearest->distance) {
        snprintf(nearest->best, sizeof nearest->best, "%s", candidate);
        nearest->distance = distance;
    }
}

bool cli_next_item(const char **list, char item[CLI_ITEM_SIZE]) {
    static const char separators[] = ", |";
    *list += strspn(*list, separators);
    size_t length = strcspn(*list, separators);
    snprintf(item, CLI_ITEM_SIZE, "%.*s", (int)smaller(length, CLI_ITEM_SIZE - 1), *list);
    *list += length;
    return length > 0;
}
