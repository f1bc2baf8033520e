/* dump.c - read a namespace at one revision, holding nothing back from its writers or collector.
 *
 * Records are small and are read first, so little time passes in which a compaction matters. A
 * chunk never changes, so once the revision is compacted, today's copy will do. Only a chunk that
 * has been collected as well, or a change of the settings, forces a new start.
 */
#include "backup/dump.h"

#include "backup/dump_check.h"
#include "backup/dump_keys.h"

#define CHUNKS_PER_CALL 8

struct dumper {
	const struct eb_ctx *ctx;
	struct eb_namespace *ns;
	const struct eb_dump_sink *sink;
	const struct eb_omission *omission;
	struct eb_dump_check check;
	int64_t revision; /* for chunks; 0 once the dump's own is compacted */
	int64_t records_revision;

	/* The call that is under way, for check.needs[first] and those after it. */
	struct eb_call *call;
	size_t first;
	size_t count;
};

static void dumper_clear(struct dumper *dumper)
{
	eb_call_abandon(dumper->call);
	eb_dump_check_clear(&dumper->check);
}

int eb_dump_start(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_dump *dump,
		  struct eb_error *err)
{
	static const struct eb_omission nothing;
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&ns->keys, EB_AREA_SETTINGS);
	int r = eb_etcd_get(ctx, ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);

	*dump = (struct eb_dump){ .epoch = eb_etcd_epoch(ns->etcd), .omission = &nothing };
	if (r == 0)
		r = eb_namespace_learn_settings(ns, eb_reply_kv(reply, 0), err);
	if (r < 0)
		return r;

	struct eb_span settings = eb_reply_kv(reply, 0)->value;

	eb_buf_append(&dump->settings, settings.data, settings.size);
	dump->revision = reply->revision;
	return 0;
}

void eb_dump_clear(struct eb_dump *dump)
{
	eb_buf_clear(&dump->settings);
}

static int take_record(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf scratch = { 0 };
	struct dumper *dumper = context;
	const char *key = kv->key + dumper->ns->keys.root_size;
	struct eb_span value = kv->value;

	if (!eb_omission_keeps_record(dumper->omission, key, &value, &scratch))
		return 0;

	int r = eb_dump_check_record(&dumper->check, key, value, err);

	return r < 0 ? r : dumper->sink->record(key, value, dumper->sink->context, err);
}

/* Leaves no call if nothing from `first` on is known to be needed yet. */
static void ask_for_chunks(struct dumper *dumper, size_t first)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	dumper->first = first;
	dumper->count = EB_MIN(dumper->check.need_count - first, CHUNKS_PER_CALL);
	for (size_t i = 0; i < dumper->count; i++) {
		struct eb_key key = eb_key_chunk(&dumper->ns->keys, EB_AREA_DATA,
						 &dumper->check.needs[first + i]->id);

		eb_txn_get(&txn, (struct eb_get){ .key = key.text, .revision = dumper->revision });
	}
	/* After a rekey, today's copy may need a key that the dump's settings lack. */
	if (dumper->revision == 0)
		eb_txn_if(&txn, eb_key(&dumper->ns->keys, EB_AREA_SETTINGS).text, EB_MOD_REVISION,
			  EB_LESS, dumper->records_revision + 1);
	dumper->call =
		dumper->count ? eb_etcd_txn_start(dumper->ctx, dumper->ns->etcd, &txn) : NULL;
}

static int take_chunk(struct dumper *dumper, const struct eb_id *id, const struct eb_kv *kv,
		      struct eb_error *err)
{
	const struct eb_buf *own = eb_omission_own_chunk(dumper->omission, id);

	if (!own && !kv && dumper->revision == 0)
		return eb_error_set(err, EB_E_COMPACTED,
				    "chunks were collected and etcd was compacted");
	if (!own && !kv)
		return eb_error_set(err, EB_E_CORRUPT, "chunk %.16s is missing",
				    eb_id_text(id).text);

	struct eb_span stored = own ? eb_buf_span(own) : kv->value;
	int r = eb_omission_check_chunk(dumper->omission, id, err);

	if (r == 0)
		r = eb_dump_check_chunk(&dumper->check, id, stored, err);
	return r < 0 ? r : dumper->sink->chunk(id, stored, dumper->sink->context, err);
}

/* The next batch is on its way while this one is checked and passed on. */
static int take_batch(struct dumper *dumper, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t first = dumper->first;
	size_t count = dumper->count;
	int r = eb_call_finish(dumper->ctx, EB_TAKE(dumper->call), &reply, err);

	if (r == EB_E_COMPACTED && dumper->revision != 0) {
		dumper->revision = 0;
		ask_for_chunks(dumper, first);
		return 0;
	}
	if (r < 0)
		return r;
	if (!reply->succeeded)
		return eb_error_set(err, EB_E_COMPACTED,
				    "the settings changed and etcd was compacted");
	ask_for_chunks(dumper, first + count);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = take_chunk(dumper, &dumper->check.needs[first + i]->id, eb_reply_kv(reply, i),
			       err);
	if (r == 0 && !dumper->call)
		ask_for_chunks(dumper, first + count);
	return r;
}

int eb_dump_run(const struct eb_ctx *ctx, struct eb_namespace *ns, const struct eb_dump *dump,
		const struct eb_dump_sink *sink, struct eb_dump_totals *totals,
		struct eb_error *err)
{
	EB_CLEANUP(dumper_clear)
	struct dumper dumper = {
		.ctx = ctx,
		.ns = ns,
		.sink = sink,
		.omission = dump->omission,
		.check = { .cipher = ns->keys.coding.cipher, .totals.opened = true },
		.revision = dump->revision,
		.records_revision = dump->revision,
	};
	int r = eb_dump_each_record(ctx, ns, dump->revision, take_record, &dumper, err);

	/* After a restore of etcd's own snapshot, the same revision may name another state. */
	if (r == 0 && eb_etcd_epoch(ns->etcd) != dump->epoch)
		return eb_error_set(err, EB_E_COMPACTED, "the connection to etcd broke");
	if (r == 0)
		ask_for_chunks(&dumper, 0);
	while (r == 0 && dumper.call)
		r = take_batch(&dumper, err);
	*totals = dumper.check.totals;
	return r != 0 ? r : eb_dump_check_end(&dumper.check, err);
}
