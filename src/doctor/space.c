/* space.c - headroom and compaction. */
#include <inttypes.h>

#include "base/text.h"
#include "doctor/check.h"
#include "store/space/quota.h"

#define FREE_SPACE                                                                                 \
	"remove files with 'etcdblob rm --purge' and run 'etcdblob gc --compact --defrag', which " \
	"acts on the whole cluster, or raise etcd's --quota-backend-bytes"

static void grade_quota(struct eb_findings *findings, const struct eb_quota_status *quota)
{
	uint64_t headroom = quota->headroom;
	EB_AUTO_FREE char *sizes =
		eb_format("etcd uses %s of a file of %s, with a quota of %s",
			  eb_text_size(quota->in_use).text, eb_text_size(quota->file_size).text,
			  eb_text_size(quota->quota).text);

	if (quota->alarm)
		eb_findings_add(findings, "headroom", EB_GRADE_FAULT,
				"the space alarm is up, and stops all writes: %s; " FREE_SPACE,
				sizes);
	else if (quota->quota == EB_NO_QUOTA)
		eb_findings_add(findings, "headroom", EB_GRADE_OK, "etcd uses %s, and has no quota",
				eb_text_size(quota->in_use).text);
	else if (headroom == 0)
		eb_findings_add(findings, "headroom", EB_GRADE_FAULT,
				"saves are refused: %s; " FREE_SPACE, sizes);
	else if (headroom < quota->quota / 5)
		eb_findings_add(findings, "headroom", EB_GRADE_WARNING,
				"saves may add only %s: %s; " FREE_SPACE,
				eb_text_size(headroom).text, sizes);
	else if (quota->file_size > quota->quota - eb_quota_reserve(quota->quota))
		eb_findings_add(findings, "headroom", EB_GRADE_WARNING,
				"saves stop if etcd's file grows a little more: %s; shrink it with "
				"'etcdblob gc --compact --defrag', which acts on the whole cluster",
				sizes);
	else
		eb_findings_add(findings, "headroom", EB_GRADE_OK, "saves may add %s: %s",
				eb_text_size(headroom).text, sizes);
}

void eb_check_headroom(struct eb_check *check)
{
	EB_AUTO(eb_space_free) struct eb_space *space = eb_space_new(check->ns);
	struct eb_error err = { 0 };
	struct eb_quota_status quota;

	if (eb_quota_read(check->ctx, space, true, &quota, &err) < 0) {
		eb_findings_add(check->findings, "headroom", EB_GRADE_SKIPPED, "%s",
				eb_error_message(&err).text);
		return;
	}
	if (!quota.measured) {
		eb_findings_add(check->findings, "headroom", EB_GRADE_WARNING,
				"etcd does not tell this user its size, so saves count only this "
				"namespace's; upgrade to 3.5.32, 3.6.12 or later");
		return;
	}
	if (quota.quota_source == EB_QUOTA_ASSUMED)
		eb_findings_add(
			check->findings, "headroom", EB_GRADE_WARNING,
			"etcd does not tell its quota, so its default is assumed; give --quota");
	grade_quota(check->findings, &quota);
}

/* Gives the newest revision, or EB_E_COMPACTED if the one asked for is compacted. */
static int read_at(const struct eb_check *check, int64_t revision, int64_t *newest,
		   struct eb_error *err)
{
	const struct eb_get get = { .key = check->ns->keys.root,
				    .revision = revision,
				    .count_only = true };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = eb_etcd_get(check->ctx, check->etcd, get, &reply, err);

	if (r == 0)
		*newest = reply->revision;
	return r;
}

/* No call of etcd's tells where it was compacted, so this bisects. */
static int find_revisions(const struct eb_check *check, int64_t *oldest, int64_t *newest,
			  struct eb_error *err)
{
	int r = read_at(check, 0, newest, err);
	int64_t gone = 0;

	*oldest = *newest;
	while ((r == 0 || r == EB_E_COMPACTED) && gone + 1 < *oldest) {
		int64_t middle = gone + (*oldest - gone) / 2;

		r = read_at(check, middle, newest, err);
		*(r == 0 ? oldest : &gone) = middle;
	}
	return r == EB_E_COMPACTED ? 0 : r;
}

void eb_check_compaction(struct eb_check *check)
{
	struct eb_error err = { 0 };
	int64_t oldest = 0;
	int64_t newest = 0;

	if (check->target->store.private_cluster)
		eb_findings_add(check->findings, "compaction", EB_GRADE_OK,
				"the cluster is private, so it is compacted as needed");
	else if (find_revisions(check, &oldest, &newest, &err) < 0)
		eb_findings_add(check->findings, "compaction", EB_GRADE_SKIPPED, "%s",
				eb_error_message(&err).text);
	else if (oldest <= 1)
		eb_findings_add(
			check->findings, "compaction", EB_GRADE_WARNING,
			"etcd has never been compacted, so what is deleted still takes its "
			"space; start etcd with --auto-compaction-retention=1h, if it lacks "
			"that, or run 'etcdblob gc --compact' regularly");
	else
		eb_findings_add(check->findings, "compaction", EB_GRADE_OK,
				"etcd is compacted up to revision %" PRId64 " of %" PRId64, oldest,
				newest);
}
