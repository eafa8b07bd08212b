// The names of tensors in GGUF and in Hugging Face checkpoints, and the account of which were used.
#include "models/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/strings.h"
#include "models/family.h"

enum {
    FULL_NAME_SIZE = 160,
    UNUSED_NAMES_SHOWN = 4,
};

// Where a checkpoint keeps the text model, its output matrix, and any encoder.
typedef struct qn_checkpoint_layout {
    const char *model;
    const char *output;
    const char *encoder;
} qn_checkpoint_layout;

static const qn_checkpoint_layout layouts[] = {
    {"model.", "lm_head", NULL},
    {"backbone.", "lm_head", NULL},
    {"language_model.model.", "language_model.lm_head", NULL},
    {"model.language_model.", "lm_head", NULL},
    {"model.text_model.", "lm_head", NULL},
    {"model.decoder.", "proj_out", "model.encoder."},
    {"decoder.", "proj_out", "encoder."},
};

// For the names that a family has no alias of its own for.
static const qn_tensor_alias usual_aliases[] = {
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate.#", "mlp.experts.#.gate_proj"},
    {"ffn_up.#", "mlp.experts.#.up_proj"},
    {"ffn_down.#", "mlp.experts.#.down_proj"},
    {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps.weight", "mlp.experts.down_proj"},
    {NULL, NULL},
};

// Buffers that older versions of transformers saved, and that follow from the settings.
static const char *const derived_endings[] = {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached"};

// The parts of a multimodal checkpoint that see and hear. Each may follow "model.".
static const char *const other_modalities[] = {
    "vision_tower.", "vision_model.", "visual.",       "audio_tower.", "multi_modal_projector.",
    "connector.",    "image_newline", "embed_vision.", "embed_audio.", "vision_embedder.",
};

// Such a buffer, or a part of the block that predicts further tokens.
static bool is_spare(const char *name) {
    for (size_t index = 0; index < QN_COUNT(derived_endings); index++) {
        if (qn_ends_with(name, derived_endings[index])) {
            return true;
        }
    }
    return qn_starts_with(name, "mtp.") || qn_starts_with(name, "model.mtp.");
}

static bool is_spare_or_other_modality(const char *name) {
    const char *part = qn_starts_with(name, "model.") ? name + strlen("model.") : name;
    for (size_t index = 0; index < QN_COUNT(other_modalities); index++) {
        if (qn_starts_with(part, other_modalities[index])) {
            return true;
        }
    }
    return is_spare(name);
}

typedef bool name_test(const char *name);

static name_test *harmless_in(const qn_config *config) {
    return config->multimodal ? is_spare_or_other_modality : is_spare;
}

// STEM or STEM.KIND, after `prefix` and the layer's number.
static void join_name(char *text, size_t size, const char *prefix, qn_tensor_name name) {
    size_t length = name.layer == QN_NO_LAYER ? qn_print(text, size, "%s", prefix)
                                              : qn_print(text, size, "%s%u.", prefix, name.layer);
    size_t before = strcspn(name.stem, "#");
    length += qn_print(text + length, size - length, "%.*s", (int)before, name.stem);
    if (name.stem[before]) {
        length += qn_print(text + length, size - length, "%u%s", name.expert, name.stem + before + 1);
    }
    if (name.kind) {
        qn_print(text + length, size - length, ".%s", name.kind);
    }
}

void qn_tensor_name_print(qn_tensor_name name, char *text, size_t size) {
    join_name(text, size, name.layer == QN_NO_LAYER ? "" : "blk.", name);
}

// Whether the alias is for this name. If so, writes the checkpoint's.
static bool spell_by(const qn_tensor_set *set, const qn_tensor_alias *alias, qn_tensor_name name, char *text) {
    size_t length = strlen(name.stem);
    if (strncmp(alias->name, name.stem, length) != 0) {
        return false;
    }
    const char *rest = alias->name + length;
    bool is_whole = name.kind && *rest == '.' && strcmp(rest + 1, name.kind) == 0;
    if (*rest && !is_whole) {
        return false;
    }

    // A checkpoint numbers the decoder's layers from 0 again.
    bool in_encoder = name.layer < set->config->encoder_layers || qn_starts_with(name.stem, "enc.");
    name.layer -= in_encoder || name.layer == QN_NO_LAYER ? 0 : set->config->encoder_layers;

    char prefix[FULL_NAME_SIZE];
    qn_print(prefix, sizeof prefix, "%s%s",
             in_encoder && set->layout->encoder ? set->layout->encoder : set->layout->model,
             name.layer == QN_NO_LAYER ? "" : "layers.");
    name.stem = alias->hugging_face;
    name.kind = is_whole ? NULL : name.kind;
    join_name(text, FULL_NAME_SIZE, prefix, name);
    return true;
}

// By the alias that names a tensor of the file, or else by the first. False if none is for this name.
static bool spell_by_any(const qn_tensor_set *set, const qn_tensor_alias *aliases, qn_tensor_name name, char *text) {
    const qn_tensor_alias *first = NULL;
    for (const qn_tensor_alias *alias = aliases; alias && alias->name; alias++) {
        if (!spell_by(set, alias, name, text)) {
            continue;
        }
        if (qn_model_file_find_tensor(set->file, text)) {
            return true;
        }
        first = first ? first : alias;
    }
    return first && spell_by(set, first, name, text);
}

// The name as the file spells it. One that only GGUF has stays as it is.
static void spell(const qn_tensor_set *set, qn_tensor_name name, char text[FULL_NAME_SIZE]) {
    if (set->layout && name.layer == QN_NO_LAYER && strcmp(name.stem, "output") == 0) {
        qn_print(text, FULL_NAME_SIZE, "%s.%s", set->layout->output, name.kind);
    } else if (!set->layout || (!spell_by_any(set, set->config->family->aliases, name, text) &&
                                !spell_by_any(set, usual_aliases, name, text))) {
        qn_tensor_name_print(name, text, FULL_NAME_SIZE);
    }
}

static const qn_tensor *find(const qn_tensor_set *set, qn_tensor_name name) {
    char spelled[FULL_NAME_SIZE];
    spell(set, name, spelled);
    return qn_model_file_find_tensor(set->file, spelled);
}

bool qn_tensor_set_has(const qn_tensor_set *set, qn_tensor_name name) {
    return find(set, name) != NULL;
}

void qn_tensor_set_pass_over(qn_tensor_set *set, qn_tensor_name name) {
    const qn_tensor *tensor = find(set, name);
    if (tensor) {
        set->uses[tensor - set->list] = QN_TENSOR_PASSED_OVER;
    }
}

static void choose_layout(qn_tensor_set *set) {
    for (size_t index = 1; index < QN_COUNT(layouts); index++) {
        set->layout = &layouts[index];
        if (qn_tensor_set_has(set, (qn_tensor_name){.layer = QN_NO_LAYER, .stem = "output_norm", .kind = "weight"})) {
            return;
        }
    }
    set->layout = &layouts[0];
}

static void pass_over_prediction_layers(qn_tensor_set *set) {
    const qn_config *config = set->config;
    for (size_t index = 0; config->prediction_layers > 0 && index < set->count; index++) {
        const char *name = set->list[index].name;
        unsigned long layer = qn_starts_with(name, "blk.") ? strtoul(name + strlen("blk."), NULL, 10) : 0;
        if (layer >= config->layer_count && layer - config->layer_count < config->prediction_layers) {
            set->uses[index] = QN_TENSOR_PASSED_OVER;
        }
    }
}

bool qn_tensor_set_init(qn_tensor_set *set, const qn_model_file *file, const qn_config *config, quern_error *error) {
    *set = (qn_tensor_set){.file = file, .config = config};
    if (!qn_model_file_tensors(file, &set->list, &set->count, error) ||
        !qn_model_file_check_types(file, harmless_in(config), error)) {
        return false;
    }
    if (qn_model_file_format(file) != QN_FORMAT_GGUF) {
        choose_layout(set);
    }
    set->uses = qn_alloc(set->count, sizeof *set->uses, error);
    if (set->uses) {
        pass_over_prediction_layers(set);
    }
    return set->uses != NULL;
}

void qn_tensor_set_release(qn_tensor_set *set) {
    qn_free(set->uses);
    set->uses = NULL;
}

typedef struct shape_text {
    char text[QN_MAX_DIMENSIONS * 24];
} shape_text;

// Outermost first, as PyTorch shows shapes.
static shape_text shape_as_text(const uint64_t *shape, uint32_t dimension_count) {
    shape_text shown = {{0}};
    size_t length = 0;
    for (uint32_t dimension = dimension_count; dimension-- > 0;) {
        length += qn_print(shown.text + length, sizeof shown.text - length, "%llu%s",
                           (unsigned long long)shape[dimension], dimension ? ", " : "");
    }
    return shown;
}

// Without its dimensions of 1.
static qn_shape squeezed(const uint64_t *sizes, uint32_t count) {
    qn_shape shape = {{1, 1, 1, 1}};
    uint32_t kept = 0;
    for (uint32_t dimension = 0; dimension < count; dimension++) {
        if (sizes[dimension] != 1) {
            shape.sizes[kept++] = sizes[dimension];
        }
    }
    return shape;
}

uint32_t qn_dimension_count(qn_shape shape) {
    uint32_t count = 1;
    while (count < QN_MAX_DIMENSIONS && shape.sizes[count] > 0) {
        count++;
    }
    return count;
}

const qn_tensor *qn_tensor_set_take(qn_tensor_set *set, qn_tensor_name name, qn_shape shape, quern_error *error) {
    char spelled[FULL_NAME_SIZE];
    spell(set, name, spelled);
    const qn_tensor *tensor = qn_model_file_find_tensor(set->file, spelled);
    if (!tensor) {
        qn_error_set(error, QUERN_ERROR_FORMAT, "tensor %s is missing%s", spelled,
                     set->count == 0 ? ": the file holds no weights" : "");
        return NULL;
    }

    qn_shape found = squeezed(tensor->shape, QN_MAX_DIMENSIONS);
    qn_shape expected = squeezed(shape.sizes, qn_dimension_count(shape));
    if (memcmp(&found, &expected, sizeof expected) != 0) {
        qn_error_set(error, QUERN_ERROR_FORMAT, "tensor %s has the shape [%s], but the model's settings call for [%s]",
                     spelled, shape_as_text(tensor->shape, tensor->dimension_count).text,
                     shape_as_text(shape.sizes, qn_dimension_count(shape)).text);
        return NULL;
    }
    set->uses[tensor - set->list] = QN_TENSOR_TAKEN;
    return tensor;
}

bool qn_tensor_set_check_all_used(const qn_tensor_set *set, quern_error *error) {
    name_test *is_harmless = harmless_in(set->config);
    char names[UNUSED_NAMES_SHOWN * (FULL_NAME_SIZE + 2) + 32] = "";
    size_t length = 0;
    size_t unused = 0;
    for (size_t index = 0; index < set->count; index++) {
        const char *name = set->list[index].name;
        if (set->uses[index] == QN_TENSOR_UNUSED && !is_harmless(name) && unused++ < UNUSED_NAMES_SHOWN) {
            length +=
                qn_print(names + length, sizeof names - length, "%s%.*s", length ? ", " : "", FULL_NAME_SIZE, name);
        }
    }
    if (unused == 0) {
        return true;
    }

    if (unused > UNUSED_NAMES_SHOWN) {
        qn_print(names + length, sizeof names - length, " and %zu more", unused - UNUSED_NAMES_SHOWN);
    }
    return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                   "a %s model with these settings has no use for %s %s, so its results would be wrong",
                   set->config->family->name, unused == 1 ? "tensor" : "tensors", names);
}
