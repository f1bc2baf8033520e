/* run.h - what a history says beside its bytes: runs, and who removed a file or broke a lock.
 *
 * A save under a lock on its own name marks its generation unfinished. The holder's next save, or
 * its release of the lock, takes the mark away. So a mark whose lock is gone means that the holder
 * died, or that its lock was broken.
 */
#pragma once
#include "store/txn/name_state.h"

/* The run of a generation that is about to be saved under the name. It has no number yet. */
struct eb_run eb_run_under(struct eb_namespace *ns, const struct eb_lock_fence *fence,
			   const struct eb_name_state *state);

/* The lock of the name's unfinished run, if it is still held. */
const struct eb_held_lock *eb_running_lock(const struct eb_name_state *state);

/* For when a release could no longer find the mark: takes it away unless the lock is gone. */
void eb_run_settle(struct eb_name_state *state);

/* Adds an event to the newest generation, if there is one. `author` may be NULL. */
void eb_history_note(struct eb_history *history, enum eb_history_event_kind kind,
		     const char *author);
