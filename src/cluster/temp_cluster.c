#include "cluster/temp_cluster.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"
#include "cluster/cluster.h"
#include "cluster/network.h"
#include "cluster/process.h"

enum {
	START_WAIT_MS = 60000
};

struct eb_temp_cluster {
	char *folder;
	struct eb_buf endpoints;
	size_t count;
	uint16_t ports[2 * EB_CLUSTER_MAX_MEMBERS]; /* for clients, then for peers */
	char *folders[EB_CLUSTER_MAX_MEMBERS];
	pid_t children[EB_CLUSTER_MAX_MEMBERS]; /* not yet waited for, so the ids are still ours */
};

static void write_flags(const struct eb_temp_cluster *cluster,
			const struct eb_temp_cluster_options *options, size_t member,
			struct eb_buf *flags)
{
	EB_AUTO_FREE char *url = eb_format("http://" EB_LOOPBACK ":%u", cluster->ports[member]);
	const struct eb_member_urls urls = { url, url, "http://" EB_LOOPBACK,
					     cluster->ports + cluster->count, cluster->count };

	eb_buf_printf(flags, "--name=m%zu\n--logger=zap\n--log-level=warn\n", member + 1);
	eb_process_url_flags(&urls, member, flags);
	eb_buf_printf(flags, "--quota-backend-bytes=%" PRIu64 "\n", options->quota);
	for (const char *const *flag = options->flags; flag && *flag; flag++)
		eb_buf_printf(flags, "%s\n", *flag);
}

static int start_member(struct eb_temp_cluster *cluster,
			const struct eb_temp_cluster_options *options,
			const struct eb_program *program, size_t member, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf flags = { 0 };

	cluster->folders[member] = eb_format("%s/m%zu", cluster->folder, member);
	eb_buf_printf(&cluster->endpoints, "%shttp://127.0.0.1:%u", member ? "," : "",
		      cluster->ports[member]);
	write_flags(cluster, options, member, &flags);

	const struct eb_launch launch = { program, cluster->folders[member], eb_buf_text(&flags),
					  true };
	int r = eb_make_private_folder(launch.folder, err);

	return r < 0 ? r : eb_process_start(&launch, &cluster->children[member], err);
}

static int await_members(struct eb_temp_cluster *cluster, struct eb_error *err)
{
	int64_t deadline = eb_monotonic_ms() + START_WAIT_MS;

	for (size_t ready = 0; ready < cluster->count;) {
		if (eb_plain_answers((struct eb_plain_address){ .port = cluster->ports[ready] },
				     200)) {
			ready++;
			continue;
		}
		for (size_t i = 0; i < cluster->count; i++) {
			if (eb_process_failed(cluster->children[i], cluster->folders[i], err)) {
				cluster->children[i] = 0;
				return -EIO;
			}
		}
		if (eb_monotonic_ms() > deadline)
			return eb_error_set(err, -ETIMEDOUT, "etcd did not start within a minute");
		eb_sleep_ms(10);
	}
	return 0;
}

int eb_temp_cluster_start(const struct eb_temp_cluster_options *options,
			  struct eb_temp_cluster **out, struct eb_error *err)
{
	EB_CLEANUP(eb_program_clear) struct eb_program program = { 0 };
	EB_AUTO(eb_temp_cluster_stop)
	struct eb_temp_cluster *cluster = EB_NEW(struct eb_temp_cluster);
	EB_AUTO_FREE char *folder = eb_format("%s/etcd-XXXXXX", options->folder);

	if (options->members > EB_CLUSTER_MAX_MEMBERS)
		return eb_error_set(err, -EINVAL, "a cluster has at most %d members",
				    EB_CLUSTER_MAX_MEMBERS);
	cluster->count = EB_MAX(options->members, 1);

	int r = eb_program_find(&program, err);

	if (r < 0)
		return r;
	if (!mkdtemp(folder))
		return eb_error_errno(err, "cannot create a folder in %s", options->folder);
	cluster->folder = EB_TAKE(folder);
	r = eb_ports_choose(cluster->ports, 2 * cluster->count, err);
	for (size_t i = 0; i < cluster->count && r == 0; i++)
		r = start_member(cluster, options, &program, i, err);
	if (r == 0)
		r = await_members(cluster, err);
	if (r < 0)
		return r;
	(void)eb_buf_text(&cluster->endpoints);
	*out = EB_TAKE(cluster);
	return 0;
}

void eb_temp_cluster_stop(struct eb_temp_cluster *cluster)
{
	if (!cluster)
		return;
	for (size_t i = 0; i < cluster->count; i++) {
		pid_t child = cluster->children[i];

		if (child > 0 && waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
			(void)eb_spawn_wait(child);
		/* If the child was a wrapper script, its etcd is still there. */
		if (cluster->folders[i])
			(void)eb_process_stop(cluster->folders[i], 0, NULL);
		free(cluster->folders[i]);
	}
	if (cluster->folder)
		(void)eb_remove_tree(cluster->folder, NULL);
	free(cluster->folder);
	eb_buf_clear(&cluster->endpoints);
	free(cluster);
}

const char *eb_temp_cluster_endpoints(const struct eb_temp_cluster *cluster)
{
	return (const char *)cluster->endpoints.data;
}

pid_t eb_temp_cluster_pid(const struct eb_temp_cluster *cluster, size_t member)
{
	return cluster->children[member];
}
