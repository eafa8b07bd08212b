// Rows of results, printed in aligned columns.
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "text.h"

enum {
    CLI_MAX_COLUMNS = 12
};

// Start with {.alignments = "llr"}: a letter for each column, left or right.
typedef struct cli_table {
    const char *alignments;
    cli_text cells; // each ends with a NUL
    size_t cell_count;
    size_t widths[CLI_MAX_COLUMNS];
    bool is_out_of_memory;
} cli_table;

// Adds one string for each column. A failure is kept for cli_table_finish.
void cli_table_add(cli_table *table, const char *const *cells);
#define CLI_TABLE_ROW(table, ...) cli_table_add(table, (const char *const[]){__VA_ARGS__})

// Prints the table and releases it.
bool cli_table_finish(cli_table *table, quern_error *error);

#endif
