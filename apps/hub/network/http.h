// HTTP over libcurl: redirects, who may see the token, silent connections and pauses between tries.
#ifndef QN_HUB_HTTP_H
#define QN_HUB_HTTP_H

#include "hub/support.h"

enum {
    QN_HUB_URL_SIZE = 16384,
    QN_HUB_HEADER_SIZE = 256,
};

typedef struct qn_hub_http qn_hub_http;

// A header that did not come is "".
typedef struct qn_hub_response {
    long status; // 0 if no answer came

    // The hub gives these before it redirects to the server that has the file, so they outlast a redirect.
    char commit[QN_HUB_HEADER_SIZE];
    char linked_etag[QN_HUB_HEADER_SIZE];
    char linked_size[QN_HUB_HEADER_SIZE];

    char etag[QN_HUB_HEADER_SIZE];
    char length[QN_HUB_HEADER_SIZE];
    char range[QN_HUB_HEADER_SIZE];
    char retry_after[QN_HUB_HEADER_SIZE];
    char error_code[QN_HUB_HEADER_SIZE];
    char error_message[QN_HUB_HEADER_SIZE];
    char link[QN_HUB_URL_SIZE];
    char location[QN_HUB_URL_SIZE];

    bool worth_retrying; // a lost connection or a busy server
} qn_hub_response;

typedef struct qn_hub_request {
    const char *url;
    uint64_t offset; // asks for the bytes from here on

    // Takes each piece of a successful answer, or fills `error` and returns false. NULL asks for the headers alone.
    bool (*receive)(void *context, const qn_hub_response *response, const char *bytes, size_t size, quern_error *error);
    void *context;
} qn_hub_request;

// An `impatient` client waits a few seconds at most, and never tries again. `options` must outlive it.
qn_hub_http *qn_hub_http_open(const qn_hub_options *options, bool impatient, quern_error *error);
void qn_hub_http_close(qn_hub_http *http);

const char *qn_hub_http_endpoint(const qn_hub_http *http);
bool qn_hub_http_has_token(const qn_hub_http *http);

// One try, through any redirects. Fails unless the status is 2xx and all of the answer came.
bool qn_hub_http_send(qn_hub_http *http, const qn_hub_request *request, qn_hub_response *response, quern_error *error);

// After `failures` failed tries in a row, the last of which left `error`: waits and returns true if another is due.
bool qn_hub_http_wait_to_retry(qn_hub_http *http, const qn_hub_response *response, int failures, quern_error *error);

// The absolute form of `reference`, a link in the answer to `base`.
bool qn_hub_url_join(const char *base, const char *reference, char url[QN_HUB_URL_SIZE], quern_error *error);

#endif
