// Writing to standard output and standard error, on a terminal or off one.
#include "output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utf8proc.h>

#include "worker/entry.h"

enum {
    MESSAGE_SIZE = 2048,
    BAR_WIDTH = 20,
};

static bool colour_is_off;
static bool status_is_shown;
static int output_failure; // the errno of the first write to standard output that failed

bool cli_is_terminal(FILE *stream) {
    return reaches_terminal(fileno(stream));
}

bool cli_can_redraw(FILE *stream) {
    const char *kind = getenv("TERM");
    return cli_is_terminal(stream) && !(kind && strcmp(kind, "dumb") == 0);
}

void cli_turn_colour_off(void) {
    colour_is_off = true;
}

const char *cli_style_code(FILE *stream, cli_style style) {
    static const char *const codes[] = {
        [CLI_PLAIN] = "\033[0m", [CLI_FAINT] = "\033[2m", [CLI_PROMPT] = "\033[1;32m", [CLI_ALARM] = "\033[1;31m"};
    const char *no_colour = getenv("NO_COLOR");
    return cli_can_redraw(stream) && !colour_is_off && !(no_colour && *no_colour) ? codes[style] : "";
}

// Writes at most `limit` columns and returns their count. `line_break` stands for a newline; with NULL, newlines and
// tabs are escaped too. With a NULL stream it only measures. Escapes are JSON's, so that JSON stays valid.
static size_t write_harmless(FILE *stream, const char *text, size_t size, const char *line_break, size_t limit) {
    size_t columns = 0;
    for (size_t at = 0, length = 0; at < size; at += length) {
        utf8proc_int32_t character = 0;
        length = cli_read_character(text + at, size - at, &character);

        char shown[16] = {0};
        size_t width = 0;
        if (line_break && (character == '\n' || character == '\r' || character == '\t')) {
            snprintf(shown, sizeof shown, "%s", character == '\n' ? line_break : character == '\t' ? "\t" : "");
        } else if (character < 0) {
            width = (size_t)snprintf(shown, sizeof shown, "\\x%02x", (unsigned char)text[at]);
        } else if (utf8proc_category(character) == UTF8PROC_CATEGORY_CC) {
            width = (size_t)snprintf(shown, sizeof shown, "\\u%04x", (unsigned)character);
        } else {
            memcpy(shown, text + at, length);
            width = (size_t)utf8proc_charwidth(character);
        }

        if (width > limit - columns) {
            break;
        }
        columns += width;
        if (stream) {
            fputs(shown, stream);
        }
    }
    return columns;
}

static void note_output_failure(void) {
    if (output_failure == 0 && ferror(stdout)) {
        output_failure = errno ? errno : EIO;
    }
}

void cli_write(const char *text, size_t size) {
    cli_status_clear();
    if (cli_is_terminal(stdout)) {
        write_harmless(stdout, text, size, "\n", SIZE_MAX);
    } else if (size > 0) {
        fwrite(text, 1, size, stdout);
    }
    note_output_failure();
}

void cli_write_cell(const char *text, size_t width) {
    cli_status_clear();
    size_t columns = write_harmless(stdout, text, strlen(text), NULL, SIZE_MAX);
    printf("%*s", columns < width ? (int)(width - columns) : 0, "");
    note_output_failure();
}

size_t cli_cell_width(const char *text) {
    return write_harmless(NULL, text, strlen(text), NULL, SIZE_MAX);
}

bool cli_flush(quern_error *error) {
    fflush(stdout);
    note_output_failure();
    if (output_failure != 0) {
        return app_fail(error, QUERN_ERROR_IO, "cannot write to standard output: %s", strerror(output_failure));
    }
    return true;
}

bool cli_output_is_closed(void) {
    return output_failure == EPIPE;
}

static void write_message(cli_style style, bool is_named, const char *message) {
    cli_status_clear();
    fputs(cli_style_code(stderr, style), stderr);
    if (is_named) {
        fprintf(stderr, "quern:%s ", cli_style_code(stderr, CLI_PLAIN));
    }
    write_harmless(stderr, message, strlen(message), is_named ? "\n       " : "\n", SIZE_MAX);
    fprintf(stderr, "%s\n", cli_style_code(stderr, CLI_PLAIN));
}

static void print_message(cli_style style, bool is_named, const char *format, va_list arguments) {
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    write_message(style, is_named, message);
}

void cli_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(CLI_FAINT, false, format, arguments);
    va_end(arguments);
}

void cli_write_aside(const char *text, size_t size) {
    cli_status_clear();
    fputs(cli_style_code(stderr, CLI_FAINT), stderr);
    write_harmless(stderr, text, size, "\n", SIZE_MAX);
    fputs(cli_style_code(stderr, CLI_PLAIN), stderr);
    fflush(stderr);
}

void cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(CLI_PLAIN, true, format, arguments);
    va_end(arguments);
}

void cli_log(quern_log_level level, bool is_verbose, const char *message) {
    flockfile(stderr);
    if (level == QUERN_LOG_WARNING) {
        cli_warn("%s", message);
    } else if (is_verbose) {
        cli_note("%s", message);
    }
    funlockfile(stderr);
}

void cli_report(const quern_error *error) {
    write_message(CLI_ALARM, true, error->message);
}

static size_t status_width(void) {
    struct winsize window = {0};
    bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    return (is_known ? window.ws_col : 80) - 1; // the last column would wrap on some terminals
}

void cli_status(const char *format, ...) {
    if (!cli_can_redraw(stderr)) {
        return;
    }
    char line[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    fprintf(stderr, "\r%s", cli_style_code(stderr, CLI_FAINT));
    write_harmless(stderr, line, strlen(line), NULL, status_width());
    fprintf(stderr, "%s\033[K", cli_style_code(stderr, CLI_PLAIN));
    fflush(stderr);
    status_is_shown = true;
}

void cli_status_bar(const char *label, uint64_t done, uint64_t total, const char *detail) {
    double share = done < total ? (double)done / (double)total : 1;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    cli_status("%s%s[%s] %3d%% %s", label, *label ? " " : "", bar, (int)(share * 100), detail);
}

void cli_status_clear(void) {
    if (status_is_shown) {
        status_is_shown = false;
        fputs("\r\033[K", stderr);
        fflush(stderr);
    }
}
