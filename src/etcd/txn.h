/* txn.h - build an etcd transaction and read its reply.
 *
 * Every read and write is a transaction. Keys are C strings, since none of ours holds a NUL.
 * Builders copy what they are given.
 *
 * A transaction that writes must not read at a revision. Only the member that answers checks that
 * read, so if the revision is compacted, the others apply the writes alone and the cluster
 * diverges.
 */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

/* What a stock etcd accepts: compares, or operations in one branch; and bytes in all. */
#define EB_TXN_MAX_OPS 128
#define EB_TXN_MAX_BYTES (1536 * EB_KIB)

enum eb_field {
	EB_VERSION_COUNT,
	EB_CREATE_REVISION,
	EB_MOD_REVISION,
};

enum eb_relation {
	EB_EQUAL,
	EB_GREATER,
	EB_LESS,
};

struct eb_get {
	const char *key;
	bool prefix;	    /* every key that starts with `key` */
	const char *after;  /* with prefix: only keys greater than this one */
	const char *before; /* with prefix: only keys less than this one, which has the prefix */
	int64_t limit;	    /* 0: all */
	int64_t revision;   /* 0: the newest */
	bool count_only;    /* the one form that makes etcd load no value */
	bool keys_only;
	bool serializable; /* the member may answer from stale data */
};

struct eb_txn_parts;

/* All zeros is an empty transaction. */
struct eb_txn {
	struct eb_txn_parts *parts;
};

void eb_txn_clear(struct eb_txn *txn);

/* A missing key has zero in every field. A prefix compare must hold for each key under it. */
void eb_txn_if(struct eb_txn *txn, const char *key, enum eb_field field, enum eb_relation relation,
	       int64_t value);
void eb_txn_if_prefix(struct eb_txn *txn, const char *prefix, enum eb_field field,
		      enum eb_relation relation, int64_t value);

/* The key was last written at this revision; 0: it is missing. */
void eb_txn_if_revision(struct eb_txn *txn, const char *key, int64_t mod_revision);
void eb_txn_if_exists(struct eb_txn *txn, const char *key);

/* Operations for when every compare holds. Each returns its index in the reply's results. */
size_t eb_txn_get(struct eb_txn *txn, struct eb_get get);
size_t eb_txn_put(struct eb_txn *txn, const char *key, struct eb_span value, int64_t lease);
size_t eb_txn_delete(struct eb_txn *txn, const char *key);
size_t eb_txn_delete_prefix(struct eb_txn *txn, const char *prefix);

/* Gives a key a new revision and keeps its value and lease. Compare that it exists first. */
size_t eb_txn_touch(struct eb_txn *txn, const char *key);

/* A read for when a compare fails. */
size_t eb_txn_else_get(struct eb_txn *txn, struct eb_get get);

/* The figure that EB_TXN_MAX_OPS bounds, and a close upper estimate of the encoded size. */
size_t eb_txn_ops(const struct eb_txn *txn);
size_t eb_txn_bytes(const struct eb_txn *txn);

bool eb_txn_has_puts(const struct eb_txn *txn);
bool eb_txn_has_writes(const struct eb_txn *txn); /* puts or deletes */

struct eb_kv {
	const char *key;
	struct eb_span value;
	int64_t create_revision;
	int64_t mod_revision;
	int64_t version;
	int64_t lease;
};

struct eb_result {
	const struct eb_kv *kvs; /* in key order */
	size_t kv_count;
	int64_t count; /* keys in the whole range, or keys deleted */
	bool more;
};

/* Owns all that it points to. */
struct eb_reply {
	bool succeeded; /* every compare held */
	bool resent;	/* an earlier copy of this write may have landed, or may yet */
	int64_t revision;
	uint64_t cluster_id;
	const struct eb_result *results; /* exactly one per operation of the branch that ran */
	size_t result_count;
};

void eb_reply_free(struct eb_reply *reply);
EB_DEFINE_AUTO(struct eb_reply, eb_reply_free)

/* The first key of a result, or NULL if it has none. */
const struct eb_kv *eb_reply_kv(const struct eb_reply *reply, size_t index);
