// Passes each signal to the main thread, so that a handler never races with the code that it interrupts.
#include "signals.h"

#include <errno.h>
#include <pthread.h>
#include <stddef.h>

static pthread_t main_thread;
static cli_signal_handler *volatile handlers[NSIG];

static void dispatch(int number) {
    int saved_errno = errno;
    if (pthread_equal(pthread_self(), main_thread)) {
        handlers[number](number);
    } else {
        pthread_kill(main_thread, number);
    }
    errno = saved_errno;
}

void cli_catch_signal(int number, cli_signal_handler *handler) {
    main_thread = pthread_self();
    handlers[number] = handler;

    struct sigaction previous = {0};
    sigaction(number, NULL, &previous);
    if (previous.sa_handler != SIG_IGN) {
        struct sigaction action = {.sa_handler = dispatch, .sa_flags = SA_RESTART};
        sigemptyset(&action.sa_mask);
        sigaction(number, &action, NULL);
    }
}
