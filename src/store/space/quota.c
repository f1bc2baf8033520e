#include "store/space/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/system.h"
#include "base/text.h"
#include "etcd/maintenance.h"
#include "store/space/stamps.h"

#define MEMBERS_VALID_NS (60 * EB_NS_PER_SECOND)
#define OTHER_MEMBER_TIMEOUT_MS 500
#define RECORD_MARGIN (256 * EB_KIB)

static bool is_recent(const struct eb_member_sizes *members)
{
	int64_t now = eb_wall_ns();

	return members->time_ns <= now && members->time_ns > now - MEMBERS_VALID_NS;
}

/* Lets a short command skip the slow calls. Only this host reads it. */
struct cache_file {
	struct eb_id endpoints;
	struct eb_member_sizes members;
	struct eb_id check; /* it is written without a lock, so a reader may meet a torn one */
};

static char *cache_file_path(uint64_t cluster_id)
{
	EB_AUTO_FREE char *folder = NULL;

	if (eb_state_folder("room", &folder, NULL) < 0)
		return NULL;
	return eb_format("%s/%016" PRIx64, folder, cluster_id);
}

static struct cache_file cache_file_of(const struct eb_space *space,
				       const struct eb_member_sizes *members)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	struct cache_file cache_file = { .members = *members };

	for (size_t i = 0; i < eb_etcd_endpoint_count(space->ns->etcd); i++)
		eb_buf_printf(&names, "%s,", eb_etcd_endpoint_name(space->ns->etcd, i));
	cache_file.endpoints = eb_id_of(NULL, EB_CHUNK_DATA, eb_buf_span(&names));
	cache_file.check = eb_id_of(NULL, EB_CHUNK_DATA,
				    eb_span_of(&cache_file, offsetof(struct cache_file, check)));
	return cache_file;
}

static bool load_cache_file(const struct eb_space *space, uint64_t cluster_id,
			    struct eb_member_sizes *members)
{
	EB_AUTO_FREE char *path = cache_file_path(cluster_id);
	EB_AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct cache_file cache_file;

	if (fd < 0 ||
	    eb_read_all(fd, &cache_file, sizeof(cache_file)) != (ssize_t)sizeof(cache_file))
		return false;

	struct cache_file expected = cache_file_of(space, &cache_file.members);

	*members = cache_file.members;
	return eb_id_equal(&cache_file.check, &expected.check) && is_recent(members);
}

static void save_cache_file(const struct eb_space *space, uint64_t cluster_id,
			    const struct eb_member_sizes *members)
{
	EB_AUTO_FREE char *path = cache_file_path(cluster_id);
	EB_AUTO_CLOSE int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
	struct cache_file cache_file = cache_file_of(space, members);

	if (fd < 0 || eb_write_all(fd, &cache_file, sizeof(cache_file)) < 0)
		eb_log(EB_LOG_DEBUG, "cannot note the cluster's quota for later commands");
}

static void lower_quota(struct eb_member_sizes *members, uint64_t quota)
{
	if (quota > 0 && (members->quota == 0 || quota < members->quota))
		members->quota = quota;
}

/* Returns false if the member gave no answer at all, so that asking again might tell more. */
static bool learn_quota(const struct eb_ctx *ctx, struct eb_space *space,
			const struct eb_etcd_status *status, struct eb_member_sizes *members)
{
	uint64_t quota = status->db_size_quota;
	int r = quota ? 0
		      : eb_etcd_metrics_quota(ctx, space->ns->etcd, status->endpoint, &quota, NULL);

	if (r == 0)
		lower_quota(members, quota);
	return r != -ETIMEDOUT && r != -EINTR;
}

struct survey {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	const struct eb_etcd_status *known; /* of the member in use */
	bool answered;			    /* by that member */
	struct eb_member_sizes *each;
};

/* A member that is down takes no writes either, so it is passed over. */
static int ask_member(size_t index, void *context, struct eb_error *err)
{
	struct survey *survey = context;
	const struct eb_ctx *ctx = EB_CTX_WITH_TIMEOUT(survey->ctx, OTHER_MEMBER_TIMEOUT_MS);
	struct eb_etcd_status status;

	(void)err;
	if (index == survey->known->endpoint || survey->known->endpoint == EB_ANY_ENDPOINT) {
		survey->answered = learn_quota(survey->ctx, survey->space, survey->known,
					       &survey->each[index]);
	} else if (eb_etcd_status(ctx, survey->space->ns->etcd, index, &status, NULL) == 0) {
		survey->each[index].largest_file = status.db_size;
		learn_quota(ctx, survey->space, &status, &survey->each[index]);
	}
	return 0;
}

/* Asks them all at once. Returns as learn_quota() does for the member in use. */
static bool ask_members(const struct eb_ctx *ctx, struct eb_space *space,
			const struct eb_etcd_status *status, struct eb_member_sizes *members)
{
	size_t count =
		status->endpoint == EB_ANY_ENDPOINT ? 1 : eb_etcd_endpoint_count(space->ns->etcd);
	EB_AUTO_FREE struct eb_member_sizes *each = eb_alloc(count, sizeof(*each));
	struct survey survey = { ctx, space, status, false, each };

	(void)eb_parallel(ctx, count, count, ask_member, &survey, NULL);
	*members = (struct eb_member_sizes){ .largest_file = status->db_size,
					     .in_use = status->db_size_in_use };
	for (size_t i = 0; i < count; i++) {
		members->largest_file = EB_MAX(members->largest_file, each[i].largest_file);
		lower_quota(members, each[i].quota);
	}
	return survey.answered;
}

static struct eb_member_sizes known_members(struct eb_space *space)
{
	EB_LOCK_SCOPE(&space->mutex);
	return space->members;
}

static struct eb_member_sizes learn_members(const struct eb_ctx *ctx, struct eb_space *space,
					    const struct eb_etcd_status *status, bool thorough)
{
	struct eb_member_sizes known = known_members(space);
	struct eb_member_sizes members;

	if (!thorough && is_recent(&known))
		return known;
	if (thorough || !load_cache_file(space, status->cluster_id, &members)) {
		if (ask_members(ctx, space, status, &members) || members.quota > 0) {
			members.time_ns = eb_wall_ns();
			save_cache_file(space, status->cluster_id, &members);
		} else {
			members.quota = known.quota;
		}
	}

	EB_LOCK_SCOPE(&space->mutex);
	space->members = members;
	return members;
}

static void choose_quota(const struct eb_space *space, const struct eb_etcd_status *status,
			 const struct eb_member_sizes *members, struct eb_quota_status *quota)
{
	if (status->db_size_quota > 0) {
		quota->quota = members->quota ? EB_MIN(members->quota, status->db_size_quota)
					      : status->db_size_quota;
		quota->quota_source = EB_QUOTA_STATUS;
	} else if (members->quota > 0) {
		quota->quota = members->quota;
		quota->quota_source = EB_QUOTA_METRICS;
	} else if (space->ns->config.quota_bytes > 0) {
		quota->quota = space->ns->config.quota_bytes;
		quota->quota_source = EB_QUOTA_CONFIGURED;
	} else {
		quota->quota = EB_DEFAULT_QUOTA;
		quota->quota_source = EB_QUOTA_ASSUMED;
	}
}

/* Some versions keep Status for root. The metrics page may tell the sizes all the same; failing
 * that, our own chunks are all that can be counted. */
static int read_status(const struct eb_ctx *ctx, struct eb_space *space,
		       struct eb_etcd_status *status, bool *measured, struct eb_error *err)
{
	int r = eb_etcd_status(ctx, space->ns->etcd, EB_ANY_ENDPOINT, status, err);

	*measured = r == 0;
	if (r != -EACCES)
		return r;

	*status = (struct eb_etcd_status){ .endpoint = EB_ANY_ENDPOINT };
	*measured =
		eb_etcd_metric(ctx, space->ns->etcd, EB_ANY_ENDPOINT,
			       "etcd_mvcc_db_total_size_in_bytes", &status->db_size, NULL) == 0 &&
		eb_etcd_metric(ctx, space->ns->etcd, EB_ANY_ENDPOINT,
			       "etcd_mvcc_db_total_size_in_use_in_bytes", &status->db_size_in_use,
			       NULL) == 0;
	if (*measured)
		return 0;
	r = eb_stamps_total(ctx, space->ns, &status->db_size, err);
	status->db_size_in_use = status->db_size;
	return r;
}

int eb_quota_read(const struct eb_ctx *ctx, struct eb_space *space, bool thorough,
		  struct eb_quota_status *quota, struct eb_error *err)
{
	struct eb_etcd_status status;

	*quota = (struct eb_quota_status){ 0 };
	int r = read_status(ctx, space, &status, &quota->measured, err);

	if (r < 0)
		return r;

	struct eb_member_sizes members = learn_members(ctx, space, &status, thorough);

	choose_quota(space, &status, &members, quota);
	quota->alarm = status.no_space;
	quota->in_use = status.db_size_in_use;
	quota->file_size = status.db_size;
	if (quota->measured && eb_etcd_endpoint_count(space->ns->etcd) > 1) {
		/* At worst, all that was written since has made the largest file larger. */
		uint64_t grown = quota->in_use - EB_MIN(quota->in_use, members.in_use);

		quota->file_size = EB_MAX(quota->file_size, members.largest_file + grown);
	}
	if (!quota->alarm)
		quota->headroom = eb_quota_headroom(quota->quota, quota->file_size, quota->in_use);
	return 0;
}

bool eb_quota_fits_record(const struct eb_ctx *ctx, struct eb_space *space)
{
	struct eb_quota_status quota;

	return eb_quota_read(ctx, space, false, &quota, NULL) == 0 && !quota.alarm &&
	       quota.file_size + RECORD_MARGIN < quota.quota;
}

bool eb_quota_has_headroom(const struct eb_ctx *ctx, struct eb_space *space)
{
	struct eb_quota_status quota;

	return eb_quota_read(ctx, space, false, &quota, NULL) == 0 && quota.headroom > 0;
}
