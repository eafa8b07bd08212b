// What the name of a GGUF file says: its quant, and its place among the parts of a split model.
#ifndef QN_HUB_GGUF_NAME_H
#define QN_HUB_GGUF_NAME_H

#include "hub/name.h"

#define QN_HUB_DEFAULT_QUANT "Q4_K_M"

// The cache records this file as absent from a repo whose only model has another quant. One cached GGUF does not show
// that by itself: the repo may have more. Nor does a list of the repo's files, since hardly any has this very name.
#define QN_HUB_DEFAULT_GGUF QN_HUB_DEFAULT_QUANT ".gguf"

// N for a name that ends in -0000K-of-0000N.gguf; otherwise 1.
size_t qn_hub_gguf_part_count(const char *file);

// The name of part `number`, from 1, of the model that `file` belongs to.
void qn_hub_gguf_part(const char *file, size_t number, char part[QN_HUB_FILE_SIZE]);

// Whether the file starts a model: it is no later part, image projector, draft head or importance matrix.
bool qn_hub_gguf_is_model(const char *file);

// What to type after the colon to get `file`: its quant, or its name if the quant does not tell it from the others.
void qn_hub_gguf_label(const qn_hub_files *files, const char *file, char label[QN_HUB_FILE_SIZE]);

// The models among `files` that `name` asks for. Returns how many there are, and the first in `*chosen`.
size_t qn_hub_gguf_choose(const qn_hub_files *files, const qn_hub_name *name, const char **chosen);

// The only model among `files`, whatever its quant. NULL if there are more, or if `name` has a quant or a file.
const char *qn_hub_gguf_lone_model(const qn_hub_files *files, const qn_hub_name *name);

// The labels of the models in `name`'s folder, with commas. With `only_chosen`, of those that it asks for.
void qn_hub_gguf_describe(const qn_hub_files *files, const qn_hub_name *name, bool only_chosen, char *list,
                          size_t size);

// Whether `name` asks for the model that starts with `file`, by its quant or its name.
bool qn_hub_gguf_matches(const qn_hub_name *name, const char *file);

#endif
