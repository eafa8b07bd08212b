// The DSP's half of a conversation, and its entry point.
#include "device/hexagon/dsp/server.h"

#include <string.h>

#include "device/hexagon/dsp/vector.h"
#include "device/hexagon/mailbox.h"

enum {
    OVERREAD_BYTES = 256,
    LEAST_TAIL = 64 << 10,
    BAD_ARGUMENTS = 14, // as FastRPC numbers that
};

_Static_assert(sizeof(qn_dsp_server) <= QN_DSP_STATE_BYTES, "the host makes room for it");

static void expect(qn_dsp_server *s, void *to, uint64_t size, qn_dsp_sequel *next) {
    s->sink = to;
    s->awaited = size;
    s->next = next;
}

static void take_header(qn_dsp_server *s) {
    s->unread = s->request.size;
    s->replay.computing = 0;
    qn_dsp_begin_request(s);
}

static void expect_request(qn_dsp_server *s) {
    expect(s, &s->request, sizeof s->request, take_header);
}

// A host of another version says so, and sends nothing more.
static void greet(qn_dsp_server *s) {
    static const qn_wire_greeting ours = {QN_WIRE_MAGIC, QN_WIRE_VERSION};
    s->unsent[0] = (qn_dsp_span){(const uint8_t *)&ours, sizeof ours};
    s->next = expect_request;
}

void qn_dsp_read(qn_dsp_server *s, void *to, uint64_t size, qn_dsp_sequel *next) {
    s->unread -= size;
    expect(s, to, size, next);
}

void qn_dsp_want(qn_dsp_server *s, uint64_t size, qn_dsp_sequel *next) {
    s->wanted = size < INT32_MAX - OVERREAD_BYTES ? (uint32_t)size + OVERREAD_BYTES : 0;
    s->granted = NULL;
    s->next = next;
}

static void take_new_tail(qn_dsp_server *s) {
    s->tail = s->granted;
    if (s->tail) {
        qn_dsp_read(s, s->tail, s->tail_size, s->after_tail);
    } else {
        s->tail_capacity = 0;
        qn_dsp_refuse(s, QUERN_ERROR_MEMORY, "a request", "the DSP has no memory left for it");
    }
}

void qn_dsp_read_tail(qn_dsp_server *s, uint64_t size, qn_dsp_sequel *next) {
    s->tail_size = size < INT32_MAX ? (uint32_t)size : INT32_MAX;
    if (s->tail && size <= s->tail_capacity) {
        qn_dsp_read(s, s->tail, size, next);
        return;
    }
    s->released = s->tail;
    s->tail_capacity = most(s->tail_size + s->tail_size / 2, LEAST_TAIL);
    s->after_tail = next;
    qn_dsp_want(s, s->tail_capacity, take_new_tail);
}

void qn_dsp_pause(qn_dsp_server *s, qn_dsp_sequel *next) {
    static const qn_wire_reply pulse = {.status = QN_WIRE_PULSE};
    s->unsent[0] = (qn_dsp_span){(const uint8_t *)&pulse, sizeof pulse};
    s->is_pausing = true;
    s->next = next;
}

static void send_reply(qn_dsp_server *s, quern_status status, const void *body, uint32_t size) {
    s->reply = (qn_wire_reply){status, s->request.number, size, s->replay.computing};
    s->unsent[0] = (qn_dsp_span){(const uint8_t *)&s->reply, sizeof s->reply};
    s->unsent[1] = (qn_dsp_span){body, size};
    qn_dsp_read(s, NULL, s->unread, expect_request);
}

void qn_dsp_answer(qn_dsp_server *s, const void *body, uint32_t size) {
    send_reply(s, QUERN_OK, body, size);
}

void qn_dsp_refuse(qn_dsp_server *s, quern_status status, const char *what, const char *fault) {
    const char *const parts[] = {"it refused ", what, ": ", fault};
    uint32_t length = 0;
    for (uint32_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        for (const char *letter = parts[i]; *letter && length < sizeof s->answer.text; letter++) {
            s->answer.text[length++] = *letter;
        }
    }
    send_reply(s, status, s->answer.text, length);
}

// ---- An exchange ----------------------------------------------------------------------------------------------------

// Each returns whether all has been moved.

static bool send(qn_dsp_span *span, qn_dsp_result *result) {
    uint32_t size = least(span->size, sizeof result->bytes - result->size);
    if (size > 0) {
        memcpy(result->bytes + result->size, span->bytes, size);
        *span = (qn_dsp_span){span->bytes + size, span->size - size};
        result->size += size;
    }
    return span->size == 0;
}

static bool receive(qn_dsp_server *s, const qn_dsp_call *call, qn_dsp_result *result) {
    uint32_t size = call->size - result->taken;
    size = s->awaited < size ? (uint32_t)s->awaited : size;
    if (s->sink) {
        memcpy(s->sink, call->bytes + result->taken, size);
        s->sink += size;
    }
    s->awaited -= size;
    result->taken += size;
    return s->awaited == 0;
}

// NOLINTBEGIN(performance-no-int-to-ptr): the host names the DSP's memory by its addresses
static void exchange(const qn_dsp_call *call, qn_dsp_result *result) {
    qn_dsp_server *s = (qn_dsp_server *)call->state;
    if (!s->next) {
        expect(s, &s->head.greeting, sizeof s->head.greeting, greet);
    }
    if (s->wanted > 0) {
        s->granted = (uint8_t *)call->granted;
    }
    s->wanted = 0;
    s->released = NULL;
    s->is_pausing = false;
    s->cancelled = call->cancelled;

    result->taken = 0;
    result->size = 0;
    while (send(&s->unsent[0], result) && send(&s->unsent[1], result) && receive(s, call, result) && s->wanted == 0 &&
           !s->released && !s->is_pausing) {
        s->next(s);
    }
    result->wanted = s->wanted;
    result->released = (uintptr_t)s->released;
}
// NOLINTEND(performance-no-int-to-ptr)

static int attach_or_detach(uint32_t scalars, const qn_rpc_argument *arguments) {
    bool attaches = scalars == QN_RPC_SCALARS(QN_DSP_ATTACH, 1, 1);
    if ((!attaches && scalars != QN_RPC_SCALARS(QN_DSP_DETACH, 1, 1)) || arguments[0].buffer.size < sizeof(int32_t) ||
        arguments[1].buffer.size < sizeof(uint32_t)) {
        return BAD_ARGUMENTS;
    }

    int32_t descriptor = *(const int32_t *)arguments[0].buffer.address;
    if (!attaches) {
        qn_dsp_detach(descriptor);
    }
    *(uint32_t *)arguments[1].buffer.address = attaches ? qn_dsp_attach(descriptor) : 0;
    return 0;
}

// All state is in the host's regions, so a handle stands for nothing, and sessions may share a process.
int quern_skel_handle_invoke(uint64_t handle, uint32_t scalars, qn_rpc_argument *arguments) {
    (void)handle;
    uint32_t method = scalars >> 24 & 31;
    if (method == 0) {
        arguments[(scalars >> 16 & 255) + (scalars >> 8 & 255)].handle = 1; // after the buffers
    }
    if (method != QN_DSP_EXCHANGE) {
        return method < QN_DSP_EXCHANGE ? 0 : attach_or_detach(scalars, arguments);
    }

    const size_t header = offsetof(qn_dsp_call, bytes);
    if (scalars != QN_RPC_SCALARS(QN_DSP_EXCHANGE, 1, 1) || arguments[0].buffer.size < header) {
        return BAD_ARGUMENTS;
    }
    const qn_dsp_call *call = arguments[0].buffer.address;
    if (call->version != QN_DSP_VERSION) {
        return QN_DSP_OTHER_VERSION;
    }
    if (!call->state || call->size > arguments[0].buffer.size - header ||
        arguments[1].buffer.size < sizeof(qn_dsp_result)) {
        return BAD_ARGUMENTS;
    }
    exchange(call, arguments[1].buffer.address);
    return 0;
}
