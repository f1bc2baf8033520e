#include "bench/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/system.h"
#include "etcd/maintenance.h"
#include "store/namespace/index.h"

#define STOCK_QUOTA (2 * (uint64_t)EB_GIB)

/* What a child asks of etcd for the supervisor. */
struct job {
	const struct eb_trial *trial;
	struct eb_etcd_status status;
	uint64_t number;
};

int eb_trial_connect(const struct eb_trial *trial, struct eb_etcd **etcd, struct eb_error *err)
{
	/* No call is cancelled: the supervisor kills what it wants stopped, and cleaning up must
	 * outlast a Ctrl-C. */
	int r = eb_etcd_open(&trial->etcd, etcd, err);

	return r < 0 ? r
		     : eb_etcd_get(EB_BACKGROUND, *etcd, (struct eb_get){ .key = trial->keys },
				   NULL, err);
}

/* Sets the status, and the quota as the number. */
static int inspect_etcd(void *argument, struct eb_error *err)
{
	struct job *job = argument;
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	int r = eb_trial_connect(job->trial, &etcd, err);

	if (r == 0)
		r = eb_etcd_status(EB_BACKGROUND, etcd, EB_ANY_ENDPOINT, &job->status, err);
	if (r < 0)
		return r;
	job->number = job->trial->store.quota_bytes;
	if (job->number == 0)
		job->number = job->status.db_size_quota;
	if (job->number == 0 &&
	    eb_etcd_metrics_quota(EB_BACKGROUND, etcd, EB_ANY_ENDPOINT, &job->number, NULL) < 0)
		job->number = STOCK_QUOTA;
	return 0;
}

static int delete_keys(void *argument, struct eb_error *err)
{
	const struct job *job = argument;
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	int r = eb_trial_connect(job->trial, &etcd, err);

	eb_txn_delete_prefix(&txn, job->trial->keys);
	if (r == 0)
		eb_namespace_index(EB_BACKGROUND, etcd, &job->trial->store, false);
	return r < 0 ? r : eb_etcd_txn(EB_BACKGROUND, etcd, &txn, NULL, err);
}

/* Pages, and pages that a copy-on-write tree has not yet freed, take more than the values. */
static uint64_t room_for(uint64_t budget)
{
	return 2 * budget + 16 * EB_MIB;
}

/* The peers know nothing of the quota, and its alarm would stop every client of the cluster. */
static int check_space(const struct eb_trial *trial, uint64_t budget, struct eb_error *err)
{
	struct eb_results *results = trial->round->results;
	struct job job = { .trial = trial };
	int r = eb_child_call(inspect_etcd, &job, sizeof(job), trial->round->options->ctx, NULL,
			      err);

	if (r < 0)
		return r;
	memcpy(results->etcd_version, job.status.version, sizeof(results->etcd_version));
	if (job.status.db_size + room_for(budget) > job.number / 4 * 3)
		return eb_error_set(
			err, -ENOSPC,
			"etcd holds %s of its %s quota, so writing %s more is not safe; "
			"use a smaller --size, or let bench start its own etcd",
			eb_text_size(job.status.db_size).text, eb_text_size(job.number).text,
			eb_text_size(budget).text);
	return 0;
}

static int link_to_etcd(struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints members = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf endpoints = { 0 };
	uint16_t ports[EB_LINK_PORTS_MAX] = { 0 };
	int r = eb_endpoints_parse(trial->direct.endpoints, false, &members, err);
	size_t count = EB_MIN(members.count, EB_COUNT(ports));

	for (size_t i = 0; i < count; i++)
		ports[i] = members.items[i].port;
	if (r == 0)
		r = eb_link_start(&trial->link, trial->round->link, ports, count, err);
	for (size_t i = 0; i < count; i++)
		eb_buf_printf(&endpoints, "%shttp://127.0.0.1:%u", i ? "," : "",
			      trial->link.ports[i]);
	trial->etcd.endpoints = trial->link_endpoints = eb_strdup(eb_buf_text(&endpoints));
	return r;
}

static int choose_etcd(struct eb_trial *trial, uint64_t budget, struct eb_error *err)
{
	const struct eb_target *given = trial->round->options->given;

	if (given) {
		trial->etcd = trial->direct = given->etcd;
		trial->store.prefix = given->store.prefix;
		trial->store.quota_bytes = given->store.quota_bytes;
		trial->store.write_rate = given->store.write_rate;
		return 0;
	}

	struct eb_temp_cluster_options options = {
		.folder = trial->folder,
		.members = trial->round->members,
		.quota = 2 * room_for(budget) > STOCK_QUOTA ? 2 * room_for(budget) : 0,
	};
	int r = eb_temp_cluster_start(&options, &trial->scratch, err);

	if (r < 0)
		return r;
	trial->etcd.endpoints = eb_temp_cluster_endpoints(trial->scratch);
	trial->direct = trial->etcd;
	trial->store.prefix = EB_DEFAULT_PREFIX;
	return trial->round->linked ? link_to_etcd(trial, err) : 0;
}

static void set_variable(struct eb_trial *trial, const char *name, const char *value)
{
	if (value)
		EB_PUSH(trial->environment, trial->environment_count,
			eb_format("%s=%s", name, value));
}

/* etcdctl takes a socket only as unix://PATH. etcdblob takes either form. */
static void set_endpoints(struct eb_trial *trial)
{
	EB_AUTO_FREE char *list = eb_strdup(trial->etcd.endpoints);
	EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };

	for (char *rest = list; rest;) {
		const char *endpoint = eb_trim(strsep(&rest, ","));
		bool bare =
			eb_starts_with(endpoint, "unix:") && !eb_starts_with(endpoint, "unix://");

		eb_buf_printf(&out, "%s%s%s", bare ? "unix://" : "", endpoint + (bare ? 5 : 0),
			      rest ? "," : "");
	}
	set_variable(trial, "ETCDCTL_ENDPOINTS", eb_buf_text(&out));
}

/* Whether the trial's programs get this "NAME=value" of our own environment. */
static bool is_inherited(const struct eb_trial *trial, const char *variable)
{
	for (size_t i = 0; i < trial->environment_count; i++)
		if (strncmp(trial->environment[i], variable, strcspn(variable, "=") + 1) == 0)
			return false;
	return !eb_starts_with(variable, "ETCDCTL_") && !eb_starts_with(variable, "ETCDBLOB_") &&
	       !eb_starts_with(variable, "TF_") && !eb_starts_with(variable, "PG");
}

/* Secrets go by the environment, which other users cannot read; arguments they can. */
static void make_environment(struct eb_trial *trial)
{
	set_endpoints(trial);
	set_variable(trial, "ETCDCTL_CACERT", trial->etcd.cacert);
	set_variable(trial, "ETCDCTL_CERT", trial->etcd.cert);
	set_variable(trial, "ETCDCTL_KEY", trial->etcd.key);
	set_variable(trial, "ETCDCTL_USER", trial->etcd.user);
	set_variable(trial, "ETCDCTL_PASSWORD", trial->etcd.password);
	set_variable(trial, "ETCDCTL_API", "3");
	set_variable(trial, "ETCDCTL_COMMAND_TIMEOUT", "10m");
	set_variable(trial, "ETCDBLOB_PREFIX", trial->store.prefix);
	set_variable(trial, "ETCDBLOB_NAMESPACE", trial->namespace_name);
	set_variable(trial, "ETCDBLOB_KEY_FILE", trial->key_file);
	set_variable(trial, "XDG_CONFIG_HOME", trial->folder);
	set_variable(trial, "XDG_STATE_HOME", trial->folder);
	set_variable(trial, "SHELL", "/bin/sh");	/* which split runs for each part */
	set_variable(trial, "CHECKPOINT_DISABLE", "1"); /* Terraform would look for a new version */
	set_variable(trial, "TF_CLI_CONFIG_FILE", "/dev/null");
	set_variable(trial, "no_proxy", "*");
	set_variable(trial, "NO_PROXY", "*");
	for (char **variable = environ; *variable; variable++)
		if (is_inherited(trial, *variable))
			EB_PUSH(trial->environment, trial->environment_count, eb_strdup(*variable));
	EB_PUSH(trial->environment, trial->environment_count, NULL);
}

/* For the settings that have no variable. */
static int write_config(const struct eb_trial *trial, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = eb_format("%s/etcdblob", trial->folder);
	EB_AUTO_FREE char *path = eb_format("%s/config", folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_printf(&text, "[" EB_DEFAULT_CONTEXT "]\n");
	if (trial->etcd.timeout_ms > 0)
		eb_buf_printf(&text, "%s = %" PRId64 "ms\n", eb_setting_name(EB_SETTING_TIMEOUT),
			      trial->etcd.timeout_ms);
	if (trial->store.quota_bytes > 0)
		eb_buf_printf(&text, "%s = %" PRIu64 "\n", eb_setting_name(EB_SETTING_QUOTA),
			      trial->store.quota_bytes);
	if (trial->store.write_rate > 0)
		eb_buf_printf(&text, "%s = %" PRIu64 "\n", eb_setting_name(EB_SETTING_WRITE_RATE),
			      trial->store.write_rate);

	int r = eb_make_private_folder(folder, err);

	return r < 0 ? r : eb_file_replace(path, eb_buf_span(&text), 0600, err);
}

/* The peers' trials make one too, so that every subject meets etcd in the same state. */
static int make_namespace(struct eb_trial *trial, struct eb_error *err)
{
	const char *program = trial->round->program;
	int r = 0;

	if (trial->key_file)
		r = eb_trial_run(trial, EB_WORDS(program, "keygen", trial->key_file), NULL, err);
	if (r < 0)
		return r;
	trial->wrote_keys = !trial->scratch;
	return eb_trial_run(trial,
			    EB_WORDS(program, "ns", "create", trial->namespace_name,
				     trial->key_file ? "--encrypt" : NULL),
			    NULL, err);
}

static bool is_mounted(void *subject)
{
	struct eb_trial_mount *mount = subject;

	eb_mountpoint_refresh(&mount->point);
	return mount->point.ours;
}

static int await_mount(struct eb_trial_mount *mount, const struct eb_ctx *ctx, struct eb_error *err)
{
	int r = eb_child_await(&mount->process, is_mounted, mount, ctx, err);

	/* The kernel lists a mount before it answers. This looks at no file. */
	return r < 0 ? r
		     : eb_child_run(EB_WORDS("stat", mount->point.path), environ, ctx, NULL, err);
}

int eb_trial_mount(const struct eb_trial *trial, const char *name, struct eb_trial_mount *mount,
		   struct eb_error *err)
{
	mount->point.path = eb_format("%s/%s", trial->folder, name);
	mount->file = eb_format("%s/" EB_TRIAL_FILE, mount->point.path);

	int r = eb_make_private_folder(mount->point.path, err);

	if (r == 0)
		r = eb_child_exec(&mount->process,
				  EB_WORDS(trial->round->program, "mount", "-f", mount->point.path),
				  trial->environment, err);
	if (r == 0)
		r = await_mount(mount, trial->round->options->ctx, err);
	return r < 0 ? eb_error_wrap(err, r, "cannot mount") : 0;
}

void eb_trial_unmount(struct eb_trial_mount *mount)
{
	struct eb_error err = { 0 };

	eb_child_stop(&mount->process, SIGTERM);
	if (mount->point.path && is_mounted(mount) &&
	    eb_mountpoint_detach(&mount->point, true, &err) < 0)
		eb_log(EB_LOG_WARNING, "%s is still mounted: %s", mount->point.path,
		       eb_error_message(&err).text);
	eb_mountpoint_clear(&mount->point);
	free(mount->file);
	*mount = (struct eb_trial_mount){ 0 };
}

int eb_trial_open(struct eb_trial *trial, uint64_t budget, struct eb_error *err)
{
	trial->folder = eb_format("%s/trial", trial->round->folder);
	(void)snprintf(trial->namespace_name, sizeof(trial->namespace_name), "bench-%016" PRIx64,
		       eb_random_u64());
	trial->store.namespace_name = trial->namespace_name;
	if (trial->subject == EB_SUBJECT_ENCRYPTED_MOUNT)
		trial->key_file = eb_format("%s/key", trial->folder);

	int r = eb_make_private_folder(trial->folder, err);

	if (r == 0)
		r = choose_etcd(trial, budget, err);
	if (r < 0)
		return r;
	trial->keys = eb_format("%s/%s/", trial->store.prefix, trial->namespace_name);
	make_environment(trial);

	r = check_space(trial, budget, err);
	if (r == 0)
		r = write_config(trial, err);
	if (r == 0)
		r = make_namespace(trial, err);
	if (r == 0 && trial->subject <= EB_SUBJECT_ENCRYPTED_MOUNT)
		r = eb_trial_mount(trial, "writer", &trial->mount, err);
	return r;
}

int eb_trial_close(struct eb_trial *trial, int result, struct eb_error *err)
{
	struct job job = { .trial = trial };
	struct eb_error failure = { 0 };
	int r = 0;

	eb_trial_unmount(&trial->mount);
	if (trial->wrote_keys)
		r = eb_child_call(delete_keys, &job, sizeof(job), EB_BACKGROUND, NULL, &failure);
	if (r < 0)
		(void)eb_error_wrap(&failure, r, "the keys under %s are left; delete them",
				    trial->keys);
	eb_link_stop(&trial->link);
	eb_temp_cluster_stop(trial->scratch);
	if (eb_remove_tree(trial->folder, r < 0 ? NULL : &failure) < 0 && r == 0)
		r = failure.code;

	eb_free_strings(trial->environment, trial->environment_count);
	free(trial->link_endpoints);
	free(trial->keys);
	free(trial->key_file);
	free(trial->folder);

	if (r < 0 && result < 0)
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(&failure).text);
	return r < 0 && result == 0 ? eb_error_copy(err, r, &failure) : result;
}

int eb_trial_run(const struct eb_trial *trial, const char *const *arguments, struct eb_cost *cost,
		 struct eb_error *err)
{
	return eb_child_run(arguments, trial->environment, trial->round->options->ctx, cost, err);
}

int eb_trial_script(const struct eb_trial *trial, const char *script, struct eb_cost *cost,
		    struct eb_error *err)
{
	EB_AUTO_FREE char *text = eb_format("cd \"$1\"\n%s", script);
	int r = eb_trial_run(trial,
			     EB_WORDS("bash", "-e", "-o", "pipefail", "-c", text,
				      trial->round->program, trial->folder),
			     cost, err);

	return r < 0 ? eb_error_wrap(err, r, "%.200s", script) : 0;
}

void eb_trial_record_at(const struct eb_trial *trial, enum eb_step step, uint64_t size,
			struct eb_cost cost)
{
	struct eb_row_key key = { trial->round->workload, size, step, trial->subject };

	eb_results_add(trial->round->results, key, cost);
}

void eb_trial_record(const struct eb_trial *trial, enum eb_step step, struct eb_cost cost)
{
	eb_trial_record_at(trial, step, trial->size, cost);
}
