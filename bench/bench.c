#include "bench/bench.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "bench/steps.h"
#include "bench/subjects.h"

#define BY(subject) (1U << EB_SUBJECT_##subject)
#define BY_ETCDBLOB (BY(MOUNT) | BY(COMMAND) | BY(LIBRARY))

enum {
	SIZES_MAX = 5
};

static const struct workload {
	eb_script *script;
	unsigned subjects;
	enum eb_sample_kind kind;
	bool edits;  /* the inputs include saves after 1 and 100 edits */
	bool once;   /* too long to repeat */
	bool counts; /* it has a link even if none was asked for */
	bool needs_own_etcd;
	int64_t round_trip_ms; /* unless one was asked for */
	size_t members;
} workloads[EB_WORKLOAD_COUNT] = {
	[EB_WORKLOAD_STATE] = {
		.script = eb_script_copy,
		.subjects = BY_ETCDBLOB | BY(ZSTD_SCRIPT) | BY(GZIP_SCRIPT) | BY(RAW_ETCD) | BY(ZSTD_ALONE),
		.edits = true,
	},
	[EB_WORKLOAD_RANDOM] = {
		.script = eb_script_copy,
		.subjects = BY_ETCDBLOB | BY(RAW_ETCD),
		.kind = EB_SAMPLE_RANDOM,
	},
	[EB_WORKLOAD_SMALL] = {
		.script = eb_script_replace,
		.subjects = BY(MOUNT) | BY(RAW_ETCD),
		.kind = EB_SAMPLE_RANDOM,
	},
	[EB_WORKLOAD_IN_PLACE] = {
		.script = eb_script_in_place,
		.subjects = BY(MOUNT),
	},
	[EB_WORKLOAD_ENCRYPTION] = {
		.script = eb_script_copy,
		.subjects = BY(MOUNT) | BY(ENCRYPTED_MOUNT),
		.edits = true,
	},
	[EB_WORKLOAD_SERIES] = {
		.script = eb_script_series,
		.subjects = BY(MOUNT),
		.once = true,
	},
	[EB_WORKLOAD_NEIGHBOUR] = {
		.script = eb_script_neighbour,
		.subjects = BY(MOUNT) | BY(RAW_ETCD) | BY(IDLE),
		.kind = EB_SAMPLE_RANDOM,
	},
	[EB_WORKLOAD_SCALE] = {
		.script = eb_script_copy,
		.subjects = BY(MOUNT) | BY(COMMAND) | BY(ZSTD_SCRIPT),
	},
	[EB_WORKLOAD_MEMBERS] = {
		.script = eb_script_copy,
		.subjects = BY(MOUNT) | BY(ZSTD_SCRIPT),
		.edits = true,
		.needs_own_etcd = true,
		.members = 3,
	},
	[EB_WORKLOAD_FOLLOW] = {
		.script = eb_script_follow,
		.subjects = BY(COMMAND),
		.kind = EB_SAMPLE_RANDOM,
	},
	[EB_WORKLOAD_DIFF] = {
		.script = eb_script_diff,
		.subjects = BY(COMMAND),
		.edits = true,
	},
	[EB_WORKLOAD_TRIPS] = {
		.script = eb_script_trips,
		.subjects = BY(MOUNT) | BY(COMMAND) | BY(HTTP) | BY(ZSTD_ALONE),
		.counts = true,
		.round_trip_ms = 20, /* with no delay, calls that are sent together need not overlap */
	},
	[EB_WORKLOAD_TERRAFORM] = {
		.script = eb_script_terraform,
		.subjects = BY(MOUNT) | BY(HTTP) | BY(LOCAL_BACKEND) | BY(PG_BACKEND),
		.counts = true,
	},
	[EB_WORKLOAD_GROWTH] = {
		.script = eb_script_growth,
		.subjects = BY(MOUNT) | BY(COMMAND) | BY(AGENT),
		.kind = EB_SAMPLE_RANDOM,
		.once = true,
		.counts = true,
		.needs_own_etcd = true,
	},
	[EB_WORKLOAD_START_UP] = {
		.script = eb_script_start_up,
		.subjects = BY(COMMAND) | BY(ETCDCTL),
	},
};

/* The list ends at the first zero. */
struct sizes {
	uint64_t of[SIZES_MAX + 1];
};

static struct sizes sizes_of(enum eb_workload workload, const struct eb_bench_options *options)
{
	uint64_t size = options->size;

	switch (workload) {
	case EB_WORKLOAD_TRIPS:
		return (struct sizes){ { EB_SMALL_SIZE, size / 64, size / 4, size } };
	case EB_WORKLOAD_TERRAFORM:
		return (struct sizes){ { size / 64 } };
	case EB_WORKLOAD_GROWTH:
		return (struct sizes){ { options->files, 10 * options->files } };
	case EB_WORKLOAD_START_UP:
	case EB_WORKLOAD_SMALL:
	case EB_WORKLOAD_FOLLOW:
		return (struct sizes){ { EB_SMALL_SIZE } };
	case EB_WORKLOAD_IN_PLACE:
		return (struct sizes){ { EB_IN_PLACE_SMALL(size), EB_IN_PLACE_LARGE(size) } };
	case EB_WORKLOAD_SCALE:
		return (struct sizes){ { size / 64, size / 8, size, EB_SCALE_TENFOLD(size),
					 EB_SCALE_LARGEST(size) } };
	default:
		return (struct sizes){ { size } };
	}
}

static int make_inputs(const struct eb_round *round, struct eb_inputs *inputs, struct eb_error *err)
{
	static const size_t edits[EB_INPUTS_MAX] = { 0, 1, 100 };
	EB_CLEANUP(eb_sample_clear) struct eb_sample sample = inputs->first;
	int r = 0;

	inputs->count = workloads[round->workload].edits ? EB_INPUTS_MAX : 1;
	for (size_t i = 0; i < inputs->count && r == 0; i++) {
		if (edits[i] > 0)
			eb_sample_edit(&sample, edits[i]);
		inputs->paths[i] = eb_format("%s/input-%zu", round->folder, i);
		r = eb_input_write(round, &sample, inputs->paths[i], err);
	}
	return r;
}

static void remove_inputs(struct eb_inputs *inputs)
{
	for (size_t i = 0; i < EB_INPUTS_MAX && inputs->paths[i]; i++) {
		(void)eb_remove_tree(inputs->paths[i], NULL);
		free(inputs->paths[i]);
	}
}

/* A generous bound on what a trial sends to etcd, other than through etcdblob's own guard. */
static uint64_t budget_of(enum eb_subject subject, const struct eb_inputs *inputs)
{
	bool shrinks = inputs->first.kind == EB_SAMPLE_STATE && subject != EB_SUBJECT_RAW_ETCD;

	return inputs->first.size / (shrinks ? 5 : 1) * eb_inputs_used(subject, inputs->count);
}

static int run_trial(const struct eb_round *round, enum eb_subject subject,
		     const struct eb_inputs *inputs, struct eb_error *err)
{
	struct eb_trial trial = { .round = round, .subject = subject, .size = inputs->first.size };
	int r = eb_trial_open(&trial, budget_of(subject, inputs), err);

	if (r == 0)
		r = workloads[round->workload].script(&trial, inputs, err);
	r = eb_trial_close(&trial, r, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s, %s", eb_workload_names[round->workload],
				     eb_subject_names[subject]);
	return 0;
}

static int run_round(const struct eb_round *round, unsigned subjects, uint64_t size,
		     struct eb_error *err)
{
	EB_CLEANUP(remove_inputs)
	struct eb_inputs inputs = {
		.first = { .kind = workloads[round->workload].kind,
			   .seed = round->run + 1,
			   .size = size },
	};
	int r = make_inputs(round, &inputs, err);

	for (unsigned i = 0; i < EB_SUBJECT_COUNT && r == 0; i++) {
		/* Every other run goes backwards, so that no subject always has the first turn. */
		enum eb_subject subject = round->run % 2 == 0 ? i : EB_SUBJECT_COUNT - 1 - i;

		if (subjects & (1U << subject))
			r = run_trial(round, subject, &inputs, err);
	}
	return r;
}

static unsigned available(const struct eb_round *round, unsigned subjects)
{
	for (enum eb_subject subject = 0; subject < EB_SUBJECT_COUNT; subject++) {
		const char *obstacle =
			subjects & (1U << subject) ? eb_subject_obstacle(subject) : NULL;

		if (!obstacle)
			continue;
		if (!round->results->skipped[subject])
			round->options->remark("leaving out %s: %s", eb_subject_names[subject],
					       obstacle);
		round->results->skipped[subject] = obstacle;
		subjects &= ~(1U << subject);
	}
	return subjects;
}

/* Among the trips, zstd is there only to say what a state would take. */
static unsigned subjects_at(const struct eb_round *round, unsigned subjects, uint64_t size)
{
	return round->workload == EB_WORKLOAD_TRIPS && size == EB_SMALL_SIZE
		       ? subjects & ~BY(ZSTD_ALONE)
		       : subjects;
}

static void choose_link(struct eb_round *round)
{
	const struct workload *workload = &workloads[round->workload];
	struct eb_link_shape *link = &round->link;

	*link = round->options->link;
	round->linked = !round->options->given &&
			(workload->counts || link->round_trip_ms > 0 || link->bandwidth > 0);
	if (round->linked && link->round_trip_ms == 0)
		link->round_trip_ms = workload->round_trip_ms;
	round->results->round_trip_ms[round->workload] = link->round_trip_ms;
}

static int run_workload(struct eb_round *round, struct eb_error *err)
{
	const struct workload *workload = &workloads[round->workload];
	const char *name = eb_workload_names[round->workload];
	struct sizes sizes = sizes_of(round->workload, round->options);
	uint64_t runs = workload->once ? 1 : round->options->runs;
	int r = 0;

	if (workload->needs_own_etcd && round->options->given) {
		round->options->remark("leaving out %s: it needs an etcd of its own", name);
		return 0;
	}
	if (round->workload == EB_WORKLOAD_TERRAFORM && !eb_terraform_program()) {
		round->options->remark("leaving out %s: neither terraform nor tofu is installed",
				       name);
		return 0;
	}

	unsigned subjects = available(round, workload->subjects & round->options->subjects);

	round->members = workload->members;
	choose_link(round);
	for (round->run = 0; round->run < runs && subjects != 0 && r == 0; round->run++) {
		round->options->remark("%s: run %" PRIu64 " of %" PRIu64, name, round->run + 1,
				       runs);
		for (const uint64_t *size = sizes.of; *size > 0 && r == 0; size++)
			if (size == sizes.of || *size != size[-1])
				r = run_round(round, subjects_at(round, subjects, *size), *size,
					      err);
	}
	return r;
}

int eb_bench_run(const struct eb_bench_options *options, struct eb_results *results,
		 struct eb_error *err)
{
	EB_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	if (!program)
		return eb_error_errno(err, "cannot find this program");

	EB_AUTO_FREE char *parent = realpath(options->folder, NULL); /* as the mount table has it */
	EB_AUTO_FREE char *folder =
		parent ? eb_format("%s/etcdblob-bench-XXXXXX", parent[1] ? parent : "") : NULL;

	if (!folder || !mkdtemp(folder))
		return eb_error_set(err, -EINVAL,
				    "cannot work in %s: %s; choose another with --folder",
				    options->folder, strerror(errno));

	struct eb_round round = {
		.options = options, .results = results, .program = program, .folder = folder
	};
	int r = 0;

	*results = (struct eb_results){
		.size = options->size,
		.runs = options->runs,
		.bandwidth = options->link.bandwidth,
		.own_etcd = !options->given,
	};
	for (; round.workload < EB_WORKLOAD_COUNT && r == 0; round.workload++) {
		if (options->workloads & (1U << round.workload))
			r = run_workload(&round, err);
	}

	int removed = eb_remove_tree(folder, r < 0 ? NULL : err);

	if (r == 0 && results->row_count == 0)
		return eb_error_set(err, -EINVAL,
				    "none of these subjects can take part in these workloads");
	return r < 0 ? r : removed;
}
