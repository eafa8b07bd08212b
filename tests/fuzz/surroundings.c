// What the linker puts in place of some of the library's functions, so that a run can be repeated, an overrun of mapped
// pages is seen, and a runaway ends soon. Budgets are a fortieth of the real ones: a run that is still slow does work
// that they do not count.
#include <sanitizer/asan_interface.h>

#include "text/grammar/rules.h"
#include "text/jinja/clock.h"

enum {
    MEMORY = 256 << 20, // that is free, and the most in one mapping
    GUARD = 1 << 20,    // after a mapping
    SHARE_OF_BUDGETS = 40,
};

void *__real_qn_os_map(size_t size, bool dense);
void *__wrap_qn_os_map(size_t size, bool dense);
void __real_qn_os_unmap(void *pages, size_t size);
void __wrap_qn_os_unmap(void *pages, size_t size);
uint64_t __wrap_qn_os_time(void);
uint64_t __wrap_qn_os_seed(void);
uint64_t __wrap_qn_os_available_memory(void);
jinja_value __real_qn_jinja_format_time(jinja_run *run, jinja_value format, struct timespec moment);
jinja_value __wrap_qn_jinja_format_time(jinja_run *run, jinja_value format, struct timespec moment);
jinja_run __real_qn_jinja_begin_run(quern_error *error);
jinja_run __wrap_qn_jinja_begin_run(quern_error *error);
void __wrap_qn_jinja_allow_steps(jinja_run *run, uint64_t steps);
qn_grammar *__real_qn_grammar_create(quern_error *error);
qn_grammar *__wrap_qn_grammar_create(quern_error *error);

void *__wrap_qn_os_map(size_t size, bool dense) {
    (void)dense; // huge pages take longer to clear than a run does
    char *pages = size <= MEMORY ? __real_qn_os_map(size + GUARD, false) : NULL;
    if (pages) {
        ASAN_POISON_MEMORY_REGION(pages + size, GUARD);
    }
    return pages;
}

void __wrap_qn_os_unmap(void *pages, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION((char *)pages + size, GUARD);
    __real_qn_os_unmap(pages, size + GUARD);
}

uint64_t __wrap_qn_os_time(void) {
    static uint64_t nanoseconds;
    return nanoseconds += 1000;
}

uint64_t __wrap_qn_os_seed(void) {
    return 0x9e3779b97f4a7c15;
}

uint64_t __wrap_qn_os_available_memory(void) {
    return MEMORY;
}

jinja_value __wrap_qn_jinja_format_time(jinja_run *run, jinja_value format, struct timespec moment) {
    moment = (struct timespec){.tv_sec = 1700000000};
    return __real_qn_jinja_format_time(run, format, moment);
}

jinja_run __wrap_qn_jinja_begin_run(quern_error *error) {
    jinja_run run = __real_qn_jinja_begin_run(error);
    run.step_limit /= SHARE_OF_BUDGETS;
    return run;
}

void __wrap_qn_jinja_allow_steps(jinja_run *run, uint64_t steps) {
    (void)run;
    (void)steps;
}

qn_grammar *__wrap_qn_grammar_create(quern_error *error) {
    qn_grammar *grammar = __real_qn_grammar_create(error);
    if (grammar) {
        grammar->shop.spent += QN_GRAMMAR_BUDGET - QN_GRAMMAR_BUDGET / SHARE_OF_BUDGETS;
    }
    return grammar;
}
