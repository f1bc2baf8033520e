/* pass.h - one pass of sync. It keeps no state of its own and writes only what has to change, so
 * it may be killed at any point, or run beside others. copy.h argues why. */
#pragma once
#include "sync/report.h"
#include "sync/rule.h"
#include "sync/site.h"

/* From the namespace `name` of `home` to every namespace of `to`, which may be the same site.
 * Whatever goes wrong is a row of the report. A dry run changes nothing, and reports as pending
 * what a real one would do. */
void eb_sync_pass(const struct eb_ctx *ctx, struct eb_site *home, const char *name,
		  struct eb_site *to, bool dry_run, struct eb_sync_report *report);

/* The part of a pass that one change calls for. */
struct eb_sync_scope {
	const char *path;	      /* only this one's rule; NULL: all */
	const struct eb_map *targets; /* a set of namespaces; NULL: all */
};

/* A pass over one path leaves what changes of rules, labels and directories in the targets call
 * for to a pass over all, and so costs the same however many other rules there are. */
void eb_sync_part(const struct eb_ctx *ctx, struct eb_site *home, const char *name,
		  struct eb_site *to, struct eb_sync_scope scope, struct eb_sync_report *report);

/* One pass from the namespace home->store names to each of its clusters, all at once. Rows are
 * sorted. */
int eb_sync_everywhere(const struct eb_ctx *ctx, const struct eb_home *home, bool dry_run,
		       struct eb_sync_report *report, struct eb_error *err);

/* -EINVAL if a context is unknown, or is the same cluster as another or as home. One that does not
 * answer cannot be told apart, and passes. */
int eb_sync_check_contexts(const struct eb_ctx *ctx, const struct eb_home *home,
			   const struct eb_context_set *contexts, struct eb_error *err);
