#include "store/format/clock_record.h"

#include "proto/upkeep.pb-c.h"
#include "store/format/protobuf.h"

#define PRECISION 16
#define RECORD_MAX (64 * EB_KIB)

/* Over 4,000 years of milliseconds, and small enough for any sum here. */
#define TIME_MAX (INT64_C(1) << 47)

void eb_clock_clear(struct eb_clock *clock)
{
	free(clock->ticks);
	*clock = (struct eb_clock){ 0 };
}

static void thin(struct eb_clock *clock)
{
	struct eb_tick *ticks = clock->ticks;
	int64_t now = ticks[clock->count - 1].elapsed;
	size_t kept = 1;

	for (size_t i = 1; i < clock->count; i++)
		if (i + 1 == clock->count || ticks[i + 1].elapsed - ticks[kept - 1].elapsed >
						     (now - ticks[i + 1].elapsed) / PRECISION)
			ticks[kept++] = ticks[i];
	clock->count = kept;
}

void eb_clock_advance(struct eb_clock *clock, int64_t revision, int64_t lease_age, int64_t wall_ms)
{
	int64_t elapsed = 0;

	/* A lease that has grown younger was reset, at a time that nobody knows. */
	if (clock->count > 0)
		elapsed = clock->ticks[clock->count - 1].elapsed +
			  EB_MAX(lease_age - clock->lease_age, 0);
	clock->ticks = eb_resize(clock->ticks, clock->count + 1, sizeof(*clock->ticks));
	clock->ticks[clock->count++] = (struct eb_tick){ revision, elapsed, wall_ms };
	clock->lease_age = lease_age;
	thin(clock);
}

int64_t eb_clock_revision_before(const struct eb_clock *clock, int64_t age_ms)
{
	if (age_ms == 0)
		return INT64_MAX;
	for (size_t i = clock->count; i > 0; i--) {
		const struct eb_tick *now = &clock->ticks[clock->count - 1];
		const struct eb_tick *then = &clock->ticks[i - 1];
		/* etcd counts whole seconds, so it is given the benefit of one. */
		int64_t counted_ms = (now->elapsed - then->elapsed + 1) * 1000 - 1;

		if (EB_MIN(counted_ms, now->wall_ms - then->wall_ms) >= age_ms)
			return then->revision;
	}
	return 0;
}

void eb_clock_encode(const struct eb_clock *clock, struct eb_buf *out)
{
	EB_AUTO_FREE Etcdblob__Tick *ticks = eb_alloc(clock->count + 1, sizeof(*ticks));
	EB_AUTO_FREE Etcdblob__Tick **list = eb_alloc(clock->count + 1, sizeof(Etcdblob__Tick *));
	Etcdblob__Clock message = ETCDBLOB__CLOCK__INIT;

	for (size_t i = 0; i < clock->count; i++) {
		list[i] = &ticks[i];
		etcdblob__tick__init(list[i]);
		ticks[i].revision = clock->ticks[i].revision;
		ticks[i].elapsed = clock->ticks[i].elapsed;
		ticks[i].wall_ms = clock->ticks[i].wall_ms;
	}
	message.ticks = list;
	message.n_ticks = clock->count;
	message.lease_age = clock->lease_age;
	message.cluster_id = clock->cluster_id;
	eb_message_pack(&message.base, out);
}

static bool is_between(int64_t least, int64_t value, int64_t limit)
{
	return least <= value && value < limit;
}

struct eb_clock eb_clock_decode(struct eb_span bytes, uint64_t cluster_id, int64_t revision)
{
	EB_AUTO_MESSAGE Etcdblob__Clock *message =
		eb_message_unpack(&etcdblob__clock__descriptor, bytes, RECORD_MAX);
	struct eb_clock clock = { .cluster_id = cluster_id };
	struct eb_tick previous = { 0 };

	if (!message || message->cluster_id != cluster_id ||
	    !is_between(0, message->lease_age, TIME_MAX))
		return clock;
	clock.lease_age = message->lease_age;
	for (size_t i = 0; i < message->n_ticks; i++) {
		const Etcdblob__Tick *tick = message->ticks[i];

		if (!is_between(previous.revision, tick->revision, revision) ||
		    !is_between(previous.elapsed, tick->elapsed, TIME_MAX) ||
		    !is_between(0, tick->wall_ms, TIME_MAX)) {
			clock.count = 0;
			break;
		}
		previous = (struct eb_tick){ tick->revision, tick->elapsed, tick->wall_ms };
		EB_PUSH(clock.ticks, clock.count, previous);
	}
	return clock;
}
