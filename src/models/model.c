// Reads a model's settings, and has its family build the graph.
#include "models/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "models/family.h"

// LongRoPE's long factors would change every position, so that a short chat got other answers than transformers'.
static uint32_t default_context(const qn_config *config) {
    bool has_two_sets = config->rope.scaling == QN_SCALING_LONG_ROPE;
    return has_two_sets ? qn_min(config->rope.original_context, config->trained_context) : config->trained_context;
}

// Errors from format/ start with the path already.
static void name_file(const qn_model_file *file, quern_error *error) {
    const char *path = qn_model_file_path(file);
    size_t length = strlen(path);
    if (error && (strncmp(error->message, path, length) != 0 || !strchr(":/ ", error->message[length]))) {
        qn_error_prefix(error, "%s", path);
    }
}

bool qn_model_summarize(const qn_model_file *file, qn_model_summary *summary, quern_error *error) {
    qn_config *config = qn_config_read(file, error);
    if (!config) {
        name_file(file, error);
        return false;
    }
    const qn_layer *layer = config->layers;
    uint32_t recurrent_layers = 0;
    uint32_t window_layers = 0;
    for (uint32_t index = config->layer_count; index-- > 0;) {
        recurrent_layers += config->layers[index].recurrent;
        window_layers += config->layers[index].window > 0;
        layer = config->layers[index].recurrent ? layer : &config->layers[index];
    }
    *summary = (qn_model_summary){
        .recurrent_layers = recurrent_layers,
        .window_layers = window_layers,
        .window = qn_first_layer(config, true)->window,
        .experts = config->experts.count,
        .chosen_experts = config->experts.choices,
        .family = config->family->name,
        .layers = config->layer_count,
        .width = config->width,
        .feed_forward = layer->feed_forward,
        .heads = layer->heads,
        .kv_heads = layer->kv_heads,
        .head_size = layer->key_size,
        .vocabulary = config->vocabulary,
        .trained_context = config->trained_context,
        .mel_bins = config->mel_bins,
        .mel_frames = config->mel_frames,
        .encoder_layers = config->encoder_layers,
        .default_context = default_context(config),
    };
    qn_free(config);
    return true;
}

static bool read_divisors(qn_tensor_set *tensors, const char *stem, float *divisors, quern_error *error) {
    uint32_t pairs = tensors->config->rope.channels / 2;
    qn_tensor_name name = {.layer = QN_NO_LAYER, .stem = stem, .kind = "weight"};
    const qn_tensor *tensor = qn_tensor_set_take(tensors, name, (qn_shape){{pairs}}, error);
    qn_tensor_set_pass_over(tensors, name);
    if (tensor && tensor->type != QN_TYPE_F32) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "tensor %s is %s, but must be F32", tensor->name,
                       qn_type_info_of(tensor->type)->name);
    }
    return tensor && qn_tensor_read(tensor, 0, pairs * sizeof *divisors, divisors, error);
}

// GGUF keeps these settings as tensors.
static bool read_rope_tensors(qn_tensor_set *tensors, qn_rope_config *rope, quern_error *error) {
    if (qn_model_file_format(tensors->file) != QN_FORMAT_GGUF || rope->channels == 0) {
        return true;
    }
    if (rope->scaling == QN_SCALING_LONG_ROPE) {
        return read_divisors(tensors, "rope_factors_short", rope->divisors, error) &&
               read_divisors(tensors, "rope_factors_long", rope->long_divisors, error);
    }

    // Nothing else tells Gemma 4 which channels stay unturned.
    bool is_needed = tensors->config->traits & QN_TRAIT_WINDOW_HEADS;
    qn_tensor_name name = {.layer = QN_NO_LAYER, .stem = "rope_freqs", .kind = "weight"};
    return (!is_needed && !qn_tensor_set_has(tensors, name)) ||
           read_divisors(tensors, name.stem, rope->divisors, error);
}

bool qn_network_build(qn_network *net, const qn_model_file *file, qn_config *config, quern_error *error) {
    net->config = config;
    if (net->options.context == 0) {
        net->options.context = default_context(config);
    }

    if (qn_tensor_set_init(&net->tensors, file, config, error) &&
        read_rope_tensors(&net->tensors, &config->rope, error)) {
        net->graph = qn_graph_create(error);
    }
    bool built = net->graph && qn_graph_finish(net->graph, config->family->build(net), error) &&
                 qn_tensor_set_check_all_used(&net->tensors, error);
    if (!built) {
        name_file(file, error);
    }
    return built;
}

qn_graph *qn_model_build(const qn_model_file *file, const qn_model_options *options, qn_quant_counts *counts,
                         quern_error *error) {
    qn_config *config = qn_config_read(file, error);
    if (!config) {
        name_file(file, error);
        return NULL;
    }

    qn_network net = {.options = *options};
    bool built = qn_network_build(&net, file, config, error);
    qn_tensor_set_release(&net.tensors);
    qn_free(config);
    if (!built) {
        qn_graph_destroy(net.graph);
        return NULL;
    }
    if (counts) {
        *counts = net.counts;
    }
    return net.graph;
}
