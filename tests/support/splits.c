// The ways to split a model, and stand-ins to split it with.
#include "support/splits.h"

#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "engine/engine.h"
#include "engine/setup/dry_run.h"
#include "support/model_edits.h"
#include "support/queued_device.h"

enum {
    PROMPT = 70, // more than a page
    FORCED = 3,
    CONTEXT = 128,
};

static stand_ins present;

static const char *const stand_in_names[] = {"gpu0", "gpu1"};

static const char *stand_in_name(size_t index) {
    return index < present.count ? stand_in_names[index] : NULL;
}

static qn_device *open_stand_in(const char *name, const qn_device_options *options, quern_error *error) {
    for (uint32_t index = 0; index < present.count && index < QN_COUNT(stand_in_names); index++) {
        if (strcmp(name, stand_in_names[index]) != 0) {
            continue;
        }
        if (index == 0 && present.is_broken) {
            qn_error_set(error, QUERN_ERROR_DEVICE, "its driver is too old");
            return NULL;
        }
        return queued_device_open_with((queued_options){stand_in_names[index], "cpu", present.memory[index],
                                                        present.missing_ops, present.cannot_stream,
                                                        present.named_only});
    }
    return qn_device_open(name, options, error);
}

const qn_device_source *stand_in_source(stand_ins devices) {
    static const qn_device_source source = {stand_in_name, open_stand_in};
    present = devices;
    return &source;
}

quern_engine *create_engine_on(const quern_model *model, const quern_engine_options *options,
                               const qn_device_source *source) {
    quern_error error;
    quern_engine *engine = qn_engine_create_on(model, options, source, &error);
    assert_succeeded(engine, &error);
    return engine;
}

quern_model *open_moe_model(uint32_t layers, uint32_t experts, uint32_t chosen) {
    char settings[256];
    char tensors[512];
    qn_print(settings, sizeof settings,
             "{'num_hidden_layers': %u, 'num_local_experts': %u, 'num_experts_per_tok': %u, 'intermediate_size': 32}",
             layers, experts, chosen);
    qn_print(tensors, sizeof tensors,
             "[{'name': 'model.layers.#.block_sparse_moe.router.layer.weight', 'shape': [%u, 96], 'spread': 0.2},"
             " {'name': 'model.layers.#.block_sparse_moe.input_linear.weight', 'shape': [%u, 64, 96], 'spread': 0.2},"
             " {'name': 'model.layers.#.block_sparse_moe.output_linear.weight', 'shape': [%u, 96, 32], 'spread': 0.2}]",
             experts, experts, experts);
    json_object *recipe = edited_recipe(&(model_edit){"granitemoe", TINY_FOLDER, settings, NULL, tensors});

    // The new tensors follow those that they replace.
    json_object *list = json_object_object_get(recipe, "tensors");
    for (size_t index = json_object_array_length(list) - 3; index-- > 0;) {
        const char *name =
            json_object_get_string(json_object_object_get(json_object_array_get_idx(list, index), "name"));
        if (name && strstr(name, "block_sparse_moe")) {
            json_object_array_del_idx(list, index, 1);
        }
    }
    json_object_object_add(recipe, "layers", json_object_new_int64(layers));

    char name[64];
    char path[TEST_PATH_SIZE];
    qn_print(name, sizeof name, "moe-%u-%u-%u", layers, experts, chosen);
    test_scratch_path(path, name);
    if (qn_path_kind_of(path) == QN_PATH_MISSING) {
        tiny_model_write_recipe(recipe, TINY_FOLDER, path);
    }
    json_object_put(recipe);
    return open_model(path);
}

const char *plan_text(const quern_model *model, const quern_engine_options *options, const qn_device_source *source) {
    static char kept[8192];
    quern_error error;
    qn_bytes text = {0};
    qn_setup setup = {.source = source};
    assert_succeeded(qn_setup_init(&setup, model, options, UINT64_MAX, &error) &&
                         qn_setup_describe(&setup, model, false, &text, &error),
                     &error);
    assert_in_range(qn_print(kept, sizeof kept, "%s", text.data), 1, sizeof kept - 1);
    qn_bytes_release(&text);
    qn_setup_release(&setup);
    return kept;
}

void keep_warning(void *user_data, quern_log_level level, const char *message) {
    logged *log = user_data;
    size_t length = strlen(log->text);
    if (level == QUERN_LOG_WARNING) {
        qn_print(log->text + length, sizeof log->text - length, "%s\n", message);
    }
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) {
        fail_msg("\"%s\" is not in:\n%s", part, text);
    }
}

quern_device_stats device_stats_of(quern_engine *engine, const char *name) {
    quern_device_stats stats;
    for (size_t index = 0; quern_engine_get_device_stats(engine, index, &stats, sizeof stats); index++) {
        if (strcmp(stats.name, name) == 0) {
            return stats;
        }
    }
    return (quern_device_stats){0};
}

void run_prompt(quern_engine *engine, uint32_t length, uint64_t seed, logit_record *record) {
    int32_t tokens[TINY_CONTEXT];
    assert_in_range(length, 1, TINY_CONTEXT - FORCED);
    random_tokens(tokens, length + FORCED, seed);

    quern_request_options request = token_request(tokens, length, FORCED);
    request.forced_tokens = tokens + length;
    request.forced_token_count = FORCED;
    request.cache_prompt = false;
    if (record) {
        record_logits(&request, record);
    }
    assert_int_equal(run_request(engine, &request).generated_tokens, FORCED);
}

static double distance(const logit_record *record, const logit_record *reference) {
    assert_int_equal(record->end - record->first, FORCED);
    double errors = 0;
    double squares = 0;
    for (uint32_t position = record->first; position < record->end; position++) {
        for (uint32_t token = 0; token < TINY_VOCABULARY; token++) {
            double expected = reference->rows[position][token];
            errors += (record->rows[position][token] - expected) * (record->rows[position][token] - expected);
            squares += expected * expected;
        }
    }
    return errors / squares;
}

typedef struct split {
    const char *name;
    const char *gpu_layers;
    const char *offload;
    const char *rules;
    bool cpu_moe; // such a split is only for a model with experts
    bool streams;
} split;

static const split splits[] = {
    {"by layers", "2", "never", NULL, false, false},
    {"by matrices", "all", "never", "ffn_(up|down)|attn_k|ssm_out=CPU", false, false},
    {"streamed", "0", "32", NULL, false, true},
    {"experts on the CPU", "all", "never", NULL, true, false},
    {"experts streamed", "all", "32", NULL, true, true},
};

void assert_splits_match(const char *variant, const char *quant, const char *device, const qn_device_source *source,
                         const char *baseline, double tolerance) {
    static logit_record expected;
    static logit_record actual;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, variant, TINY_FOLDER);
    quern_model *model = open_model(path);

    quern_engine_options options = engine_options();
    options.context = CONTEXT;
    options.quant = quant;
    options.disable = "speculation";
    options.devices = baseline;
    quern_engine *engine = create_engine(model, &options);
    run_prompt(engine, PROMPT, 1, &expected);
    quern_engine_destroy(engine);

    options.devices = device;
    options.strict = true;
    for (const split *way = splits; way < splits + QN_COUNT(splits); way++) {
        if (way->cpu_moe && model->summary.experts == 0) {
            continue;
        }
        options.gpu_layers = way->gpu_layers;
        options.offload_min_batch = way->offload;
        options.override_tensor = way->rules;
        options.cpu_moe = way->cpu_moe;
        engine = create_engine_on(model, &options, source);
        run_prompt(engine, PROMPT, 1, &actual);
        quern_device_stats stats = device_stats_of(engine, device);
        uint32_t host_segments = device_stats_of(engine, "cpu").segments;
        quern_engine_destroy(engine);

        double error = distance(&actual, &expected);
        if (!(error <= tolerance) || stats.submits == 0 || host_segments == 0 ||
            (stats.streamed_bytes > 0) != way->streams) {
            fail_msg("%s, %s: NMSE %g, %llu submits, %llu bytes streamed, %u segments on the CPU", variant, way->name,
                     error, (unsigned long long)stats.submits, (unsigned long long)stats.streamed_bytes, host_segments);
        }
    }
    quern_model_close(model);
}
