#include "store/bundle/finish.h"

#include <errno.h>

#include "base/log.h"
#include "base/parallel.h"
#include "base/system.h"
#include "store/bundle/read.h"
#include "store/bundle/snapshot.h"
#include "store/format/sealed.h"
#include "store/tree/path.h"
#include "store/txn/garbage_hint.h"

#define THREADS 16
#define POLL_MS 25
#define STALLED_MS 1000

#define ENDED EB_E_PRIVATE /* by someone else */

struct wave {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	const struct eb_steps *steps;
	int64_t began;
	size_t first;
	size_t end;
};

struct batch {
	const struct wave *wave;
	size_t first;
	size_t end;
	size_t planned; /* the end of what the last plan had room for */
};

static struct eb_key key_of(const struct eb_meta *meta)
{
	return eb_key(&meta->ns->keys, EB_AREA_PUBLICATION);
}

static int plan_batch(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	struct batch *batch = context;
	EB_CLEANUP(eb_steps_plan_clear)
	struct eb_steps_plan plan = { .mutation = mutation, .steps = batch->wave->steps };

	batch->planned = batch->first;

	int r = eb_plan_steps(&plan, &batch->planned, batch->end, err);

	if (r == 0 && plan.publication.revision != batch->wave->began)
		return ENDED;
	if (r < 0 || !eb_txn_has_writes(&mutation->txn))
		return r;
	eb_txn_if(&mutation->txn, key_of(mutation->meta).text, EB_CREATE_REVISION, EB_EQUAL,
		  batch->wave->began);
	eb_txn_touch(&mutation->txn, key_of(mutation->meta).text);
	if (plan.freed > 0)
		eb_hint_garbage(mutation, plan.freed);
	return 0;
}

static int run_batch(size_t index, void *context, struct eb_error *err)
{
	const struct wave *wave = context;
	struct batch batch = { .wave = wave, .first = wave->first + index * EB_STATES_PER_READ };
	int r = 0;

	batch.end = EB_MIN(batch.first + EB_STATES_PER_READ, wave->end);
	for (; r == 0 && batch.first < batch.end; batch.first = batch.planned)
		r = eb_mutate_bookkeeping(wave->ctx, wave->meta, plan_batch, &batch, NULL, err);
	return r;
}

static int end_publication(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t began,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_if(&txn, key_of(meta).text, EB_CREATE_REVISION, EB_EQUAL, began);
	eb_txn_delete(&txn, key_of(meta).text);
	return eb_etcd_txn(ctx, meta->ns->etcd, &txn, NULL, err);
}

int eb_finish_steps(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_steps *steps,
		    int64_t began, struct eb_error *err)
{
	struct wave wave = { .ctx = ctx, .meta = meta, .steps = steps, .began = began };
	int r = 0;

	for (; r == 0 && wave.first < steps->count; wave.first = wave.end) {
		wave.end = eb_wave_end(steps, wave.first);
		r = eb_parallel(ctx, (wave.end - wave.first - 1) / EB_STATES_PER_READ + 1, THREADS,
				run_batch, &wave, err);
	}
	if (r == 0)
		r = end_publication(ctx, meta, began, err);
	return r == ENDED ? 0 : eb_nothing_changed(ctx, r, err);
}

int eb_finish_tree(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_entry *bundle,
		   const struct eb_tree *wanted, int64_t began, struct eb_error *err)
{
	EB_CLEANUP(eb_snapshot_clear) struct eb_snapshot live = { 0 };
	struct eb_name_state top = { .entry = { .mode = bundle->mode,
						.directory = bundle->directory } };
	int r = eb_revision_now(ctx, meta->ns, &top.revision, err);

	if (r == 0)
		r = eb_snapshot_read(ctx, meta, &top, false, &live, err);
	if (r < 0)
		return r;

	EB_CLEANUP(eb_steps_clear)
	struct eb_steps steps =
		eb_steps_between(&live.tree, wanted, eb_namespace_has_damage(meta->ns));

	steps.bundle = bundle;
	return eb_finish_steps(ctx, meta, &steps, began, err);
}

static int take_over(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_kv *kv,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry bundle = { 0 };
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree wanted = { 0 };
	struct eb_error why = { 0 };
	int r = eb_open_entry(&io->ns->keys, kv, &bundle, &why);

	if (r == 0 && eb_is_bundle(&bundle.generation))
		r = eb_stored_tree_load(ctx, io, &(struct eb_name){ 0 }, &bundle.generation, 0,
					&wanted, &why);
	if (r == 0)
		r = eb_finish_tree(ctx, io->meta, &bundle, &wanted.tree, kv->create_revision, &why);
	if (r == EB_E_CORRUPT) {
		eb_log(EB_LOG_ERROR, "a bundle stays half replaced, and has to be saved again: %s",
		       eb_error_message(&why).text);
		r = end_publication(ctx, io->meta, kv->create_revision, &why);
	}
	if (r == -EACCES)
		return eb_error_advise(err, r, EB_REMEDY_FINISH_PUBLICATION,
				       "the publisher of this bundle stopped halfway");
	if (r < 0 && r != EB_E_COMPACTED)
		return eb_error_copy(err, r, &why);
	return 0;
}

static int await_end(const struct eb_ctx *ctx, struct eb_io *io, struct eb_error *err)
{
	int64_t began = 0;
	int64_t seen = 0;
	int64_t seen_ms = 0;

	for (;;) {
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		int r = eb_etcd_get(ctx, io->ns->etcd,
				    (struct eb_get){ .key = key_of(io->meta).text }, &reply, err);
		const struct eb_kv *kv = r == 0 ? eb_reply_kv(reply, 0) : NULL;

		if (!kv || (began && kv->create_revision != began))
			return r;
		began = kv->create_revision;
		if (kv->mod_revision != seen) {
			seen = kv->mod_revision;
			seen_ms = eb_monotonic_ms();
		}
		r = eb_monotonic_ms() - seen_ms >= STALLED_MS ? take_over(ctx, io, kv, err)
							      : eb_ctx_sleep(ctx, POLL_MS, err);
		if (r < 0)
			return r;
	}
}

int eb_publication_await(const struct eb_ctx *ctx, void *context, uint64_t bundle,
			 uint64_t directory, struct eb_error *err)
{
	struct eb_io *io = context;
	int r = directory == bundle ? 1 : eb_lies_within(ctx, io->meta, directory, bundle, err);

	if (r <= 0)
		return r == -ENOENT || r == EB_E_CORRUPT ? 0 : r;
	r = await_end(ctx, io, err);
	return r < 0 ? r : 1;
}

int eb_publication_settle(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_error *err)
{
	return await_end(ctx, meta->io, err);
}
