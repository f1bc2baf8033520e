/* prefix_watch.h - hear of changes in every namespace under a prefix, and of new namespaces.
 *
 * All namespaces share one watch on the prefix, which resumes after a break. That would carry every
 * chunk, so it is cut around the chunks of a few namespaces: of all if there are only a few, and
 * otherwise of those that are seen to store much. It goes by keys alone, and needs no encryption
 * key.
 */
#pragma once
#include "sync/site.h"

enum eb_prefix_event {
	/* These name no namespace. */
	EB_EVENT_GAP,	/* anything may have changed; it is also the first event */
	EB_EVENT_WATCH, /* the watch broke or is back, or wants eb_prefix_watch_update() */

	EB_EVENT_SETTINGS, /* the namespace came, went or changed */
	EB_EVENT_NOTES,	   /* a topic's note changed */
	EB_EVENT_HOLDS,	   /* a hold changed, or a name went that may have had one */
	EB_EVENT_NAME,	   /* a name's entry, locks, claim or note changed, or its history went */
	EB_EVENT_GARBAGE,  /* a collection may have become due */
	EB_EVENT_DAMAGE,   /* a chunk was marked as damaged, or is so no longer */
	EB_EVENT_FIGURES,  /* something that is measured changed */
};

/* Called on the watches' threads, several at once. `name` is NULL but for EB_EVENT_NAME. */
typedef void eb_prefix_event_handler(enum eb_prefix_event event, const char *namespace_name,
				     const struct eb_name *name, void *context);

struct eb_prefix_watch;

/* Borrows the site, and watches nothing yet. Use it from one thread at a time. */
struct eb_prefix_watch *eb_prefix_watch_new(struct eb_site *site, eb_prefix_event_handler *handler,
					    void *context);

/* Watches all of the site's namespaces from now on or, where they may not be listed, these. It
 * sends nothing if the site has its list. Call it again every EB_WATCH_UPDATE_MS. */
#define EB_WATCH_UPDATE_MS 60000
int eb_prefix_watch_update(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			   const char *const *names, size_t count, struct eb_error *err);

/* Whether it has begun, and no part of it is broken. Safe from any thread. */
bool eb_prefix_watch_is_live(struct eb_prefix_watch *prefix_watch);

/* No handler runs after this returns. Accepts NULL. */
void eb_prefix_watch_free(struct eb_prefix_watch *prefix_watch);
