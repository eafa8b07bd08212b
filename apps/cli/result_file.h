// Files of results. The path "-" is standard output.
#ifndef CLI_RESULT_FILE_H
#define CLI_RESULT_FILE_H

#include <stdio.h>

#include "hub/hub.h"

// Fails now if writing the file would fail later, and changes no file. `path` may be NULL.
bool cli_check_writable(const char *path, quern_error *error);

bool cli_write_file(const char *path, const char *text, size_t size, quern_error *error);

// One that is written as the work goes on. It takes its name only once it is whole, so that a failure leaves an earlier
// one as it was.
typedef struct cli_result_file {
    FILE *stream;
    const char *path;
    char draft[QN_HUB_PATH_SIZE]; // "" where `path` is written directly: standard output, a pipe, a device or a link
} cli_result_file;

// A NULL `path` is standard output too. Otherwise it must outlive the file.
bool cli_result_file_open(cli_result_file *file, const char *path, quern_error *error);

// Closes the file and gives it its name.
bool cli_result_file_commit(cli_result_file *file, quern_error *error);

// Closes the file. A draft is deleted, or else kept under its own name, which the user is told.
void cli_result_file_abandon(cli_result_file *file, bool keep);

// Makes a folder and those above it, unless they exist.
bool cli_make_folder(const char *path, quern_error *error);

#endif
