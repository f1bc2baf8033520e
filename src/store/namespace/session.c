#include "store/namespace/session.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/system.h"
#include "chunk/cipher.h"
#include "etcd/lease.h"
#include "store/format/sealed.h"

#define RENEWALS_PER_LEASE 4
#define RETRY_MS 200
#define REVOKE_MS 1000
/* A lease with only receipts on it is in nobody's way. So its revocation is sent, and not awaited
 * for longer than a near etcd takes. */
#define IDLE_REVOKE_MS 20
#define GRANT_WAIT_MS 2000

struct job {
	struct job *next;
	eb_retry_job *run;
	void *argument;
	uint64_t id; /* these two are for a delayed job */
	int64_t due_ms;
};

struct eb_session {
	struct eb_namespace *ns;
	atomic_bool closing;

	pthread_mutex_t mutex; /* guards all below, and is never held across a call to etcd */
	pthread_cond_t wake;
	pthread_t keepalive;
	bool has_keepalive;
	int64_t lease; /* 0: none */
	bool granting; /* on the keepalive thread */
	pthread_cond_t granted;
	bool has_keys; /* that others may wait for, at any time so far */
	int64_t renew_at_ms;
	struct eb_receipt *receipts; /* idle, all on the current lease */
	size_t receipt_count;
	struct eb_map kept; /* key with its NUL -> struct eb_buf */
	bool kept_are_gone;
	struct job *jobs;
	struct job **last_job;
	struct job *delayed; /* the soonest is first */
};

static void *keep_session(void *argument);

struct eb_session *eb_session_new(struct eb_namespace *ns)
{
	struct eb_session *session = EB_NEW(struct eb_session);

	session->ns = ns;
	session->last_job = &session->jobs;
	pthread_mutex_init(&session->mutex, NULL);
	pthread_cond_init(&session->wake, NULL);
	pthread_cond_init(&session->granted, NULL);
	return session;
}

static void free_value(void *value)
{
	if (value)
		eb_buf_clear(value);
	free(value);
}

static void drop_first_job(struct eb_session *session)
{
	struct job *job = session->jobs;

	session->jobs = job->next;
	if (!session->jobs)
		session->last_job = &session->jobs;
	free(job->argument);
	free(job);
}

void eb_session_free(struct eb_session *session)
{
	if (!session)
		return;
	pthread_mutex_lock(&session->mutex);
	session->closing = true;
	pthread_cond_signal(&session->wake);
	pthread_mutex_unlock(&session->mutex);
	if (session->has_keepalive)
		pthread_join(session->keepalive, NULL);
	if (session->lease)
		eb_lease_revoke(EB_CTX_DETACHED(session->has_keys ? REVOKE_MS : IDLE_REVOKE_MS),
				session->ns->etcd, session->lease, NULL);
	*session->last_job = session->delayed;
	while (session->jobs)
		drop_first_job(session);
	eb_map_clear_with(&session->kept, free_value);
	free(session->receipts);
	pthread_cond_destroy(&session->granted);
	pthread_cond_destroy(&session->wake);
	pthread_mutex_destroy(&session->mutex);
	free(session);
}

static void wake_keepalive(struct eb_session *session)
{
	assert(eb_is_locked(&session->mutex));
	if (!session->has_keepalive) {
		session->keepalive = eb_thread_start("eb-lease", keep_session, session);
		session->has_keepalive = true;
	}
	pthread_cond_signal(&session->wake);
}

static int64_t renewal_interval_ms(const struct eb_session *session)
{
	return session->ns->config.lease_seconds * 1000 / RENEWALS_PER_LEASE;
}

static int grant(const struct eb_ctx *ctx, struct eb_session *session, int64_t *lease,
		 struct eb_error *err)
{
	int r = eb_lease_grant(ctx, session->ns->etcd, session->ns->config.lease_seconds, lease,
			       err);

	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&session->mutex);

	/* If another thread was quicker, our empty lease just runs out. */
	if (!session->lease) {
		session->lease = *lease;
		session->renew_at_ms = eb_monotonic_ms() + renewal_interval_ms(session);
		wake_keepalive(session);
	}
	*lease = session->lease;
	return 0;
}

/* The lease, or 0. Gives a grant that is under way a moment to end. */
static int64_t current_lease(const struct eb_ctx *ctx, struct eb_session *session)
{
	int64_t deadline_ms = eb_monotonic_ms() + eb_ctx_timeout_ms(ctx, GRANT_WAIT_MS);
	EB_LOCK_SCOPE(&session->mutex);

	while (!session->lease && session->granting && eb_monotonic_ms() < deadline_ms &&
	       !pthread_equal(pthread_self(), session->keepalive) &&
	       eb_ctx_wait(ctx, &session->granted, &session->mutex, NULL) == 0)
		continue;
	return session->lease;
}

int eb_session_lease(const struct eb_ctx *ctx, struct eb_session *session, int64_t *lease,
		     struct eb_error *err)
{
	*lease = current_lease(ctx, session);
	return *lease ? 0 : grant(ctx, session, lease, err);
}

void eb_session_expect_keys(struct eb_session *session)
{
	EB_LOCK_SCOPE(&session->mutex);

	session->has_keys = true;
}

void eb_session_expect_use(struct eb_session *session)
{
	EB_LOCK_SCOPE(&session->mutex);

	if (session->lease)
		return;
	session->granting = true;
	wake_keepalive(session);
}

void eb_session_lost(struct eb_session *session, int64_t lease)
{
	EB_LOCK_SCOPE(&session->mutex);

	if (session->lease != lease)
		return;
	eb_log(EB_LOG_WARNING, "our etcd lease has expired; locks taken under it are gone");
	session->lease = 0;
	session->receipt_count = 0;
	session->kept_are_gone = true;
	wake_keepalive(session);
}

int eb_receipt_take(const struct eb_ctx *ctx, struct eb_session *session,
		    struct eb_receipt *receipt, struct eb_error *err)
{
	int64_t lease = 0;
	int r = eb_session_lease(ctx, session, &lease, err);

	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&session->mutex);

	if (session->receipt_count > 0)
		*receipt = session->receipts[--session->receipt_count];
	else
		*receipt = (struct eb_receipt){ .number = eb_new_number(), .lease = lease };
	return 0;
}

void eb_receipt_give_back(struct eb_session *session, const struct eb_receipt *receipt)
{
	EB_LOCK_SCOPE(&session->mutex);

	if (receipt->lease == session->lease)
		EB_PUSH(session->receipts, session->receipt_count, *receipt);
}

void eb_session_retry(struct eb_session *session, eb_retry_job *run, const void *argument,
		      size_t size)
{
	struct job *job = EB_NEW(struct job);
	EB_LOCK_SCOPE(&session->mutex);

	job->run = run;
	job->argument = eb_memdup(argument, size);
	*session->last_job = job;
	session->last_job = &job->next;
	wake_keepalive(session);
}

void eb_session_delay(struct eb_session *session, uint64_t id, int64_t delay_ms, eb_retry_job *run,
		      const void *argument, size_t size)
{
	struct job *job = EB_NEW(struct job);
	struct job **link = &session->delayed;
	EB_LOCK_SCOPE(&session->mutex);

	*job = (struct job){ NULL, run, eb_memdup(argument, size), id,
			     eb_monotonic_ms() + delay_ms };
	while (*link && (*link)->due_ms <= job->due_ms)
		link = &(*link)->next;
	job->next = *link;
	*link = job;
	wake_keepalive(session);
}

bool eb_session_cancel(struct eb_session *session, uint64_t id)
{
	struct job **link = &session->delayed;
	EB_LOCK_SCOPE(&session->mutex);

	while (*link && (*link)->id != id)
		link = &(*link)->next;

	EB_AUTO_FREE struct job *job = *link;

	if (!job)
		return false;
	*link = job->next;
	free(job->argument);
	return true;
}

static bool has_jobs(struct eb_session *session)
{
	EB_LOCK_SCOPE(&session->mutex);

	return session->jobs != NULL;
}

void eb_session_drain(const struct eb_ctx *ctx, struct eb_session *session, int64_t timeout_ms)
{
	int64_t deadline_ms = eb_monotonic_ms() + timeout_ms;

	while (has_jobs(session) && eb_monotonic_ms() < deadline_ms && !eb_ctx_cancelled(ctx))
		eb_sleep_ms(1);
}

static struct eb_span map_key(const char *key)
{
	return eb_span_of(key, strlen(key) + 1);
}

void eb_session_keep(struct eb_session *session, const char *key, struct eb_span value)
{
	struct eb_buf *copy = EB_NEW(struct eb_buf);
	EB_LOCK_SCOPE(&session->mutex);

	eb_buf_append(copy, value.data, value.size);
	free_value(eb_map_put(&session->kept, map_key(key), copy));
}

static void forget(struct eb_session *session, const char *key)
{
	EB_LOCK_SCOPE(&session->mutex);
	free_value(eb_map_remove(&session->kept, map_key(key)));
}

struct discarded {
	struct eb_session *session;
	struct eb_key key;
};

static int delete_key(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	const struct discarded *discarded = argument;

	forget(discarded->session, discarded->key.text); /* the job before may have kept it */
	eb_txn_delete(&txn, discarded->key.text);
	return eb_etcd_txn(ctx, discarded->session->ns->etcd, &txn, NULL, err);
}

void eb_session_discard(struct eb_session *session, struct eb_key key)
{
	struct discarded discarded = { session, key };

	forget(session, key.text);
	eb_session_expect_keys(session);
	eb_session_retry(session, delete_key, &discarded, sizeof(discarded));
}

/* The keepalive thread's steps are entered and left with the mutex held. */

static int renew(const struct eb_ctx *ctx, struct eb_session *session)
{
	int64_t lease = session->lease;
	int64_t started_ms = eb_monotonic_ms();

	assert(eb_is_locked(&session->mutex));
	pthread_mutex_unlock(&session->mutex);

	int r = eb_lease_renew(ctx, session->ns->etcd, lease, NULL);

	if (r == EB_E_LEASE_LOST)
		eb_session_lost(session, lease);
	pthread_mutex_lock(&session->mutex);
	if (r == 0)
		session->renew_at_ms = started_ms + renewal_interval_ms(session);
	return r;
}

/* A later namesake could not read our pins, and would collect nothing while they last. Nor
 * could anyone read them if a rekey had come between. */
static void require_same_namespace(struct eb_namespace *ns, int64_t settings_revision,
				   struct eb_txn *txn)
{
	struct eb_key settings = eb_key(&ns->keys, EB_AREA_SETTINGS);

	eb_txn_if_exists(txn, settings.text);
	eb_txn_if(txn, settings.text, ns->keys.coding.cipher ? EB_MOD_REVISION : EB_CREATE_REVISION,
		  EB_LESS, settings_revision + 1);
}

/* It may have been sealed before a rekey. */
static void put_kept(const struct eb_keyspace *keys, struct eb_txn *txn, const char *key,
		     struct eb_span value, int64_t lease)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf resealed = { 0 };
	struct eb_kv kv = { .key = key, .value = value, .mod_revision = EB_ANY_DATA_KEY };

	if (keys->coding.cipher && eb_sealed_with_old_key(keys->coding.cipher, value) &&
	    eb_value_reseal(keys, &kv, &resealed, NULL) == 0)
		value = eb_buf_span(&resealed);
	eb_txn_put(txn, key, value, lease);
}

static int send_kept(const struct eb_ctx *ctx, struct eb_namespace *ns, const struct eb_txn *txn)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int64_t revision = 0;
	int r = eb_etcd_txn(ctx, ns->etcd, txn, &reply, NULL);

	if (r < 0 || reply->succeeded || !ns->keys.coding.cipher)
		return r;
	return eb_revision_now(ctx, ns, &revision, NULL) == EB_E_NAMESPACE_GONE ? 0 : -EAGAIN;
}

static int restore_kept(const struct eb_ctx *ctx, struct eb_session *session)
{
	struct eb_map_cursor cursor = { 0 };
	int64_t lease = 0;
	size_t count = 0;

	assert(eb_is_locked(&session->mutex));
	pthread_mutex_unlock(&session->mutex);

	int r = eb_session_lease(ctx, session, &lease, NULL);
	int64_t settings_revision = eb_namespace_settings(session->ns).revision;

	pthread_mutex_lock(&session->mutex);
	if (r < 0)
		return r;
	session->kept_are_gone = false;

	EB_AUTO_FREE struct eb_txn *txns =
		eb_alloc(session->kept.count / EB_TXN_MAX_OPS + 1, sizeof(*txns));

	while (eb_map_next(&session->kept, &cursor))
		put_kept(&session->ns->keys, &txns[count++ / EB_TXN_MAX_OPS],
			 (const char *)cursor.key.data, eb_buf_span(cursor.value), lease);
	pthread_mutex_unlock(&session->mutex);
	for (size_t i = 0; i * EB_TXN_MAX_OPS < count; i++) {
		require_same_namespace(session->ns, settings_revision, &txns[i]);
		if (r == 0)
			r = send_kept(ctx, session->ns, &txns[i]);
		eb_txn_clear(&txns[i]);
	}
	pthread_mutex_lock(&session->mutex);
	session->kept_are_gone |= r < 0;
	return r;
}

static int run_job(const struct eb_ctx *ctx, struct eb_session *session)
{
	const struct job *job = session->jobs;

	assert(eb_is_locked(&session->mutex));
	pthread_mutex_unlock(&session->mutex);

	int r = job->run(ctx, job->argument, NULL);

	pthread_mutex_lock(&session->mutex);
	if (eb_unanswered(r))
		return r;
	drop_first_job(session);
	return 0;
}

/* Whoever needs the lease asks again if this fails. */
static void grant_ahead(const struct eb_ctx *ctx, struct eb_session *session)
{
	assert(eb_is_locked(&session->mutex));
	pthread_mutex_unlock(&session->mutex);
	(void)eb_session_lease(ctx, session, &(int64_t){ 0 }, NULL);
	pthread_mutex_lock(&session->mutex);
	session->granting = false;
	pthread_cond_broadcast(&session->granted);
}

static void queue_delayed(struct eb_session *session)
{
	struct job *job = session->delayed;

	session->delayed = EB_TAKE(job->next);
	*session->last_job = job;
	session->last_job = &job->next;
}

static void *keep_session(void *argument)
{
	struct eb_session *session = argument;
	const atomic_bool *closing = &session->closing;
	int64_t interval_ms = renewal_interval_ms(session);
	const struct eb_ctx *ctx = EB_CTX_WITH_TIMEOUT(EB_CTX_CANCELLED_BY(closing), interval_ms);
	EB_LOCK_SCOPE(&session->mutex);

	while (!atomic_load(closing)) {
		int64_t now_ms = eb_monotonic_ms();
		int r = 0;

		/* A renewal may use up the lease finding a live member; nothing else may. */
		if (session->lease && now_ms >= session->renew_at_ms) {
			r = renew(EB_CTX_CANCELLED_BY(closing), session);
		} else if (session->granting) {
			grant_ahead(ctx, session);
		} else if (session->jobs) {
			r = run_job(ctx, session);
		} else if (session->delayed && now_ms >= session->delayed->due_ms) {
			queue_delayed(session);
		} else if (session->kept_are_gone && session->kept.count > 0) {
			r = restore_kept(ctx, session);
		} else {
			int64_t wake_ms =
				session->lease ? session->renew_at_ms : now_ms + interval_ms;

			eb_cond_wait_until(&session->wake, &session->mutex,
					   session->delayed
						   ? EB_MIN(wake_ms, session->delayed->due_ms)
						   : wake_ms);
		}
		if (r < 0 && !atomic_load(closing))
			eb_cond_wait_until(&session->wake, &session->mutex,
					   eb_monotonic_ms() + RETRY_MS);
	}
	return NULL;
}
