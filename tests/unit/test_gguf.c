// GGUF files: metadata, tensors, split models, and headers that break the rules.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "format/gguf.h"
#include "support/file_writer.h"

static quern_error error;
static char folder[TEST_PATH_SIZE];
static gguf_writer writer;

static int make_folder(void **state) {
    (void)state;
    test_new_folder(folder);
    return 0;
}

static const char *written(void) {
    const char *path = test_path_in(folder, "model.gguf");
    gguf_write(&writer, path);
    return path;
}

static void getters_read_what_the_gguf_package_wrote(void **state) {
    (void)state;
    qn_model_file *file = open_model_file(QN_TEST_FIXTURES "/format/written.gguf");
    const qn_metadata *metadata = qn_model_file_metadata(file);

    uint32_t counts[3] = {7};
    assert_true(qn_metadata_get_u32(metadata, "absent", counts, &error) && counts[0] == 7);
    assert_true(qn_metadata_get_u32s(metadata, "u16", counts, 3, &error) && counts[0] == 60000 && counts[2] == 60000);
    assert_true(qn_metadata_get_u32s(metadata, "per_layer", counts, 3, &error) && counts[1] == 0 && counts[2] == 8);
    assert_true(qn_metadata_get_u32s(metadata, "flags", counts, 3, &error) && counts[1] == 0 && counts[2] == 1);
    assert_refused(qn_metadata_get_u32s(metadata, "per_layer", counts, 2, &error), &error, "3 values, but must have 2");
    assert_refused(qn_metadata_get_u32(metadata, "per_layer", counts, &error), &error, "its type is array of i32");
    assert_refused(qn_metadata_get_u32(metadata, "i8", counts, &error), &error, "i8 must be from 0 to 4294967295");
    assert_refused(qn_metadata_get_u32(metadata, "f32", counts, &error), &error, "must be an integer");
    assert_refused(qn_metadata_require(metadata, "absent", &error), &error, "absent is missing");

    int64_t wide = 0;
    bool flag = false;
    assert_true(qn_metadata_get_i64(metadata, "i64", &wide, &error) && wide == -(1LL << 62) - 1);
    assert_refused(qn_metadata_get_i64(metadata, "u64", &wide, &error), &error, "u64 must be from");
    assert_true(qn_metadata_get_bool(metadata, "bool", &flag, &error) && flag);
    assert_refused(qn_metadata_get_bool(metadata, "u8", &flag, &error), &error, "from 0 to 1, not 200");

    float reals[3] = {0};
    assert_true(qn_metadata_get_float(metadata, "f32", reals, &error) && reals[0] == 1e-5F);
    assert_true(qn_metadata_get_float(metadata, "i16", reals, &error) && reals[0] == -30000);
    assert_true(qn_metadata_get_floats(metadata, "scores", reals, 3, &error) && reals[1] == -INFINITY && reals[2] == 2);
    assert_refused(qn_metadata_get_floats(metadata, "nested", reals, 3, &error), &error, "must be a number");

    const char *text = "";
    qn_metadata_strings strings;
    assert_true(qn_metadata_get_string(metadata, "string", &text, &error) && strcmp(text, "naïve\n\x1b") == 0);
    assert_refused(qn_metadata_get_string(metadata, "strings", &text, &error), &error, "must be a string");
    assert_refused(qn_metadata_get_strings(metadata, "flags", &strings, &error), &error, "an array of strings");
    qn_model_file_close(file);
}

static void values_are_described_in_one_printable_line(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"u8", "200"},
        {"i8", "-100"},
        {"u32", "4000000000"},
        {"i32", "-2000000000"},
        {"u64", "18446744073709551615"},
        {"f32", "1e-05"},
        {"f64", "0.25"},
        {"flags", "[true, false, true]"},
        {"nested", "[[...], [...], [...]]"},
        {"string", "\"naïve\\n\\x1b\""},
        {"strings", "[\"a\", \"\", \"b\\x00c\"]"},
        {"long", "\"éééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé\"... (200 bytes)"},
        {"type.ids", "[0, 1, 2, 3, 6, 7, ...] (34 items)"},
    };
    qn_model_file *file = open_model_file(QN_TEST_FIXTURES "/format/written.gguf");
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        qn_bytes text = {0};
        assert_true(qn_metadata_describe(qn_metadata_find(qn_model_file_metadata(file), cases[i][0]), &text, NULL));
        assert_string_equal(text.data, cases[i][1]);
        qn_bytes_release(&text);
    }
    qn_model_file_close(file);
}

static void a_vocabulary_only_file_opens(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    test_data_path(path, "vocab/ggml-vocab-gpt-2.gguf");
    qn_model_file *file = open_model_file(path);

    qn_metadata_strings tokens;
    assert_true(qn_metadata_get_strings(qn_model_file_metadata(file), "tokenizer.ggml.tokens", &tokens, NULL));
    assert_int_equal(tokens.count, 50257);
    const char *token = NULL;
    size_t size = 0;
    while (tokens.count > 0) {
        token = qn_metadata_next_string(&tokens, &size);
    }
    assert_int_equal(size, 13);
    assert_memory_equal(token, "<|endoftext|>", 13);
    assert_null(qn_metadata_next_string(&tokens, &size));
    qn_model_file_close(file);
}

static void versions_2_and_3_are_read_and_others_named(void **state) {
    (void)state;
    const char *path = test_path_in(folder, "version.gguf");
    char header[24] = "GGUF\2";
    test_write_file(path, header, sizeof header);
    qn_model_file_close(open_model_file(path));

    header[4] = 1;
    test_write_file(path, header, sizeof header);
    assert_model_refused(path, "version.gguf: this is GGUF version 1");

    header[4] = 0;
    header[7] = 3;
    test_write_file(path, header, sizeof header);
    assert_model_refused(path, "big-endian");
}

static void add_nested(int depth, uint64_t innermost_count) {
    gguf_add_key(&writer, "nest", QN_METADATA_ARRAY);
    for (int level = 1; level <= depth; level++) {
        append_integer(&writer.keys, level < depth ? QN_METADATA_ARRAY : QN_METADATA_U64, 4);
        append_integer(&writer.keys, level < depth ? 1 : innermost_count, 8);
    }
}

static void damaged_metadata_is_refused(void **state) {
    (void)state;
    writer.key_count = 1ULL << 40;
    assert_model_refused(written(), "it claims 1,099,511,627,776 keys");
    writer.tensor_count = 1000;
    assert_model_refused(written(), "cut short or damaged");

    add_nested(QN_GGUF_MAX_NESTING, 0);
    qn_model_file_close(open_model_file(written()));
    add_nested(QN_GGUF_MAX_NESTING + 1, 0);
    assert_model_refused(written(), "nest passes the limit of 16 levels");
    add_nested(1, 1ULL << 61); // whose size in bytes wraps to 0
    assert_model_refused(written(), "(nest): a length or count takes it past the limit of 256");

    gguf_add_key(&writer, "strange", QN_METADATA_KIND_COUNT);
    assert_model_refused(written(), "(strange): a value has an unknown type");
    gguf_add_u32(&writer, "\x1b[2J", 1);
    assert_model_refused(written(), "not printable");
    gguf_add_u32(&writer, "\302\2332J", 1); // the same code, by U+009B
    assert_model_refused(written(), "not printable");
    gguf_add_u32(&writer, "same", 1);
    gguf_add_string(&writer, "same", "");
    assert_model_refused(written(), "the key same appears twice");
    gguf_add_u32(&writer, "general.alignment", 0);
    assert_model_refused(written(), "power of two, not 0");
    gguf_add_u32(&writer, "general.alignment", 48);
    assert_model_refused(written(), "power of two, not 48");
}

static void damaged_tensors_are_refused(void **state) {
    (void)state;
    gguf_add_tensor(&writer, "a", QN_TYPE_Q4_K, 96, 8);
    assert_model_refused(written(), "rows of 96 values, but Q4_K comes in blocks of 256");
    gguf_add_tensor(&writer, "a", QN_TYPE_F32, 1ULL << 32, 1ULL << 32);
    assert_model_refused(written(), "impossibly large");
    gguf_add_tensor(&writer, "a", 140, 32, 1);
    assert_model_refused(written(), "tensor a has the unknown type 140");
    gguf_add_tensor(&writer, "a", QN_TYPE_GGUF_LIMIT, 32, 1);
    assert_model_refused(written(), "unknown type");

    const struct {
        const char *name;
        uint64_t offset;
        const char *words;
    } seconds[] = {{"a", 64, "tensor a appears twice"}, {"b", 32, "overlaps a"}, {"b", 65, "leaves a gap after a"}};
    for (size_t i = 0; i < QN_COUNT(seconds); i++) {
        gguf_add_tensor(&writer, "a", QN_TYPE_F32, 16, 1);
        writer.data_bytes = seconds[i].offset;
        gguf_add_tensor(&writer, seconds[i].name, QN_TYPE_F32, 16, 1);
        assert_model_refused(written(), seconds[i].words);
    }
}

static bool is_vision(const char *name) {
    return name[0] == 'v';
}

static void all_unsupported_types_are_in_one_message(void **state) {
    (void)state;
    gguf_add_tensor(&writer, "a", QN_TYPE_Q8_0, 256, 1);
    gguf_add_tensor(&writer, "v1", qn_type_named("I32"), 256, 1);
    gguf_add_tensor(&writer, "v2", qn_type_named("Q8_K"), 256, 1);
    gguf_add_tensor(&writer, "v3", qn_type_named("I32"), 256, 1);
    qn_model_file *file = open_model_file(written());
    assert_refused(qn_model_file_check_types(file, NULL, &error), &error, "Q8_K (1 tensor), I32 (2 tensors)");
    assert_int_equal(error.status, QUERN_ERROR_UNSUPPORTED);
    assert_succeeded(qn_model_file_check_types(file, is_vision, &error), &error);
    qn_model_file_close(file);
}

static const char *part_path(uint32_t number) {
    char name[32];
    qn_print(name, sizeof name, "m-%05u-of-00003.gguf", number);
    return test_path_in(folder, name);
}

static void write_part(uint32_t number, uint32_t labelled, uint32_t tensor_count, const char *tensor) {
    gguf_add_u32(&writer, "split.no", labelled - 1);
    gguf_add_u32(&writer, "split.count", 3);
    gguf_add_u32(&writer, "split.tensors.count", tensor_count);
    if (tensor) {
        gguf_add_tensor(&writer, tensor, QN_TYPE_F32, number, 2);
    }
    gguf_write(&writer, part_path(number));
}

static void write_split_model(void) {
    gguf_add_string(&writer, "general.name", "split");
    write_part(1, 1, 2, NULL);
    write_part(2, 2, 2, "a");
    write_part(3, 3, 2, "b");
}

static void a_split_model_opens_from_its_first_part_or_its_folder(void **state) {
    (void)state;
    write_split_model();
    for (int by_folder = 0; by_folder < 2; by_folder++) {
        qn_model_file *file = open_model_file(by_folder ? folder : part_path(1));
        assert_non_null(qn_metadata_find(qn_model_file_metadata(file), "general.name"));
        assert_int_equal(qn_model_file_find_tensor(file, "a")->shape[0], 2);

        char bytes[2];
        const qn_tensor *last = qn_model_file_find_tensor(file, "b");
        assert_succeeded(qn_tensor_read(last, 22, 2, bytes, &error), &error);
        assert_memory_equal(bytes, "\x16\x17", 2);
        assert_refused(qn_tensor_read(last, 23, 2, bytes, &error), &error, "tensor b, which has 24");
        qn_model_file_close(file);
    }
}

static void faults_of_a_split_model_name_the_part(void **state) {
    (void)state;
    write_split_model();
    assert_model_refused(part_path(2), "part 2 of 3 of a split model.\nOpen the first part: /");
    assert_model_refused(part_path(2), "/m-00001-of-00003.gguf");

    write_part(3, 2, 2, "b");
    assert_model_refused(part_path(1), "00003-of-00003.gguf: this should be part 3 of 3");
    write_part(3, 3, 9, "b");
    assert_model_refused(part_path(1), "and 9 tensors");
    write_part(3, 3, 2, "a");
    assert_model_refused(part_path(1), "tensor a appears twice: here and in");
    write_part(3, 3, 2, NULL);
    assert_model_refused(part_path(1), "the parts hold 1 tensors, but their headers say 2");
    test_write_file(part_path(3), "<html>", 6);
    assert_model_refused(part_path(1), "00003-of-00003.gguf: this is an HTML page");
    assert_int_equal(remove(part_path(3)), 0);
    assert_model_refused(part_path(1), "00003-of-00003.gguf: part 3 of 3 is missing");

    char renamed[TEST_PATH_SIZE];
    test_scratch_path(renamed, "renamed.gguf");
    assert_int_equal(rename(part_path(1), renamed), 0);
    assert_model_refused(renamed, "its name does not end in -00001-of-00003.gguf");
}

// Quadratic work would run into the suite's time limit.
static void very_many_keys_and_tensors_are_read(void **state) {
    (void)state;
    char name[32];
    for (uint32_t i = 0; i < 200000; i++) {
        qn_print(name, sizeof name, "n%u", i);
        gguf_add_tensor(&writer, name, QN_TYPE_F32, 0, 1);
        if (i < QN_GGUF_MAX_KEYS) {
            gguf_add_u32(&writer, name, i);
        }
    }
    qn_model_file *file = open_model_file(written());
    uint32_t value = 0;
    assert_true(qn_metadata_get_u32(qn_model_file_metadata(file), "n65535", &value, NULL) && value == 65535);
    assert_non_null(qn_model_file_find_tensor(file, name));
    assert_null(qn_model_file_find_tensor(file, "n"));
    qn_model_file_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(getters_read_what_the_gguf_package_wrote),
        cmocka_unit_test(values_are_described_in_one_printable_line),
        cmocka_unit_test(a_vocabulary_only_file_opens),
        cmocka_unit_test_setup(versions_2_and_3_are_read_and_others_named, make_folder),
        cmocka_unit_test_setup(damaged_metadata_is_refused, make_folder),
        cmocka_unit_test_setup(damaged_tensors_are_refused, make_folder),
        cmocka_unit_test_setup(all_unsupported_types_are_in_one_message, make_folder),
        cmocka_unit_test_setup(a_split_model_opens_from_its_first_part_or_its_folder, make_folder),
        cmocka_unit_test_setup(faults_of_a_split_model_name_the_part, make_folder),
        cmocka_unit_test_setup(very_many_keys_and_tensors_are_read, make_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
