#include "store/format/sealed.h"

#include "base/system.h"
#include "chunk/cipher.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"
#include "store/format/record_other.h"

static struct eb_span context_of(const struct eb_keyspace *keys, const char *key)
{
	return eb_span_text(key + keys->root_size);
}

void eb_value_seal(const struct eb_keyspace *keys, const char *key, struct eb_span plain,
		   struct eb_buf *value)
{
	value->size = 0;
	if (keys->coding.cipher)
		eb_seal(keys->coding.cipher, context_of(keys, key), plain, value);
	else
		eb_buf_append(value, plain.data, plain.size);
}

void eb_value_put(const struct eb_keyspace *keys, struct eb_txn *txn, const char *key,
		  struct eb_span plain, int64_t lease)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };

	eb_value_seal(keys, key, plain, &value);
	eb_txn_put(txn, key, eb_buf_span(&value), lease);
}

int eb_value_open(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_buf *plain,
		  struct eb_error *err)
{
	plain->size = 0;
	if (keys->coding.cipher)
		return eb_unseal_written(keys->coding.cipher, kv->mod_revision,
					 context_of(keys, kv->key), kv->value, plain, err);
	eb_buf_append(plain, kv->value.data, kv->value.size);
	return 0;
}

int eb_value_reseal(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_buf *value,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	int r = eb_value_open(keys, kv, &record, err);

	if (r == 0)
		eb_value_seal(keys, kv->key, eb_buf_span(&record), value);
	return r;
}

void eb_put_entry(const struct eb_keyspace *keys, struct eb_txn *txn, const struct eb_name *name,
		  const struct eb_entry *entry)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_entry_encode(entry, &record);
	eb_value_put(keys, txn, eb_key_name(keys, EB_AREA_ENTRY, name).text, eb_buf_span(&record),
		     0);
}

void eb_put_older(const struct eb_keyspace *keys, struct eb_txn *txn, struct eb_history *history,
		  size_t most)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	for (; history->count > 1 && most > 0; most--) {
		struct eb_generation *oldest = &history->generations[--history->count];

		if (history->id == 0)
			history->id = eb_new_number();
		history->older_bytes += oldest->added_bytes;
		oldest->sketch = (struct eb_sketch){ 0 };
		eb_generation_encode(oldest, &record);
		eb_value_put(keys, txn, eb_key_generation(keys, history->id, oldest->number).text,
			     eb_buf_span(&record), 0);
		eb_generation_clear(oldest);
	}
}

void eb_put_last(const struct eb_keyspace *keys, struct eb_txn *txn, const char *area,
		 const struct eb_name *name, struct eb_last last)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_last_encode(&last, &record);
	eb_value_put(keys, txn, eb_key_name_hash(keys, area, name).text, eb_buf_span(&record), 0);
}

void eb_put_history(const struct eb_keyspace *keys, struct eb_txn *txn, const struct eb_name *name,
		    const struct eb_history *history)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	struct eb_key key = eb_key_name(keys, EB_AREA_HISTORY, name);

	if (history->count == 0 && history->removed_directory == 0) {
		eb_txn_delete(txn, key.text);
		return;
	}
	eb_history_encode(history, &record);
	eb_value_put(keys, txn, key.text, eb_buf_span(&record), 0);
}

void eb_put_place(const struct eb_keyspace *keys, struct eb_txn *txn, uint64_t directory,
		  const struct eb_name *name)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_place_encode(name, &record);
	eb_value_put(keys, txn, eb_key_number(keys, EB_AREA_PLACE, directory).text,
		     eb_buf_span(&record), 0);
}

void eb_put_touched(const struct eb_keyspace *keys, struct eb_txn *txn, uint64_t directory)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_touched_encode(eb_wall_ns(), &record);
	eb_txn_put(txn, eb_key_number(keys, EB_AREA_TOUCHED, directory).text, eb_buf_span(&record),
		   0);
}

void eb_apply_touched(const struct eb_kv *kv, struct eb_entry *entry)
{
	int64_t time_ns = 0;

	if (!kv || eb_touched_decode(kv->value, &time_ns, NULL) < 0)
		return;
	entry->mtime_ns = time_ns;
	entry->ctime_ns = EB_MAX(entry->ctime_ns, time_ns);
}

int eb_open_entry(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_entry *entry,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	int r = eb_value_open(keys, kv, &record, err);

	*entry = (struct eb_entry){ 0 };
	if (r == 0)
		r = eb_entry_decode(eb_buf_span(&record), entry, err);
	entry->revision = kv->mod_revision;
	return r;
}

int eb_open_history(const struct eb_keyspace *keys, const struct eb_kv *kv,
		    struct eb_history *history, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	int r = eb_value_open(keys, kv, &record, err);

	*history = (struct eb_history){ 0 };
	return r < 0 ? r : eb_history_decode(eb_buf_span(&record), history, err);
}

int eb_open_generation(const struct eb_keyspace *keys, const struct eb_kv *kv,
		       struct eb_generation *generation, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	uint64_t history = 0;
	uint64_t number = 0;
	int r = eb_value_open(keys, kv, &record, err);

	*generation = (struct eb_generation){ 0 };
	if (r == 0)
		r = eb_generation_decode(eb_buf_span(&record), generation, err);
	if (r < 0)
		return r;
	if (!eb_key_parse_generation(eb_key_within(keys, EB_AREA_GENERATION, kv->key), &history,
				     &number) ||
	    number != generation->number) {
		eb_generation_clear(generation);
		return eb_record_refuse(err, EB_E_CORRUPT, "generation");
	}
	generation->create_revision = kv->create_revision;
	generation->mod_revision = kv->mod_revision;
	return 0;
}

struct eb_last eb_open_last(const struct eb_keyspace *keys, const struct eb_kv *kv)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	struct eb_last last = { 0 };

	if (kv && eb_value_open(keys, kv, &record, NULL) == 0)
		eb_last_decode(eb_buf_span(&record), &last, NULL);
	last.revision = kv ? kv->mod_revision : 0;
	return last;
}

int eb_open_place(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_name *name,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	int r = eb_value_open(keys, kv, &record, err);

	return r < 0 ? r : eb_place_decode(eb_buf_span(&record), name, err);
}

int eb_open_pin(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_chunk_ref *root,
		struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO_FREE struct eb_chunk_ref *items = NULL;
	size_t count = 0;
	int r = eb_value_open(keys, kv, &record, err);

	if (r == 0)
		r = eb_manifest_decode(eb_buf_span(&record), &items, &count, err);
	if (r < 0)
		return r;
	if (count != 1)
		return eb_error_set(err, EB_E_CORRUPT, "a stored pin is damaged");
	*root = items[0];
	return 0;
}

int eb_open_lock(const struct eb_keyspace *keys, const struct eb_kv *kv, struct eb_lock *lock,
		 struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	int r = eb_value_open(keys, kv, &record, err);

	*lock = (struct eb_lock){ 0 };
	return r < 0 ? r : eb_lock_decode(eb_buf_span(&record), lock, err);
}
