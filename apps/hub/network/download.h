// Downloads one file into the cache: under its lock, from where the last try ended, and verified before it gets its
// name.
#ifndef QN_HUB_DOWNLOAD_H
#define QN_HUB_DOWNLOAD_H

#include "hub/cache.h"
#include "hub/network/remote.h"

typedef struct qn_hub_download {
    const qn_hub_cache *cache;
    qn_hub_remote *remote;
    const qn_hub_options *options;
    const qn_hub_file *file; // as qn_hub_remote_describe left it
    bool shows_progress;
    bool verify_cached; // a cached copy must pass its checksum too, and not only have the right size
    bool check_gguf;    // stop as soon as its header shows that Quern cannot run it
} qn_hub_download;

// How many bytes of disk the file still needs.
uint64_t qn_hub_download_bytes_left(const qn_hub_download *download);

// Leaves the file in the snapshot of the remote's commit.
bool qn_hub_download_run(const qn_hub_download *download, quern_error *error);

// Deletes what downloads that were killed on a disk without locks have left: their files are never resumed. One goes
// once its blob is complete, or an hour after its last write. A failure leaves it to the next time.
void qn_hub_download_sweep(const qn_hub_cache *cache);

#endif
