#include "backup/omission.h"

#include <errno.h>
#include <string.h>

#include "backup/destination.h"
#include "backup/dump_keys.h"
#include "backup/s3_stored.h"
#include "base/text.h"
#include "chunk/patch.h"
#include "store/bundle.h"
#include "store/format/record_file.h"
#include "store/tree/path.h"

/* Up to here a file is one chunk. Larger settings are found only by their path. */
#define EXAMINED_MAX (128 * EB_KIB)
#define ROOTS_PER_CALL 16
#define SECRET_KEY_FILE "etcd-s3-secret-key"
#define PATHS_BYTES_MAX EB_KIB

static const struct eb_keyspace relative;

/* A generation, and where it is listed. */
struct use {
	struct eb_chunk_ref root;
	struct eb_chunk_ref listing; /* a bundle's */
	char *name;		     /* "DIR/NAME"; NULL for a generation with a key of its own */
	uint64_t history;	     /* or 0 */
	bool newest;
	bool in_entry;
};

struct survey {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	struct eb_omission *omission;
	int64_t revision; /* for chunks; 0 once it is compacted */
	struct use *uses;
	size_t use_count;
};

static void survey_clear(struct survey *survey)
{
	for (size_t i = 0; i < survey->use_count; i++)
		free(survey->uses[i].name);
	free(survey->uses);
}

static void free_buf(void *buf)
{
	eb_buf_wipe(buf);
	free(buf);
}

void eb_omission_clear(struct eb_omission *omission)
{
	eb_buf_clear(&omission->paths);
	eb_map_clear(&omission->examined);
	eb_map_clear(&omission->settings);
	eb_map_clear(&omission->resembles);
	eb_map_clear_with(&omission->unpatched, free_buf);
	eb_map_clear(&omission->suspect);
	eb_map_clear(&omission->whole);
}

static bool has_id(const struct eb_map *set, const struct eb_id *id)
{
	return eb_map_has(set, eb_id_span(id));
}

static bool has_owner(const struct eb_map *set, const char *name, uint64_t history)
{
	return (name && eb_map_has(set, eb_span_text(name))) ||
	       eb_map_has(set, eb_span_of(&history, sizeof(history)));
}

static void add_owner(struct eb_map *set, const struct use *use)
{
	if (use->name)
		eb_map_put(set, eb_span_text(use->name), NULL);
	if (use->history)
		eb_map_put(set, eb_span_of(&use->history, sizeof(use->history)), NULL);
}

/* O1 and O2 */
static bool is_secret(const struct eb_omission *omission, const struct eb_chunk_ref *root,
		      const char *name, uint64_t history)
{
	return has_id(&omission->settings, &root->id) ||
	       (has_id(&omission->resembles, &root->id) &&
		has_owner(&omission->suspect, name, history));
}

static void condemn(struct eb_omission *omission, const struct eb_chunk_ref *root)
{
	eb_map_put(&omission->resembles, eb_id_span(&root->id), NULL);
	eb_map_put(&omission->settings, eb_id_span(&root->id), NULL);
}

static void judge_by_name(struct survey *survey, const char *name, const struct eb_chunk_ref *root)
{
	if (root->size > 0 && strcmp(name, SECRET_KEY_FILE) == 0)
		condemn(survey->omission, root);
}

static void add_use(struct survey *survey, const char *name, struct use use)
{
	if (name)
		judge_by_name(survey, eb_path_last(name), &use.root);
	use.name = eb_strdup(name);
	EB_PUSH(survey->uses, survey->use_count, use);
}

/* Here and below, damage is passed over: the dump meets it too, and fails. */
static int list_uses(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_CLEANUP(eb_generation_clear) struct eb_generation older = { 0 };
	struct survey *survey = context;
	const struct eb_keyspace *keys = &survey->store->ns->keys;
	const char *name = eb_key_within(keys, EB_AREA_ENTRY, kv->key);
	uint64_t id = 0;

	(void)err;
	if (name && eb_entry_decode(kv->value, &entry, NULL) == 0 && eb_has_generation(&entry))
		add_use(survey, name,
			(struct use){ .root = entry.generation.root,
				      .listing = entry.generation.listing,
				      .newest = true,
				      .in_entry = true });
	name = eb_key_within(keys, EB_AREA_HISTORY, kv->key);
	if (name && eb_history_decode(kv->value, &history, NULL) == 0)
		for (size_t i = 0; i < history.count; i++)
			add_use(survey, name,
				(struct use){ .root = history.generations[i].root,
					      .listing = history.generations[i].listing,
					      .history = history.id,
					      .newest = i == 0 });
	if (eb_key_parse_generation(eb_key_within(keys, EB_AREA_GENERATION, kv->key), &id,
				    &(uint64_t){ 0 }) &&
	    eb_generation_decode(kv->value, &older, NULL) == 0)
		add_use(survey, NULL,
			(struct use){
				.root = older.root, .listing = older.listing, .history = id });
	return 0;
}

static void classify(struct eb_omission *omission, const struct eb_id *id, struct eb_span bytes)
{
	enum eb_s3_match match = eb_s3_match_settings(bytes);

	if (match != EB_S3_NO_MATCH)
		eb_map_put(&omission->resembles, eb_id_span(id), NULL);
	if (match == EB_S3_FULL_MATCH)
		eb_map_put(&omission->settings, eb_id_span(id), NULL);
}

static void examine(struct survey *survey, const struct eb_chunk_ref *root,
		    const struct eb_kv *data, const struct eb_kv *patch)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf plain = { 0 };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf patched = { 0 };
	struct eb_omission *omission = survey->omission;
	const struct eb_coding *coding = &survey->store->ns->keys.coding;
	const struct eb_id *id = patch ? &root->base : &root->id;

	if (eb_chunk_decode(coding, EB_CHUNK_DATA, id, data->value, &plain, NULL) < 0)
		return;
	classify(omission, id, eb_buf_span(&plain));
	if (!patch || eb_patch_apply(eb_buf_span(&plain), patch->value, (size_t)root->size,
				     &patched, NULL) < 0)
		return;
	classify(omission, &root->id, eb_buf_span(&patched));
	if (!has_id(&omission->resembles, id) || has_id(&omission->unpatched, &root->id))
		return;

	struct eb_buf *stored = EB_NEW(struct eb_buf);

	eb_chunk_encode(coding, EB_CHUNK_DATA, &root->id, eb_buf_span(&patched), stored);
	eb_map_put(&omission->unpatched, eb_id_span(&root->id), stored);
}

/* Equal bytes may be stored as patches to different bases, and each base counts. */
static struct eb_span stored_as(const struct eb_chunk_ref *root, struct eb_id ids[2])
{
	ids[0] = root->id;
	ids[1] = *eb_ref_whole_chunk(root);
	return eb_span_of(ids, 2 * sizeof(*ids));
}

static int fetch(struct survey *survey, const struct eb_chunk_ref *roots, size_t count,
		 struct eb_reply **reply, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	const struct eb_namespace *ns = survey->store->ns;

	for (size_t i = 0; i < count; i++) {
		bool is_patch = roots[i].kind == EB_REF_PATCH;
		const struct eb_id *ids[] = { is_patch ? &roots[i].base : &roots[i].id,
					      &roots[i].patch };

		for (size_t j = 0; j < (is_patch ? 2U : 1U); j++) {
			struct eb_key key = eb_key_chunk(&ns->keys, EB_AREA_DATA, ids[j]);

			eb_txn_get(&txn, (struct eb_get){ .key = key.text,
							  .revision = survey->revision });
		}
	}
	return eb_etcd_txn(survey->ctx, ns->etcd, &txn, reply, err);
}

static int examine_batch(struct survey *survey, const struct eb_chunk_ref *roots, size_t count,
			 struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = count ? fetch(survey, roots, count, &reply, err) : 0;

	if (r == EB_E_COMPACTED && survey->revision != 0) {
		survey->revision = 0;
		r = fetch(survey, roots, count, &reply, err);
	}
	for (size_t i = 0, next = 0; r == 0 && i < count; i++) {
		bool is_patch = roots[i].kind == EB_REF_PATCH;
		const struct eb_kv *data = eb_reply_kv(reply, next++);
		const struct eb_kv *patch = is_patch ? eb_reply_kv(reply, next++) : NULL;

		if (data && (patch || !is_patch)) {
			examine(survey, &roots[i], data, patch);
			eb_map_put(&survey->omission->examined,
				   stored_as(&roots[i], (struct eb_id[2]){ 0 }), NULL);
		} else if (survey->revision == 0) {
			r = eb_error_set(err, EB_E_COMPACTED,
					 "chunks were collected and etcd was compacted");
		}
	}
	return r;
}

static int examine_all(struct survey *survey, struct eb_error *err)
{
	struct eb_chunk_ref roots[ROOTS_PER_CALL];
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < survey->use_count; i++) {
		const struct eb_chunk_ref *root = &survey->uses[i].root;

		if ((root->kind == EB_REF_DATA || root->kind == EB_REF_PATCH) &&
		    root->size <= EXAMINED_MAX &&
		    !eb_map_has(&survey->omission->examined,
				stored_as(root, (struct eb_id[2]){ 0 })))
			roots[count++] = *root;
		if (count == ROOTS_PER_CALL) {
			r = examine_batch(survey, roots, count, err);
			count = 0;
		}
	}
	return r < 0 ? r : examine_batch(survey, roots, count, err);
}

/* O5. A file's own history may have dropped what a bundle's still has. */
static int examine_bundle(struct survey *survey, struct use bundle, struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };
	EB_CLEANUP(survey_clear) struct survey files = *survey;
	struct eb_generation generation = { .root = bundle.root, .listing = bundle.listing };

	files.uses = NULL;
	files.use_count = 0;

	int r = eb_stored_tree_load(survey->ctx, survey->store->io, &(struct eb_name){ 0 },
				    &generation, survey->revision, &stored, err);

	for (size_t i = 0; i < stored.tree.count; i++)
		add_use(&files, stored.tree.items[i].name,
			(struct use){ .root = stored.tree.items[i].root });
	if (r == 0)
		r = examine_all(&files, err);
	for (size_t i = 0; r == 0 && i < files.use_count; i++)
		if (has_id(&survey->omission->settings, &files.uses[i].root.id))
			condemn(survey->omission, &bundle.root);
	if (r == EB_E_COLLECTED)
		return eb_error_wrap(err, EB_E_COMPACTED, "a bundle");
	return r == EB_E_CORRUPT ? 0 : r;
}

/* A path that was mistyped may name a file that must be saved, so its content decides here too. */
static int examine_named(struct survey *survey, const char *path, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	struct eb_name name;
	int r = eb_s3_config_read(survey->ctx, survey->store, path, &name, &text, err);

	if (r == -ETIMEDOUT || r == -EINTR)
		return r;
	if (r < 0 || eb_s3_match_settings(eb_buf_span(&text)) == EB_S3_NO_MATCH)
		return 0;

	struct eb_key key = eb_key_name(&relative, "", &name);

	eb_map_put(&survey->omission->suspect, eb_span_text(key.text), NULL);
	for (size_t i = 0; i < survey->use_count; i++) {
		const struct use *use = &survey->uses[i];

		if (use->in_entry && use->root.size > EXAMINED_MAX &&
		    strcmp(use->name, key.text) == 0)
			classify(survey->omission, &use->root.id, eb_buf_span(&text));
	}
	return 0;
}

static void add_path(struct survey *survey, const struct use *use)
{
	EB_AUTO_FREE char *path = NULL;
	struct eb_buf *paths = &survey->omission->paths;
	struct eb_name name;

	if (paths->size >= PATHS_BYTES_MAX || !eb_key_parse_name(use->name, &name, NULL))
		return;
	if (eb_path_of(survey->ctx, survey->store->meta, &name, &path, NULL) < 0 ||
	    strlen(path) >= PATHS_BYTES_MAX)
		eb_buf_append(paths, name.text, strlen(name.text) + 1);
	else
		eb_buf_append(paths, path, strlen(path) + 1);
}

/* Only a history's record has both a name and an id, so what is known of one passes through it. */
static void spread(const struct survey *survey, struct eb_map *owners)
{
	for (size_t i = 0; i < survey->use_count; i++)
		if (has_owner(owners, survey->uses[i].name, survey->uses[i].history))
			add_owner(owners, &survey->uses[i]);
}

static void decide(struct survey *survey)
{
	struct eb_omission *omission = survey->omission;

	for (size_t i = 0; i < survey->use_count; i++)
		if (has_id(&omission->settings, &survey->uses[i].root.id))
			add_owner(&omission->suspect, &survey->uses[i]);
	spread(survey, &omission->suspect);
	for (size_t i = 0; i < survey->use_count; i++) {
		const struct use *use = &survey->uses[i];

		if (!use->newest || !is_secret(omission, &use->root, use->name, use->history))
			continue;
		add_owner(&omission->whole, use);
		if (use->in_entry && use->listing.size == 0)
			add_path(survey, use);
	}
}

int eb_omission_plan(const struct eb_ctx *ctx, struct eb_store *store, int64_t revision,
		     const char *path, struct eb_omission *omission, struct eb_error *err)
{
	EB_CLEANUP(survey_clear)
	struct survey survey = {
		.ctx = ctx, .store = store, .omission = omission, .revision = revision
	};

	if (eb_store_encrypted(store))
		return 0;
	omission->paths.size = 0;
	eb_map_clear(&omission->suspect);
	eb_map_clear(&omission->whole);

	int r = eb_dump_each_record(ctx, store->ns, revision, list_uses, &survey, err);

	if (r == 0)
		r = examine_all(&survey, err);
	if (r == 0 && *path)
		r = examine_named(&survey, path, err);
	for (size_t i = 0; r == 0 && i < survey.use_count; i++)
		if (survey.uses[i].listing.size > 0)
			r = examine_bundle(&survey, survey.uses[i], err);
	if (r == 0)
		decide(&survey);
	return r;
}

/* O4. Returns whether it changed the root. */
static bool unpatch(const struct eb_omission *omission, struct eb_chunk_ref *root)
{
	if (root->kind != EB_REF_PATCH || !has_id(&omission->unpatched, &root->id))
		return false;
	root->kind = EB_REF_DATA;
	root->base = root->patch = (struct eb_id){ 0 };
	return true;
}

/* These three leave `changed` empty if the record stays as it is. */
static bool keeps_entry(const struct eb_omission *omission, const char *name, struct eb_span value,
			struct eb_buf *changed)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };

	if (eb_entry_decode(value, &entry, NULL) < 0)
		return true;
	if (unpatch(omission, &entry.generation.root))
		eb_entry_encode(&entry, changed);
	if (!is_secret(omission, &entry.generation.root, name, 0))
		return true;
	eb_generation_clear(&entry.generation);
	if (S_ISDIR(entry.mode))
		eb_entry_encode(&entry, changed);
	return S_ISDIR(entry.mode);
}

static bool keeps_generation(const struct eb_omission *omission, uint64_t history,
			     struct eb_span value, struct eb_buf *changed)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };

	if (eb_generation_decode(value, &generation, NULL) < 0)
		return true;
	if (unpatch(omission, &generation.root))
		eb_generation_encode(&generation, changed);
	return !has_owner(&omission->whole, NULL, history) &&
	       !is_secret(omission, &generation.root, NULL, history);
}

static bool keeps_history(const struct eb_omission *omission, const char *name,
			  struct eb_span value, struct eb_buf *changed)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	bool whole = has_owner(&omission->whole, name, 0);
	bool differs = false;
	size_t kept = 0;

	if (eb_history_decode(value, &history, NULL) < 0)
		return true;
	for (size_t i = 0; i < history.count; i++) {
		struct eb_generation *each = &history.generations[i];

		if (whole || is_secret(omission, &each->root, name, history.id)) {
			eb_generation_clear(each);
			differs = true;
		} else {
			differs |= unpatch(omission, &each->root);
			history.generations[kept++] = *each;
		}
	}
	history.count = kept;
	if (whole)
		history.id = history.older_bytes = 0;
	if (differs)
		eb_history_encode(&history, changed);
	/* The history of a removed directory's files is reached through this record. */
	return !whole || history.removed_directory;
}

bool eb_omission_keeps_record(const struct eb_omission *omission, const char *key,
			      struct eb_span *value, struct eb_buf *scratch)
{
	const char *entry = eb_key_within(&relative, EB_AREA_ENTRY, key);
	const char *history = eb_key_within(&relative, EB_AREA_HISTORY, key);
	const char *generation = eb_key_within(&relative, EB_AREA_GENERATION, key);
	uint64_t id = 0;
	bool keeps = true;

	if (omission->resembles.count == 0)
		return true;
	scratch->size = 0;
	if (entry)
		keeps = keeps_entry(omission, entry, *value, scratch);
	else if (history)
		keeps = keeps_history(omission, history, *value, scratch);
	else if (eb_key_parse_generation(generation, &id, &(uint64_t){ 0 }))
		keeps = keeps_generation(omission, id, *value, scratch);
	if (scratch->size > 0)
		*value = eb_buf_span(scratch);
	return keeps;
}

const struct eb_buf *eb_omission_own_chunk(const struct eb_omission *omission,
					   const struct eb_id *id)
{
	return eb_map_get(&omission->unpatched, eb_id_span(id));
}

int eb_omission_check_chunk(const struct eb_omission *omission, const struct eb_id *id,
			    struct eb_error *err)
{
	if (!has_id(&omission->settings, id))
		return 0;
	return eb_error_set(err, -EPERM,
			    "a large file shares chunk %.16s with the S3 settings, which must stay "
			    "out of a plain backup; move that file to an encrypted namespace",
			    eb_id_text(id).text);
}
