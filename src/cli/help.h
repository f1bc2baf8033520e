/* help.h - the table of commands, as text. All of these write to standard output. */
#pragma once
#include "cli/command.h"

#define EB_TAGLINE "keep big files in etcd, and mount them as a directory"

/* A command's help, a family's, or with NULL the overview. */
void eb_help_print(const struct eb_command *command);

/* "put [OPTIONS] FILE|- PATH"; "-n, --namespace NAME"; "etcdblob put f f". The caller frees each.
 */
char *eb_help_usage(const struct eb_command *command);
char *eb_help_option(const struct eb_option *option);
char *eb_help_example(const struct eb_example *example);

/* What each exit status means, by number, ending with NULL. */
extern const char *const eb_exit_meanings[];
