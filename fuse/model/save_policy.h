/* save_policy.h - when a draft is published. Pure: the facts come in, and a decision goes out.
 *
 * A close says little. The kernel reports one for every close(2), dup2(2), exec and exit, and a
 * shell makes several before the first byte is written. Only the close that leaves no process
 * holding the file for writing ends a save. The final release is exact, but nobody waits for it,
 * so it is the fallback: a failure there reaches only the log.
 */
#pragma once
#include <stdbool.h>

/* The life of one draft, from its first change to its commit. All zeros is a new one. */
struct eb_draft_story {
	bool written;	   /* by write(2), or through a mapping */
	bool closed;	   /* a write handle was closed since the last change */
	bool killed;	   /* its writer died by a signal, and nobody has written since */
	bool write_failed; /* it lacks bytes that its writer meant it to have */
};

void eb_story_wrote(struct eb_draft_story *story);
void eb_story_resized(struct eb_draft_story *story, bool to_zero);

/* A process that held the file for writing was killed. `responsible`: it opened the file, or made
 * the last write. Any other is a bystander, unless it may have been about to write first. */
void eb_story_killed(struct eb_draft_story *story, bool responsible);

enum eb_occasion {
	EB_AT_CLOSE,
	EB_AT_RELEASE, /* of the last write handle */
	EB_AT_SYNC,    /* fsync, or giving up a lock */
	EB_AT_UNMOUNT, /* the kernel has ended the mount, and releases may never come */
	EB_AT_STOP,    /* we end it, under whoever still uses it */
};

enum eb_holding {
	EB_HELD_BY_NOBODY,
	EB_HELD,
	EB_HELD_PERHAPS,
};

enum eb_draft_verdict {
	EB_DRAFT_WAIT,
	EB_DRAFT_PUBLISH,
	EB_DRAFT_ABANDON,
};

struct eb_case {
	struct eb_draft_story story;
	enum eb_occasion occasion;
	enum eb_holding holding; /* needed only if eb_occasion_needs_holding() */
	bool rewrite;		 /* began as a new file, or with a truncation to zero */
	bool publish_partial;	 /* the mount option */
};

bool eb_occasion_needs_holding(enum eb_occasion occasion);
enum eb_draft_verdict eb_draft_verdict_of(const struct eb_case *facts);
