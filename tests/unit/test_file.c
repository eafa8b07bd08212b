// Reading files, and telling what a path is.
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "support/file_writer.h"

static quern_error error;

static void a_file_that_shrinks_is_an_error(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "digits");
    test_write_file(path, "0123456789", 10);
    qn_file *file = qn_file_open(path, &error);
    assert_succeeded(file != NULL, &error);

    char text[5] = {0};
    assert_succeeded(qn_file_read(file, 6, 4, text, &error), &error);
    assert_string_equal(text, "6789");
    assert_refused(qn_file_read(file, 7, 4, text, &error), &error, "up to byte 11: the file has 10");
    assert_refused(qn_file_read(file, UINT64_MAX - 1, 4, text, &error), &error, "the file has 10");

    assert_int_equal(truncate(path, 8), 0);
    assert_refused(qn_file_read(file, 6, 4, text, &error), &error, "digits: the file shrank");
    qn_file_close(file);
}

static void a_whole_file_is_read_within_its_limit(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    qn_bytes bytes = {0};
    test_scratch_path(path, "whole");
    test_write_file(path, "a\0b", 3);

    assert_refused(qn_file_read_whole(path, 2, &bytes, &error), &error, "has 3 bytes, and the limit is 2");
    assert_succeeded(qn_file_read_whole(path, 3, &bytes, &error), &error);
    assert_int_equal(bytes.size, 3);
    assert_memory_equal(bytes.data, "a\0b", 4);
    qn_bytes_release(&bytes);
}

static void only_regular_files_open(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    test_new_folder(folder);
    assert_int_equal(mkfifo(test_path_in(folder, "pipe"), 0600), 0);
    assert_int_equal(symlink("nowhere", test_path_in(folder, "link")), 0);

    const struct {
        const char *name;
        qn_path_kind kind;
        const char *words;
    } cases[] = {
        {".", QN_PATH_FOLDER, "is a folder"},
        {"pipe", QN_PATH_OTHER, "pipe: this is a pipe"},
        {"link", QN_PATH_OTHER, "a link to a file that does not exist"},
        {"absent", QN_PATH_MISSING, "absent: cannot open it: No such file"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        const char *path = test_path_in(folder, cases[i].name);
        assert_int_equal(qn_path_kind_of(path), cases[i].kind);
        assert_refused(qn_file_open(path, &error) != NULL, &error, cases[i].words);
    }
}

static void paths_split_and_join(void **state) {
    (void)state;
    const char *cases[][4] = {{"a/b/c", "a/b", "c", "a/b/c"}, {"/c", "/", "c", "/c"}, {"c", ".", "c", "./c"}};
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char *folder = qn_path_folder(cases[i][0], NULL);
        char *joined = qn_path_join(folder, qn_path_name(cases[i][0]), NULL);
        assert_string_equal(folder, cases[i][1]);
        assert_string_equal(qn_path_name(cases[i][0]), cases[i][2]);
        assert_string_equal(joined, cases[i][3]);
        qn_free(folder);
        qn_free(joined);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_shrinks_is_an_error),
        cmocka_unit_test(a_whole_file_is_read_within_its_limit),
        cmocka_unit_test(only_regular_files_open),
        cmocka_unit_test(paths_split_and_join),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
