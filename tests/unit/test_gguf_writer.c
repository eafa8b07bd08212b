// Writing GGUF: metadata of every kind survives a copy, and a cancelled call leaves nothing behind.
#include <sys/stat.h>

#include "base/file.h"
#include "format/gguf_writer.h"
#include "support/file_writer.h"
#include "support/tiny_model.h"

static quern_error error;

static bool refuse_any_name(void *context, const char *name, quern_error *cause) {
    (void)context;
    return qn_fail(cause, QUERN_ERROR_IO, "%s was left behind", name);
}

static void copied_entries_have_the_bytes_that_the_gguf_package_wrote(void **state) {
    (void)state;
    const char *path = QN_TEST_FIXTURES "/format/written.gguf";
    qn_model_file *file = open_model_file(path);
    const qn_metadata *metadata = qn_model_file_metadata(file);
    qn_gguf_writer writer = {0};
    for (size_t index = 0; index < metadata->count; index++) {
        qn_gguf_put_entry(&writer, &metadata->entries[index]);
    }

    // The tensors' places follow the keys, and the preamble has their count.
    const size_t preamble = 24;
    qn_bytes original = {0};
    assert_succeeded(qn_file_read_whole(path, 1 << 20, &original, &error), &error);
    assert_in_range(writer.header.size, 1000, original.size - 32);
    assert_memory_equal(writer.header.data + preamble, original.data + preamble, writer.header.size - preamble);
    assert_memory_equal(original.data + writer.header.size + sizeof(uint64_t), "random.F32", 10);

    qn_bytes_release(&original);
    qn_bytes_release(&writer.header);
    qn_model_file_close(file);
}

typedef struct watcher {
    int calls_left;
    uint64_t done;
    uint64_t total;
} watcher;

static bool watch(void *user_data, uint64_t done, uint64_t total) {
    watcher *seen = user_data;
    assert_in_range(done, seen->done, total);
    seen->done = done;
    seen->total = total;
    return seen->calls_left-- > 0;
}

static void a_cancel_at_any_report_leaves_no_file(void **state) {
    (void)state;
    char source[TEST_PATH_SIZE], folder[TEST_PATH_SIZE], path[TEST_PATH_SIZE + 16];
    tiny_model_path(source, "aligned", TINY_FOLDER);
    qn_print(folder, sizeof folder, "%s/out", source);
    assert_int_equal(mkdir(folder, 0700), 0);
    qn_print(path, sizeof path, "%s/model.gguf", folder);
    quern_model *model = NULL;
    assert_succeeded(quern_model_open(source, &model, &error) == QUERN_OK, &error);

    watcher seen = {0};
    quern_quantize_options options;
    quern_quantize_options_init(&options, sizeof options);
    options.on_progress = watch;
    options.user_data = &seen;
    options.threads = 2;

    int cancels = 0;
    while (quern_model_quantize(model, path, "Q5_K_M", &options, &error) != QUERN_OK) {
        assert_int_equal(error.status, QUERN_ERROR_CANCELLED);
        assert_succeeded(qn_folder_visit(folder, refuse_any_name, NULL, &error), &error);
        seen = (watcher){.calls_left = ++cancels};
    }
    assert_true(cancels > 20);

    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, seen.total);
    assert_int_equal(seen.done, seen.total);
    quern_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copied_entries_have_the_bytes_that_the_gguf_package_wrote),
        cmocka_unit_test(a_cancel_at_any_report_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
