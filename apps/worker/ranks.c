// The program as a rank of an MPI job. Rank 0 runs the command, and every rank serves it. Rank 0 does that on a thread,
// over shared memory, so that the host stays free to pass chunks between the ranks while all of them compute.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/checked.h"
#include "device/remote/remote.h"
#include "device/remote/server.h"
#include "entry.h"
#include "mpi_module.h"
#include "program.h"

static const mpi_module *module; // once the job is joined
static char own_device[32] = "cpu";
static qn_server_options serving = {own_device, 1};
static bool has_failed;

// Whether an item of the list starts with mpi. Notes the DEVICE of mpi:DEVICE.
static bool names_mpi(const char *list) {
    for (; list; list = strchr(list, ',')) {
        list += strspn(list, ", ");
        if (strncasecmp(list, "mpi", 3) == 0) {
            if (list[3] == ':') {
                qn_print(own_device, sizeof own_device, "%.*s", (int)strcspn(list + 4, ", "), list + 4);
            }
            return true;
        }
    }
    return false;
}

static const mpi_module *load_module(quern_error *error) {
    char path[PATH_MAX];
    if (!program_find_module("quern-mpi.so", path)) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED,
                     "-dev mpi needs %s, which is missing. Install Open MPI with its headers, and build Quern again",
                     path);
        return NULL;
    }

    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL); // Open MPI's own plugins look for its symbols there
    const mpi_module *found = library ? dlsym(library, MPI_MODULE_SYMBOL) : NULL;
    if (!found) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "-dev mpi needs Open MPI: %s", dlerror());
    } else if (found->version != MPI_MODULE_VERSION) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "%s belongs to another version of Quern", path);
        found = NULL;
    }
    return found;
}

// If it fails, the host finds the link closed.
static void *serve_own_process(void *context) {
    qn_link *link = context;
    qn_serve(link, &serving, NULL);
    link->class->close(link, false);
    return NULL;
}

static qn_link *connect_own_process(quern_error *error) {
    qn_link_descriptors descriptors;
    qn_link *link = qn_shared_link_create(&descriptors, error);
    qn_link *far = link ? qn_shared_link_attach(descriptors, error) : NULL;
    pthread_t thread;
    if (far && pthread_create(&thread, NULL, serve_own_process, far) == 0) {
        pthread_detach(thread);
        return link;
    }

    if (far) {
        qn_error_set(error, QUERN_ERROR_MEMORY, "cannot start a thread");
        far->class->close(far, false);
    }
    if (link) {
        link->class->close(link, false);
    }
    return NULL;
}

static qn_link *connect_rank(uint32_t rank, quern_error *error) {
    if (rank == 0) {
        return connect_own_process(error);
    }
    qn_link *link = module->open_link(rank);
    if (!link) {
        qn_error_set(error, QUERN_ERROR_DEVICE, "mpi%u is lost, or serves another engine", rank);
    }
    return link;
}

static bool serve_first_rank(uint32_t rank, quern_error *error) {
    qn_link *link = module->open_link(0);
    qn_served served = QN_SERVED_SESSION;
    while (served == QN_SERVED_SESSION) {
        served = qn_serve(link, &serving, error);
    }
    has_failed = served == QN_SERVED_FAILURE;
    if (has_failed) {
        qn_error_prefix(error, "mpi%u", rank);
    }
    return !has_failed;
}

bool ranks_join(const char *devices, bool *has_served, quern_error *error) {
    *has_served = false;
    if (!names_mpi(devices)) {
        return true;
    }
    const mpi_module *loaded = load_module(error);
    if (!loaded) {
        return false;
    }
    rank_place place;
    const char *fault = loaded->join(&place);
    if (fault) {
        return qn_fail(error, QUERN_ERROR_DEVICE, "%s", fault);
    }

    module = loaded;
    serving.sharers = place.neighbours;
    qn_far_sides_set(&(qn_far_sides){program_path(), place.count, connect_rank});
    *has_served = place.rank > 0;
    return place.rank == 0 || serve_first_rank(place.rank, error);
}

bool reaches_terminal(int descriptor) {
    const char *launcher = getenv("OMPI_MCA_orte_hnp_uri");
    const char *parent = getenv("OMPI_MCA_orte_local_daemon_uri");
    if (module && descriptor <= STDOUT_FILENO && launcher && parent && strcmp(launcher, parent) == 0) {
        char path[64];
        char target[16] = "";
        qn_print(path, sizeof path, "/proc/%ld/fd/%d", (long)getppid(), descriptor);
        if (readlink(path, target, sizeof target - 1) > 0) {
            return strncmp(target, "/dev/pts/", 9) == 0 || strncmp(target, "/dev/tty", 8) == 0;
        }
    }
    return isatty(descriptor) == 1;
}

void ranks_leave(void) {
    if (module) {
        // Leaving waits for every rank, and one may have hung since it last answered.
        signal(SIGALRM, SIG_DFL);
        alarm(3 * QN_REMOTE_SILENCE / 1000000000);
        module->leave(has_failed);
        alarm(0);
    }
}
