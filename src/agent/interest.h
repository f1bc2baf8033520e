/* interest.h - which synced paths of one source a change to a name may concern. No I/O.
 *
 * The name that a path leads to is known by its directory's number. The directories on the way are
 * known by their text alone: they seldom change, and may not be there yet.
 */
#pragma once
#include "base/map.h"
#include "store/format/types.h"

/* All zeros is empty. */
struct eb_interests {
	struct eb_map paths; /* a place -> a set of paths */
};

/* The arguments are those of an eb_sync_read_handler. */
void eb_interests_add(struct eb_interests *interests, const char *path, const char *target,
		      const struct eb_name *name);

/* Moves all of `from` over. */
void eb_interests_merge(struct eb_interests *interests, struct eb_interests *from);

/* `on_the_way`: the name is that of a directory above the path. */
typedef void eb_interest_visitor(const char *path, bool on_the_way, void *context);
void eb_interests_find(const struct eb_interests *interests, const char *target,
		       const struct eb_name *name, eb_interest_visitor *visit, void *context);
void eb_interests_clear(struct eb_interests *interests);
