/* cluster.c - bring a cluster up, and take it down.
 *
 * C1  A member that answers is stopped only while every member is healthy, so a cluster of three
 *     or more that had a quorum keeps it.
 * C2  Checksums are recorded when a member starts, so an `up` that is cut short at any point is
 *     finished by the next.
 * C3  Nothing here uses gRPC for "local".
 */
#include "cluster/cluster.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "cluster/health.h"
#include "cluster/member.h"
#include "cluster/upgrade.h"

enum {
	HEALTH_WAIT_MS = 90000, /* a member replays its WAL before it serves */
	SILENCE_MS = 5000,
	STOP_GRACE_MS = 15000,
	POLL_TIMEOUT_MS = 2000,
};

struct rollout {
	struct eb_cluster_spec spec;
	char *socket;				/* of "local" */
	pid_t children[EB_CLUSTER_MAX_MEMBERS]; /* those that we started */
	bool pending[EB_CLUSTER_MAX_MEMBERS];	/* serving, but with old inputs */
	size_t leader;
};

static void rollout_clear(struct rollout *rollout)
{
	eb_plan_clear(&rollout->spec.plan);
	eb_program_clear(&rollout->spec.program);
	eb_reach_clear(&rollout->spec.reach);
	free(rollout->socket);
}

static bool socket_listens(const char *socket)
{
	return eb_plain_listens((struct eb_plain_address){ .socket = socket });
}

static bool is_healthy(const struct eb_ctx *ctx, struct rollout *rollout, size_t member,
		       struct eb_member_status *status)
{
	if (rollout->socket) /* C3 */
		return eb_plain_answers((struct eb_plain_address){ .socket = rollout->socket },
					POLL_TIMEOUT_MS);
	(void)eb_member_examine(ctx, &rollout->spec.plan, member, POLL_TIMEOUT_MS, status);
	if (status->leader)
		rollout->leader = member;
	return status->healthy;
}

static int check_children(const struct rollout *rollout, struct eb_error *err)
{
	const struct eb_plan *plan = &rollout->spec.plan;

	for (size_t i = 0; i < plan->member_count; i++) {
		if (rollout->children[i] &&
		    eb_process_failed(rollout->children[i], plan->member_folders[i], err))
			return -EIO;
	}
	return 0;
}

static int await_health(const struct eb_ctx *ctx, struct rollout *rollout, struct eb_error *err)
{
	const struct eb_plan *plan = &rollout->spec.plan;
	int64_t deadline = eb_monotonic_ms() + HEALTH_WAIT_MS;

	for (size_t member = 0; member < plan->member_count;) {
		struct eb_member_status status = { .problem = "it does not answer" };

		if (is_healthy(ctx, rollout, member, &status)) {
			member++;
			continue;
		}

		int r = check_children(rollout, err);

		if (r < 0)
			return r;
		if (eb_monotonic_ms() > deadline)
			return eb_error_set(err, -ETIMEDOUT,
					    "member m%zu is not healthy after %d seconds: %.400s; "
					    "see %s/m%zu/" EB_ETCD_LOG,
					    member + 1, HEALTH_WAIT_MS / 1000, status.problem,
					    plan->folder, member + 1);
		eb_sleep_ms(rollout->socket ? 5 : 50);
	}
	return 0;
}

static int restart(struct rollout *rollout, size_t member, const char *verb, struct eb_error *err)
{
	const struct eb_plan *plan = &rollout->spec.plan;

	eb_log(EB_LOG_INFO, "%s member m%zu of %s", verb, member + 1, plan->name);
	rollout->pending[member] = false;

	int r = eb_process_stop(plan->member_folders[member], STOP_GRACE_MS, err);

	return r < 0 ? r : eb_member_start(&rollout->spec, member, &rollout->children[member], err);
}

static bool answers(const struct eb_ctx *ctx, const struct rollout *rollout, size_t member)
{
	struct eb_member_status status = { 0 };

	if (rollout->socket)
		return socket_listens(rollout->socket);
	return eb_member_examine(ctx, &rollout->spec.plan, member, SILENCE_MS, &status) == 0;
}

/* Starts the members whose absence would cost nothing more, and marks the others that changed. */
static int start_missing(const struct eb_ctx *ctx, struct rollout *rollout, struct eb_error *err)
{
	const struct eb_plan *plan = &rollout->spec.plan;

	for (size_t i = 0; i < plan->member_count; i++) {
		bool running = eb_process_find(plan->member_folders[i]) != 0;
		bool changed = running && eb_member_changed(plan, i);
		int r = 0;

		/* It serves from another PID namespace; a second etcd would take its socket. */
		if (!running && rollout->socket && socket_listens(rollout->socket))
			continue;
		if (!running)
			r = restart(rollout, i, "starting", err);
		else if ((changed || rollout->socket) && !answers(ctx, rollout, i))
			r = restart(rollout, i, "restarting", err);
		else
			rollout->pending[i] = changed;
		if (r < 0)
			return r;
	}
	return 0;
}

/* The leader goes last, so that leadership moves once. Returns the member count when done. */
static size_t next_pending(const struct rollout *rollout)
{
	size_t count = rollout->spec.plan.member_count;

	for (size_t i = 0; i < count; i++)
		if (rollout->pending[i] && i != rollout->leader)
			return i;
	return rollout->pending[rollout->leader] ? rollout->leader : count;
}

static int roll_out(const struct eb_ctx *ctx, struct rollout *rollout, bool renew,
		    struct eb_error *err)
{
	int r = eb_members_prepare(&rollout->spec, renew, err);

	if (r == 0)
		r = start_missing(ctx, rollout, err);
	while (r == 0) {
		r = await_health(ctx, rollout, err); /* C1 */

		size_t member = next_pending(rollout);

		if (r < 0 || member == rollout->spec.plan.member_count)
			break;
		r = restart(rollout, member, "restarting", err);
	}
	return r;
}

static int prepare_spec(struct eb_cluster_spec *spec, const struct eb_cluster_options *options,
			struct eb_error *err)
{
	struct eb_plan *plan = &spec->plan;
	int r = eb_plan_load(plan, err);
	const struct eb_plan stored = *plan;

	if (r == 0 || r == -ENOENT)
		r = eb_plan_apply(plan, options, err);
	if (r == 0 && plan->secured)
		r = eb_reach_resolve(plan->listen, &spec->reach, err);
	if (r == 0)
		r = eb_program_find(&spec->program, err);
	if (r == 0)
		r = eb_upgrade_check(plan, spec->program.version, err);
	if (r < 0) {
		rmdir(plan->folder); /* only if taking the lock has just made it */
		return r;
	}
	spec->snapshot_at_once = r > 0;
	eb_program_probe_flags(&spec->program);
	if (stored.quota == plan->quota && strcmp(stored.listen, plan->listen) == 0)
		return 0;
	return eb_plan_save(plan, err);
}

int eb_cluster_up(const struct eb_ctx *ctx, const char *name,
		  const struct eb_cluster_options *options, struct eb_error *err)
{
	EB_CLEANUP(rollout_clear) struct rollout rollout = { .spec.plan.lock = -1 };
	struct eb_plan *plan = &rollout.spec.plan;
	int r = eb_plan_locate(plan, name, err);

	if (r < 0)
		return r;
	plan->lock = eb_lock_folder(plan->folder, err);
	r = plan->lock < 0 ? plan->lock : prepare_spec(&rollout.spec, options, err);
	if (r == 0 && !plan->secured)
		r = eb_plan_socket(plan, &rollout.socket, err);
	if (r == 0)
		r = roll_out(ctx, &rollout, options->renew, err);
	if (r == 0 && rollout.spec.snapshot_at_once) {
		rollout.spec.snapshot_at_once = false;
		r = roll_out(ctx, &rollout, false, err);
	}
	/* A member that we cannot see was not started by this program. */
	if (r == 0 && eb_process_find(plan->member_folders[0]))
		r = eb_upgrade_record(plan, rollout.spec.program.version, err);
	return r;
}

int eb_cluster_ensure_local(const struct eb_ctx *ctx, char **endpoint, struct eb_error *err)
{
	EB_PLAN(plan);
	EB_AUTO_FREE char *socket = NULL;
	int r = eb_plan_locate(&plan, EB_LOCAL_CLUSTER, err);

	if (r == 0)
		r = eb_plan_socket(&plan, &socket, err);
	if (r < 0)
		return r;

	if (socket_listens(socket))
		eb_process_trim_log(plan.member_folders[0]);
	else
		r = eb_cluster_up(ctx, EB_LOCAL_CLUSTER, &(struct eb_cluster_options){ 0 }, err);
	if (r < 0)
		return eb_error_wrap(err, r, "cannot start the local etcd");
	return eb_plan_endpoint(&plan, 0, endpoint, err);
}

/* Catches a member that we cannot see as a process, such as one in another container. */
static bool still_serves(const struct eb_ctx *ctx, struct eb_plan *plan)
{
	EB_AUTO_FREE char *socket = NULL;
	struct eb_member_status status = { 0 };

	if (!plan->secured)
		return eb_plan_socket(plan, &socket, NULL) == 0 && socket_listens(socket);
	if (eb_plan_load(plan, NULL) < 0)
		return false;
	for (size_t i = 0; i < plan->member_count; i++)
		if (eb_port_check(EB_LOOPBACK, eb_plan_client_port(plan, i)) == -EADDRINUSE &&
		    eb_member_examine(ctx, plan, i, POLL_TIMEOUT_MS, &status) == 0)
			return true;
	return false;
}

/* Goes by the members' folders, so that it works with a damaged plan. Keeps the lock. */
static int stop_members(const struct eb_ctx *ctx, struct eb_plan *plan, const char *name,
			struct eb_error *err)
{
	int r = eb_plan_locate(plan, name, err);

	if (r == 0)
		r = eb_plan_exists(plan, err);
	if (r < 0)
		return r;
	plan->lock = eb_lock_folder(plan->folder, err);
	r = plan->lock < 0 ? plan->lock : 0;
	for (size_t i = 0; i < EB_CLUSTER_MAX_MEMBERS && r == 0; i++)
		r = eb_process_stop(plan->member_folders[i], STOP_GRACE_MS, err);
	if (r == 0 && still_serves(ctx, plan))
		return eb_error_set(
			err, -EPERM,
			"cluster %s is served by a process that was not started from %s "
			"as seen from here; stop it where it was started",
			name, plan->folder);
	if (r == 0 && !plan->secured)
		eb_plan_remove_socket_link(plan);
	return r;
}

int eb_cluster_down(const struct eb_ctx *ctx, const char *name, struct eb_error *err)
{
	EB_PLAN(plan);

	return stop_members(ctx, &plan, name, err);
}

/* A new cluster saves its plan before it takes the CA's lock, so none is missed here. */
static int remove_unused_ca(const struct eb_plan *plan, struct eb_error *err)
{
	EB_AUTO_CLOSE int lock = eb_lock_folder(plan->ca_folder, err);
	EB_AUTO_FREE char **names = NULL;
	size_t count = 0;
	bool used = false;
	int r = lock < 0 ? lock : eb_cluster_list(&names, &count, err);

	for (size_t i = 0; i < count; i++) {
		used |= strcmp(names[i], EB_LOCAL_CLUSTER) != 0;
		free(names[i]);
	}
	return r < 0 || used ? r : eb_remove_tree(plan->ca_folder, err);
}

int eb_cluster_delete(const struct eb_ctx *ctx, const char *name, struct eb_error *err)
{
	EB_PLAN(plan);
	int r = stop_members(ctx, &plan, name, err);

	/* The plan goes last, so that a deletion cut short can be run again. */
	for (size_t i = 0; i < EB_CLUSTER_MAX_MEMBERS && r == 0; i++)
		r = eb_remove_tree(plan.member_folders[i], err);
	if (r == 0)
		r = eb_remove_tree(plan.folder, err);
	return r == 0 && plan.secured ? remove_unused_ca(&plan, err) : r;
}
