/* scan.c - read a long range page by page, at a cost in proportion to its keys.
 *
 * For each page etcd walks its index to the end of the range, only to count. So a long range is
 * cut into short ones, at bounds that a few counts find. Any bound is correct; good ones are quick.
 */
#include "etcd/client.h"

#include <string.h>

#define PAGES_UNCUT 16
#define PAGES_BETWEEN_BOUNDS 4
#define CANDIDATES_MAX (EB_TXN_MAX_OPS - 1)

struct scan {
	const struct eb_ctx *ctx;
	struct eb_etcd *etcd;
	struct eb_get page; /* the next */
	char *last;	    /* the last key visited */
	char **bounds;	    /* the nearest is last */
	size_t bound_count;
};

/* Possible bounds, in order, all between the last key and the end of its range. */
struct candidates {
	char *keys[CANDIDATES_MAX];
	size_t count;
};

static void scan_clear(struct scan *scan)
{
	while (scan->bound_count > 0)
		free(scan->bounds[--scan->bound_count]);
	free(scan->bounds);
	free(scan->last);
}

static void candidates_clear(struct candidates *candidates)
{
	while (candidates->count > 0)
		free(candidates->keys[--candidates->count]);
}

/* The first `size` bytes of the last key, and then `byte`. */
static void propose(const struct scan *scan, struct candidates *candidates, size_t size, int byte)
{
	if (byte > UINT8_MAX || candidates->count == CANDIDATES_MAX)
		return;

	char *key = eb_must(strndup(scan->last, size + 1));

	key[size] = (char)byte;
	if (scan->page.before && strcmp(key, scan->page.before) >= 0)
		free(key);
	else
		candidates->keys[candidates->count++] = key;
}

/* Counts the keys before each candidate and after the last, in one call, and keeps the candidates
 * that make good bounds. *fullest gets the index of the stretch with most keys. */
static int keep_good_bounds(struct scan *scan, const struct candidates *candidates, size_t *fullest,
			    struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int64_t keys = 0;

	for (size_t i = 0; i <= candidates->count; i++) {
		struct eb_get stretch = scan->page;

		stretch.count_only = true;
		stretch.limit = 0;
		stretch.after = i > 0 ? candidates->keys[i - 1] : scan->last;
		stretch.before = i < candidates->count ? candidates->keys[i] : scan->page.before;
		eb_txn_get(&txn, stretch);
	}
	int r = eb_etcd_txn(scan->ctx, scan->etcd, &txn, &reply, err);

	*fullest = 0;
	for (size_t i = 0; r == 0 && i <= candidates->count; i++) {
		int64_t count = reply->results[i].count;

		if (count > reply->results[*fullest].count)
			*fullest = i;
		keys += count;
		if (i < candidates->count && keys >= PAGES_BETWEEN_BOUNDS * scan->page.limit) {
			EB_PUSH(scan->bounds, scan->bound_count, eb_strdup(candidates->keys[i]));
			keys = 0;
		}
	}
	return r;
}

static int furthest_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

/* Tries the end of each prefix of the last key. Most keys then lie between two of those, where they
 * differ from the last key at one byte; so it tries the values of that byte too. */
static int cut_range(struct scan *scan, struct eb_error *err)
{
	EB_CLEANUP(candidates_clear) struct candidates ends = { 0 };
	EB_CLEANUP(candidates_clear) struct candidates values = { 0 };
	const uint8_t *last = (const uint8_t *)scan->last;
	size_t shared = strlen(scan->page.key);
	size_t size = strlen(scan->last);
	size_t stride = (size - shared) / CANDIDATES_MAX + 1;
	size_t fullest = 0;

	for (; size >= shared + stride; size -= stride)
		propose(scan, &ends, size - 1, last[size - 1] + 1);
	int r = keep_good_bounds(scan, &ends, &fullest, err);

	if (r == 0 && fullest > 0) {
		size_t at = strlen(ends.keys[fullest - 1]) - 1;

		for (int byte = last[at] + 2; byte <= UINT8_MAX; byte++)
			propose(scan, &values, at, byte);
		r = keep_good_bounds(scan, &values, &fullest, err);
	}
	if (scan->bound_count > 1)
		qsort(scan->bounds, scan->bound_count, sizeof(*scan->bounds), furthest_first);
	return r;
}

int eb_etcd_scan(const struct eb_ctx *ctx, struct eb_etcd *etcd, const char *prefix, int64_t page,
		 int64_t *revision, eb_kv_visitor *visit, void *context, struct eb_error *err)
{
	EB_CLEANUP(scan_clear)
	struct scan scan = {
		.ctx = ctx,
		.etcd = etcd,
		.page = { .key = prefix, .prefix = true, .limit = page, .revision = *revision },
	};

	for (;;) {
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

		scan.page.before = scan.bound_count ? scan.bounds[scan.bound_count - 1] : NULL;
		int r = eb_etcd_get(ctx, etcd, scan.page, &reply, err);

		if (r < 0)
			return r;
		if (*revision == 0)
			*revision = scan.page.revision = reply->revision;

		const struct eb_result *result = &reply->results[0];

		for (size_t i = 0; i < result->kv_count && r == 0; i++)
			r = visit(&result->kvs[i], context, err);
		if (r != 0)
			return r;
		if (result->kv_count > 0) {
			free(scan.last);
			scan.page.after = scan.last =
				eb_strdup(result->kvs[result->kv_count - 1].key);
		}
		if (result->more && result->kv_count > 0)
			r = result->count > PAGES_UNCUT * page ? cut_range(&scan, err) : 0;
		else if (scan.bound_count > 0)
			free(scan.bounds[--scan.bound_count]);
		else
			return 0;
		if (r < 0)
			return r;
	}
}
