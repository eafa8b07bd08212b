// The DSP's program as a child process under qemu-hexagon. The library holds the program, so no file is needed.
#define _GNU_SOURCE // memfd_create

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "device/hexagon/driver.h"
#include "device/hexagon/fastrpc_api.h"

extern const unsigned char qn_dsp_program[]; // from cmake/hexagon_program.c.in
extern const uint32_t qn_dsp_program_size;

enum {
    PROGRAM = QN_EMULATOR_SOCKET + 1, // the child's descriptor of its own file
};

typedef struct emulator {
    qn_dsp_driver driver;
    int socket;
    pid_t process; // reaped only at the close, so that its id cannot come to be another's
} emulator;

static bool report_end(const emulator *e, quern_error *error) {
    siginfo_t end = {0};
    while (waitid(P_PID, (id_t)e->process, &end, WEXITED | WNOWAIT) < 0 && errno == EINTR) {
    }
    return qn_fail(error, QUERN_ERROR_DEVICE, "qemu-hexagon %s %d",
                   end.si_code == CLD_EXITED ? "ended with status" : "was ended by signal", end.si_status);
}

bool qn_emulator_ask(qn_dsp_driver *driver, qn_emulator_order order, uint32_t *answer, quern_error *error) {
    const emulator *e = (const emulator *)driver;
    ssize_t count = 0;
    while ((count = send(e->socket, &order, sizeof order, MSG_NOSIGNAL)) < 0 && errno == EINTR) {
    }
    while (count > 0 && (count = recv(e->socket, answer, sizeof *answer, 0)) < 0 && errno == EINTR) {
        count = 1;
    }
    return count == sizeof *answer || report_end(e, error);
}

static bool emulator_exchange(qn_dsp_driver *driver, uint32_t *code, quern_error *error) {
    qn_emulator_order order = {QN_EMULATOR_INVOKE, QN_RPC_SCALARS(QN_DSP_EXCHANGE, 1, 1),
                               offsetof(qn_dsp_call, bytes) + driver->mailbox->call.size};
    return qn_emulator_ask(driver, order, code, error);
}

static bool emulator_map(qn_dsp_driver *driver, qn_dsp_region *region) {
    return qn_emulator_ask(driver, (qn_emulator_order){QN_EMULATOR_MAP, 0, region->size}, &region->address, NULL) &&
           region->address != 0;
}

static void emulator_unmap(qn_dsp_driver *driver, const qn_dsp_region *region) {
    qn_emulator_ask(driver, (qn_emulator_order){QN_EMULATOR_UNMAP, region->address, region->size}, &(uint32_t){0},
                    NULL);
}

static void emulator_stop(qn_dsp_driver *driver) {
    kill(((emulator *)driver)->process, SIGKILL);
}

static void emulator_close(qn_dsp_driver *driver) {
    emulator *e = (emulator *)driver;
    if (e->process > 0) {
        emulator_stop(driver);
        while (waitpid(e->process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    if (driver->mailbox) {
        munmap(driver->mailbox, sizeof *driver->mailbox);
    }
    close(e->socket);
    qn_free(e);
}

static const qn_dsp_driver_class emulator_class = {emulator_exchange, emulator_map, emulator_unmap, emulator_stop,
                                                   emulator_close};

// Returns an errno. The child has a process group of its own, so that Ctrl-C reaches only the host.
static int spawn(emulator *e, int mailbox, int socket, int program) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    if (posix_spawn_file_actions_init(&actions) != 0) {
        return ENOMEM;
    }
    char path[32];
    qn_print(path, sizeof path, "/proc/self/fd/%d", PROGRAM);
    char *const arguments[] = {"qemu-hexagon", path, NULL};

    int status = posix_spawnattr_init(&attributes);
    if (status == 0) {
        bool is_ready = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) == 0 &&
                        posix_spawn_file_actions_adddup2(&actions, mailbox, QN_EMULATOR_MAILBOX) == 0 &&
                        posix_spawn_file_actions_adddup2(&actions, socket, QN_EMULATOR_SOCKET) == 0 &&
                        posix_spawn_file_actions_adddup2(&actions, program, PROGRAM) == 0 &&
                        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
                        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0;
        pid_t process = 0;
        status = is_ready ? posix_spawnp(&process, arguments[0], &actions, &attributes, arguments, environ) : ENOMEM;
        e->process = status == 0 ? process : 0;
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static bool start(emulator *e, quern_error *error) {
    int sockets[2] = {-1, -1};
    (void)socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets);
    e->socket = qn_set_descriptor_aside(sockets[0]);
    int socket = qn_set_descriptor_aside(sockets[1]);
    int mailbox = qn_set_descriptor_aside(memfd_create("quern-mailbox", MFD_CLOEXEC));
    int program = qn_set_descriptor_aside(memfd_create("quern-dsp", MFD_CLOEXEC));

    bool is_ready = e->socket >= 0 && socket >= 0 && ftruncate(mailbox, sizeof(qn_dsp_mailbox)) == 0 &&
                    write(program, qn_dsp_program, qn_dsp_program_size) == (ssize_t)qn_dsp_program_size;
    void *shared =
        is_ready ? mmap(NULL, sizeof(qn_dsp_mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, mailbox, 0) : MAP_FAILED;
    e->driver.mailbox = shared == MAP_FAILED ? NULL : shared;
    int status = e->driver.mailbox ? spawn(e, mailbox, socket, program) : ENOMEM;
    close(socket);
    close(mailbox);
    close(program);

    if (status == ENOENT) {
        return qn_fail(error, QUERN_ERROR_DEVICE,
                       "there is no device \"hexagon\": this machine has neither a Snapdragon's libcdsprpc.so nor "
                       "qemu-hexagon. To emulate one, install qemu-user");
    }
    return status == 0 || qn_fail(error, QUERN_ERROR_DEVICE, "hexagon: qemu-hexagon did not start (errno %d)", status);
}

qn_dsp_driver *qn_emulator_open(quern_error *error) {
    emulator *e = qn_alloc(1, sizeof *e, error);
    if (!e) {
        return NULL;
    }
    e->driver.class = &emulator_class;
    if (!start(e, error)) {
        emulator_close(&e->driver);
        return NULL;
    }
    return &e->driver;
}
