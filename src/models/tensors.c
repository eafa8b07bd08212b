// The names of tensors in GGUF and in Hugging Face checkpoints, and the account of which were used.
#include "models/tensors.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "models/family.h"

enum {
    FULL_NAME_SIZE = 160,
    UNUSED_NAMES_SHOWN = 4,
};

// Where a checkpoint keeps the text model and its output matrix.
typedef struct qn_checkpoint_layout {
    const char *model;
    const char *output;
} qn_checkpoint_layout;

// All but the first are multimodal.
static const qn_checkpoint_layout layouts[] = {
    {"model.", "lm_head"},
    {"language_model.model.", "language_model.lm_head"},
    {"model.language_model.", "lm_head"},
    {"model.text_model.", "lm_head"},
};

static const qn_tensor_alias model_aliases[] = {
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {NULL, NULL},
};

static const qn_tensor_alias layer_aliases[] = {
    {"attn_norm", "input_layernorm"},    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},      {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"}, {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"}, {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},       {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},       {NULL, NULL},
};

// Buffers that older versions of transformers saved, and that follow from the settings.
static const char *const derived_endings[] = {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached"};

// The parts of a multimodal checkpoint that see and hear. Each may follow "model.".
static const char *const other_modalities[] = {
    "vision_tower.",          "vision_model.", "visual.",       "audio_tower.",
    "multi_modal_projector.", "connector.",    "image_newline",
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_derived(const char *name) {
    size_t length = strlen(name);
    for (size_t index = 0; index < QN_COUNT(derived_endings); index++) {
        size_t ending = strlen(derived_endings[index]);
        if (length >= ending && strcmp(name + length - ending, derived_endings[index]) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_derived_or_other_modality(const char *name) {
    const char *part = starts_with(name, "model.") ? name + strlen("model.") : name;
    for (size_t index = 0; index < QN_COUNT(other_modalities); index++) {
        if (starts_with(part, other_modalities[index])) {
            return true;
        }
    }
    return is_derived(name);
}

typedef bool name_test(const char *name);

static name_test *harmless_in(const qn_config *config) {
    return config->multimodal ? is_derived_or_other_modality : is_derived;
}

static const char *alias_in(const qn_tensor_alias *aliases, const char *stem) {
    for (const qn_tensor_alias *alias = aliases; alias && alias->name; alias++) {
        if (strcmp(alias->name, stem) == 0) {
            return alias->hugging_face;
        }
    }
    return NULL;
}

void qn_tensor_name_print(qn_tensor_name name, char *text, size_t size) {
    if (name.layer == QN_NO_LAYER) {
        qn_print(text, size, "%s.%s", name.stem, name.kind);
    } else {
        qn_print(text, size, "blk.%u.%s.%s", name.layer, name.stem, name.kind);
    }
}

// The name as the file spells it.
static void spell(const qn_tensor_set *set, qn_tensor_name name, char text[FULL_NAME_SIZE]) {
    if (!set->layout) {
        qn_tensor_name_print(name, text, FULL_NAME_SIZE);
    } else if (name.layer != QN_NO_LAYER) {
        const char *own = alias_in(set->config->family->aliases, name.stem);
        const char *alias = own ? own : alias_in(layer_aliases, name.stem);
        assert(alias);
        qn_print(text, FULL_NAME_SIZE, "%slayers.%u.%s.%s", set->layout->model, name.layer, alias, name.kind);
    } else if (strcmp(name.stem, "output") == 0) {
        qn_print(text, FULL_NAME_SIZE, "%s.%s", set->layout->output, name.kind);
    } else {
        const char *alias = alias_in(model_aliases, name.stem);
        assert(alias);
        qn_print(text, FULL_NAME_SIZE, "%s%s.%s", set->layout->model, alias, name.kind);
    }
}

bool qn_tensor_set_has(const qn_tensor_set *set, qn_tensor_name name) {
    char spelled[FULL_NAME_SIZE];
    spell(set, name, spelled);
    return qn_model_file_find_tensor(set->file, spelled) != NULL;
}

static void choose_layout(qn_tensor_set *set) {
    for (size_t index = 1; set->config->multimodal && index < QN_COUNT(layouts); index++) {
        set->layout = &layouts[index];
        if (qn_tensor_set_has(set, (qn_tensor_name){QN_NO_LAYER, "output_norm", "weight"})) {
            return;
        }
    }
    set->layout = &layouts[0];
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
    set->used = qn_alloc(set->count, sizeof *set->used, error);
    return set->used != NULL;
}

void qn_tensor_set_release(qn_tensor_set *set) {
    qn_free(set->used);
    set->used = NULL;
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

const qn_tensor *qn_tensor_set_take(qn_tensor_set *set, qn_tensor_name name, uint32_t rows, uint32_t columns,
                                    quern_error *error) {
    char spelled[FULL_NAME_SIZE];
    spell(set, name, spelled);
    const qn_tensor *tensor = qn_model_file_find_tensor(set->file, spelled);
    if (!tensor) {
        qn_error_set(error, QUERN_ERROR_FORMAT, "tensor %s is missing%s", spelled,
                     set->count == 0 ? ": the file holds no weights" : "");
        return NULL;
    }

    const uint64_t expected[QN_MAX_DIMENSIONS] = {columns, rows, 1, 1};
    if (memcmp(tensor->shape, expected, sizeof expected) != 0) {
        qn_error_set(error, QUERN_ERROR_FORMAT, "tensor %s has the shape [%s], but the model's settings call for [%s]",
                     spelled, shape_as_text(tensor->shape, tensor->dimension_count).text,
                     shape_as_text(expected, rows == 1 ? 1 : 2).text);
        return NULL;
    }
    set->used[tensor - set->list] = true;
    return tensor;
}

bool qn_tensor_set_check_all_used(const qn_tensor_set *set, quern_error *error) {
    name_test *is_harmless = harmless_in(set->config);
    char names[UNUSED_NAMES_SHOWN * (FULL_NAME_SIZE + 2) + 32] = "";
    size_t length = 0;
    size_t unused = 0;
    for (size_t index = 0; index < set->count; index++) {
        const char *name = set->list[index].name;
        if (!set->used[index] && !is_harmless(name) && unused++ < UNUSED_NAMES_SHOWN) {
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
