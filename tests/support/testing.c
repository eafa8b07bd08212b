// Checks of a quern_error, and places for files.
#include "support/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char scratch[TEST_PATH_SIZE];

static struct {
    const char *variable;
    const char *hiding;
    char own[TEST_PATH_SIZE];
} drivers[] = {{"OCL_ICD_VENDORS", "none.icd", ""}, {"CUDA_VISIBLE_DEVICES", "-1", ""}};

// By default a model goes to any GPU that there is, and most tests are about the CPU.
static __attribute__((constructor)) void hide_gpus(void) {
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++) {
        const char *own = getenv(drivers[i].variable);
        (void)snprintf(drivers[i].own, sizeof drivers[i].own, "%s", own ? own : "");
        (void)setenv(drivers[i].variable, drivers[i].hiding, 1);
    }
}

static __attribute__((constructor)) void choose_tests(void) {
    cmocka_set_test_filter(getenv("QUERN_TEST_FILTER"));
}

void test_show_gpus(void) {
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++) {
        (void)(drivers[i].own[0] ? setenv(drivers[i].variable, drivers[i].own, 1) : unsetenv(drivers[i].variable));
    }
}

void assert_succeeded(bool succeeded, const quern_error *error) {
    if (!succeeded) {
        fail_msg("%s", error->message);
        abort(); // never reached; cmocka does not declare that fail_msg leaves the test
    }
}

void assert_refused(bool succeeded, const quern_error *error, const char *words) {
    if (succeeded) {
        fail_msg("expected an error about \"%s\"", words);
    } else if (!strstr(error->message, words)) {
        fail_msg("expected \"%s\" in: %s", words, error->message);
    }
}

static void join(char path[TEST_PATH_SIZE], const char *folder, const char *name) {
    assert_in_range(snprintf(path, TEST_PATH_SIZE, "%s/%s", folder, name), 1, TEST_PATH_SIZE - 1);
}

void test_data_path(char path[TEST_PATH_SIZE], const char *name) {
    if (access(QN_TEST_DATA, R_OK) != 0) {
        print_message("skipped: set QUERN_TEST_DATA to the folder that holds %s\n", name);
        skip();
    }
    join(path, QN_TEST_DATA, name);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    (void)nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void test_scratch_path(char path[TEST_PATH_SIZE], const char *name) {
    if (!scratch[0]) {
        const char *temporary = getenv("TMPDIR");
        join(scratch, temporary ? temporary : "/tmp", "quern-test-XXXXXX");
        assert_non_null(mkdtemp(scratch));
        assert_int_equal(atexit(remove_scratch), 0);
    }
    join(path, scratch, name);
}

void test_write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

double nmse_of(const float *actual, const float *expected, size_t count) {
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        errors += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
        squares += (double)expected[i] * expected[i];
    }
    assert_true(squares > 0);
    return errors / squares;
}
