// The host's half of a conversation: requests, their replies, and noticing that the far side is lost.
#ifndef QN_DEVICE_REMOTE_SESSION_H
#define QN_DEVICE_REMOTE_SESSION_H

#include <stdatomic.h>

#include "device/remote/remote.h"
#include "device/remote/wire.h"

enum {
    QN_MOST_UNANSWERED = 32
};

// A request's body is a head and then a tail, and either may be empty.
typedef struct qn_call {
    qn_wire_kind kind;
    const void *head;
    uint64_t head_size;
    const void *tail;
    uint64_t tail_size;
    void *reply; // filled by the time that it is answered
    uint64_t reply_size;
    const atomic_bool *cancel; // may be NULL
} qn_call;

typedef struct qn_session {
    qn_link *link;
    char name[32];    // for errors
    uint64_t silence; // nanoseconds with no sign of life, after which the far side is lost

    qn_call unanswered[QN_MOST_UNANSWERED]; // by their numbers
    uint64_t answered;                      // the number of the last request that is

    // A failure of queued work, or of the link. Every later call repeats it, so that nothing builds on a wrong state.
    quern_error failure;
    bool is_lost;

    // Gains the nanoseconds in which requests were unanswered, less those in which the device was computing.
    uint64_t *transport_time;
    uint64_t busy_since;
    uint64_t computing;

    qn_remote_counts counts;
    bool has_submitted;
    bool has_sent; // since it last took a reply
} qn_session;

// Exchanges greetings. The session has its link, name, silence and transport_time, and is otherwise zeroed.
bool qn_session_start(qn_session *session, quern_error *error);

// Sends a request, whose number is then the link's count of them.
bool qn_session_queue(qn_session *session, const qn_call *call, quern_error *error);

// Takes the replies up to that number, for at most `timeout` nanoseconds.
bool qn_session_wait(qn_session *session, uint64_t number, uint64_t timeout, quern_error *error);

// Sends a request and takes its reply. A refusal of it leaves the session as it was.
bool qn_session_call(qn_session *session, const qn_call *call, quern_error *error);

// Also closes the link.
void qn_session_end(qn_session *session);

#endif
