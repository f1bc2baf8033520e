#include "commands/holds.h"

#include <string.h>

#include "cli/cli.h"
#include "store/tree/path.h"
#include "store/tree/presence.h"

#define PRESENT "present"

static int describe(struct eb_store *store, const struct eb_hold *hold, struct eb_shown_hold *shown,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_presence_clear) struct eb_presence presence = { 0 };
	int r = eb_presence_read(eb_cli_ctx, store->meta, &hold->other, &presence, err);

	if (r == EB_E_CORRUPT || r == EB_E_TOO_NEW)
		shown->state = "damaged";
	else if (r < 0)
		return r;
	else if (presence.entry.mode)
		shown->state = PRESENT;
	else
		shown->state = presence.awaited_ms ? "awaited" : "gone";
	shown->added = hold->added;
	return eb_path_of(eb_cli_ctx, store->meta, &hold->other, &shown->path, err);
}

int eb_shown_holds_read(struct eb_store *store, const struct eb_name *name,
			struct eb_shown_holds *shown, struct eb_error *err)
{
	const struct eb_holds *holds = &shown->holds;
	int r = eb_holds_read(eb_cli_ctx, store->meta, name, &shown->holds, err);

	shown->holders = eb_alloc(holds->holder_count + 1, sizeof(*shown->holders));
	shown->needs = eb_alloc(holds->need_count + 1, sizeof(*shown->needs));
	for (size_t i = 0; r == 0 && i < holds->holder_count; i++)
		r = describe(store, &holds->holders[i], &shown->holders[i], err);
	for (size_t i = 0; r == 0 && i < holds->need_count; i++)
		r = describe(store, &holds->needs[i], &shown->needs[i], err);
	return r;
}

void eb_shown_holds_clear(struct eb_shown_holds *shown)
{
	for (size_t i = 0; i < shown->holds.holder_count; i++)
		free(shown->holders[i].path);
	for (size_t i = 0; i < shown->holds.need_count; i++)
		free(shown->needs[i].path);
	free(shown->holders);
	free(shown->needs);
	eb_holds_clear(&shown->holds);
	*shown = (struct eb_shown_holds){ 0 };
}

static void add_attribution(json_t *object, const struct eb_attribution *signature)
{
	eb_json_time(object, "since", signature->time_ns);
	eb_json_text(object, "author", signature->author);
}

static void add_list(json_t *list, const struct eb_shown_hold *holds, size_t count)
{

	for (size_t i = 0; i < count; i++) {
		json_t *object = eb_json_append(list);

		eb_json_text(object, "path", holds[i].path);
		eb_json_text(object, "state", holds[i].state);
		add_attribution(object, &holds[i].added);
	}
}

void eb_json_holds(json_t *object, const struct eb_shown_holds *shown)
{
	const struct eb_holds *holds = &shown->holds;

	add_list(eb_json_array(object, "holders"), shown->holders, holds->holder_count);
	add_list(eb_json_array(object, "needs"), shown->needs, holds->need_count);
	json_t *pending = eb_json_object(object, "pending_deletion", holds->pending);
	if (pending) {
		add_attribution(pending, &holds->marked);
		eb_json_bool(pending, "purge", holds->purge);
	}
}

char *eb_pending_text(const struct eb_holds *holds)
{
	if (!holds->pending)
		return NULL;
	return eb_format("pending since %s, by %s%s", eb_text_time(holds->marked.time_ns).text,
			 holds->marked.author, holds->purge ? ", with its history" : "");
}

char *eb_shown_hold_text(const struct eb_shown_hold *hold)
{
	return strcmp(hold->state, PRESENT) == 0 ? eb_strdup(hold->path)
						 : eb_format("%s (%s)", hold->path, hold->state);
}

static void add_rows(struct eb_table *table, const char *label, const struct eb_shown_hold *holds,
		     size_t count)
{
	for (size_t i = 0; i < count; i++) {
		EB_AUTO_FREE char *text = eb_shown_hold_text(&holds[i]);

		eb_table_field(table, label, "%s", text);
	}
}

void eb_table_holds(struct eb_table *table, const struct eb_shown_holds *shown)
{
	EB_AUTO_FREE char *pending = eb_pending_text(&shown->holds);

	add_rows(table, "Held for:", shown->holders, shown->holds.holder_count);
	add_rows(table, "Needs:", shown->needs, shown->holds.need_count);
	if (pending)
		eb_table_field(table, "Deletion:", "%s", pending);
}
