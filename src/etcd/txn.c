#include "etcd/txn.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "etcd/wire.h"

/* etcd measures a request once it has wrapped it for raft, with an id and the user's name. */
#define RAFT_WRAPPING 512

struct eb_txn_parts {
	struct eb_message message;
	struct eb_txn_shape shape;
};

struct range {
	struct eb_buf start;
	struct eb_buf end; /* empty: the one key */
};

static void range_clear(struct range *range)
{
	eb_buf_clear(&range->start);
	eb_buf_clear(&range->end);
}

static struct range range_of(const char *key, bool prefix, const char *after)
{
	struct range range = { 0 };
	bool resumes = prefix && after && strcmp(after, key) >= 0;
	const char *start = resumes ? after : key;

	/* A key with its NUL is the next key after it, and NUL alone is the first of all. */
	eb_buf_append(&range.start, start, strlen(start) + (resumes || (prefix && !*start)));
	if (prefix)
		eb_wire_prefix_end(key, &range.end);
	return range;
}

static struct eb_txn_parts *parts_of(struct eb_txn *txn)
{
	if (!txn->parts)
		txn->parts = EB_NEW(struct eb_txn_parts);
	return txn->parts;
}

void eb_txn_clear(struct eb_txn *txn)
{
	if (!txn->parts)
		return;
	eb_message_clear(&txn->parts->message);
	free(txn->parts);
	txn->parts = NULL;
}

static void add_compare(struct eb_txn *txn, const char *key, bool prefix, enum eb_field field,
			enum eb_relation relation, int64_t value)
{
	static const Etcdserverpb__Compare__Result results[] = {
		[EB_EQUAL] = ETCDSERVERPB__COMPARE__RESULT__EQUAL,
		[EB_GREATER] = ETCDSERVERPB__COMPARE__RESULT__GREATER,
		[EB_LESS] = ETCDSERVERPB__COMPARE__RESULT__LESS,
	};
	EB_CLEANUP(range_clear) struct range range = range_of(key, prefix, NULL);
	Etcdserverpb__Compare compare = ETCDSERVERPB__COMPARE__INIT;
	Etcdserverpb__Compare *list[] = { &compare };
	Etcdserverpb__TxnRequest request = ETCDSERVERPB__TXN_REQUEST__INIT;

	compare.result = results[relation];
	compare.key = eb_wire_bytes(eb_buf_span(&range.start));
	compare.range_end = eb_wire_bytes(eb_buf_span(&range.end));
	switch (field) {
	case EB_VERSION_COUNT:
		compare.target = ETCDSERVERPB__COMPARE__TARGET__VERSION;
		compare.operand_case = ETCDSERVERPB__COMPARE__OPERAND_VERSION;
		compare.version = value;
		break;
	case EB_CREATE_REVISION:
		compare.target = ETCDSERVERPB__COMPARE__TARGET__CREATE;
		compare.operand_case = ETCDSERVERPB__COMPARE__OPERAND_CREATE_REVISION;
		compare.create_revision = value;
		break;
	case EB_MOD_REVISION:
		compare.target = ETCDSERVERPB__COMPARE__TARGET__MOD;
		compare.operand_case = ETCDSERVERPB__COMPARE__OPERAND_MOD_REVISION;
		compare.mod_revision = value;
		break;
	}
	request.n_compare = 1;
	request.compare = list;
	eb_message_add(&parts_of(txn)->message, &request.base);
	txn->parts->shape.compares++;
}

void eb_txn_if(struct eb_txn *txn, const char *key, enum eb_field field, enum eb_relation relation,
	       int64_t value)
{
	add_compare(txn, key, false, field, relation, value);
}

void eb_txn_if_prefix(struct eb_txn *txn, const char *prefix, enum eb_field field,
		      enum eb_relation relation, int64_t value)
{
	add_compare(txn, prefix, true, field, relation, value);
}

void eb_txn_if_revision(struct eb_txn *txn, const char *key, int64_t mod_revision)
{
	eb_txn_if(txn, key, EB_MOD_REVISION, EB_EQUAL, mod_revision);
}

void eb_txn_if_exists(struct eb_txn *txn, const char *key)
{
	eb_txn_if(txn, key, EB_CREATE_REVISION, EB_GREATER, 0);
}

enum branch {
	THEN,
	ELSE,
};

static size_t add_operation(struct eb_txn *txn, enum branch branch, Etcdserverpb__RequestOp *op)
{
	struct eb_txn_parts *parts = parts_of(txn);
	Etcdserverpb__TxnRequest request = ETCDSERVERPB__TXN_REQUEST__INIT;

	request.success = request.failure = &op;
	request.n_success = branch == THEN;
	request.n_failure = branch == ELSE;
	eb_message_add(&parts->message, &request.base);
	return branch == THEN ? parts->shape.then_ops++ : parts->shape.else_ops++;
}

static size_t add_get(struct eb_txn *txn, enum branch branch, struct eb_get get)
{
	EB_CLEANUP(range_clear) struct range range = range_of(get.key, get.prefix, get.after);
	Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
	Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;

	request.key = eb_wire_bytes(eb_buf_span(&range.start));
	request.range_end =
		eb_wire_bytes(get.before ? eb_span_text(get.before) : eb_buf_span(&range.end));
	request.limit = get.limit;
	request.revision = get.revision;
	request.serializable = get.serializable;
	request.keys_only = get.keys_only;
	request.count_only = get.count_only;
	op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_RANGE;
	op.range = &request;
	parts_of(txn)->shape.serializable_gets += get.serializable;
	parts_of(txn)->shape.reads_past |= get.revision != 0;
	return add_operation(txn, branch, &op);
}

size_t eb_txn_get(struct eb_txn *txn, struct eb_get get)
{
	return add_get(txn, THEN, get);
}

size_t eb_txn_else_get(struct eb_txn *txn, struct eb_get get)
{
	return add_get(txn, ELSE, get);
}

static size_t add_put(struct eb_txn *txn, const char *key, Etcdserverpb__PutRequest *request)
{
	Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;

	request->key = eb_wire_bytes(eb_span_text(key));
	op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_PUT;
	op.put = request;
	parts_of(txn)->shape.puts = true;
	return add_operation(txn, THEN, &op);
}

size_t eb_txn_put(struct eb_txn *txn, const char *key, struct eb_span value, int64_t lease)
{
	Etcdserverpb__PutRequest request = ETCDSERVERPB__PUT_REQUEST__INIT;

	request.value = eb_wire_bytes(value);
	request.lease = lease;
	return add_put(txn, key, &request);
}

size_t eb_txn_touch(struct eb_txn *txn, const char *key)
{
	Etcdserverpb__PutRequest request = ETCDSERVERPB__PUT_REQUEST__INIT;

	request.ignore_value = true;
	request.ignore_lease = true;
	return add_put(txn, key, &request);
}

static size_t add_delete(struct eb_txn *txn, const char *key, bool prefix)
{
	EB_CLEANUP(range_clear) struct range range = range_of(key, prefix, NULL);
	Etcdserverpb__DeleteRangeRequest request = ETCDSERVERPB__DELETE_RANGE_REQUEST__INIT;
	Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;

	request.key = eb_wire_bytes(eb_buf_span(&range.start));
	request.range_end = eb_wire_bytes(eb_buf_span(&range.end));
	op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_DELETE_RANGE;
	op.delete_range = &request;
	parts_of(txn)->shape.deletes = true;
	return add_operation(txn, THEN, &op);
}

size_t eb_txn_delete(struct eb_txn *txn, const char *key)
{
	return add_delete(txn, key, false);
}

size_t eb_txn_delete_prefix(struct eb_txn *txn, const char *prefix)
{
	assert(*prefix); /* that would be every key in the cluster */
	return add_delete(txn, prefix, true);
}

struct eb_txn_shape eb_txn_shape(const struct eb_txn *txn)
{
	return txn->parts ? txn->parts->shape : (struct eb_txn_shape){ 0 };
}

struct eb_message eb_txn_encode(const struct eb_txn *txn)
{
	return txn->parts ? eb_message_share(&txn->parts->message) : (struct eb_message){ 0 };
}

size_t eb_txn_ops(const struct eb_txn *txn)
{
	struct eb_txn_shape shape = eb_txn_shape(txn);
	size_t longer_branch = EB_MAX(shape.then_ops, shape.else_ops);

	return EB_MAX(shape.compares, longer_branch);
}

size_t eb_txn_bytes(const struct eb_txn *txn)
{
	return txn->parts ? txn->parts->message.size + RAFT_WRAPPING : 0;
}

bool eb_txn_has_puts(const struct eb_txn *txn)
{
	return eb_txn_shape(txn).puts;
}

bool eb_txn_has_writes(const struct eb_txn *txn)
{
	struct eb_txn_shape shape = eb_txn_shape(txn);

	return shape.puts || shape.deletes;
}
