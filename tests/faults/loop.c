// library_faults SCENARIO SETTINGS: runs a scenario once for each point at which it can fail, all in one process.
// It prints what went wrong, and then the results of a run with no fault. test_library.py starts it.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "faults/injector.h"
#include "faults/work.h"

enum {
    PATIENCE = 60, // seconds; only a hang takes this long
    MOST_FILES = 64,
    MOST_DEFECTS = 8,
};

size_t __sanitizer_get_current_allocated_bytes(void);

typedef struct holdings {
    int64_t bytes;
    int64_t pages;
    int64_t threads;
    int64_t files;
} holdings;

static const scenario *chosen;
static work current;
static char expected[WORK_RESULTS][WORK_RESULT_SIZE];
static unsigned trials;
static unsigned strikes;
static unsigned errors;
static unsigned defects;

static void complain(const char *what, const char *detail) {
    (void)printf("DEFECT: %s: %s\nafter a fault in %s\n", what, detail, fault_orders->place);
    defects++;
}

static holdings count_holdings(void) {
    holdings now = {(int64_t)__sanitizer_get_current_allocated_bytes(), fault_mapped_pages, fault_threads, 0};
    for (int file = 0; file < MOST_FILES; file++) {
        now.files += fcntl(file, F_GETFD) >= 0;
    }
    return now;
}

static void check_holdings(holdings before) {
    int64_t excused = json_object_get_int(qn_json_member(current.settings, "excused_leak"));
    holdings now = count_holdings();
    if (now.bytes > before.bytes + excused || now.pages != before.pages || now.threads != before.threads ||
        now.files != before.files) {
        char detail[128];
        qn_print(detail, sizeof detail, "%lld bytes, %lld pages, %lld threads, %lld files",
                 (long long)(now.bytes - before.bytes), (long long)(now.pages - before.pages),
                 (long long)(now.threads - before.threads), (long long)(now.files - before.files));
        complain("a leak", detail);
    }
}

static void check_results(bool must_be_whole) {
    for (size_t i = 0; i < WORK_RESULTS; i++) {
        if ((must_be_whole || current.results[i][0]) && strcmp(current.results[i], expected[i]) != 0) {
            complain("another result", current.results[i]);
        }
    }
    memset(current.results, 0, sizeof current.results);
}

// glibc allocates in opendir and its like, so a lack of memory may come as a failure of a file.
static void check_error(const quern_error *error, fault_mode mode, bool is_late) {
    bool is_memory = error->status == QUERN_ERROR_MEMORY && fault_orders->has_struck == FAULT_MEMORY && !is_late;
    bool is_thread = error->status == QUERN_ERROR_DEVICE && strstr(fault_orders->place, "pthread_create");
    if (!fault_orders->has_struck || mode == FAULT_PARTIAL) {
        complain("an error with no cause", error->message);
    } else if (!error->message[0] || !(is_memory || is_thread || error->status == QUERN_ERROR_IO)) {
        complain(is_late ? "a late error" : "a misleading error", error->message);
    }
    errors++;
}

static bool run_step(work_step *step, quern_error *error) {
    return !step || step(&current, error);
}

static bool strike(fault_mode mode, fault_point target, quern_error *error) {
    if (!run_step(chosen->before, error)) {
        (void)printf("cannot prepare: %s\n", error->message);
        exit(1);
    }

    memset(fault_orders->calls, 0, sizeof fault_orders->calls);
    fault_orders->target = target;
    fault_orders->has_struck = 0;
    fault_orders->place[0] = '\0';
    fault_orders->mode = mode;
    bool is_well = chosen->struck(&current, error);
    fault_orders->mode = FAULT_OFF;
    return is_well;
}

static void try_point(fault_mode mode, fault_point target) {
    holdings before = count_holdings();
    quern_error error = {0};
    (void)alarm(PATIENCE);

    bool is_struck_well = strike(mode, target, &error);
    bool is_well = is_struck_well && run_step(chosen->after, &error);
    if (!is_well) {
        check_error(&error, mode, is_struck_well);
    }
    check_results(is_well);
    const char *litter = work_litter(&current, !is_well);
    if (litter) {
        complain("litter", litter);
    }

    if (chosen->is_repeated) {
        is_well = run_step(chosen->struck, &error) && run_step(chosen->after, &error);
        if (!is_well) {
            complain("it stays broken", error.message);
        }
        check_results(is_well);
    }
    work_end(&current);
    check_holdings(before);
    trials++;
    strikes += fault_orders->has_struck != 0;
}

// Where every call is a group of its own, each fails in both ways.
static void try_group(const fault_group *group) {
    try_point(FAULT_ONCE, group->first);
    if (fault_orders->depth == 0 || memcmp(&group->first, &group->last, sizeof group->last) != 0) {
        try_point(fault_orders->depth == 0 ? FAULT_LASTING : FAULT_ONCE, group->last);
    }
    if (group->can_be_partial) {
        try_point(FAULT_PARTIAL, group->first);
    }
}

static void run_unharmed(fault_mode mode) {
    quern_error error = {0};
    if (!strike(mode, (fault_point){0}, &error) || !run_step(chosen->after, &error)) {
        (void)printf("it fails with no fault: %s\n", error.message);
        exit(1);
    }
    memcpy(expected, current.results, sizeof expected);
    work_end(&current);
}

static const scenario *find_scenario(const scenario *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0) {
        list++;
    }
    return list->name ? list : NULL;
}

int main(int count, char **arguments) {
    if (count == 3) {
        chosen = find_scenario(library_scenarios, arguments[1]);
        chosen = chosen ? chosen : find_scenario(audio_scenarios, arguments[1]);
        chosen = chosen ? chosen : find_scenario(planted_scenarios, arguments[1]);
        current.settings = qn_json_parse_object(arguments[2], strlen(arguments[2]), 0, NULL);
    }
    if (!chosen || !current.settings || !fault_orders) {
        (void)fputs("usage: library_faults SCENARIO SETTINGS, with the injector preloaded\n", stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IONBF, 0);

    run_unharmed(FAULT_OFF); // the C library keeps some memory from the first use of a function
    fault_orders->first_group = fault_orders->group_count;
    run_unharmed(FAULT_SURVEY);
    for (uint32_t i = fault_orders->first_group; i < fault_orders->group_count && defects < MOST_DEFECTS; i++) {
        try_group(&fault_orders->groups[i]);
    }

    for (size_t i = 0; i < WORK_RESULTS; i++) {
        (void)printf("%s\n", expected[i]);
    }
    (void)printf("%u trials, %u struck, %u errors\n", trials, strikes, errors);
    json_object_put(current.settings);
    return defects > 0;
}
