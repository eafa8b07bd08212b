// What every unit test includes: cmocka, checks of a quern_error, and places for files.
#ifndef QN_TESTS_TESTING_H
#define QN_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "quern.h"

enum {
    TEST_PATH_SIZE = 1024
};

// A test program finds no GPU unless it calls this first.
void test_show_gpus(void);

// Fails the test, showing the error's message, unless `succeeded`.
void assert_succeeded(bool succeeded, const quern_error *error);

// Fails the test unless the call failed with a message that contains `words`.
void assert_refused(bool succeeded, const quern_error *error, const char *words);

// The path of `name` among the public test files (QUERN_TEST_DATA). Skips the test if there are none.
void test_data_path(char path[TEST_PATH_SIZE], const char *name);

// The path of `name` in a folder that is removed, with all that it holds, when the program ends.
void test_scratch_path(char path[TEST_PATH_SIZE], const char *name);

void test_write_file(const char *path, const void *bytes, size_t size);

// The mean squared error over the mean square of `expected`, which must not be all zeros.
double nmse_of(const float *actual, const float *expected, size_t count);

#endif
