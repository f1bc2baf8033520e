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

/* A watch that goes on where it broke off. After `lost` it calls `resumed` and delivers what it
 * missed, so it may lag for a while. Only if etcd cannot replay that does it call `live` again. */
struct eb_resuming_watch {
	const char *first;
	const char *end; /* the first key beyond the range; NULL: `first` is a prefix */
	int64_t after;	 /* the revision to resume from at once; 0: begin with `live` */
	struct eb_watch_handler handler;
	void (*resumed)(void *context);
	void *context;
};

struct eb_watch *eb_watch_resuming(struct eb_etcd *etcd, const struct eb_resuming_watch *what);

/* Every change up to this revision has been delivered. 0 unless it is live. */
int64_t eb_watch_revision(const struct eb_watch *watch);

/* No handler runs after this returns. Accepts NULL. */
void eb_watch_stop(struct eb_watch *watch);
