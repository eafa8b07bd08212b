// The tables of commands and options in forms for other programs. Each function prints one.
#ifndef CLI_MANUAL_H
#define CLI_MANUAL_H

#include "options.h"

void cli_print_man_page(void);
void cli_print_bash_completion(void);
void cli_print_zsh_completion(void);
bool cli_print_options_json(quern_error *error);

#endif
