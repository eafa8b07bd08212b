// A file of results that takes its name only once it is whole, so that a failure leaves an earlier one as it was.
#ifndef CLI_DRAFT_FILE_H
#define CLI_DRAFT_FILE_H

#include <stdio.h>

#include "hub/hub.h"

typedef struct cli_draft_file {
    FILE *stream;
    const char *path;
    char draft[QN_HUB_PATH_SIZE]; // "" where `path` is written directly: standard output, a pipe, a device or a link
} cli_draft_file;

// A NULL `path` is standard output. Otherwise it must outlive the file.
bool cli_draft_open(cli_draft_file *file, const char *path, quern_error *error);

// Closes the file and gives it its name.
bool cli_draft_commit(cli_draft_file *file, quern_error *error);

// Closes the file. A draft is deleted, or else kept under its own name, which the user is told.
void cli_draft_abandon(cli_draft_file *file, bool keep);

// Makes a folder and those above it, unless they exist.
bool cli_make_folder(const char *path, quern_error *error);

#endif
