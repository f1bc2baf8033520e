/* sealed.h - records as etcd values.
 *
 * In an encrypted namespace, entries, histories, generations, places, pins and locks are sealed
 * under their own key less the namespace's root, so that none can be read, altered or moved to
 * another name.
 */
#pragma once
#include "etcd/txn.h"
#include "store/format/keys.h"
#include "store/format/lock_record.h"

/* Any record's bytes. Opening replaces the contents of `plain`. */
void eb_value_seal(const struct eb_keyspace *keys, const char *key, struct eb_span plain,
		   struct eb_buf *value);
void eb_value_put(const struct eb_keyspace *keys, struct eb_txn *txn, const char *key,
		  struct eb_span plain, int64_t lease);
int eb_value_open(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_buf *plain,
		  struct eb_error *err);

/* Seals a record anew, under the newest data key. Replaces the contents of `value`. */
int eb_value_reseal(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_buf *value,
		    struct eb_error *err);

void eb_put_entry(const struct eb_keyspace *keys, struct eb_txn *txn, const struct eb_name *name,
		  const struct eb_entry *entry);

/* Moves up to `most` of the oldest generations out of the history, each to a key of its own. The
 * newest stays. */
void eb_put_older(const struct eb_keyspace *keys, struct eb_txn *txn, struct eb_history *history,
		  size_t most);

/* The area is EB_AREA_LAST_NUMBER or EB_AREA_LAST_DIRECTORY. */
void eb_put_last(const struct eb_keyspace *keys, struct eb_txn *txn, const char *area,
		 const struct eb_name *name, struct eb_last last);

/* Deletes a history with nothing left in it. */
void eb_put_history(const struct eb_keyspace *keys, struct eb_txn *txn, const struct eb_name *name,
		    const struct eb_history *history);
void eb_put_place(const struct eb_keyspace *keys, struct eb_txn *txn, uint64_t directory,
		  const struct eb_name *name);

/* Sets a directory's mtime to now, where no commit compares it. Once per directory per txn. */
void eb_put_touched(const struct eb_keyspace *keys, struct eb_txn *txn, uint64_t directory);

/* Takes a directory's mtime from its key in EB_AREA_TOUCHED, which may be NULL. */
void eb_apply_touched(const struct eb_kv *kv, struct eb_entry *entry);

int eb_open_entry(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_entry *entry,
		  struct eb_error *err);
int eb_open_history(const struct eb_keyspace *keys, const struct eb_kv *kv,
		    struct eb_history *history, struct eb_error *err);
int eb_open_generation(const struct eb_keyspace *keys, const struct eb_kv *kv,
		       struct eb_generation *generation, struct eb_error *err);

/* `kv` may be NULL. An unreadable record has the value 0. */
struct eb_last eb_open_last(const struct eb_keyspace *keys, const struct eb_kv *kv);
int eb_open_place(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_name *name,
		  struct eb_error *err);
int eb_open_pin(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_chunk_ref *root,
		struct eb_error *err);
int eb_open_lock(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_lock *lock,
		 struct eb_error *err);
