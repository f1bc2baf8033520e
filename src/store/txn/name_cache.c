#include "store/txn/name_cache.h"

#include <string.h>

#include "base/system.h"

#define REMEMBERED 64
#define PEEK_NS (10 * EB_NS_PER_SECOND)
/* What reading names adds to a transaction, with the receipt that is still to come. */
#define READ_BACK_OPS(names) (6 + 8 * (names))
#define READ_BACK_BYTES (32 * EB_KIB)

struct lookup {
	struct eb_name name;
	struct eb_name_state state;
	bool usable;
	uint64_t epoch;
};

struct eb_name_cache {
	pthread_mutex_t mutex;
	struct lookup lookups[REMEMBERED]; /* a ring */
	size_t next;
};

struct eb_name_cache *eb_name_cache_new(void)
{
	struct eb_name_cache *cache = EB_NEW(struct eb_name_cache);

	pthread_mutex_init(&cache->mutex, NULL);
	return cache;
}

void eb_name_cache_free(struct eb_name_cache *cache)
{
	for (size_t i = 0; i < REMEMBERED; i++)
		eb_name_state_clear(&cache->lookups[i].state);
	pthread_mutex_destroy(&cache->mutex);
	free(cache);
}

static struct lookup *find(struct eb_name_cache *cache, const struct eb_name *name)
{
	for (size_t i = 0; i < REMEMBERED; i++)
		if (eb_name_equal(&cache->lookups[i].name, name))
			return &cache->lookups[i];
	return NULL;
}

void eb_name_cache_remember(struct eb_meta *meta, struct eb_name_state *state)
{
	struct eb_name_cache *cache = meta->name_cache;

	/* The root's name is that of an unused place in the ring. */
	if (state->name.directory == 0) {
		eb_name_state_clear(state);
		return;
	}

	EB_LOCK_SCOPE(&cache->mutex);
	struct lookup *lookup = find(cache, &state->name);

	if (!lookup)
		lookup = &cache->lookups[cache->next++ % REMEMBERED];
	eb_name_state_clear(&lookup->state);
	*lookup = (struct lookup){ state->name, *state, true, eb_etcd_epoch(meta->ns->etcd) };
	*state = (struct eb_name_state){ 0 };
}

static struct lookup *find_usable(struct eb_meta *meta, const struct eb_name *name)
{
	struct lookup *lookup = find(meta->name_cache, name);

	/* A publication that begins rewrites the settings, and may have yet to reach the name. */
	if (!lookup || !lookup->usable ||
	    lookup->state.revision < eb_namespace_settings(meta->ns).revision ||
	    lookup->epoch != eb_etcd_epoch(meta->ns->etcd))
		return NULL;
	return lookup;
}

bool eb_name_cache_peek_since(struct eb_meta *meta, const struct eb_name *name, int64_t since_ns,
			      struct eb_name_state *state)
{
	EB_LOCK_SCOPE(&meta->name_cache->mutex);
	const struct lookup *lookup = find_usable(meta, name);

	if (!lookup || lookup->state.asked_ns < since_ns)
		return false;
	eb_name_state_copy(state, &lookup->state);
	return true;
}

bool eb_name_cache_peek(struct eb_meta *meta, const struct eb_name *name,
			struct eb_name_state *state)
{
	return eb_name_cache_peek_since(meta, name, eb_monotonic_ns() - PEEK_NS, state);
}

int eb_name_look(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		 struct eb_name_state *state, struct eb_error *err)
{
	struct eb_name_state copy;

	if (ctx->reads_since_ns && eb_name_cache_peek_since(meta, name, ctx->reads_since_ns, state))
		return 0;

	int r = eb_name_state_read(ctx, meta, name, state, err);

	if (r < 0)
		return r;
	eb_name_state_copy(&copy, state);
	eb_name_cache_remember(meta, &copy);
	return 0;
}

void eb_name_cache_offer(struct eb_meta *meta, struct eb_name_state *state)
{
	if (state->revision && !state->publication.revision)
		eb_name_cache_remember(meta, state);
	eb_name_state_clear(state);
}

void eb_name_cache_take_in(struct eb_meta *meta, const struct eb_reply *reply,
			   const struct eb_asked_names *asked)
{
	struct eb_name_state states[EB_COUNT(asked->names)];

	for (size_t i = 0; i < asked->count; i++)
		states[i] = (struct eb_name_state){ .name = asked->names[i],
						    .asked_ns = asked->asked_ns };
	if (eb_name_states_take(meta, reply, asked->first, states, asked->count, NULL) < 0)
		return;
	for (size_t i = 0; i < asked->count; i++)
		eb_name_cache_offer(meta, &states[i]);
}

static void read_back(struct eb_mutation *mutation, struct eb_asked_names asked)
{
	if (eb_txn_ops(&mutation->txn) + READ_BACK_OPS(asked.count) > EB_TXN_MAX_OPS ||
	    eb_txn_bytes(&mutation->txn) + READ_BACK_BYTES > EB_TXN_MAX_BYTES)
		return;
	asked.first =
		eb_name_states_ask(&mutation->ns->keys, &mutation->txn, asked.names, asked.count);
	asked.asked_ns = eb_monotonic_ns();
	mutation->read_back = asked;
	mutation->take_in = eb_name_cache_take_in;
}

void eb_plan_read_back(struct eb_mutation *mutation, const struct eb_name *name)
{
	read_back(mutation, (struct eb_asked_names){ .names = { *name }, .count = 1 });
}

/* The longest recent name beside this one that it contains, as "state.tmp" does "state". */
static bool find_target(struct eb_name_cache *cache, const struct eb_name *name,
			struct eb_name *target)
{
	EB_LOCK_SCOPE(&cache->mutex);

	*target = (struct eb_name){ 0 };
	for (size_t i = 0; i < REMEMBERED; i++) {
		const struct eb_name *other = &cache->lookups[i].name;

		if (other->directory == name->directory && !eb_name_equal(other, name) &&
		    strlen(other->text) > strlen(target->text) && strstr(name->text, other->text))
			*target = *other;
	}
	return target->directory != 0;
}

bool eb_plan_read_for_rename(struct eb_mutation *mutation, const struct eb_name *name)
{
	struct eb_asked_names asked = { .names = { *name }, .count = 2 };
	bool has_target = find_target(mutation->meta->name_cache, name, &asked.names[1]);

	if (has_target)
		read_back(mutation, asked);
	return has_target;
}

/* Like a peek, but ends the read's use for others. */
static bool take(struct eb_meta *meta, const struct eb_name *name, struct eb_name_state *state)
{
	EB_LOCK_SCOPE(&meta->name_cache->mutex);
	struct lookup *lookup = find_usable(meta, name);

	if (!lookup)
		return false;
	*state = lookup->state;
	*lookup = (struct lookup){ .name = *name };
	return true;
}

size_t eb_name_cache_names(struct eb_meta *meta, uint64_t directory, struct eb_name *names,
			   size_t capacity)
{
	struct eb_name_cache *cache = meta->name_cache;
	EB_LOCK_SCOPE(&cache->mutex);
	size_t count = 0;

	for (size_t age = 1; age <= REMEMBERED && count < capacity; age++) {
		const struct eb_name *name = &cache->lookups[(cache->next - age) % REMEMBERED].name;

		if (name->directory == directory)
			names[count++] = *name;
	}
	return count;
}

int eb_plan_name(struct eb_mutation *mutation, const struct eb_name *name,
		 struct eb_name_state *state, struct eb_error *err)
{
	if (take(mutation->meta, name, state) && !mutation->fresh) {
		mutation->used_cache = true;
	} else {
		eb_name_state_clear(state);

		int r = eb_name_state_read(mutation->ctx, mutation->meta, name, state, err);

		if (r < 0)
			return r;
	}
	eb_keep_name(mutation, state);
	return 0;
}
