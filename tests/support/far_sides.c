// Far sides on threads, and the taps on their links.
#include "support/far_sides.h"

#include <string.h>

#include "device/remote/remote.h"
#include "device/remote/server.h"
#include "device/remote/wire.h"

tap taps[FAR_SIDES];
uint32_t asked_at_once[FAR_SIDES + 1];
atomic_bool has_pulsed;

static int64_t tap_send(qn_link *link, const void *data, uint64_t size) {
    tap *t = (tap *)link;
    if (!t->is_asked) {
        t->is_asked = true;
        asked_at_once[taps[0].is_asked + taps[1].is_asked + taps[2].is_asked]++;
    }
    int64_t moved = t->host->class->send(t->host, data, size);
    t->bytes_sent += (uint64_t)moved;
    return moved;
}

static int64_t tap_receive(qn_link *link, void *data, uint64_t size) {
    tap *t = (tap *)link;
    t->is_asked = false;
    int64_t moved = t->is_cut ? QN_LINK_CLOSED : t->host->class->receive(t->host, data, size);
    if (moved == sizeof(qn_wire_reply) && memcmp(data, &(uint32_t){QN_WIRE_PULSE}, sizeof(uint32_t)) == 0) {
        atomic_store(&has_pulsed, true);
    }
    return moved;
}

static void tap_cancel(qn_link *link, uint32_t number) {
    ((tap *)link)->host->class->cancel(((tap *)link)->host, number);
}

static void tap_close(qn_link *link, bool is_lost) {
    tap *t = (tap *)link;
    t->host->class->close(t->host, is_lost);
    pthread_join(t->thread, NULL);
    t->far->class->close(t->far, false);
}

static const qn_link_class tap_class = {tap_send, tap_receive, tap_cancel, .close = tap_close};

qn_link *make_ends(qn_link **far) {
    quern_error error;
    qn_link_descriptors descriptors;
    qn_link *host = qn_shared_link_create(&descriptors, &error);
    assert_succeeded(host, &error);
    *far = qn_shared_link_attach(descriptors, &error);
    assert_succeeded(*far, &error);
    return host;
}

static void *serve(void *link) {
    qn_serve(link, &(qn_server_options){"cpu", 1}, NULL);
    return NULL;
}

static qn_device *open_named(const char *name, const qn_device_options *options, quern_error *cause) {
    if (strncmp(name, "far", 3) != 0) {
        return qn_device_open(name, options, cause);
    }
    tap *t = &taps[name[3] - '0'];
    *t = (tap){.link.class = &tap_class};
    t->host = make_ends(&t->far);
    assert_int_equal(pthread_create(&t->thread, NULL, serve, t->far), 0);
    return qn_remote_open(&t->link, name, QN_REMOTE_SILENCE, options, cause);
}

const qn_device_source far_side_source = {qn_device_automatic_name, open_named};
