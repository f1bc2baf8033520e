#include "cluster/scratch.h"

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

struct eb_scratch {
	char *folder;
	struct eb_buf endpoints;
	size_t count;
	uint16_t ports[2 * EB_CLUSTER_MAX_MEMBERS]; /* for clients, then for peers */
	char *folders[EB_CLUSTER_MAX_MEMBERS];
	pid_t children[EB_CLUSTER_MAX_MEMBERS]; /* not yet waited for, so the ids are still ours */
};

static void write_flags(const struct eb_scratch *scratch, const struct eb_scratch_options *options,
			size_t member, struct eb_buf *flags)
{
	EB_AUTO_FREE char *url = eb_format("http://" EB_LOOPBACK ":%u", scratch->ports[member]);
	const struct eb_member_urls urls = { url, url, "http://" EB_LOOPBACK,
					     scratch->ports + scratch->count, scratch->count };

	eb_buf_printf(flags, "--name=m%zu\n--logger=zap\n--log-level=warn\n", member + 1);
	eb_process_url_flags(&urls, member, flags);
	eb_buf_printf(flags, "--quota-backend-bytes=%" PRIu64 "\n", options->quota);
	for (const char *const *flag = options->flags; flag && *flag; flag++)
		eb_buf_printf(flags, "%s\n", *flag);
}

static int start_member(struct eb_scratch *scratch, const struct eb_scratch_options *options,
			const struct eb_program *program, size_t member, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf flags = { 0 };

	scratch->folders[member] = eb_format("%s/m%zu", scratch->folder, member);
	eb_buf_printf(&scratch->endpoints, "%shttp://127.0.0.1:%u", member ? "," : "",
		      scratch->ports[member]);
	write_flags(scratch, options, member, &flags);

	const struct eb_launch launch = { program, scratch->folders[member], eb_buf_text(&flags),
					  true };
	int r = eb_make_private_folder(launch.folder, err);

	return r < 0 ? r : eb_process_start(&launch, &scratch->children[member], err);
}

static int await_members(struct eb_scratch *scratch, struct eb_error *err)
{
	int64_t deadline = eb_monotonic_ms() + START_WAIT_MS;

	for (size_t ready = 0; ready < scratch->count;) {
		if (eb_plain_answers((struct eb_plain_address){ .port = scratch->ports[ready] },
				     200)) {
			ready++;
			continue;
		}
		for (size_t i = 0; i < scratch->count; i++) {
			if (eb_process_failed(scratch->children[i], scratch->folders[i], err)) {
				scratch->children[i] = 0;
				return -EIO;
			}
		}
		if (eb_monotonic_ms() > deadline)
			return eb_error_set(err, -ETIMEDOUT, "etcd did not start within a minute");
		eb_sleep_ms(10);
	}
	return 0;
}

int eb_scratch_start(const struct eb_scratch_options *options, struct eb_scratch **out,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_program_clear) struct eb_program program = { 0 };
	EB_AUTO(eb_scratch_stop) struct eb_scratch *scratch = EB_NEW(struct eb_scratch);
	EB_AUTO_FREE char *folder = eb_format("%s/etcd-XXXXXX", options->folder);

	if (options->members > EB_CLUSTER_MAX_MEMBERS)
		return eb_error_set(err, -EINVAL, "a cluster has at most %d members",
				    EB_CLUSTER_MAX_MEMBERS);
	scratch->count = EB_MAX(options->members, 1);

	int r = eb_program_find(&program, err);

	if (r < 0)
		return r;
	if (!mkdtemp(folder))
		return eb_error_errno(err, "cannot create a folder in %s", options->folder);
	scratch->folder = EB_TAKE(folder);
	r = eb_ports_choose(scratch->ports, 2 * scratch->count, err);
	for (size_t i = 0; i < scratch->count && r == 0; i++)
		r = start_member(scratch, options, &program, i, err);
	if (r == 0)
		r = await_members(scratch, err);
	if (r < 0)
		return r;
	(void)eb_buf_text(&scratch->endpoints);
	*out = EB_TAKE(scratch);
	return 0;
}

void eb_scratch_stop(struct eb_scratch *scratch)
{
	if (!scratch)
		return;
	for (size_t i = 0; i < scratch->count; i++) {
		pid_t child = scratch->children[i];

		if (child > 0 && waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
			(void)eb_spawn_wait(child);
		/* If the child was a wrapper script, its etcd is still there. */
		if (scratch->folders[i])
			(void)eb_process_stop(scratch->folders[i], 0, NULL);
		free(scratch->folders[i]);
	}
	if (scratch->folder)
		(void)eb_remove_tree(scratch->folder, NULL);
	free(scratch->folder);
	eb_buf_clear(&scratch->endpoints);
	free(scratch);
}

const char *eb_scratch_endpoints(const struct eb_scratch *scratch)
{
	return (const char *)scratch->endpoints.data;
}

pid_t eb_scratch_pid(const struct eb_scratch *scratch, size_t member)
{
	return scratch->children[member];
}
