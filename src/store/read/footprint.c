#include "store/read/footprint.h"

#include "store/format/record_other.h"

static int add_stored_sizes(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_id *ids,
			    size_t count, uint64_t *total, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	for (size_t i = 0; i < count; i++)
		eb_txn_get(
			&txn,
			(struct eb_get){
				.key = eb_key_chunk(&io->ns->keys, EB_AREA_STAMP, &ids[i]).text });

	int r = eb_etcd_txn(ctx, io->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < count; i++) {
		const struct eb_kv *stamp = eb_reply_kv(reply, i);
		size_t size = 0;

		if (stamp && eb_stamp_decode(stamp->value, &size, NULL) == 0)
			*total += size;
	}
	return r;
}

int eb_reader_footprint(const struct eb_ctx *ctx, struct eb_reader *reader,
			struct eb_footprint *footprint, struct eb_error *err)
{
	const struct eb_layout *layout = NULL;
	size_t count = 0;
	int r = eb_reader_layout(ctx, reader, &layout, err);

	*footprint = (struct eb_footprint){ 0 };
	if (r < 0)
		return r;
	footprint->chunks = layout->count;
	for (size_t i = 0; i < layout->count; i++)
		footprint->patched += layout->refs[i].kind == EB_REF_PATCH;

	EB_AUTO_FREE struct eb_id *ids = eb_layout_chunks(layout, &count);

	for (size_t i = 0; r == 0 && i < count; i += EB_TXN_MAX_OPS)
		r = add_stored_sizes(ctx, eb_reader_source(reader)->io, ids + i,
				     EB_MIN(count - i, EB_TXN_MAX_OPS), &footprint->stored_size,
				     err);
	return r;
}
