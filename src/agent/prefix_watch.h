/* prefix_watch.h - hear of changes in every namespace under a prefix, and of new namespaces.
 *
 * One watch on the prefix would carry every chunk. So each known namespace has a watch on its small
 * records, and each gap between them has one that stays silent until a namespace appears there. It
 * goes by keys alone, and needs no encryption key.
 */
#pragma once
#include "sync/site.h"

enum eb_prefix_event {
	EB_EVENT_NAMESPACES, /* one came, went or changed; or changes of any kind were missed */
	EB_EVENT_NOTES,	     /* a topic's note changed */
	EB_EVENT_HOLDS,	     /* a hold changed, or a name went that may have had one */
	EB_EVENT_NAME,	     /* a name's entry, locks, claim or note changed */
};

/* Called on the watches' threads, several at once. `name` is NULL but for EB_EVENT_NAME. */
typedef void eb_prefix_event_handler(enum eb_prefix_event event, const struct eb_name *name,
				     void *context);

struct eb_prefix_watch;

/* Borrows the site, and watches nothing yet. Use it from one thread at a time. */
struct eb_prefix_watch *eb_prefix_watch_new(struct eb_site *site, eb_prefix_event_handler *handler,
					    void *context);

/* Watches all of the site's namespaces from now on or, where they may not be listed, these. Each
 * new watch says EB_EVENT_NAMESPACES once it is live. */
void eb_prefix_watch_update(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			    const char *const *names, size_t count);
/* No handler runs after this returns. Accepts NULL. */
void eb_prefix_watch_free(struct eb_prefix_watch *prefix_watch);
