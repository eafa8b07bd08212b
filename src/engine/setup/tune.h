// Measures from how many rows streaming beats the CPU. For `quern tune`.
#ifndef QN_ENGINE_SETUP_TUNE_H
#define QN_ENGINE_SETUP_TUNE_H

#include "engine/setup/setup.h"

// One step of `rows` tokens, in seconds.
typedef struct qn_tune_point {
    uint32_t rows;
    double on_host;
    double streamed;
} qn_tune_point;

// The fewest rows from which streaming always wins, by a straight line between two points; 0 if it loses at the last.
uint32_t qn_break_even(const qn_tune_point *points, uint32_t count);

typedef struct qn_tune_options {
    const qn_device_source *source;                 // NULL: the registry
    void (*print)(void *context, const char *line); // takes the report as it is measured, with no line ends
    void *context;
} qn_tune_options;

// Sweeps each accelerator, and stores its break-evens in the options' tuning_dir.
bool qn_tune(const quern_model *model, const quern_engine_options *options, const qn_tune_options *tuning,
             quern_error *error);

#endif
