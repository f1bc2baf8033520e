/* report.h - what a pass found, copy by copy. */
#pragma once
#include "store/format/listing.h"

enum eb_copy_state {
	EB_COPY_CURRENT,
	EB_COPY_PENDING,     /* a pass has yet to write or remove it, or is waiting to */
	EB_COPY_CONFLICT,    /* something that is not ours is in the way */
	EB_COPY_REFUSED,     /* it would leave encryption */
	EB_COPY_UNREACHABLE, /* its cluster did not answer */
	EB_COPY_FAILED,
	EB_COPY_REMOVED, /* by this pass */
};

const char *eb_copy_state_name(enum eb_copy_state state);

struct eb_copy_row {
	char *path; /* "" for a failure that is no one file's */
	char *context;
	char namespace_name[EB_NAMESPACE_MAX + 1]; /* "" for the whole cluster */
	enum eb_copy_state state;
	bool written;	     /* by this pass */
	uint64_t generation; /* of the source that the copy has; 0 if it has none */
	char *detail;	     /* "" if there is nothing to add */
};

/* A change to this name may call for another pass over the path. `target` is the namespace that
 * has the name, or NULL for the source's. A name with no text stands for all of its directory. */
typedef void eb_sync_read_handler(const char *path, const char *target, const struct eb_name *name,
				  void *context);

/* All zeros is empty. */
struct eb_sync_report {
	struct eb_copy_row *rows;
	size_t count;
	int64_t wait_ms;	       /* when time alone will call for another pass, or 0 */
	eb_sync_read_handler *on_read; /* or NULL */
	void *context;
};

/* Copies the row's strings. */
void eb_sync_report_add(struct eb_sync_report *report, struct eb_copy_row row);

/* Tells `on_read` of a name, and of the directories of its tree, which may be NULL. */
void eb_sync_report_read(const struct eb_sync_report *report, const char *path, const char *target,
			 const struct eb_name *name, const struct eb_tree *tree);

/* Moves the rows of `from` over, and sorts all by path, context and namespace. */
void eb_sync_report_merge(struct eb_sync_report *report, struct eb_sync_report *from);
void eb_sync_report_clear(struct eb_sync_report *report);

bool eb_copy_failed(const struct eb_copy_row *row);

/* "CONTEXT:NAMESPACE", or the namespace alone at home; "*" stands for all. The caller frees it. */
char *eb_copy_place(const struct eb_copy_row *row);

/* One line for a log. The caller frees it. */
char *eb_copy_text(const struct eb_copy_row *row);
