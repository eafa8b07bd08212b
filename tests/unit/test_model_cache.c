// The model cache: the same bits as without it, whatever has become of its files or of the model's.
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/hash.h"
#include "engine/engine.h"
#include "format/cache_entry.h"
#include "support/engine_testing.h"
#include "support/file_writer.h"

enum {
    WIDE = 4128, // feed-forward channels, so that an entry has several blocks and matrices cross their ends
    BLOCK = QN_CACHE_BLOCK_BYTES,
};

static char folder[TEST_PATH_SIZE];
static char warning[TEST_PATH_SIZE];
static quern_engine_options options;
static logit_record expected;

// Not into the user data, which the tests of progress need.
static void keep_last_warning(void *user_data, quern_log_level level, const char *message) {
    (void)user_data;
    if (level == QUERN_LOG_WARNING) {
        qn_print(warning, sizeof warning, "%s", message);
    }
}

static void compute(quern_engine *engine, logit_record *record) {
    int32_t tokens[5];
    random_tokens(tokens, 5, 1);
    quern_request_options request = token_request(tokens, 5, 2);
    record_logits(&request, record);
    run_request(engine, &request);
}

static void expect_logits_of(const quern_model *model) {
    quern_engine_options plain = options;
    plain.model_cache = NULL;
    quern_engine *engine = create_engine(model, &plain);
    compute(engine, &expected);
    quern_engine_destroy(engine);
}

static int start_afresh(void **state) {
    test_new_folder(folder);
    options = engine_options();
    options.model_cache = folder;
    options.on_log = keep_last_warning;
    expect_logits_of(*state);
    return 0;
}

static quern_engine_stats check_and_destroy(quern_engine *engine) {
    static logit_record found;
    compute(engine, &found);
    assert_same_logits(&found, &expected);
    quern_engine_stats stats = stats_of(engine);
    quern_engine_destroy(engine);
    return stats;
}

// `words` are those of the warning, or NULL for none.
static quern_engine_stats check_start(const quern_model *model, bool writes, const char *words) {
    *warning = '\0';
    quern_engine_stats stats = check_and_destroy(create_engine(model, &options));
    assert_int_equal(stats.model_cache_writes, writes);
    assert_int_equal(stats.model_cache_hits, !writes);
    if (words ? !strstr(warning, words) : *warning != '\0') {
        fail_msg("the warning is \"%s\"", warning);
    }
    return stats;
}

typedef struct listing {
    size_t count;
    char path[TEST_PATH_SIZE]; // of one of them
} listing;

static bool list_one(void *context, const char *name, quern_error *error) {
    (void)error;
    listing *files = context;
    files->count++;
    qn_print(files->path, sizeof files->path, "%s/%s", folder, name);
    return true;
}

static listing list_files(void) {
    listing files = {0};
    assert_true(qn_folder_visit(folder, list_one, &files, NULL));
    return files;
}

static qn_bytes read_entry(void) {
    qn_bytes bytes = {0};
    assert_int_equal(list_files().count, 1);
    assert_true(qn_file_read_whole(list_files().path, UINT32_MAX, &bytes, NULL));
    return bytes;
}

static quern_model *open_wide_model(void) {
    json_object *recipe = tiny_model_recipe("aligned");
    json_object_object_add(json_object_object_get(recipe, "metadata"), "llama.feed_forward_length",
                           json_object_new_int(WIDE));
    json_object *tensors = json_object_object_get(recipe, "tensors");
    for (size_t index = 0; index < json_object_array_length(tensors); index++) {
        json_object *shape = json_object_object_get(json_object_array_get_idx(tensors, index), "shape");
        for (size_t axis = 0; axis < json_object_array_length(shape); axis++) {
            if (json_object_get_int(json_object_array_get_idx(shape, axis)) == 96) {
                json_object_array_put_idx(shape, axis, json_object_new_int(WIDE));
            }
        }
    }

    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "wide.gguf");
    tiny_model_write_recipe(recipe, TINY_GGUF, path);
    json_object_put(recipe);
    quern_model *model = open_model(path);
    expect_logits_of(model);
    return model;
}

static void test_each_family_recipe_and_device_has_an_entry_with_the_same_bits(void **state) {
    (void)state;
    static const struct {
        const char *variant;
        tiny_format format;
        const char *quant;
        const char *device;
    } cases[] = {
        {"aligned", TINY_GGUF, "Q4_K_M", "cpu"}, {"aligned", TINY_FOLDER, "Q8_0", "ref"},
        {"llama", TINY_GGUF, NULL, "cpu"},       {"phi3", TINY_FOLDER, NULL, "cpu"},
        {"qwen2", TINY_FOLDER, NULL, "cpu"},     {"qwen3", TINY_GGUF, NULL, "cpu"},
    };

    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char path[TEST_PATH_SIZE];
        tiny_model_path(path, cases[i].variant, cases[i].format);
        quern_model *model = open_model(path);
        options.quant = cases[i].quant;
        options.devices = cases[i].device;
        expect_logits_of(model);

        assert_int_equal(check_start(model, true, NULL).quantized_matrices > 0, cases[i].quant != NULL);
        assert_int_equal(check_start(model, false, NULL).quantized_matrices, 0);
        assert_int_equal(list_files().count, i + 1);
        quern_model_close(model);
    }
}

static void test_other_settings_use_the_same_entry(void **state) {
    check_start(*state, true, NULL);
    options.context = 100;
    options.threads = 2;
    options.disable = "fusion,reuse";
    check_start(*state, false, NULL);
}

static uint64_t number_at(const qn_bytes *bytes, size_t offset) {
    uint64_t number = 0;
    memcpy(&number, bytes->data + offset, sizeof number);
    return number;
}

static uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t p = (a ^ b) * 0x9E3779B97F4A7C15;
    return p ^ (p >> 32);
}

static uint64_t documented_hash(const void *data, size_t size, uint64_t seed) {
    uint64_t hash = mix(mix(0, seed), size);
    for (size_t i = 0; i < 8; i++) {
        uint64_t lane = i + 1;
        for (size_t start = 8 * i; start < (size / 64 + 1) * 64; start += 64) {
            uint64_t word = 0;
            for (size_t at = start; at < qn_min(start + 8, size); at++) {
                word |= (uint64_t)((const uint8_t *)data)[at] << 8 * (at - start);
            }
            lane = mix(lane, word);
        }
        hash = mix(hash, lane);
    }
    return hash;
}

static void test_the_file_is_as_documented(void **state) {
    (void)state;
    quern_model *model = open_wide_model();
    options.threads = 2;
    check_start(model, true, NULL);
    quern_model_close(model);

    qn_bytes entry = read_entry();
    assert_true(entry.size > 3 * (size_t)BLOCK);
    uint64_t sum = documented_hash(entry.data + 64, BLOCK - 64, 0);
    for (size_t offset = BLOCK; offset < entry.size; offset += BLOCK) {
        sum += documented_hash(entry.data + offset, qn_min(entry.size - offset, BLOCK), offset);
    }
    assert_memory_equal(entry.data, "QUERNPAK", 8);
    assert_int_equal(number_at(&entry, 8), 1);
    assert_int_equal(number_at(&entry, 40), entry.size);
    assert_int_equal(number_at(&entry, 48), sum);
    assert_int_equal(number_at(&entry, 56), documented_hash(entry.data, 56, 0));
    qn_bytes_release(&entry);
}

// The rebuilt entry must be `sound` again, byte for byte.
static void check_repair(const quern_model *model, const qn_bytes *sound, const char *words) {
    check_start(model, true, words);
    qn_bytes rebuilt = read_entry();
    assert_int_equal(rebuilt.size, sound->size);
    assert_true(memcmp(rebuilt.data, sound->data, sound->size) == 0);
    qn_bytes_release(&rebuilt);
}

static void check_flip(const quern_model *model, qn_bytes *entry, size_t offset, const char *words) {
    uint8_t *byte = (uint8_t *)entry->data + offset;
    *byte ^= 1U << offset % 8;
    test_write_file(list_files().path, entry->data, entry->size);
    *byte ^= 1U << offset % 8;
    check_repair(model, entry, words);
}

static void test_a_flipped_bit_in_any_field_of_the_header_is_repaired(void **state) {
    check_start(*state, true, NULL);
    qn_bytes entry = read_entry();
    for (size_t offset = 1; offset < QN_CACHE_HEADER_BYTES; offset += 4) {
        check_flip(*state, &entry, offset, offset / 8 == 1 ? "another version" : "header");
    }
    qn_bytes_release(&entry);
}

static void test_damaged_weights_are_repaired(void **state) {
    (void)state;
    quern_model *model = open_wide_model();
    check_start(model, true, NULL);
    qn_bytes entry = read_entry();

    const size_t flips[] = {QN_CACHE_HEADER_BYTES, BLOCK, entry.size - 1};
    for (size_t i = 0; i < QN_COUNT(flips); i++) {
        check_flip(model, &entry, flips[i], "its weights fail their checksum");
    }
    const size_t sizes[] = {0, QN_CACHE_HEADER_BYTES - 1, entry.size - 1, entry.size + 1};
    for (size_t i = 0; i < QN_COUNT(sizes); i++) {
        assert_int_equal(truncate(list_files().path, (off_t)sizes[i]), 0);
        check_repair(model, &entry, "is damaged");
    }
    check_start(model, false, NULL);
    qn_bytes_release(&entry);
    quern_model_close(model);
}

static void test_a_sound_entry_of_another_layout_or_quantizer_is_replaced(void **state) {
    options.quant = "Q4_0";
    expect_logits_of(*state);
    check_start(*state, true, NULL);
    qn_bytes entry = read_entry();

    const size_t fields[] = {16, 20, 32};
    for (size_t i = 0; i < QN_COUNT(fields); i++) {
        qn_bytes other = read_entry();
        assert_true(memcmp(other.data + fields[i], &(uint32_t){0}, 4) != 0);
        other.data[fields[i]]++;
        memcpy(other.data + 56, &(uint64_t){documented_hash(other.data, 56, 0)}, 8);
        test_write_file(list_files().path, other.data, other.size);
        qn_bytes_release(&other);
        check_repair(*state, &entry, fields[i] == 32 ? "other matrices" : "another version");
    }
    qn_bytes_release(&entry);
}

// Only the first write to a shared page moves the file's times.
static void test_a_change_that_leaves_the_files_times_is_noticed(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_GGUF);
    quern_model *model = open_model(path);
    const qn_tensor *tensor = qn_model_file_find_tensor(model->file, "blk.1.ffn_up.weight");
    size_t size = tensor->offset + tensor->bytes;
    int descriptor = open(path, O_RDWR);
    char *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    assert_true(file != MAP_FAILED); // NOLINT(performance-no-int-to-ptr): POSIX defines it so

    float *values = (float *)(file + tensor->offset);
    for (int round = 0; round < 2; round++) {
        for (size_t at = 0; at < tensor->bytes / sizeof *values; at++) {
            values[at] *= 2;
        }
        expect_logits_of(model);
        check_start(model, true, round == 0 ? NULL : "the model's files have changed");
    }
    munmap(file, size);
    close(descriptor);
    quern_model_close(model);
}

static bool stop_half_way(void *user_data, uint64_t done, uint64_t total) {
    (void)user_data;
    return done < total / 2;
}

static bool die_half_way(void *user_data, uint64_t done, uint64_t total) {
    return stop_half_way(user_data, done, total) || raise(SIGKILL) != 0;
}

static void test_a_load_that_is_cancelled_or_killed_leaves_nothing_in_the_end(void **state) {
    quern_engine_options interrupted = options;
    quern_engine *engine = NULL;
    interrupted.on_progress = stop_half_way;
    assert_int_equal(quern_engine_create(*state, &interrupted, &engine, NULL), QUERN_ERROR_CANCELLED);
    assert_int_equal(list_files().count, 0);

    pid_t child = fork();
    if (child == 0) {
        interrupted.on_progress = die_half_way;
        _exit((int)quern_engine_create(*state, &interrupted, &engine, NULL));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_non_null(strstr(list_files().path, ".partial"));

    check_start(*state, true, NULL);
    assert_int_equal(list_files().count, 1);
}

static bool start_another(void *model, uint64_t done, uint64_t total) {
    assert_true(done <= total);
    if (list_files().count == 1 && strstr(list_files().path, ".partial")) {
        check_start(model, true, NULL);
        assert_int_equal(list_files().count, 2);
    }
    return true;
}

static void test_a_start_during_another_spares_its_file(void **state) {
    quern_engine_options first = options;
    first.on_progress = start_another;
    first.user_data = *state;
    assert_int_equal(check_and_destroy(create_engine(*state, &first)).model_cache_writes, 1);
    assert_int_equal(list_files().count, 1);
    check_start(*state, false, NULL);
}

static void test_an_engine_outlives_its_entry(void **state) {
    check_start(*state, true, NULL);
    quern_engine *engine = create_engine(*state, &options);
    assert_int_equal(unlink(list_files().path), 0);
    check_and_destroy(engine);
}

static bool keep_progress(void *left, uint64_t done, uint64_t total) {
    assert_true(done <= total);
    *(uint64_t *)left = total - done;
    return true;
}

static void test_a_quantized_model_larger_than_memory_runs_from_its_entry(void **state) {
    (void)state;
    uint64_t left = UINT64_MAX;
    options.quant = "Q8_0";
    options.context = 64;
    options.ubatch = 2;
    options.on_progress = keep_progress;
    options.user_data = &left;
    quern_model *model = open_wide_model();

    quern_error error;
    quern_model_info info;
    quern_model_get_info(model, &info, sizeof info);
    const uint64_t memory = info.parameters; // a byte for each, and Q8_0 takes more
    for (uint64_t hits = 0; hits < 2; hits++) {
        quern_engine *engine = qn_engine_create(model, &options, memory, &error);
        assert_succeeded(engine, &error);
        assert_int_equal(check_and_destroy(engine).model_cache_hits, hits);
        assert_non_null(strstr(warning, "read from the model cache for every token"));
        assert_int_equal(left, 0);
    }

    options.model_cache = NULL;
    assert_refused(qn_engine_create(model, &options, memory, &error), &error, "Use a smaller model");
    quern_model_close(model);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup(name, start_afresh)
    const struct CMUnitTest tests[] = {
        TEST(test_each_family_recipe_and_device_has_an_entry_with_the_same_bits),
        TEST(test_other_settings_use_the_same_entry),
        TEST(test_the_file_is_as_documented),
        TEST(test_a_flipped_bit_in_any_field_of_the_header_is_repaired),
        TEST(test_damaged_weights_are_repaired),
        TEST(test_a_sound_entry_of_another_layout_or_quantizer_is_replaced),
        TEST(test_a_change_that_leaves_the_files_times_is_noticed),
        TEST(test_a_load_that_is_cancelled_or_killed_leaves_nothing_in_the_end),
        TEST(test_a_start_during_another_spares_its_file),
        TEST(test_an_engine_outlives_its_entry),
        TEST(test_a_quantized_model_larger_than_memory_runs_from_its_entry),
    };
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
