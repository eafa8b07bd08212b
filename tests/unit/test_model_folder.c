// Hugging Face folders: safetensors files and shards, the other files, and what a path is taken for.
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"
#include "support/file_writer.h"

#define TENSOR(name, type, shape, range)                                                                               \
    "'" name "':{'dtype':'" type "','shape':[" shape "],'data_offsets':[" range "]}"
#define ONLY(name) "{" TENSOR(name, "F32", "2", "0,8") "}"
#define INDEX "model.safetensors.index.json"
#define FIRST_SHARD "model-00001-of-00002.safetensors"
#define SECOND_SHARD "model-00002-of-00002.safetensors"

static quern_error error;
static char folder[TEST_PATH_SIZE];

static int make_folder(void **state) {
    (void)state;
    test_new_folder(folder);
    test_write_text(folder, "config.json", "{\"model_type\": \"llama\"}");
    return 0;
}

static void put_weights(const char *name, const char *header, size_t data_bytes) {
    safetensors_write(test_path_in(folder, name), header, data_bytes);
}

static void put_index(const char *second_shard) {
    char text[256];
    qn_print(text, sizeof text, "{\"weight_map\": {\"a\": \"" FIRST_SHARD "\", \"b\": \"%s\"}}", second_shard);
    test_write_text(folder, INDEX, text);
}

static void put_shards(void) {
    put_index(SECOND_SHARD);
    put_weights(FIRST_SHARD, ONLY("a"), 8);
    put_weights(SECOND_SHARD, ONLY("b"), 8);
}

static void assert_opens_with(const char *name, qn_model_format format, const char *tensor) {
    qn_model_file *file = open_model_file(test_path_in(folder, name));
    assert_int_equal(qn_model_file_format(file), format);
    assert_int_equal(qn_model_file_has(file, "config.json"), format == QN_FORMAT_FOLDER);
    assert_non_null(qn_model_file_find_tensor(file, tensor));
    qn_model_file_close(file);
}

static void shapes_are_listed_innermost_first(void **state) {
    (void)state;
    put_weights("model.safetensors",
                "{'__metadata__':{'format':'pt'},"
                "'scalar':{'dtype':'F32','shape':[],'data_offsets':[72,76]},"
                "'empty':{'dtype':'F16','shape':[0,4],'data_offsets':[72,72]},"
                "'five':{'dtype':'U8','shape':[2,3,1,2,5],'data_offsets':[12,72]},"
                "'matrix':{'dtype':'BF16','shape':[2,3],'data_offsets':[0,12]}}   ",
                76);
    qn_model_file *file = open_model_file(folder);
    const qn_tensor *matrix = qn_model_file_find_tensor(file, "matrix");
    assert_true(matrix->type == QN_TYPE_BF16 && matrix->dimension_count == 2);
    assert_memory_equal(matrix->shape, ((uint64_t[]){3, 2, 1, 1}), sizeof matrix->shape);
    assert_memory_equal(qn_model_file_find_tensor(file, "five")->shape, ((uint64_t[]){5, 2, 1, 6}), 32);

    char bytes[4];
    assert_succeeded(qn_tensor_read(qn_model_file_find_tensor(file, "scalar"), 0, 4, bytes, &error), &error);
    assert_memory_equal(bytes, "\x48\x49\x4a\x4b", 4);
    assert_refused(qn_model_file_check_types(file, NULL, &error), &error, "U8 (1 tensor); the first is in five");
    qn_model_file_close(file);
}

static void headers_that_break_the_rules_are_refused(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"{" TENSOR("a", "F32", "1", "0,4") "," TENSOR("b", "F16", "1", "6,8") "}", "leaves a gap after a"},
        {"{" TENSOR("a", "F32", "2", "0,8") "," TENSOR("b", "F32", "1", "4,8") "}", "overlaps a"},
        {"{" TENSOR("a", "F32", "2", "0,8") "," TENSOR("a", "F16", "4", "0,8") "}", "the key \"a\" appears twice"},
        {"{" TENSOR("a", "F32", "1", "4,8") "}", "leaves a gap after the header"},
        {"{" TENSOR("a", "F32", "1", "0,4") "}", "the tensors end at byte"},
        {"{" TENSOR("a", "F32", "3", "0,12") "}", "model.safetensors: tensor a ends at byte"},
        {"{" TENSOR("a", "F32", "3", "0,8") "}", "needs 12 bytes"},
        {"{" TENSOR("a", "F32", "-2", "0,8") "}", "tensor a: a dimension must be an integer from 0"},
        {"{" TENSOR("a", "F32", "4294967296,4294967296", "0,0") "}", "impossibly large"},
        {"{" TENSOR("a", "F32", "2", "0,99999999999999999999") "}", "does not fit in 64 bits"},
        {"{" TENSOR("a", "F32", "2", "8") "}", "a start and an end"},
        {"{" TENSOR("a", "F31", "2", "0,8") "}", "the type F31 is unknown"},
        {"{" TENSOR("a", "Q8_0", "32", "0,34") "}", "the type Q8_0 is unknown"},
        {ONLY("a\\u0000b"), "U+0000"},
        {"{'a':null}", "tensor a: dtype is missing"},
        {"{'a':", "the header is damaged: invalid JSON"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        put_weights("model.safetensors", cases[i][0], 8);
        assert_model_refused(folder, cases[i][1]);
    }
    test_write_file(test_path_in(folder, "model.safetensors"), "\x01\xe1\xf5\x05\0\0\0\0{}", 10);
    assert_model_refused(folder, "claims 100,000,001 bytes");
}

static void any_path_into_a_sharded_folder_opens_it_all(void **state) {
    (void)state;
    put_shards();
    put_weights("consolidated.safetensors", ONLY("other"), 8);
    const char *names[] = {"", "config.json", INDEX, FIRST_SHARD};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        assert_opens_with(names[i], QN_FORMAT_FOLDER, "b");
    }
    assert_opens_with("consolidated.safetensors", QN_FORMAT_FOLDER, "other");
}

static void faults_of_shards_are_named(void **state) {
    (void)state;
    put_shards();
    put_weights(SECOND_SHARD, ONLY("c"), 8);
    assert_model_refused(folder, SECOND_SHARD ": the index places tensor b in this file");
    put_weights(SECOND_SHARD, ONLY("a"), 8);
    assert_model_refused(folder, "tensor a appears twice");
    assert_int_equal(remove(test_path_in(folder, SECOND_SHARD)), 0);
    assert_model_refused(folder, SECOND_SHARD ": this file of the model is missing");

    const char *outside[] = {"../x.safetensors", "a/../../x.safetensors", "/x.safetensors", "..", "", "x\\u0000y"};
    for (size_t i = 0; i < QN_COUNT(outside); i++) {
        put_index(outside[i]);
        assert_model_refused(folder, "must name a file inside the folder for tensor b");
    }
    test_write_text(folder, INDEX, "{\"weight_map\": []}");
    assert_model_refused(folder, "no weight_map");
    assert_int_equal(remove(test_path_in(folder, INDEX)), 0);
    assert_model_refused(folder, INDEX " is missing");
}

static void links_as_in_the_hub_cache_are_followed(void **state) {
    (void)state;
    test_new_folder(folder);
    put_weights("blobs/1", ONLY("a"), 8);
    test_write_text(folder, "blobs/2", "{}");
    assert_int_equal(symlink("../../blobs/1", test_path_in(folder, "snapshots/c/model.safetensors")), 0);
    assert_int_equal(symlink("../../blobs/2", test_path_in(folder, "snapshots/c/config.json")), 0);

    assert_opens_with("snapshots/c", QN_FORMAT_FOLDER, "a");
    assert_opens_with("snapshots/c/model.safetensors", QN_FORMAT_FOLDER, "a");
    assert_model_refused(folder, "a repository in the hub's cache");
}

static void a_folder_without_weights_opens_and_says_why_it_has_none(void **state) {
    (void)state;
    qn_model_file *file = qn_model_file_open(folder, &error);
    assert_succeeded(file && qn_model_file_check_types(file, NULL, &error), &error);
    qn_model_file_close(file);

    assert_model_refused(folder, "holds no weights");
    test_write_text(folder, "pytorch_model.bin", "PK\3\4");
    assert_model_refused(folder, "a PyTorch checkpoint (pytorch_model.bin)");
    assert_int_equal(mkfifo(test_path_in(folder, "model.safetensors"), 0600), 0);
    assert_model_refused(folder, "model.safetensors: this is a pipe");

    test_new_folder(folder);
    assert_refused(qn_model_file_open(folder, &error) != NULL, &error, "holds no weights");
}

static void put_gguf(const char *name) {
    gguf_writer writer = {0};
    gguf_add_tensor(&writer, name, QN_TYPE_F32, 1, 1);
    gguf_write(&writer, test_path_in(folder, name));
}

static void a_folder_with_one_gguf_model_stands_for_it(void **state) {
    (void)state;
    put_gguf("b.gguf");
    put_gguf("mmproj-F16.gguf");
    test_write_text(folder, "._b.gguf", "left by macOS");
    assert_opens_with("", QN_FORMAT_GGUF, "b.gguf");

    put_gguf("a.gguf");
    assert_model_refused(folder, "holds 2 model files.\nGive the path of one of them, such as a.gguf");
    put_weights("weights.safetensors", ONLY("a"), 8);
    assert_opens_with("", QN_FORMAT_FOLDER, "a");
}

static void content_decides_what_a_file_is(void **state) {
    (void)state;
    put_gguf("misnamed.safetensors");
    assert_opens_with("misnamed.safetensors", QN_FORMAT_GGUF, "misnamed.safetensors");

    char header['{' + 1]; // a length whose first byte looks like JSON
    qn_print(header, sizeof header, "%-*s", '{', ONLY("a"));
    put_weights("misnamed.gguf", header, 8);
    assert_opens_with("misnamed.gguf", QN_FORMAT_FOLDER, "a");

    test_write_text(folder, "words", "\xef\xbb\xbf {\"model\": {\"type\": \"BPE\"}}");
    qn_model_file *file = qn_model_file_open(test_path_in(folder, "words"), &error);
    assert_succeeded(file != NULL, &error);
    assert_int_equal(qn_model_file_format(file), QN_FORMAT_TOKENIZER);
    assert_false(qn_model_file_has(file, "config.json"));
    json_object *json = qn_model_file_read_json(file, "tokenizer.json", &error);
    assert_non_null(qn_json_member(json, "model"));
    json_object_put(json);
    qn_model_file_close(file);
    assert_model_refused(test_path_in(folder, "words"), "this is a tokenizer, with no weights");
}

static void other_files_are_read_on_demand(void **state) {
    (void)state;
    qn_model_file *file = qn_model_file_open(folder, &error);
    assert_succeeded(file != NULL, &error);
    assert_refused(qn_model_file_read_json(file, "tokenizer.json", &error) != NULL, &error,
                   "tokenizer.json is missing");
    test_write_text(folder, "tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    assert_refused(qn_model_file_read_json(file, "tokenizer.json", &error) != NULL, &error, "json: this is a Git LFS");
    test_write_text(folder, "tokenizer.json", "{\n\"a\" 1}");
    assert_refused(qn_model_file_read_json(file, "tokenizer.json", &error) != NULL, &error,
                   "tokenizer.json: invalid JSON at line 2");

    qn_bytes text = {0};
    test_write_file(test_path_in(folder, "chat_template.jinja"), "\xff\xfeh\0\xe9\0", 6);
    assert_succeeded(qn_model_file_read_text(file, "chat_template.jinja", &text, &error), &error);
    assert_string_equal(text.data, "hé");
    qn_bytes_release(&text);
    qn_model_file_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(shapes_are_listed_innermost_first, make_folder),
        cmocka_unit_test_setup(headers_that_break_the_rules_are_refused, make_folder),
        cmocka_unit_test_setup(any_path_into_a_sharded_folder_opens_it_all, make_folder),
        cmocka_unit_test_setup(faults_of_shards_are_named, make_folder),
        cmocka_unit_test(links_as_in_the_hub_cache_are_followed),
        cmocka_unit_test_setup(a_folder_without_weights_opens_and_says_why_it_has_none, make_folder),
        cmocka_unit_test_setup(a_folder_with_one_gguf_model_stands_for_it, make_folder),
        cmocka_unit_test_setup(content_decides_what_a_file_is, make_folder),
        cmocka_unit_test_setup(other_files_are_read_on_demand, make_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
