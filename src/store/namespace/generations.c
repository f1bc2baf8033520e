#include "store/namespace/generations.h"

#include <errno.h>

#include "base/log.h"
#include "store/format/sealed.h"

#define PAGE 1024

struct loading {
	const struct eb_keyspace *keys;
	uint64_t below; /* a later save may have moved the record's own generations to keys */
	struct eb_generation *older;
	size_t count;
};

static int load_one(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct loading *loading = context;
	struct eb_generation generation;
	struct eb_error why = { 0 };

	(void)err;
	if (eb_open_generation(loading->keys, kv, &generation, &why) < 0)
		eb_log(EB_LOG_WARNING, "%s: %s", kv->key, eb_error_message(&why).text);
	else if (generation.number < loading->below)
		EB_PUSH(loading->older, loading->count, generation);
	else
		eb_generation_clear(&generation);
	return 0;
}

void eb_generations_append(struct eb_history *history, struct eb_generation *older, size_t count)
{
	history->generations =
		eb_resize(history->generations, history->count + count + 1, sizeof(*older));
	while (count > 0)
		history->generations[history->count++] = older[--count];
	free(older);
}

int eb_generations_load(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
			struct eb_history *history, struct eb_error *err)
{
	if (history->id == 0)
		return 0;

	const struct eb_generation *oldest = &history->generations[history->count - 1];
	struct loading loading = { .keys = &ns->keys,
				   .below = oldest->first_number ? oldest->first_number
								 : oldest->number };
	int r = eb_etcd_scan(ctx, ns->etcd,
			     eb_key_in_directory(&ns->keys, EB_AREA_GENERATION, history->id).text,
			     PAGE, &revision, load_one, &loading, err);

	eb_generations_append(history, loading.older, loading.count);
	return r;
}

int eb_generation_read(const struct eb_ctx *ctx, struct eb_namespace *ns,
		       const struct eb_history *history, uint64_t number,
		       struct eb_generation *generation, int64_t *revision, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key prefix = eb_key_in_directory(&ns->keys, EB_AREA_GENERATION, history->id);
	struct eb_key before = eb_key_generation(&ns->keys, history->id, number - 1);
	struct eb_get next = {
		.key = prefix.text, .prefix = true, .after = before.text, .limit = 1
	};

	*generation = (struct eb_generation){ 0 };
	if (history->id == 0 || number == 0)
		return -ENOENT;

	int r = eb_etcd_get(ctx, ns->etcd, next, &reply, err);

	if (r < 0 || !eb_reply_kv(reply, 0))
		return r < 0 ? r : -ENOENT;
	*revision = reply->revision;
	r = eb_open_generation(&ns->keys, eb_reply_kv(reply, 0), generation, err);
	if (r < 0 || eb_generation_has_number(generation, number))
		return r;
	eb_generation_clear(generation);
	return -ENOENT;
}
