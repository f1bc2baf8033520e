#include "store/tree/hold_edges.h"

#include <errno.h>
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
	[EB_TIE_BY] = "by/",	 [EB_TIE_FOR] = "for/",	       [EB_TIE_WENT] = "went/",
	[EB_TIE_CAME] = "came/", [EB_TIE_PENDING] = "pending",
};

struct eb_tie eb_tie_new(enum eb_tie_kind kind, const struct eb_name *name,
			 const struct eb_name *other)
{
	struct eb_tie tie = { .kind = kind, .name = *name, .made.time_ns = eb_wall_ns() };

	if (other)
		tie.other = *other;
	snprintf(tie.made.author, sizeof(tie.made.author), "%s", eb_user_at_host());
	return tie;
}

static struct eb_key key_of(const struct eb_meta *meta, const struct eb_tie *tie)
{
	static const struct eb_keyspace relative;
	struct eb_key key = eb_key_under_name(&meta->ns->keys, EB_AREA_TIE, &tie->name);
	struct eb_key end = tie->kind == EB_TIE_PENDING
				    ? eb_key(&relative, words[tie->kind])
				    : eb_key_name(&relative, words[tie->kind], &tie->other);

	strncat(key.text, end.text, sizeof(key.text) - strlen(key.text) - 1);
	return key;
}

static struct eb_key other_end(const struct eb_meta *meta, const struct eb_tie *tie)
{
	return key_of(
		meta,
		&(struct eb_tie){ .kind = tie->kind ^ 1U, .name = tie->other, .other = tie->name });
}

static bool parse_kind(const char *rest, struct eb_tie *tie)
{
	for (tie->kind = EB_TIE_BY; tie->kind < EB_TIE_PENDING; tie->kind++) {
		size_t size = strlen(words[tie->kind]);

		if (strncmp(rest, words[tie->kind], size) == 0)
			return eb_key_parse_name(rest + size, &tie->other, NULL);
	}
	return strcmp(rest, words[EB_TIE_PENDING]) == 0;
}

bool eb_tie_open(const struct eb_meta *meta, const struct eb_kv *kv, struct eb_tie *tie)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO_MESSAGE Etcdblob__Tie *message = NULL;
	const char *rest = NULL;

	*tie = (struct eb_tie){ .revision = kv->mod_revision };
	if (!eb_key_parse_name(eb_key_within(&meta->ns->keys, EB_AREA_TIE, kv->key), &tie->name,
			       &rest) ||
	    !rest || !parse_kind(rest, tie))
		return false;
	if (eb_value_open(&meta->ns->keys, kv, &record, NULL) == 0)
		message = eb_message_unpack(&etcdblob__tie__descriptor, eb_buf_span(&record),
					    RECORD_MAX);
	if (!message || message->time == 0)
		return tie->kind != EB_TIE_PENDING;
	tie->made.time_ns = message->time;
	eb_field_to_text(message->author, tie->made.author, sizeof(tie->made.author));
	tie->purge = message->purge;
	tie->for_good = message->for_good;
	return true;
}

int eb_tie_check(const struct eb_ctx *ctx, const struct eb_meta *meta, const struct eb_kv *kv,
		 int64_t revision, const char **fault, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_tie tie;
	bool sound = eb_tie_open(meta, kv, &tie) && tie.made.time_ns != 0;

	*fault = sound ? NULL : "the record of a hold is unreadable";
	if (!sound || tie.kind == EB_TIE_PENDING)
		return 0;

	struct eb_key key = other_end(meta, &tie);
	int r = eb_etcd_get(ctx, meta->ns->etcd,
			    (struct eb_get){ .key = key.text, .revision = revision }, &reply, err);

	if (r == 0 && !eb_reply_kv(reply, 0))
		*fault = "a hold is recorded for only one of its two files";
	return r;
}

int eb_plan_ties(struct eb_mutation *plan, const struct eb_name *name, struct eb_ties *ties,
		 struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key prefix = eb_key_under_name(&plan->ns->keys, EB_AREA_TIE, name);
	int r = eb_etcd_get(plan->ctx, plan->ns->etcd,
			    (struct eb_get){ .key = prefix.text, .prefix = true }, &reply, err);

	*ties = (struct eb_ties){ 0 };
	if (r < 0)
		return r;
	for (size_t i = 0; i < reply->results[0].kv_count; i++) {
		struct eb_tie tie;

		if (eb_tie_open(plan->meta, &reply->results[0].kvs[i], &tie))
			EB_PUSH(ties->items, ties->count, tie);
	}
	eb_txn_if_prefix(&plan->txn, prefix.text, EB_MOD_REVISION, EB_LESS, reply->revision + 1);
	return 0;
}

int eb_slot_ties(struct eb_mutation *plan, const struct eb_slot *slot, struct eb_ties *ties,
		 struct eb_error *err)
{
	if (slot->has_ties)
		return eb_plan_ties(plan, &slot->name, ties, err);
	*ties = (struct eb_ties){ 0 };
	eb_slot_keep_untied(plan, slot);
	return 0;
}

void eb_slot_keep_untied(struct eb_mutation *plan, const struct eb_slot *slot)
{
	eb_txn_if_prefix(&plan->txn,
			 eb_key_under_name(&plan->ns->keys, EB_AREA_TIE, &slot->name).text,
			 EB_CREATE_REVISION, EB_EQUAL, 0);
}

void eb_ties_clear(struct eb_ties *ties)
{
	free(ties->items);
	*ties = (struct eb_ties){ 0 };
}

const struct eb_tie *eb_ties_find(const struct eb_ties *ties, enum eb_tie_kind kind,
				  const struct eb_name *other)
{
	for (size_t i = 0; i < ties->count; i++)
		if (ties->items[i].kind == kind &&
		    (!other || eb_name_equal(&ties->items[i].other, other)))
			return &ties->items[i];
	return NULL;
}

const struct eb_tie *eb_ties_departure(const struct eb_ties *ties, const struct eb_slot *slot)
{
	const struct eb_tie *latest = NULL;

	for (size_t i = 0; i < ties->count; i++) {
		const struct eb_tie *tie = &ties->items[i];

		if (tie->kind == EB_TIE_WENT && (!latest || tie->revision > latest->revision))
			latest = tie;
	}
	if (!latest || slot->entry_revision || slot->history.removed_ns > latest->made.time_ns)
		return NULL;
	return latest;
}

void eb_tie_write(struct eb_mutation *plan, const struct eb_tie *tie)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	Etcdblob__Tie message = ETCDBLOB__TIE__INIT;
	struct eb_meta *meta = plan->meta;

	message.time = tie->made.time_ns;
	message.author = eb_field_of_text(tie->made.author);
	message.purge = tie->purge;
	message.for_good = tie->for_good;
	eb_message_pack(&message.base, &record);
	eb_value_put(&meta->ns->keys, &plan->txn, key_of(meta, tie).text, eb_buf_span(&record), 0);
	if (tie->kind != EB_TIE_PENDING)
		eb_value_put(&meta->ns->keys, &plan->txn, other_end(meta, tie).text,
			     eb_buf_span(&record), 0);
}

void eb_tie_keep(struct eb_mutation *plan, const struct eb_tie *tie)
{
	eb_txn_if_revision(&plan->txn, key_of(plan->meta, tie).text, tie->revision);
}

void eb_tie_cut(struct eb_mutation *plan, const struct eb_tie *tie)
{
	eb_tie_keep(plan, tie);
	eb_txn_delete(&plan->txn, key_of(plan->meta, tie).text);
	if (tie->kind != EB_TIE_PENDING)
		eb_txn_delete(&plan->txn, other_end(plan->meta, tie).text);
}

static bool has_ties_of(const struct eb_ties *ties, const struct eb_name *name)
{
	for (size_t i = 0; i < ties->count; i++)
		if (eb_name_equal(&ties->items[i].name, name))
			return true;
	return false;
}

/* Adds the ties of the name that a file came from, if they are still to follow it. */
static int add_earlier_ties(struct eb_mutation *plan, struct eb_tie came, struct eb_ties *all,
			    struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot slot = { 0 };
	EB_CLEANUP(eb_ties_clear) struct eb_ties ties = { 0 };
	int r = eb_slot_read(plan->ctx, plan->meta, &came.other, &slot, err);

	if (r == 0)
		r = eb_plan_ties(plan, &came.other, &ties, err);

	const struct eb_tie *went = r == 0 ? eb_ties_departure(&ties, &slot) : NULL;

	if (!went || !eb_name_equal(&went->other, &came.name))
		return r;
	/* No name is visited twice, so the walk ends. */
	for (size_t i = 0; i < ties.count; i++)
		if (ties.items[i].kind != EB_TIE_CAME || !has_ties_of(all, &ties.items[i].other))
			EB_PUSH(all->items, all->count, ties.items[i]);
	return r;
}

int eb_plan_holders(struct eb_mutation *plan, const struct eb_ties *ties, struct eb_ties *holders,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_ties_clear) struct eb_ties all = { 0 };
	int r = 0;

	*holders = (struct eb_ties){ 0 };
	for (size_t i = 0; i < ties->count; i++)
		EB_PUSH(all.items, all.count, ties->items[i]);
	for (size_t i = 0; r == 0 && i < all.count; i++) {
		if (all.items[i].kind == EB_TIE_BY)
			EB_PUSH(holders->items, holders->count, all.items[i]);
		else if (all.items[i].kind == EB_TIE_CAME)
			r = add_earlier_ties(plan, all.items[i], &all, err);
	}
	return r;
}

int eb_held_error(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_ties *holders,
		  const char *remedy, struct eb_error *err)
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
