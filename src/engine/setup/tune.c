// The offload sweep: prompts of doubling length, each with streaming forced off and on.
#include "engine/setup/tune.h"

#include <math.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "base/os.h"
#include "engine/setup/thresholds.h"

enum {
    FEWEST_ROWS = 2,
    DEFAULT_MOST_ROWS = 512, // or twice the default threshold of experts
    LONGEST_DEFAULT = 4096,
    MOST_POINTS = 17,
    ROUNDS = 3,
    WINS_TO_STOP = 3, // in a row. Longer prompts would only keep the CPU busy
};

static const double enough_seconds = 2; // for the rounds of one point

typedef struct tuner {
    const quern_model *model;
    const qn_tune_options *tuning;
    qn_setup setup;
    qn_step *step;
    int32_t *tokens;
    uint32_t *pages;
} tuner;

static void print(const tuner *t, const char *format, ...) QN_PRINTF(2, 3);

static void print(const tuner *t, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(line, sizeof line, format, arguments);
    va_end(arguments);
    t->tuning->print(t->tuning->context, line);
}

uint32_t qn_break_even(const qn_tune_point *points, uint32_t count) {
    uint32_t first_win = count;
    while (first_win > 0 && points[first_win - 1].streamed < points[first_win - 1].on_host) {
        first_win--;
    }
    if (first_win == count || first_win == 0) {
        return first_win == count ? 0 : points[0].rows;
    }

    const qn_tune_point *loss = &points[first_win - 1];
    const qn_tune_point *win = &points[first_win];
    double behind = loss->streamed - loss->on_host;
    double ahead = win->on_host - win->streamed;
    return loss->rows + (uint32_t)fmax(1, ceil((win->rows - loss->rows) * behind / (behind + ahead)));
}

// Lowers `*seconds` to the time of one prompt.
static bool time_step(const tuner *t, uint32_t rows, uint32_t streaming_limit, double *seconds, quern_error *error) {
    qn_step_clear(t->step);
    qn_step_add(t->step, t->tokens, rows, 0, &(qn_step_place){{t->pages, t->pages}, .source = QN_NO_SLOT}, 1);
    qn_runner_limit_streaming(t->setup.runner, streaming_limit);

    float *logits = NULL;
    uint64_t start = qn_os_time();
    bool ran = qn_runner_run(t->setup.runner, t->step, NULL, &logits, error);
    *seconds = fmin(*seconds, (double)(qn_os_time() - start) / 1e9);
    return ran;
}

// The best of some rounds, in turns. There are always two, since the first may compile kernels.
static bool measure(const tuner *t, qn_weight_kind kind, qn_tune_point *point, quern_error *error) {
    uint32_t limit = kind == QN_WEIGHTS_DENSE ? QN_TUNED_DENSE : QN_TUNED_EXPERTS;
    point->on_host = point->streamed = INFINITY;
    for (uint32_t round = 0;
         round < ROUNDS && (round < 2 || round * (point->on_host + point->streamed) < enough_seconds); round++) {
        if (!time_step(t, point->rows, limit - 1, &point->on_host, error) ||
            !time_step(t, point->rows, limit, &point->streamed, error)) {
            return false;
        }
    }
    return true;
}

static bool sweep(const tuner *t, qn_weight_kind kind, qn_threshold *threshold, quern_error *error) {
    const qn_setup *setup = &t->setup;
    print(t, "%s, %s of %s in RAM, in tokens per second:", setup->device_limits[setup->offload.device].name,
          qn_byte_size(qn_runner_most_streamed(setup->runner, kind)).text, qn_weight_kind_name(kind));
    print(t, "%8s %14s %14s", "rows", "offload off", "offload on");

    qn_tune_point points[MOST_POINTS];
    uint32_t count = 0;
    uint32_t most_rows = setup->limits.rows[QN_AXIS_TOKENS];
    for (uint32_t rows = FEWEST_ROWS, wins = 0; rows < 2 * most_rows && wins < WINS_TO_STOP; rows *= 2) {
        qn_tune_point *point = &points[count++];
        point->rows = (uint32_t)qn_min(rows, most_rows);
        if (!measure(t, kind, point, error)) {
            return false;
        }
        wins = point->streamed < point->on_host ? wins + 1 : 0;
        print(t, "%8u %14.1f %14.1f", point->rows, point->rows / point->on_host, point->rows / point->streamed);
    }

    *threshold = (qn_threshold){qn_break_even(points, count), QN_THRESHOLD_MEASURED};
    if (threshold->rows > 0) {
        print(t, "break-even: %u rows", threshold->rows);
    } else if (most_rows < qn_default_threshold(&t->model->summary, kind)) {
        *threshold = (qn_threshold){0, QN_THRESHOLD_DEFAULT};
        print(t, "break-even: none up to %u rows, which is below the default threshold, so nothing changes", most_rows);
    } else {
        print(t, "break-even: none up to %u rows, so they will not be streamed", most_rows);
    }
    print(t, "%s", "");
    return true;
}

// One sequence from position 0, of tokens that are scattered over the vocabulary, and so over the experts.
static bool load(tuner *t, quern_error *error) {
    const qn_setup *setup = &t->setup;
    uint32_t rows = setup->limits.rows[QN_AXIS_TOKENS];
    uint32_t pages = qn_pages_of(rows);
    t->step = qn_step_create(&setup->limits, error);
    t->tokens = qn_alloc(rows, sizeof *t->tokens, error);
    t->pages = qn_alloc(pages, sizeof *t->pages, error);
    if (!t->step || !t->tokens || !t->pages) {
        return false;
    }

    for (uint32_t row = 0; row < rows; row++) {
        t->tokens[row] = (int32_t)(((row + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 32) % t->model->summary.vocabulary);
        t->pages[row / QN_PAGE_POSITIONS] = row / QN_PAGE_POSITIONS;
    }
    const quern_engine_options *options = &setup->settings.options;
    return qn_model_check_weights(t->model, error) &&
           qn_runner_load(setup->runner, (uint32_t[QN_STORE_COUNT]){pages, pages, 1}, options->on_progress,
                          options->user_data, error);
}

static bool streams(const qn_setup *setup) {
    return setup->needs[setup->offload.device].streaming > 0;
}

static bool start_setup(tuner *t, const quern_engine_options *options, uint32_t accelerator, quern_error *error) {
    qn_setup_release(&t->setup);
    t->setup = (qn_setup){.source = t->tuning->source, .tuned_accelerator = accelerator + 1};
    return qn_setup_init(&t->setup, t->model, options, UINT64_MAX, error);
}

// With the options' own placement, or with all weights in RAM if that leaves none there.
static bool set_up(tuner *t, quern_engine_options options, uint32_t accelerator, quern_error *error) {
    if (!start_setup(t, &options, accelerator, error)) {
        return false;
    }
    if (t->setup.accelerator_count == 0) {
        return qn_fail(
            error, QUERN_ERROR_UNSUPPORTED,
            "no GPU is in use, so there is nothing to tune.\n`quern devices` lists those that -dev can name.");
    }

    options.gpu_layers = "0";
    options.override_tensor = NULL;
    options.on_log = NULL;
    return streams(&t->setup) || start_setup(t, &options, accelerator, error);
}

static bool tune_device(tuner *t, quern_error *error) {
    const qn_setup *setup = &t->setup;
    const char *name = setup->device_limits[setup->offload.device].name;
    if (!streams(setup)) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "no weights can be streamed to %s. `quern plan -ngl 0` says why.", name);
    }

    qn_threshold thresholds[QN_WEIGHT_KINDS] = {0};
    bool tuned = qn_folder_make(setup->settings.options.tuning_dir, error) && load(t, error);
    for (qn_weight_kind kind = 0; kind < QN_WEIGHT_KINDS && tuned; kind++) {
        tuned = qn_runner_most_streamed(setup->runner, kind) == 0 || sweep(t, kind, &thresholds[kind], error);
    }
    char *path =
        tuned ? qn_thresholds_store(setup, &t->model->summary, setup->offload.device, thresholds, error) : NULL;
    tuned = path != NULL;
    if (tuned) {
        print(t, "Stored for %s in %s", name, path);
    }

    qn_free(path);
    qn_step_destroy(t->step);
    qn_free(t->tokens);
    qn_free(t->pages);
    t->step = NULL;
    t->tokens = NULL;
    t->pages = NULL;
    return tuned;
}

bool qn_tune(const quern_model *model, const quern_engine_options *options, const qn_tune_options *tuning,
             quern_error *error) {
    if (qn_model_is_speech(model)) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "a speech model's windows all have the same length, so there is no break-even to find");
    }
    if (!options->tuning_dir) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "there is no folder to store the results in: give --tuning-dir");
    }
    if (options->ubatch == 1 || options->context == 1) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a sweep needs room for at least %d rows", FEWEST_ROWS);
    }

    quern_engine_options own = *options;
    uint64_t rows = qn_max(DEFAULT_MOST_ROWS, 2ULL * qn_default_threshold(&model->summary, QN_WEIGHTS_EXPERTS));
    own.batch = own.ubatch = options->ubatch ? options->ubatch : (uint32_t)qn_min(rows, LONGEST_DEFAULT);
    own.parallel = 1;
    own.draft_model = NULL;
    own.offload_min_batch = "never"; // so that no stored result is read

    tuner t = {model, tuning, .step = NULL};
    bool tuned = true;
    for (uint32_t accelerator = 0; tuned && (accelerator == 0 || accelerator < t.setup.accelerator_count);
         accelerator++) {
        tuned = set_up(&t, own, accelerator, error) && tune_device(&t, error);
    }
    qn_setup_release(&t.setup);
    return tuned;
}
