// Turns Ctrl-C into a flag, and into the cancelling of the reply that is under way.
#include "interrupt.h"

#include <stdatomic.h>

#include "signals.h"

static atomic_bool is_interrupted;
static quern_request *_Atomic current_request;

static void on_interrupt(int number) {
    (void)number;
    is_interrupted = true;
    quern_request *request = current_request;
    if (request) {
        quern_request_cancel(request);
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

bool cli_take_interrupt(void) {
    return atomic_exchange(&is_interrupted, false);
}
