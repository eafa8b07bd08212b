// Draws the bar of a download, and shows the hub's notices.
#include "downloads.h"

#include "common/common.h"
#include "output.h"

typedef struct download {
    bool is_announced;
    double start;
    uint64_t start_bytes;
} download;

static void draw_download(const download *state, const qn_hub_progress *progress) {
    char detail[96];
    int length = snprintf(detail, sizeof detail, "%s", cli_byte_size(progress->done).text);

    double seconds = app_seconds() - state->start;
    if (seconds > 0.5 && progress->done > state->start_bytes && progress->total >= progress->done) {
        double rate = (double)(progress->done - state->start_bytes) / seconds;
        uint64_t left = (uint64_t)((double)(progress->total - progress->done) / rate);
        snprintf(detail + length, sizeof detail - (size_t)length, ", %s/s, %u:%02u left",
                 cli_byte_size((uint64_t)rate).text, (unsigned)(left / 60), (unsigned)(left % 60));
    }
    cli_status_bar("", progress->done, progress->total, detail);
}

static void show_download(void *context, const qn_hub_progress *progress) {
    download *state = context;
    if (!state->is_announced) {
        cli_note("%s %s (%s)", progress->resumed > 0 ? "Resuming" : "Downloading", progress->file,
                 cli_byte_size(progress->total).text);
    }
    if (!state->is_announced || progress->done < state->start_bytes) {
        *state = (download){.is_announced = true, .start = app_seconds(), .start_bytes = progress->done};
    }

    if (progress->finished) {
        state->is_announced = false;
        cli_status_clear();
    } else {
        draw_download(state, progress);
    }
}

static void show_notice(void *context, const char *line) {
    (void)context;
    cli_note("%s", line);
}

qn_hub_options cli_hub_options(const cli_settings *settings) {
    static download state; // there is one terminal, so one download is shown at a time
    return (qn_hub_options){
        .offline = settings->offline, .progress = show_download, .notice = show_notice, .context = &state};
}
