#include "sync/pause.h"

#include <string.h>

#include "base/text.h"
#include "store/format/sealed.h"
#include "sync/note.h"

#define EVERY_PATH "all"
#define KEYS_PER_PAGE 1024

static int take_key(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct eb_pause *pause = context;
	const char *last = strrchr(kv->key, '/') + 1;

	(void)err;
	if (strcmp(last, EVERY_PATH) == 0)
		pause->on = true;
	else
		eb_map_put(&pause->resumed, eb_span_text(last), NULL);
	return 0;
}

int eb_pause_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_pause *pause,
		  struct eb_error *err)
{
	int64_t revision = 0;

	*pause = (struct eb_pause){ 0 };
	return eb_etcd_scan(ctx, store->ns->etcd, eb_key(&store->ns->keys, EB_AREA_SYNC_PAUSE).text,
			    KEYS_PER_PAGE, &revision, take_key, pause, err);
}

bool eb_pause_covers(const struct eb_pause *pause, const char *path)
{
	return pause->on && !eb_map_has(&pause->resumed, eb_span_text(eb_note_id(path).text));
}

void eb_pause_clear(struct eb_pause *pause)
{
	eb_map_clear(&pause->resumed);
	pause->on = false;
}

bool eb_pause_needed_for(const char *key)
{
	return eb_starts_with(key, EB_AREA_NOTE "sync-");
}

void eb_pause_put(const struct eb_keyspace *keys, struct eb_txn *txn)
{
	eb_txn_put(txn, eb_key(keys, EB_AREA_SYNC_PAUSE EVERY_PATH).text, eb_span_text(""), 0);
}

static int plan_end(struct eb_mutation *mutation, void *path, struct eb_error *err)
{
	struct eb_key area = eb_key(&mutation->ns->keys, EB_AREA_SYNC_PAUSE);
	EB_AUTO_FREE char *key = path ? eb_format("%s%s", area.text, eb_note_id(path).text) : NULL;

	(void)err;
	if (key)
		eb_txn_put(&mutation->txn, key, eb_span_text(""), 0);
	else
		eb_txn_delete_prefix(&mutation->txn, area.text);
	/* No watch sees the pause, but agents read it again when a note changes. */
	eb_value_put(&mutation->ns->keys, &mutation->txn,
		     eb_key(&mutation->ns->keys, eb_note_key("resumed", "").text).text,
		     eb_span_text(""), 0);
	return 0;
}

int eb_pause_end(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_error *err)
{
	EB_CLEANUP(eb_pause_clear) struct eb_pause pause = { 0 };
	int r = eb_pause_read(ctx, store, &pause, err);

	if (r < 0 || !(path ? eb_pause_covers(&pause, path) : pause.on))
		return r;
	return eb_mutate(ctx, store->meta, plan_end, (void *)path, NULL, err);
}
