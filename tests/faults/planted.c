// Scenarios with a defect of each kind that the loop must find.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "faults/work.h"

static bool allocate(quern_error *error) {
    void *memory = qn_alloc(1, 1, error);
    qn_free(memory);
    return memory != NULL;
}

static bool leak_memory(work *self, quern_error *error) {
    (void)self;
    void *memory = qn_alloc(1, 24, error);
    if (!memory || !allocate(error)) {
        return false;
    }
    qn_free(memory);
    return true;
}

static bool leak_pages(work *self, quern_error *error) {
    (void)self;
    void *pages = qn_alloc_pages(1, false, error);
    if (!pages || !allocate(error)) {
        return false;
    }
    qn_free_pages(pages, 1);
    return true;
}

static bool leak_file(work *self, quern_error *error) {
    (void)self;
    int file = dup(STDIN_FILENO);
    return allocate(error) && close(file) == 0;
}

static bool miss_a_check(work *self, quern_error *error) {
    char *text = qn_copy_text("a", 1, error);
    self->results[0][0] = *text;
    qn_free(text);
    return true;
}

static bool drop_text(work *self, quern_error *error) {
    qn_print(self->results[0], WORK_RESULT_SIZE, "%s", allocate(error) ? "all of it" : "all");
    return true;
}

static bool trust_a_short_read(work *self, quern_error *error) {
    int file = open("/proc/self/exe", O_RDONLY);
    bool is_read = file >= 0 && read(file, self->results[0], 4) > 0;
    (void)close(file);
    return is_read || qn_fail(error, QUERN_ERROR_IO, "cannot read");
}

static bool blame_the_input(work *self, quern_error *error) {
    (void)self;
    return allocate(error) || qn_fail(error, QUERN_ERROR_FORMAT, "the file is damaged");
}

static bool stay_broken(work *self, quern_error *error) {
    static bool is_broken;
    (void)self;
    is_broken = is_broken || !allocate(error);
    return !is_broken || qn_fail(error, QUERN_ERROR_MEMORY, "out of memory");
}

const scenario planted_scenarios[] = {
    {"leak-memory", NULL, leak_memory, NULL, false},
    {"leak-pages", NULL, leak_pages, NULL, false},
    {"leak-file", NULL, leak_file, NULL, false},
    {"miss-a-check", NULL, miss_a_check, NULL, false},
    {"drop-text", NULL, drop_text, NULL, false},
    {"trust-a-short-read", NULL, trust_a_short_read, NULL, false},
    {"blame-the-input", NULL, blame_the_input, NULL, false},
    {"stay-broken", NULL, stay_broken, NULL, true},
    {NULL, NULL, NULL, NULL, false},
};
