/* save_policy.h - when a draft is published. Pure: the inputs come in, and a decision goes out.
 *
 * A close says little. The kernel reports one for every close(2), dup2(2), exec and exit, and a
 * shell makes several before the first byte is written. Only the close that leaves no process
 * with the file open for writing ends a save. The final release is exact, but nobody waits for it,
 * so it is the fallback: a failure there reaches only the log.
 */
#pragma once
#include <stdbool.h>

/* The life of one draft, from its first change to its commit. All zeros is a new one. */
struct eb_draft_state {
	bool written;	   /* by write(2), or through a mapping */
	bool closed;	   /* a write handle was closed since the last change */
	bool killed;	   /* its writer died by a signal, and nobody has written since */
	bool write_failed; /* it lacks bytes that its writer meant it to have */
};

void eb_draft_state_wrote(struct eb_draft_state *state);
void eb_draft_state_resized(struct eb_draft_state *state, bool to_zero);

/* A process that held the file for writing was killed. `responsible`: it opened the file, or made
 * the last write. Any other is a bystander, unless it may have been about to write first. */
void eb_draft_state_killed(struct eb_draft_state *state, bool responsible);

enum eb_save_trigger {
	EB_AT_CLOSE,
	EB_AT_RELEASE, /* of the last write handle */
	EB_AT_FSYNC,
	EB_AT_SYNC,    /* others are to see it now, as when a lock is given up */
	EB_AT_UNMOUNT, /* the kernel has ended the mount, and releases may never come */
	EB_AT_STOP,    /* we end it, under whoever still uses it */
};

enum eb_open_writers {
	EB_WRITERS_NONE,
	EB_WRITERS_SOME,
	EB_WRITERS_UNKNOWN,
};

enum eb_save_decision {
	EB_DRAFT_WAIT,
	EB_DRAFT_PUBLISH,
	EB_DRAFT_ABANDON,
};

struct eb_save_inputs {
	struct eb_draft_state state;
	enum eb_save_trigger trigger;
	enum eb_open_writers writers; /* needed only if eb_trigger_needs_writers() */
	bool rewrite;		      /* began as a new file, or with a truncation to zero */
	bool publish_partial;	      /* the mount option */
};

bool eb_trigger_needs_writers(enum eb_save_trigger trigger);
enum eb_save_decision eb_save_decide(const struct eb_save_inputs *inputs);
