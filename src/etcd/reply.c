/* reply.c - a decoded transaction response, seen as an eb_reply. Values are not copied again. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "etcd/wire.h"

struct owned_reply {
	struct eb_reply view; /* first, so that the two share an address */
	Etcdserverpb__TxnResponse *response;
	struct eb_result *results;
	struct eb_kv *kvs;
};

void eb_reply_free(struct eb_reply *reply)
{
	struct owned_reply *owned = (struct owned_reply *)reply;

	if (!owned)
		return;
	eb_wire_free_auto(&owned->response);
	free(owned->results);
	free(owned->kvs);
	free(owned);
}

const struct eb_kv *eb_reply_kv(const struct eb_reply *reply, size_t index)
{
	if (index >= reply->result_count || reply->results[index].kv_count == 0)
		return NULL;
	return reply->results[index].kvs;
}

bool eb_kv_view(Etcdserverpb__KeyValue *pair, struct eb_kv *kv)
{
	/* protobuf-c allocates each field with malloc, so the key can grow its NUL in place. */
	pair->key.data = eb_resize(pair->key.data, pair->key.len + 1, 1);
	pair->key.data[pair->key.len] = '\0';
	*kv = (struct eb_kv){
		.key = (const char *)pair->key.data,
		.value = pair->value.len ? eb_span_of(pair->value.data, pair->value.len)
					 : eb_span_text(""),
		.create_revision = pair->create_revision,
		.mod_revision = pair->mod_revision,
		.version = pair->version,
		.lease = pair->lease,
	};
	return strlen(kv->key) == pair->key.len;
}

static size_t count_kvs(const Etcdserverpb__TxnResponse *response)
{
	size_t count = 0;

	for (size_t i = 0; i < response->n_responses; i++)
		if (response->responses[i]->response_case ==
		    ETCDSERVERPB__RESPONSE_OP__RESPONSE_RANGE)
			count += response->responses[i]->range->n_kvs;
	return count;
}

static int view_result(const Etcdserverpb__ResponseOp *op, struct eb_kv *kvs,
		       struct eb_result *result, struct eb_error *err)
{
	if (op->response_case == ETCDSERVERPB__RESPONSE_OP__RESPONSE_DELETE_RANGE)
		result->count = op->delete_range->deleted;
	if (op->response_case != ETCDSERVERPB__RESPONSE_OP__RESPONSE_RANGE)
		return 0;

	*result = (struct eb_result){ kvs, op->range->n_kvs, op->range->count, op->range->more };
	for (size_t i = 0; i < result->kv_count; i++)
		/* Cut short at its NUL, the key would pass for another. */
		if (!eb_kv_view(op->range->kvs[i], &kvs[i]))
			return eb_error_set(
				err, EB_E_CORRUPT,
				"another program put a key with a NUL byte after \"%s\"; "
				"delete that key from etcd",
				kvs[i].key);
	return 0;
}

static int adopt(Etcdserverpb__TxnResponse *response, struct eb_txn_shape shape,
		 struct eb_reply **reply, struct eb_error *err)
{
	struct owned_reply *owned = EB_NEW(struct owned_reply);
	EB_AUTO(eb_reply_free) struct eb_reply *view = &owned->view;
	size_t expected = response->succeeded ? shape.then_ops : shape.else_ops;

	owned->response = response;
	if (!response->header || response->n_responses != expected)
		return eb_error_set(err, -EPROTO,
				    "the reply does not fit the transaction; "
				    "check that --endpoints names etcd 3.4 or later");

	owned->results = eb_alloc(expected, sizeof(*owned->results));
	owned->kvs = eb_alloc(count_kvs(response), sizeof(*owned->kvs));
	for (size_t i = 0, used = 0; i < expected; used += owned->results[i++].kv_count) {
		int r = view_result(response->responses[i], owned->kvs + used, &owned->results[i],
				    err);

		if (r < 0)
			return r;
	}
	view->succeeded = response->succeeded;
	view->revision = response->header->revision;
	view->cluster_id = response->header->cluster_id;
	view->results = owned->results;
	view->result_count = expected;
	*reply = EB_TAKE(view);
	return 0;
}

int eb_reply_adopt(Etcdserverpb__TxnResponse *response, struct eb_txn_shape shape,
		   struct eb_reply **reply, struct eb_error *err)
{
	int r = adopt(response, shape, reply, err);

	if (r < 0 && (shape.puts || shape.deletes))
		return eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN, "outcome unknown");
	return r;
}
