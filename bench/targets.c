#include "bench/targets.h"

#include <math.h>

#define ROW(workload, size, step, subject)                                                         \
	((struct eb_row_key){ EB_WORKLOAD_##workload, size, EB_STEP_##step, EB_SUBJECT_##subject })
#define COST(...) eb_results_summary(card->results, ROW(__VA_ARGS__))
#define TIME(...) COST(__VA_ARGS__).seconds
#define BYTES(...) COST(__VA_ARGS__).etcd_bytes

struct card {
	const struct eb_results *results;
	struct eb_score *scores;
	size_t count;
};

enum bound {
	AT_LEAST,
	AT_MOST,
};

/* A value that rests on a missing row is NAN, and is left out. */
static void score(struct card *card, const char *name, const char *description, double value,
		  enum bound bound, double target, const char *unit)
{
	bool met = bound == AT_MOST ? value <= target : value >= target;
	struct eb_score entry = { name,
				  description,
				  unit,
				  bound == AT_MOST,
				  target,
				  value,
				  met ? EB_VERDICT_MET : EB_VERDICT_MISSED };

	if (card->results->size != EB_BENCH_SIZE || card->results->saves != EB_BENCH_SAVES)
		entry.verdict = EB_VERDICT_NONE;
	if (isfinite(value))
		EB_PUSH(card->scores, card->count, entry);
}

static void score_speed(struct card *card, uint64_t size)
{
	double first = TIME(STATE, size, FIRST_WRITE, MOUNT);

	score(card, "write_vs_gzip", "cp in: speed against the gzip script",
	      TIME(STATE, size, FIRST_WRITE, GZIP_SCRIPT) / first, AT_LEAST, 3, "x");
	score(card, "write_vs_zstd", "cp in: speed against the zstd script",
	      TIME(STATE, size, FIRST_WRITE, ZSTD_SCRIPT) / first, AT_LEAST, 1.5, "x");
	score(card, "edit_vs_zstd", "cp in after 1 edit: speed against the zstd script",
	      TIME(STATE, size, ONE_EDIT, ZSTD_SCRIPT) / TIME(STATE, size, ONE_EDIT, MOUNT),
	      AT_LEAST, 2.5, "x");
	score(card, "read_vs_zstd", "cp out, cold: speed against the zstd script",
	      TIME(STATE, size, COLD_READ, ZSTD_SCRIPT) / TIME(STATE, size, COLD_READ, MOUNT),
	      AT_LEAST, 1.5, "x");
	score(card, "random_write", "Random bytes, cp in: speed against raw etcd",
	      100 * TIME(RANDOM, size, FIRST_WRITE, RAW_ETCD) /
		      TIME(RANDOM, size, FIRST_WRITE, MOUNT),
	      AT_LEAST, 85, "%");
	score(card, "random_read", "Random bytes, get: speed against raw etcd",
	      100 * TIME(RANDOM, size, COLD_READ, RAW_ETCD) /
		      TIME(RANDOM, size, COLD_READ, COMMAND),
	      AT_LEAST, 70, "%");
}

static void score_bytes(struct card *card, uint64_t size)
{
	double gzipped = BYTES(STATE, size, FIRST_WRITE, GZIP_SCRIPT);

	score(card, "bytes_1_edit", "1 edit: times fewer bytes than the gzipped state",
	      gzipped / BYTES(STATE, size, ONE_EDIT, MOUNT), AT_LEAST, 300, "x");
	score(card, "bytes_100_edits", "100 edits: times fewer bytes than the gzipped state",
	      gzipped / BYTES(STATE, size, HUNDRED_EDITS, MOUNT), AT_LEAST, 40, "x");
	score(card, "bytes_series", "A series of saves: mean bytes against the first",
	      100 * BYTES(SERIES, size, FIVE_EDITS, MOUNT) /
		      BYTES(SERIES, size, FIRST_WRITE, MOUNT),
	      AT_MOST, 5, "%");
}

static void score_latency(struct card *card, uint64_t size)
{
	struct eb_cost small = COST(IN_PLACE, EB_IN_PLACE_SMALL(size), WRITE_FSYNC, MOUNT);
	struct eb_cost large = COST(IN_PLACE, EB_IN_PLACE_LARGE(size), WRITE_FSYNC, MOUNT);

	score(card, "in_place_time", "4 KiB and fsync: time in a file 64 times larger",
	      large.seconds / small.seconds, AT_MOST, 3, "x");
	score(card, "in_place_bytes", "4 KiB and fsync: bytes in a file 64 times larger",
	      large.etcd_bytes / small.etcd_bytes, AT_MOST, 3, "x");
	score(card, "small_file", "Replacing a 4 KiB file: time against a raw put",
	      TIME(SMALL, EB_SMALL_SIZE, REPLACE, MOUNT) /
		      TIME(SMALL, EB_SMALL_SIZE, REPLACE, RAW_ETCD),
	      AT_MOST, 4, "x");
}

/* Over all of etcdblob's rows in the scale workload. */
static double peak_memory(const struct eb_results *results)
{
	double peak = NAN;

	for (size_t i = 0; i < results->row_count; i++) {
		struct eb_row_key key = results->rows[i].key;

		if (key.workload == EB_WORKLOAD_SCALE && key.subject <= EB_SUBJECT_LIBRARY)
			peak = fmax(peak, eb_results_summary(results, key).peak_memory);
	}
	return peak;
}

static void score_scale(struct card *card, uint64_t size)
{
	uint64_t tenfold = EB_SCALE_TENFOLD(size);

	score(card, "scale_write", "cp in: time for 10 times the size",
	      TIME(SCALE, tenfold, FIRST_WRITE, MOUNT) / TIME(SCALE, size, FIRST_WRITE, MOUNT),
	      AT_MOST, 11, "x");
	score(card, "scale_read", "cp out: time for 10 times the size",
	      TIME(SCALE, tenfold, COLD_READ, MOUNT) / TIME(SCALE, size, COLD_READ, MOUNT), AT_MOST,
	      11, "x");
	score(card, "scale_memory", "Peak memory, up to 16 times the size",
	      peak_memory(card->results) / (double)EB_MIB, AT_MOST, 128, "MiB");
}

static double encryption_percent(const struct card *card, enum eb_step step)
{
	struct eb_row_key key = { EB_WORKLOAD_ENCRYPTION, card->results->size, step,
				  EB_SUBJECT_MOUNT };
	double plain = eb_results_summary(card->results, key).seconds;

	key.subject = EB_SUBJECT_ENCRYPTED_MOUNT;
	return 100 * (eb_results_summary(card->results, key).seconds / plain - 1);
}

size_t eb_targets_score(const struct eb_results *results, struct eb_score **scores)
{
	struct card card = { .results = results };

	score_speed(&card, results->size);
	score_bytes(&card, results->size);
	score_latency(&card, results->size);
	score_scale(&card, results->size);
	score(&card, "encrypted_write", "Encryption: extra time for cp in",
	      encryption_percent(&card, EB_STEP_FIRST_WRITE), AT_MOST, 15, "%");
	score(&card, "encrypted_read", "Encryption: extra time for cp out",
	      encryption_percent(&card, EB_STEP_COLD_READ), AT_MOST, 15, "%");
	*scores = card.scores;
	return card.count;
}
