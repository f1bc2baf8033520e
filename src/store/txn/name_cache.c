#include "store/txn/name_cache.h"

#include "base/system.h"

#define REMEMBERED 32

/* An older read is too likely to cost a failed transaction, chunks and all. */
#define USABLE_MS 250

struct lookup {
	struct eb_name name;
	struct eb_slot slot;
	int64_t usable_until_ms;
	uint64_t epoch;
};

struct eb_recent {
	pthread_mutex_t mutex;
	struct lookup lookups[REMEMBERED]; /* a ring */
	size_t next;
};

struct eb_recent *eb_recent_new(void)
{
	struct eb_recent *recent = EB_NEW(struct eb_recent);

	pthread_mutex_init(&recent->mutex, NULL);
	return recent;
}

void eb_recent_free(struct eb_recent *recent)
{
	for (size_t i = 0; i < REMEMBERED; i++)
		eb_slot_clear(&recent->lookups[i].slot);
	pthread_mutex_destroy(&recent->mutex);
	free(recent);
}

static struct lookup *find(struct eb_recent *recent, const struct eb_name *name)
{
	for (size_t i = 0; i < REMEMBERED; i++)
		if (eb_name_equal(&recent->lookups[i].name, name))
			return &recent->lookups[i];
	return NULL;
}

void eb_recent_remember(struct eb_meta *meta, struct eb_slot *slot)
{
	struct eb_recent *recent = meta->recent;

	/* The root's name is that of an unused place in the ring. */
	if (slot->name.directory == 0) {
		eb_slot_clear(slot);
		return;
	}

	EB_GUARD(&recent->mutex);
	struct lookup *lookup = find(recent, &slot->name);

	if (!lookup)
		lookup = &recent->lookups[recent->next++ % REMEMBERED];
	eb_slot_clear(&lookup->slot);
	*lookup = (struct lookup){ slot->name, *slot, eb_monotonic_ms() + USABLE_MS,
				   eb_etcd_epoch(meta->ns->etcd) };
	*slot = (struct eb_slot){ 0 };
}

static struct lookup *find_usable(struct eb_meta *meta, const struct eb_name *name)
{
	struct lookup *lookup = find(meta->recent, name);

	if (!lookup || eb_monotonic_ms() >= lookup->usable_until_ms ||
	    lookup->epoch != eb_etcd_epoch(meta->ns->etcd))
		return NULL;
	return lookup;
}

bool eb_recent_peek(struct eb_meta *meta, const struct eb_name *name, struct eb_slot *slot)
{
	EB_GUARD(&meta->recent->mutex);
	const struct lookup *lookup = find_usable(meta, name);

	if (lookup)
		eb_slot_copy(slot, &lookup->slot);
	return lookup != NULL;
}

bool eb_recent_take(struct eb_meta *meta, const struct eb_name *name, struct eb_slot *slot)
{
	EB_GUARD(&meta->recent->mutex);
	struct lookup *lookup = find_usable(meta, name);

	if (!lookup)
		return false;
	*slot = lookup->slot;
	*lookup = (struct lookup){ .name = *name };
	return true;
}

size_t eb_recent_names(struct eb_meta *meta, uint64_t directory, struct eb_name *names,
		       size_t capacity)
{
	struct eb_recent *recent = meta->recent;
	EB_GUARD(&recent->mutex);
	size_t count = 0;

	for (size_t age = 1; age <= REMEMBERED && count < capacity; age++) {
		const struct eb_name *name =
			&recent->lookups[(recent->next - age) % REMEMBERED].name;

		if (name->directory == directory)
			names[count++] = *name;
	}
	return count;
}

int eb_plan_slot(struct eb_mutation *plan, const struct eb_name *name, struct eb_slot *slot,
		 struct eb_error *err)
{
	const struct eb_keyspace *keys = &plan->ns->keys;

	if (eb_recent_take(plan->meta, name, slot) && !plan->fresh) {
		plan->used_recent = true;
	} else {
		eb_slot_clear(slot);

		int r = eb_slot_read(plan->ctx, plan->meta, name, slot, err);

		if (r < 0)
			return r;
	}
	eb_txn_if_revision(&plan->txn, eb_key_name(keys, EB_AREA_ENTRY, name).text,
			   slot->entry_revision);
	eb_txn_if_revision(&plan->txn, eb_key_name(keys, EB_AREA_HISTORY, name).text,
			   slot->history_revision);
	return 0;
}
