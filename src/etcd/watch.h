/* watch.h - follow the changes under a prefix, across reconnects and compaction. */
#pragma once
#include "etcd/client.h"

struct eb_watch;

struct eb_event {
	bool deleted;
	struct eb_kv kv; /* of a deletion: only the key and mod_revision */
};

/* Called one at a time on the watch's own thread. They may make calls, but not stop the watch. */
struct eb_watch_handler {
	/* The watch is live: every change after this revision will be delivered, until `lost`.
	 * Nothing is known of what came before, so forget or re-read it. */
	void (*live)(int64_t revision, void *context);

	/* In order; one revision's events are never split between calls. */
	void (*events)(const struct eb_event *events, size_t count, void *context);

	/* The stream broke. The watch keeps trying, and calls `live` when it is back. */
	void (*lost)(const struct eb_error *why, void *context);
};

/* Returns at once. */
struct eb_watch *eb_watch_start(struct eb_etcd *etcd, const char *prefix,
				const struct eb_watch_handler *handler, void *context);

/* The same for the keys from `first` up to, but not including, `end`. */
struct eb_watch *eb_watch_range(struct eb_etcd *etcd, const char *first, const char *end,
				const struct eb_watch_handler *handler, void *context);

/* No handler runs after this returns. Accepts NULL. */
void eb_watch_stop(struct eb_watch *watch);
