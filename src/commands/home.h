/* home.h - the cluster that `sync`, `agent` and `serve` start from, with the keys to other
 * namespaces. */
#pragma once
#include "cli/command.h"
#include "sync/site.h"

/* These go among the items of EB_OPTIONS(). */
// clang-format off
#define EB_OTHER_KEY_OPTION \
	{ "other-key-file", 0, "FILE", "A further key to try on encrypted namespaces", EB_LOCAL_FILE | EB_REPEATS }
#define EB_PLAIN_NAMESPACE_OPTION \
	{ "plain-namespace", 0, "NAME", "A plain namespace to serve beside encrypted ones; * matches any text", EB_REPEATS }
#define EB_TRUST_PLAIN_OPTION \
	{ "trust-plain", 0, NULL, "Copy plain sources into encrypted namespaces too", EB_PLAIN }
// clang-format on

/* Namespaces are opened on demand, which would be too late to learn of a bad key file. */
int eb_cli_check_key(const char *path, struct eb_error *err);

/* Checks that each key file can be read. Clear it either way. */
int eb_cli_home(struct eb_cli *cli, struct eb_home *home, struct eb_error *err);

/* Adds EB_PLAIN_NAMESPACE_OPTION to it. */
int eb_cli_plain_namespaces(const struct eb_cli *cli, struct eb_home *home, struct eb_error *err);
void eb_cli_home_clear(struct eb_home *home);
