// Picks GGUF files by their names.
#include "hub/gguf_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    SPLIT_SUFFIX_LENGTH = sizeof "-00001-of-00002.gguf" - 1,
    PART_DIGITS = 5,
};

// Where "-0000K-of-0000N.gguf" starts; NULL for a whole file.
static const char *split_suffix(const char *file) {
    size_t length = strlen(file);
    if (length < SPLIT_SUFFIX_LENGTH || !qn_hub_ends_with(file, ".gguf")) {
        return NULL;
    }

    const char *suffix = file + length - SPLIT_SUFFIX_LENGTH;
    const char *middle = suffix + 1 + PART_DIGITS;
    bool is_split = *suffix == '-' && strspn(suffix + 1, QN_HUB_DIGITS) == PART_DIGITS &&
                    qn_hub_starts_with(middle, "-of-") && strspn(middle + 4, QN_HUB_DIGITS) == PART_DIGITS &&
                    !qn_hub_starts_with(middle, "-of-00000");
    return is_split ? suffix : NULL;
}

size_t qn_hub_gguf_part_count(const char *file) {
    const char *suffix = split_suffix(file);
    return suffix ? strtoul(suffix + strlen("-00001-of-"), NULL, 10) : 1;
}

void qn_hub_gguf_part(const char *file, size_t number, char part[QN_HUB_FILE_SIZE]) {
    qn_hub_format(part, QN_HUB_FILE_SIZE, NULL, "%s", file);

    const char *suffix = split_suffix(file);
    if (suffix) {
        char digits[32];
        snprintf(digits, sizeof digits, "%05zu", number);
        memcpy(part + (suffix - file) + 1, digits, PART_DIGITS);
    }
}

// The name without its part number and extension, in capitals.
static void stem_of(const char *file, char stem[QN_HUB_FILE_SIZE]) {
    size_t length = strlen(file) - (split_suffix(file) ? SPLIT_SUFFIX_LENGTH : strlen(".gguf"));
    qn_hub_format(stem, QN_HUB_FILE_SIZE, NULL, "%.*s", (int)length, file);
    qn_hub_capitalize(stem);
}

static bool starts_like_a_quant(const char *word) {
    static const char *const before_a_digit[] = {"Q", "IQ", "TQ"};
    static const char *const floats[] = {"BF16", "F16", "F32", "FP16", "FP32", "MXFP4", "NVFP4"};
    for (size_t i = 0; i < APP_COUNT(before_a_digit); i++) {
        if (qn_hub_starts_with(word, before_a_digit[i]) && strspn(word + strlen(before_a_digit[i]), "12345678") == 1) {
            return true;
        }
    }
    for (size_t i = 0; i < APP_COUNT(floats); i++) {
        if (qn_hub_starts_with(word, floats[i])) {
            return true;
        }
    }
    return false;
}

// The last word of the path that looks like a quant, in capitals; "" if none does. "UD-" before it is part of it.
static void quant_of(const char *file, char quant[QN_HUB_FILE_SIZE]) {
    char stem[QN_HUB_FILE_SIZE];
    stem_of(file, stem);
    quant[0] = '\0';

    for (size_t at = 0; stem[at]; at++) {
        if ((at == 0 || strchr("-._/ ", stem[at - 1])) && starts_like_a_quant(stem + at)) {
            bool is_dynamic =
                at >= 3 && qn_hub_starts_with(stem + at - 3, "UD-") && (at == 3 || strchr("-._/ ", stem[at - 4]));
            size_t length = strcspn(stem + at, "-./ ");
            qn_hub_format(quant, QN_HUB_FILE_SIZE, NULL, "%s%.*s", is_dynamic ? "UD-" : "", (int)length, stem + at);
            at += length - 1;
        }
    }
}

bool qn_hub_gguf_is_model(const char *file) {
    const char *suffix = split_suffix(file);
    if (!qn_hub_ends_with(file, ".gguf") || (suffix && !qn_hub_starts_with(suffix, "-00001-"))) {
        return false;
    }

    char stem[QN_HUB_FILE_SIZE];
    char quant[QN_HUB_FILE_SIZE];
    stem_of(qn_hub_base_name(file), stem);
    quant_of(file, quant);
    return !strstr(stem, "MMPROJ") && !qn_hub_starts_with(stem, "MTP-") && (quant[0] || !strstr(stem, "IMATRIX"));
}

// Some repos hold a model twice, whole and in parts. The whole file stands for both.
static bool is_split_copy(const qn_hub_files *files, const char *file) {
    const char *suffix = split_suffix(file);
    char whole[QN_HUB_FILE_SIZE];
    return suffix && qn_hub_format(whole, sizeof whole, NULL, "%.*s.gguf", (int)(suffix - file), file) &&
           qn_hub_files_find(files, whole);
}

static bool is_offered(const qn_hub_files *files, const char *folder, const char *file) {
    return qn_hub_starts_with(file, folder) && qn_hub_gguf_is_model(file) && !is_split_copy(files, file);
}

static const char *usual_spelling(const char *quant) {
    return strcasecmp(quant, "FP16") == 0 ? "F16" : strcasecmp(quant, "FP32") == 0 ? "F32" : quant;
}

static bool has_quant(const char *file, const char *wanted) {
    char quant[QN_HUB_FILE_SIZE];
    quant_of(file, quant);
    return strcasecmp(usual_spelling(quant), usual_spelling(wanted)) == 0;
}

void qn_hub_gguf_label(const qn_hub_files *files, const char *file, char label[QN_HUB_FILE_SIZE]) {
    quant_of(file, label);

    bool is_unique = label[0] != '\0' && !is_split_copy(files, file);
    for (size_t i = 0; is_unique && i < files->count; i++) {
        const char *other = files->items[i].name;
        is_unique = strcmp(other, file) == 0 || !is_offered(files, "", other) || !has_quant(other, label);
    }
    if (!is_unique) {
        qn_hub_format(label, QN_HUB_FILE_SIZE, NULL, "%s", file);
    }
}

bool qn_hub_gguf_matches(const qn_hub_name *name, const char *file) {
    if (name->file[0]) {
        return strcmp(file, name->file) == 0;
    }
    return qn_hub_starts_with(file, name->folder) && qn_hub_gguf_is_model(file) &&
           has_quant(file, name->quant[0] ? name->quant : QN_HUB_DEFAULT_QUANT);
}

static bool is_chosen(const qn_hub_files *files, const qn_hub_name *name, const char *file) {
    return qn_hub_gguf_matches(name, file) && (name->file[0] || !is_split_copy(files, file));
}

const char *qn_hub_gguf_lone_model(const qn_hub_files *files, const qn_hub_name *name) {
    const char *found = NULL;
    for (size_t i = 0; !name->quant[0] && !name->file[0] && i < files->count; i++) {
        if (is_offered(files, name->folder, files->items[i].name)) {
            if (found) {
                return NULL;
            }
            found = files->items[i].name;
        }
    }
    return found;
}

size_t qn_hub_gguf_choose(const qn_hub_files *files, const qn_hub_name *name, const char **chosen) {
    // A lone model leaves nothing to choose if its name has no quant, or if its own folder was named.
    *chosen = qn_hub_gguf_lone_model(files, name);
    if (*chosen && (name->folder[0] || has_quant(*chosen, ""))) {
        return 1;
    }

    *chosen = NULL;
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (is_chosen(files, name, files->items[i].name) && count++ == 0) {
            *chosen = files->items[i].name;
        }
    }
    return count;
}

void qn_hub_gguf_describe(const qn_hub_files *files, const qn_hub_name *name, bool only_chosen, char *list,
                          size_t size) {
    list[0] = '\0';
    for (size_t i = 0; i < files->count && !qn_hub_ends_with(list, "..."); i++) {
        const char *file = files->items[i].name;
        if (only_chosen ? is_chosen(files, name, file) : is_offered(files, name->folder, file)) {
            char label[QN_HUB_FILE_SIZE];
            qn_hub_gguf_label(files, file, label);
            qn_hub_join(list, size, label);
        }
    }
}
