#include "store/txn/mutate.h"

#include <errno.h>

#include "base/system.h"
#include "store/namespace/admin.h"
#include "store/namespace/session.h"
#include "store/space/admission.h"

#define RESOLVE_MS 1000
#define QUICK_TRIES 3
#define BACKOFF_MAX_MS 32

/* What became of one transaction. Failures are negative. */
enum outcome {
	LANDED,
	LOST_RACE,
	MAYBE_DELETED,
};

/* A transaction on its way, and the receipt value that only it writes. */
struct attempt {
	struct eb_meta *meta;
	struct eb_receipt receipt;
	uint64_t token;
};

struct eb_mutation eb_mutation_new(const struct eb_ctx *ctx, struct eb_meta *meta)
{
	return (struct eb_mutation){ .ctx = ctx, .meta = meta, .ns = meta->ns };
}

static struct eb_key receipt_key(const struct eb_meta *meta, const struct attempt *attempt)
{
	return eb_key_number(&meta->ns->keys, EB_AREA_RECEIPT, attempt->receipt.number);
}

static void advance_receipt(const struct eb_meta *meta, struct eb_txn *txn,
			    const struct attempt *attempt, struct eb_span value)
{
	struct eb_key key = receipt_key(meta, attempt);

	eb_txn_if(txn, key.text, EB_VERSION_COUNT, EB_EQUAL, attempt->receipt.version);
	eb_txn_put(txn, key.text, value, attempt->receipt.lease);
	eb_txn_else_get(txn, (struct eb_get){ .key = key.text });
}

static struct eb_span token_of(const struct attempt *attempt)
{
	return eb_span_of(&attempt->token, sizeof(attempt->token));
}

static bool shows_landing(const struct eb_kv *receipt, const struct attempt *attempt,
			  int64_t *revision)
{
	if (!receipt || !eb_span_equal(receipt->value, token_of(attempt)))
		return false;
	*revision = receipt->mod_revision;
	return true;
}

static int unknown_outcome(struct eb_error *err, const char *why)
{
	return eb_error_set(err, EB_E_OUTCOME_UNKNOWN,
			    "outcome unknown: etcd's reply was lost, and %s; check whether the "
			    "change was made",
			    why);
}

/* M3: advances the receipt unless the attempt did. Then the outcome is final. */
static int resolve_outcome(const struct eb_ctx *ctx, struct eb_meta *meta,
			   const struct attempt *attempt, int64_t *revision, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	advance_receipt(meta, &txn, attempt, eb_span_text("fenced"));

	int r = eb_etcd_txn(ctx, meta->ns->etcd, &txn, &reply, err);

	if (r < 0)
		return r;
	if (reply->succeeded)
		return LOST_RACE;

	const struct eb_kv *receipt = eb_reply_kv(reply, 0);

	if (!receipt)
		return EB_E_LEASE_LOST;
	return shows_landing(receipt, attempt, revision) ? LANDED : LOST_RACE;
}

static int resolve_job(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	const struct attempt *attempt = argument;
	int64_t revision = 0;

	return resolve_outcome(ctx, attempt->meta, attempt, &revision, err);
}

/* The write that raises etcd's space alarm may be stored all the same. */
static int check_refused_for_space(const struct eb_ctx *ctx, struct eb_meta *meta,
				   const struct attempt *attempt, int64_t *revision,
				   struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = receipt_key(meta, attempt);

	if (eb_etcd_get(ctx, meta->ns->etcd, (struct eb_get){ .key = key.text }, &reply, NULL) < 0)
		return eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN, "outcome unknown");
	return shows_landing(eb_reply_kv(reply, 0), attempt, revision) ? LANDED : -ENOSPC;
}

/* `err` already says that the outcome is unknown, and why. */
static int after_silence(const struct eb_ctx *ctx, struct eb_meta *meta,
			 const struct attempt *attempt, bool may_ask, int64_t *revision,
			 struct eb_error *err)
{
	/* The caller may have cancelled, but the truth is worth a moment more. */
	int r = may_ask ? resolve_outcome(EB_CTX_DETACHED(RESOLVE_MS), meta, attempt, revision,
					  NULL)
			: -ETIMEDOUT;

	if (r == LOST_RACE && eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted; nothing was changed");
	if (r >= 0)
		return r;
	if (r == EB_E_LEASE_LOST)
		return unknown_outcome(err, "so was the lease that would tell");
	eb_session_retry(meta->ns->session, resolve_job, attempt, sizeof(*attempt));
	return EB_E_OUTCOME_UNKNOWN;
}

static int after_failed_compare(const struct eb_ctx *ctx, struct eb_meta *meta,
				const struct attempt *attempt, const struct eb_reply *reply,
				int64_t *revision, struct eb_error *err)
{
	const struct eb_kv *receipt = eb_reply_kv(reply, 1);

	if (shows_landing(receipt, attempt, revision))
		return LANDED;
	if (!reply->resent) {
		if ((receipt ? receipt->version : 0) == attempt->receipt.version)
			eb_receipt_give_back(meta->ns->session, &attempt->receipt);
		return LOST_RACE;
	}

	int r = resolve_outcome(ctx, meta, attempt, revision, NULL);

	if (r >= 0)
		return r;
	unknown_outcome(err, "it did not say whether the change landed");
	return after_silence(ctx, meta, attempt, r == EB_E_LEASE_LOST || eb_ctx_cancelled(ctx),
			     revision, err);
}

static int run_with_receipt(struct eb_mutation *mutation, struct eb_reply **reply,
			    int64_t *revision, struct eb_error *err)
{
	struct eb_meta *meta = mutation->meta;
	struct attempt attempt = { .meta = meta, .token = eb_random_u64() };
	int r = eb_receipt_take(mutation->ctx, meta->ns->session, &attempt.receipt, err);

	if (r < 0)
		return r;
	if (mutation->lease && mutation->lease != attempt.receipt.lease) {
		eb_receipt_give_back(meta->ns->session, &attempt.receipt);
		return LOST_RACE;
	}
	advance_receipt(meta, &mutation->txn, &attempt, token_of(&attempt));

	int64_t deadline_ms = eb_monotonic_ms() + eb_etcd_timeout_ms(meta->ns->etcd);

	r = eb_etcd_txn(mutation->ctx, meta->ns->etcd, &mutation->txn, reply, err);
	if (r == EB_E_LEASE_LOST) {
		eb_session_lost(meta->ns->session, attempt.receipt.lease);
		return LOST_RACE;
	}
	if (r == -ENOSPC)
		return check_refused_for_space(mutation->ctx, meta, &attempt, revision, err);
	if (r == EB_E_OUTCOME_UNKNOWN)
		return after_silence(mutation->ctx, meta, &attempt,
				     eb_monotonic_ms() + RESOLVE_MS < deadline_ms &&
					     !eb_ctx_expired(mutation->ctx),
				     revision, err);
	if (r == 0 && !(*reply)->succeeded)
		return after_failed_compare(mutation->ctx, meta, &attempt, *reply, revision, err);
	if (r == 0) {
		*revision = (*reply)->revision;
		attempt.receipt.version++;
	}
	eb_receipt_give_back(meta->ns->session, &attempt.receipt);
	return r < 0 ? r : LANDED;
}

static int run_deletion(struct eb_mutation *mutation, struct eb_reply **reply, int64_t *revision,
			struct eb_error *err)
{
	int r = eb_etcd_txn(mutation->ctx, mutation->ns->etcd, &mutation->txn, reply, err);

	if (r < 0)
		return r;
	*revision = (*reply)->revision;
	if ((*reply)->succeeded)
		return LANDED;
	return (*reply)->resent ? MAYBE_DELETED : LOST_RACE;
}

/* The plan was made for the old settings, so it counts as having lost a race. */
static int upgrade(struct eb_mutation *mutation, struct eb_error *err)
{
	struct eb_namespace *ns = mutation->ns;
	int64_t revision = 0;
	int r = eb_space_admit_records(mutation->ctx, mutation->meta->space, EB_KIB,
				       mutation->removes ? EB_PRIORITY_REMOVAL : EB_PRIORITY_CHANGE,
				       err);

	if (r == 0)
		r = eb_namespace_upgrade(mutation->ctx, ns->etcd, &ns->config, err);
	if (r == 0)
		r = eb_revision_now(mutation->ctx, ns, &revision, err);
	return r < 0 ? eb_nothing_changed(mutation->ctx, r, err) : LOST_RACE;
}

static int admit(struct eb_mutation *mutation, struct eb_error *err)
{
	if (mutation->admitted || !eb_txn_has_puts(&mutation->txn))
		return 0;
	return eb_space_admit_records(
		mutation->ctx, mutation->meta->space, eb_txn_bytes(&mutation->txn),
		mutation->removes ? EB_PRIORITY_REMOVAL : EB_PRIORITY_BOOKKEEPING, err);
}

static int run_plan(struct eb_mutation *mutation, const struct eb_settings *planned_with,
		    int64_t *revision, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key settings = eb_key(&mutation->ns->keys, EB_AREA_SETTINGS);
	size_t touched = 0;

	/* Deletes alone leave any format as it was. */
	if (planned_with->format < EB_FORMAT && mutation->upgrades && !mutation->full)
		return upgrade(mutation, err);

	int r = mutation->fenced ? 0 : mutation->meta->require_inherited_locks(mutation, err);

	if (r == 0)
		r = admit(mutation, err);
	if (r < 0)
		return r;
	if (mutation->touches_settings) {
		eb_txn_touch(&mutation->txn, settings.text);
		touched = eb_txn_get(&mutation->txn, (struct eb_get){ .key = settings.text });
	}
	eb_txn_if_revision(&mutation->txn, settings.text, planned_with->revision);
	eb_txn_else_get(&mutation->txn, (struct eb_get){ .key = settings.text });

	int outcome = eb_txn_has_puts(&mutation->txn)
			      ? run_with_receipt(mutation, &reply, revision, err)
			      : run_deletion(mutation, &reply, revision, err);

	if (reply && reply->succeeded && mutation->take_in)
		mutation->take_in(mutation->meta, reply, &mutation->read_back);
	/* Or else our own next change would lose a race with this one. */
	if (reply && reply->succeeded && mutation->touches_settings)
		(void)eb_namespace_learn_settings(mutation->ns, eb_reply_kv(reply, touched), NULL);
	if (outcome == LOST_RACE && reply && !reply->succeeded)
		r = eb_namespace_learn_settings(mutation->ns, eb_reply_kv(reply, 0), err);
	return r < 0 ? r : outcome;
}

static int back_off(unsigned tries, int64_t deadline_ms, struct eb_error *err)
{
	if (tries < QUICK_TRIES)
		return 0;
	if (eb_monotonic_ms() >= deadline_ms)
		return eb_error_set(err, EB_E_CONTENDED,
				    "others kept changing it until the timeout; try again");
	eb_sleep_ms((int64_t)(eb_random_u64() % EB_MIN(tries, BACKOFF_MAX_MS)));
	return 0;
}

/* `r` is what the planner made of the state after a deletion whose reply was lost. */
static int classify_deletion(int r, struct eb_error *err)
{
	if (r == -ENOENT)
		return LANDED;
	return unknown_outcome(err, r == -ETIMEDOUT || r == -EINTR ? "it could not be asked again"
								   : "others have acted since");
}

static int mutate(const struct eb_ctx *ctx, struct eb_meta *meta, bool is_bookkeeping,
		  eb_planner *planner, void *context, int64_t *revision, struct eb_error *err)
{
	int64_t deadline_ms = eb_monotonic_ms() + eb_etcd_timeout_ms(meta->ns->etcd);
	int64_t unused = 0;
	int outcome = LOST_RACE;
	bool full = false;

	revision = revision ? revision : &unused;
	*revision = 0;
	for (unsigned tries = 0; outcome != LANDED; tries++) {
		struct eb_mutation mutation = eb_mutation_new(ctx, meta);
		struct eb_settings settings = eb_namespace_settings(meta->ns);
		int r = back_off(tries, deadline_ms, err);

		mutation.fresh = tries > 0;
		mutation.upgrades = !is_bookkeeping;
		mutation.fenced = is_bookkeeping;
		mutation.full = full;
		if (r == 0)
			r = planner(&mutation, context, err);
		if (r == EB_E_REPLAN)
			outcome = LOST_RACE;
		else if (outcome == MAYBE_DELETED)
			outcome = classify_deletion(r, err);
		else if (r == 0 && eb_txn_has_writes(&mutation.txn))
			outcome = run_plan(&mutation, &settings, revision, err);
		/* Only a compare vouches for an old read, so a refusal needs a new one. */
		else if (!mutation.used_cache || r == -ETIMEDOUT)
			outcome = r < 0 ? r : LANDED;
		eb_txn_clear(&mutation.txn);
		if (outcome == -ENOSPC && mutation.removes && !full)
			full = true;
		else if (outcome < 0)
			return outcome;
	}
	return 0;
}

int eb_mutate_bookkeeping(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner,
			  void *context, int64_t *revision, struct eb_error *err)
{
	return mutate(ctx, meta, true, planner, context, revision, err);
}

int eb_mutate(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner, void *context,
	      int64_t *revision, struct eb_error *err)
{
	int r = eb_namespace_require_writable(meta->ns, err);

	if (r == 0)
		r = mutate(ctx, meta, false, planner, context, revision, err);
	if (r == 0)
		meta->space->changed = true;
	return r;
}

int eb_mutate_entry(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner,
		    void *context, struct eb_entry *planned, struct eb_entry *out,
		    struct eb_error *err)
{
	int64_t revision = 0;
	int r = eb_mutate(ctx, meta, planner, context, &revision, err);

	if (revision > 0)
		planned->revision = revision;
	if (r == 0 && out)
		*out = *planned;
	else
		eb_entry_clear(planned);
	*planned = (struct eb_entry){ 0 };
	return r;
}

int eb_plan_admit(struct eb_mutation *mutation, struct eb_error *err)
{
	mutation->admitted = true;
	return eb_space_admit_records(mutation->ctx, mutation->meta->space,
				      eb_txn_bytes(&mutation->txn), EB_PRIORITY_CHANGE, err);
}

int eb_plan_brief_lease(struct eb_mutation *mutation, int64_t *lease, struct eb_error *err)
{
	int r = mutation->lease ? 0
				: eb_session_lease(mutation->ctx, mutation->ns->session,
						   &mutation->lease, err);

	*lease = mutation->lease;
	return r;
}

int eb_plan_lease(struct eb_mutation *mutation, int64_t *lease, struct eb_error *err)
{
	eb_session_expect_keys(mutation->ns->session);
	return eb_plan_brief_lease(mutation, lease, err);
}
