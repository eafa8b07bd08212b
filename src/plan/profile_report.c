// A profile as text: a summary for a person, CSV, and a timeline in the Trace Event format that Perfetto opens.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/os.h"
#include "plan/profile_state.h"

static const char *const phase_names[QN_PHASE_COUNT] = {
    [QN_PHASE_PREFILL] = "prefill", [QN_PHASE_DECODE] = "decode", [QN_PHASE_INITIALIZE] = "initialize"};

// The summary leaves out what takes less of its phase.
static const double least_share = 0.005;

static double ratio(double amount, uint64_t time) {
    return time > 0 ? amount / (double)time : 0;
}

static uint64_t wall_time(const qn_profile *profile, qn_phase phase) {
    uint64_t time = 0;
    for (uint32_t row = 0; row < profile->row_count; row++) {
        time += profile->rows[row].phases[phase].host_time;
    }
    return time;
}

static uint64_t own_time(const qn_profile_counters *counters) {
    return counters->device_time > 0 ? counters->device_time : counters->host_time;
}

// ---- CSV ------------------------------------------------------------------------------------------------------------

static bool print_csv_row(const qn_profile *profile, const qn_profile_row *row, qn_phase phase, uint64_t wall,
                          qn_bytes *text, quern_error *error) {
    const qn_profile_counters *counters = &row->phases[phase];
    const char *status = counters->calls > 0 ? "EXECUTED" : "NOT_RUN";
    const char *device = row->device == QN_PROFILE_HOST ? "host" : profile->devices[row->device].name;
    return qn_bytes_print(text, error, "%s,%s,%s,%s,%s,%s,%llu,%.6f,%.6f,%.6f,%.3f,%.3f\n", phase_names[phase],
                          row->name, row->op, row->optimized_out ? "OPTIMIZED_OUT" : status,
                          row->optimized_out ? "" : device, row->kernel, (unsigned long long)counters->calls,
                          qn_milliseconds(counters->host_time), qn_milliseconds(counters->device_time),
                          ratio((double)own_time(counters), wall), ratio(counters->bytes, counters->device_time),
                          ratio(counters->operations, counters->device_time));
}

bool qn_profile_csv(const qn_profile *profile, qn_bytes *text, quern_error *error) {
    bool printed = qn_bytes_print(text, error,
                                  "phase,name,op,status,device,kernel,calls,host_ms,device_ms,share,gb_per_s,"
                                  "gflop_per_s\n");
    for (uint32_t phase = 0; phase < profile->phase_count; phase++) {
        uint64_t wall = wall_time(profile, phase);
        for (uint32_t row = 0; printed && row < profile->row_count; row++) {
            printed = print_csv_row(profile, &profile->rows[row], phase, wall, text, error);
        }
    }
    return printed;
}

// ---- The timeline ---------------------------------------------------------------------------------------------------

// The host is track 1, and the devices follow.
static uint32_t track_of(uint32_t device) {
    return device == QN_PROFILE_HOST ? 1 : device + 2;
}

static bool print_track(uint32_t device, const char *name, qn_bytes *text, quern_error *error) {
    return qn_bytes_print(text, error,
                          "%s{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%u,\"args\":{\"name\":\"%s\"}}",
                          device == QN_PROFILE_HOST ? "" : ",\n", track_of(device), name);
}

static double microseconds(uint64_t time) {
    return (double)time / 1e3;
}

bool qn_profile_timeline(const qn_profile *profile, qn_bytes *text, quern_error *error) {
    bool printed = qn_bytes_print(text, error, "{\"otherData\":{\"steps_left_out\":%llu},\"traceEvents\":[\n",
                                  (unsigned long long)profile->steps_left_out) &&
                   print_track(QN_PROFILE_HOST, "host", text, error);
    for (uint32_t device = 0; printed && device < profile->device_count; device++) {
        printed = print_track(device, profile->devices[device].name, text, error);
    }

    for (uint32_t index = 0; printed && index < profile->event_count; index++) {
        const qn_profile_event *event = &profile->events[index];
        const qn_profile_row *row = &profile->rows[event->row];
        printed = qn_bytes_print(text, error,
                                 ",\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%u,\"ts\":%.3f,"
                                 "\"dur\":%.3f,\"args\":{\"kernel\":\"%s\"}}",
                                 row->name, phase_names[event->phase], track_of(row->device),
                                 microseconds(event->start - profile->events[0].start), microseconds(event->duration),
                                 row->kernel);
    }
    return printed && qn_bytes_print(text, error, "\n]}\n");
}

// ---- The summary ----------------------------------------------------------------------------------------------------

// The rows of one op and kernel.
typedef struct group {
    const qn_profile_row *first;
    uint64_t time;
    double bytes;
    double operations;
} group;

static int longest_first(const void *left, const void *right) {
    uint64_t left_time = ((const group *)left)->time;
    uint64_t right_time = ((const group *)right)->time;
    return (left_time < right_time) - (left_time > right_time);
}

static uint32_t gather(const qn_profile *profile, qn_phase phase, group *groups) {
    uint32_t count = 0;
    for (const qn_profile_row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        group *home = groups;
        while (home < groups + count && (home->first->op != row->op || strcmp(home->first->kernel, row->kernel) != 0)) {
            home++;
        }
        if (home == groups + count) {
            groups[count++] = (group){.first = row};
        }
        home->time += own_time(&row->phases[phase]);
        home->bytes += row->phases[phase].bytes;
        home->operations += row->phases[phase].operations;
    }
    qsort(groups, count, sizeof *groups, longest_first);
    return count;
}

// An accelerator works while the host does other things, so its lines in the summary come on top of the host's.
static bool print_accelerators(const qn_profile *profile, qn_phase phase, qn_bytes *text, quern_error *error) {
    bool printed = true;
    for (uint32_t device = 0; printed && device < profile->device_count; device++) {
        uint64_t busy = 0;
        for (const qn_profile_row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
            busy += row->device == device ? row->phases[phase].device_time : 0;
        }
        if (!profile->devices[device].is_host && !profile->is_remote[device] && busy > 0) {
            uint64_t copying = profile->rows[profile->transfer_rows[device]].phases[phase].device_time;
            printed = qn_bytes_print(text, error, "  beside the host, %s computed for %.1f ms and copied for %.1f ms\n",
                                     profile->devices[device].name, qn_milliseconds(busy - copying),
                                     qn_milliseconds(copying));
        }
    }
    return printed;
}

// The three are the host's laps outside its calls to devices, its round trips less the far sides' submits, and those
// submits. So they add up to the phase's time if the host's clocks miss nothing, and exceed it where ranks overlap.
static bool print_far_sides(const qn_profile *profile, qn_phase phase, qn_bytes *text, quern_error *error) {
    uint64_t host = 0;
    uint64_t transport = 0;
    uint64_t computing = 0;
    for (uint32_t index = 0; index < profile->row_count; index++) {
        const qn_profile_row *row = &profile->rows[index];
        if (row->device == QN_PROFILE_HOST || !profile->is_remote[row->device]) {
            bool is_call =
                index == QN_ACTIVITY_TRANSFERS || index == QN_ACTIVITY_SUBMITS || index == QN_ACTIVITY_WAITING;
            host += is_call ? 0 : row->phases[phase].host_time;
        } else {
            *(index == profile->transfer_rows[row->device] ? &transport : &computing) += row->phases[phase].device_time;
        }
    }
    return computing == 0 ||
           qn_bytes_print(text, error, "  host %.2f ms + transport %.2f ms + device %.2f ms\n", qn_milliseconds(host),
                          qn_milliseconds(transport), qn_milliseconds(computing));
}

static bool print_phase(const qn_profile *profile, qn_phase phase, group *groups, qn_bytes *text, quern_error *error) {
    uint64_t wall = wall_time(profile, phase);
    bool printed =
        qn_bytes_print(text, error, "%s: %.1f ms, steps %s, rows %s\n", phase_names[phase], qn_milliseconds(wall),
                       qn_grouped(profile->steps[phase]).text, qn_grouped(profile->tokens[phase]).text);

    const group *end = groups + gather(profile, phase, groups);
    for (const group *line = groups; printed && line < end && ratio((double)line->time, wall) >= least_share; line++) {
        char rates[64] = "";
        if (line->bytes > 0) {
            qn_print(rates, sizeof rates, " %7.1f GB/s %8.1f GFLOP/s", ratio(line->bytes, line->time),
                     ratio(line->operations, line->time));
        }
        printed =
            qn_bytes_print(text, error, "  %-13s %-20s %9.1f ms %5.1f%%%s\n", line->first->op, line->first->kernel,
                           qn_milliseconds(line->time), 100 * ratio((double)line->time, wall), rates);
    }
    return printed && print_accelerators(profile, phase, text, error) && print_far_sides(profile, phase, text, error);
}

bool qn_profile_summary(const qn_profile *profile, qn_bytes *text, quern_error *error) {
    group *groups = qn_alloc(profile->row_count, sizeof *groups, error);
    bool printed = groups && qn_bytes_reserve(text, 0, error);
    for (uint32_t phase = 0; printed && phase < QN_PHASE_COUNT; phase++) {
        printed = profile->steps[phase] == 0 || print_phase(profile, phase, groups, text, error);
    }
    qn_free(groups);

    if (printed && profile->steps_left_out > 0) {
        printed = qn_bytes_print(text, error,
                                 "The timeline holds %s events, and is cut before the last %s steps. The counters "
                                 "cover every step.\n",
                                 qn_grouped(profile->event_count).text, qn_grouped(profile->steps_left_out).text);
    }
    return printed;
}
