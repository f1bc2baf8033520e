#include "store/format/retention.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

/* Keeps a history within one request, beside a save's chunks. */
#define ORIGINS_KEPT 10

/* A guess at how well the bytes that a file shrank by were compressed. */
#define USUAL_RATIO 4

static uint64_t drop(struct eb_history *history, size_t index)
{
	struct eb_generation *dropped = &history->generations[index];
	uint64_t newer_size = index > 0 ? dropped[-1].root.size : 0;
	uint64_t shrinkage = dropped->root.size - EB_MIN(dropped->root.size, newer_size);
	uint64_t freed = dropped->added_bytes + shrinkage / USUAL_RATIO;

	eb_generation_clear(dropped);
	history->count--;
	memmove(dropped, dropped + 1, (history->count - index) * sizeof(*dropped));
	return freed;
}

uint64_t eb_history_add(struct eb_history *history, struct eb_generation *generation, uint32_t keep)
{
	struct eb_generation *all =
		eb_resize(history->generations, history->count + 1, sizeof(*all));
	size_t in_series = 0;
	uint64_t freed = 0;

	generation->number = history->count > 0 ? all[0].number + 1 : 1;
	memmove(all + 1, all, history->count * sizeof(*all));
	eb_generation_copy(&all[0], generation);
	*history = (struct eb_history){ .generations = all,
					.count = history->count + 1,
					.removed_directory = history->removed_directory };
	for (size_t i = 0; i < history->count;) {
		bool same_series = generation->series && all[i].series == generation->series;

		if (i >= keep || (same_series && ++in_series > EB_SERIES_KEPT)) {
			freed += drop(history, i);
			continue;
		}
		if (i > 0)
			all[i].sketch = (struct eb_sketch){ 0 };
		if (i >= ORIGINS_KEPT) {
			free(all[i].origin.path);
			all[i].origin = (struct eb_origin){ 0 };
		}
		i++;
	}
	return freed;
}

void eb_history_vacate(struct eb_history *history, const struct eb_entry *entry, int64_t now_ns)
{
	if (S_ISREG(entry->mode)) {
		history->mode = entry->mode;
		history->uid = entry->uid;
		history->gid = entry->gid;
	} else if (S_ISDIR(entry->mode)) {
		history->removed_directory = entry->directory;
	} else {
		return;
	}
	history->removed_ns = now_ns;
}

void eb_history_forget_temporary(struct eb_history *history, const struct eb_entry *entry,
				 int64_t now_ns)
{
	const struct eb_generation *all = history->generations;
	size_t own = 0;

	if (entry->born_ns == 0)
		return;
	for (; own < history->count && all[own].time_ns >= entry->born_ns; own++) {
		bool same_save = own == 0 || (all[0].series && all[own].series == all[0].series);

		/* mktemp leaves an empty generation before the one save that matters. */
		if (all[own].time_ns < now_ns - EB_TEMPORARY_NS ||
		    !(same_save || all[own].root.size == 0))
			return;
	}
	for (; own > 0; own--)
		drop(history, 0);
}

int64_t eb_history_expiry_ns(const struct eb_history *history, int64_t keep_removed_ms)
{
	/* Only its history tells holds and sync that a name is expected back. */
	int64_t keep_ms = EB_MAX(keep_removed_ms, history->may_return ? EB_RETURN_GRACE_MS : 0);
	int64_t keep_ns = EB_MIN(keep_ms, INT64_MAX / EB_NS_PER_MS) * EB_NS_PER_MS;

	if (history->removed_ns == 0)
		return INT64_MAX;
	return EB_MIN(history->removed_ns, INT64_MAX - keep_ns) + keep_ns;
}
