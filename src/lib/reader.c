/* reader.c - a generation, read in order or at offsets. */

#include "lib/internal.h"

struct eb_blob_reader {
	struct eb_blob_store *store;
	struct eb_reader *reader;
	char *path;
	uint64_t position;
};

struct eb_blob_reader *eb_lib_reader_new(struct eb_blob_store *store, struct eb_reader *opened,
					 const char *path)
{
	struct eb_blob_reader *reader = EB_NEW(struct eb_blob_reader);

	*reader = (struct eb_blob_reader){ eb_lib_share(store), opened, eb_strdup(path), 0 };
	return reader;
}

int eb_blob_reader_open(struct eb_blob_store *store, const char *path, uint64_t generation,
			struct eb_blob_reader **reader)
{
	struct eb_reader *opened = NULL;
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, reader != NULL, &err);

	if (reader)
		*reader = NULL;
	if (r == 0)
		r = eb_path_open(EB_BACKGROUND, store->store, path, generation, &opened, &err);
	if (r < 0)
		return eb_lib_leave(r, path, &err);
	*reader = eb_lib_reader_new(store, opened, path);
	return EB_BLOB_OK;
}

uint64_t eb_blob_reader_generation(const struct eb_blob_reader *reader)
{
	return eb_reader_generation(reader->reader)->number;
}

uint64_t eb_blob_reader_size(const struct eb_blob_reader *reader)
{
	return eb_reader_size(reader->reader);
}

int eb_blob_reader_read_at(struct eb_blob_reader *reader, uint64_t offset, void *buffer,
			   size_t size, size_t *got)
{
	struct eb_error err = { 0 };
	int r = eb_lib_enter(reader && got && (buffer || size == 0), &err);

	if (got)
		*got = 0;
	if (r < 0 || size == 0)
		return eb_lib_leave(r, NULL, &err);

	ssize_t count = eb_reader_read(EB_BACKGROUND, reader->reader, buffer, size, offset, &err);

	if (count < 0)
		return eb_lib_leave((int)count, reader->path, &err);
	*got = (size_t)count;
	return EB_BLOB_OK;
}

int eb_blob_reader_read(struct eb_blob_reader *reader, void *buffer, size_t size, size_t *got)
{
	struct eb_error err = { 0 };

	if (got)
		*got = 0;
	if (eb_lib_check_given(reader && got, &err) < 0)
		return eb_lib_leave(-EINVAL, NULL, &err);

	int status = eb_blob_reader_read_at(reader, reader->position, buffer, size, got);

	reader->position += *got;
	return status;
}

void eb_blob_reader_close(struct eb_blob_reader *reader)
{
	if (!reader || eb_lib_forked())
		return;
	eb_reader_close(reader->reader);
	eb_blob_store_close(reader->store);
	free(reader->path);
	free(reader);
}
