// Sends requests with libcurl. Redirects are followed here and not by libcurl, whose rule for passing a token on has
// changed between versions, and which would hide the headers that come with a redirect.
#include "hub/network/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hub/settings.h"

enum {
    MAX_REDIRECTS = 10,
    MAX_TRIES = 5,
    MAX_TRIES_UNANSWERED = 2, // until a server has answered once, the likely cause is that there is no network
    MAX_PAUSE_SECONDS = 60,
    IMPATIENT_SECONDS = 3,
    ORIGIN_SIZE = 512,
    RECEIVE_BUFFER_SIZE = 256 * 1024,
};

struct qn_hub_http {
    CURL *curl;
    const qn_hub_options *options;
    char endpoint[QN_HUB_PATH_SIZE];
    char origin[ORIGIN_SIZE];         // of the endpoint: the only one that is sent the token
    struct curl_slist *authorization; // NULL if there is no token
    char curl_message[CURL_ERROR_SIZE];
    double stall_seconds;
    bool impatient;
    bool answered;
};

// One request to one server.
typedef struct exchange {
    qn_hub_http *http;
    const qn_hub_request *request;
    qn_hub_response *response;
    quern_error *error;
    double last_heard;
    bool failed; // a callback has filled `error`
    bool stalled;
    bool declined; // the body is an error page, and was cut short
} exchange;

// "scheme://host:port". The rest of a URL may hold secrets, so messages show only this.
static bool origin_of(const char *url, char origin[ORIGIN_SIZE], quern_error *error) {
    CURLU *parts = curl_url();
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    bool is_valid =
        parts && !curl_url_set(parts, CURLUPART_URL, url, 0) && !curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
        (strcmp(scheme, "https") == 0 || strcmp(scheme, "http") == 0) && !curl_url_get(parts, CURLUPART_HOST, &host, 0);
    if (is_valid) {
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        is_valid =
            qn_hub_format(origin, ORIGIN_SIZE, NULL, "%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "");
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return is_valid || qn_hub_fail(error, QUERN_ERROR_IO, "%.100s is not a valid HTTP or HTTPS address", url);
}

bool qn_hub_url_join(const char *base, const char *reference, char url[QN_HUB_URL_SIZE], quern_error *error) {
    CURLU *parts = curl_url();
    char *joined = NULL;
    bool succeeded = parts && !curl_url_set(parts, CURLUPART_URL, base, 0) &&
                     !curl_url_set(parts, CURLUPART_URL, reference, 0) &&
                     !curl_url_get(parts, CURLUPART_URL, &joined, 0);
    if (!succeeded) {
        qn_hub_error_set(error, QUERN_ERROR_IO, "the server points to %.100s, which is not a valid address", reference);
    } else if (qn_hub_starts_with(base, "https:") && !qn_hub_starts_with(joined, "https:")) {
        succeeded = qn_hub_fail(error, QUERN_ERROR_IO, "the server points from HTTPS to an address that is not secure");
    } else {
        succeeded = qn_hub_format(url, QN_HUB_URL_SIZE, error, "%s", joined);
    }
    curl_free(joined);
    curl_url_cleanup(parts);
    return succeeded;
}

static bool is_success(long status) {
    return status >= 200 && status < 300;
}

static bool is_redirect(const qn_hub_response *response) {
    return response->status >= 300 && response->status < 400 && response->location[0];
}

#define HEADER(name, field, lasts)                                                                                     \
    { name, offsetof(qn_hub_response, field), sizeof((qn_hub_response *)0)->field, lasts }

static const struct {
    const char *name;
    size_t offset;
    size_t size;
    bool lasts; // through redirects, and the first value counts
} headers[] = {
    HEADER("X-Repo-Commit:", commit, true),
    HEADER("X-Linked-Etag:", linked_etag, true),
    HEADER("X-Linked-Size:", linked_size, true),
    HEADER("ETag:", etag, false),
    HEADER("Content-Length:", length, false),
    HEADER("Content-Range:", range, false),
    HEADER("Retry-After:", retry_after, false),
    HEADER("X-Error-Code:", error_code, false),
    HEADER("X-Error-Message:", error_message, false),
    HEADER("Link:", link, false),
    HEADER("Location:", location, false),
};

static void forget_last_answer(qn_hub_response *response) {
    response->status = 0;
    for (size_t i = 0; i < APP_COUNT(headers); i++) {
        if (!headers[i].lasts) {
            ((char *)response)[headers[i].offset] = '\0';
        }
    }
}

static size_t on_header(char *line, size_t item_size, size_t count, void *context) {
    exchange *current = context;
    size_t size = item_size * count;
    current->last_heard = app_seconds();

    size_t end = size;
    while (end > 0 && strchr(" \t\r\n", line[end - 1])) {
        end--;
    }
    for (size_t i = 0; i < APP_COUNT(headers); i++) {
        char *value = (char *)current->response + headers[i].offset;
        size_t start = strlen(headers[i].name);
        if (end >= start && strncasecmp(line, headers[i].name, start) == 0 && !(headers[i].lasts && *value)) {
            while (start < end && strchr(" \t", line[start])) {
                start++;
            }
            snprintf(value, headers[i].size, "%.*s", (int)(end - start), line + start);
        }
    }
    return size;
}

static size_t on_body(char *bytes, size_t item_size, size_t count, void *context) {
    exchange *current = context;
    const qn_hub_request *request = current->request;
    size_t size = item_size * count;

    curl_easy_getinfo(current->http->curl, CURLINFO_RESPONSE_CODE, &current->response->status);
    current->declined = !is_success(current->response->status) || !request->receive;
    if (!current->declined) {
        current->failed = !request->receive(request->context, current->response, bytes, size, current->error);
    }
    current->last_heard = app_seconds();
    return current->declined || current->failed ? 0 : size;
}

// libcurl calls this at least once a second, with or without traffic.
static int on_tick(void *context, curl_off_t total, curl_off_t received, curl_off_t to_send, curl_off_t sent) {
    (void)total;
    (void)received;
    (void)to_send;
    (void)sent;
    exchange *current = context;
    current->stalled = app_seconds() - current->last_heard > current->http->stall_seconds;
    return current->stalled;
}

// libcurl reads the proxy variables itself, but not those for certificates.
static void configure(qn_hub_http *http) {
    CURL *curl = http->curl;
    char agent[64];
    snprintf(agent, sizeof agent, "quern/%s", quern_version());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->curl_message);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_SIZE);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}; // the last wins
    for (size_t i = 0; i < APP_COUNT(bundles); i++) {
        if (qn_hub_variable(bundles[i])) {
            curl_easy_setopt(curl, CURLOPT_CAINFO, qn_hub_variable(bundles[i]));
        }
    }
    if (qn_hub_variable("SSL_CERT_DIR")) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, qn_hub_variable("SSL_CERT_DIR"));
    }
}

static bool read_token(qn_hub_http *http, quern_error *error) {
    char token[QN_HUB_TOKEN_SIZE];
    if (!qn_hub_token(token, error)) {
        return false;
    }
    if (!token[0]) {
        return true;
    }

    char header[QN_HUB_TOKEN_SIZE + 32];
    snprintf(header, sizeof header, "Authorization: Bearer %s", token);
    http->authorization = curl_slist_append(NULL, header);
    return http->authorization || qn_hub_fail(error, QUERN_ERROR_MEMORY, "out of memory for a request");
}

qn_hub_http *qn_hub_http_open(const qn_hub_options *options, bool impatient, quern_error *error) {
    qn_hub_http *http = calloc(1, sizeof *http);
    if (!http || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(http);
        qn_hub_error_set(error, QUERN_ERROR_MEMORY, "libcurl cannot start");
        return NULL;
    }

    http->options = options;
    http->impatient = impatient;
    http->stall_seconds = impatient ? IMPATIENT_SECONDS : qn_hub_stall_seconds();
    http->curl = curl_easy_init();
    if (!(http->curl || qn_hub_fail(error, QUERN_ERROR_MEMORY, "libcurl cannot start")) ||
        !qn_hub_endpoint(http->endpoint, error) || !origin_of(http->endpoint, http->origin, error) ||
        !read_token(http, error)) {
        qn_hub_http_close(http);
        return NULL;
    }
    configure(http);
    return http;
}

void qn_hub_http_close(qn_hub_http *http) {
    if (http) {
        curl_easy_cleanup(http->curl);
        curl_slist_free_all(http->authorization);
        curl_global_cleanup();
        free(http);
    }
}

const char *qn_hub_http_endpoint(const qn_hub_http *http) {
    return http->endpoint;
}

bool qn_hub_http_has_token(const qn_hub_http *http) {
    return http->authorization != NULL;
}

static bool explain_failure(const exchange *current, CURLcode code, const char *origin) {
    const qn_hub_http *http = current->http;
    if (current->failed) {
        return false;
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        return qn_hub_fail(current->error, QUERN_ERROR_IO,
                           "cannot trust %s: %s. SSL_CERT_FILE or CURL_CA_BUNDLE names the certificates to trust",
                           origin, http->curl_message);
    }

    current->response->worth_retrying = true;
    if (current->stalled) {
        return qn_hub_fail(current->error, QUERN_ERROR_IO, "%s sent nothing for %.0f s", origin, http->stall_seconds);
    }
    return qn_hub_fail(current->error, QUERN_ERROR_IO, "%s %s: %s",
                       current->response->status ? "lost the connection to" : "cannot reach", origin,
                       http->curl_message[0] ? http->curl_message : curl_easy_strerror(code));
}

// Succeeds if an answer came, whatever its status.
static bool perform(exchange *current, const char *url, const char *origin) {
    qn_hub_http *http = current->http;
    CURL *curl = http->curl;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", current->request->offset);

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, current->request->receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_RANGE, current->request->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, strcasecmp(origin, http->origin) == 0 ? http->authorization : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, current);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, current);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, current);

    forget_last_answer(current->response);
    current->last_heard = app_seconds();
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &current->response->status);

    http->answered = http->answered || current->response->status != 0;
    return code == CURLE_OK || (current->declined && !current->failed) || explain_failure(current, code, origin);
}

static bool check_status(qn_hub_response *response, const char *origin, quern_error *error) {
    long status = response->status;
    response->worth_retrying = status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
    return is_success(status) || qn_hub_fail(error, QUERN_ERROR_IO, "%s answered with HTTP status %ld%s%s", origin,
                                             status, response->error_message[0] ? ": " : "", response->error_message);
}

bool qn_hub_http_send(qn_hub_http *http, const qn_hub_request *request, qn_hub_response *response, quern_error *error) {
    *response = (qn_hub_response){0};
    char url[QN_HUB_URL_SIZE];
    if (!qn_hub_format(url, sizeof url, error, "%s", request->url)) {
        return false;
    }

    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        char origin[ORIGIN_SIZE];
        exchange current = {.http = http, .request = request, .response = response, .error = error};
        if (!origin_of(url, origin, error) || !perform(&current, url, origin)) {
            return false;
        }
        if (!is_redirect(response)) {
            return check_status(response, origin, error);
        }
        if (!request->receive && response->commit[0] && response->linked_etag[0] && response->linked_size[0]) {
            return true; // the server that has the file could add nothing, and may refuse HEAD
        }
        if (!qn_hub_url_join(url, response->location, url, error)) {
            return false;
        }
    }
    return qn_hub_fail(error, QUERN_ERROR_IO, "the server redirects more than %d times", MAX_REDIRECTS);
}

bool qn_hub_http_wait_to_retry(qn_hub_http *http, const qn_hub_response *response, int failures, quern_error *error) {
    long asked = strtol(response->retry_after, NULL, 10);
    if (!response->worth_retrying || http->impatient ||
        failures >= (http->answered ? MAX_TRIES : MAX_TRIES_UNANSWERED)) {
        return false;
    }
    if (asked > MAX_PAUSE_SECONDS) {
        return qn_hub_fail(error, QUERN_ERROR_IO, "%s. It asks for a pause of %ld s, and Quern waits at most %d s",
                           error->message, asked, MAX_PAUSE_SECONDS);
    }

    if (http->answered) {
        qn_hub_notice(http->options, "%s; trying again", error->message);
    }
    qn_hub_sleep(asked > 0 ? (double)asked : 0.125 * (1 << failures));
    return true;
}
