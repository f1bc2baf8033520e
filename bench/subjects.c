/* The scripts get every benefit of the doubt: parts as large as etcd takes, sent while the
 * compressor runs; one request to read them back; and no commit or clean-up, since each save goes
 * under a new prefix. A script's $1 is the local file, $2 that prefix, $3 etcdblob, and $4 a
 * scratch file.
 */
#include "bench/subjects.h"

#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "bench/clients.h"
#include "bench/gauge.h"
#include "bench/postgres.h"

#define PUT_PARTS "split -b 1536000 -d -a 6 --filter='etcdctl put -- \"$FILE\"' -- - \"$2\""

/* etcdctl ends each value with a newline, which has to come off. */
#define GET_PARTS                                                                                  \
	"etcdctl get --prefix --print-value-only -- \"$2\" | "                                     \
	"split -b 1536001 -a 6 --filter='head -c -1'"

/* The mounts use cp, the library and raw etcd are in clients.c, and the idle subject does nothing.
 */
static const struct {
	const char *save; /* a script, like the next */
	const char *load;
	const char *compressor;
	bool uses_etcdctl;
} subjects[EB_SUBJECT_COUNT] = {
	[EB_SUBJECT_COMMAND] = {
		.save = "exec \"$3\" put \"$1\" " EB_TRIAL_FILE,
		.load = "exec \"$3\" get " EB_TRIAL_FILE " > \"$1\"",
	},
	[EB_SUBJECT_ZSTD_SCRIPT] = {
		.save = "zstd -3 -T2 -c \"$1\" | " PUT_PARTS,
		.load = GET_PARTS " | zstd -d > \"$1\"",
		.compressor = "zstd",
		.uses_etcdctl = true,
	},
	[EB_SUBJECT_GZIP_SCRIPT] = {
		.save = "gzip -6 -c \"$1\" | " PUT_PARTS,
		.load = GET_PARTS " | gzip -d > \"$1\"",
		.compressor = "gzip",
		.uses_etcdctl = true,
	},
	[EB_SUBJECT_ETCDCTL] = { .uses_etcdctl = true },
	[EB_SUBJECT_ZSTD_ALONE] = {
		.save = "exec zstd -3 -T2 -c \"$1\" > \"$4\"",
		.load = "exec zstd -d -c \"$4\" > \"$1\"",
		.compressor = "zstd",
	},
};

static bool installed(const char *name)
{
	EB_AUTO_FREE char *path = eb_find_program(name);

	return path != NULL;
}

const char *eb_terraform_program(void)
{
	if (installed("terraform"))
		return "terraform";
	return installed("tofu") ? "tofu" : NULL;
}

const char *eb_subject_obstacle(enum eb_subject subject)
{
	const char *compressor = subjects[subject].compressor;

	if (subject <= EB_SUBJECT_ENCRYPTED_MOUNT && access("/dev/fuse", R_OK | W_OK) < 0)
		return "/dev/fuse cannot be opened";
	if (compressor && !installed(compressor))
		return "its compressor is not installed";
	if (subjects[subject].uses_etcdctl && !installed("etcdctl"))
		return "etcdctl is not installed";
	if (subject == EB_SUBJECT_PG_BACKEND && !eb_postgres_installed())
		return "PostgreSQL is not installed";
	return NULL;
}

static int transfer_file(const struct eb_trial *trial, const char *script, eb_child_main *client,
			 const char *path, struct eb_cost *cost, struct eb_error *err)
{
	const struct eb_round *round = trial->round;
	EB_AUTO_FREE char *keys = eb_peer_keys(trial);
	EB_AUTO_FREE char *scratch = eb_format("%s/packed-%u", trial->folder, trial->saves);
	struct eb_transfer transfer = { trial, path, 0 };

	if (script)
		return eb_trial_run(trial,
				    EB_WORDS("bash", "-o", "pipefail", "-c", script, "bash", path,
					     keys, round->program, scratch),
				    cost, err);

	int r = eb_child_call(client, &transfer, sizeof(transfer), round->options->ctx,
			      &cost->peak_memory, err);

	cost->seconds = transfer.seconds;
	return r;
}

static int copy(const struct eb_trial *trial, const struct eb_trial_mount *mount, const char *from,
		const char *to, struct eb_cost *cost, struct eb_error *err)
{
	int r = eb_trial_run(trial, EB_WORDS("cp", from, to), cost, err);

	cost->peak_memory = eb_child_peak_memory(&mount->process);
	return r;
}

int eb_subject_save(struct eb_trial *trial, const char *path, struct eb_cost *cost,
		    struct eb_error *err)
{
	*cost = eb_cost_unknown();
	trial->saves++;
	if (trial->mount.file)
		return copy(trial, &trial->mount, path, trial->mount.file, cost, err);
	return transfer_file(trial, subjects[trial->subject].save, eb_client_save, path, cost, err);
}

int eb_subject_load(struct eb_trial *trial, const char *path, struct eb_cost *cost, bool gauged,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_trial_unmount) struct eb_trial_mount cold = { 0 };
	int r = trial->mount.file ? eb_trial_mount(trial, "reader", &cold, err) : 0;

	*cost = eb_cost_unknown();
	if (r < 0)
		return r;

	struct eb_gauge gauge = gauged ? eb_gauge_start(trial) : (struct eb_gauge){ 0 };

	r = cold.file ? copy(trial, &cold, cold.file, path, cost, err)
		      : transfer_file(trial, subjects[trial->subject].load, eb_client_load, path,
				      cost, err);
	if (r == 0 && gauged)
		eb_gauge_stop(&gauge, cost);
	return r;
}
