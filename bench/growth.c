/* What must not grow faster than what is stored. The trial's size is a number of files, and the
 * other sizes follow from it. */
#include <inttypes.h>
#include <signal.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"
#include "bench/clients.h"
#include "bench/gauge.h"
#include "bench/steps.h"

#define PUT_SMALL "head -c 200 /dev/urandom > a; exec \"$0\" put a small"
#define ATTRIBUTE_SIZE (56 * EB_KIB)
#define HOLE_PER_FILE (160 * EB_KIB)

enum {
	LISTED_NAMESPACES = 30,
	FILES_PER_NAMESPACE = 333,
	FILES_PER_RULE = 1000,
	FILES_PER_LEVEL = 1000,
	FILES_PER_ATTRIBUTE = 100,
	IDLE_MS_PER_FILE = 6,
	IDLE_MS_MAX = 60000,
};

/* One for every so many files at first, but at least one; and ten times that afterwards. */
static uint64_t one_per(const struct eb_trial *trial, uint64_t files)
{
	uint64_t first = trial->round->options->files;

	return EB_MAX(first / files, 1) * (trial->size / first);
}

/* Runs a script that is not measured, with a number as $n. It goes around the link. */
static int prepare(const struct eb_trial *trial, uint64_t n, const char *script,
		   struct eb_error *err)
{
	EB_AUTO_FREE char *text = eb_format("n=%" PRIu64 " ETCDCTL_ENDPOINTS=%s\n%s", n,
					    trial->direct.endpoints, script);

	return eb_trial_script(trial, text, NULL, err);
}

/* Their names come before that of the trial's own. */
#define MAKE_NAMESPACES "for i in $(seq $n); do \"$0\" ns create a$i --label number=$i; done\n"

static int grow_files(const struct eb_trial *trial, struct eb_error *err)
{
	static const struct {
		enum eb_step step;
		const char *prepare;
		const char *script;
	} steps[] = {
		{ EB_STEP_PUT_WHEN_DUE, ":", PUT_SMALL },
		{ EB_STEP_GC, ":", "exec \"$0\" gc" },
		{ EB_STEP_DF, ":", "exec \"$0\" df" },
		{ EB_STEP_BACKUP, ":", "exec \"$0\" backup save --file backup" },
		{ EB_STEP_VERIFY, ":", "exec \"$0\" verify" },
		{ EB_STEP_NS_LS, MAKE_NAMESPACES, "exec \"$0\" ns ls" },
		{ EB_STEP_PUT_WITH_LIMIT, "\"$0\" ns set --limit 1TiB; echo | \"$0\" put - first",
		  PUT_SMALL },
		{ EB_STEP_REMOVE_ALL, "\"$0\" ns set --limit none",
		  "exec \"$0\" rm -r --yes many" },
	};
	int r = eb_store_many(trial, trial->size, err);

	if (r == 0)
		r = eb_make_garbage(trial, err);
	for (size_t i = 0; r == 0 && i < EB_COUNT(steps); i++) {
		r = prepare(trial, LISTED_NAMESPACES, steps[i].prepare, err);
		if (r == 0)
			r = eb_gauge_script(trial, steps[i].step, trial->size, steps[i].script,
					    err);
	}
	return r;
}

static int set_attributes(void *argument, struct eb_error *err)
{
	const struct eb_trial *trial = *(const struct eb_trial **)argument;
	EB_AUTO_FREE uint8_t *value = eb_alloc(ATTRIBUTE_SIZE, 1);

	for (uint64_t i = 0; i < one_per(trial, FILES_PER_ATTRIBUTE); i++) {
		EB_AUTO_FREE char *path = eb_format("%s/many/%" PRIu64, trial->mount.point.path, i);

		eb_random_bytes(value, ATTRIBUTE_SIZE);
		if (setxattr(path, "user.bench", value, ATTRIBUTE_SIZE, 0) < 0)
			return eb_error_errno(err, "cannot set an attribute of %s", path);
	}
	return 0;
}

static int list_attributes(const struct eb_trial *trial, struct eb_error *err)
{
	uint64_t count = one_per(trial, FILES_PER_ATTRIBUTE);
	int r = eb_store_many(trial, count, err);

	if (r == 0)
		r = eb_child_call(set_attributes, &trial, sizeof(const struct eb_trial *),
				  trial->round->options->ctx, NULL, err);
	return r < 0 ? r
		     : eb_gauge_script(trial, EB_STEP_LS_ATTRIBUTES, count, "exec \"$0\" ls many",
				       err);
}

static int read_deep(const struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(eb_trial_unmount) struct eb_trial_mount cold = { 0 };
	uint64_t depth = one_per(trial, FILES_PER_LEVEL);
	int r = prepare(trial, depth,
			"echo $(printf 'd/%.0s' $(seq $n))file > a; \"$0\" put a $(< a)", err);

	if (r == 0)
		r = eb_trial_mount(trial, "reader", &cold, err);
	return r < 0 ? r
		     : eb_gauge_script(trial, EB_STEP_DEEP_CAT, depth,
				       "test $(cat reader/$(< a)) = $(< a)", err);
}

static int grow_mount(const struct eb_trial *trial, struct eb_error *err)
{
	uint64_t hole = trial->size * HOLE_PER_FILE;
	EB_AUTO_FREE char *truncate = eb_format("exec truncate -s %" PRIu64 " writer/hole", hole);
	int r = eb_gauge_script(trial, EB_STEP_TRUNCATE, hole, truncate, err);

	if (r == 0)
		r = prepare(trial, hole, "\"$0\" stat --json hole | grep -Eq \"size.: *$n\\b\"",
			    err);
	if (r == 0)
		r = read_deep(trial, err);
	return r < 0 ? r : list_attributes(trial, err);
}

static void stop_agent(struct eb_child *agent)
{
	eb_child_stop(agent, SIGTERM);
}

static int watch_idle_agent(const struct eb_trial *trial, const struct eb_child *agent,
			    struct eb_error *err)
{
	int64_t ms = (int64_t)EB_MIN(trial->round->options->files * IDLE_MS_PER_FILE, IDLE_MS_MAX);

	/* It has notes to write and leases to give up after its last copy. */
	(void)eb_ctx_sleep(trial->round->options->ctx, ms / 2, NULL);

	struct eb_gauge gauge = eb_gauge_start(trial);
	int64_t start = eb_monotonic_ns();
	int r = eb_ctx_sleep(trial->round->options->ctx, ms, err);
	struct eb_cost cost = eb_cost_unknown();

	eb_gauge_stop(&gauge, &cost);
	cost.seconds = eb_seconds_since(start);
	cost.threads = eb_child_threads(agent);
	cost.peak_memory = eb_child_peak_memory(agent);
	cost.leases = eb_gauge_leases(trial);
	if (r == 0)
		eb_trial_record_at(trial, EB_STEP_IDLE_AGENT, one_per(trial, FILES_PER_NAMESPACE),
				   cost);
	return r;
}

#define AWAIT_COPY                                                                                 \
	"await() { until \"$0\" get -n $1 $2 2> /dev/null | cmp -s a; do "                         \
	"test $SECONDS -lt 600; sleep 0.05; done; }\n"

/* One file goes to every namespace, so that the agent has written to each. Each further rule sends
 * a file to one. */
static int grow_agent(const struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(stop_agent) struct eb_child agent = { 0 };
	uint64_t namespaces = one_per(trial, FILES_PER_NAMESPACE);
	uint64_t rules = one_per(trial, FILES_PER_RULE);
	EB_AUTO_FREE char *save = eb_format(
		AWAIT_COPY "echo new > a; \"$0\" put a file1; ETCDCTL_ENDPOINTS=%s; await a1 file1",
		trial->direct.endpoints);
	int r = prepare(trial, namespaces,
			MAKE_NAMESPACES "echo old > a; \"$0\" put a everywhere; \"$0\" sync set "
					"everywhere --all-namespaces",
			err);

	if (r == 0)
		r = prepare(trial, rules,
			    "for i in $(seq $n); do \"$0\" put a file$i; \"$0\" sync set file$i "
			    "--selector number=$i; done",
			    err);
	if (r == 0)
		r = eb_child_exec(&agent,
				  EB_WORDS(trial->round->program, "agent", "--all-namespaces"),
				  trial->environment, err);
	if (r == 0)
		r = prepare(trial, namespaces,
			    AWAIT_COPY "for i in $(seq $n); do await a$i everywhere; done", err);
	if (r == 0)
		r = prepare(trial, rules,
			    AWAIT_COPY "for i in $(seq $n); do await a$i file$i; done", err);
	if (r == 0)
		r = watch_idle_agent(trial, &agent, err);
	return r < 0 ? r : eb_gauge_script(trial, EB_STEP_SYNCED_SAVE, rules, save, err);
}

int eb_script_growth(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	(void)inputs;
	if (trial->subject == EB_SUBJECT_AGENT)
		return grow_agent(trial, err);
	return trial->mount.file ? grow_mount(trial, err) : grow_files(trial, err);
}
