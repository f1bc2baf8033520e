#include "store/space/stamps.h"

#include "store/format/record_other.h"

#define PAGE 4096
#define TRIES 3

struct walk {
	struct eb_namespace *ns;
	eb_stamp_visitor *visit;
	void *context;
};

static int visit_key(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct walk *walk = context;
	const char *name = eb_key_within(&walk->ns->keys, EB_AREA_STAMP, kv->key);
	struct eb_stamp stamp = { .revision = kv->mod_revision };

	if (!name || !eb_id_parse(name, &stamp.id))
		return 0;
	if (eb_stamp_decode(kv->value, &stamp.stored_size, NULL) < 0)
		stamp.stored_size = 0;
	return walk->visit(&stamp, walk->context, err);
}

int eb_stamps_each(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
		   eb_stamp_visitor *visit, void *context, struct eb_error *err)
{
	struct walk walk = { ns, visit, context };

	return eb_etcd_scan(ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_STAMP).text, PAGE, &revision,
			    visit_key, &walk, err);
}

static int add_size(const struct eb_stamp *stamp, void *context, struct eb_error *err)
{
	(void)err;
	*(uint64_t *)context += stamp->stored_size;
	return 0;
}

int eb_stamps_total(const struct eb_ctx *ctx, struct eb_namespace *ns, uint64_t *bytes,
		    struct eb_error *err)
{
	int r = EB_E_COMPACTED;

	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++) {
		*bytes = 0;
		r = eb_stamps_each(ctx, ns, 0, add_size, bytes, err);
	}
	return r;
}
