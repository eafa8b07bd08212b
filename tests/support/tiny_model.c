// Writes tiny models from the recipes of generate/model_fixtures.py. It shares no code with the readers under test.
#include "support/tiny_model.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_TENSORS = 128,
    MAX_DIMENSIONS = 3,
    NAME_SIZE = 128,
    GGUF_ALIGNMENT = 32,
};

enum {
    GGUF_U32 = 4,
    GGUF_I32 = 5,
    GGUF_F32 = 6,
    GGUF_BOOL = 7,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
};

// A row of a recipe's "tensors" has these members:
//   name, gguf     its names in the two formats, with # for each layer's number. A format without one lacks the tensor
//   layers         the layers that have it, unless all do
//   shape          outermost first
//   mean, spread   of its uniform random values, which are seeded by `name`, or by `seed` if it has one
//   values         instead of random ones
//   order          which of those values a folder holds, unless it is all in turn. A list of runs, each
//                  [start, count, stride, count, stride...] with its innermost loop first
//   gguf_order     the same for GGUF
//   gguf_change    "add_one" or "minus_exp": what GGUF does to each value
typedef struct tensor {
    const json_object *recipe;
    char name[NAME_SIZE];
    char seed[NAME_SIZE];
    size_t dimension_count;
    size_t shape[MAX_DIMENSIONS];
    size_t bytes;
} tensor;

typedef struct tensor_list {
    tensor items[MAX_TENSORS];
    size_t count;
} tensor_list;

static json_object *member(const json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static size_t number_at(const json_object *list, size_t index) {
    return json_object_get_uint64(json_object_array_get_idx(list, index));
}

json_object *tiny_model_recipe(const char *variant) {
    char path[TEST_PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/models/%s.json", QN_TEST_FIXTURES, variant);
    json_object *recipe = json_object_from_file(path);
    if (!recipe) {
        (void)fprintf(stderr, "no tiny model is called %s: %s", variant, json_util_get_last_err());
        fail();
    }
    return recipe;
}

static void name_in_layer(char name[NAME_SIZE], json_object *pattern, int layer) {
    (void)snprintf(name, NAME_SIZE, "%s", pattern ? json_object_get_string(pattern) : "");
    char *mark = strchr(name, '#');
    if (mark) {
        assert_in_range(layer, 0, 9);
        *mark = (char)('0' + layer);
    }
}

static void add_tensor(tensor_list *list, const json_object *row, json_object *name, int layer) {
    assert_true(list->count < MAX_TENSORS);
    tensor *added = &list->items[list->count++];
    const json_object *shape = member(row, "shape");
    *added = (tensor){.recipe = row, .dimension_count = json_object_array_length(shape), .bytes = sizeof(float)};
    assert_in_range(added->dimension_count, 1, MAX_DIMENSIONS);
    for (size_t index = 0; index < added->dimension_count; index++) {
        added->shape[index] = number_at(shape, index);
        added->bytes *= added->shape[index];
    }
    name_in_layer(added->name, name, layer);
    name_in_layer(added->seed, member(row, member(row, "seed") ? "seed" : "name"), layer);
}

static void list_tensors(tensor_list *list, const json_object *recipe, tiny_format format) {
    const json_object *rows = member(recipe, "tensors");
    list->count = 0;
    for (size_t index = 0; index < json_object_array_length(rows); index++) {
        const json_object *row = json_object_array_get_idx(rows, index);
        json_object *name = member(row, format == TINY_GGUF ? "gguf" : "name");
        if (!name) {
            continue;
        }
        const json_object *layers = member(row, "layers");
        size_t copies =
            strchr(json_object_get_string(name), '#') ? json_object_get_uint64(member(recipe, "layers")) : 1;
        for (size_t copy = 0; copy < (layers ? json_object_array_length(layers) : copies); copy++) {
            add_tensor(list, row, name, (int)(layers ? number_at(layers, copy) : copy));
        }
    }
}

// FNV-1a.
static uint64_t hash(const char *text) {
    uint64_t bits = 0xcbf29ce484222325;
    for (; *text; text++) {
        bits = (bits ^ (uint8_t)*text) * 0x100000001b3;
    }
    return bits;
}

// SplitMix64, in [-1, 1), as seeded_uniform in reference/tiny_models.py.
static double seeded_uniform(uint64_t seed, uint64_t index) {
    uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)(bits >> 40) * 0x1p-23 - 1;
}

static void put(FILE *file, const void *bytes, size_t size) {
    assert_int_equal(fwrite(bytes, 1, size, file), size);
}

static void put_u32(FILE *file, uint32_t value) {
    put(file, &value, sizeof value);
}

static void put_u64(FILE *file, uint64_t value) {
    put(file, &value, sizeof value);
}

static void put_float(FILE *file, double value) {
    float narrow = (float)value;
    put(file, &narrow, sizeof narrow);
}

// Its length, then its bytes.
static void put_string(FILE *file, const char *text) {
    put_u64(file, strlen(text));
    put(file, text, strlen(text));
}

// Which of the seeded values is stored at `position`.
static size_t index_at(const json_object *order, size_t position) {
    for (size_t run = 0; order && run < json_object_array_length(order); run++) {
        const json_object *loops = json_object_array_get_idx(order, run);
        size_t index = number_at(loops, 0);
        size_t length = 1;
        for (size_t loop = 1; loop < json_object_array_length(loops); loop += 2) {
            index += position / length % number_at(loops, loop) * number_at(loops, loop + 1);
            length *= number_at(loops, loop);
        }
        if (position < length) {
            return index;
        }
        position -= length;
    }
    assert_null(order);
    return position;
}

static void put_values(FILE *file, const tensor *source, tiny_format format) {
    const json_object *values = member(source->recipe, "values");
    const json_object *order = member(source->recipe, format == TINY_GGUF ? "gguf_order" : "order");
    const char *change = format == TINY_GGUF ? json_object_get_string(member(source->recipe, "gguf_change")) : NULL;
    double mean = json_object_get_double(member(source->recipe, "mean"));
    double spread = json_object_get_double(member(source->recipe, "spread"));
    uint64_t seed = hash(source->seed);

    for (size_t position = 0; position < source->bytes / sizeof(float); position++) {
        size_t index = index_at(order, position);
        double value = values ? json_object_get_double(json_object_array_get_idx(values, index))
                              : mean + spread * seeded_uniform(seed, index);
        if (change) {
            value = strcmp(change, "add_one") == 0 ? value + 1 : -exp(value);
        }
        put_float(file, value);
    }
}

static FILE *create(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        perror(path);
        fail();
        abort();
    }
    return file;
}

static void write_safetensors(const tensor_list *list, const char *path) {
    static char header[MAX_TENSORS * 2 * NAME_SIZE];
    size_t length = (size_t)snprintf(header, sizeof header, "{\"__metadata__\":{\"format\":\"pt\"}");
    size_t offset = 0;
    for (const tensor *item = list->items; item < list->items + list->count; item++) {
        length +=
            (size_t)snprintf(header + length, sizeof header - length,
                             ",\"%s\":{\"dtype\":\"F32\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", item->name,
                             json_object_to_json_string(member(item->recipe, "shape")), offset, offset + item->bytes);
        offset += item->bytes;
    }
    (void)snprintf(header + length, sizeof header - length, "}");

    FILE *file = create(path);
    put_string(file, header);
    for (size_t index = 0; index < list->count; index++) {
        put_values(file, &list->items[index], TINY_FOLDER);
    }
    assert_int_equal(fclose(file), 0);
}

static void write_json(const char *folder, const char *name, json_object *content) {
    char path[TEST_PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_int_equal(json_object_to_file_ext(path, content, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED), 0);
}

static void write_folder(const json_object *recipe, const json_object *common, const tensor_list *list,
                         const char *folder) {
    assert_true(mkdir(folder, 0777) == 0 || errno == EEXIST);
    write_json(folder, "config.json", member(recipe, "config"));
    json_object_iter file;
    json_object_object_foreachC(member(common, "files"), file) {
        write_json(folder, file.key, file.val);
    }

    char path[TEST_PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/model.safetensors", folder);
    write_safetensors(list, path);
}

static uint32_t gguf_kind(const json_object *value, uint32_t integer_kind) {
    switch (json_object_get_type(value)) {
    case json_type_int:
        return json_object_get_int64(value) < 0 ? GGUF_I32 : integer_kind;
    case json_type_double:
        return GGUF_F32;
    case json_type_boolean:
        return GGUF_BOOL;
    case json_type_array:
        return GGUF_ARRAY;
    default:
        return GGUF_STRING;
    }
}

static void put_scalar(FILE *file, json_object *value, uint32_t kind) {
    if (kind == GGUF_STRING) {
        put_string(file, json_object_get_string(value));
    } else if (kind == GGUF_F32) {
        put_float(file, json_object_get_double(value));
    } else if (kind == GGUF_BOOL) {
        put(file, &(uint8_t){json_object_get_boolean(value)}, 1);
    } else {
        put_u32(file, (uint32_t)json_object_get_int64(value));
    }
}

static void put_metadata(FILE *file, const json_object *metadata) {
    json_object_iter entry;
    json_object_object_foreachC(metadata, entry) {
        uint32_t kind = gguf_kind(entry.val, GGUF_U32);
        put_string(file, entry.key);
        put_u32(file, kind);
        if (kind != GGUF_ARRAY) {
            put_scalar(file, entry.val, kind);
            continue;
        }

        uint32_t item_kind = gguf_kind(json_object_array_get_idx(entry.val, 0), GGUF_I32);
        put_u32(file, item_kind);
        put_u64(file, json_object_array_length(entry.val));
        for (size_t index = 0; index < json_object_array_length(entry.val); index++) {
            put_scalar(file, json_object_array_get_idx(entry.val, index), item_kind);
        }
    }
}

static size_t padding_after(size_t size) {
    return (GGUF_ALIGNMENT - size % GGUF_ALIGNMENT) % GGUF_ALIGNMENT;
}

static void align(FILE *file) {
    static const char zeros[GGUF_ALIGNMENT];
    put(file, zeros, padding_after((size_t)ftell(file)));
}

static void write_gguf(const json_object *recipe, const json_object *common, const tensor_list *list,
                       const char *path) {
    const json_object *own = member(recipe, "metadata");
    json_object *shared = member(common, "metadata");
    json_object_iter overridden;
    json_object_object_foreachC(own, overridden) {
        json_object_object_del(shared, overridden.key);
    }

    FILE *file = create(path);
    put(file, "GGUF", 4);
    put_u32(file, 3);
    put_u64(file, list->count);
    put_u64(file, (uint64_t)json_object_object_length(own) + (uint64_t)json_object_object_length(shared));
    put_metadata(file, own);
    put_metadata(file, shared);

    size_t offset = 0;
    for (const tensor *item = list->items; item < list->items + list->count; item++) {
        put_string(file, item->name);
        put_u32(file, (uint32_t)item->dimension_count);
        for (size_t dimension = item->dimension_count; dimension-- > 0;) {
            put_u64(file, item->shape[dimension]);
        }
        put_u32(file, 0); // F32
        put_u64(file, offset);
        offset += item->bytes + padding_after(item->bytes);
    }

    align(file);
    for (size_t index = 0; index < list->count; index++) {
        put_values(file, &list->items[index], TINY_GGUF);
        align(file);
    }
    assert_int_equal(fclose(file), 0);
}

void tiny_model_write_recipe(json_object *recipe, tiny_format format, const char *path) {
    static tensor_list list;
    list_tensors(&list, recipe, format);
    json_object *common = tiny_model_recipe("common");
    if (format == TINY_GGUF) {
        write_gguf(recipe, common, &list, path);
    } else {
        write_folder(recipe, common, &list, path);
    }
    json_object_put(common);
}

void tiny_model_write(const char *variant, tiny_format format, const char *path) {
    json_object *recipe = tiny_model_recipe(variant);
    tiny_model_write_recipe(recipe, format, path);
    json_object_put(recipe);
}

void tiny_model_path(char path[TEST_PATH_SIZE], const char *variant, tiny_format format) {
    static unsigned written;
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s-%u%s", variant, ++written, format == TINY_GGUF ? ".gguf" : "");
    test_scratch_path(path, name);
    tiny_model_write(variant, format, path);
}
