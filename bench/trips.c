/* Everyday work, each piece once, to count its round trips. Small files hold hex digits. */
#include <errno.h>
#include <jansson.h>
#include <math.h>

#include "base/curl.h"
#include "base/file.h"
#include "base/system.h"
#include "bench/clients.h"
#include "bench/gauge.h"
#include "bench/server.h"
#include "bench/steps.h"
#include "bench/subjects.h"

#define NEW_TEXT(file) "head -c 2048 /dev/urandom | od -An -v -tx1 | tr -d ' \\n' > " file "\n"
#define NEW_BUNDLE                                                                                 \
	"mkdir -p tree/sub; for folder in tree tree/sub; do head -c 20000 /dev/urandom | split "   \
	"-b 200 - $folder/; done"
#define LOCK_ID "bench"
#define LOCK_INFO "{\"ID\":\"" LOCK_ID "\",\"Operation\":\"OperationTypeApply\",\"Who\":\"bench\"}"

enum {
	MANY = 100,
	BUNDLED = 200,
};

/* Only the middle script is measured. The others may be NULL. */
struct scenario {
	enum eb_step step;
	const char *prepare;
	const char *script;
	const char *check;
};

static const struct scenario command_scenarios[] = {
	{ EB_STEP_PUT, NEW_TEXT("a") "\"$0\" put a small\n" NEW_TEXT("a"),
	  "exec \"$0\" put a small", NULL },
	{ EB_STEP_GET, NULL, "exec \"$0\" get small > b", "cmp a b" },
	{ EB_STEP_LS, NULL, "exec \"$0\" ls > b", "grep -q small b" },
	{ EB_STEP_REMOVE_ALL, NULL, "exec \"$0\" rm -r --yes many",
	  "test \"$(\"$0\" ls)\" = small" },
	{ EB_STEP_PUBLISH, NEW_BUNDLE, "exec \"$0\" put -r tree bundle", NULL },
	{ EB_STEP_REPUBLISH, NEW_BUNDLE, "exec \"$0\" put -r tree bundle",
	  "\"$0\" get -r bundle copy; diff -r -x '.*' tree copy" },
};

static const struct scenario mount_scenarios[] = {
	{ EB_STEP_REPLACE, NEW_TEXT("a") "cp a writer/small\n" NEW_TEXT("a"),
	  "exec cp a writer/small", "\"$0\" get small | cmp a" },
	{ EB_STEP_NEW_NAME, NEW_TEXT("a"), "exec cp a writer/new", "\"$0\" get new | cmp a" },
	{ EB_STEP_RENAME, NEW_TEXT("a"),
	  "cp a writer/small.tmp; exec mv writer/small.tmp writer/small",
	  "\"$0\" get small | cmp a" },
	/* As mkstemp() makes a temporary: unlike cp, it does not look for the name first. */
	{ EB_STEP_EXCLUSIVE_RENAME, NEW_TEXT("a"),
	  "dd if=a of=writer/small.new bs=4k conv=excl status=none; "
	  "exec mv writer/small.new writer/small",
	  "\"$0\" get small | cmp a" },
	{ EB_STEP_SED, "sed -i s/^./x/ a", "exec sed -i s/^./x/ writer/small",
	  "\"$0\" get small | cmp a" },
	{ EB_STEP_COPY_ALL, "mkdir many; head -c 20000 /dev/urandom | split -b 200 - many/",
	  "exec cp -r many writer/", NULL },
};

static const struct scenario cold_scenario = { EB_STEP_CAT_ALL, NULL, "exec cat reader/many/* > b",
					       "cat many/* | cmp b" };

static uint64_t size_of(enum eb_step step)
{
	if (step >= EB_STEP_PUBLISH)
		return BUNDLED;
	if (step >= EB_STEP_COPY_ALL)
		return MANY;
	return step == EB_STEP_LS ? 0 : EB_SMALL_SIZE;
}

static int run_scenarios(const struct eb_trial *trial, const struct scenario *scenarios,
			 size_t count, struct eb_error *err)
{
	int r = 0;

	for (const struct scenario *scenario = scenarios; r == 0 && scenario < scenarios + count;
	     scenario++) {
		if (scenario->prepare)
			r = eb_trial_script(trial, scenario->prepare, NULL, err);
		if (r == 0)
			r = eb_gauge_script(trial, scenario->step, size_of(scenario->step),
					    scenario->script, err);
		if (r == 0 && scenario->check)
			r = eb_trial_script(trial, scenario->check, NULL, err);
	}
	return r;
}

/* A state, and the same after one edit. */
static int write_states(const struct eb_trial *trial, struct eb_sample sample, struct eb_error *err)
{
	EB_AUTO_FREE char *first = eb_format("%s/first", trial->folder);
	EB_AUTO_FREE char *edited = eb_format("%s/edited", trial->folder);
	int r = eb_input_write(trial->round, &sample, first, err);

	eb_sample_edit(&sample, 1);
	if (r == 0)
		r = eb_input_write(trial->round, &sample, edited, err);
	eb_sample_clear(&sample);
	return r;
}

static double stored_size(const struct eb_trial *trial)
{
	EB_AUTO_FREE char *packed = eb_format("%s/packed-%u", trial->folder, trial->saves);
	EB_AUTO_FREE char *path = eb_format("%s/stat.json", trial->folder);
	struct stat status;

	if (trial->subject == EB_SUBJECT_ZSTD_ALONE)
		return stat(packed, &status) == 0 ? (double)status.st_size : NAN;
	if (eb_trial_script(trial, "\"$0\" stat --json " EB_TRIAL_FILE " > stat.json", NULL, NULL) <
	    0)
		return NAN;

	json_t *report = json_load_file(path, 0, NULL);
	json_t *field = json_object_get(report, "stored_size");
	double size = field ? json_number_value(field) : NAN;

	json_decref(report);
	return size;
}

static int save(struct eb_trial *trial, const char *name, enum eb_step step, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", trial->folder, name);
	struct eb_gauge gauge = eb_gauge_start(trial);
	struct eb_cost cost;
	int r = eb_subject_save(trial, path, &cost, err);

	if (r < 0)
		return r;
	if (trial->subject != EB_SUBJECT_ZSTD_ALONE)
		eb_gauge_stop(&gauge, &cost);
	if (step == EB_STEP_FIRST_WRITE)
		cost.stored_bytes = stored_size(trial);
	eb_trial_record(trial, step, cost);
	if (step != EB_STEP_FIRST_WRITE)
		return 0;
	r = eb_step_check(trial, path, &cost, err);
	if (r == 0 && trial->subject != EB_SUBJECT_ZSTD_ALONE)
		eb_trial_record(trial, EB_STEP_COLD_READ, cost);
	return r;
}

/* A second mount, which has read the state, reads it again after the edit. */
static int edit_beside_reader(struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(eb_trial_unmount) struct eb_trial_mount second = { 0 };
	int r = eb_trial_mount(trial, "second", &second, err);

	if (r == 0)
		r = eb_trial_script(trial, "cmp first second/" EB_TRIAL_FILE, NULL, err);
	if (r == 0)
		r = save(trial, "edited", EB_STEP_ONE_EDIT, err);
	if (r == 0)
		r = eb_gauge_script(trial, EB_STEP_REREAD, trial->size,
				    "exec cp second/" EB_TRIAL_FILE " b", err);
	return r < 0 ? r : eb_trial_script(trial, "cmp edited b", NULL, err);
}

static int save_states(struct eb_trial *trial, struct eb_error *err)
{
	int r = save(trial, "first", EB_STEP_FIRST_WRITE, err);

	if (r < 0 || trial->subject == EB_SUBJECT_ZSTD_ALONE)
		return r;
	if (trial->mount.file)
		return edit_beside_reader(trial, err);
	r = save(trial, "edited", EB_STEP_ONE_EDIT, err);
	return r < 0 ? r
		     : eb_trial_script(trial, "\"$0\" get " EB_TRIAL_FILE " | cmp edited", NULL,
				       err);
}

struct run {
	const struct eb_trial_server *server;
	const char *folder;
	const char *state; /* a file in it */
	double seconds;
};

static size_t keep_reply(char *data, size_t size, size_t count, void *reply)
{
	eb_buf_append(reply, data, size * count);
	return size * count;
}

/* Terraform's four requests, on one connection. What is read goes to the file "b". */
static int make_requests(void *argument, struct eb_error *err)
{
	static const char *const methods[] = { "LOCK", "GET", "POST", "UNLOCK" };
	struct run *run = argument;
	const struct eb_curl *curl = eb_curl_load(err);
	EB_AUTO_FREE char *path = eb_format("%s/%s", run->folder, run->state);
	EB_AUTO_FREE char *copy = eb_format("%s/b", run->folder);
	EB_AUTO_FREE char *locked = eb_format("%s?ID=" LOCK_ID, run->server->address);
	EB_CLEANUP(eb_buf_clear) struct eb_buf state = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf replies = { 0 };
	int r = curl ? eb_file_read(path, 2 * EB_GIB, &state, err) : -ELIBACC;

	if (r < 0 || !curl)
		return r;

	CURL *handle = eb_must(curl->easy_init());
	CURLM *multi = eb_must(curl->multi_init());
	int64_t start = eb_monotonic_ns();

	curl->easy_setopt(handle, CURLOPT_PROXY, "");
	curl->easy_setopt(handle, CURLOPT_USERNAME, EB_BENCH_USER);
	curl->easy_setopt(handle, CURLOPT_PASSWORD, run->server->password);
	curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
	curl->easy_setopt(handle, CURLOPT_WRITEDATA, &replies);
	for (size_t i = 0; r == 0 && i < EB_COUNT(methods); i++) {
		bool gets = methods[i][0] == 'G';
		bool posts = methods[i][0] == 'P';
		struct eb_span body = posts ? eb_buf_span(&state) : eb_span_text(LOCK_INFO);
		long status = 0;

		curl->easy_setopt(handle, CURLOPT_URL, posts ? locked : run->server->address);
		curl->easy_setopt(handle, CURLOPT_CUSTOMREQUEST, methods[i]);
		curl->easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
		curl->easy_setopt(handle, CURLOPT_POSTFIELDS, body.data);
		curl->easy_setopt(handle, CURLOPT_HTTPGET, (long)gets);
		if (eb_curl_perform(EB_BACKGROUND, multi, handle) == CURLE_OK)
			curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
		if (status != 200 && !(gets && status == 404))
			r = eb_error_set(err, -EIO, "%s got status %ld", methods[i], status);
	}
	run->seconds = eb_seconds_since(start);
	curl->multi_cleanup(multi);
	curl->easy_cleanup(handle);
	return r < 0 ? r : eb_file_replace(copy, eb_buf_span(&replies), 0600, err);
}

static int save_over_http(const struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(eb_trial_server_stop) struct eb_trial_server server = { 0 };
	const struct eb_ctx *ctx = trial->round->options->ctx;
	struct run run = { &server, trial->folder, "first", 0 };
	int r = eb_trial_serve(trial, &server, err);

	if (r == 0)
		r = eb_child_call(make_requests, &run, sizeof(run), ctx, NULL, err);
	if (r < 0)
		return r;

	struct eb_gauge gauge = eb_gauge_start(trial);

	run.state = "edited";
	r = eb_child_call(make_requests, &run, sizeof(run), ctx, NULL, err);
	if (r < 0)
		return r;

	struct eb_cost cost = eb_cost_of_seconds(run.seconds);

	eb_gauge_stop(&gauge, &cost);
	cost.peak_memory = eb_child_peak_memory(&server.process);
	eb_trial_record(trial, EB_STEP_LOCKED_SAVE, cost);
	return eb_trial_script(trial, "cmp first b; \"$0\" get " EB_TRIAL_FILE " | cmp edited",
			       NULL, err);
}

static int run_small_scenarios(const struct eb_trial *trial, struct eb_error *err)
{
	EB_CLEANUP(eb_trial_unmount) struct eb_trial_mount cold = { 0 };
	int r = 0;

	if (trial->subject == EB_SUBJECT_COMMAND) {
		r = eb_store_many(trial, MANY, err);
		return r < 0 ? r
			     : run_scenarios(trial, command_scenarios, EB_COUNT(command_scenarios),
					     err);
	}
	if (!trial->mount.file)
		return 0;
	r = run_scenarios(trial, mount_scenarios, EB_COUNT(mount_scenarios), err);
	if (r == 0)
		r = eb_trial_mount(trial, "reader", &cold, err);
	return r < 0 ? r : run_scenarios(trial, &cold_scenario, 1, err);
}

int eb_script_trips(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	bool small = trial->size == EB_SMALL_SIZE;

	if (small && trial->subject != EB_SUBJECT_HTTP)
		return run_small_scenarios(trial, err);

	int r = write_states(trial, inputs->first, err);

	if (r < 0)
		return r;
	return trial->subject == EB_SUBJECT_HTTP ? save_over_http(trial, err)
						 : save_states(trial, err);
}
