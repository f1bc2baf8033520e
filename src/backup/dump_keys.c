#include "backup/dump_keys.h"
#include "base/text.h"

#include <string.h>

/* A record can be 100 KiB of attributes, or 1,000 generations. */
#define PAGE 128
#define KEY_MAX (sizeof(struct eb_key) - sizeof(struct eb_keyspace))

static bool lies_in_area_left_out(const char *key)
{
	static const char *const areas[] = {
		EB_AREA_DATA, EB_AREA_STAMP, EB_AREA_DAMAGED, EB_AREA_LEASED,
		EB_AREA_LOCK, EB_AREA_CLAIM, EB_AREA_UPKEEP,
	};

	for (size_t i = 0; i < EB_COUNT(areas); i++)
		if (eb_starts_with(key, areas[i]))
			return true;
	return false;
}

/* etcd gives ".." no meaning, but tools that show its keys as files do. */
static bool has_dot_dot_part(const char *key)
{
	for (const char *at = strstr(key, ".."); at; at = strstr(at + 1, ".."))
		if ((at == key || at[-1] == '/') && (at[2] == '\0' || at[2] == '/'))
			return true;
	return false;
}

bool eb_dump_carries(const char *key)
{
	return key[0] && key[0] != '/' && strlen(key) <= KEY_MAX && !has_dot_dot_part(key) &&
	       strcmp(key, EB_AREA_SETTINGS) != 0 && !lies_in_area_left_out(key);
}

struct walk {
	const struct eb_ctx *ctx;
	const struct eb_namespace *ns;
	int64_t revision;
	eb_kv_visitor *visit;
	void *context;
	struct eb_buf after; /* empty at the start */
	struct eb_buf area;  /* the last one that was dealt with */
};

static void walk_clear(struct walk *walk)
{
	eb_buf_clear(&walk->after);
	eb_buf_clear(&walk->area);
}

static int visit_if_carried(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct walk *walk = context;

	if (kv->lease || !eb_dump_carries(kv->key + walk->ns->keys.root_size))
		return 0;
	return walk->visit(kv, walk->context, err);
}

/* Deals with this key and all that share its first part, and moves past them. */
static int take_area(struct walk *walk, const struct eb_kv *first, struct eb_error *err)
{
	const char *key = first->key + walk->ns->keys.root_size;
	const char *slash = strchr(key, '/');

	walk->after.size = 0;
	if (!slash || (walk->area.size && eb_starts_with(first->key, eb_buf_text(&walk->area)))) {
		/* Another program's key may go on past a NUL. */
		eb_buf_printf(&walk->after, "%s\x01", first->key);
		return slash ? 0 : visit_if_carried(first, walk, err);
	}
	walk->area.size = 0;
	eb_buf_append(&walk->area, first->key, (size_t)(slash + 1 - first->key));
	eb_buf_printf(&walk->after, "%s\xff", eb_buf_text(&walk->area));
	if (lies_in_area_left_out(eb_buf_text(&walk->area) + walk->ns->keys.root_size))
		return 0;
	return eb_etcd_scan(walk->ctx, walk->ns->etcd, eb_buf_text(&walk->area), PAGE,
			    &walk->revision, visit_if_carried, walk, err);
}

int eb_dump_each_record(const struct eb_ctx *ctx, const struct eb_namespace *ns, int64_t revision,
			eb_kv_visitor *visit, void *context, struct eb_error *err)
{
	EB_CLEANUP(walk_clear)
	struct walk walk = {
		.ctx = ctx, .ns = ns, .revision = revision, .visit = visit, .context = context
	};

	for (;;) {
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		struct eb_get get = { .key = ns->keys.root,
				      .prefix = true,
				      .after = walk.after.size ? eb_buf_text(&walk.after) : NULL,
				      .limit = 1,
				      .revision = revision };
		int r = eb_etcd_get(ctx, ns->etcd, get, &reply, err);

		if (r < 0 || !eb_reply_kv(reply, 0))
			return r;
		r = take_area(&walk, eb_reply_kv(reply, 0), err);
		if (r != 0)
			return r;
	}
}
