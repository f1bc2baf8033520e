#include "sync/note.h"

#include <stdio.h>

#include "store/format/sealed.h"

#define NOTES_PER_PAGE 512

struct eb_note_key eb_note_key(const char *topic, const char *id)
{
	struct eb_note_key key;

	snprintf(key.text, sizeof(key.text), EB_AREA_NOTE "%s/%s", topic, id);
	return key;
}

struct eb_id_text eb_note_id(const char *text)
{
	struct eb_id hash = eb_id_of(NULL, EB_CHUNK_DATA, eb_span_text(text));

	return eb_id_text(&hash);
}

static struct eb_note_key key_from(const char *text)
{
	struct eb_note_key key;

	snprintf(key.text, sizeof(key.text), "%.*s", (int)sizeof(key.text) - 1, text);
	return key;
}

struct eb_note_key eb_note_key_of(const struct eb_name *name)
{
	static const struct eb_keyspace relative;

	return key_from(eb_key_name(&relative, EB_AREA_NAME_NOTE, name).text);
}

static void open_note(const struct eb_meta *meta, const struct eb_kv *kv, struct eb_note *note)
{
	note->key = key_from(kv->key + meta->ns->keys.root_size);
	note->revision = kv->mod_revision;
	if (eb_value_open(&meta->ns->keys, kv, &note->value, NULL) < 0)
		eb_buf_clear(&note->value);
	eb_key_parse_name(eb_key_within(&meta->ns->keys, EB_AREA_NAME_NOTE, kv->key), &note->name,
			  NULL);
}

int eb_note_read(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_note_key key,
		 struct eb_note *note, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = eb_etcd_get(ctx, meta->ns->etcd,
			    (struct eb_get){ .key = eb_key(&meta->ns->keys, key.text).text },
			    &reply, err);

	*note = (struct eb_note){ .key = key };
	if (r == 0 && eb_reply_kv(reply, 0))
		open_note(meta, eb_reply_kv(reply, 0), note);
	return r;
}

void eb_note_clear(struct eb_note *note)
{
	eb_buf_clear(&note->value);
	*note = (struct eb_note){ 0 };
}

struct listing {
	struct eb_meta *meta;
	struct eb_notes *notes;
};

static int list_note(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct listing *listing = context;
	struct eb_note note = { 0 };

	(void)err;
	open_note(listing->meta, kv, &note);
	EB_PUSH(listing->notes->items, listing->notes->count, note);
	return 0;
}

int eb_notes_list(const struct eb_ctx *ctx, struct eb_meta *meta, const char *topic,
		  struct eb_notes *notes, struct eb_error *err)
{
	struct eb_note_key area = topic ? eb_note_key(topic, "") : key_from(EB_AREA_NAME_NOTE);
	struct listing listing = { meta, notes };
	int64_t revision = 0;

	*notes = (struct eb_notes){ 0 };

	int r = eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, area.text).text,
			     NOTES_PER_PAGE, &revision, list_note, &listing, err);

	if (r < 0)
		eb_notes_clear(notes);
	return r;
}

void eb_notes_clear(struct eb_notes *notes)
{
	for (size_t i = 0; i < notes->count; i++)
		eb_note_clear(&notes->items[i]);
	free(notes->items);
	*notes = (struct eb_notes){ 0 };
}

static int plan_change(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_note_clear) struct eb_note note = { 0 };
	const struct eb_note_change *change = context;
	struct eb_key key = eb_key(&mutation->ns->keys, change->key.text);

	/* A first try leaves the check to the compare. */
	if (mutation->fresh) {
		int r = eb_note_read(mutation->ctx, mutation->meta, change->key, &note, err);

		if (r < 0)
			return r;
		if (note.revision != change->revision)
			return eb_error_set(err, EB_E_CONFLICT,
					    "conflict: someone else changed it first; try again");
	}
	eb_txn_if_revision(&mutation->txn, key.text, change->revision);
	if (change->action == EB_NOTE_PUT)
		eb_value_put(&mutation->ns->keys, &mutation->txn, key.text, change->value, 0);
	if (change->action == EB_NOTE_DELETE)
		eb_txn_delete(&mutation->txn, key.text);
	return 0;
}

int eb_note_apply(const struct eb_ctx *ctx, struct eb_meta *meta,
		  const struct eb_note_change *change, struct eb_error *err)
{
	return eb_mutate(ctx, meta, plan_change, (void *)change, NULL, err);
}

struct eb_extra_plan eb_note_plan(struct eb_note_change *change)
{
	return (struct eb_extra_plan){ plan_change, change };
}
