/* upkeep.h - collect after a command's changes, without keeping its user waiting. */
#pragma once
#include "cli/cli.h"

/* A long pass is left to a detached `etcdblob gc --auto`. */
void eb_cli_upkeep(struct eb_cli *cli, struct eb_store *store);
