#include "terraform/upload.h"

#include <errno.h>
#include <openssl/sha.h>
#include <string.h>

#include "store/tree/lookup.h"
#include "store/write/writer.h"

struct eb_post {
	const struct eb_state *state;
	struct eb_save save;
	bool has_parents;
	struct eb_writer *writer;
	struct eb_reader
		*current; /* the current generation, while the bytes so far equal its own */
};

/* The checkpoints of one apply share a lock, and so do not crowd out the history before it. */
static uint64_t series_of(const char *lock_id)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	uint64_t series = 0;

	if (!lock_id)
		return 0;
	SHA256((const uint8_t *)lock_id, strlen(lock_id), digest);
	memcpy(&series, digest, sizeof(series));
	return series;
}

static int open_current(struct eb_post *upload, uint64_t size, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_store *store = upload->state->store;
	struct eb_save *save = &upload->save;
	int r = eb_lookup(upload->state->ctx, store->meta, &save->name, &entry, err);

	if (r < 0 && r != -ENOENT)
		return r;
	save->expected = entry.generation.id;
	/* A generation that cannot be read must not keep a good one from replacing it. */
	if (r == 0 && S_ISREG(entry.mode) && (size == 0 || size == eb_entry_size(&entry)))
		(void)eb_reader_open_generation(upload->state->ctx, store->io, &save->name,
						&entry.generation, entry.revision, &upload->current,
						NULL);
	return eb_save_check(upload->state->ctx, store->meta, save, err);
}

int eb_post_start(const struct eb_state *state, uint64_t size, struct eb_post **out,
		  struct eb_error *err)
{
	EB_AUTO(eb_post_free) struct eb_post *upload = EB_NEW(struct eb_post);

	upload->state = state;
	upload->save = (struct eb_save){
		/* U1. Clients that take no lock have chosen that the last to finish wins. */
		.expect = state->lock_id ? EB_EXPECT_ID : EB_EXPECT_ANYTHING,
		.fence = eb_state_fence(state),
		.series = series_of(state->lock_id),
		.author = state->author,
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
		return r;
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
	return eb_writer_write(upload->state->ctx, upload->writer, bytes.data, bytes.size, err);
}

int eb_post_finish(struct eb_post *upload, struct eb_error *err)
{
	if (upload->current && eb_reader_size(upload->current) == eb_writer_size(upload->writer)) {
		struct eb_save same = upload->save; /* U2 */

		same.expect = EB_EXPECT_ID;
		if (eb_save_check(upload->state->ctx, upload->state->store->meta, &same, NULL) == 0)
			return 0;
	}

	int r = upload->has_parents
			? 0
			: eb_state_resolve(upload->state, true, &upload->save.name, err);

	return r < 0 ? r
		     : eb_writer_commit(upload->state->ctx, upload->writer, &upload->save, NULL,
					NULL, err);
}

void eb_post_free(struct eb_post *upload)
{
	if (!upload)
		return;
	eb_writer_free(upload->writer);
	eb_reader_close(upload->current);
	free(upload);
}
