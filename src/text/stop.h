// Watches growing text for stop strings. The result does not depend on how the text is cut into parts.
#ifndef QN_TEXT_STOP_H
#define QN_TEXT_STOP_H

#include "base/arena.h"

enum {
    QN_MAX_STOP_STRINGS = 1024
};

// A zeroed one has no strings.
typedef struct qn_stops {
    struct qn_stop *items;
    size_t count;
} qn_stops;

typedef struct qn_stop_scan {
    int32_t found; // the index of the string that is complete first, the longest if several are; or -1
    size_t read;   // of the part: all of it, or as far as the end of the string found
    size_t held;   // how many of the last bytes read, earlier parts too, are that string or may yet begin one
} qn_stop_scan;

// Copies the strings into `arena`. Each must be UTF-8 and not empty.
bool qn_stops_init(qn_stops *stops, const char *const *strings, size_t count, qn_arena *arena, quern_error *error);

// Reads the next part of the text, which ends once a string is found. Allocates nothing.
qn_stop_scan qn_stops_scan(qn_stops *stops, const char *part, size_t size);

#endif
