// A link to a DSP. What is sent waits in the mailbox until a reply is wanted, so all of a step is one exchange. A
// thread of the link's makes each exchange, since a call to a DSP that hangs would never return.
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/hexagon/driver.h"

enum {
    SECOND = 1000 * 1000 * 1000,
    PAGE = 4096,
};

typedef struct dsp_link {
    qn_link link;
    qn_dsp_driver *driver;
    pthread_t caller;

    // The caller's while it is busy, and otherwise the host's. So is the mailbox.
    qn_dsp_region *regions;
    size_t region_count;
    size_t region_capacity;
    quern_error failure;

    // The host's.
    qn_bytes replies;
    size_t received; // of them
    bool has_asked;  // for an exchange, and not taken its result
    uint32_t cancelled;

    pthread_mutex_t lock; // guards what follows
    pthread_cond_t changed;
    bool is_busy;
    bool is_over;
} dsp_link;

// ---- The caller -----------------------------------------------------------------------------------------------------

// 0 if there is no room.
static uint32_t grant(dsp_link *d, uint32_t size) {
    qn_dsp_region region = {.size = (uint32_t)qn_round_up(size, PAGE)};
    if (size > INT32_MAX - PAGE ||
        !qn_reserve(&d->regions, &d->region_capacity, d->region_count + 1, sizeof region, NULL) ||
        !d->driver->class->map(d->driver, &region)) {
        return 0;
    }
    d->regions[d->region_count++] = region;
    return region.address;
}

static void take_back(dsp_link *d, uint32_t address) {
    for (size_t i = 0; i < d->region_count; i++) {
        if (d->regions[i].address == address) {
            d->driver->class->unmap(d->driver, &d->regions[i]);
            d->regions[i] = d->regions[--d->region_count];
            return;
        }
    }
}

static bool exchange(dsp_link *d, quern_error *error) {
    qn_dsp_call *call = &d->driver->mailbox->call;
    const qn_dsp_result *result = &d->driver->mailbox->result;
    if (!call->state && !(call->state = grant(d, QN_DSP_STATE_BYTES))) {
        return qn_fail(error, QUERN_ERROR_DEVICE, "it did not start, or could not be given memory");
    }

    uint32_t code = 0;
    if (!d->driver->class->exchange(d->driver, &code, error)) {
        return false;
    }
    if (code == QN_DSP_OTHER_VERSION) {
        return qn_fail(error, QUERN_ERROR_DEVICE,
                       "libquern_skel.so is from another version of Quern. Install this one's");
    }
    if (code != 0) {
        return qn_fail(error, QUERN_ERROR_DEVICE, "a call to it failed with error 0x%x, as happens if it crashes",
                       code);
    }
    if (result->taken > call->size || result->size > sizeof result->bytes) {
        return qn_fail(error, QUERN_ERROR_DEVICE, "it gave a result that fits no call");
    }

    take_back(d, result->released);
    call->granted = result->wanted > 0 ? grant(d, result->wanted) : 0;
    return true;
}

// This calls the DSP too.
static void close_driver(dsp_link *d) {
    while (d->region_count > 0) {
        take_back(d, d->regions[0].address);
    }
    d->driver->class->close(d->driver);
}

static void *make_exchanges(void *context) {
    dsp_link *d = context;
    pthread_mutex_lock(&d->lock);
    while (!d->is_over) {
        if (!d->is_busy) {
            pthread_cond_wait(&d->changed, &d->lock);
            continue;
        }
        pthread_mutex_unlock(&d->lock);
        exchange(d, &d->failure);
        pthread_mutex_lock(&d->lock);
        d->is_busy = false;
        pthread_cond_broadcast(&d->changed);
    }
    pthread_mutex_unlock(&d->lock);

    close_driver(d);
    pthread_mutex_lock(&d->lock);
    d->is_busy = false;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return NULL;
}

// ---- The host -------------------------------------------------------------------------------------------------------

// Returns whether the caller is idle by the deadline, which is of qn_os_time.
static bool await_caller(dsp_link *d, uint64_t deadline) {
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    pthread_mutex_lock(&d->lock);
    while (d->is_busy && pthread_cond_timedwait(&d->changed, &d->lock, &until) == 0) {
    }
    bool is_idle = !d->is_busy;
    pthread_mutex_unlock(&d->lock);
    return is_idle;
}

// Has it make an exchange, or close the driver and end.
static void tell_caller(dsp_link *d, bool is_over) {
    pthread_mutex_lock(&d->lock);
    d->is_busy = true;
    d->is_over = is_over;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
}

// Makes one exchange, or goes on waiting for it. Returns 1, 0 once the deadline has passed, or QN_LINK_CLOSED.
static int64_t advance(dsp_link *d, uint64_t deadline) {
    qn_dsp_call *call = &d->driver->mailbox->call;
    const qn_dsp_result *result = &d->driver->mailbox->result;
    if (!d->has_asked && d->failure.status == QUERN_OK) {
        call->cancelled = d->cancelled;
        d->has_asked = true;
        tell_caller(d, false);
    }
    if (qn_os_time() > deadline || !await_caller(d, deadline)) {
        return 0;
    }

    d->has_asked = false;
    if (d->failure.status != QUERN_OK || !qn_bytes_append(&d->replies, result->bytes, result->size, &d->failure)) {
        return QN_LINK_CLOSED;
    }
    call->size -= result->taken;
    memmove(call->bytes, call->bytes + result->taken, call->size);
    return 1;
}

static int64_t dsp_send(qn_link *link, const void *data, uint64_t size) {
    dsp_link *d = (dsp_link *)link;
    qn_dsp_call *call = &d->driver->mailbox->call;
    uint64_t deadline = qn_os_time() + QN_LINK_PATIENCE;
    while (d->has_asked || call->size == sizeof call->bytes) {
        int64_t outcome = advance(d, deadline);
        if (outcome <= 0) {
            return outcome;
        }
    }
    size = qn_min(size, sizeof call->bytes - call->size);
    memcpy(call->bytes + call->size, data, size);
    call->size += (uint32_t)size;
    return (int64_t)size;
}

static int64_t dsp_receive(qn_link *link, void *data, uint64_t size) {
    dsp_link *d = (dsp_link *)link;
    uint64_t deadline = qn_os_time() + QN_LINK_PATIENCE;
    while (d->received == d->replies.size) {
        d->received = d->replies.size = 0;
        int64_t outcome = advance(d, deadline);
        if (outcome <= 0) {
            return outcome;
        }
    }
    size = qn_min(size, d->replies.size - d->received);
    memcpy(data, d->replies.data + d->received, size);
    d->received += size;
    return (int64_t)size;
}

static void dsp_cancel(qn_link *link, uint32_t number) {
    ((dsp_link *)link)->cancelled = number;
}

static void dsp_describe_end(qn_link *link, char *text, size_t size) {
    qn_print(text, size, "%s", ((dsp_link *)link)->failure.message);
}

static void destroy(dsp_link *d) {
    pthread_cond_destroy(&d->changed);
    pthread_mutex_destroy(&d->lock);
    qn_bytes_release(&d->replies);
    qn_free(d->regions);
    qn_free(d);
}

static void dsp_close(qn_link *link, bool is_lost) {
    dsp_link *d = (dsp_link *)link;
    if (is_lost) {
        d->driver->class->stop(d->driver);
    }
    bool is_idle = await_caller(d, qn_os_time() + 2ULL * SECOND);
    tell_caller(d, true);
    if (is_idle && await_caller(d, qn_os_time() + 10ULL * SECOND)) {
        pthread_join(d->caller, NULL);
        destroy(d);
    } else {
        pthread_detach(d->caller); // even the driver is stuck, and may yet write to all of this
    }
}

static const qn_link_class dsp_class = {dsp_send, dsp_receive, dsp_cancel, NULL, dsp_describe_end, dsp_close};

qn_link *qn_dsp_link_create(qn_dsp_driver *driver, quern_error *error) {
    dsp_link *d = qn_alloc(1, sizeof *d, error);
    if (!d) {
        driver->class->close(driver);
        return NULL;
    }
    *d = (dsp_link){{.class = &dsp_class}, driver, .lock = PTHREAD_MUTEX_INITIALIZER};
    driver->mailbox->call.version = QN_DSP_VERSION;

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&d->changed, &attributes);
    pthread_condattr_destroy(&attributes);

    // Replies then need no memory between two tokens.
    if (qn_bytes_reserve(&d->replies, QN_DSP_MAILBOX_BYTES, error) &&
        (pthread_create(&d->caller, NULL, make_exchanges, d) == 0 ||
         qn_fail(error, QUERN_ERROR_MEMORY, "cannot start a thread"))) {
        return &d->link;
    }
    close_driver(d);
    destroy(d);
    return NULL;
}
