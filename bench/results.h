/* results.h - what the benchmark measured. The names of all these are part of its output. */
#pragma once
#include <stdint.h>

#include "base/memory.h"

enum eb_workload {
	EB_WORKLOAD_STATE,
	EB_WORKLOAD_RANDOM,
	EB_WORKLOAD_SMALL,
	EB_WORKLOAD_IN_PLACE,
	EB_WORKLOAD_ENCRYPTION,
	EB_WORKLOAD_SERIES,
	EB_WORKLOAD_NEIGHBOUR,
	EB_WORKLOAD_SCALE,
	EB_WORKLOAD_MEMBERS,
	EB_WORKLOAD_DIFF,
	EB_WORKLOAD_FOLLOW,
	EB_WORKLOAD_TRIPS,
	EB_WORKLOAD_TERRAFORM,
	EB_WORKLOAD_GROWTH,
	EB_WORKLOAD_START_UP,
	EB_WORKLOAD_COUNT,
};

enum eb_step {
	EB_STEP_FIRST_WRITE,
	EB_STEP_COLD_READ,
	EB_STEP_ONE_EDIT,
	EB_STEP_HUNDRED_EDITS,
	EB_STEP_FIVE_EDITS,
	EB_STEP_DIFF,
	EB_STEP_REPLACE, /* from here on, steps are latencies and have no speed */
	EB_STEP_WRITE_FSYNC,
	EB_STEP_PUT_P50,
	EB_STEP_PUT_P99,
	EB_STEP_ONE_FOLLOWER,
	EB_STEP_FIFTY_FOLLOWERS,
	EB_STEP_PUT,
	EB_STEP_GET,
	EB_STEP_LS,
	EB_STEP_REREAD,
	EB_STEP_NEW_NAME,
	EB_STEP_RENAME,
	EB_STEP_EXCLUSIVE_RENAME,
	EB_STEP_SED,
	EB_STEP_LOCKED_SAVE,
	EB_STEP_FIRST_APPLY,
	EB_STEP_APPLY,
	EB_STEP_VERSION,
	EB_STEP_TRUNCATE,
	EB_STEP_COPY_ALL, /* from here on, a row's size counts files or the like, not bytes */
	EB_STEP_CAT_ALL,
	EB_STEP_REMOVE_ALL,
	EB_STEP_PUBLISH,
	EB_STEP_REPUBLISH,
	EB_STEP_PUT_WHEN_DUE,
	EB_STEP_PUT_WITH_LIMIT,
	EB_STEP_DF,
	EB_STEP_GC,
	EB_STEP_BACKUP,
	EB_STEP_VERIFY,
	EB_STEP_NS_LS,
	EB_STEP_LS_ATTRIBUTES,
	EB_STEP_DEEP_CAT,
	EB_STEP_IDLE_AGENT,
	EB_STEP_SYNCED_SAVE,
	EB_STEP_COUNT,
};

enum eb_subject {
	EB_SUBJECT_MOUNT,
	EB_SUBJECT_ENCRYPTED_MOUNT,
	EB_SUBJECT_COMMAND,
	EB_SUBJECT_HTTP,
	EB_SUBJECT_AGENT,
	EB_SUBJECT_LIBRARY, /* the last that is etcdblob */
	EB_SUBJECT_ZSTD_SCRIPT,
	EB_SUBJECT_GZIP_SCRIPT,
	EB_SUBJECT_RAW_ETCD,
	EB_SUBJECT_ZSTD_ALONE,
	EB_SUBJECT_IDLE,
	EB_SUBJECT_LOCAL_BACKEND,
	EB_SUBJECT_PG_BACKEND,
	EB_SUBJECT_ETCDCTL,
	EB_SUBJECT_COUNT,
};

extern const char *const eb_workload_names[EB_WORKLOAD_COUNT];
extern const char *const eb_step_names[EB_STEP_COUNT];
extern const char *const eb_subject_names[EB_SUBJECT_COUNT];

/* One step, once. What was not measured is NAN. */
struct eb_cost {
	double seconds;
	double trips; /* sequential ones */
	double calls;
	double writes;	   /* entries in etcd's raft log */
	double etcd_bytes; /* sent to etcd, or to a peer's own server */
	double received_bytes;
	double largest_reply;
	double stored_bytes;
	double etcd_seconds; /* of its CPU time */
	double threads;
	double leases;
	double peak_memory;
};

enum eb_unit {
	EB_UNIT_SECONDS,
	EB_UNIT_BYTES,
	EB_UNIT_NUMBER,
};

/* One field of a cost. */
struct eb_figure {
	const char *name;
	const char *heading;
	size_t offset;
	enum eb_unit unit;
	double quantile; /* that stands for all runs */
};

#define EB_FIGURE_COUNT (sizeof(struct eb_cost) / sizeof(double))

/* The time comes first. */
extern const struct eb_figure eb_figures[EB_FIGURE_COUNT];

double *eb_figure_in(struct eb_cost *cost, const struct eb_figure *figure);

/* One with only a time. */
struct eb_cost eb_cost_of_seconds(double seconds);
struct eb_cost eb_cost_unknown(void);

struct eb_row_key {
	enum eb_workload workload;
	uint64_t size;
	enum eb_step step;
	enum eb_subject subject;
};

struct eb_row {
	struct eb_row_key key;
	struct eb_cost *samples; /* one for each run */
	size_t sample_count;
};

/* All zeros is empty. */
struct eb_results {
	uint64_t size;
	uint64_t runs;
	int64_t round_trip_ms[EB_WORKLOAD_COUNT];
	uint64_t bandwidth;
	bool own_etcd;
	char etcd_version[32];
	struct eb_row *rows; /* in the order of their keys */
	size_t row_count;
	const char *skipped[EB_SUBJECT_COUNT]; /* why, or NULL */
};

void eb_results_add(struct eb_results *results, struct eb_row_key key, struct eb_cost cost);
void eb_results_clear(struct eb_results *results);

/* The greatest memory, and the median of the rest. All NAN if there is no such row. */
struct eb_cost eb_results_summary(const struct eb_results *results, struct eb_row_key key);

/* MiB of the file per second, or NAN for a latency. */
double eb_results_speed(const struct eb_results *results, struct eb_row_key key);

/* Whether two rows differ in nothing but their subject. */
bool eb_same_work(struct eb_row_key a, struct eb_row_key b);

/* Sorts the values, and interpolates between the nearest two. NAN if any is, or if none. */
double eb_quantile(double *values, size_t count, double fraction);

/* The other sizes of the in-place and scale workloads: 4, 256, 640 and 1,024 MiB by default. */
#define EB_IN_PLACE_SMALL(size) ((size) / 16)
#define EB_IN_PLACE_LARGE(size) ((size)*4)
#define EB_SCALE_TENFOLD(size) ((size)*10)
#define EB_SCALE_LARGEST(size) ((size)*16)
#define EB_SMALL_SIZE (4 * EB_KIB)
