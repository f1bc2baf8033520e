#include "store/txn/garbage_hint.h"

#include "base/system.h"
#include "proto/upkeep.pb-c.h"
#include "store/format/protobuf.h"

/* A smaller amount gets a ticket of this size with a matching chance. The sum comes out right on
 * average, across any number of short processes, and nearly every small save is spared a put. */
#define TICKET_BYTES (512 * EB_KIB)
#define KEYS_COST 512

/* For the receipt, and for whatever the mutation adds yet. */
#define SPARE_OPS 16

void eb_hint_garbage(struct eb_mutation *mutation, uint64_t bytes)
{
	struct eb_meta *meta = mutation->meta;

	bytes += KEYS_COST;
	if (!eb_txn_has_puts(&mutation->txn) ||
	    eb_txn_ops(&mutation->txn) + SPARE_OPS > EB_TXN_MAX_OPS) {
		eb_space_add_garbage(meta->space, bytes);
		return;
	}

	uint64_t draw = eb_random_u64();

	if (draw % TICKET_BYTES >= bytes)
		return;

	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	Etcdblob__Ticket ticket = ETCDBLOB__TICKET__INIT;

	ticket.bytes = EB_MAX(bytes, TICKET_BYTES);
	meta->space->ticketed += ticket.bytes;
	eb_message_pack(&ticket.base, &value);
	eb_txn_put(&mutation->txn, eb_key_number(&meta->ns->keys, EB_AREA_TICKET, draw).text,
		   eb_buf_span(&value), 0);
}
