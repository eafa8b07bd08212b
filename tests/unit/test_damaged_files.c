// Model files that are cut, altered or something else altogether. Most telling under the address sanitizer.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"
#include "support/file_writer.h"

enum {
    ALTERATIONS = 4000
};

static quern_error error;
static char path[TEST_PATH_SIZE];

// Each returns the size of the header. Both files end with the last byte of a tensor.
static size_t write_gguf(void) {
    gguf_writer writer = {0};
    gguf_add_string(&writer, "general.architecture", "llama");
    gguf_add_u32(&writer, "general.alignment", 32);
    gguf_add_key(&writer, "tokens", QN_METADATA_ARRAY);
    append_integer(&writer.keys, QN_METADATA_STRING, 4);
    append_integer(&writer.keys, 2, 8);
    append_string(&writer.keys, "one");
    append_string(&writer.keys, "two");
    gguf_add_tensor(&writer, "first", QN_TYPE_Q4_0, 32, 3);
    gguf_add_tensor(&writer, "second", QN_TYPE_F16, 8, 2);

    test_scratch_path(path, "small.gguf");
    return gguf_write(&writer, path);
}

static size_t write_safetensors(void) {
    const char *header = "{'__metadata__':{'format':'pt'},'a':{'dtype':'F32','shape':[2,3],'data_offsets':[0,24]},"
                         "'b':{'dtype':'BF16','shape':[4],'data_offsets':[24,32]}}";
    test_scratch_path(path, "small.safetensors");
    safetensors_write(path, header, 32);
    return 8 + strlen(header);
}

static size_t size_on_disk(void) {
    qn_file *file = qn_file_open(path, &error);
    assert_succeeded(file != NULL, &error);
    size_t size = qn_file_size(file);
    qn_file_close(file);
    return size;
}

static void a_file_cut_at_any_length_is_called_incomplete(void **state) {
    (void)state;
    for (int is_gguf = 0; is_gguf < 2; is_gguf++) {
        (void)(is_gguf ? write_gguf() : write_safetensors());
        qn_model_file_close(open_model_file(path));
        for (size_t size = size_on_disk(); size-- > 0;) {
            assert_int_equal(truncate(path, (off_t)size), 0);
            assert_model_refused(path, is_gguf || size > 8 ? "probably incomplete" : path);
        }
    }
}

static void a_header_opens_as_soon_as_it_has_all_arrived(void **state) {
    (void)state;
    size_t header_bytes = write_gguf();
    for (size_t size = size_on_disk(); size-- > 0;) {
        uint64_t needed = 0;
        assert_int_equal(truncate(path, (off_t)size), 0);
        qn_model_file *file = qn_model_file_open_header(path, &needed, &error);
        if (size < header_bytes) {
            assert_null(file);
            assert_in_range(needed, size + 1, header_bytes);
            continue;
        }

        char byte = 0;
        assert_succeeded(file != NULL, &error);
        assert_refused(qn_tensor_read(qn_model_file_find_tensor(file, "second"), 0, 1, &byte, &error), &error,
                       "only its file's header");
        qn_model_file_close(file);
    }

    uint64_t needed = 1;
    test_write_file(path, "GGUF\x09\0\0\0", 8);
    assert_refused(qn_model_file_open_header(path, &needed, &error) != NULL, &error, "version 9");
    assert_int_equal(needed, 0);
}

// If the file opens, all that it lists must be readable.
static bool opens_soundly(void) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    error = (quern_error){0};
    qn_model_file *file = qn_model_file_open(path, &error);
    bool opened = file && qn_model_file_tensors(file, &tensors, &count, &error);
    assert_true(opened || (error.status != QUERN_OK && error.status != QUERN_ERROR_MEMORY));
    assert_true(opened || strncmp(error.message, path, strlen(path)) == 0);

    for (size_t i = 0; i < count; i++) {
        char data[256];
        assert_in_range(tensors[i].bytes, 0, sizeof data);
        assert_succeeded(qn_tensor_read(&tensors[i], 0, tensors[i].bytes, data, &error), &error);
    }
    const qn_metadata *metadata = opened ? qn_model_file_metadata(file) : NULL;
    for (size_t i = 0; metadata && i < metadata->count; i++) {
        qn_bytes text = {0};
        assert_succeeded(qn_metadata_describe(&metadata->entries[i], &text, &error), &error);
        qn_bytes_release(&text);
    }
    qn_model_file_close(file);
    return opened;
}

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*state >> 33);
}

static void check_alterations(size_t header_bytes) {
    static const char telling[] = "\0\1\x08\x09\x7f\x80\xff\"\\{}[],:-09e";
    qn_bytes original = {0};
    assert_succeeded(qn_file_read_whole(path, 4096, &original, &error), &error);
    int descriptor = open(path, O_WRONLY);

    uint64_t random = 1;
    size_t opened = 0;
    for (size_t round = 0; round < ALTERATIONS; round++) {
        assert_int_equal(pwrite(descriptor, original.data, header_bytes, 0), header_bytes);
        for (size_t change = 0; change <= round % 3; change++) {
            uint32_t choice = next_random(&random);
            uint8_t byte = (uint8_t)(round % 2 ? choice : (uint8_t)telling[choice % (sizeof telling - 1)]);
            assert_int_equal(pwrite(descriptor, &byte, 1, (off_t)(next_random(&random) % header_bytes)), 1);
        }
        opened += opens_soundly();
    }
    assert_in_range(opened, 1, ALTERATIONS / 2); // only a change within a name or a text can pass

    assert_int_equal(close(descriptor), 0);
    qn_bytes_release(&original);
}

static void an_altered_header_is_refused_or_stays_sound(void **state) {
    (void)state;
    check_alterations(write_gguf());
    check_alterations(write_safetensors());
}

static void things_in_a_models_place_are_named(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"", "the file is empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"},
        {"\xef\xbb\xbf\n<!DOCTYPE html>\n<html>", "HTML page"},
        {"<?xml version=\"1.0\"?><Error>", "XML document"},
        {"{\"error\":\"Invalid username or password.\"}", "server's error message, not a model file: \"Invalid user"},
        {"{\"error\":\"\\u001b[2J \\u009b2J \\u007f é\"}", "\"?[2J ??2J ? é\""},
        {"{\"a\": 1}", "neither a tokenizer.json nor"},
        {"tjgg\3", "GGML file"},
        {"PK\3\4", "PyTorch checkpoint"},
        {"\x80\x02\x8a\x0al", "PyTorch checkpoint"},
        {"\x1f\x8b\x08", "gzip"},
        {"Entry not found", "not a model file"},
        {"                                                                 ", "not a model file"},
    };
    test_scratch_path(path, "impostor.gguf");
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        test_write_file(path, cases[i][0], strlen(cases[i][0]));
        assert_model_refused(path, cases[i][1]);
    }
    test_write_file(path, (char[100]){0}, 100);
    assert_model_refused(path, "nothing but zeros");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cut_at_any_length_is_called_incomplete),
        cmocka_unit_test(a_header_opens_as_soon_as_it_has_all_arrived),
        cmocka_unit_test(an_altered_header_is_refused_or_stays_sound),
        cmocka_unit_test(things_in_a_models_place_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
