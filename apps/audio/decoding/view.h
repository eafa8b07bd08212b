// Opens libsndfile on bytes that a function supplies, so that their length and their errors are ours to state.
#ifndef QN_AUDIO_VIEW_H
#define QN_AUDIO_VIEW_H

#include <sndfile.h>

#include "quern.h"

typedef struct qn_view {
    // Gives the bytes at `position`, and fewer than `size` only at their end.
    bool (*fetch)(struct qn_view *view, void *bytes, size_t size, size_t *count, quern_error *error);
    void *source;
    int64_t length; // as libsndfile is told
    int64_t position;
    quern_error failure; // of a fetch, which libsndfile takes for the end
} qn_view;

// NULL, with no error, if libsndfile does not know the format. The view must not move while the file is open.
SNDFILE *qn_view_open(qn_view *view, SF_INFO *info);

// Fills `error` if a fetch has failed.
bool qn_view_has_failed(const qn_view *view, quern_error *error);

#endif
