// libFuzzer's entry points, for whichever target the command line names. libFuzzer ignores flags with two dashes.
//
//     fuzz --list
//     fuzz --target=NAME [--seeds=FOLDER] [LIBFUZZER'S ARGUMENTS]
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "support/file_writer.h"

int LLVMFuzzerInitialize(const int *count, char *const *const *arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const fuzz_target *const targets[] = {
    &fuzz_gguf,  &fuzz_gguf_keys, &fuzz_safetensors,  &fuzz_whisper, &fuzz_tokenizer, &fuzz_text,
    &fuzz_jinja, &fuzz_schema,    &fuzz_conversation, &fuzz_calls,   &fuzz_remote,
};

static const fuzz_target *target;
static qn_bytes *seeds;
static size_t seed_count;
static size_t seed_capacity;

void fuzz_add_seed(const void *data, size_t size) {
    assert_true(qn_reserve(&seeds, &seed_capacity, seed_count + 1, sizeof *seeds, NULL));
    seeds[seed_count] = (qn_bytes){0};
    assert_true(qn_bytes_append(&seeds[seed_count++], data, size, NULL));
}

void fuzz_add_json_seed(json_object *document) {
    const char *text = json_object_to_json_string_ext(document, JSON_C_TO_STRING_NOSLASHESCAPE);
    fuzz_add_seed(text, strlen(text));
    json_object_put(document);
}

const qn_bytes *fuzz_random_seed(uint64_t *seed) {
    return &seeds[next_random(seed, (uint32_t)seed_count)];
}

void fuzz_visit_data(const char *folder, const char *ending, void (*visit)(const qn_bytes *content)) {
    char name[TEST_PATH_SIZE];
    char pattern[TEST_PATH_SIZE];
    qn_print(name, sizeof name, "%s/*%s", folder, ending);
    test_data_path(pattern, name);

    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        qn_bytes content = {0};
        assert_true(qn_file_read_whole(found.gl_pathv[index], 1 << 20, &content, NULL));
        visit(&content);
        qn_bytes_release(&content);
    }
    globfree(&found);
}

void assert_utf8(const char *text, size_t size) {
    assert_int_equal(qn_utf8_valid_length(text, size), size);
}

bool is_done(bool succeeded, const quern_error *error) {
    if (!succeeded) {
        assert_true(error->status != QUERN_OK && error->message[0] != '\0');
        assert_utf8(error->message, strlen(error->message));
        if (getenv("QUERN_FUZZ_REFUSALS")) {
            print_error("refused: %s\n", error->message);
        }
    }
    return succeeded;
}

json_object *fuzz_parse(const char *data, size_t size) {
    quern_error error = {0};
    json_object *document = qn_json_parse_object(data, size, QN_JSON_HUGE_AS_FLOAT, &error);
    return is_done(document, &error) ? document : NULL;
}

const char *fuzz_text_of(const json_object *document, const char *key) {
    return json_object_get_string(qn_json_member(document, key));
}

// With a list of them for -seed_inputs, since the order of a folder differs from one disk to another.
static void write_seeds(const char *folder) {
    qn_bytes list = {0};
    for (size_t index = 0; index < seed_count; index++) {
        char name[32];
        qn_print(name, sizeof name, "%04zu", index);
        const char *path = test_path_in(folder, name);
        test_write_file(path, seeds[index].data, seeds[index].size);
        assert_true(qn_bytes_print(&list, NULL, "%s%s", index > 0 ? "," : "", path));
    }
    test_write_text(folder, "list", list.data);
    qn_bytes_release(&list);
}

static const char *flag_value(char *const *arguments, const char *flag) {
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, flag, strlen(flag)) == 0) {
            return *arguments + strlen(flag);
        }
    }
    return NULL;
}

int LLVMFuzzerInitialize(const int *count, char *const *const *arguments) {
    (void)count;
    const char *name = flag_value(*arguments, "--target=");
    bool lists = flag_value(*arguments, "--list");
    for (size_t index = 0; index < QN_COUNT(targets); index++) {
        target = name && strcmp(name, targets[index]->name) == 0 ? targets[index] : target;
        if (lists) {
            printf("%s %u\n", targets[index]->name, targets[index]->brief_runs);
        }
    }
    if (!target) {
        (void)fputs(lists ? "" : "Give --target=NAME, with a name from --list.\n", stderr);
        exit(lists ? 0 : 2);
    }

    (void)setenv("CMOCKA_TEST_ABORT", "1", 1);
    target->prepare();
    const char *folder = flag_value(*arguments, "--seeds=");
    if (folder) {
        write_seeds(folder);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run((const char *)data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t state = seed;
    return target->mutate ? target->mutate(data, size, room, &state) : LLVMFuzzerMutate(data, size, room);
}
