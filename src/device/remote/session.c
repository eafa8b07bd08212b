// The host's half of a conversation.
#include "device/remote/session.h"

#include "base/os.h"
#include "device/device.h"

static bool report(const qn_session *s, quern_error *error) {
    return qn_fail_with(error, &s->failure);
}

static bool lose(qn_session *s, const char *cause) {
    if (!s->is_lost) {
        qn_error_set(&s->failure, QUERN_ERROR_DEVICE, "%s is lost: %s", s->name, cause);
    }
    s->is_lost = true;
    return false;
}

// No wait for a link or for a pulse takes a second, unless this process was itself stopped. That is not held against
// the far side.
static uint64_t waited_since(uint64_t start) {
    uint64_t waited = qn_os_time() - start;
    return waited < 1000000000 ? waited : 1000000000;
}

// Takes the result of a send or a receive that began at `start`.
static bool is_alive(qn_session *s, int64_t moved, uint64_t start, uint64_t *silence) {
    char cause[128] = "it closed the link";
    *silence = moved == 0 ? *silence + waited_since(start) : 0;
    if (moved != QN_LINK_CLOSED && *silence < s->silence) {
        return true;
    }

    if (moved == 0) {
        qn_print(cause, sizeof cause, "it gave no sign of life for %g seconds", (double)s->silence / 1e9);
    } else if (s->link->class->describe_end) {
        s->link->class->describe_end(s->link, cause, sizeof cause);
    }
    return lose(s, cause);
}

static bool send_all(qn_session *s, const void *data, uint64_t size) {
    for (uint64_t done = 0, silence = 0; done < size;) {
        uint64_t start = qn_os_time();
        int64_t moved = s->link->class->send(s->link, (const char *)data + done, size - done);
        if (!is_alive(s, moved, start, &silence)) {
            return false;
        }
        done += (uint64_t)moved;
    }
    return true;
}

// `cancel` is that of the oldest request.
static bool receive_all(qn_session *s, void *data, uint64_t size, const atomic_bool *cancel) {
    for (uint64_t done = 0, silence = 0; done < size;) {
        if (cancel && atomic_load(cancel)) {
            s->link->class->cancel(s->link, (uint32_t)(s->answered + 1));
            cancel = NULL;
        }
        uint64_t start = qn_os_time();
        int64_t moved = s->link->class->receive(s->link, (char *)data + done, size - done);
        if (!is_alive(s, moved, start, &silence)) {
            return false;
        }
        done += (uint64_t)moved;
    }
    return true;
}

bool qn_session_start(qn_session *s, quern_error *error) {
    qn_wire_greeting ours = {QN_WIRE_MAGIC, QN_WIRE_VERSION};
    qn_wire_greeting theirs;
    s->answered = s->link->requests;
    if (!send_all(s, &ours, sizeof ours) || !receive_all(s, &theirs, sizeof theirs, NULL)) {
        return report(s, error);
    }

    s->is_lost = theirs.magic != ours.magic || theirs.version != ours.version;
    if (theirs.magic != ours.magic) {
        return qn_fail(error, QUERN_ERROR_DEVICE, "%s does not speak Quern's protocol", s->name);
    }
    return !s->is_lost ||
           qn_fail(error, QUERN_ERROR_DEVICE,
                   "%s speaks version %u of the protocol, and this Quern speaks version %d. Install the same Quern on "
                   "both sides",
                   s->name, theirs.version, QN_WIRE_VERSION);
}

// Takes the oldest request's reply. Fills `refusal` if that is a failure, and returns false if the far side is lost.
static bool take_reply(qn_session *s, uint64_t timeout, quern_error *refusal) {
    const qn_call *call = &s->unanswered[(s->answered + 1) % QN_MOST_UNANSWERED];
    s->counts.round_trips += s->has_submitted && s->has_sent;
    s->has_sent = false;

    qn_wire_reply reply = {.status = QN_WIRE_PULSE};
    for (uint64_t waited = 0; reply.status == QN_WIRE_PULSE;) {
        if (waited > timeout) {
            return lose(s, "it is alive, but has not finished its work in the time allowed");
        }
        uint64_t start = qn_os_time();
        if (!receive_all(s, &reply, sizeof reply, call->cancel)) {
            return false;
        }
        waited += waited_since(start);
    }

    char text[QN_WIRE_MESSAGE_SIZE + 1] = "";
    bool is_ok = reply.status == QUERN_OK;
    if (reply.number != (uint32_t)(s->answered + 1) ||
        (is_ok ? reply.size != call->reply_size : reply.size > QN_WIRE_MESSAGE_SIZE)) {
        return lose(s, "it sent a reply that fits no request");
    }
    if (!receive_all(s, is_ok ? call->reply : text, reply.size, NULL)) {
        return false;
    }
    if (!is_ok && refusal->status == QUERN_OK) {
        bool is_known = reply.status == QUERN_ERROR_MEMORY || reply.status == QUERN_ERROR_ARGUMENT ||
                        reply.status == QUERN_ERROR_UNSUPPORTED || reply.status == QUERN_ERROR_IO;
        qn_error_set(refusal, is_known ? reply.status : QUERN_ERROR_DEVICE, "%s: %s", s->name, text);
    }

    s->computing += reply.computing;
    s->counts.computing += reply.computing;
    if (++s->answered == s->link->requests) {
        uint64_t elapsed = qn_os_time() - s->busy_since;
        *s->transport_time += elapsed > s->computing ? elapsed - s->computing : 0;
    }
    return true;
}

// After a failure it takes all the replies, so that none is later written to memory that has been freed.
bool qn_session_wait(qn_session *s, uint64_t number, uint64_t timeout, quern_error *error) {
    while (!s->is_lost && s->answered < (s->failure.status == QUERN_OK ? number : s->link->requests)) {
        take_reply(s, timeout, &s->failure);
    }
    return s->failure.status == QUERN_OK || report(s, error);
}

// The far side does not read while it computes or sends. So only a read, which is short enough for any link to hold,
// may follow a request that is slow or has a long reply.
static bool must_wait(const qn_session *s, qn_wire_kind kind) {
    for (uint64_t number = s->answered + 1; number <= s->link->requests && kind != QN_WIRE_READ; number++) {
        qn_wire_kind earlier = s->unanswered[number % QN_MOST_UNANSWERED].kind;
        if (earlier == QN_WIRE_SUBMIT || earlier == QN_WIRE_READ) {
            return true;
        }
    }
    return s->link->requests - s->answered == QN_MOST_UNANSWERED;
}

static bool send_request(qn_session *s, const qn_call *call) {
    if (s->answered == s->link->requests) {
        s->busy_since = qn_os_time();
        s->computing = 0;
    }
    s->has_sent = true;
    s->has_submitted |= call->kind == QN_WIRE_SUBMIT;

    uint64_t number = ++s->link->requests;
    s->unanswered[number % QN_MOST_UNANSWERED] = *call;
    qn_wire_request request = {call->kind, (uint32_t)number, call->head_size + call->tail_size};
    return send_all(s, &request, sizeof request) && send_all(s, call->head, call->head_size) &&
           send_all(s, call->tail, call->tail_size);
}

bool qn_session_queue(qn_session *s, const qn_call *call, quern_error *error) {
    return qn_session_wait(s, must_wait(s, call->kind) ? s->link->requests : 0, QN_LOST_AFTER, error) &&
           (send_request(s, call) || report(s, error));
}

bool qn_session_call(qn_session *s, const qn_call *call, quern_error *error) {
    quern_error refusal = {0};
    if (!qn_session_wait(s, s->link->requests, QN_LOST_AFTER, error)) {
        return false;
    }
    if (!send_request(s, call) || !take_reply(s, QN_LOST_AFTER, &refusal)) {
        return report(s, error);
    }
    return refusal.status == QUERN_OK || qn_fail_with(error, &refusal);
}

void qn_session_end(qn_session *s) {
    qn_session_wait(s, s->link->requests, QN_LOST_AFTER, NULL);
    if (!s->is_lost && send_request(s, &(qn_call){.kind = QN_WIRE_CLOSE})) {
        take_reply(s, QN_LOST_AFTER, &(quern_error){0});
    }
    s->link->class->close(s->link, s->is_lost);
}
