// libsndfile's virtual files.
#include "audio/decoding/view.h"

#include <pthread.h>
#include <stdio.h>

static sf_count_t get_length(void *context) {
    return ((qn_view *)context)->length;
}

static sf_count_t get_position(void *context) {
    return ((qn_view *)context)->position;
}

static sf_count_t set_position(sf_count_t offset, int whence, void *context) {
    qn_view *view = context;
    int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? view->position : view->length;
    if (offset < -origin || offset > INT64_MAX - origin) {
        return -1;
    }
    view->position = origin + offset;
    return view->position;
}

static sf_count_t get_bytes(void *bytes, sf_count_t size, void *context) {
    qn_view *view = context;
    size_t count = 0;
    size = size < view->length - view->position ? size : view->length - view->position;
    if (size <= 0 || view->failure.status != QUERN_OK ||
        !view->fetch(view, bytes, (size_t)size, &count, &view->failure)) {
        return 0;
    }
    view->position += (int64_t)count;
    return (sf_count_t)count;
}

SNDFILE *qn_view_open(qn_view *view, SF_INFO *info) {
    static SF_VIRTUAL_IO functions = {
        .get_filelen = get_length, .seek = set_position, .read = get_bytes, .tell = get_position};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // opening writes to libsndfile's global variables

    view->position = 0;
    pthread_mutex_lock(&lock);
    SNDFILE *file = sf_open_virtual(&functions, SFM_READ, info, view);
    pthread_mutex_unlock(&lock);
    return file;
}

bool qn_view_has_failed(const qn_view *view, quern_error *error) {
    if (view->failure.status != QUERN_OK) {
        *error = view->failure;
    }
    return view->failure.status != QUERN_OK;
}
