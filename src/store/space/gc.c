/* gc.c - one pass of the collector.
 *
 * It marks from every entry, history and pin at one revision R. L is the lesser of R and the
 * creation revision of the oldest writer key at R.
 *
 * C1  A chunk is deleted only if it has no mark and its stamp is older than L. A writer that had
 *     committed by R is marked. One that was alive at R, or began later, stamps after L. A chunk
 *     that a writer takes from its base without a stamp is kept by that base, which its commit
 *     compares.
 * C2  The delete compares the stamp, so a writer that wants the chunk meanwhile wins. That also
 *     makes a second or late copy of the delete harmless.
 * C3  Data, stamp and damage mark go in one transaction.
 * C4  If any root cannot be read, nothing is deleted.
 * C5  Marks hold only for the cluster that they were read from, not for one restored from a
 *     snapshot. So a pass starts again after a reconnect. A delete may itself be what finds the
 *     new connection, so it also compares a fence key that the pass wrote after R. Where etcd takes
 * no put, the oldest stamp of each batch is deleted first, alone, and the batch compares that it is
 *     missing. A snapshot that has the batch's other stamps, and lacks that one, is later than R.
 *     In a restored cluster that first delete costs a stamp, which no read needs.
 */
#include "store/space/gc.h"

#include <errno.h>

#include "base/system.h"
#include "store/namespace/clock.h"
#include "store/space/gc_state.h"
#include "store/space/mark.h"
#include "store/space/quota.h"

#define BATCH (EB_TXN_MAX_OPS / 3)
#define TRIES 5

struct sweep {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	const struct eb_marks *marks;
	bool dry_run;
	struct eb_collect_report *report;
	struct eb_stamp batch[BATCH];
	size_t count;
	bool fence_tried;
	int64_t fence; /* its revision; 0: there is none */
};

static int check_epoch(struct eb_space *space, const struct eb_marks *marks, struct eb_error *err)
{
	if (eb_etcd_epoch(space->ns->etcd) == marks->epoch)
		return 0;
	return eb_error_set(err, EB_E_COMPACTED, "the connection to etcd was lost meanwhile");
}

static void count_deleted(struct eb_collect_report *report, const struct eb_stamp *stamp)
{
	report->deleted_chunks++;
	report->deleted_bytes += stamp->stored_size;
}

static void count_kept(struct eb_collect_report *report, const struct eb_stamp *stamp, bool busy)
{
	report->kept_chunks++;
	report->kept_bytes += stamp->stored_size;
	report->busy_bytes += busy ? stamp->stored_size : 0;
}

static void plan_deletes(const struct sweep *sweep, struct eb_txn *txn)
{
	const struct eb_keyspace *keys = &sweep->space->ns->keys;

	eb_txn_delete(txn, eb_key(keys, EB_AREA_TALLY).text);
	if (sweep->fence > 0) /* C5 */
		eb_txn_if(txn, eb_key(keys, EB_AREA_FENCE).text, EB_MOD_REVISION, EB_GREATER,
			  sweep->fence - 1);
	for (size_t i = 0; i < sweep->count; i++) {
		const struct eb_id *id = &sweep->batch[i].id;
		struct eb_key stamp = eb_key_chunk(keys, EB_AREA_STAMP, id);

		eb_txn_if_revision(txn, stamp.text, sweep->batch[i].revision); /* C2 */
		eb_txn_delete(txn, stamp.text);
		eb_txn_delete(txn, eb_key_chunk(keys, EB_AREA_DATA, id).text);
		eb_txn_delete(txn, eb_key_chunk(keys, EB_AREA_DAMAGED, id).text);
		eb_txn_else_get(txn, (struct eb_get){ .key = stamp.text });
	}
}

/* Leaves in the batch the chunks that were refused only for another's sake. */
static void take_reply(struct sweep *sweep, const struct eb_reply *reply)
{
	size_t left = 0;

	for (size_t i = 0; i < sweep->count; i++) {
		const struct eb_kv *now = reply->succeeded ? NULL : eb_reply_kv(reply, i);

		if (!reply->succeeded && (now ? now->mod_revision : 0) == sweep->batch[i].revision)
			sweep->batch[left++] = sweep->batch[i];
		else if (now)
			count_kept(sweep->report, &sweep->batch[i], true);
		else if (reply->succeeded || reply->resent)
			count_deleted(sweep->report, &sweep->batch[i]);
	}
	sweep->count = left;
}

/* Reading at R within the delete would need no put, but must never be done: see etcd/txn.h. */
static int raise_fence(struct sweep *sweep, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_space *space = sweep->space;

	sweep->fence_tried = true;
	if (!eb_quota_fits_record(sweep->ctx, space))
		return 0;
	eb_txn_if_exists(&txn, eb_key(&space->ns->keys, EB_AREA_SETTINGS).text);
	eb_txn_put(&txn, eb_key(&space->ns->keys, EB_AREA_FENCE).text, eb_span_text(""), 0);

	int r = eb_etcd_txn(sweep->ctx, space->ns->etcd, &txn, &reply, err);

	if (r == 0)
		sweep->fence = reply->revision;
	return r == -ENOSPC ? 0 : r;
}

/* C5, where there is no fence key. */
static int delete_oldest_stamp(struct sweep *sweep, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_namespace *ns = sweep->space->ns;
	struct eb_stamp *oldest = &sweep->batch[0];

	for (size_t i = 1; i < sweep->count; i++)
		if (sweep->batch[i].revision < oldest->revision)
			oldest = &sweep->batch[i];
	if (oldest->revision == 0)
		return 0;

	struct eb_key key = eb_key_chunk(&ns->keys, EB_AREA_STAMP, &oldest->id);

	eb_txn_if_revision(&txn, key.text, oldest->revision);
	eb_txn_delete(&txn, key.text);
	oldest->revision = 0;

	int r = eb_etcd_txn(sweep->ctx, ns->etcd, &txn, NULL, err);

	return r < 0 ? r : check_epoch(sweep->space, sweep->marks, err);
}

static int try_deletes(struct sweep *sweep, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t count = sweep->count;
	int r = check_epoch(sweep->space, sweep->marks, err); /* C5 */

	if (r == 0 && sweep->fence == 0)
		r = delete_oldest_stamp(sweep, err);

	if (r < 0)
		return r;
	plan_deletes(sweep, &txn);
	r = eb_etcd_txn(sweep->ctx, sweep->space->ns->etcd, &txn, &reply, err);
	if (r < 0)
		return r;
	take_reply(sweep, reply);
	return sweep->count < count
		       ? 0
		       : eb_error_set(err, EB_E_COMPACTED, "etcd has gone back in time");
}

static int delete_batch(struct sweep *sweep, struct eb_error *err)
{
	int r = sweep->count > 0 && !sweep->fence_tried ? raise_fence(sweep, err) : 0;

	while (r == 0 && sweep->count > 0)
		r = try_deletes(sweep, err);
	return r;
}

static int visit_stamp(const struct eb_stamp *stamp, void *context, struct eb_error *err)
{
	struct sweep *sweep = context;
	enum eb_need need = eb_marks_need(sweep->marks, stamp); /* C1 */

	if (sweep->dry_run && need >= EB_NEED_EXPIRED)
		count_deleted(sweep->report, stamp);
	else if (need != EB_NEED_NONE)
		count_kept(sweep->report, stamp, need == EB_NEED_BUSY);
	else
		sweep->batch[sweep->count++] = *stamp;
	return sweep->count < BATCH ? 0 : delete_batch(sweep, err);
}

static int refuse_unreadable(const struct eb_marks *marks, struct eb_error *err)
{
	const struct eb_error *why = &marks->first_unreadable;

	if (why->code == EB_E_TOO_NEW)
		return eb_error_set(err, why->code, "nothing was collected: %s",
				    eb_error_message(why).text);
	return eb_error_advise(err, why->code, EB_REMEDY_REPLACE_DAMAGED_FILE,
			       "nothing was collected: %s", why->cause);
}

/* Leaves marks that are fit to sweep by. */
static int mark_and_expire(const struct eb_ctx *ctx, struct eb_space *space,
			   const struct eb_collect_options *options, struct eb_marks *marks,
			   struct eb_collect_report *report, struct eb_error *err)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };
	struct eb_expiries *expiries = &marks->expiries;
	bool tick = !options->dry_run && eb_quota_fits_record(ctx, space);
	int r = eb_clock_read(ctx, space->ns->etcd, &space->ns->keys, tick, &clock, err);

	if (r == 0)
		r = eb_mark(ctx, space, &clock, marks, err);
	if (r < 0)
		return r;
	if (marks->unreadable > marks->unreadable_expired)
		return refuse_unreadable(marks, err); /* C4 */
	if (options->dry_run) {
		report->expired_names = expiries->expired_count;
		report->trimmed_generations =
			expiries->dropped_count + expiries->dropped_from_records;
		return 0;
	}
	eb_expiries_shed(expiries, options->shed_bytes);
	r = check_epoch(space, marks, err);
	if (r == 0)
		r = eb_expire_last(ctx, space, expiries, err);
	if (r < 0 ||
	    expiries->expired_count + expiries->dropped_count + expiries->outdated_count == 0)
		return r;
	r = eb_expire(ctx, space, expiries, report, err);
	if (r < 0)
		return r;
	eb_marks_clear(marks);
	r = eb_mark(ctx, space, &clock, marks, err);
	return r == 0 && marks->unreadable > 0 ? refuse_unreadable(marks, err) : r;
}

static int run_pass(const struct eb_ctx *ctx, struct eb_space *space,
		    const struct eb_collect_options *options, struct eb_collect_report *report,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_marks_clear) struct eb_marks marks = { 0 };
	bool dry_run = options->dry_run;
	struct sweep sweep = {
		.ctx = ctx, .space = space, .marks = &marks, .dry_run = dry_run, .report = report
	};
	uint64_t garbage = atomic_load(&space->garbage);
	int64_t started_ns = eb_monotonic_ns();
	int r = mark_and_expire(ctx, space, options, &marks, report, err);

	if (r == 0)
		r = eb_stamps_each(ctx, space->ns, marks.revision, visit_stamp, &sweep, err);
	if (r == 0)
		r = delete_batch(&sweep, err);
	if (r < 0 || dry_run)
		return r;

	report->sheddable = marks.expiries.sheddable_count;
	/* If more was discarded meanwhile, the count stays, and costs a pass at worst. */
	atomic_compare_exchange_strong(&space->garbage, &garbage, 0);
	eb_gc_record(ctx, space,
		     &(struct eb_pass_summary){
			     .revision = marks.revision,
			     .duration_ns = eb_monotonic_ns() - started_ns,

			     .report = report,
		     });
	return 0;
}

int eb_collect(const struct eb_ctx *ctx, struct eb_space *space,
	       const struct eb_collect_options *options, struct eb_collect_report *report,
	       struct eb_error *err)
{
	const struct eb_collect_options chosen =
		options ? *options : (struct eb_collect_options){ 0 };
	bool dry_run = chosen.dry_run;
	struct eb_collect_report unwanted;
	int r = EB_E_COMPACTED;

	if (!report)
		report = &unwanted;
	*report = (struct eb_collect_report){ 0 };
	if (space->ns->config.read_only && !dry_run)
		return eb_error_set(err, -EROFS, "cannot collect: the namespace is open read-only");

	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++) {
		if (dry_run)
			*report = (struct eb_collect_report){ 0 };
		report->kept_chunks = report->kept_bytes = report->busy_bytes = 0;
		r = run_pass(ctx, space, &chosen, report, err);
	}
	if (report->deleted_chunks > 0 && !dry_run)
		eb_space_invalidate(space);
	if (r == EB_E_COMPACTED)
		return eb_error_wrap(err, -ETIMEDOUT, "gave up collecting after %d tries", TRIES);
	return r;
}
