// Whisper: an encoder over the log-mel features of one audio window, and a decoder that attends to its result. The
// encoder's layers come first among the config's. All that depends on the audio alone ends in write-once variables.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "models/blocks.h"
#include "models/family.h"

enum {
    TAPS = 3,
    STRIDE = 2, // of the second convolution
    MAX_MEL_BINS = 256,
    MAX_POSITIONS = 1 << 16,
};

// What the decoder's layers share.
typedef struct decoder {
    qn_value audio;         // [frames, width]
    json_object *alignment; // pairs of a decoder layer and a head. NULL: all heads of the later half of the layers
    qn_value maps;          // of the alignment heads so far
} decoder;

static qn_value layer_norm(qn_network *net, qn_value x, const char *stem) {
    qn_value weight = qn_norm_weight(net, stem, net->config->width);
    qn_value bias = qn_bias_weight(net, stem, net->config->width, QN_BIAS_REQUIRED);
    return qn_layer_norm(net->graph, x, weight, bias, net->config->norm_epsilon);
}

// A matrix that no recipe applies to. Where there is one, `may_shrink` gives it 8 bits.
static qn_value fine_matrix(qn_network *net, const char *stem, qn_shape shape, bool may_shrink) {
    qn_tensor_name name = qn_name_in(net, stem, "weight");
    const qn_tensor *tensor = qn_take_tensor(net, name, shape);
    if (!tensor) {
        return QN_NO_VALUE;
    }

    qn_weight_info weight = {.rows = (uint32_t)shape.sizes[2],
                             .columns = (uint32_t)(shape.sizes[0] * shape.sizes[1]),
                             .is_matrix = true,
                             .type = tensor->type,
                             .tensor = tensor};
    qn_tensor_name_print(name, weight.name, sizeof weight.name);
    if (may_shrink && net->options.recipe && weight.columns % qn_type_info_of(QN_TYPE_Q8_0)->block_size == 0) {
        weight.type = qn_recipe_type(net->options.recipe, QN_MATRIX_TINY, weight.columns);
        net->counts.quantized++;
    }
    return qn_declare_weight(net->graph, &weight);
}

static qn_value position_table(qn_network *net, const char *stem, uint32_t positions) {
    return fine_matrix(net, stem, (qn_shape){{net->config->width, 1, positions}}, false);
}

// Features keep their precision through the first one, which is cheap.
static qn_value convolution(qn_network *net, qn_value x, const char *stem, uint32_t stride) {
    uint32_t width = net->config->width;
    qn_value taps = fine_matrix(net, stem, (qn_shape){{TAPS, qn_width(net->graph, x), width}}, stride > 1);
    qn_value product = qn_matmul(net->graph, qn_unfold(net->graph, x, TAPS, stride), taps);
    return qn_gelu(net->graph, qn_add_bias(net->graph, product, qn_bias_weight(net, stem, width, QN_BIAS_REQUIRED)));
}

static qn_value project(qn_network *net, qn_value x, const char *stem, qn_bias bias) {
    return qn_linear(net, x, stem, net->config->width, bias);
}

static qn_kv_shape kv_shape(const qn_network *net, qn_kv_type key_type, qn_kv_type value_type) {
    return (qn_kv_shape){net->layer->heads, net->layer->key_size, net->layer->value_size, key_type, value_type};
}

static float score_scale(const qn_network *net) {
    return 1 / sqrtf((float)net->layer->key_size);
}

static qn_value self_attention(qn_network *net, qn_value x, bool is_causal) {
    qn_begin_part(net, "attn");
    qn_value h = layer_norm(net, x, "attn_norm");
    qn_value q = qn_queries(net, h, QN_BIAS_REQUIRED);
    qn_value k = qn_keys(net, h, QN_BIAS_NONE);
    qn_value v = qn_values(net, h, QN_BIAS_REQUIRED);
    if (is_causal) {
        return qn_attend(net, q, k, v, QN_BIAS_REQUIRED);
    }

    qn_kv_shape shape = kv_shape(net, QN_KV_F16, QN_KV_F16);
    qn_value heads = qn_full_attention(net->graph, q, qn_transient_kv(net->graph, &shape, k, v), score_scale(net));
    return project(net, heads, "attn_output", QN_BIAS_REQUIRED);
}

static int64_t number_at(const json_object *pair, size_t index) {
    return json_object_get_int64(json_object_array_get_idx(pair, index));
}

static bool is_aligned(const qn_network *net, const decoder *state, uint32_t head) {
    uint32_t layer = qn_layer_index(net) - net->config->encoder_layers;
    for (size_t index = 0; state->alignment && index < json_object_array_length(state->alignment); index++) {
        const json_object *pair = json_object_array_get_idx(state->alignment, index);
        if (number_at(pair, 0) == layer && number_at(pair, 1) == head) {
            return true;
        }
    }
    return !state->alignment && layer >= (net->config->layer_count - net->config->encoder_layers) / 2;
}

static void map_alignment(qn_network *net, decoder *state, qn_value queries, qn_value kv) {
    uint32_t heads[QN_MAX_HEADS];
    uint32_t count = 0;
    for (uint32_t head = 0; head < net->layer->heads; head++) {
        if (is_aligned(net, state, head)) {
            heads[count++] = head;
        }
    }
    if (count > 0) {
        state->maps = qn_attention_map(net->graph, state->maps, queries, kv, score_scale(net), heads, count);
    }
}

// The audio's keys and values belong to this block, so that they are computed on the device that reads them.
static qn_value cross_attention(qn_network *net, decoder *state, qn_value x) {
    qn_begin_part(net, "cross_attn");
    qn_kv_shape shape = kv_shape(net, net->options.key_type, net->options.value_type);
    qn_value k = project(net, state->audio, "cross_attn_k", QN_BIAS_NONE);
    qn_value v = project(net, state->audio, "cross_attn_v", QN_BIAS_REQUIRED);
    qn_value kv = qn_write_once_kv(net->graph, &shape, k, v);

    qn_value q = project(net, layer_norm(net, x, "cross_attn_norm"), "cross_attn_q", QN_BIAS_REQUIRED);
    if (net->options.alignment) {
        map_alignment(net, state, q, kv);
    }
    return project(net, qn_full_attention(net->graph, q, kv, score_scale(net)), "cross_attn_output", QN_BIAS_REQUIRED);
}

static qn_value feed_forward(qn_network *net, qn_value x) {
    qn_begin_part(net, "ffn");
    qn_value up = qn_linear(net, layer_norm(net, x, "ffn_norm"), "ffn_up", net->layer->feed_forward, QN_BIAS_REQUIRED);
    return project(net, qn_gelu(net->graph, up), "ffn_down", QN_BIAS_REQUIRED);
}

// Leaves the network outside the layers.
static qn_value encode(qn_network *net) {
    const qn_config *config = net->config;
    qn_graph *graph = net->graph;
    qn_begin_part(net, "enc.input");
    qn_value positions = qn_table_frames(graph, position_table(net, "enc.position_embd", config->mel_frames / STRIDE));
    qn_value x = qn_input(graph, config->mel_frames, config->mel_bins);
    x = convolution(net, x, "enc.conv1", 1);                                // [mel frames, width]
    x = qn_add(graph, positions, convolution(net, x, "enc.conv2", STRIDE)); // [frames, width]

    for (net->layer = config->layers; net->layer < config->layers + config->encoder_layers; net->layer++) {
        x = qn_add(graph, x, self_attention(net, x, false));
        x = qn_add(graph, x, feed_forward(net, x));
    }
    net->layer = NULL;
    qn_begin_part(net, "enc.output");
    return layer_norm(net, x, "enc.output_norm");
}

static qn_value decode(qn_network *net, decoder *state) {
    const qn_config *config = net->config;
    qn_graph *graph = net->graph;
    qn_begin_part(net, "input");
    qn_value x = qn_embed(graph, qn_vocabulary_weights(net)); // [tokens, width]
    x = qn_add(graph, x, qn_embed_position(graph, position_table(net, "position_embd", config->trained_context)));

    for (net->layer = config->layers + config->encoder_layers; net->layer < config->layers + config->layer_count;
         net->layer++) {
        x = qn_add(graph, x, self_attention(net, x, true));
        x = qn_add(graph, x, cross_attention(net, state, x));
        x = qn_add(graph, x, feed_forward(net, x));
    }
    net->layer = NULL;
    qn_begin_part(net, "output");
    return qn_matmul(graph, layer_norm(net, qn_logit_rows(graph, x), "output_norm"), net->output);
}

static bool check_alignment(const qn_config *config, const json_object *pairs, quern_error *error) {
    const uint32_t ends[] = {config->layer_count - config->encoder_layers,
                             config->layers[config->encoder_layers].heads};
    if (json_object_array_length(pairs) == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "alignment_heads is empty");
    }
    for (size_t index = 0; index < 2 * json_object_array_length(pairs); index++) {
        const json_object *pair = json_object_array_get_idx(pairs, index / 2);
        if (!json_object_is_type(pair, json_type_array) || json_object_array_length(pair) != 2) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "alignment_heads must hold pairs of a layer and a head");
        }
        int64_t number = 0;
        const char *name = index % 2 == 0 ? "a layer in alignment_heads" : "a head in alignment_heads";
        if (!qn_json_as_integer(json_object_array_get_idx(pair, index % 2), name, 0, ends[index % 2] - 1, &number,
                                error)) {
            return false;
        }
    }
    return true;
}

// Returns the tree that holds them, or NULL.
static json_object *read_alignment(qn_network *net, json_object **pairs) {
    static const char name[] = "generation_config.json";
    if (!net->options.alignment || !qn_model_file_has(net->tensors.file, name)) {
        return NULL;
    }

    quern_error error;
    json_object *json = qn_model_file_read_json(net->tensors.file, name, &error);
    if (!json) {
        qn_graph_fail(net->graph, &error);
    } else if (!qn_json_get_array(json, "alignment_heads", pairs, &error) ||
               (*pairs && !check_alignment(net->config, *pairs, &error))) {
        qn_error_prefix(&error, "%s", name);
        qn_graph_fail(net->graph, &error);
        *pairs = NULL;
    }
    return json;
}

static qn_value whisper(qn_network *net) {
    decoder state = {.audio = encode(net)};
    json_object *generation = read_alignment(net, &state.alignment);
    qn_value logits = decode(net, &state);
    if (net->options.alignment) {
        qn_set_readout(net->graph, state.maps);
    }
    json_object_put(generation);
    return logits;
}

// Adds the layers of the encoder or the decoder.
static bool read_stack(const json_object *json, const char *stack, qn_config *config, quern_error *error) {
    char keys[3][32];
    qn_print(keys[0], sizeof keys[0], "%s_layers", stack);
    qn_print(keys[1], sizeof keys[1], "%s_attention_heads", stack);
    qn_print(keys[2], sizeof keys[2], "%s_ffn_dim", stack);
    uint32_t count = 0;
    qn_layer layer = {0};
    if (!qn_json_size(json, keys[0], QN_MAX_LAYERS / 2, &count, error) ||
        !qn_json_size(json, keys[1], QN_MAX_HEADS, &layer.heads, error) ||
        !qn_json_size(json, keys[2], QN_MAX_FEED_FORWARD, &layer.feed_forward, error)) {
        return false;
    }
    if (config->width % layer.heads != 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s is %u, which does not divide a d_model of %u", keys[1],
                       layer.heads, config->width);
    }

    layer.kv_heads = layer.heads;
    layer.key_size = layer.value_size = config->width / layer.heads;
    while (count-- > 0) {
        config->layers[config->layer_count++] = layer;
    }
    return qn_check_size("the size of a head", layer.key_size, QN_MAX_HEAD_SIZE, error);
}

// transformers reads scale_embedding, and never applies it.
static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    const char *activation = "gelu";
    uint32_t frames = 0;
    if (!qn_json_get_string(json, "activation_function", &activation, error) ||
        !qn_json_size(json, "d_model", QN_MAX_WIDTH, &config->width, error) ||
        !qn_json_size(json, "vocab_size", QN_MAX_VOCABULARY, &config->vocabulary, error) ||
        !qn_json_size(json, "num_mel_bins", MAX_MEL_BINS, &config->mel_bins, error) ||
        !qn_json_size(json, "max_source_positions", MAX_POSITIONS, &frames, error) ||
        !qn_json_size(json, "max_target_positions", MAX_POSITIONS, &config->trained_context, error) ||
        !qn_json_get_bool(json, "tie_word_embeddings", &config->tied, error) ||
        !read_stack(json, "encoder", config, error)) {
        return false;
    }
    if (strcmp(activation, "gelu") != 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "activation_function is \"%.64s\", but only gelu is supported",
                       activation);
    }
    config->encoder_layers = config->layer_count;
    config->mel_frames = frames * STRIDE;
    config->norm_epsilon = 1e-5F;
    return read_stack(json, "decoder", config, error);
}

static const qn_default defaults[] = {
    {"vocab_size", 51865},          {"num_mel_bins", 80},           {"d_model", 384},
    {"encoder_layers", 4},          {"encoder_attention_heads", 6}, {"encoder_ffn_dim", 1536},
    {"decoder_layers", 4},          {"decoder_attention_heads", 6}, {"decoder_ffn_dim", 1536},
    {"max_source_positions", 1500}, {"max_target_positions", 448},  {NULL, 0},
};

static const char other_defaults[] = "{\"tie_word_embeddings\": true}";

static const qn_tensor_alias aliases[] = {
    {"enc.conv1", "conv1"},
    {"enc.conv2", "conv2"},
    {"enc.position_embd", "embed_positions"},
    {"enc.output_norm", "layer_norm"},
    {"position_embd", "embed_positions"},
    {"output_norm", "layer_norm"},
    {"attn_norm", "self_attn_layer_norm"},
    {"attn_output", "self_attn.out_proj"},
    {"cross_attn_norm", "encoder_attn_layer_norm"},
    {"cross_attn_q", "encoder_attn.q_proj"},
    {"cross_attn_k", "encoder_attn.k_proj"},
    {"cross_attn_v", "encoder_attn.v_proj"},
    {"cross_attn_output", "encoder_attn.out_proj"},
    {"ffn_norm", "final_layer_norm"},
    {"ffn_up", "fc1"},
    {"ffn_down", "fc2"},
    {NULL, NULL},
};

const qn_family qn_family_whisper = {
    .name = "whisper",
    .classes = {{"whisper", defaults, QN_WINDOW_NEVER, QN_TRAIT_SPEECH, other_defaults}},
    .aliases = aliases,
    .read_json = read_json,
    .build = whisper,
};
