// Turns Ctrl-C into a flag, and into the cancelling of the reply or the transcription that is under way.
#include "interrupt.h"

#include <stdatomic.h>

#include "signals.h"

static atomic_bool is_interrupted;
static quern_request *_Atomic current_request;
static quern_transcription *_Atomic current_transcription;

static void on_interrupt(int number) {
    (void)number;
    is_interrupted = true;
    quern_request *request = current_request;
    if (request) {
        quern_request_cancel(request);
    }
    quern_transcription *transcription = current_transcription;
    if (transcription) {
        quern_transcription_cancel(transcription);
    }
}

void cli_catch_interrupts(void) {
    cli_catch_signal(SIGINT, on_interrupt);
}

void cli_interrupt_cancels(quern_request *request) {
    current_request = request;
    if (request && is_interrupted) {
        quern_request_cancel(request);
    }
}

void cli_interrupt_cancels_transcription(quern_transcription *transcription) {
    current_transcription = transcription;
    if (transcription && is_interrupted) {
        quern_transcription_cancel(transcription);
    }
}

bool cli_is_interrupted(void) {
    return is_interrupted;
}

bool cli_take_interrupt(void) {
    return atomic_exchange(&is_interrupted, false);
}
