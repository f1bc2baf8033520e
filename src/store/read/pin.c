#include "store/read/pin.h"

#include <errno.h>

#include "store/format/record_file.h"
#include "store/format/sealed.h"
#include "store/namespace/session.h"
#include "store/space/quota.h"

#define LATER_MS 1000

static struct eb_key pin_key(const struct eb_keyspace *keys, uint64_t pin)
{
	return eb_key_number(keys, EB_AREA_PIN, pin);
}

static void pin_value(const struct eb_keyspace *keys, const struct eb_chunk_ref *root, uint64_t pin,
		      struct eb_buf *value)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_manifest_encode(root, 1, &record);
	eb_value_seal(keys, pin_key(keys, pin).text, eb_buf_span(&record), value);
}

int eb_plan_pin(struct eb_mutation *mutation, const struct eb_chunk_ref *root, uint64_t pin,
		struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	int64_t lease = 0;
	int r = eb_plan_lease(mutation, &lease, err);

	if (r < 0)
		return r;
	pin_value(&mutation->ns->keys, root, pin, &value);
	eb_txn_put(&mutation->txn, pin_key(&mutation->ns->keys, pin).text, eb_buf_span(&value),
		   lease);
	return 0;
}

static void keep(struct eb_namespace *ns, const struct eb_chunk_ref *root, uint64_t pin)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };

	pin_value(&ns->keys, root, pin, &value);
	eb_session_keep(ns->session, pin_key(&ns->keys, pin).text, eb_buf_span(&value));
}

void eb_pin_keep(struct eb_io *io, const struct eb_chunk_ref *root, uint64_t pin)
{
	keep(io->ns, root, pin);
}

void eb_pin_drop(struct eb_io *io, uint64_t pin)
{
	if (pin && !eb_session_cancel(io->ns->session, pin))
		eb_session_discard(io->ns->session, pin_key(&io->ns->keys, pin));
}

struct pinning {
	struct eb_meta *meta;
	struct eb_chunk_ref root;
	uint64_t pin;
	bool admitted;
};

static int plan_pinning(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	const struct pinning *pinning = context;

	mutation->admitted = pinning->admitted;
	return eb_plan_pin(mutation, &pinning->root, pinning->pin, err);
}

static int put_pin(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	struct pinning pinning = *(const struct pinning *)argument;
	int r = eb_mutate_bookkeeping(ctx, pinning.meta, plan_pinning, &pinning, NULL, err);

	if (r == 0)
		keep(pinning.meta->ns, &pinning.root, pinning.pin);
	return r;
}

int eb_pin_take(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_chunk_ref *root,
		uint64_t *pin, struct eb_error *err)
{
	struct pinning pinning = { io->meta, *root, eb_new_number(), false };
	int r = put_pin(ctx, &pinning, err);

	*pin = r == 0 ? pinning.pin : 0;
	if (r == EB_E_OUTCOME_UNKNOWN) {
		eb_pin_drop(io, pinning.pin);
		return eb_nothing_changed(ctx, r, err);
	}
	return r == -EACCES || r == -ENOSPC ? 0 : r;
}

/* This runs on the thread that renews the lease, so it must not wait its turn for admission. */
static int put_pin_if_room(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	const struct pinning *pinning = argument;

	return eb_quota_has_headroom(ctx, pinning->meta->space) ? put_pin(ctx, argument, err) : 0;
}

uint64_t eb_pin_later(struct eb_io *io, const struct eb_chunk_ref *root)
{
	struct pinning pinning = { io->meta, *root, eb_new_number(), true };

	eb_session_delay(io->ns->session, pinning.pin, LATER_MS, put_pin_if_room, &pinning,
			 sizeof(pinning));
	return pinning.pin;
}
