// Settings from config.json, read as transformers' config classes read them. Those of the layers and of RoPE have files
// of their own.
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

// Keys that change the results, each with the one value, besides null, that changes nothing, and the trait that
// implements it, if any does. Booleans count as 0 and 1.
static const struct {
    const char *key;
    double neutral;
    const char *meaning;
    unsigned trait;
} unsupported[] = {
    {"num_local_experts", 0, "a mixture of experts", QN_TRAIT_EXPERTS},
    {"num_experts", 0, "a mixture of experts", QN_TRAIT_EXPERTS},
    {"n_routed_experts", 0, "a mixture of experts", 0},
    {"is_causal", 1, "attention to later tokens", 0},
    {"use_bidirectional_attention", 0, "attention to later tokens", 0},
    {"alibi", 0, "ALiBi", 0},
    {"clip_qkv", 0, "clamping of Q, K and V", 0},
    {"attn_logit_softcapping", 0, "a cap on attention scores", 0},
    {"final_logit_softcapping", 0, "a cap on logits", QN_TRAIT_LOGIT_CAP},
    {"rope_interleaved", 0, "RoPE on adjacent channels of safetensors weights", 0},
    {"per_layer_config", 0, "this form of per-layer settings", QN_TRAIT_WINDOW_HEADS},
};

static bool is_neutral(json_object *value, double neutral) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        return true;
    case json_type_object:
        return json_object_object_length(value) == 0;
    case json_type_array:
        return false;
    case json_type_string:
        return strcmp(json_object_get_string(value), "vision") == 0; // it holds for images alone
    default:
        return json_object_get_double(value) == neutral;
    }
}

// "quantization" is MLX's key.
static bool refuse_quantization(const json_object *json, unsigned traits, quern_error *error) {
    static const char *const keys[] = {"quantization_config", "quantization"};
    for (size_t index = 0; index < QN_COUNT(keys); index++) {
        const json_object *scheme = qn_json_member(json, keys[index]);
        const char *method = "an unnamed method";
        (void)qn_json_get_string(scheme, "quant_method", &method, NULL);
        if (scheme && !(traits & QN_TRAIT_INTERLEAVED_EXPERTS && strcmp(method, "mxfp4") == 0)) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                           "%s says that the weights are quantized with %.64s, which is not supported. Use a GGUF "
                           "file of this model, or its unquantized weights with --quant",
                           keys[index], method);
        }
    }
    return true;
}

static bool check_activation(const json_object *json, bool is_gelu, quern_error *error) {
    const char *key = is_gelu ? "hidden_activation" : "hidden_act";
    const char *wanted = is_gelu ? "gelu_pytorch_tanh" : "silu";
    const char *activation = wanted;
    if (!qn_json_get_string(json, key, &activation, error)) {
        return false;
    }
    return strcmp(activation, wanted) == 0 || strcmp(activation, is_gelu ? "gelu_new" : "swish") == 0 ||
           qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s is \"%.64s\", but only %s is supported", key, activation,
                   wanted);
}

static bool refuse_unsupported(const json_object *json, unsigned traits, quern_error *error) {
    for (size_t index = 0; index < QN_COUNT(unsupported); index++) {
        if (!(traits & unsupported[index].trait) &&
            !is_neutral(qn_json_member(json, unsupported[index].key), unsupported[index].neutral)) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s asks for %s, which is not supported",
                           unsupported[index].key, unsupported[index].meaning);
        }
    }
    return check_activation(json, traits & QN_TRAIT_GELU, error) && refuse_quantization(json, traits, error);
}

// Takes over `value`. A null among the RoPE parameters means their default, as an absent key does.
static bool add_default(json_object *json, const char *key, json_object *value, quern_error *error) {
    json_object *stated = NULL;
    bool is_stated =
        json_object_object_get_ex(json, key, &stated) && (stated || !json_object_is_type(value, json_type_object));
    if (is_stated) {
        json_object_put(value);
        return true;
    }
    return (value && qn_json_put_member(json, key, value)) || qn_fail(error, QUERN_ERROR_MEMORY, "out of memory");
}

static bool add_defaults(json_object *json, const qn_config_class *config_class, quern_error *error) {
    for (const qn_default *entry = config_class->defaults; entry->key; entry++) {
        if (!add_default(json, entry->key, json_object_new_double(entry->value), error)) {
            return false;
        }
    }

    const char *text = config_class->other_defaults ? config_class->other_defaults : "{}";
    json_object *others = qn_json_parse_object(text, strlen(text), 0, error);
    if (!others) {
        return false;
    }
    bool added = true;
    json_object_iter member;
    json_object_object_foreachC(others, member) {
        added = added && add_default(json, member.key, json_object_get(member.val), error);
    }
    json_object_put(others);
    return added;
}

// The first of two spellings if it is there, and otherwise the second.
static const char *either(const json_object *json, const char *first, const char *second) {
    return qn_json_member(json, first) ? first : second;
}

static bool read_experts(const json_object *json, qn_experts_config *experts, quern_error *error) {
    const char *count = either(json, "num_local_experts", "num_experts");
    const char *size = either(json, "expert_intermediate_size", "moe_intermediate_size");
    if (!qn_json_get_u32(json, count, &experts->count, error)) {
        return false;
    }
    return experts->count == 0 ||
           (qn_check_size(count, experts->count, QN_MAX_EXPERTS, error) &&
            qn_json_size(json, either(json, "top_k_experts", "num_experts_per_tok"), QN_MAX_CHOICES, &experts->choices,
                         error) &&
            (!qn_json_member(json, size) || qn_json_size(json, size, QN_MAX_FEED_FORWARD, &experts->size, error)));
}

static bool get_bias(const json_object *json, const char *key, qn_bias *bias, quern_error *error) {
    bool present = false;
    bool read = qn_json_get_bool(json, key, &present, error);
    *bias = present ? QN_BIAS_REQUIRED : QN_BIAS_NONE;
    return read;
}

static bool read_text_model(json_object *json, qn_config *config, quern_error *error) {
    const char *model_type = NULL;
    if (!qn_json_require(json, "model_type", error) || !qn_json_get_string(json, "model_type", &model_type, error)) {
        return false;
    }
    const qn_config_class *config_class = NULL;
    config->family = qn_family_of_model_type(model_type, &config_class, error);

    if (!config->family) {
        return false;
    }
    config->traits = config_class->traits;
    if (config->traits & QN_TRAIT_SPEECH) {
        return refuse_quantization(json, 0, error) && add_defaults(json, config_class, error) &&
               config->family->read_json(json, config, error);
    }

    return refuse_unsupported(json, config->traits, error) && add_defaults(json, config_class, error) &&
           qn_json_size(json, "num_hidden_layers", QN_MAX_LAYERS, &config->layer_count, error) &&
           qn_json_size(json, "hidden_size", QN_MAX_WIDTH, &config->width, error) &&
           qn_json_size(json, "vocab_size", QN_MAX_VOCABULARY, &config->vocabulary, error) &&
           qn_json_size(json, "max_position_embeddings", UINT32_MAX, &config->trained_context, error) &&
           qn_json_require(json, "rms_norm_eps", error) &&
           qn_json_get_float(json, "rms_norm_eps", &config->norm_epsilon, error) &&
           qn_json_get_bool(json, "tie_word_embeddings", &config->tied, error) &&
           get_bias(json, "attention_bias", &config->attention_bias, error) &&
           get_bias(json, "mlp_bias", &config->feed_forward_bias, error) &&
           qn_json_get_float(json, "final_logit_softcapping", &config->logit_cap, error) &&
           read_experts(json, &config->experts, error) &&
           (config->traits & QN_TRAIT_NO_ATTENTION || (qn_config_read_json_layers(json, config_class, config, error) &&
                                                       qn_config_read_json_rope(json, config, error))) &&
           (!config->family->read_json || config->family->read_json(json, config, error));
}

static bool read_checkpoint(json_object *json, qn_config *config, quern_error *error) {
    json_object *text = NULL;
    if (!qn_json_get_object(json, "text_config", &text, error)) {
        return false;
    }
    if (!qn_json_member(text, "model_type")) {
        return read_text_model(json, config, error);
    }

    // Either level may tie the embeddings.
    bool tied = false;
    if (!refuse_quantization(json, 0, error) || !qn_json_get_bool(json, "tie_word_embeddings", &tied, error) ||
        !read_text_model(text, config, error)) {
        return false;
    }
    config->multimodal = true;
    config->tied = config->tied || tied;
    return true;
}

bool qn_config_read_json(const qn_model_file *file, qn_config *config, quern_error *error) {
    json_object *json = qn_model_file_read_json(file, "config.json", error);
    if (!json) {
        return false;
    }
    bool read = read_checkpoint(json, config, error);
    if (!read && qn_model_file_format(file) != QN_FORMAT_WHISPER_BIN) {
        qn_error_prefix(error, "config.json");
    }
    json_object_put(json);
    return read;
}
