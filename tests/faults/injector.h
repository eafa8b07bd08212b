// A library that is preloaded into a program, to make its calls to the C library fail. It takes its orders from the
// file that QUERN_FAULT_CONTROL names, which holds a fault_control. injection.py has the same structs.
//
// A survey of a run with no fault lists the points. Each later run is then struck at one of them.
#ifndef QN_TESTS_INJECTOR_H
#define QN_TESTS_INJECTOR_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FAULT_SITES = 4096, // a call's site is its return address within the page, which is the same in every run
    FAULT_MOST_POINTS = 1 << 18,
    FAULT_MOST_RANGES = 128,
    FAULT_PLACE_SIZE = 4096,
};

typedef enum fault_kind {
    FAULT_MEMORY = 1, // allocations, mappings and threads
    FAULT_READING = 2,
    FAULT_WRITING = 4,
    FAULT_SOCKETS = 8,
} fault_kind;

typedef enum fault_mode {
    FAULT_OFF,
    FAULT_SURVEY,
    FAULT_ONCE,    // the call fails
    FAULT_LASTING, // so do all later ones of its kind
    FAULT_PARTIAL, // a read or a write moves half of its bytes
    FAULT_KILL,    // the same, and then SIGKILL
    FAULT_STOP,    // SIGSTOP comes before the call
} fault_mode;

typedef struct fault_point {
    uint32_t site;
    uint32_t earlier; // calls from that site in the run
} fault_point;

// The calls that have one stack.
typedef struct fault_group {
    uint64_t stack;
    fault_point first;
    fault_point last;
    uint32_t kind;
    uint32_t can_be_partial;
} fault_group;

// A function of the program. All calls within it are one group, whatever the depth, but for those within a callback.
typedef struct fault_range {
    uint32_t start; // offsets
    uint32_t end;
    uint32_t is_callback;
} fault_range;

typedef struct fault_control {
    uint32_t mode;
    uint32_t kinds;
    uint32_t depth; // the frames that tell stacks apart. With 0, each call is a group of its own
    fault_point target;
    uint32_t has_struck; // the kind of call that it struck
    uint32_t calls[FAULT_SITES];
    char place[FAULT_PLACE_SIZE]; // the call that it struck, and a line "FILE+0xOFFSET" for each frame

    uint32_t range_count;
    fault_range ranges[FAULT_MOST_RANGES];

    // A survey adds only the stacks that no earlier one met.
    uint32_t first_group;
    uint32_t group_count;
    fault_group groups[FAULT_MOST_POINTS];
} fault_control;

// NULL without the variable.
extern fault_control *fault_orders;

// What the program holds now.
extern _Atomic int64_t fault_mapped_pages;
extern _Atomic int64_t fault_threads;

// While it is set, no call of this thread fails.
extern _Thread_local bool fault_is_paused;

// For calls.c: what is to happen to this call. FAULT_OFF is nothing, and FAULT_ONCE a failure.
fault_mode fault_decide(const char *name, fault_kind kind, bool can_be_partial, void *caller);

#endif
