// Brings a model from the hub into the cache.
#ifndef QN_HUB_FETCH_H
#define QN_HUB_FETCH_H

#include "hub/lookup.h"

typedef enum qn_hub_purpose {
    QN_HUB_TO_RUN,     // cached files of the right size are trusted
    QN_HUB_TO_UPDATE,  // cached files are checked against their checksums, and replaced if they fail
    QN_HUB_TO_CONFIRM, // only a cached folder's optional files are wanted, and only if the hub answers at once
} qn_hub_purpose;

// Fills the `commit` and `gguf` of `found`.
bool qn_hub_fetch(const qn_hub_cache *cache, const qn_hub_name *name, const qn_hub_options *options,
                  qn_hub_purpose purpose, qn_hub_found *found, quern_error *error);

#endif
