// Line editing through libedit, taught to take a paste of many lines as one message.
//
// Most terminals put brackets around a paste. For the rest, an Enter with more input right behind it is part of one.
#include "editor.h"

#include <ctype.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include <histedit.h>
#include <utf8proc.h>

#include "keyboard.h"
#include "output.h"

enum {
    HISTORY_SIZE = 1000,
    ESCAPE = 0x1B,
    END_OF_TRANSMISSION = 0x04, // Ctrl-D
};

static struct {
    EditLine *line;
    HistoryW *history;
    FILE *screen;
    cli_key_event event; // the last
    bool follows_return; // the last character was CR, so an LF now is the same line end
    bool is_out_of_memory;
} editor;

bool cli_is_chat_command(const char *line, size_t size) {
    size_t end = 1;
    while (end < size && (isalpha((unsigned char)line[end]) || line[end] == '?')) {
        end++;
    }
    bool has_word = end > 1 && line[0] == '/';
    while (end < size && line[end] == ' ') {
        end++;
    }
    return has_word && end == size;
}

// ---- Input ----------------------------------------------------------------------------------------------------------

// Every kind of line end is read as one newline.
static bool next_character(wchar_t *character) {
    while (true) {
        int32_t key = 0;
        editor.event = cli_keyboard_read(&key);
        if (editor.event == CLI_KEY_REDRAW) {
            el_resize(editor.line);
            fputc('\r', editor.screen);
            el_set(editor.line, EL_REFRESH);
            continue;
        }
        if (editor.event != CLI_KEY_READ) {
            return false;
        }

        bool is_second_half = key == '\n' && editor.follows_return;
        editor.follows_return = key == '\r';
        if (!is_second_half) {
            *character = key == '\r' ? L'\n' : (wchar_t)key;
            return true;
        }
    }
}

static int read_for_libedit(EditLine *line, wchar_t *character) {
    (void)line;
    return next_character(character);
}

static void insert(wchar_t character) {
    const wchar_t text[] = {character, L'\0'};
    editor.is_out_of_memory |= character != L'\0' && el_winsertstr(editor.line, text) != 0;
}

// Whether more of an unbracketed paste is waiting. A command or a Ctrl-D that was typed ahead is not.
static bool paste_goes_on(bool is_line_start) {
    size_t size = 0;
    const char *bytes = cli_keyboard_peek(&size);
    if (size > 0 && bytes[0] == '\n' && editor.follows_return) {
        int32_t second_half = 0;
        cli_keyboard_read(&second_half);
        editor.follows_return = false;
        bytes = cli_keyboard_peek(&size);
    }

    size_t length = 0;
    while (length < size && bytes[length] != '\r' && bytes[length] != '\n') {
        length++;
    }
    return size > 0 && bytes[0] != END_OF_TRANSMISSION && bytes[0] != ESCAPE &&
           !(is_line_start && length < size && cli_is_chat_command(bytes, length));
}

// ---- Keys -----------------------------------------------------------------------------------------------------------

static bool line_is_command(const LineInfoW *info) {
    char line[32];
    size_t size = (size_t)(info->lastchar - info->buffer);
    for (size_t i = 0; i < size && i < sizeof line; i++) {
        line[i] = (char)(info->buffer[i] < 0x80 ? info->buffer[i] : L'#');
    }
    return size <= sizeof line && cli_is_chat_command(line, size);
}

// Ends the message with all of it on the screen, and the cursor below it.
static unsigned char accept(EditLine *line) {
    el_wpush(line, L"\x05\x1E"); // Ctrl-E to go to the end, then the key that is bound to ed-newline
    return CC_REFRESH;
}

static unsigned char on_enter(EditLine *line, wint_t key) {
    (void)key;
    const LineInfoW *info = el_wline(line);
    if (line_is_command(info) || !paste_goes_on(true)) {
        if (info->cursor == info->lastchar && info->cursor > info->buffer && info->cursor[-1] == L'\\') {
            el_deletestr(line, 1);
            insert(L'\n');
            return CC_REFRESH;
        }
        return accept(line);
    }

    wchar_t character = L'\n';
    do {
        bool is_last = !paste_goes_on(character == L'\n');
        if (is_last && character == L'\n') {
            return accept(line);
        }
        insert(character);
        if (is_last) {
            return CC_REFRESH;
        }
    } while (next_character(&character));
    return CC_EOF;
}

static unsigned char on_new_line(EditLine *line, wint_t key) {
    (void)line;
    (void)key;
    insert(L'\n');
    return CC_REFRESH;
}

// Inserts all up to the closing bracket, and acts on none of it.
static unsigned char on_paste(EditLine *line, wint_t key) {
    (void)key;
    static const wchar_t closing[] = L"\033[201~";
    const size_t closing_length = APP_COUNT(closing) - 1;

    wchar_t character = 0;
    while (next_character(&character)) {
        insert(character);
        const LineInfoW *info = el_wline(line);
        if (editor.is_out_of_memory) {
            break;
        }
        if ((size_t)(info->cursor - info->buffer) >= closing_length &&
            wmemcmp(info->cursor - closing_length, closing, closing_length) == 0) {
            el_deletestr(line, (int)closing_length);
            return CC_REFRESH;
        }
    }
    return CC_EOF;
}

// ---- The editor -----------------------------------------------------------------------------------------------------

// Text between two \1 takes no room on the screen.
static char *prompt(EditLine *line) {
    (void)line;
    static char text[48];
    const char *colour = cli_style_code(editor.screen, CLI_PROMPT);
    snprintf(text, sizeof text, *colour ? "\1%s\1>\1%s\1 " : "> ", colour, cli_style_code(editor.screen, CLI_PLAIN));
    return text;
}

// libedit shows only the characters that the locale has, and containers often set none.
static void choose_utf8_locale(void) {
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < APP_COUNT(locales); i++) {
        if (setlocale(LC_CTYPE, locales[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0) {
            return;
        }
    }
}

static void bind_keys(EditLine *line) {
    static const char *const bindings[][2] = {
        {"^J", "quern-enter"},        {"\\e^J", "quern-new-line"},
        {"\\e[200~", "quern-paste"},  {"^^", "ed-newline"},
        {"^I", "ed-insert"},          {"^W", "ed-delete-prev-word"},
        {"^R", "em-inc-search-prev"}, {"\\e[3~", "ed-delete-next-char"},
        {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"},
        {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},
    };
    el_wset(line, EL_ADDFN, L"quern-enter", L"Send the message", on_enter);
    el_wset(line, EL_ADDFN, L"quern-new-line", L"Start a new line", on_new_line);
    el_wset(line, EL_ADDFN, L"quern-paste", L"Insert pasted text", on_paste);
    for (size_t i = 0; i < APP_COUNT(bindings); i++) {
        el_set(line, EL_BIND, bindings[i][0], bindings[i][1], NULL);
    }
}

bool cli_editor_open(quern_error *error) {
    editor.screen = cli_is_terminal(stderr) ? stderr : stdout;
    if (!cli_is_terminal(editor.screen)) {
        return cli_wrong_usage(error, "a chat needs a terminal to write to. Give a prompt with -p TEXT or -f FILE.");
    }
    choose_utf8_locale();
    cli_keyboard_open(editor.screen);

    editor.line = el_init("quern", stdin, editor.screen, stderr);
    editor.history = history_winit();
    if (!editor.line || !editor.history) {
        return app_out_of_memory(error);
    }
    HistEventW event;
    history_w(editor.history, &event, H_SETSIZE, HISTORY_SIZE);
    history_w(editor.history, &event, H_SETUNIQUE, 1);

    el_set(editor.line, EL_EDITOR, "emacs");
    el_set(editor.line, EL_PROMPT_ESC, prompt, '\1');
    el_wset(editor.line, EL_HIST, history_w, editor.history);
    el_wset(editor.line, EL_GETCFN, read_for_libedit);
    el_set(editor.line, EL_SETTY, "-d", "-icrnl", "-inlcr", NULL); // or a pasted CR LF would be two line ends
    bind_keys(editor.line);
    el_set(editor.line, EL_PREP_TERM, 1);
    return true;
}

static bool keep_message(const wchar_t *line, size_t length, cli_text *message, quern_error *error) {
    bool ok = cli_text_append(message, "", 0, error);
    for (size_t i = 0; ok && i < length; i++) {
        utf8proc_uint8_t bytes[4];
        ok = cli_text_append(message, bytes, (size_t)utf8proc_encode_char((utf8proc_int32_t)line[i], bytes), error);
    }

    wchar_t *entry = ok && length > 0 ? wcsdup(line) : NULL;
    if (entry) {
        HistEventW event;
        entry[length] = L'\0';
        history_w(editor.history, &event, H_ENTER, entry);
        free(entry);
    }
    return ok;
}

bool cli_editor_read(cli_text *message, bool *has_ended, quern_error *error) {
    fputc('\n', editor.screen);
    if (!isatty(STDIN_FILENO)) { // mpirun passes on whole lines, and libedit then shows no prompt
        fputs("> ", editor.screen);
        fflush(editor.screen);
    }
    int length = 0;
    const wchar_t *line = el_wgets(editor.line, &length);
    el_set(editor.line, EL_PREP_TERM, 1); // no echo, so that typing ahead does not garble the reply

    if (editor.is_out_of_memory) {
        return app_out_of_memory(error);
    }
    if (editor.event == CLI_KEY_INTERRUPT) {
        const LineInfoW *info = el_wline(editor.line);
        fputc('\n', editor.screen);
        if (info->lastchar == info->buffer) {
            cli_note("Ctrl-D or /exit leaves.");
        }
        return cli_text_append(message, "", 0, error);
    }
    if (!line || editor.event == CLI_KEY_END) {
        fputc('\n', editor.screen);
        *has_ended = true;
        return true;
    }

    while (length > 0 && line[length - 1] == L'\n') {
        length--;
    }
    return keep_message(line, (size_t)length, message, error);
}

void cli_editor_close(void) {
    if (editor.line) {
        el_end(editor.line);
    }
    if (editor.history) {
        history_wend(editor.history);
    }
    if (editor.screen && cli_is_terminal(editor.screen)) {
        cli_keyboard_close();
    }
    memset(&editor, 0, sizeof editor);
}
