// What `quern bench` measures, as its reports need it.
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include "session.h"

// Each of `parallel` sequences has `depth` tokens, and is timed over `prompt` more, then `generation` decode steps.
typedef struct cli_bench_test {
    uint32_t depth;
    uint32_t prompt;
    uint32_t generation;
    uint32_t parallel;
} cli_bench_test;

// What one run took. The latencies are means over its sequences, and 0 if there was no such token.
typedef struct cli_bench_run {
    double seconds;
    double first_token_ms;
    double next_token_ms;
} cli_bench_run;

// Such as pp512, tg128 @ d4096 or pp512+tg128.
typedef struct cli_bench_name {
    char text[64];
} cli_bench_name;

cli_bench_name cli_bench_name_of(const cli_bench_test *test);

// Prints a test's row, after the header if `row` is 0. `runs` has each repetition.
bool cli_bench_report(const cli_session *session, const cli_bench_test *test, const cli_bench_run *runs, size_t row,
                      quern_error *error);

// Ends a report of that many rows.
void cli_bench_end_report(const cli_bench_settings *bench, size_t rows);

#endif
