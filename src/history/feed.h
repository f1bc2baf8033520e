/* feed.h - each change to a namespace's files as it happens, by path. docs/cli.md has the fields.
 */
#pragma once
#include "store/store.h"
#include "json/fields.h"

/* Called on another thread. A failure ends the feed. */
typedef int eb_feed_handler(const json_t *event, void *context, struct eb_error *err);

/* Reports what is at, under or above a tidy path, until it is cancelled. */
int eb_feed_run(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		eb_feed_handler *handler, void *context, struct eb_error *err);
