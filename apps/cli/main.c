// The `quern` program: reads the command line, runs the command and turns its result into an exit status.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "commands.h"
#include "output.h"
#include "result_file.h"
#include "worker/entry.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_WRONG_USAGE = 2,
};

// Otherwise the next file to be opened would become a standard stream. Read-only, so that writing to it still fails.
static void fill_closed_streams(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

static bool perform(const cli_settings *settings, quern_error *error) {
    if (settings->help) {
        cli_print_help(settings->command);
        return true;
    }
    if (settings->version) {
        printf("quern %s\n", quern_version());
        return true;
    }

    bool has_served = false;
    if (!ranks_join(settings->engine.devices, &has_served, error)) {
        return false;
    }
    if (has_served) {
        return true;
    }
    return cli_check_writable(settings->stats_path, error) && cli_check_writable(settings->profile_path, error) &&
           settings->command->action(settings, error);
}

static int run_command_line(int argc, char **argv) {
    static cli_settings settings;
    quern_error error = {0};
    bool is_done = cli_parse(argc - 1, argv + 1, &settings, &error) && perform(&settings, &error) && cli_flush(&error);
    cli_settings_release(&settings);
    if (is_done) {
        cli_status_clear();
        return EXIT_DONE;
    }

    fflush(stdout);
    if (error.status == QUERN_ERROR_CANCELLED) {
        // A shell stops its loop only if the program died of the signal.
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    if (!cli_output_is_closed()) {
        cli_report(&error);
    }
    return error.status == QUERN_ERROR_ARGUMENT ? EXIT_WRONG_USAGE : EXIT_FAILED;
}

int main(int argc, char **argv) {
    fill_closed_streams();
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

    // A closed pipe and a limit on file size become errors from the write.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    int status = EXIT_DONE;
    if (!worker_main(argc, argv, &status)) {
        status = run_command_line(argc, argv);
        ranks_leave();
    }
    return status;
}
