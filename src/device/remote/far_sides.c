// From the name of a far side to a link: starting a worker, or asking the program for a rank.
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strings.h"
#include "device/remote/remote.h"

extern char **environ; // only handed on to the worker

static qn_far_sides known;

void qn_far_sides_set(const qn_far_sides *far_sides) {
    known = *far_sides;
}

// The DEVICE of KIND:DEVICE, or "cpu" for KIND alone. NULL for any other name.
static const char *device_behind(const char *name, const char *kind) {
    size_t length = strlen(kind);
    if (!qn_starts_with_any_case(name, kind)) {
        return NULL;
    }
    return name[length] == ':' ? name + length + 1 : name[length] == '\0' ? "cpu" : NULL;
}

bool qn_names_far_side(const char *name) {
    return device_behind(name, "worker") || qn_starts_with_any_case(name, "mpi");
}

uint32_t qn_ranks_named(const char *name) {
    return device_behind(name, "mpi") ? known.rank_count : 0;
}

// Returns an errno. The worker keeps standard error, and no other stream.
static int spawn(const char *program, const char *device, qn_link_descriptors far, pid_t *process) {
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);
    if (status != 0) {
        return status;
    }
    char *const arguments[] = {(char *)program, QN_WORKER_FLAG, (char *)device, NULL};
    bool is_ready = posix_spawn_file_actions_adddup2(&actions, far.memory, QN_WORKER_MEMORY) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, far.socket, QN_WORKER_SOCKET) == 0 &&
                    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
                    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0;
    status = is_ready ? posix_spawnp(process, program, &actions, NULL, arguments, environ) : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static qn_link *start_worker(const char *device, quern_error *error) {
    const char *program = known.worker_program ? known.worker_program : "quern";
    qn_link_descriptors far;
    qn_link *link = qn_shared_link_create(&far, error);
    if (!link) {
        return NULL;
    }

    pid_t process = 0;
    int status = spawn(program, device, far, &process);
    close(far.memory);
    close(far.socket);
    if (status != 0) {
        link->class->close(link, true);
        errno = status;
        qn_report_errno(program, "run", error);
        qn_error_prefix(error, "the worker did not start");
        return NULL;
    }
    qn_shared_link_adopt(link, process);
    return link;
}

static qn_device *open_rank(const char *name, const qn_device_options *options, quern_error *error) {
    for (uint32_t rank = 0; rank < known.rank_count; rank++) {
        char own[16];
        qn_print(own, sizeof own, "mpi%u", rank);
        if (qn_equals_any_case(name, own)) {
            qn_link *link = known.connect_rank(rank, error);
            return link ? qn_remote_open(link, own, QN_REMOTE_SILENCE, options, error) : NULL;
        }
    }

    if (known.rank_count == 0) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "only the `quern` program, under mpirun, has the device \"%s\"",
                     name);
    } else {
        qn_error_set(error, QUERN_ERROR_ARGUMENT, "\"%s\" is not one rank. They are mpi0 to mpi%u", name,
                     known.rank_count - 1);
    }
    return NULL;
}

qn_device *qn_far_side_open(const char *name, const qn_device_options *options, quern_error *error) {
    const char *device = device_behind(name, "worker");
    if (!device) {
        return open_rank(name, options, error);
    }
    qn_link *link = start_worker(device, error);
    return link ? qn_remote_open(link, "worker", QN_REMOTE_SILENCE, options, error) : NULL;
}
