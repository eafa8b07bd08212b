// The program's clock.
#ifndef CLI_CLOCK_H
#define CLI_CLOCK_H

#include <time.h>

// From an arbitrary start. It never goes back.
static inline double cli_seconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
