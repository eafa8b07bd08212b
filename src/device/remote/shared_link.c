// A link over two rings in shared memory. Bytes pass with no system call unless the other side sleeps.
#define _GNU_SOURCE // memfd_create

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/remote/link.h"
#include "device/remote/wire.h"

enum {
    // The host's core is wanted for computing, but the far side's next step usually comes at once.
    HOST_SPIN_NANOSECONDS = 30 * 1000,
    FAR_SPIN_NANOSECONDS = 500 * 1000,

    LEAST_DESCRIPTOR = 10,
    EXIT_MILLISECONDS = 5000,
};

typedef struct shared_link {
    qn_link link;
    qn_wire_memory *memory;
    qn_wire_side *own;
    qn_wire_side *other;
    int socket;
    bool is_idle;  // the last wait ran out, so spinning is no use
    pid_t process; // or 0
} shared_link;

static uint32_t load(const uint32_t *word) {
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

static void store(uint32_t *word, uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
}

// Whatever the other side has written over the counts, no copy leaves its ring.
static uint64_t movable(const shared_link *s, bool sends) {
    uint32_t own = load(sends ? &s->own->sent : &s->own->received);
    uint32_t count = sends ? QN_WIRE_RING_BYTES - (own - load(&s->other->received)) : load(&s->other->sent) - own;
    return qn_min(count, QN_WIRE_RING_BYTES - own % QN_WIRE_RING_BYTES);
}

// False if the other side has gone.
static bool sleep_on_socket(const shared_link *s, int milliseconds, bool *was_woken) {
    char bells[64];
    *was_woken = poll(&(struct pollfd){s->socket, POLLIN, 0}, 1, milliseconds) > 0;
    ssize_t count = *was_woken ? recv(s->socket, bells, sizeof bells, MSG_DONTWAIT) : 1;
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

// A sleeper sets its flag and then looks at the counts; the other side changes a count and then looks at the flag.
static int64_t await(shared_link *s, bool sends) {
    bool is_host = s->own == &s->memory->host;
    uint64_t end = qn_os_time() + (is_host ? HOST_SPIN_NANOSECONDS : FAR_SPIN_NANOSECONDS);
    while (!s->is_idle && movable(s, sends) == 0 && qn_os_time() < end) {
        if (!is_host) {
            sched_yield(); // the host may need this core. On a busy machine a yield can cost more than a sleep
        }
    }

    bool is_open = true;
    for (bool was_woken = true; was_woken && is_open && movable(s, sends) == 0;) {
        store(&s->own->asleep, 1);
        is_open = movable(s, sends) > 0 || sleep_on_socket(s, QN_LINK_PATIENCE / 1000000, &was_woken);
        store(&s->own->asleep, 0);
    }
    uint64_t count = movable(s, sends);
    s->is_idle = count == 0;
    return count > 0 || is_open ? (int64_t)count : QN_LINK_CLOSED;
}

static int64_t advance(const shared_link *s, uint32_t *counter, uint64_t count) {
    store(counter, load(counter) + (uint32_t)count);
    if (load(&s->other->asleep)) {
        (void)send(s->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); // a full socket will wake it anyway
    }
    return (int64_t)count;
}

static int64_t shared_send(qn_link *link, const void *data, uint64_t size) {
    shared_link *s = (shared_link *)link;
    int64_t room = await(s, true);
    if (room <= 0) {
        return room;
    }
    uint64_t start = load(&s->own->sent) % QN_WIRE_RING_BYTES;
    size = qn_min(qn_min(size, (uint64_t)room), QN_WIRE_RING_BYTES - start);
    memcpy(s->own->ring + start, data, size);
    return advance(s, &s->own->sent, size);
}

static int64_t shared_receive(qn_link *link, void *data, uint64_t size) {
    shared_link *s = (shared_link *)link;
    int64_t ready = await(s, false);
    if (ready <= 0) {
        return ready;
    }
    uint64_t start = load(&s->own->received) % QN_WIRE_RING_BYTES;
    size = qn_min(qn_min(size, (uint64_t)ready), QN_WIRE_RING_BYTES - start);
    memcpy(data, s->other->ring + start, size);
    return advance(s, &s->own->received, size);
}

static void shared_cancel(qn_link *link, uint32_t number) {
    store(&((shared_link *)link)->own->cancelled, number);
}

static uint32_t shared_cancelled(qn_link *link) {
    return load(&((shared_link *)link)->other->cancelled);
}

// Gives the child a while to end, and then ends it. Returns its status.
static int reap(shared_link *s, int milliseconds) {
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(s->process, &status, WNOHANG)) == 0 && milliseconds-- > 0) {
        poll(NULL, 0, 1);
    }
    if (ended == 0) {
        kill(s->process, SIGKILL);
        while (waitpid(s->process, &status, 0) < 0 && errno == EINTR) {
        }
    }
    s->process = 0;
    return status;
}

static void shared_describe_end(qn_link *link, char *text, size_t size) {
    shared_link *s = (shared_link *)link;
    if (s->process == 0) {
        return;
    }
    int status = reap(s, EXIT_MILLISECONDS);
    if (WIFSIGNALED(status)) {
        qn_print(text, size, "its process was ended by signal %d%s", WTERMSIG(status),
                 WTERMSIG(status) == SIGKILL ? ", as happens when memory runs out" : "");
    } else {
        qn_print(text, size, "its process ended with status %d", WEXITSTATUS(status));
    }
}

static void shared_close(qn_link *link, bool is_lost) {
    shared_link *s = (shared_link *)link;
    close(s->socket);
    if (s->process != 0) {
        reap(s, is_lost ? 0 : EXIT_MILLISECONDS);
    }
    munmap(s->memory, sizeof *s->memory);
    qn_free(s);
}

static const qn_link_class shared_class = {shared_send,      shared_receive,      shared_cancel,
                                           shared_cancelled, shared_describe_end, shared_close};

// Takes over the socket.
static qn_link *open_end(int memory, int socket, bool is_host, quern_error *error) {
    struct stat status;
    bool is_whole =
        fstat(memory, &status) == 0 && status.st_size >= (off_t)sizeof(qn_wire_memory); // it may be whole pages
    qn_wire_memory *shared =
        is_whole ? mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : MAP_FAILED;
    shared_link *s = shared != MAP_FAILED ? qn_alloc(1, sizeof *s, error) : NULL;
    if (s) {
        *s = (shared_link){{.class = &shared_class},
                           shared,
                           is_host ? &shared->host : &shared->far,
                           is_host ? &shared->far : &shared->host,
                           .socket = socket};
        return &s->link;
    }

    if (shared == MAP_FAILED) {
        qn_error_set(error, QUERN_ERROR_DEVICE, "cannot map the memory that a host and its worker share");
    } else {
        munmap(shared, sizeof *shared);
    }
    close(socket);
    return NULL;
}

int qn_set_descriptor_aside(int descriptor) {
    int moved = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, LEAST_DESCRIPTOR);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return moved;
}

static int create_memory(void) {
#ifdef __linux__
    return memfd_create("quern-link", MFD_CLOEXEC);
#else
    char name[32];
    qn_print(name, sizeof name, "/quern-%016llx", (unsigned long long)qn_os_seed());
    int memory = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    shm_unlink(name);
    return memory;
#endif
}

qn_link *qn_shared_link_create(qn_link_descriptors *far, quern_error *error) {
    int sockets[2] = {-1, -1};
    (void)socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    int own = qn_set_descriptor_aside(sockets[0]);
    far->socket = qn_set_descriptor_aside(sockets[1]);
    far->memory = qn_set_descriptor_aside(create_memory());

    qn_link *link = NULL;
    if (own >= 0 && far->socket >= 0 && far->memory >= 0 && ftruncate(far->memory, sizeof(qn_wire_memory)) == 0) {
        link = open_end(far->memory, own, true, error);
    } else {
        qn_error_set(error, QUERN_ERROR_IO, "cannot create shared memory and a socket: too many files may be open");
        close(own);
    }
    if (!link) {
        close(far->memory);
        close(far->socket);
    }
    return link;
}

qn_link *qn_shared_link_attach(qn_link_descriptors far, quern_error *error) {
    qn_link *link = open_end(far.memory, far.socket, false, error);
    close(far.memory);
    return link;
}

void qn_shared_link_adopt(qn_link *link, int process) {
    ((shared_link *)link)->process = process;
}
