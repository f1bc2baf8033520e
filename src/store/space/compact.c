#include "store/space/compact.h"

#include <errno.h>

#include "base/system.h"
#include "etcd/maintenance.h"
#include "etcd/release.h"
#include "store/space/gc_state.h"
#include "store/space/quota.h"

/* etcd commits its writes to the file ten times a second. */
#define COMMIT_WAIT_MS 150
#define RECOUNTS_MAX 8
#define CATCH_UP_POLLS 40
#define LARGEST_REQUEST (2 * EB_MIB)
#define WASTE_WORTH_A_PAUSE (256 * EB_MIB)

static int explain_denial(int r, const char *command, struct eb_error *err)
{
	if (r != -EACCES)
		return r;
	return eb_error_wrap(
		err, r, "etcd may keep this for its root user, who can run 'etcdctl %s'", command);
}

/* Freed pages are counted as free only once a later write has been committed. */
static int recount(const struct eb_ctx *ctx, struct eb_space *space, struct eb_quota_status *quota,
		   struct eb_error *err)
{
	eb_gc_touch(ctx, space);
	eb_sleep_ms(COMMIT_WAIT_MS);
	eb_space_invalidate(space);
	return eb_quota_read(ctx, space, true, quota, err);
}

int eb_reclaim_compact(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&space->ns->keys, EB_AREA_SETTINGS);
	struct eb_quota_status quota;

	/* Some versions keep what was deleted at the very revision of a compaction. */
	eb_gc_touch(ctx, space);
	int r = eb_etcd_get(ctx, space->ns->etcd,
			    (struct eb_get){ .key = key.text, .count_only = true }, &reply, err);

	if (r == 0)
		r = eb_etcd_compact(ctx, space->ns->etcd, reply->revision, err);
	if (r < 0)
		return explain_denial(r, "compact", err);
	return recount(ctx, space, &quota, err);
}

/* Disarming a member that is still full would only let the next write raise the alarm again. */
static int disarm(const struct eb_ctx *ctx, struct eb_space *space, size_t *disarmed,
		  struct eb_error *err)
{
	EB_AUTO_FREE struct eb_alarm *alarms = NULL;
	struct eb_quota_status quota;
	size_t count = 0;
	int r = eb_quota_read(ctx, space, true, &quota, err);

	if (r < 0 || !quota.alarm)
		return r;
	if (quota.file_size >= quota.quota - eb_quota_reserve(quota.quota) / 8)
		return eb_error_set(
			err, -ENOSPC,
			"etcd is still full, so its alarm stays up; delete more, or raise "
			"its --quota-backend-bytes");

	r = eb_etcd_alarms(ctx, space->ns->etcd, &alarms, &count, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (alarms[i].kind != EB_ALARM_NO_SPACE)
			continue;
		r = eb_etcd_disarm(ctx, space->ns->etcd, alarms[i], err);
		if (r == 0 && disarmed)
			(*disarmed)++;
	}
	return explain_denial(r, "alarm disarm", err);
}

/* Whether a snapshot from the leader could corrupt a member that is being defragmented. A member
 * can fall behind at any moment, so only one that is alone is sure to get none. */
static bool risks_snapshot(const struct eb_ctx *ctx, struct eb_etcd *etcd)
{
	size_t members = 0;

	if (eb_etcd_member_count(ctx, etcd, &members, NULL) == 0 && members == 1)
		return false;
	for (size_t i = 0; i < eb_etcd_endpoint_count(etcd); i++) {
		struct eb_etcd_status status;
		struct eb_release release;

		if (eb_etcd_status(ctx, etcd, i, &status, NULL) < 0 ||
		    !eb_release_parse(status.version, &release) ||
		    eb_release_has(release, EB_FLAW_DEFRAGMENT_SNAPSHOT))
			return true;
	}
	return false;
}

/* A member that has applied all that the cluster has is owed no snapshot. */
static int await_caught_up(const struct eb_ctx *ctx, struct eb_space *space, size_t endpoint,
			   struct eb_error *err)
{
	int64_t revision = 0;
	int r = eb_revision_now(ctx, space->ns, &revision, err);

	for (int i = 0; r == 0 && i < CATCH_UP_POLLS; i++) {
		struct eb_etcd_status status;

		r = eb_etcd_status(ctx, space->ns->etcd, endpoint, &status, err);
		if (r < 0 || (status.leader && status.revision >= revision))
			return r;
		r = eb_ctx_sleep(ctx, COMMIT_WAIT_MS, err);
	}
	return r < 0 ? r
		     : eb_error_set(err, -EAGAIN,
				    "it is behind the cluster, and this release of etcd could then "
				    "corrupt it; try again when it has caught up");
}

int eb_reclaim_defragment(const struct eb_ctx *ctx, struct eb_space *space, size_t *disarmed,
			  struct eb_error *err)
{
	bool risky = risks_snapshot(ctx, space->ns->etcd);

	if (disarmed)
		*disarmed = 0;
	for (size_t i = 0; i < eb_etcd_endpoint_count(space->ns->etcd); i++) {
		int r = risky ? await_caught_up(ctx, space, i, err) : 0;

		if (r == 0)
			r = eb_etcd_defragment(ctx, space->ns->etcd, i, err);
		if (r < 0)
			return eb_error_wrap(err, explain_denial(r, "defrag", err), "defragment %s",
					     eb_etcd_endpoint_name(space->ns->etcd, i));
	}
	eb_space_invalidate(space);
	return disarm(ctx, space, disarmed, err);
}

/* Otherwise the refusal of a save tells the operator to do it. */
static int defragment_if_safe(const struct eb_ctx *ctx, struct eb_space *space,
			      struct eb_error *err)
{
	if (risks_snapshot(ctx, space->ns->etcd))
		return eb_ctx_check(ctx, err);
	return eb_reclaim_defragment(ctx, space, NULL, err);
}

static bool looks_full(const struct eb_quota_status *quota)
{
	return !quota->alarm && eb_quota_headroom_defragmented(quota) < LARGEST_REQUEST;
}

int eb_reclaim_private(const struct eb_ctx *ctx, struct eb_space *space, bool needed,
		       struct eb_error *err)
{
	struct eb_quota_status quota = { 0 };
	int r = eb_reclaim_compact(ctx, space, err);

	if (r == 0)
		r = eb_quota_read(ctx, space, false, &quota, err);
	if (r < 0)
		return r;
	/* With no room for the write that updates the count, only a defragmentation does. */
	if (needed && !eb_quota_fits_record(ctx, space))
		return defragment_if_safe(ctx, space, err);
	/* A refusal would rest on this count, and a busy disk makes it late. */
	for (int i = 0; r == 0 && needed && looks_full(&quota) && i < RECOUNTS_MAX; i++)
		r = recount(ctx, space, &quota, err);
	if (r < 0)
		return r;

	uint64_t waste = quota.file_size - EB_MIN(quota.in_use, quota.file_size);
	bool in_the_way = quota.headroom < eb_quota_headroom_defragmented(&quota);

	if (quota.alarm || (needed && in_the_way) ||
	    waste > EB_MAX(quota.in_use, WASTE_WORTH_A_PAUSE))
		return defragment_if_safe(ctx, space, err);
	return 0;
}
