#include "backup/dump_check.h"

#include <string.h>

#include "backup/dump_keys.h"
#include "store/format/record_file.h"
#include "store/format/sealed.h"
#include "store/read/manifest.h"

/* What fits in one transaction with the longest key and a compare. */
#define RECORD_BYTES_MAX (EB_TXN_MAX_BYTES - 8 * EB_KIB)

static void free_need(void *value)
{
	struct eb_dump_need *need = value;

	free(need->roots);
	eb_buf_clear(&need->stored);
	free(need);
}

void eb_dump_check_clear(struct eb_dump_check *check)
{
	eb_map_clear_with(&check->need_of, free_need);
	free(check->needs);
	eb_buf_clear(&check->plain);
	*check = (struct eb_dump_check){ 0 };
}

static int refuse_chunk(const struct eb_id *id, const char *fault, struct eb_error *err)
{
	return eb_error_set(err, EB_E_CORRUPT, "chunk %.16s %s", eb_id_text(id).text, fault);
}

static struct eb_dump_need *need_of(const struct eb_dump_check *check, const struct eb_id *id)
{
	return eb_map_get(&check->need_of, eb_id_span(id));
}

static int decode(const struct eb_dump_check *check, const struct eb_dump_need *need,
		  struct eb_span stored, struct eb_buf *plain, struct eb_error *err)
{
	return eb_chunk_decode(&(struct eb_coding){ .cipher = check->cipher }, need->kind,
			       &need->id, stored, plain, err);
}

static int need_chunk(struct eb_dump_check *check, const struct eb_id *id, enum eb_chunk_kind kind,
		      struct eb_error *err)
{
	struct eb_dump_need *need = need_of(check, id);

	if (need)
		return need->kind == kind ? 0 : refuse_chunk(id, "is named as two kinds", err);
	need = EB_NEW(struct eb_dump_need);
	*need = (struct eb_dump_need){ .id = *id, .kind = kind };
	eb_map_put(&check->need_of, eb_id_span(id), need);
	EB_PUSH(check->needs, check->need_count, need);
	return 0;
}

static int need_ref(struct eb_dump_check *check, const struct eb_chunk_ref *ref, int depth,
		    struct eb_error *err);

/* Of the manifest in check->plain. */
static int need_items(struct eb_dump_check *check, int depth, struct eb_error *err)
{
	EB_AUTO_FREE struct eb_chunk_ref *refs = NULL;
	size_t count = 0;
	int r = eb_manifest_decode(eb_buf_span(&check->plain), &refs, &count, err);

	for (size_t i = 0; r == 0 && i < count; i++)
		r = need_ref(check, &refs[i], depth + 1, err);
	return r;
}

/* It may have gone by already, as the base of a patch. */
static int need_listed(struct eb_dump_check *check, struct eb_dump_need *need, int depth,
		       struct eb_error *err)
{
	bool is_due = need->met && !need->is_listed;
	int r = is_due ? decode(check, need, eb_buf_span(&need->stored), &check->plain, err) : 0;

	need->is_listed = true;
	return r == 0 && is_due ? need_items(check, depth, err) : r;
}

/* A file's entry and its history name the same root, which need be patched only once. */
static bool is_known_root(const struct eb_dump_check *check, const struct eb_chunk_ref *root)
{
	const struct eb_dump_need *patch = need_of(check, &root->patch);

	for (size_t i = 0; patch && i < patch->root_count; i++)
		if (eb_same_chunks(&patch->roots[i], root))
			return true;
	return false;
}

static int need_ref(struct eb_dump_check *check, const struct eb_chunk_ref *ref, int depth,
		    struct eb_error *err)
{
	struct eb_ref_chunks chunks = eb_ref_chunks(ref);

	if (depth > (ref->kind == EB_REF_MANIFEST_PATCH ? 0 : EB_LAYOUT_DEPTH_MAX))
		return refuse_chunk(&ref->id, "is nested too deeply", err);
	if (ref->kind == EB_REF_MANIFEST_PATCH && is_known_root(check, ref))
		return 0;
	for (size_t i = 0; i < chunks.count; i++) {
		int r = need_chunk(check, chunks.items[i].id, chunks.items[i].kind, err);
		struct eb_dump_need *need = need_of(check, chunks.items[i].id);

		if (r < 0)
			return r;
		if (ref->kind == EB_REF_MANIFEST_PATCH)
			EB_PUSH(need->roots, need->root_count, *ref);
	}
	return ref->kind == EB_REF_MANIFEST
		       ? need_listed(check, need_of(check, &ref->id), depth, err)
		       : 0;
}

static int check_entry(struct eb_dump_check *check, const struct eb_keyspace *keys,
		       const struct eb_kv *kv, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = eb_open_entry(keys, kv, &entry, err);

	check->totals.files += S_ISREG(entry.mode);
	return r < 0 ? r : need_ref(check, &entry.generation.root, 0, err);
}

static int check_history(struct eb_dump_check *check, const struct eb_keyspace *keys,
			 const struct eb_kv *kv, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	int r = eb_open_history(keys, kv, &history, err);

	for (size_t i = 0; r == 0 && i < history.count; i++)
		r = need_ref(check, &history.generations[i].root, 0, err);
	return r;
}

static int check_generation(struct eb_dump_check *check, const struct eb_keyspace *keys,
			    const struct eb_kv *kv, struct eb_error *err)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };
	int r = eb_open_generation(keys, kv, &generation, err);

	return r < 0 ? r : need_ref(check, &generation.root, 0, err);
}

static int check_value(struct eb_dump_check *check, const struct eb_kv *kv, struct eb_error *err)
{
	/* With no root, since the keys are relative. */
	const struct eb_keyspace *keys = &(struct eb_keyspace){ .coding.cipher = check->cipher };
	struct eb_name name = { 0 };

	check->has_root_entry |= strcmp(kv->key, eb_key_name(keys, EB_AREA_ENTRY, &name).text) == 0;
	check->has_root_place |=
		strcmp(kv->key, eb_key_number(keys, EB_AREA_PLACE, EB_ROOT_DIRECTORY).text) == 0;
	if (!check->totals.opened)
		return 0;
	if (eb_key_within(keys, EB_AREA_ENTRY, kv->key))
		return check_entry(check, keys, kv, err);
	if (eb_key_within(keys, EB_AREA_HISTORY, kv->key))
		return check_history(check, keys, kv, err);
	if (eb_key_within(keys, EB_AREA_GENERATION, kv->key))
		return check_generation(check, keys, kv, err);
	if (eb_key_within(keys, EB_AREA_PLACE, kv->key))
		return eb_open_place(keys, kv, &name, err);
	return 0;
}

int eb_dump_check_record(struct eb_dump_check *check, const char *key, struct eb_span value,
			 struct eb_error *err)
{
	if (!eb_dump_carries(key))
		return eb_error_set(err, EB_E_CORRUPT, "the key '%.300s' has no place in a backup",
				    key);
	if (check->totals.chunks > 0 || strcmp(key, check->last_key.text) <= 0)
		return eb_error_set(err, EB_E_CORRUPT, "the record %s is out of order", key);
	if (value.size > RECORD_BYTES_MAX)
		return eb_error_set(err, EB_E_CORRUPT, "the record %s is too large", key);

	int r = check_value(check, &(struct eb_kv){ .key = key, .value = value }, err);

	if (r < 0)
		return eb_error_wrap(err, r, "%s", key);
	memcpy(check->last_key.text, key, strlen(key) + 1);
	check->totals.records++;
	return 0;
}

static int check_patched(struct eb_dump_check *check, const struct eb_chunk_ref *root,
			 struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf base_bytes = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch_bytes = { 0 };
	const struct eb_dump_need *base = need_of(check, &root->base);
	const struct eb_dump_need *patch = need_of(check, &root->patch);

	if (!base->met || !patch->met)
		return 0;

	int r = decode(check, base, eb_buf_span(&base->stored), &base_bytes, err);

	if (r == 0)
		r = decode(check, patch, eb_buf_span(&patch->stored), &patch_bytes, err);
	if (r == 0 && !eb_ref_apply_patch(check->cipher, root, eb_buf_span(&base_bytes),
					  eb_buf_span(&patch_bytes), &check->plain))
		return refuse_chunk(&root->patch, "does not fit its base", err);
	return r < 0 ? r : need_items(check, 0, err);
}

static int check_content(struct eb_dump_check *check, struct eb_dump_need *need,
			 struct eb_span stored, struct eb_error *err)
{
	int r = decode(check, need, stored, &check->plain, err);

	if (need->root_count > 0)
		eb_buf_append(&need->stored, stored.data, stored.size);
	if (r == 0 && need->is_listed)
		r = need_items(check, 0, err);
	for (size_t i = 0; r == 0 && i < need->root_count; i++)
		r = check_patched(check, &need->roots[i], err);
	return r;
}

int eb_dump_check_chunk(struct eb_dump_check *check, const struct eb_id *id, struct eb_span stored,
			struct eb_error *err)
{
	if (!check->totals.opened)
		need_chunk(check, id, EB_CHUNK_DATA, NULL);

	struct eb_dump_need *need = need_of(check, id);

	if (!need)
		return refuse_chunk(id, "belongs to no file", err);
	if (need->met)
		return refuse_chunk(id, "comes twice", err);
	if (stored.size == 0 || stored.size > EB_CHUNK_STORED_MAX)
		return refuse_chunk(id, "has an impossible size", err);
	need->met = true;
	check->totals.chunks++;
	return check->totals.opened ? check_content(check, need, stored, err) : 0;
}

int eb_dump_check_end(const struct eb_dump_check *check, struct eb_error *err)
{
	if (!check->has_root_entry || !check->has_root_place)
		return eb_error_set(err, EB_E_CORRUPT, "the top directory is missing");
	for (size_t i = 0; i < check->need_count; i++)
		if (!check->needs[i]->met)
			return refuse_chunk(&check->needs[i]->id, "is missing", err);
	return 0;
}
