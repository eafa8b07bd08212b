// Hub names: `org/repo[:QUANT]`, and the URLs that people paste in their place.
#ifndef QN_HUB_NAME_H
#define QN_HUB_NAME_H

#include "hub/support.h"

#define QN_HUB_MAIN "main"

enum {
    QN_HUB_REPO_SIZE = 200
};

// Every field is safe to join to a path.
typedef struct qn_hub_name {
    char repo[QN_HUB_REPO_SIZE]; // org/repo
    char revision[QN_HUB_FILE_SIZE];
    char folder[QN_HUB_FILE_SIZE]; // the part of the repo that a URL points into, with a slash at its end; or ""
    char file[QN_HUB_FILE_SIZE];   // the GGUF that was named, with its folders; or ""
    char quant[QN_HUB_FILE_SIZE];  // as typed; or ""
} qn_hub_name;

bool qn_hub_is_repo(const char *text);
bool qn_hub_is_url(const char *argument);
bool qn_hub_name_parse(const char *argument, qn_hub_name *name, quern_error *error);

#endif
