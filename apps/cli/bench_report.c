// The rows of `quern bench`, with llama-bench's keys. Each is made as JSON, and the other formats are read from that.
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "bench.h"
#include "json_values.h"
#include "output.h"

cli_bench_name cli_bench_name_of(const cli_bench_test *test) {
    cli_bench_name name = {""};
    size_t length = 0;
    if (test->prompt > 0) {
        length += (size_t)snprintf(name.text, sizeof name.text, "pp%u%s", test->prompt, test->generation ? "+" : "");
    }
    if (test->generation > 0) {
        length += (size_t)snprintf(name.text + length, sizeof name.text - length, "tg%u", test->generation);
    }
    if (test->depth > 0) {
        snprintf(name.text + length, sizeof name.text - length, " @ d%u", test->depth);
    }
    return name;
}

// ---- The row --------------------------------------------------------------------------------------------------------

static bool add_string(json_object *row, const char *key, const char *text) {
    return cli_json_add(row, key, cli_json_string(text));
}

// In lower case, as llama-bench has it. The engine has accepted the name.
static bool add_cache_type(json_object *row, const char *key, const char *name) {
    char lower[16] = "f16";
    for (size_t i = 0; name && name[i] && i + 1 < sizeof lower; i++) {
        lower[i] = (char)tolower((unsigned char)name[i]);
        lower[i + 1] = '\0';
    }
    return add_string(row, key, lower);
}

static bool add_setup(json_object *row, const cli_session *session) {
    quern_engine_stats engine;
    quern_engine_get_stats(session->engine, &engine, sizeof engine);

    quern_device_stats first = {0};
    quern_device_stats host = {0};
    quern_device_stats device;
    uint64_t weight_bytes = 0;
    for (size_t i = 0; quern_engine_get_device_stats(session->engine, i, &device, sizeof device); i++) {
        first = i == 0 ? device : first;
        host = device.is_host && !host.name ? device : host;
        weight_bytes += device.weight_bytes;
    }

    const char *quant = session->options.quant;
    return first.name && host.name && add_string(row, "version", quern_version()) &&
           add_string(row, "cpu_info", host.description) &&
           add_string(row, "gpu_info", first.is_host ? "" : first.description) &&
           add_string(row, "backends", first.name) && add_string(row, "kernels", first.kernels) &&
           add_string(row, "model_filename", session->argument) &&
           add_string(row, "model_type", session->info.family) && add_string(row, "quant", quant ? quant : "") &&
           cli_json_add_count(row, "model_size", quant ? weight_bytes : session->info.weight_bytes) &&
           cli_json_add_count(row, "model_n_params", session->info.parameters) &&
           cli_json_add_count(row, "n_batch", session->options.batch) &&
           cli_json_add_count(row, "n_ubatch", engine.ubatch) && cli_json_add_count(row, "n_threads", host.threads) &&
           add_cache_type(row, "type_k", session->options.cache_type_k) &&
           add_cache_type(row, "type_v", session->options.cache_type_v);
}

static bool add_test(json_object *row, const cli_bench_test *test) {
    char now[32] = "";
    time_t moment = time(NULL);
    struct tm parts;
    if (gmtime_r(&moment, &parts)) {
        strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", &parts);
    }
    return cli_json_add_count(row, "n_parallel", test->parallel) && cli_json_add_count(row, "n_prompt", test->prompt) &&
           cli_json_add_count(row, "n_gen", test->generation) && cli_json_add_count(row, "n_depth", test->depth) &&
           add_string(row, "test", cli_bench_name_of(test).text) && add_string(row, "test_time", now);
}

// The sample's standard deviation, as llama-bench gives it.
static void summarize(const json_object *samples, double *mean, double *deviation) {
    size_t count = json_object_array_length(samples);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += json_object_get_double(json_object_array_get_idx(samples, i));
    }
    *mean = sum / (double)count;

    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        squares += pow(json_object_get_double(json_object_array_get_idx(samples, i)) - *mean, 2);
    }
    *deviation = count > 1 ? sqrt(squares / (double)(count - 1)) : 0;
}

static bool add_summary(json_object *row, const json_object *samples, const char *mean_key, const char *deviation_key,
                        int digits) {
    double mean = 0;
    double deviation = 0;
    summarize(samples, &mean, &deviation);
    return cli_json_add(row, mean_key, cli_json_real(mean, digits)) &&
           cli_json_add(row, deviation_key, cli_json_real(deviation, digits));
}

static bool add_times(json_object *row, const cli_bench_test *test, const cli_bench_run *runs, uint32_t count) {
    double tokens = (double)(test->prompt + test->generation) * test->parallel;
    json_object *times = json_object_new_array();
    json_object *rates = json_object_new_array();
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        ok = cli_json_push(times, cli_json_real(runs[i].seconds * 1e9, 0)) &&
             cli_json_push(rates, cli_json_real(tokens / runs[i].seconds, 6));
    }

    ok = ok && add_summary(row, times, "avg_ns", "stddev_ns", 0) && add_summary(row, rates, "avg_ts", "stddev_ts", 6) &&
         cli_json_add(row, "samples_ns", json_object_get(times)) &&
         cli_json_add(row, "samples_ts", json_object_get(rates));
    json_object_put(times);
    json_object_put(rates);
    return ok;
}

// A test with no second token has a null.
static bool add_latencies(json_object *row, const cli_bench_run *runs, uint32_t count) {
    double first = 0;
    double next = 0;
    for (uint32_t i = 0; i < count; i++) {
        first += runs[i].first_token_ms / count;
        next += runs[i].next_token_ms / count;
    }
    return cli_json_add(row, "first_token_ms", cli_json_real(first, 6)) &&
           (next > 0 ? cli_json_add(row, "next_token_ms", cli_json_real(next, 6))
                     : qn_tree_set(row, "next_token_ms", NULL));
}

// ---- Formats --------------------------------------------------------------------------------------------------------

static void print_csv_field(const char *text) {
    putchar('"');
    // A spreadsheet would run a file name that starts like a formula.
    if (*text && strchr("=+-@\t\r", *text)) {
        putchar('\'');
    }
    for (const char *quote = strchr(text, '"'); quote; text = quote + 1, quote = strchr(text, '"')) {
        cli_write(text, (size_t)(quote - text));
        fputs("\"\"", stdout);
    }
    cli_write(text, strlen(text));
    putchar('"');
}

static void print_csv(json_object *row, bool is_header) {
    const char *separator = "";
    json_object_iter member;
    json_object_object_foreachC(row, member) {
        if (json_object_is_type(member.val, json_type_array)) {
            continue;
        }
        fputs(separator, stdout);
        separator = ",";
        if (is_header) {
            fputs(member.key, stdout);
        } else {
            const char *text = json_object_get_string(member.val);
            print_csv_field(text ? text : "");
        }
    }
    putchar('\n');
}

static double number_of(const json_object *row, const char *key) {
    return json_object_get_double(json_object_object_get(row, key));
}

static const char *string_of(const json_object *row, const char *key) {
    const char *text = json_object_get_string(json_object_object_get(row, key));
    return text ? text : "";
}

typedef struct markdown_column {
    const char *title;
    int width; // negative: aligned left
    bool is_shown;
    const char *key; // of the member that it shows, unless it has `write`
    void (*write)(const json_object *row, char *text, size_t size);
    char text[256];
} markdown_column;

typedef enum markdown_line {
    TITLES,
    RULE,
    VALUES,
} markdown_line;

static void print_markdown_line(const markdown_column *columns, size_t count, markdown_line line) {
    static const char dashes[] = "----------------------------------------";
    for (const markdown_column *column = columns; column < columns + count; column++) {
        if (!column->is_shown) {
            continue;
        }
        bool is_left = column->width < 0;
        int width = is_left ? -column->width : column->width;
        const char *text = line == TITLES ? column->title : column->text;
        int padding = width - (int)cli_cell_width(text);

        if (line == RULE) {
            printf("| %.*s%c ", width - 1, dashes, is_left ? '-' : ':');
        } else {
            printf("| %*s", !is_left && padding > 0 ? padding : 0, "");
            cli_write_cell(text, is_left ? (size_t)width : 0);
            putchar(' ');
        }
    }
    puts("|");
}

// The last part of the model's name or path, and what it was quantized to.
static void name_model(const json_object *row, char *text, size_t size) {
    const char *path = string_of(row, "model_filename");
    const char *name = path;
    for (const char *letter = path; *letter; letter++) {
        name = letter[0] == '/' && letter[1] != '\0' && letter[1] != '/' ? letter + 1 : name;
    }

    size_t length = 0;
    for (; *name && length + 2 < size; name++) {
        if (*name == '|') {
            text[length++] = '\\';
        }
        text[length++] = *name;
    }
    text[length] = '\0';

    const char *quant = string_of(row, "quant");
    if (*quant && !strchr(text, ':')) {
        snprintf(text + length, size - length, ":%s", quant);
    }
}

static void write_size(const json_object *row, char *text, size_t size) {
    snprintf(text, size, "%s", cli_byte_size((uint64_t)number_of(row, "model_size")).text);
}

static void write_parameters(const json_object *row, char *text, size_t size) {
    double count = number_of(row, "model_n_params");
    snprintf(text, size, "%.2f %s", count / (count < 1e9 ? 1e6 : 1e9), count < 1e9 ? "M" : "B");
}

static void write_backend(const json_object *row, char *text, size_t size) {
    snprintf(text, size, "%s %s", string_of(row, "backends"), string_of(row, "kernels"));
}

static void write_rate(const json_object *row, char *text, size_t size) {
    snprintf(text, size, "%.2f \xC2\xB1 %.2f", number_of(row, "avg_ts"), number_of(row, "stddev_ts"));
}

static void print_markdown(const json_object *row, const cli_bench_settings *bench, bool is_first) {
    markdown_column columns[] = {
        {"model", -30, true, .write = name_model},
        {"size", 10, true, .write = write_size},
        {"params", 10, true, .write = write_parameters},
        {"backend", -14, true, .write = write_backend},
        {"threads", 7, true, .key = "n_threads"},
        {"n_batch", 7, bench->batches.count > 0, .key = "n_batch"},
        {"n_ubatch", 8, bench->ubatches.count > 0, .key = "n_ubatch"},
        {"n_parallel", 10, bench->parallels.count > 0, .key = "n_parallel"},
        {"type_k", 6, strcmp(string_of(row, "type_k"), "f16") != 0, .key = "type_k"},
        {"type_v", 6, strcmp(string_of(row, "type_v"), "f16") != 0, .key = "type_v"},
        {"test", 15, true, .key = "test"},
        {"t/s", 20, true, .write = write_rate},
        {"first ms", 9, true, .key = "first_token_ms"},
        {"next ms", 8, true, .key = "next_token_ms"},
    };
    for (markdown_column *column = columns; column < columns + APP_COUNT(columns); column++) {
        if (column->write) {
            column->write(row, column->text, sizeof column->text);
        } else if (json_object_is_type(json_object_object_get(row, column->key), json_type_double)) {
            snprintf(column->text, sizeof column->text, "%.2f", number_of(row, column->key));
        } else {
            snprintf(column->text, sizeof column->text, "%s", string_of(row, column->key));
        }
    }

    for (int line = is_first ? TITLES : VALUES; line <= VALUES; line++) {
        print_markdown_line(columns, APP_COUNT(columns), (markdown_line)line);
    }
}

static bool print_row(json_object *row, const cli_bench_settings *bench, bool is_first, quern_error *error) {
    if (strcmp(bench->format, "json") == 0) {
        fputs(is_first ? "[\n" : ",\n", stdout);
        return cli_json_print(row, true, error);
    }
    if (strcmp(bench->format, "jsonl") == 0) {
        bool ok = cli_json_print(row, false, error);
        putchar('\n');
        return ok;
    }
    if (strcmp(bench->format, "csv") == 0) {
        if (is_first) {
            print_csv(row, true);
        }
        print_csv(row, false);
        return true;
    }
    print_markdown(row, bench, is_first);
    return true;
}

bool cli_bench_report(const cli_session *session, const cli_bench_test *test, const cli_bench_run *runs, size_t row,
                      quern_error *error) {
    const cli_bench_settings *bench = &session->settings->bench;
    json_object *fields = json_object_new_object();
    bool is_whole = add_setup(fields, session) && add_test(fields, test) &&
                    add_times(fields, test, runs, bench->repetitions) &&
                    add_latencies(fields, runs, bench->repetitions);
    bool ok = is_whole ? print_row(fields, bench, row == 0, error) : app_out_of_memory(error);
    json_object_put(fields);
    return ok;
}

void cli_bench_end_report(const cli_bench_settings *bench, size_t rows) {
    if (rows > 0 && strcmp(bench->format, "json") == 0) {
        cli_write("\n]\n", 3);
    }
}
