// A repo on the hub: which files it has, and their sizes and checksums.
#ifndef QN_HUB_REMOTE_H
#define QN_HUB_REMOTE_H

#include "hub/name.h"
#include "hub/network/http.h"

enum {
    QN_HUB_SHA256_LENGTH = 64, // the checksum of a file in Git LFS
    QN_HUB_SHA1_LENGTH = 40,   // of a file in Git itself
};

typedef struct qn_hub_remote {
    qn_hub_http *http;
    const qn_hub_name *name;
    qn_hub_files listing;
    bool has_listing;            // mirrors may serve none
    char commit[QN_HUB_ID_SIZE]; // "" until a file has been found
} qn_hub_remote;

// Succeeds without a listing if the server has none to give.
bool qn_hub_remote_list(qn_hub_remote *remote, quern_error *error);

// Fills in the size and blob of the file of this name, or sets its size to -1 if the repo has no such file.
bool qn_hub_remote_describe(qn_hub_remote *remote, qn_hub_file *file, quern_error *error);

bool qn_hub_remote_file_url(const qn_hub_remote *remote, const char *file, char url[QN_HUB_URL_SIZE],
                            quern_error *error);

// Rewords `error` if the failed answer says that the repo is gated or missing, or the token bad. True if it does.
bool qn_hub_remote_explain(const qn_hub_remote *remote, const qn_hub_response *response, quern_error *error);

#endif
