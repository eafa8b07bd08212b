// The terminal's input: characters from UTF-8, and its modes kept right across signals.
#ifndef CLI_KEYBOARD_H
#define CLI_KEYBOARD_H

#include <stdio.h>

#include "text.h"

typedef enum cli_key_event {
    CLI_KEY_READ,
    CLI_KEY_END,       // the terminal has gone
    CLI_KEY_INTERRUPT, // Ctrl-C
    CLI_KEY_REDRAW,    // the window changed size, or the program was suspended
} cli_key_event;

// Notes the terminal's modes, to put them back if a signal ends or suspends the program. Asks the terminal to bracket
// pasted text.
void cli_keyboard_open(FILE *screen);
void cli_keyboard_close(void);

// Waits for a character. A byte that starts none is read as U+FFFD.
cli_key_event cli_keyboard_read(int32_t *character);

// The bytes that are unread, after a wait too short for a person to type one.
const char *cli_keyboard_peek(size_t *size);

#endif
