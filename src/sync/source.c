#include "sync/source.h"

#include <errno.h>

#include "store/tree/path.h"

const char *eb_source_state_name(enum eb_source_state state)
{
	static const char *const names[] = {
		[EB_SOURCE_PRESENT] = "present", [EB_SOURCE_AWAITED] = "awaited",
		[EB_SOURCE_MISSING] = "missing", [EB_SOURCE_NOT_A_FILE] = "not-a-file",
		[EB_SOURCE_A_COPY] = "a-copy",
	};

	return names[state];
}

int eb_sync_source_look(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			struct eb_sync_source *source, struct eb_error *err)
{
	EB_CLEANUP(eb_note_clear) struct eb_note mark = { 0 };
	struct eb_presence *presence = &source->presence;
	int64_t left_ns = 0;
	int r = eb_resolve_moved(ctx, store->meta, path, EB_RESOLVE_REMOVED, &source->name,
				 &left_ns, err);

	eb_presence_clear(&source->presence);
	source->state = EB_SOURCE_MISSING;
	if (r == -ENOENT || r == -ENOTDIR) {
		presence->forgotten_below = UINT64_MAX;
		r = 0;
	} else if (r == 0) {
		r = eb_presence_read(ctx, store->meta, &source->name, presence, err);
	}
	/* Its directory may be making way for one that has it too. */
	if (r == 0 && !presence->entry.mode)
		presence->awaited_ms = EB_MAX(presence->awaited_ms,
					      eb_awaited_ms(&(struct eb_name_state){ 0 }, left_ns));

	bool can_be_copied = S_ISREG(presence->entry.mode) || S_ISDIR(presence->entry.mode);

	if (r == 0 && can_be_copied)
		r = eb_note_read(ctx, store->meta, eb_note_key_of(&source->name), &mark, err);
	if (can_be_copied)
		source->state = mark.revision || presence->entry.generation.origin.path
					? EB_SOURCE_A_COPY
					: EB_SOURCE_PRESENT;
	else if (presence->entry.mode)
		source->state = EB_SOURCE_NOT_A_FILE;
	else if (presence->awaited_ms)
		source->state = EB_SOURCE_AWAITED;
	return r;
}

int eb_sync_source_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			struct eb_sync_source *source, struct eb_error *err)
{
	eb_sync_source_clear(source);

	int r = eb_rule_read(ctx, store, path, &source->rule, err);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	r = eb_sync_source_look(ctx, store, path, source, err);
	source->version = source->presence.entry.generation.id;
	if (r < 0 || source->state != EB_SOURCE_PRESENT || !S_ISDIR(source->presence.entry.mode))
		return r;
	r = eb_stored_tree_read(ctx, store->io, &source->name, &source->tree, err);
	if (r == 0)
		r = eb_stored_tree_object(ctx, &source->tree, &source->tree.tree.object, err);
	if (r < 0)
		return r == -ENOENT || r == -ENOTDIR
			       ? eb_error_wrap(err, EB_E_CONFLICT, "it has just gone")
			       : r;
	eb_entry_clear(&source->presence.entry);
	eb_entry_copy(&source->presence.entry, &source->tree.entry);
	source->version = eb_tree_digest(&source->tree.tree);
	return 0;
}

void eb_sync_source_clear(struct eb_sync_source *source)
{
	eb_rule_clear(&source->rule);
	eb_stored_tree_clear(&source->tree);
	eb_presence_clear(&source->presence);
	*source = (struct eb_sync_source){ .state = EB_SOURCE_MISSING };
}
