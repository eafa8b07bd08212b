// The program as a worker: a child process that serves one session over shared memory.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/remote/remote.h"
#include "device/remote/server.h"
#include "entry.h"
#include "program.h"

static int serve_host(const char *device) {
    // A terminal sends these to the host too, which decides what they mean. The worker ends when its link closes.
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);

    quern_error error;
    qn_link *link = qn_shared_link_attach((qn_link_descriptors){QN_WORKER_MEMORY, QN_WORKER_SOCKET}, &error);
    bool has_failed = !link || qn_serve(link, &(qn_server_options){device, 1}, &error) == QN_SERVED_FAILURE;
    if (has_failed) {
        fprintf(stderr, "quern worker: %s\n", error.message);
    }
    if (link) {
        link->class->close(link, false);
    }
    return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool worker_main(int argc, char **argv, int *status) {
    if (argc == 3 && strcmp(argv[1], QN_WORKER_FLAG) == 0) {
        *status = serve_host(argv[2]);
        return true;
    }

    program_locate(argc > 0 ? argv[0] : "quern");
    qn_far_sides_set(&(qn_far_sides){.worker_program = program_path()});
    return false;
}
