// Stop strings, each matched by Knuth, Morris and Pratt's method, so that no text is read twice.
#include "text/stop.h"

#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"

typedef struct qn_stop {
    const char *text;
    size_t size;
    size_t *fallback; // [n]: the longest shorter start of the text that its first n bytes end with
    size_t matched;
} qn_stop;

static size_t advance(const qn_stop *stop, size_t matched, char byte) {
    while (matched > 0 && stop->text[matched] != byte) {
        matched = stop->fallback[matched];
    }
    return matched + (stop->text[matched] == byte);
}

static bool init_stop(qn_stop *stop, const char *text, qn_arena *arena, quern_error *error) {
    stop->size = text ? strlen(text) : 0;
    if (stop->size == 0) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a stop string is empty");
    }
    if (qn_utf8_valid_length(text, stop->size) != stop->size) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the stop string \"%s\" is not UTF-8", text);
    }

    stop->text = qn_arena_text(arena, text, stop->size, error);
    stop->fallback = qn_arena_alloc(arena, stop->size, sizeof *stop->fallback, error);
    if (!stop->text || !stop->fallback) {
        return false;
    }
    for (size_t length = 2; length < stop->size; length++) {
        stop->fallback[length] = advance(stop, stop->fallback[length - 1], text[length - 1]);
    }
    return true;
}

bool qn_stops_init(qn_stops *stops, const char *const *strings, size_t count, qn_arena *arena, quern_error *error) {
    if (count > QN_MAX_STOP_STRINGS) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "there are %zu stop strings, and the limit is %d", count,
                       QN_MAX_STOP_STRINGS);
    }

    stops->count = 0;
    stops->items = qn_arena_alloc(arena, count, sizeof *stops->items, error);
    if (!stops->items) {
        return false;
    }
    for (; stops->count < count; stops->count++) {
        if (!init_stop(&stops->items[stops->count], strings[stops->count], arena, error)) {
            return false;
        }
    }
    return true;
}

qn_stop_scan qn_stops_scan(qn_stops *stops, const char *part, size_t size) {
    qn_stop_scan scan = {.found = -1};
    for (; scan.read < size && scan.found < 0; scan.read++) {
        for (size_t index = 0; index < stops->count; index++) {
            qn_stop *stop = &stops->items[index];
            stop->matched = advance(stop, stop->matched, part[scan.read]);
            if (stop->matched == stop->size && stop->size > scan.held) {
                scan.found = (int32_t)index;
                scan.held = stop->size;
            }
        }
    }

    for (size_t index = 0; index < stops->count && scan.found < 0; index++) {
        scan.held = qn_max(scan.held, stops->items[index].matched);
    }
    return scan;
}
