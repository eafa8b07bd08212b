// Reads the terminal by itself, since libedit can neither look ahead nor wake for a signal that came too early.
#include "keyboard.h"

#include <errno.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include <utf8proc.h>

#include "input.h"
#include "interrupt.h"
#include "output.h"
#include "signals.h"

enum {
    BURST_MS = 20,         // between the pieces of a paste, or of one character
    SIGNAL_CHECK_MS = 250, // bounds the delay for a signal that comes just before a wait
    REPLACEMENT_CHARACTER = 0xFFFD,
};

static const int ending_signals[] = {SIGHUP, SIGQUIT, SIGTERM};

static struct {
    struct termios original_modes;
    int screen; // where to ask for bracketed paste, or -1
    volatile sig_atomic_t needs_redraw;
    char bytes[4096];
    size_t start;
    size_t end;
} keyboard;

// ---- Modes and signals ----------------------------------------------------------------------------------------------

static void bracket_pastes(bool is_on) {
    const char *request = is_on ? "\033[?2004h" : "\033[?2004l";
    if (keyboard.screen >= 0 && write(keyboard.screen, request, strlen(request)) < 0) {
        keyboard.screen = -1;
    }
}

// Lets the signal do what it would have, on a terminal that is as it was found. Only a suspension returns from that.
static void on_leaving(int number) {
    struct termios modes;
    bool has_modes = tcgetattr(STDIN_FILENO, &modes) == 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &keyboard.original_modes);
    bracket_pastes(false);

    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
    raise(number);

    cli_catch_signal(number, on_leaving);
    if (has_modes) {
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    bracket_pastes(true);
    keyboard.needs_redraw = true;
}

static void on_resize(int number) {
    (void)number;
    keyboard.needs_redraw = true;
}

void cli_keyboard_open(FILE *screen) {
    bool is_direct = tcgetattr(STDIN_FILENO, &keyboard.original_modes) == 0; // not through mpirun
    keyboard.screen = is_direct && cli_can_redraw(screen) ? fileno(screen) : -1;
    for (size_t i = 0; i < APP_COUNT(ending_signals); i++) {
        cli_catch_signal(ending_signals[i], on_leaving);
    }
    cli_catch_signal(SIGTSTP, on_leaving);
    cli_catch_signal(SIGWINCH, on_resize);
    bracket_pastes(true);
}

void cli_keyboard_close(void) {
    bracket_pastes(false);
    keyboard.screen = -1;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &keyboard.original_modes);
}

// ---- Reading --------------------------------------------------------------------------------------------------------

// Adds what comes within that time. False once the terminal has gone.
static bool fill(int milliseconds) {
    memmove(keyboard.bytes, keyboard.bytes + keyboard.start, keyboard.end - keyboard.start);
    keyboard.end -= keyboard.start;
    keyboard.start = 0;
    if (!cli_input_is_ready(milliseconds)) {
        return true;
    }

    ssize_t count = read(STDIN_FILENO, keyboard.bytes + keyboard.end, sizeof keyboard.bytes - keyboard.end);
    if (count > 0) {
        keyboard.end += (size_t)count;
    }
    return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

static utf8proc_ssize_t decode(int32_t *character) {
    return utf8proc_iterate((const utf8proc_uint8_t *)keyboard.bytes + keyboard.start,
                            (utf8proc_ssize_t)(keyboard.end - keyboard.start), character);
}

cli_key_event cli_keyboard_read(int32_t *character) {
    while (keyboard.start == keyboard.end) {
        if (cli_take_interrupt()) {
            return CLI_KEY_INTERRUPT;
        }
        if (keyboard.needs_redraw) {
            keyboard.needs_redraw = false;
            return CLI_KEY_REDRAW;
        }
        if (!fill(SIGNAL_CHECK_MS)) {
            return CLI_KEY_END;
        }
    }

    // The rest of a character may still be on its way.
    for (size_t had = 0; decode(character) < 0 && had < keyboard.end - keyboard.start && had < 3;) {
        had = keyboard.end - keyboard.start;
        if (had < 4) {
            fill(SIGNAL_CHECK_MS);
        }
    }
    utf8proc_ssize_t length = decode(character);
    if (length < 0) {
        *character = REPLACEMENT_CHARACTER;
    }
    keyboard.start += length < 0 ? 1 : (size_t)length;
    return CLI_KEY_READ;
}

const char *cli_keyboard_peek(size_t *size) {
    if (keyboard.start == keyboard.end) {
        fill(BURST_MS);
    }
    *size = keyboard.end - keyboard.start;
    return keyboard.bytes + keyboard.start;
}
