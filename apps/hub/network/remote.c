// The hub's two requests: /api/models/REPO/tree/REVISION for a listing, and /REPO/resolve/REVISION/FILE for a file.
#include "hub/network/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "json/tree.h"

enum {
    MAX_PAGES = 1000,
    MAX_PAGE_BYTES = 32 << 20,
    MAX_SIZE_DIGITS = 14,
    ENCODED_SIZE = 3 * QN_HUB_FILE_SIZE,
};

static void percent_encode(const char *text, const char *also_plain, char encoded[ENCODED_SIZE]) {
    for (; *text; text++) {
        if (strchr(QN_HUB_ALPHANUMERIC "-._~", *text) || strchr(also_plain, *text)) {
            *encoded++ = *text;
        } else {
            encoded += snprintf(encoded, sizeof "%00", "%%%02X", (unsigned char)*text);
        }
    }
    *encoded = '\0';
}

bool qn_hub_remote_file_url(const qn_hub_remote *remote, const char *file, char url[QN_HUB_URL_SIZE],
                            quern_error *error) {
    char revision[ENCODED_SIZE];
    char path[ENCODED_SIZE];
    percent_encode(remote->name->revision, "", revision);
    percent_encode(file, "/", path);
    return qn_hub_format(url, QN_HUB_URL_SIZE, error, "%s/%s/resolve/%s/%s", qn_hub_http_endpoint(remote->http),
                         remote->name->repo, revision, path);
}

bool qn_hub_remote_explain(const qn_hub_remote *remote, const qn_hub_response *response, quern_error *error) {
    bool has_token = qn_hub_http_has_token(remote->http);
    if (strcmp(response->error_code, "GatedRepo") == 0) {
        qn_hub_error_set(error, QUERN_ERROR_IO, "the repo is gated. Accept its terms at https://huggingface.co/%s%s",
                         remote->name->repo,
                         has_token ? " with the account that your token belongs to"
                                   : ", then set HF_TOKEN to a token from https://huggingface.co/settings/tokens");
    } else if (strcmp(response->error_code, "RevisionNotFound") == 0) {
        qn_hub_error_set(error, QUERN_ERROR_IO, "the repo has no branch, tag or commit \"%s\"", remote->name->revision);
    } else if (response->status == 401 && has_token && strcmp(response->error_code, "RepoNotFound") != 0) {
        qn_hub_error_set(error, QUERN_ERROR_IO,
                         "the hub does not accept your token. Renew or remove HF_TOKEN, or the token file");
    } else if (response->status == 401 || strcmp(response->error_code, "RepoNotFound") == 0) {
        qn_hub_error_set(error, QUERN_ERROR_IO, "not found on the hub. Check the spelling; if the repo is private, %s",
                         has_token ? "your token gives no access to it" : "set HF_TOKEN");
    } else {
        return false;
    }
    return true;
}

typedef struct page {
    char *text;
    size_t size;
} page;

static bool receive_page(void *context, const qn_hub_response *response, const char *bytes, size_t size,
                         quern_error *error) {
    (void)response;
    page *body = context;
    if (body->size + size > MAX_PAGE_BYTES) {
        return qn_hub_fail(error, QUERN_ERROR_LIMIT, "a page of the listing is larger than %d MiB",
                           MAX_PAGE_BYTES >> 20);
    }

    char *text = realloc(body->text, body->size + size + 1);
    if (!text) {
        return qn_hub_fail(error, QUERN_ERROR_MEMORY, "out of memory for the listing");
    }
    memcpy(text + body->size, bytes, size);
    body->text = text;
    body->size += size;
    text[body->size] = '\0';
    return true;
}

// Tries again where that may help. With no `body`, asks for the headers alone.
static bool ask(qn_hub_remote *remote, const char *url, page *body, qn_hub_response *response, quern_error *error) {
    const qn_hub_request request = {.url = url, .receive = body ? receive_page : NULL, .context = body};
    for (int failures = 1; !qn_hub_http_send(remote->http, &request, response, error); failures++) {
        if (!qn_hub_http_wait_to_retry(remote->http, response, failures, error)) {
            return false;
        }
        if (body) {
            free(body->text);
            *body = (page){0};
        }
    }
    return true;
}

static const char *text_member(json_object *object, const char *key) {
    json_object *value = json_object_object_get(object, key);
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : "";
}

// A name that could lead out of the cache is left out, and so is never asked for. A gated repo hides its checksums.
static bool add_entry(qn_hub_files *listing, json_object *entry, quern_error *error) {
    const char *name = text_member(entry, "path");
    if (strcmp(text_member(entry, "type"), "directory") == 0 || !qn_hub_is_safe_name(name)) {
        return true;
    }
    qn_hub_file *file = qn_hub_files_add(listing, name, error);
    if (!file) {
        return false;
    }

    const char *checksum = text_member(json_object_object_get(entry, "lfs"), "oid");
    if (qn_hub_is_hex(checksum, QN_HUB_SHA256_LENGTH)) {
        memcpy(file->blob, checksum, strlen(checksum) + 1);
    }
    return true;
}

// Replaces `url` with that of the next page, or with "". The header reads: <URL>; rel="next", <URL>; rel="last"
static bool follow_link(char *header, char url[QN_HUB_URL_SIZE], quern_error *error) {
    char *rest = NULL;
    for (char *link = strtok_r(header, "<", &rest); link; link = strtok_r(NULL, "<", &rest)) {
        char *end = strchr(link, '>');
        if (end && (strstr(end, "rel=\"next\"") || strstr(end, "rel=next"))) {
            *end = '\0';
            return qn_hub_url_join(url, link, url, error);
        }
    }
    url[0] = '\0';
    return true;
}

static bool read_page(qn_hub_remote *remote, const char *url, qn_hub_response *response, quern_error *error) {
    page body = {0};
    bool succeeded = ask(remote, url, &body, response, error);
    json_object *entries = NULL;
    quern_error cause;
    if (succeeded && !qn_tree_parse(body.text, body.size, NULL, &entries, &cause) &&
        cause.status == QUERN_ERROR_MEMORY) {
        succeeded = qn_hub_fail(error, QUERN_ERROR_MEMORY, "out of memory for the listing");
    }
    if (succeeded && !json_object_is_type(entries, json_type_array)) {
        succeeded = qn_hub_fail(error, QUERN_ERROR_FORMAT, "the server's listing of the repo is not a JSON array");
    }

    for (size_t i = 0; succeeded && i < json_object_array_length(entries); i++) {
        succeeded = add_entry(&remote->listing, json_object_array_get_idx(entries, i), error);
    }
    json_object_put(entries);
    free(body.text);
    return succeeded;
}

// A mirror without listings answers with any error status, or with a web page. The hub's own refusals carry a code.
static bool serves_no_listing(const qn_hub_response *response, const quern_error *error) {
    bool is_refusal = error->status == QUERN_ERROR_IO && response->status >= 400 && response->status != 429;
    return error->status == QUERN_ERROR_FORMAT || is_refusal;
}

bool qn_hub_remote_list(qn_hub_remote *remote, quern_error *error) {
    char revision[ENCODED_SIZE];
    char url[QN_HUB_URL_SIZE];
    percent_encode(remote->name->revision, "", revision);
    if (!qn_hub_format(url, sizeof url, error, "%s/api/models/%s/tree/%s?recursive=true&expand=false",
                       qn_hub_http_endpoint(remote->http), remote->name->repo, revision)) {
        return false;
    }

    for (int pages = 0; url[0]; pages++) {
        qn_hub_response response;
        if (pages == MAX_PAGES) {
            return qn_hub_fail(error, QUERN_ERROR_LIMIT, "the listing of the repo has more than %d pages", MAX_PAGES);
        }
        if (!read_page(remote, url, &response, error)) {
            bool is_explained = response.error_code[0] && qn_hub_remote_explain(remote, &response, error);
            return pages == 0 && !is_explained && serves_no_listing(&response, error);
        }
        if (!follow_link(response.link, url, error)) {
            return false;
        }
    }
    qn_hub_files_sort(&remote->listing);
    remote->has_listing = true;
    return true;
}

// An ETag names a file in blobs/, so it may be nothing but a word.
static bool read_etag(const char *etag, char blob[QN_HUB_ID_SIZE], quern_error *error) {
    const char *word = etag + (qn_hub_starts_with(etag, "W/") ? 2 : 0);
    word += *word == '"';
    size_t length = strspn(word, QN_HUB_ALPHANUMERIC "-_");
    if (length == 0 || length >= QN_HUB_ID_SIZE || (word[length] && strcmp(word + length, "\"") != 0)) {
        return qn_hub_fail(error, QUERN_ERROR_FORMAT, "the server gives no usable checksum (ETag: %.100s)", etag);
    }
    memcpy(blob, word, length);
    blob[length] = '\0';
    return true;
}

static bool read_commit(qn_hub_remote *remote, const char *commit, quern_error *error) {
    if (!qn_hub_is_hex(commit, QN_HUB_COMMIT_LENGTH)) {
        return qn_hub_fail(error, QUERN_ERROR_FORMAT,
                           "the answer has no valid X-Repo-Commit, so it is not from a Hugging Face hub. "
                           "Check HF_ENDPOINT, and any proxy or login page in between");
    }
    if (remote->commit[0] && strcmp(remote->commit, commit) != 0) {
        return qn_hub_fail(error, QUERN_ERROR_IO, "the repo has just changed on the hub: run the command again");
    }
    memcpy(remote->commit, commit, QN_HUB_COMMIT_LENGTH + 1);
    return true;
}

static bool read_description(qn_hub_remote *remote, const qn_hub_response *response, qn_hub_file *file,
                             quern_error *error) {
    if (!read_commit(remote, response->commit, error)) {
        return false;
    }

    const char *size = response->linked_size[0] ? response->linked_size : response->length;
    size_t digits = strspn(size, QN_HUB_DIGITS);
    if (digits == 0 || digits > MAX_SIZE_DIGITS || size[digits]) {
        return qn_hub_fail(error, QUERN_ERROR_FORMAT, "the server gives no usable size (\"%s\")", size);
    }
    file->size = strtoll(size, NULL, 10);

    // A plain ETag may be a storage server's own, so the listing comes before it.
    const qn_hub_file *listed = qn_hub_files_find(&remote->listing, file->name);
    if (!response->linked_etag[0] && listed && listed->blob[0]) {
        memcpy(file->blob, listed->blob, sizeof file->blob);
        return true;
    }
    return read_etag(response->linked_etag[0] ? response->linked_etag : response->etag, file->blob, error);
}

bool qn_hub_remote_describe(qn_hub_remote *remote, qn_hub_file *file, quern_error *error) {
    file->size = -1;
    if (remote->has_listing && !qn_hub_files_find(&remote->listing, file->name)) {
        return true;
    }

    char url[QN_HUB_URL_SIZE];
    qn_hub_response response;
    if (!qn_hub_remote_file_url(remote, file->name, url, error)) {
        return false;
    }
    if (!ask(remote, url, NULL, &response, error)) {
        return !qn_hub_remote_explain(remote, &response, error) && response.status == 404 &&
               (!remote->has_listing ||
                qn_hub_fail(error, QUERN_ERROR_IO, "the server lists %s, but does not serve it", file->name));
    }
    if (!read_description(remote, &response, file, error)) {
        qn_hub_error_prefix(error, file->name);
        return false;
    }
    return true;
}
