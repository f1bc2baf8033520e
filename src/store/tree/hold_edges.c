#include "store/tree/hold_edges.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "proto/holds.pb-c.h"
#include "store/format/protobuf.h"
#include "store/format/sealed.h"
#include "store/tree/path.h"

#define RECORD_MAX 4096
#define HOLDERS_NAMED 8
#define NAMES_BYTES_MAX 500

static const char *const words[] = {
	[EB_EDGE_BY] = "by/",	  [EB_EDGE_FOR] = "for/",	 [EB_EDGE_WENT] = "went/",
	[EB_EDGE_CAME] = "came/", [EB_EDGE_PENDING] = "pending",
};

struct eb_hold_edge eb_edge_new(enum eb_edge_kind kind, const struct eb_name *name,
				const struct eb_name *other)
{
	struct eb_hold_edge edge = { .kind = kind, .name = *name, .made.time_ns = eb_wall_ns() };

	if (other)
		edge.other = *other;
	snprintf(edge.made.author, sizeof(edge.made.author), "%s", eb_user_at_host());
	return edge;
}

static struct eb_key key_of(const struct eb_meta *meta, const struct eb_hold_edge *edge)
{
	static const struct eb_keyspace relative;
	struct eb_key key = eb_key_under_name(&meta->ns->keys, EB_AREA_HOLD, &edge->name);
	struct eb_key end = edge->kind == EB_EDGE_PENDING
				    ? eb_key(&relative, words[edge->kind])
				    : eb_key_name(&relative, words[edge->kind], &edge->other);

	strncat(key.text, end.text, sizeof(key.text) - strlen(key.text) - 1);
	return key;
}

static struct eb_key other_end(const struct eb_meta *meta, const struct eb_hold_edge *edge)
{
	return key_of(meta, &(struct eb_hold_edge){ .kind = edge->kind ^ 1U,
						    .name = edge->other,
						    .other = edge->name });
}

static bool parse_kind(const char *rest, struct eb_hold_edge *edge)
{
	for (edge->kind = EB_EDGE_BY; edge->kind < EB_EDGE_PENDING; edge->kind++) {
		size_t size = strlen(words[edge->kind]);

		if (strncmp(rest, words[edge->kind], size) == 0)
			return eb_key_parse_name(rest + size, &edge->other, NULL);
	}
	return strcmp(rest, words[EB_EDGE_PENDING]) == 0;
}

bool eb_edge_open(const struct eb_meta *meta, const struct eb_kv *kv, struct eb_hold_edge *edge)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO_MESSAGE Etcdblob__HoldEdge *message = NULL;
	const char *rest = NULL;

	*edge = (struct eb_hold_edge){ .revision = kv->mod_revision };
	if (!eb_key_parse_name(eb_key_within(&meta->ns->keys, EB_AREA_HOLD, kv->key), &edge->name,
			       &rest) ||
	    !rest || !parse_kind(rest, edge))
		return false;
	if (eb_value_open(&meta->ns->keys, kv, &record, NULL) == 0)
		message = eb_message_unpack(&etcdblob__hold_edge__descriptor, eb_buf_span(&record),
					    RECORD_MAX);
	if (!message || message->time == 0)
		return edge->kind != EB_EDGE_PENDING;
	edge->made.time_ns = message->time;
	eb_field_to_text(message->author, edge->made.author, sizeof(edge->made.author));
	edge->purge = message->purge;
	edge->for_good = message->for_good;
	edge->generation_id = message->generation_id;
	return true;
}

int eb_edge_check(const struct eb_ctx *ctx, const struct eb_meta *meta, const struct eb_kv *kv,
		  int64_t revision, const char **fault, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_hold_edge edge;
	bool sound = eb_edge_open(meta, kv, &edge) && edge.made.time_ns != 0;

	*fault = sound ? NULL : "the record of a hold is unreadable";
	if (!sound || edge.kind == EB_EDGE_PENDING)
		return 0;

	struct eb_key key = other_end(meta, &edge);
	int r = eb_etcd_get(ctx, meta->ns->etcd,
			    (struct eb_get){ .key = key.text, .revision = revision }, &reply, err);

	if (r == 0 && !eb_reply_kv(reply, 0))
		*fault = "a hold is recorded for only one of its two files";
	return r;
}

int eb_plan_edges(struct eb_mutation *mutation, const struct eb_name *name,
		  struct eb_hold_edges *edges, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key prefix = eb_key_under_name(&mutation->ns->keys, EB_AREA_HOLD, name);
	int r = eb_etcd_get(mutation->ctx, mutation->ns->etcd,
			    (struct eb_get){ .key = prefix.text, .prefix = true }, &reply, err);

	*edges = (struct eb_hold_edges){ 0 };
	if (r < 0)
		return r;
	for (size_t i = 0; i < reply->results[0].kv_count; i++) {
		struct eb_hold_edge edge;

		if (eb_edge_open(mutation->meta, &reply->results[0].kvs[i], &edge))
			EB_PUSH(edges->items, edges->count, edge);
	}
	eb_txn_if_prefix(&mutation->txn, prefix.text, EB_MOD_REVISION, EB_LESS,
			 reply->revision + 1);
	return 0;
}

int eb_plan_edges_of(struct eb_mutation *mutation, const struct eb_name_state *state,
		     struct eb_hold_edges *edges, struct eb_error *err)
{
	if (state->has_holds)
		return eb_plan_edges(mutation, &state->name, edges, err);
	*edges = (struct eb_hold_edges){ 0 };
	eb_keep_unheld(mutation, state);
	return 0;
}

void eb_keep_unheld(struct eb_mutation *mutation, const struct eb_name_state *state)
{
	eb_txn_if_prefix(&mutation->txn,
			 eb_key_under_name(&mutation->ns->keys, EB_AREA_HOLD, &state->name).text,
			 EB_CREATE_REVISION, EB_EQUAL, 0);
}

void eb_edges_clear(struct eb_hold_edges *edges)
{
	free(edges->items);
	*edges = (struct eb_hold_edges){ 0 };
}

const struct eb_hold_edge *eb_edges_find(const struct eb_hold_edges *edges, enum eb_edge_kind kind,
					 const struct eb_name *other)
{
	for (size_t i = 0; i < edges->count; i++)
		if (edges->items[i].kind == kind &&
		    (!other || eb_name_equal(&edges->items[i].other, other)))
			return &edges->items[i];
	return NULL;
}

const struct eb_hold_edge *eb_edges_pending(const struct eb_hold_edges *edges,
					    const struct eb_name_state *state)
{
	const struct eb_hold_edge *mark = eb_edges_find(edges, EB_EDGE_PENDING, NULL);
	const struct eb_generation *current = &state->entry.generation;

	if (!mark || !state->entry.mode)
		return mark;

	bool saved_since = mark->generation_id ? mark->generation_id != current->id
					       : mark->made.time_ns < current->time_ns;

	return saved_since ? NULL : mark;
}

void eb_plan_end_pending(struct eb_mutation *mutation, const struct eb_name_state *state)
{
	const struct eb_hold_edge mark = { .kind = EB_EDGE_PENDING, .name = state->name };

	if (state->has_holds)
		eb_txn_delete(&mutation->txn, key_of(mutation->meta, &mark).text);
}

const struct eb_hold_edge *eb_edges_departure(const struct eb_hold_edges *edges,
					      const struct eb_name_state *state)
{
	const struct eb_hold_edge *latest = NULL;

	for (size_t i = 0; i < edges->count; i++) {
		const struct eb_hold_edge *edge = &edges->items[i];

		if (edge->kind == EB_EDGE_WENT && (!latest || edge->revision > latest->revision))
			latest = edge;
	}
	if (!latest || state->entry_revision || state->history.removed_ns > latest->made.time_ns)
		return NULL;
	return latest;
}

void eb_edge_write(struct eb_mutation *mutation, const struct eb_hold_edge *edge)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	Etcdblob__HoldEdge message = ETCDBLOB__HOLD_EDGE__INIT;
	struct eb_meta *meta = mutation->meta;

	message.time = edge->made.time_ns;
	message.author = eb_field_of_text(edge->made.author);
	message.purge = edge->purge;
	message.for_good = edge->for_good;
	message.generation_id = edge->generation_id;
	eb_message_pack(&message.base, &record);
	eb_value_put(&meta->ns->keys, &mutation->txn, key_of(meta, edge).text, eb_buf_span(&record),
		     0);
	if (edge->kind != EB_EDGE_PENDING)
		eb_value_put(&meta->ns->keys, &mutation->txn, other_end(meta, edge).text,
			     eb_buf_span(&record), 0);
}

void eb_edge_keep(struct eb_mutation *mutation, const struct eb_hold_edge *edge)
{
	eb_txn_if_revision(&mutation->txn, key_of(mutation->meta, edge).text, edge->revision);
}

void eb_edge_cut(struct eb_mutation *mutation, const struct eb_hold_edge *edge)
{
	eb_edge_keep(mutation, edge);
	eb_txn_delete(&mutation->txn, key_of(mutation->meta, edge).text);
	if (edge->kind != EB_EDGE_PENDING)
		eb_txn_delete(&mutation->txn, other_end(mutation->meta, edge).text);
}

static bool has_edges_of(const struct eb_hold_edges *edges, const struct eb_name *name)
{
	for (size_t i = 0; i < edges->count; i++)
		if (eb_name_equal(&edges->items[i].name, name))
			return true;
	return false;
}

/* Adds the hold edges of the name that a file came from, if they are still to follow it. */
static int add_earlier_edges(struct eb_mutation *mutation, struct eb_hold_edge came,
			     struct eb_hold_edges *all, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	int r = eb_name_state_read(mutation->ctx, mutation->meta, &came.other, &state, err);

	if (r == 0)
		r = eb_plan_edges(mutation, &came.other, &edges, err);

	const struct eb_hold_edge *went = r == 0 ? eb_edges_departure(&edges, &state) : NULL;

	if (!went || !eb_name_equal(&went->other, &came.name))
		return r;
	/* No name is visited twice, so the walk ends. */
	for (size_t i = 0; i < edges.count; i++)
		if (edges.items[i].kind != EB_EDGE_CAME ||
		    !has_edges_of(all, &edges.items[i].other))
			EB_PUSH(all->items, all->count, edges.items[i]);
	return r;
}

int eb_plan_holders(struct eb_mutation *mutation, const struct eb_hold_edges *edges,
		    struct eb_hold_edges *holders, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges all = { 0 };
	int r = 0;

	*holders = (struct eb_hold_edges){ 0 };
	for (size_t i = 0; i < edges->count; i++)
		EB_PUSH(all.items, all.count, edges->items[i]);
	for (size_t i = 0; r == 0 && i < all.count; i++) {
		if (all.items[i].kind == EB_EDGE_BY)
			EB_PUSH(holders->items, holders->count, all.items[i]);
		else if (all.items[i].kind == EB_EDGE_CAME)
			r = add_earlier_edges(mutation, all.items[i], &all, err);
	}
	return r;
}

int eb_held_error(const struct eb_ctx *ctx, struct eb_meta *meta,
		  const struct eb_hold_edges *holders, const char *remedy, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	size_t named = 0;

	for (; named < EB_MIN(holders->count, HOLDERS_NAMED) && names.size < NAMES_BYTES_MAX;
	     named++) {
		const struct eb_name *holder = &holders->items[named].other;
		EB_AUTO_FREE char *path = NULL;

		eb_path_of(ctx, meta, holder, &path, NULL);
		eb_buf_printf(&names, "%s%s", named ? ", " : "", path ? path : holder->text);
	}
	if (named < holders->count)
		eb_buf_printf(&names, " and %zu more", holders->count - named);
	if (!remedy)
		return eb_error_advise(err, EB_E_HELD, EB_REMEDY_END_HOLDS, "held for %s",
				       eb_buf_text(&names));
	return eb_error_set(err, EB_E_HELD, "held for %s; %s", eb_buf_text(&names), remedy);
}
