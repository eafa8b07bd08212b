// What library_faults does with the library: it opens a model, makes an engine of it and uses that.
#ifndef QN_TESTS_FAULTS_WORK_H
#define QN_TESTS_FAULTS_WORK_H

#include "base/json.h"

enum {
    WORK_RESULTS = 5,
    WORK_RESULT_SIZE = 8192,
};

typedef struct work {
    json_object *settings; // test_library.py has them
    quern_model *model;
    quern_model *draft;
    quern_engine *engine;
    char results[WORK_RESULTS][WORK_RESULT_SIZE]; // each is empty until a call gives it, with no error
} work;

// It adds to `results`. If it fails, it leaves all else as it was.
typedef bool work_step(work *self, quern_error *error);

typedef struct scenario {
    const char *name;
    work_step *before; // may be NULL
    work_step *struck;
    work_step *after; // shows that what `struck` made is right. May be NULL
    bool is_repeated; // `struck` may leave something behind, so it is run again with no fault
} scenario;

// Each list ends with a NULL name.
extern const scenario library_scenarios[];
extern const scenario audio_scenarios[];
extern const scenario planted_scenarios[];

// Adds their size and their hash.
void work_note_bytes(char *result, const void *data, size_t size);

// Frees all that the steps made.
void work_end(work *self);

// What a step has left in the setting "folder" that it should not have, or NULL.
const char *work_litter(const work *self, bool has_failed);

#endif
