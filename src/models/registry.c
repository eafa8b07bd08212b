// The families that Quern runs.
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

enum {
    LIST_SIZE = 512 // of the known names, in a message
};

// clang-format off
#define FAMILIES(FAMILY) \
    FAMILY(llama)        \
    FAMILY(qwen2)        \
    FAMILY(qwen3)        \
    FAMILY(phi3)         \
    FAMILY(granite)      \
    FAMILY(granitemoe)   \
    FAMILY(qwen3moe)     \
    FAMILY(gpt_oss)      \
    FAMILY(mamba)        \
    FAMILY(qwen35)       \
    FAMILY(qwen35moe)    \
    FAMILY(gemma3)       \
    FAMILY(gemma4)       \
    FAMILY(whisper)
// clang-format on

#define DECLARATION(name) extern const qn_family qn_family_##name;
#define ADDRESS(name) &qn_family_##name,

FAMILIES(DECLARATION)
static const qn_family *const families[] = {FAMILIES(ADDRESS)};

static const qn_family *refuse(const char *name, const char *known, quern_error *error) {
    qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "the model family \"%.64s\" is not supported. Quern runs %s", name,
                 known);
    return NULL;
}

const qn_family *qn_family_named(const char *name, quern_error *error) {
    char known[LIST_SIZE] = "";
    for (size_t index = 0; index < QN_COUNT(families); index++) {
        if (families[index]->classes[0].traits & QN_TRAIT_SPEECH) {
            continue;
        }
        if (strcmp(families[index]->name, name) == 0) {
            return families[index];
        }
        qn_list_name(known, sizeof known, families[index]->name);
    }
    return refuse(name, known, error);
}

const qn_family *qn_family_of_model_type(const char *model_type, const qn_config_class **config_class,
                                         quern_error *error) {
    char known[LIST_SIZE] = "";
    for (size_t index = 0; index < QN_COUNT(families); index++) {
        const qn_config_class *classes = families[index]->classes;
        for (size_t which = 0; which < QN_MAX_CONFIG_CLASSES && classes[which].model_type; which++) {
            if (strcmp(classes[which].model_type, model_type) == 0) {
                *config_class = &classes[which];
                return families[index];
            }
            qn_list_name(known, sizeof known, classes[which].model_type);
        }
    }
    return refuse(model_type, known, error);
}
