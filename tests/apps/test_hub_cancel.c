// The hub's cancel callback ends a wait on a server that never answers.
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hub/hub.h"
#include "support/testing.h"

static bool cancel_at_the_third_poll(void *context) {
    int *polls = context;
    return ++*polls >= 3;
}

// Connections to it succeed, and are never accepted.
static int start_silent_hub(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(server, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(server, 4), 0);
    assert_int_equal(getsockname(server, (struct sockaddr *)&address, &size), 0);

    char endpoint[64];
    char cache[TEST_PATH_SIZE];
    snprintf(endpoint, sizeof endpoint, "http://127.0.0.1:%d", ntohs(address.sin_port));
    test_scratch_path(cache, "cache");
    setenv("HF_ENDPOINT", endpoint, 1);
    setenv("HF_HUB_CACHE", cache, 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    setenv("HF_HUB_DOWNLOAD_TIMEOUT", "60", 1);
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    setenv("no_proxy", "*", 1);
    return server;
}

static void cancelling_ends_a_pull_at_once(void **state) {
    (void)state;
    int server = start_silent_hub();
    int polls = 0;
    const qn_hub_options options = {.cancelled = cancel_at_the_third_poll, .context = &polls};
    qn_hub_model model;
    quern_error error;

    assert_refused(qn_hub_pull("org/repo", &options, &model, &error), &error, "interrupted");
    assert_int_equal(error.status, QUERN_ERROR_CANCELLED);
    assert_int_equal(polls, 3);
    close(server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cancelling_ends_a_pull_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
