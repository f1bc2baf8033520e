/* mark.h - find out, at one revision, why each chunk is needed. Reads records and manifests in
 * bounded pages, and no file's data. */
#pragma once
#include "base/map.h"
#include "store/space/expire.h"
#include "store/space/space.h"
#include "store/space/stamps.h"

/* A chunk has the first that applies. */
enum eb_need {
	EB_NEED_CURRENT,
	EB_NEED_HISTORY,
	EB_NEED_BUSY,	 /* it is pinned, or a live writer may have stamped it */
	EB_NEED_EXPIRED, /* only generations that are due to be dropped have it */
	EB_NEED_NONE,
};

struct eb_marks {
	uint64_t epoch;	  /* of the client, when the revision was chosen */
	int64_t revision; /* R */
	int64_t horizon;  /* L: a stamp from here on may be a live writer's */
	struct eb_map needs;
	struct eb_expiries expiries;

	/* While there are any, a chunk with no mark may yet be needed. */
	uint64_t unreadable;
	uint64_t unreadable_expired; /* those that expiry would do away with */
	struct eb_error first_unreadable;

	uint64_t files;
	uint64_t directories;
	uint64_t generations;
	uint64_t logical_bytes;
};

/* EB_E_COMPACTED if the revision is compacted meanwhile. Clear the marks either way. */
int eb_mark(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_clock *clock,
	    struct eb_marks *marks, struct eb_error *err);
void eb_marks_clear(struct eb_marks *marks);

enum eb_need eb_marks_need(const struct eb_marks *marks, const struct eb_stamp *stamp);
