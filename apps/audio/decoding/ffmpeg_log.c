// Picks the duration and the errors out of ffmpeg's messages.
#include "audio/decoding/ffmpeg_log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *after(const char *line, const char *start) {
    return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

// "01:02:03.45", or "N/A".
static double parse_duration(const char *text) {
    static const struct {
        double seconds;
        char end;
    } fields[] = {{3600, ':'}, {60, ':'}, {1, '.'}, {0.01, ','}};

    double seconds = 0;
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        char *end = NULL;
        seconds += (double)strtoul(text, &end, 10) * fields[i].seconds;
        if (*end != fields[i].end) {
            return -1;
        }
        text = end + 1;
    }
    return seconds;
}

static void note_error(qn_ffmpeg_log *log, const char *text) {
    log->is_cut = log->is_cut || strstr(text, "partial file") || strstr(text, "ended prematurely");
    log->has_no_sound = log->has_no_sound || strstr(text, "does not contain any stream");
    if (log->complaint[0] == '\0') {
        log->is_unknown = strstr(text, "not on whitelist") || strstr(text, "Invalid data found");
        (void)snprintf(log->complaint, sizeof log->complaint, "%s", text);
    }
}

// A line is "[LEVEL] TEXT", after any number of "[PART @ ADDRESS] ". A file's own tags come only as text at "info".
static void note_line(qn_ffmpeg_log *log, const char *line) {
    const char *text = after(line, "[info]   Duration: ");
    if (text) {
        log->duration = parse_duration(text);
    } else if (after(line, "[info] Output #0")) {
        log->complaint[0] = '\0';
    }

    while (line[0] == '[' && !after(line, "[info]") && (text = strstr(line, "] "))) {
        if (after(line, "[warning]")) {
            log->has_corrupt_packet = log->has_corrupt_packet || after(text + 2, "Packet corrupt");
            return;
        }
        if (after(line, "[error]") || after(line, "[fatal]") || after(line, "[panic]")) {
            note_error(log, text + 2);
            return;
        }
        line = text + 2;
    }
}

static void drain(qn_side_pipe *side) {
    qn_ffmpeg_log *log = (qn_ffmpeg_log *)side;
    char bytes[4096];
    ssize_t count = read(side->descriptor, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EINTR)) {
        close(side->descriptor);
        side->descriptor = -1;
    }

    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r') {
            log->line[log->line_length] = '\0';
            log->line_length = 0;
            note_line(log, log->line);
        } else if (log->line_length < sizeof log->line - 1) {
            log->line[log->line_length++] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
        }
    }
}

void qn_ffmpeg_log_init(qn_ffmpeg_log *log, int descriptor) {
    *log = (qn_ffmpeg_log){.pipe = {.descriptor = descriptor, .drain = drain}, .duration = -1};
}
