#include "store/format/types.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"
#include "chunk/patch.h"

int eb_name_make(uint64_t directory, const char *text, struct eb_name *name, struct eb_error *err)
{
	size_t size = strlen(text);

	if (size > EB_NAME_MAX)
		return eb_error_set(err, -ENAMETOOLONG,
				    "a name of %zu bytes is too long; use at most %d", size,
				    EB_NAME_MAX);
	if (size == 0 || strchr(text, '/') || strcmp(text, ".") == 0 || strcmp(text, "..") == 0)
		return eb_error_set(err, -EINVAL,
				    "'%s' is not a name; use 1 to %d bytes with no slash, other "
				    "than '.' and '..'",
				    text, EB_NAME_MAX);
	*name = (struct eb_name){ .directory = directory };
	memcpy(name->text, text, size);
	return 0;
}

bool eb_name_equal(const struct eb_name *a, const struct eb_name *b)
{
	return a->directory == b->directory && strcmp(a->text, b->text) == 0;
}

bool eb_ref_is_patch(const struct eb_chunk_ref *ref)
{
	return ref->kind == EB_REF_PATCH || ref->kind == EB_REF_MANIFEST_PATCH;
}

bool eb_ref_is_manifest(const struct eb_chunk_ref *ref)
{
	return ref->kind == EB_REF_MANIFEST || ref->kind == EB_REF_MANIFEST_PATCH;
}

enum eb_chunk_kind eb_ref_content_kind(const struct eb_chunk_ref *ref)
{
	return eb_ref_is_manifest(ref) ? EB_CHUNK_MANIFEST : EB_CHUNK_DATA;
}

const struct eb_id *eb_ref_whole_chunk(const struct eb_chunk_ref *ref)
{
	return eb_ref_is_patch(ref) ? &ref->base : &ref->id;
}

struct eb_ref_chunks eb_ref_chunks(const struct eb_chunk_ref *ref)
{
	if (eb_ref_is_patch(ref))
		return (struct eb_ref_chunks){ { { &ref->base, eb_ref_content_kind(ref) },
						 { &ref->patch, EB_CHUNK_PATCH } },
					       2 };
	return (struct eb_ref_chunks){ { { &ref->id, eb_ref_content_kind(ref) } },
				       ref->kind == EB_REF_NONE ? 0 : 1 };
}

bool eb_ref_apply_patch(const struct eb_cipher *cipher, const struct eb_chunk_ref *ref,
			struct eb_span base, struct eb_span patch, struct eb_buf *plain)
{
	size_t size = eb_ref_is_manifest(ref) ? 0 : (size_t)ref->size;

	return eb_patch_apply(base, patch, size, plain, NULL) == 0 &&
	       eb_id_matches(cipher, eb_ref_content_kind(ref), eb_buf_span(plain), &ref->id);
}

bool eb_same_chunks(const struct eb_chunk_ref *a, const struct eb_chunk_ref *b)
{
	return a->kind == b->kind && eb_id_equal(&a->id, &b->id) &&
	       eb_id_equal(&a->base, &b->base) && eb_id_equal(&a->patch, &b->patch);
}

bool eb_same_bytes(const struct eb_chunk_ref *a, const struct eb_chunk_ref *b)
{
	return a->size == b->size && eb_id_equal(&a->id, &b->id);
}

bool eb_generation_has_number(const struct eb_generation *generation, uint64_t number)
{
	uint64_t first = generation->first_number ? generation->first_number : generation->number;

	return number > 0 && first <= number && number <= generation->number;
}

bool eb_is_bundle(const struct eb_generation *generation)
{
	return generation->listing.kind != EB_REF_NONE;
}

uint64_t eb_generation_size(const struct eb_generation *generation)
{
	return generation->root.size - generation->listing.size;
}

void eb_generation_copy(struct eb_generation *to, const struct eb_generation *from)
{
	*to = *from;
	to->origin.path = eb_strdup(from->origin.path);
	to->message = eb_strdup(from->message);
	to->events = NULL;
	to->event_count = 0;
	for (size_t i = 0; i < from->event_count; i++)
		EB_PUSH(to->events, to->event_count, from->events[i]);
}

void eb_generation_clear(struct eb_generation *generation)
{
	free(generation->origin.path);
	free(generation->message);
	free(generation->events);
	*generation = (struct eb_generation){ 0 };
}

const struct eb_pair *eb_pairs_find(const struct eb_pairs *pairs, const char *name)
{
	for (size_t i = 0; i < pairs->count; i++)
		if (strcmp(pairs->items[i].name, name) == 0)
			return &pairs->items[i];
	return NULL;
}

static struct eb_pair make_pair(const char *name, struct eb_span value)
{
	struct eb_pair pair = { eb_strdup(name), eb_alloc(value.size + 1, 1), value.size };

	if (value.size > 0)
		memcpy(pair.value, value.data, value.size);
	return pair;
}

void eb_pairs_set(struct eb_pairs *pairs, const char *name, struct eb_span value)
{
	struct eb_pair pair = make_pair(name, value);

	eb_pairs_remove(pairs, pair.name);
	EB_PUSH(pairs->items, pairs->count, pair);
}

bool eb_pairs_remove(struct eb_pairs *pairs, const char *name)
{
	const struct eb_pair *found = eb_pairs_find(pairs, name);

	if (!found)
		return false;

	size_t index = (size_t)(found - pairs->items);

	free(found->name);
	free(found->value);
	pairs->count--;
	memmove(&pairs->items[index], found + 1, (pairs->count - index) * sizeof(*found));
	return true;
}

void eb_pairs_copy(struct eb_pairs *to, const struct eb_pairs *from)
{
	*to = (struct eb_pairs){ 0 };
	for (size_t i = 0; i < from->count; i++) {
		const struct eb_pair *pair = &from->items[i];

		EB_PUSH(to->items, to->count,
			make_pair(pair->name, eb_span_of(pair->value, pair->size)));
	}
}

void eb_pairs_clear(struct eb_pairs *pairs)
{
	for (size_t i = 0; i < pairs->count; i++) {
		free(pairs->items[i].name);
		free(pairs->items[i].value);
	}
	free(pairs->items);
	*pairs = (struct eb_pairs){ 0 };
}

uint64_t eb_new_number(void)
{
	const uint64_t lowest = UINT64_C(1) << 32;

	return lowest + eb_random_u64() % ((uint64_t)INT64_MAX - lowest);
}

struct eb_entry eb_entry_new(uint32_t type)
{
	int64_t now = eb_wall_ns();

	return (struct eb_entry){
		.inode = eb_new_number(),
		.mode = type | (S_ISDIR(type) ? 0700 : 0600),
		.uid = geteuid(),
		.gid = getegid(),
		.atime_ns = now,
		.mtime_ns = now,
		.ctime_ns = now,
		.born_ns = now,
	};
}

bool eb_has_generation(const struct eb_entry *entry)
{
	return S_ISREG(entry->mode) || eb_is_bundle(&entry->generation);
}

uint64_t eb_entry_size(const struct eb_entry *entry)
{
	return entry->target ? strlen(entry->target) : eb_generation_size(&entry->generation);
}

void eb_entry_copy(struct eb_entry *to, const struct eb_entry *from)
{
	*to = *from;
	eb_generation_copy(&to->generation, &from->generation);
	to->target = eb_strdup(from->target);
	eb_pairs_copy(&to->xattrs, &from->xattrs);
}

void eb_entry_clear(struct eb_entry *entry)
{
	eb_generation_clear(&entry->generation);
	free(entry->target);
	eb_pairs_clear(&entry->xattrs);
	*entry = (struct eb_entry){ 0 };
}

static int change_xattr(struct eb_pairs *xattrs, const struct eb_xattr_change *change,
			struct eb_error *err)
{
	bool exists = eb_pairs_find(xattrs, change->name) != NULL;
	size_t total = 0;

	if (change->name[0] == '\0' || strlen(change->name) > EB_NAME_MAX)
		return eb_error_set(err, -ERANGE, "an attribute's name must have 1 to %d bytes",
				    EB_NAME_MAX);
	if (change->must_exist && !exists)
		return eb_error_set(err, -ENODATA, "there is no attribute %s", change->name);
	if (change->must_be_new && exists)
		return eb_error_set(err, -EEXIST, "attribute %s exists", change->name);
	if (change->remove) {
		eb_pairs_remove(xattrs, change->name);
		return 0;
	}
	eb_pairs_set(xattrs, change->name, change->value);
	for (size_t i = 0; i < xattrs->count; i++)
		total += strlen(xattrs->items[i].name) + xattrs->items[i].size;
	if (total > EB_XATTR_BYTES_MAX || xattrs->count > EB_PAIRS_MAX)
		return eb_error_set(err, -E2BIG,
				    "a file may have %d attributes of %zu KiB in all; remove some",
				    EB_PAIRS_MAX, EB_XATTR_BYTES_MAX / EB_KIB);
	return 0;
}

static int change_xattrs(struct eb_pairs *xattrs, const struct eb_attributes *change,
			 struct eb_error *err)
{
	struct eb_pairs changed;

	eb_pairs_copy(&changed, xattrs);
	for (size_t i = 0; i < change->xattr_count; i++) {
		int r = change_xattr(&changed, &change->xattrs[i], err);

		if (r < 0) {
			eb_pairs_clear(&changed);
			return r;
		}
	}
	eb_pairs_clear(xattrs);
	*xattrs = changed;
	return 0;
}

int eb_entry_apply(struct eb_entry *entry, const struct eb_attributes *change, struct eb_error *err)
{
	int r = change->xattr_count > 0 ? change_xattrs(&entry->xattrs, change, err) : 0;

	if (r < 0)
		return r;
	if (change->set & EB_SET_MODE)
		entry->mode = (entry->mode & S_IFMT) | (change->mode & ALLPERMS);
	if (change->set & EB_SET_UID)
		entry->uid = change->uid;
	if (change->set & EB_SET_GID)
		entry->gid = change->gid;
	if (change->set & EB_SET_ATIME)
		entry->atime_ns = change->atime_ns;
	if (change->set & EB_SET_MTIME)
		entry->mtime_ns = change->mtime_ns;
	entry->ctime_ns = eb_wall_ns();
	return 0;
}

const struct eb_generation *eb_history_find(const struct eb_history *history, uint64_t number)
{
	for (size_t i = 0; i < history->count; i++)
		if (eb_generation_has_number(&history->generations[i], number))
			return &history->generations[i];
	return NULL;
}

void eb_history_copy(struct eb_history *to, const struct eb_history *from)
{
	*to = *from;
	to->generations = from->count ? eb_alloc(from->count, sizeof(*to->generations)) : NULL;
	for (size_t i = 0; i < from->count; i++)
		eb_generation_copy(&to->generations[i], &from->generations[i]);
	to->tags = NULL;
	to->tag_count = 0;
	for (size_t i = 0; i < from->tag_count; i++)
		EB_PUSH(to->tags, to->tag_count, from->tags[i]);
}

void eb_history_clear(struct eb_history *history)
{
	for (size_t i = 0; i < history->count; i++)
		eb_generation_clear(&history->generations[i]);
	free(history->generations);
	free(history->tags);
	*history = (struct eb_history){ 0 };
}

int eb_file_too_large(struct eb_error *err)
{
	return eb_error_set(err, -EFBIG, "a file may have at most %s; split it",
			    eb_text_size(EB_FILE_MAX).text);
}
