/* overlap.h - keep runs that take no lock from overwriting each other, by overlap_policy.h. */
#pragma once
#include "server/state.h"

/* Follows one save from its start. */
struct eb_overlap_check;

/* Takes over *current, which is all zeros if there is no file. *state must outlive the check. */
struct eb_overlap_check *eb_overlap_start(const struct eb_state *state, const struct eb_name *name,
					  struct eb_entry *current);
void eb_overlap_feed(struct eb_overlap_check *check, struct eb_span bytes);

/* Whether the bytes are a state, which must then be saved only over the one it was checked with. */
bool eb_overlap_applies(const struct eb_overlap_check *check);

/* -ESTALE if the save may come from a run that has not seen the current state. */
int eb_overlap_finish(struct eb_overlap_check *check, bool same_bytes, struct eb_error *err);

/* Records a save that failed because of another run (O2). Returns the code, or else why it could
 * not be recorded. Accepts NULL, and any other code. */
int eb_overlap_note_failure(const struct eb_overlap_check *check, int code, struct eb_error *err);

/* Accepts NULL. */
void eb_overlap_free(struct eb_overlap_check *check);
