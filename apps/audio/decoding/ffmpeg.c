// Decoding by an ffmpeg program, which writes WAV to a pipe. The file is its standard input and its arguments are
// constants, so no name is ever taken for an option or a protocol.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audio/decoding/decoder.h"
#include "audio/decoding/ffmpeg_log.h"
#include "audio/support.h"

extern char **environ;

// Only formats that hold their own sound. A playlist would make ffmpeg open other files and addresses.
static char formats[] =
    "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dss,dts,dv,eac3,flac,flv,loas,matroska,mov,"
    "mp3,mpc,mpc8,mpeg,mpegts,mxf,nut,ogg,oma,qcp,rm,truehd,tta,voc,w64,wav,wtv,wv";

// clang-format off
static char *const arguments[] = {
    "ffmpeg", "-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info",
    "-protocol_whitelist", "file", "-format_whitelist", formats, "-i", "file:/dev/fd/0",
    "-vn", "-sn", "-dn", "-map_metadata", "-1",
    "-af", "aresample=async=1:first_pts=0", // fills a late start and gaps with silence
    "-c:a", "pcm_f32le", "-f", "wav", "pipe:1",
};

// In an MPEG stream, ffmpeg counts time from the first track that is used. So a second output uses the picture.
static char *const picture_arguments[] = {
    "-map", "0:V:0?", "-map", "0:a:0?", "-c", "copy", "-frames", "1", "-f", "null", "-",
};
// clang-format on

typedef struct ffmpeg_decoder {
    qn_decoder base;
    pid_t process; // 0 once it has been waited for
    qn_ffmpeg_log log;
    qn_stream output;
    qn_decoder *wav;
    uint64_t frames_read;
} ffmpeg_decoder;

// A program stream begins with a pack header. A transport stream has 0x47 every 188 bytes, or every 192 from a camera.
static bool is_mpeg_stream(const unsigned char *head) {
    return memcmp(head, "\0\0\1\xBA", 4) == 0 || (head[0] == 0x47 && head[188] == 0x47 && head[376] == 0x47) ||
           (head[4] == 0x47 && head[196] == 0x47 && head[388] == 0x47);
}

static bool make_pipe(int ends[2]) {
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

// Ctrl-C, or a service manager's SIGTERM, is for this program to act on: a server first finishes its transcriptions. So
// ffmpeg leaves the terminal's process group, and blocks both. If this program dies, the closed pipe ends it.
static int spawn_apart(pid_t *process, char *const *line, const posix_spawn_file_actions_t *actions) {
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure != 0) {
        return failure;
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

    failure = posix_spawnp(process, line[0], actions, &attributes, line, environ);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

// `streams` become its standard input, output and error. Returns an errno.
static int spawn(pid_t *process, const int streams[3]) {
    unsigned char head[400] = {0};
    size_t count = 0;
    if (!qn_read_at(streams[0], 0, head, sizeof head, &count, NULL)) {
        return EIO;
    }

    char *line[APP_COUNT(arguments) + APP_COUNT(picture_arguments) + 1] = {0};
    memcpy(line, arguments, sizeof arguments);
    if (is_mpeg_stream(head)) {
        memcpy(line + APP_COUNT(arguments), picture_arguments, sizeof picture_arguments);
    }

    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure != 0) {
        return failure;
    }
    for (int i = 0; i < 3 && failure == 0; i++) {
        failure = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    }
    failure = failure != 0 ? failure : spawn_apart(process, line, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0) {
        close(descriptor);
    }
}

static bool start(ffmpeg_decoder *decoder, int file, quern_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // or another thread's ffmpeg could inherit these pipes
    int output[2] = {-1, -1};
    int log[2] = {-1, -1};
    pid_t process = 0;

    pthread_mutex_lock(&lock);
    bool is_ready = lseek(file, 0, SEEK_SET) == 0 && make_pipe(output) && make_pipe(log);
    int failure = is_ready ? spawn(&process, (int[]){file, output[1], log[1]}) : errno;
    close_if_open(output[1]);
    close_if_open(log[1]);
    pthread_mutex_unlock(&lock);

    decoder->output.descriptor = output[0];
    qn_ffmpeg_log_init(&decoder->log, log[0]);
    if (failure == ENOENT) {
        return app_fail(error, QUERN_ERROR_UNSUPPORTED,
                        "ffmpeg is not on the PATH. Install it (on Debian and Ubuntu: apt-get install ffmpeg)");
    }
    if (failure != 0) {
        return app_fail(error, QUERN_ERROR_IO, "cannot start ffmpeg: %s", strerror(failure));
    }
    decoder->process = process;
    return true;
}

// Returns the status of waitpid, or -1.
static int reap(ffmpeg_decoder *decoder) {
    int status = -1;
    while (waitpid(decoder->process, &status, 0) < 0 && errno == EINTR) {
    }
    decoder->process = 0;
    return status;
}

static bool explain_refusal(const qn_ffmpeg_log *log, quern_error *error) {
    if (log->has_no_sound) {
        return app_fail(error, QUERN_ERROR_FORMAT, "it has no audio track");
    }
    if (log->is_unknown) {
        return app_fail(error, QUERN_ERROR_FORMAT, "it is not audio or video of a known kind, or it is damaged");
    }
    return app_fail(error, QUERN_ERROR_FORMAT, "it is damaged, or of a kind that cannot be read. ffmpeg says: %s",
                    log->complaint);
}

// Waits for ffmpeg, whose output has ended, and says whether all went well.
static bool finish(ffmpeg_decoder *decoder, quern_error *error) {
    qn_ffmpeg_log *log = &decoder->log;
    while (log->pipe.descriptor >= 0) {
        log->pipe.drain(&log->pipe);
    }
    int status = reap(decoder);
    double seconds = decoder->wav ? (double)decoder->frames_read / decoder->base.rate : 0;

    if (status != 0 && !decoder->wav && log->complaint[0]) {
        return explain_refusal(log, error);
    }
    if (status != 0) {
        bool was_killed = status > 0 && WIFSIGNALED(status);
        return app_fail(error, QUERN_ERROR_IO, "ffmpeg stopped after %.1f s of audio, with %s %d%s%s", seconds,
                        was_killed ? "signal" : "status", was_killed ? WTERMSIG(status) : WEXITSTATUS(status),
                        log->complaint[0] ? ": " : "", log->complaint);
    }

    // Not every format's reader says that a file is cut. A sound track may well be shorter than its video, though.
    bool is_damaged = log->complaint[0] || log->has_corrupt_packet;
    if ((log->is_cut || is_damaged) && seconds < log->duration - 1) {
        return app_fail(error, QUERN_ERROR_FORMAT, QN_CUT_SHORT, seconds, log->duration);
    }
    if (log->is_cut) {
        (void)snprintf(decoder->base.damage, sizeof decoder->base.damage, QN_NO_END, seconds);
    } else if (is_damaged) {
        (void)snprintf(decoder->base.damage, sizeof decoder->base.damage,
                       "it is damaged, so some sound may be missing. ffmpeg says: %s",
                       log->complaint[0] ? log->complaint : "Packet corrupt");
    }
    return true;
}

static bool read_ffmpeg(qn_decoder *base, float *frames, size_t capacity, size_t *count, quern_error *error) {
    ffmpeg_decoder *decoder = (ffmpeg_decoder *)base;
    if (!decoder->wav->read(decoder->wav, frames, capacity, count, error)) {
        return false;
    }
    decoder->frames_read += *count;
    return *count > 0 || finish(decoder, error);
}

static void close_ffmpeg(qn_decoder *base) {
    ffmpeg_decoder *decoder = (ffmpeg_decoder *)base;
    if (decoder->process > 0) {
        kill(decoder->process, SIGKILL);
        reap(decoder);
    }
    if (decoder->wav) {
        decoder->wav->close(decoder->wav);
    }
    close_if_open(decoder->output.descriptor);
    close_if_open(decoder->log.pipe.descriptor);
    qn_stream_release(&decoder->output);
    free(decoder);
}

static bool open_output(ffmpeg_decoder *decoder, quern_error *error) {
    decoder->wav = qn_wav_open(&decoder->output, error);
    if (decoder->wav) {
        return true;
    }
    if (error->status != QUERN_ERROR_UNSUPPORTED || (decoder->output.has_ended && !finish(decoder, error))) {
        return false;
    }
    return app_fail(error, QUERN_ERROR_FORMAT, "ffmpeg gave no audio for it");
}

qn_decoder *qn_ffmpeg_open(int file, const qn_audio_options *options, quern_error *error) {
    ffmpeg_decoder *decoder = qn_audio_alloc(1, sizeof *decoder, error);
    if (!decoder) {
        return NULL;
    }
    decoder->base = (qn_decoder){.read = read_ffmpeg, .close = close_ffmpeg};
    decoder->output = (qn_stream){.size = -1, .options = options, .side = &decoder->log.pipe};
    if (!start(decoder, file, error) || !open_output(decoder, error)) {
        close_ffmpeg(&decoder->base);
        return NULL;
    }

    decoder->base.rate = decoder->wav->rate;
    decoder->base.channels = decoder->wav->channels;
    decoder->base.duration = decoder->log.duration; // told before any output
    return &decoder->base;
}
