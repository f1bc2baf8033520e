/* all_namespaces.h - run a command in each namespace, for -A, and report on them together. */
#pragma once
#include "cli/cli.h"
#include "cli/output.h"

/* These go among the items of EB_OPTIONS(). */
// clang-format off
#define EB_ALL_NAMESPACES_OPTIONS \
	{ "all-namespaces", 'A', NULL, "Every namespace; exit with 0 only if all are well", EB_PLAIN }, \
	{ "other-key-file", 0, "FILE", "With -A, a further key to try on encrypted namespaces", EB_LOCAL_FILE | EB_REPEATS }
// clang-format on

#define EB_NO_NAMESPACES "There are no namespaces."

/* Adds the namespace's fields to its item and its rows to the table. An error becomes that
 * namespace's problem, and the others still get their turn. */
typedef int eb_namespace_visitor(struct eb_store *store, json_t *item, struct eb_table *table,
				 void *context, struct eb_error *err);

/* Start with the first four fields set. */
struct eb_all_namespaces {
	enum eb_access access;
	const char *headings; /* as for eb_table_new() */
	eb_namespace_visitor *visit;
	void *context;

	json_t *items; /* each has `namespace`, and `problem` or null */
	struct eb_table table;
	struct eb_store *store; /* the last that could be opened, or NULL */
	enum eb_exit_status status;
};

void eb_all_namespaces_clear(struct eb_all_namespaces *all);

/* Fails only for what concerns them all, such as an etcd that does not answer. */
int eb_all_namespaces_visit(struct eb_cli *cli, struct eb_all_namespaces *all,
			    struct eb_error *err);

/* Prints the items or the table, then the problems. `none` is the remark for a table without rows.
 * Returns the exit status: that of damage if there is any, or else the first problem's. */
int eb_all_namespaces_report(const struct eb_cli *cli, const struct eb_all_namespaces *all,
			     const char *none);
