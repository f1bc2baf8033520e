#include "store/format/lock_record.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"

struct eb_lock eb_lock_new(const struct eb_name *name, enum eb_lock_kind kind)
{
	struct eb_lock lock = { .name = *name, .kind = kind, .since_ns = eb_wall_ns() };

	snprintf(lock.id, sizeof(lock.id), "%016" PRIx64, eb_new_number());
	snprintf(lock.host, sizeof(lock.host), "%s", eb_host_name());
	return lock;
}

void eb_lock_copy(struct eb_lock *to, const struct eb_lock *from)
{
	*to = *from;
	to->info = eb_strdup(from->info);
	to->ranges = NULL;
	to->range_count = 0;
	for (size_t i = 0; i < from->range_count; i++)
		EB_PUSH(to->ranges, to->range_count, from->ranges[i]);
}

void eb_lock_clear(struct eb_lock *lock)
{
	free(lock->ranges);
	free(lock->info);
	*lock = (struct eb_lock){ 0 };
}

void eb_locks_clear(struct eb_locks *locks)
{
	for (size_t i = 0; i < locks->count; i++)
		eb_lock_clear(&locks->items[i]);
	free(locks->items);
	*locks = (struct eb_locks){ 0 };
}

static bool ranges_clash(const struct eb_lock_range *a, const struct eb_lock_range *b)
{
	return (a->exclusive || b->exclusive) && a->first <= b->last && b->first <= a->last;
}

const struct eb_lock_range *eb_lock_conflict(const struct eb_lock *held,
					     const struct eb_lock *wanted)
{
	bool total = held->kind >= EB_LOCK_TOTAL || wanted->kind >= EB_LOCK_TOTAL;

	if (!total && held->kind != wanted->kind)
		return NULL;
	for (size_t i = 0; i < held->range_count; i++)
		for (size_t j = 0; j < wanted->range_count; j++)
			if (total || ranges_clash(&held->ranges[i], &wanted->ranges[j]))
				return &held->ranges[i];
	return NULL;
}

uint64_t eb_lock_digest(const char *id)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	uint64_t start = 0;

	SHA256((const uint8_t *)id, strlen(id), digest);
	memcpy(&start, digest, sizeof(start));
	return le64toh(start);
}
