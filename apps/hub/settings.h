// The environment variables and the token file that Quern shares with huggingface_hub.
#ifndef QN_HUB_SETTINGS_H
#define QN_HUB_SETTINGS_H

#include "hub/support.h"

enum {
    QN_HUB_TOKEN_SIZE = 4096
};

// NULL if the variable is unset or empty.
const char *qn_hub_variable(const char *name);

bool qn_hub_is_offline(void);

// With no slash at its end.
bool qn_hub_endpoint(char url[QN_HUB_PATH_SIZE], quern_error *error);

// "" if there is none.
bool qn_hub_token(char token[QN_HUB_TOKEN_SIZE], quern_error *error);

// How long a connection may be silent.
double qn_hub_stall_seconds(void);

#endif
