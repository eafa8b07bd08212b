// `quern ops`: checks the ops of each device, with each set of kernels, against the reference device.
#include <strings.h>

#include "commands.h"
#include "diagnostics/ops_perf.h"
#include "output.h"
#include "plan/op_check.h"

typedef struct tally {
    qn_device_limits device;
    size_t passed;
    size_t failed;
    size_t unsupported;
} tally;

static void show_result(void *context, const qn_op_result *result) {
    tally *counts = context;
    if (counts->passed + counts->failed + counts->unsupported == 0) {
        printf("%s, %s kernels\n", counts->device.name, counts->device.kernels);
    }
    if (!result->supported) {
        counts->unsupported++;
        printf("  %-14s %-52s not supported\n", result->op, result->shape);
        return;
    }

    ++*(result->passed ? &counts->passed : &counts->failed);
    printf("  %-14s %-52s error %7.1e of %7.1e  %s%s\n", result->op, result->shape, result->error, result->tolerance,
           result->passed ? "ok" : "FAILED", result->bits_differ ? ", and the bits depend on the batch" : "");
    fflush(stdout);
}

static bool check_kernels(const cli_settings *settings, const char *name, const char *isa, size_t *failures,
                          quern_error *error) {
    qn_device_options options = {.threads = settings->engine.threads, .isa = isa, .no_fp16 = settings->engine.no_fp16};
    qn_device *device = qn_device_open(name, &options, error);
    if (!device) {
        return false;
    }

    if (settings->perf) {
        bool timed = cli_time_ops(settings, device, error);
        qn_device_close(device);
        return timed;
    }

    tally counts = {0};
    qn_device_read_limits(device, &counts.device);
    bool ok =
        (settings->quick ? qn_check_ops_quickly : qn_check_ops)(device, settings->op, show_result, &counts, error);
    qn_device_close(device);
    if (ok) {
        printf("%s %s: %zu passed, %zu failed, %zu not supported\n", counts.device.name, counts.device.kernels,
               counts.passed, counts.failed, counts.unsupported);
    }
    *failures += counts.failed;
    return ok && cli_flush(error);
}

static bool check_device(const cli_settings *settings, const char *name, size_t *failures, quern_error *error) {
    if (settings->engine.isa || settings->perf || strcasecmp(name, "cpu") != 0) {
        return check_kernels(settings, name, settings->engine.isa, failures, error);
    }
    bool ok = true;
    for (size_t i = 0; ok && qn_device_isa_name(i); i++) {
        ok = check_kernels(settings, name, qn_device_isa_name(i), failures, error);
    }
    return ok;
}

bool cli_ops(const cli_settings *settings, quern_error *error) {
    if (!settings->perf && (settings->type || settings->json)) {
        return cli_wrong_usage(error, "%s goes with --perf", settings->type ? "--type" : "--json");
    }
    if (settings->perf && settings->quick) {
        return cli_wrong_usage(error, "--quick is for checks, and does not go with --perf");
    }

    const char *list = settings->engine.devices ? settings->engine.devices : qn_device_name(0);
    size_t failures = 0;
    char name[CLI_ITEM_SIZE];
    bool ok = cli_next_item(&list, name) || cli_wrong_usage(error, "-dev names no device");
    do {
        ok = ok && check_device(settings, name, &failures, error);
    } while (ok && cli_next_item(&list, name));

    return ok && (failures == 0 ||
                  app_fail(error, QUERN_ERROR_DEVICE, "%zu of the checks failed: see FAILED above", failures));
}
