// The table of recipes. They choose the types that llama-quantize does, so that files of one name are alike.
#include "quant/recipe.h"

#include "base/checked.h"
#include "base/strings.h"

static const qn_recipe recipes[] = {
    {"Q8_0", 7, {QN_TYPE_Q8_0, QN_TYPE_Q8_0, QN_TYPE_Q8_0, QN_TYPE_Q8_0, QN_TYPE_Q8_0}},
    {"Q8_N", QN_NO_FILE_TYPE, {QN_TYPE_Q8_N, QN_TYPE_Q8_N, QN_TYPE_Q8_N, QN_TYPE_Q8_N, QN_TYPE_Q8_N}},
    {"Q6_K", 18, {QN_TYPE_Q6_K, QN_TYPE_Q6_K, QN_TYPE_Q6_K, QN_TYPE_Q6_K, QN_TYPE_Q8_0}},
    {"Q5_K_M", 17, {QN_TYPE_Q5_K, QN_TYPE_Q6_K, QN_TYPE_Q6_K, QN_TYPE_Q5_K, QN_TYPE_Q8_0}},
    {"Q4_K_M", 15, {QN_TYPE_Q4_K, QN_TYPE_Q6_K, QN_TYPE_Q6_K, QN_TYPE_Q5_K, QN_TYPE_Q8_0}},
    {"Q4_0", 2, {QN_TYPE_Q4_0, QN_TYPE_Q6_K, QN_TYPE_Q4_0, QN_TYPE_Q4_0, QN_TYPE_Q8_0}},
};

static const qn_type fallbacks[][2] = {
    {QN_TYPE_Q4_K, QN_TYPE_Q5_0},
    {QN_TYPE_Q5_K, QN_TYPE_Q5_1},
    {QN_TYPE_Q6_K, QN_TYPE_Q8_0},
    {QN_TYPE_Q8_N, QN_TYPE_Q8_0},
};

const qn_recipe *qn_recipe_at(size_t index) {
    return index < QN_COUNT(recipes) ? &recipes[index] : NULL;
}

const qn_recipe *qn_recipe_named(const char *name, quern_error *error) {
    char choices[128] = "";
    for (size_t index = 0; index < QN_COUNT(recipes); index++) {
        if (qn_equals_any_case(name, recipes[index].name)) {
            return &recipes[index];
        }
        qn_list_name(choices, sizeof choices, recipes[index].name);
    }
    qn_error_set(error, QUERN_ERROR_ARGUMENT, "cannot quantize to \"%.64s\". The choices: %s", name, choices);
    return NULL;
}

qn_type qn_recipe_type(const qn_recipe *recipe, qn_matrix_role role, uint32_t columns) {
    qn_type type = recipe->types[role];
    for (size_t index = 0; index < QN_COUNT(fallbacks); index++) {
        if (type == fallbacks[index][0] && columns % qn_type_info_of(type)->block_size != 0) {
            return fallbacks[index][1];
        }
    }
    return type;
}
