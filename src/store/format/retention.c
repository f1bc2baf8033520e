#include "store/format/retention.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "store/format/tags.h"

/* A guess at how well the bytes that a file shrank by were compressed. */
#define USUAL_RATIO 4

struct eb_retention eb_retention_at(const struct eb_settings *settings,
				    const struct eb_clock *clock)
{
	return (struct eb_retention){
		.keep = settings->keep,
		.exactly = settings->keep_exactly,
		.replaced_until = eb_clock_revision_before(clock, settings->keep_for_ms),
		.daily_until = eb_clock_revision_before(clock, EB_KEEP_DAILY_MS),
		.removed_until = eb_clock_revision_before(clock, settings->keep_removed_ms),
		.awaited_until = eb_clock_revision_before(clock, EB_RETURN_GRACE_MS),
		.last_until = eb_clock_revision_before(clock, EB_KEEP_LAST_MS),
	};
}

uint64_t eb_history_lifetime_ns(const struct eb_history *history, size_t index)
{
	const struct eb_generation *generation = &history->generations[index];
	int64_t start = generation->time_ns;
	int64_t end = generation->replaced.time_ns ? generation->replaced.time_ns
						   : generation[-1].time_ns;

	/* Two hosts' clocks gave these. If they disagree, that must not make a life look short. */
	return (uint64_t)EB_MAX(start, end) - (uint64_t)EB_MIN(start, end);
}

static bool is_last_of_its_day(const struct eb_history *history, size_t index)
{
	const int64_t day_ns = EB_DAY_MS * EB_NS_PER_MS;

	return history->generations[index].time_ns / day_ns !=
	       history->generations[index - 1].time_ns / day_ns;
}

static enum eb_verdict judge(const struct eb_retention *retention, const struct eb_history *history,
			     size_t index)
{
	int64_t replaced = history->generations[index].create_revision;

	if (index == 0 || index < retention->keep ||
	    eb_is_tagged(history, &history->generations[index]))
		return EB_KEEP;
	if (retention->exactly)
		return EB_DROP;
	if (replaced == 0 || replaced > retention->replaced_until ||
	    (replaced > retention->daily_until && is_last_of_its_day(history, index)))
		return EB_KEEP_IF_ROOM;
	return EB_DROP;
}

static int shortest_lived_first(const void *a, const void *b, void *history)
{
	size_t first = *(const size_t *)a;
	size_t second = *(const size_t *)b;
	uint64_t first_ns = eb_history_lifetime_ns(history, first);
	uint64_t second_ns = eb_history_lifetime_ns(history, second);

	if (first_ns != second_ns)
		return first_ns < second_ns ? -1 : 1;
	return first > second ? -1 : 1;
}

enum eb_verdict *eb_retention_judge(const struct eb_retention *retention,
				    const struct eb_history *history)
{
	enum eb_verdict *verdicts = eb_alloc(history->count + 1, sizeof(*verdicts));
	EB_AUTO_FREE size_t *spare = eb_alloc(history->count + 1, sizeof(*spare));
	size_t spare_count = 0;
	size_t kept = 0;

	for (size_t i = 0; i < history->count; i++) {
		verdicts[i] = judge(retention, history, i);
		kept += verdicts[i] != EB_DROP;
		if (verdicts[i] == EB_KEEP_IF_ROOM)
			spare[spare_count++] = i;
	}
	if (kept > EB_KEEP_MAX)
		qsort_r(spare, spare_count, sizeof(*spare), shortest_lived_first, (void *)history);
	for (size_t i = 0; i < spare_count && kept - i > EB_KEEP_MAX; i++)
		verdicts[spare[i]] = EB_DROP;
	return verdicts;
}

bool eb_retention_expired(const struct eb_retention *retention, const struct eb_history *history,
			  int64_t revision)
{
	/* Only its history tells holds and sync that a name is expected back. */
	return history->removed_ns != 0 && history->tag_count == 0 &&
	       revision <= retention->removed_until &&
	       (!history->may_return || revision <= retention->awaited_until);
}

uint64_t eb_generation_garbage(const struct eb_generation *generation, uint64_t next_size)
{
	uint64_t shrinkage = generation->root.size - EB_MIN(generation->root.size, next_size);

	return generation->added_bytes + shrinkage / USUAL_RATIO;
}

void eb_history_end_generation(struct eb_history *history, const struct eb_entry *entry,
			       int64_t now_ns)
{
	if (!eb_has_generation(entry))
		return;
	history->mode = entry->mode;
	history->uid = entry->uid;
	history->gid = entry->gid;
	history->removed_ns = now_ns;
}

void eb_history_vacate(struct eb_history *history, const struct eb_entry *entry, int64_t now_ns)
{
	eb_history_end_generation(history, entry, now_ns);
	if (S_ISDIR(entry->mode)) {
		history->removed_directory = entry->directory;
		history->removed_ns = now_ns;
	}
}

void eb_history_drop(struct eb_history *history, size_t index)
{
	struct eb_generation *dropped = &history->generations[index];

	eb_generation_clear(dropped);
	history->count--;
	memmove(dropped, dropped + 1, (history->count - index) * sizeof(*dropped));
}

static bool can_merge(const struct eb_generation *newest, const struct eb_generation *previous)
{
	return eb_same_bytes(&newest->root, &previous->root) &&
	       (!newest->message ||
		(previous->message && strcmp(newest->message, previous->message) == 0));
}

static void merge_with_previous(struct eb_history *history)
{
	struct eb_generation *newest = &history->generations[0];
	struct eb_generation *previous = &history->generations[1];

	newest->first_number = previous->first_number ? previous->first_number : previous->number;
	newest->time_ns = previous->time_ns;
	newest->added_bytes += previous->added_bytes;
	memcpy(newest->author, previous->author, sizeof(newest->author));
	if (newest->run.number != previous->run.number)
		newest->run = previous->run;
	if (!newest->message)
		newest->message = EB_TAKE(previous->message);
	newest->events = EB_TAKE(previous->events);
	newest->event_count = previous->event_count;
	eb_history_drop(history, 1);
}

void eb_history_forget_removal(struct eb_history *history)
{
	struct eb_generation *newest = &history->generations[0];

	if (newest->event_count > 0 &&
	    newest->events[newest->event_count - 1].kind != EB_HISTORY_LOCK_BROKEN)
		newest->event_count--;
}

void eb_history_add(struct eb_history *history, struct eb_generation *generation,
		    uint64_t last_number, bool merge)
{
	struct eb_generation *all =
		eb_resize(history->generations, history->count + 1, sizeof(*all));
	bool has_previous = history->count > 0;
	bool same_series =
		has_previous && generation->series && generation->series == all[0].series;
	bool same_lock =
		has_previous && generation->run.lock && generation->run.lock == all[0].run.lock;
	/* A script may use one id for each of its locks. */
	bool same_run = same_lock && (all[0].run.unfinished || !generation->run.unfinished);

	if (same_lock)
		all[0].run.unfinished = false;
	/* One that is the newest again, since those after it were dropped, has it already. */
	if (has_previous && !all[0].replaced.mode)
		all[0].replaced = (struct eb_replaced){ history->removed_ns, history->mode,
							history->uid, history->gid };
	generation->number = EB_MAX(has_previous ? all[0].number : 0, last_number) + 1;
	generation->run.number = same_run ? all[0].run.number : generation->number;
	memmove(all + 1, all, history->count * sizeof(*all));
	eb_generation_copy(&all[0], generation);
	*history = (struct eb_history){
		.id = history->id,
		.began_at = has_previous ? history->began_at : generation->number,
		.older_bytes = history->older_bytes,
		.series_length = same_series ? history->series_length + 1 : 1,
		.highest_serial = EB_MAX(history->highest_serial, generation->state.serial),
		.generations = all,
		.count = history->count + 1,
		.removed_directory = history->removed_directory,
		.bundle = history->bundle,
		.tags = history->tags,
		.tag_count = history->tag_count,
	};
	if (merge && has_previous && can_merge(&all[0], &all[1]))
		merge_with_previous(history);
}

size_t eb_history_of_temporary(const struct eb_history *history, const struct eb_entry *entry,
			       int64_t now_ns)
{
	const struct eb_generation *all = history->generations;
	size_t own = 0;

	if (entry->born_ns == 0 || history->tag_count > 0)
		return 0;
	for (; own < history->count && all[own].time_ns >= entry->born_ns; own++) {
		bool same_save = own == 0 || (all[0].series && all[own].series == all[0].series);

		/* mktemp leaves an empty generation before the one save that matters. */
		if (all[own].time_ns < now_ns - EB_TEMPORARY_NS ||
		    !(same_save || all[own].root.size == 0))
			return 0;
	}
	return own;
}
