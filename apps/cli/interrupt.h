// Ctrl-C.
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include "quern.h"

// From now on Ctrl-C is noted, and no longer ends the program.
void cli_catch_interrupts(void);

// Ctrl-C cancels this request, at once if one is already noted. Give NULL before releasing it.
void cli_interrupt_cancels(quern_request *request);

// The same for a transcription.
void cli_interrupt_cancels_transcription(quern_transcription *transcription);

// Whether one is noted.
bool cli_is_interrupted(void);

// Whether there was one since the last call.
bool cli_take_interrupt(void);

#endif
