// A profile's insides, shared by its recording (profile.c) and its reports (profile_report.c). Times are nanoseconds.
#ifndef QN_PLAN_PROFILE_STATE_H
#define QN_PLAN_PROFILE_STATE_H

#include "base/arena.h"
#include "plan/profile.h"

#define QN_PROFILE_HOST UINT32_MAX

typedef struct qn_profile_counters {
    uint64_t calls;
    uint64_t host_time;
    uint64_t device_time;
    double bytes;
    double operations;
} qn_profile_counters;

// None of its strings needs escaping in CSV or JSON: they are Quern's own, or a far side's that were made plain.
typedef struct qn_profile_row {
    char name[96];
    char kernel[64];
    const char *op;
    uint32_t device; // or QN_PROFILE_HOST
    uint32_t next;   // the row of the same node where another plan runs it otherwise, or 0
    bool optimized_out;
    qn_profile_counters phases[QN_PHASE_COUNT];
} qn_profile_row;

typedef struct qn_profile_event {
    uint64_t start;
    uint64_t duration;
    uint32_t row;
    qn_phase phase;
} qn_profile_event;

typedef struct qn_profile_lap_end {
    qn_activity activity;
    uint64_t time;
} qn_profile_lap_end;

struct qn_profile {
    const qn_runner *runner;
    qn_arena arena;
    qn_device_limits devices[QN_MAX_DEVICES];
    bool is_remote[QN_MAX_DEVICES];
    uint32_t device_count;

    // The activities, each accelerator's transfers and a far side's time between ops, the plans' commands, then the
    // graph's ops that have no command.
    qn_profile_row *rows;
    uint32_t row_count;
    uint32_t *command_rows;                 // by the ids of commands, the first row
    uint32_t transfer_rows[QN_MAX_DEVICES]; // 0 for a host. A far side has the next row too
    uint32_t phase_count;                   // that the graph has
    uint64_t steps[QN_PHASE_COUNT];
    uint64_t tokens[QN_PHASE_COUNT];

    qn_profile_event *events; // of whole steps
    uint32_t event_count;
    uint32_t event_capacity;
    uint64_t steps_left_out;

    // Each device's totals, as far as they have been counted.
    uint64_t copy_times[QN_MAX_DEVICES];
    uint64_t copy_bytes[QN_MAX_DEVICES];
    uint64_t far_times[QN_MAX_DEVICES];

    // A far side's time in submits, less that of their ops. With steps in flight, the first is counted earlier.
    int64_t between_ops[QN_MAX_DEVICES][QN_PHASE_COUNT];

    // The step under way.
    uint64_t counted_until;
    qn_profile_lap_end *laps;
    uint32_t lap_count;
    uint32_t lap_capacity;
};

#endif
