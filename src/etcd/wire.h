/* wire.h - transactions and keys as the rest of this layer sees them. */
#pragma once
#include "etcd/message.h"
#include "etcd/txn.h"
#include "proto/etcd.pb-c.h"

/* What a reply must look like, and how the request may be sent. */
struct eb_txn_shape {
	size_t compares;
	size_t then_ops;
	size_t else_ops;
	size_t serializable_gets;
	bool reads_past; /* a get names a revision */
	bool puts;
	bool deletes;
};

struct eb_txn_shape eb_txn_shape(const struct eb_txn *txn);

/* The caller clears the message. Later changes to the transaction do not reach it. */
struct eb_message eb_txn_encode(const struct eb_txn *txn);

/* Takes over the response, on failure too. */
int eb_reply_adopt(Etcdserverpb__TxnResponse *response, struct eb_txn_shape shape,
		   struct eb_reply **reply, struct eb_error *err);

/* Fills in a view of a decoded pair, which must outlive it. False if the key holds a NUL. */
bool eb_kv_view(Etcdserverpb__KeyValue *pair, struct eb_kv *kv);
