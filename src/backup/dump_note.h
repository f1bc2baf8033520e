/* dump_note.h - what those who back up a namespace keep in it: one note on how that has gone, and
 * whose turn it is. Neither is put if that could raise etcd's space alarm (-ENOSPC). */
#pragma once
#include "store/txn/mutate.h"

/* Replaces the contents of `note`; it is empty if there is none. */
int eb_dump_note_read(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_buf *note,
		      struct eb_error *err);

/* `edit` changes the note in place, and runs again if someone else got in first. It is given an
 * empty note in place of an unreadable one. Works in a store that was opened read-only. */
typedef void eb_dump_note_editor(struct eb_buf *note, const void *context);
int eb_dump_note_edit(const struct eb_ctx *ctx, struct eb_meta *meta, eb_dump_note_editor *edit,
		      const void *context, struct eb_error *err);

/* EB_E_LOCKED while another has the turn. It ends when given back, or with the store's lease. */
int eb_dump_turn_take(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *turn,
		      struct eb_error *err);
void eb_dump_turn_give_back(struct eb_meta *meta, int64_t turn);
