/* grants.h - what a user of the server may do where. No I/O.
 *
 * A grant is NAMESPACE, NAMESPACE/DIR/ or *, with =ro after it for read-only. Of those that cover a
 * path, the longest decides, and of equal ones a read-only one.
 */
#pragma once
#include "store/format/types.h"

struct eb_grant {
	char *prefix; /* "NAMESPACE/" or "NAMESPACE/DIR/"; empty for all */
	bool read_only;
};

struct eb_grants {
	struct eb_grant *items;
	size_t count;
};

enum eb_right {
	EB_RIGHT_NONE,
	EB_RIGHT_PASS, /* a directory on the way to a grant: it lists only that way */
	EB_RIGHT_READ,
	EB_RIGHT_WRITE,
};

/* False if the text is no grant. */
bool eb_grants_add(struct eb_grants *grants, const char *text);
void eb_grants_append(struct eb_grants *to, const struct eb_grants *from);
void eb_grants_clear(struct eb_grants *grants);

/* The path is tidy, as from eb_path_tidy(). */
enum eb_right eb_grants_right(const struct eb_grants *grants, const char *namespace_name,
			      const char *path, bool is_directory);

/* Whether some grant is for a part of the namespace, so that it matters where links lead. */
bool eb_grants_divide(const struct eb_grants *grants, const char *namespace_name);

/* A copy of the name of a grant's namespace; NULL for all. */
char *eb_grant_namespace(const struct eb_grant *grant);
