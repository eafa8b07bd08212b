// `quern ops --perf`: times the ops of a device, against limits that it measures first.
#include "diagnostics/ops_perf.h"

#include "base/checked.h"
#include "json_values.h"
#include "output.h"
#include "plan/op_perf.h"

// Several times the largest caches.
static const uint64_t most_rotation_bytes = 1 << 30;

typedef struct listing {
    bool json;
    quern_error *error;
} listing;

static bool show_json(json_object *row, bool complete, quern_error *error) {
    bool ok = complete ? cli_json_print(row, false, error) : app_out_of_memory(error);
    json_object_put(row);
    if (ok) {
        putchar('\n');
    }
    return ok && cli_flush(error);
}

static bool show_peaks(const listing *list, const qn_device_limits *device, const qn_device_peaks *peaks) {
    if (list->json) {
        json_object *row = json_object_new_object();
        bool complete = cli_json_add(row, "device", cli_json_string(device->name)) &&
                        cli_json_add(row, "description", cli_json_string(device->description)) &&
                        cli_json_add(row, "kernels", cli_json_string(device->kernels)) &&
                        cli_json_add_count(row, "threads", device->threads) &&
                        cli_json_add(row, "gb_per_s", cli_json_real(peaks->bytes / 1e9, 2)) &&
                        cli_json_add(row, "int8_gop_per_s", cli_json_real(peaks->int8_operations / 1e9, 1)) &&
                        cli_json_add(row, "bf16_gflop_per_s", cli_json_real(peaks->bf16_operations / 1e9, 1)) &&
                        cli_json_add(row, "gflop_per_s", cli_json_real(peaks->float_operations / 1e9, 1));
        return show_json(row, complete, list->error);
    }

    printf("%s, %s kernels, %u threads. Limits: memory %.1f GB/s, int8 %.0f GOP/s, BF16 %.0f GFLOP/s, float %.0f "
           "GFLOP/s\n",
           device->name, device->kernels, device->threads, peaks->bytes / 1e9, peaks->int8_operations / 1e9,
           peaks->bf16_operations / 1e9, peaks->float_operations / 1e9);
    printf("%-14s %-7s %-24s %6s %11s %8s %7s  %s\n", "op", "type", "shape", "rows", "us", "GFLOP/s", "GB/s",
           "share of the limit");
    return cli_flush(list->error);
}

static bool show_timing(void *context, const qn_op_timing *timing) {
    const listing *list = context;
    const char *limit = timing->bound_by_memory ? "memory" : "compute";
    double operations = timing->operations / timing->seconds / 1e9;
    double bytes = timing->bytes / timing->seconds / 1e9;

    if (list->json) {
        json_object *row = json_object_new_object();
        bool complete = cli_json_add(row, "op", cli_json_string(timing->op)) &&
                        cli_json_add(row, "type", cli_json_string(timing->type)) &&
                        cli_json_add(row, "shape", cli_json_string(timing->shape)) &&
                        cli_json_add_count(row, "rows", timing->rows) &&
                        cli_json_add_count(row, "sequences", timing->sequences) &&
                        cli_json_add(row, "us", cli_json_real(timing->seconds * 1e6, 2)) &&
                        cli_json_add(row, "gflop_per_s", cli_json_real(operations, 2)) &&
                        cli_json_add(row, "gb_per_s", cli_json_real(bytes, 2)) &&
                        cli_json_add(row, "share", cli_json_real(timing->share, 4)) &&
                        cli_json_add(row, "limit", cli_json_string(limit));
        return show_json(row, complete, list->error);
    }

    printf("%-14s %-7s %-24s %6u %11.1f %8.1f %7.1f  %3.0f%% of %s\n", timing->op, timing->type, timing->shape,
           timing->rows, timing->seconds * 1e6, operations, bytes, 100 * timing->share, limit);
    return cli_flush(list->error);
}

static bool read_type(const char *name, qn_type *type, quern_error *error) {
    *type = name ? qn_type_named(name) : QN_TYPE_LIMIT;
    if (name && (*type == QN_TYPE_LIMIT || !qn_type_info_of(*type)->decode)) {
        return cli_wrong_usage(error, "--type takes a tensor type that Quern runs, such as Q4_K, and not '%s'", name);
    }
    return true;
}

bool cli_time_ops(const cli_settings *settings, qn_device *device, quern_error *error) {
    qn_device_limits limits;
    qn_device_read_limits(device, &limits);

    listing list = {settings->json, error};
    qn_op_perf_options options = {.op = settings->op, .rotation_bytes = qn_min(most_rotation_bytes, limits.memory / 3)};
    return read_type(settings->type, &options.type, error) && qn_op_name_check(settings->op, error) &&
           qn_device_measure_peaks(device, options.rotation_bytes, &options.peaks, error) &&
           show_peaks(&list, &limits, &options.peaks) && qn_time_ops(device, &options, show_timing, &list, error);
}
