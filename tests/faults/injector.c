// Surveys the calls that may fail, and decides which one does.
#define _GNU_SOURCE // dladdr
#include "faults/injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum {
    MOST_FRAMES = 64,
    OWN_FRAMES = 3, // read_stack's, fault_decide's and that of the function in calls.c
    SHOWN_FRAMES = 14,
};

// Besides the program's own calls, those of these libraries fail. libsndfile and libsoxr would crash.
static const char *const libraries[] = {"libc.so",    "libjson-c", "libpcre2",     "libutf8proc",
                                        "libkissfft", "libz.so",   "libmicrohttpd"};

fault_control *fault_orders;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local __attribute__((tls_model("initial-exec"))) bool fault_is_paused;
static uintptr_t program;

typedef struct stack {
    uintptr_t frames[MOST_FRAMES];
    size_t count;
    size_t wanted;
} stack;

// The program's children are left alone.
static __attribute__((constructor)) void take_orders(void) {
    const char *path = getenv("QUERN_FAULT_CONTROL");
    if (!path) {
        return;
    }
    int file = open(path, O_RDWR);
    void *orders = mmap(NULL, sizeof *fault_orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    Dl_info info;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (orders == MAP_FAILED || !dladdr((void *)getauxval(AT_ENTRY), &info)) {
        abort();
    }
    (void)close(file);
    (void)unsetenv("LD_PRELOAD");
    program = (uintptr_t)info.dli_fbase;
    fault_orders = orders;
}

static bool may_fail(const void *caller) {
    Dl_info info;
    if (!dladdr(caller, &info)) {
        return false;
    }
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        if (strstr(info.dli_fname, libraries[i])) {
            return true;
        }
    }
    return (uintptr_t)info.dli_fbase == program;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    stack *found = argument;
    found->frames[found->count++] = _Unwind_GetIP(context);
    return found->count < found->wanted ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static __attribute__((noinline)) void read_stack(stack *found, size_t wanted) {
    *found = (stack){.wanted = OWN_FRAMES + wanted < MOST_FRAMES ? OWN_FRAMES + wanted : MOST_FRAMES};
    (void)_Unwind_Backtrace(add_frame, found);
}

static const fault_range *range_of(uintptr_t frame) {
    for (uint32_t i = 0; i < fault_orders->range_count; i++) {
        if (frame - program > fault_orders->ranges[i].start && frame - program <= fault_orders->ranges[i].end) {
            return &fault_orders->ranges[i];
        }
    }
    return NULL;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    return (hash ^ value) * 0x100000001b3;
}

// 0 for a call that is a group of its own.
static uint64_t hash_stack(const stack *found, fault_kind kind) {
    size_t start = OWN_FRAMES;
    for (size_t i = start; i < found->count; i++) {
        const fault_range *range = range_of(found->frames[i]);
        if (range && range->is_callback) {
            break;
        }
        start = range ? i + 1 : start;
    }

    size_t depth = fault_orders->depth == 0 && start > OWN_FRAMES ? MOST_FRAMES : fault_orders->depth;
    uint64_t hash = mix(0xcbf29ce484222325, kind);
    for (size_t i = start; i < found->count && i < start + depth; i++) {
        hash = mix(hash, found->frames[i] % FAULT_SITES);
    }
    return depth > 0 ? hash : 0;
}

static void add_to_survey(fault_group call) {
    fault_control *orders = fault_orders;
    uint32_t index = call.stack ? 0 : orders->group_count;
    while (index < orders->group_count && orders->groups[index].stack != call.stack) {
        index++;
    }

    if (index == FAULT_MOST_POINTS) {
        abort();
    }
    if (index == orders->group_count) {
        orders->groups[orders->group_count++] = call;
    } else if (index >= orders->first_group) {
        orders->groups[index].last = call.last;
    }
}

static void describe_place(const char *name, const stack *found) {
    char *place = fault_orders->place;
    (void)snprintf(place, FAULT_PLACE_SIZE, "%s (mode %u)\n", name, fault_orders->mode);
    for (size_t i = OWN_FRAMES; i < found->count; i++) {
        Dl_info info;
        size_t used = strlen(place);
        if (dladdr((void *)found->frames[i], &info)) { // NOLINT(performance-no-int-to-ptr)
            (void)snprintf(place + used, FAULT_PLACE_SIZE - used, "%s+0x%zx\n", info.dli_fname,
                           (size_t)(found->frames[i] - 1 - (uintptr_t)info.dli_fbase));
        }
    }
}

fault_mode fault_decide(const char *name, fault_kind kind, bool can_be_partial, void *caller) {
    fault_control *orders = fault_orders;
    fault_mode mode = orders ? orders->mode : FAULT_OFF;
    if (mode == FAULT_OFF || fault_is_paused || !(orders->kinds & kind)) {
        return FAULT_OFF;
    }
    if (orders->has_struck) {
        return mode == FAULT_LASTING && orders->has_struck == kind && may_fail(caller) ? FAULT_ONCE : FAULT_OFF;
    }
    fault_point point = {.site = (uintptr_t)caller % FAULT_SITES};
    if ((mode != FAULT_SURVEY && point.site != orders->target.site) || !may_fail(caller)) {
        return FAULT_OFF;
    }

    int number = errno;
    stack found;
    fault_is_paused = true;
    point.earlier = __atomic_fetch_add(&orders->calls[point.site], 1, __ATOMIC_RELAXED);
    bool strikes = mode != FAULT_SURVEY && point.earlier == orders->target.earlier;
    if (mode == FAULT_SURVEY) {
        read_stack(&found, orders->range_count > 0 ? MOST_FRAMES : orders->depth + 1);
        pthread_mutex_lock(&lock);
        add_to_survey((fault_group){hash_stack(&found, kind), point, point, kind, can_be_partial});
        pthread_mutex_unlock(&lock);
    } else if (strikes) {
        read_stack(&found, SHOWN_FRAMES);
        describe_place(name, &found);
        orders->has_struck = kind;
    }
    fault_is_paused = false;
    errno = number;

    if (strikes && mode == FAULT_STOP) {
        (void)raise(SIGSTOP);
    } else if (strikes && mode == FAULT_KILL && !can_be_partial) {
        (void)raise(SIGKILL);
    }
    return !strikes || mode == FAULT_STOP ? FAULT_OFF : mode == FAULT_LASTING ? FAULT_ONCE : mode;
}
