/* writer.c - the next generation of a path, from its first byte to its commit. */
#include <string.h>

#include "lib/internal.h"
#include "store/write/writer.h"

enum stage {
	WRITING,
	COMMITTING, /* the content has ended, and a commit was refused for a lock */
	FINISHED,
};

struct eb_blob_writer {
	struct eb_blob_store *store;
	struct eb_writer *writer;
	struct eb_path_save to; /* owns its path and author */
	enum stage stage;
	struct eb_error failure; /* of a write; it is the answer to every later call */
};

static int enter(const struct eb_blob_writer *writer, bool given, enum stage latest,
		 struct eb_error *err)
{
	int r = eb_lib_enter(writer && given, err);

	if (r < 0)
		return r;
	if (writer->failure.code < 0)
		return eb_error_copy(err, writer->failure.code, &writer->failure);
	if (writer->stage > latest)
		return eb_error_set(err, -EINVAL, "the writer has ended; open a new one");
	return 0;
}

static int leave(const struct eb_blob_writer *writer, int code, struct eb_error *err)
{
	return eb_lib_leave(code, writer ? writer->to.path : NULL, err);
}

int eb_blob_writer_open(struct eb_blob_store *store, const char *path, uint64_t if_generation,
			struct eb_blob_writer **writer)
{
	struct eb_path_save to = { .path = path };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, writer != NULL, &err);

	if (writer)
		*writer = NULL;
	if (if_generation != EB_BLOB_ALWAYS)
		to.save = (struct eb_save){ .expect = EB_EXPECT_NUMBER, .expected = if_generation };
	if (r == 0)
		r = eb_path_check_file(path, &err);
	if (r == 0)
		r = eb_path_save_begin(EB_BACKGROUND, store->store, &to, &err);
	if (r < 0)
		return eb_lib_leave(r, path, &err);
	to.path = eb_strdup(path);
	*writer = EB_NEW(struct eb_blob_writer);
	(*writer)->store = eb_lib_share(store);
	(*writer)->writer = eb_writer_new(store->store->io, &to.save.name, NULL);
	(*writer)->to = to;
	return EB_BLOB_OK;
}

int eb_blob_writer_set_mode(struct eb_blob_writer *writer, uint32_t mode)
{
	struct eb_error err = { 0 };
	int r = enter(writer, true, COMMITTING, &err);

	if (r == 0 && mode > ALLPERMS)
		r = eb_error_set(&err, -EINVAL, "the mode %#o has more than permission bits", mode);
	if (r < 0)
		return leave(writer, r, &err);
	writer->to.save.attributes.set |= EB_SET_MODE;
	writer->to.save.attributes.mode = mode;
	return EB_BLOB_OK;
}

int eb_blob_writer_set_author(struct eb_blob_writer *writer, const char *author)
{
	struct eb_error err = { 0 };
	int r = enter(writer, author != NULL, COMMITTING, &err);

	if (r == 0 && (!*author || strlen(author) > EB_AUTHOR_MAX))
		r = eb_error_set(&err, -EINVAL, "an author has 1 to %d bytes", EB_AUTHOR_MAX);
	if (r < 0)
		return leave(writer, r, &err);
	free((char *)writer->to.save.fence.author);
	writer->to.save.fence.author = eb_strdup(author);
	return EB_BLOB_OK;
}

int eb_blob_writer_write(struct eb_blob_writer *writer, const void *data, size_t size)
{
	struct eb_error err = { 0 };
	int r = enter(writer, data || size == 0, WRITING, &err);

	if (r == 0 && size > 0)
		r = eb_writer_write(EB_BACKGROUND, writer->writer, data, size, &err);

	/* Whatever the cause, a commit would now publish a file with a part missing. */
	if (r < 0 && writer && writer->stage != FINISHED)
		eb_error_copy(&writer->failure, r, &err);
	return leave(writer, r, &err);
}

int eb_blob_writer_commit(struct eb_blob_writer *writer, uint64_t *generation)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_error err = { 0 };
	int r = enter(writer, true, COMMITTING, &err);

	if (r < 0)
		return leave(writer, r, &err);

	struct eb_store *store = writer->store->store;

	r = writer->to.parents_missing ? eb_writer_finish(EB_BACKGROUND, writer->writer, &err) : 0;
	if (r == 0)
		r = eb_path_save_make_parents(EB_BACKGROUND, store, &writer->to, &err);
	if (r == 0)
		r = eb_writer_commit(EB_BACKGROUND, writer->writer, &writer->to.save, &entry, NULL,
				     &err);
	writer->stage = r == EB_E_LOCKED ? COMMITTING : FINISHED;
	if (r < 0)
		return leave(writer, r, &err);
	if (generation)
		*generation = entry.generation.number;
	eb_writer_free(EB_TAKE(writer->writer));
	eb_store_upkeep(EB_BACKGROUND, store);
	return EB_BLOB_OK;
}

void eb_blob_writer_close(struct eb_blob_writer *writer)
{
	if (!writer || eb_lib_forked())
		return;
	eb_writer_free(writer->writer);
	eb_blob_store_close(writer->store);
	free((char *)writer->to.path);
	free((char *)writer->to.save.fence.author);
	free(writer);
}
