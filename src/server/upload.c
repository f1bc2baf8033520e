#include "server/upload.h"

#include <errno.h>

#include "server/overlap.h"
#include "store/tree/lookup.h"
#include "store/write/writer.h"

struct eb_post {
	const struct eb_state *state;
	struct eb_save save;
	bool has_parents;
	struct eb_writer *writer;
	struct eb_overlap_check *overlap; /* NULL under a lock or a condition */
	struct eb_reader
		*current; /* the current generation, while the bytes so far equal its own */
};

/* The client has shown which generation it builds on, so overlap.h need not guess. */
static bool has_guard(const struct eb_state *state)
{
	return state->lock_id || eb_state_is_conditional(state);
}

static int open_current(struct eb_post *upload, uint64_t size, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_store *store = upload->state->store;
	struct eb_save *save = &upload->save;
	int r = eb_lookup(EB_STATE_READS_ONCE(upload->state), store->meta, &save->name, &entry,
			  err);

	if (r < 0 && r != -ENOENT)
		return r;
	save->expected = entry.generation.id;
	/* A generation that cannot be read must not keep a good one from replacing it. */
	if (r == 0 && S_ISREG(entry.mode) && (size == 0 || size == eb_entry_size(&entry)))
		(void)eb_reader_open_generation(upload->state->ctx, store->io, &save->name,
						&entry.generation, entry.revision, &upload->current,
						NULL);
	if (!has_guard(upload->state))
		upload->overlap = eb_overlap_start(upload->state, &save->name, &entry);
	return eb_save_check(EB_STATE_READS_ONCE(upload->state), store->meta, save, err);
}

int eb_post_start(const struct eb_state *state, uint64_t size, struct eb_post **out,
		  struct eb_error *err)
{
	EB_AUTO(eb_post_free) struct eb_post *upload = EB_NEW(struct eb_post);

	upload->state = state;
	upload->save = (struct eb_save){
		.expect = has_guard(state) ? EB_EXPECT_ID : EB_EXPECT_ANYTHING, /* U1 */
		.fence = eb_state_fence(state),
		/* So that the checkpoints of one apply do not crowd out the history before it. */
		.series = state->lock_id ? eb_lock_digest(state->lock_id) : 0,
		.message = state->message,
	};

	int r = eb_state_resolve(state, false, &upload->save.name, err);

	upload->has_parents = r == 0;
	if (r == 0)
		r = open_current(upload, size, err);
	else if (r == -ENOENT && state->lock_id)
		r = eb_error_set(err, -ENOLCK, "the lock %s is not held", state->lock_id);
	else if (r == -ENOENT) /* The writer wants a name only as a hint for finding a base. */
		r = eb_name_make(EB_ROOT_DIRECTORY, "terraform.tfstate", &upload->save.name, err);
	if (r < 0)
		return eb_overlap_note_failure(upload->overlap, r, err);
	r = eb_state_check_conditions(state, upload->save.expected, err);
	if (r < 0)
		return r;
	if (!upload->has_parents && !has_guard(state))
		upload->overlap =
			eb_overlap_start(state, &upload->save.name, &(struct eb_entry){ 0 });
	upload->writer = eb_writer_new(state->store->io, &upload->save.name, NULL);
	*out = EB_TAKE(upload);
	return 0;
}

static bool matches_current(const struct eb_post *upload, struct eb_span bytes)
{
	EB_AUTO_FREE uint8_t *stored = eb_resize(NULL, bytes.size, 1);
	ssize_t got = eb_reader_read(upload->state->ctx, upload->current, stored, bytes.size,
				     eb_writer_size(upload->writer), NULL);

	return got >= 0 && eb_span_equal(bytes, eb_span_of(stored, (size_t)got));
}

int eb_post_write(struct eb_post *upload, struct eb_span bytes, struct eb_error *err)
{
	if (upload->current && !matches_current(upload, bytes))
		eb_reader_close(EB_TAKE(upload->current));
	if (upload->overlap)
		eb_overlap_feed(upload->overlap, bytes);
	return eb_writer_write(upload->state->ctx, upload->writer, bytes.data, bytes.size, err);
}

static int commit(struct eb_post *upload, bool same_bytes, struct eb_served *saved,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_state *state = upload->state;
	struct eb_save same = upload->save;

	same.expect = EB_EXPECT_ID;
	if (same_bytes && eb_save_is_needless(state->ctx, state->store->meta, &same)) { /* U2 */
		*saved = (struct eb_served){ eb_reader_generation(upload->current)->number,
					     same.expected };
		return 0;
	}

	int r = upload->has_parents ? 0 : eb_state_resolve(state, true, &upload->save.name, err);

	if (r == 0)
		r = eb_writer_commit(state->ctx, upload->writer, &upload->save, &entry, NULL, err);
	*saved = (struct eb_served){ entry.generation.number, entry.generation.id };
	return r;
}

int eb_post_finish(struct eb_post *upload, struct eb_served *saved, struct eb_error *err)
{
	bool same_bytes = upload->current &&
			  eb_reader_size(upload->current) == eb_writer_size(upload->writer);
	int r = 0;

	if (upload->overlap && eb_overlap_applies(upload->overlap)) {
		upload->save.expect = EB_EXPECT_ID; /* U1 */
		r = eb_overlap_finish(upload->overlap, same_bytes, err);
	}
	if (r == 0)
		r = commit(upload, same_bytes, saved, err);
	*upload->state->seen = (struct eb_sighting){ .generation_id = saved->id };
	return upload->has_parents ? eb_overlap_note_failure(upload->overlap, r, err) : r;
}

void eb_post_free(struct eb_post *upload)
{
	if (!upload)
		return;
	eb_overlap_free(upload->overlap);
	eb_writer_free(upload->writer);
	eb_reader_close(upload->current);
	free(upload);
}
