/* run.h - run one command of the catalog, and report how it ended. */
#pragma once

/* `words` follow the name of the program. Returns the exit status, or dies by a signal. */
int eb_cli_run(char *const *words);
