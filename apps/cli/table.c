// Aligned columns of text.
#include "table.h"

#include <string.h>

#include "output.h"

void cli_table_add(cli_table *table, const char *const *cells) {
    quern_error error;
    for (size_t column = 0; table->alignments[column]; column++) {
        size_t width = cli_cell_width(cells[column]);
        if (width > table->widths[column]) {
            table->widths[column] = width;
        }
        table->is_out_of_memory |= !cli_text_append(&table->cells, cells[column], strlen(cells[column]) + 1, &error);
        table->cell_count++;
    }
}

bool cli_table_finish(cli_table *table, quern_error *error) {
    size_t column_count = strlen(table->alignments);
    const char *cell = table->cells.data;
    size_t spaces = 0; // owed before the next text, so that no line ends with any

    for (size_t i = 0; i < table->cell_count && !table->is_out_of_memory; i++) {
        size_t column = i % column_count;
        size_t padding = table->widths[column] - cli_cell_width(cell);
        bool is_right = table->alignments[column] == 'r';

        spaces += is_right ? padding : 0;
        if (*cell) {
            cli_write_cell("", spaces);
            cli_write_cell(cell, 0);
            spaces = 0;
        }
        spaces += (is_right ? 0 : padding) + 2;
        if (column + 1 == column_count) {
            putchar('\n');
            spaces = 0;
        }
        cell += strlen(cell) + 1;
    }

    cli_text_release(&table->cells);
    return !table->is_out_of_memory || app_out_of_memory(error);
}
