/* draft.h - a file being edited: a base generation and the changes made to it.
 *
 * Changes are kept locally, in bounded memory with spill to a private folder, sealed if the
 * namespace is encrypted. A file that is written from its start in order is also uploaded as it
 * comes, so that its commit has little left to do. Use a draft from one thread at a time.
 */
#pragma once
#include "store/read/reader.h"
#include "store/tree/publish.h"
#include "store/write/extents.h"

struct eb_draft;

/* Does not wait for etcd. With no `base`, the draft starts empty and changed; that is all that a
 * new file or O_TRUNC needs. The name is only a hint for finding similar content. */
struct eb_draft *eb_draft_new(struct eb_io *io, const struct eb_name *name, struct eb_reader *base);

/* Drops what is not committed. Accepts NULL. */
void eb_draft_free(struct eb_draft *draft);
EB_DEFINE_AUTO(struct eb_draft, eb_draft_free)

uint64_t eb_draft_size(const struct eb_draft *draft);

/* Written to or resized since its start or its last commit. */
bool eb_draft_changed(const struct eb_draft *draft);

/* Changed, and began as a new file or was since truncated to zero. */
bool eb_draft_is_rewrite(const struct eb_draft *draft);

/* The generation it started from or last committed, or NULL. Borrowed. */
struct eb_reader *eb_draft_base(const struct eb_draft *draft);

ssize_t eb_draft_read(const struct eb_ctx *ctx, struct eb_draft *draft, void *out, size_t size,
		      uint64_t offset, struct eb_error *err);

/* Fails when the local disk is full, and as early as it is known that etcd is (-ENOSPC) or that it
 * refuses us. An etcd that is merely unreachable fails the commit instead, so that all of the
 * bytes can be rescued. */
int eb_draft_write(const struct eb_ctx *ctx, struct eb_draft *draft, const void *data, size_t size,
		   uint64_t offset, struct eb_error *err);
int eb_draft_truncate(struct eb_draft *draft, uint64_t size, struct eb_error *err);

/* After a write of `size` bytes: -ENOSPC if the content as it stands would pass the namespace's
 * limit. For callers who hear of a failed write, but not of a failed commit. Free while the limit
 * is far off. Passes what it cannot judge quickly, such as edits in place. */
int eb_draft_require_room(const struct eb_ctx *ctx, struct eb_draft *draft, size_t size,
			  struct eb_error *err);

/* Makes the content that of another generation in the same store, reading and sending no chunk. */
void eb_draft_copy(struct eb_draft *draft, struct eb_reader *source);

/* What to do if the name no longer has the draft's base, or, with no base, is no longer free. */
enum eb_race {
	EB_RACE_REFUSE, /* EB_E_CONFLICT */
	EB_RACE_REPLACE,
	EB_RACE_APPEND, /* add the appended bytes to the newest generation; refuse other changes */
};

/* Publishes the draft, which then carries on from the new generation. It fills in the save's
 * expectation itself. On failure the draft is as it was: try again, or rescue it. After an
 * append has been replayed, size and content are the new generation's. Once a commit's outcome has
 * been unknown, appends are refused like other changes. `entry` may be NULL. */
int eb_draft_commit(const struct eb_ctx *ctx, struct eb_draft *draft, const struct eb_save *save,
		    enum eb_race race, struct eb_entry *entry, struct eb_error *err);

/* A draft's content, for rescue: the first `kept` bytes of `source`, then zeros, with the extents
 * written over both. Reading within an extent needs no etcd. Valid until the draft changes. */
struct eb_draft_layout {
	struct eb_reader *source; /* may be NULL if kept is 0 */
	uint64_t kept;
	const struct eb_extent *extents; /* in order, apart from each other */
	size_t extent_count;
};

struct eb_draft_layout eb_draft_layout(const struct eb_draft *draft);
