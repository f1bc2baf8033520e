/* note.h - the small records that sync keeps in a namespace.
 *
 * Notes lie where watches see them, and are sealed in an encrypted namespace. A save or a removal
 * can depend on a note and change it in its own transaction. A backup copies notes as they are, so
 * keep no etcd revision in one.
 */
#pragma once
#include "store/txn/mutate.h"

/* Returned by value. */
struct eb_note_key {
	char text[320];
};

/* A topic is one word; an id has up to EB_NAME_MAX bytes, or none. */
struct eb_note_key eb_note_key(const char *topic, const char *id);

/* An id for a text of any length. */
struct eb_id_text eb_note_id(const char *text);

/* The one note that a name can have. It lasts through every kind of save, and ends when the name
 * is removed or renamed for good (see EB_REMOVE_MAY_RETURN). */
struct eb_note_key eb_note_key_of(const struct eb_name *name);

struct eb_note {
	struct eb_note_key key;
	struct eb_name name; /* if it is a name's */
	int64_t revision;    /* 0: there is no such note */
	struct eb_buf value; /* empty if it is damaged */
};

struct eb_notes {
	struct eb_note *items;
	size_t count;
};

/* A missing note is no error. */
int eb_note_read(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_note_key key,
		 struct eb_note *note, struct eb_error *err);
void eb_note_clear(struct eb_note *note);

/* Those of a topic, or with NULL those of names, at one revision. */
int eb_notes_list(const struct eb_ctx *ctx, struct eb_meta *meta, const char *topic,
		  struct eb_notes *notes, struct eb_error *err);
void eb_notes_clear(struct eb_notes *notes);

enum eb_note_action {
	EB_NOTE_KEEP,
	EB_NOTE_PUT,
	EB_NOTE_DELETE,
};

/* Whatever it is part of fails with EB_E_CONFLICT unless the note still has this revision. */
struct eb_note_change {
	struct eb_note_key key;
	int64_t revision;
	enum eb_note_action action;
	struct eb_span value;
};

int eb_note_apply(const struct eb_ctx *ctx, struct eb_meta *meta,
		  const struct eb_note_change *change, struct eb_error *err);

/* To make the change in the transaction of a save or a removal. Borrows it. */
struct eb_extra_plan eb_note_plan(struct eb_note_change *change);
