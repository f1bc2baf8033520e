/* states.h - notices that a Terraform state is in use, and guards its path (see host/guard.h)
 * before the caller is answered. Call all of these without the mutex.
 */
#pragma once
#include "fuse/file/file.h"

/* After a file was saved or renamed. Goes by what its generation records. */
void eb_states_note_entry(struct eb_task *task, const struct eb_name *name,
			  const struct eb_entry *entry);

/* After the first bytes of a file were read, as format 1 does not record what is a state. */
void eb_states_note_start(struct eb_task *task, const struct eb_node *node, struct eb_span start);

/* After a file was opened. Terraform's lock-info file gives away a state that is locked, even one
 * that is still empty. */
void eb_states_note_open(struct eb_task *task, const struct eb_handle *handle);

/* After a link was read. A state may be reached through it, so it is guarded with the next. */
void eb_states_note_link(struct eb_task *task, const struct eb_node *link);

/* After a save. Terraform's lock info says which operation the locked state's saves belong to. */
void eb_states_note_save(struct eb_task *task, const struct eb_name *name, struct eb_reader *saved);
