/* Appends a line to a file in etcd, and loses none when others do so at the same time.
 *
 *	cc append.c $(pkg-config --cflags --libs etcdblob) -o append
 *	./append http://127.0.0.1:2379 logs/deploys "version 7 is live"
 */
#include <etcdblob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int copy(struct eb_blob_reader *reader, struct eb_blob_writer *writer)
{
	char buffer[65536];
	size_t got = 0;
	int status = EB_BLOB_OK;

	do {
		status = eb_blob_reader_read(reader, buffer, sizeof(buffer), &got);
		if (status == EB_BLOB_OK)
			status = eb_blob_writer_write(writer, buffer, got);
	} while (status == EB_BLOB_OK && got > 0);
	return status;
}

/* Commits only on the generation that it read. Of the old bytes, next to none are sent again. */
static int append(struct eb_blob_store *store, const char *path, const char *line)
{
	struct eb_blob_reader *reader = NULL;
	struct eb_blob_writer *writer = NULL;
	int status = eb_blob_reader_open(store, path, EB_BLOB_CURRENT, &reader);

	if (status == EB_BLOB_OK)
		status = eb_blob_writer_open(store, path, eb_blob_reader_generation(reader),
					     &writer);
	else if (status == EB_BLOB_NOT_FOUND)
		status = eb_blob_writer_open(store, path, EB_BLOB_IF_ABSENT, &writer);
	if (status == EB_BLOB_OK && reader)
		status = copy(reader, writer);
	if (status == EB_BLOB_OK) {
		/* A write that fails makes the commit fail too. */
		eb_blob_writer_write(writer, line, strlen(line));
		eb_blob_writer_write(writer, "\n", 1);
		status = eb_blob_writer_commit(writer, NULL);
	}
	eb_blob_writer_close(writer);
	eb_blob_reader_close(reader);
	return status;
}

static int show_history(struct eb_blob_store *store, const char *path)
{
	struct eb_blob_list *history = NULL;
	int status = eb_blob_history(store, path, &history);

	for (size_t i = 0; status == EB_BLOB_OK && i < eb_blob_list_count(history); i++) {
		const struct eb_blob_info *info = eb_blob_list_item(history, i);

		printf("generation %" PRIu64 ": %" PRIu64 " bytes\n", eb_blob_info_generation(info),
		       eb_blob_info_size(info));
	}
	eb_blob_list_free(history);
	return status;
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		(void)fputs("usage: append ENDPOINTS PATH LINE\n", stderr);
		return 2;
	}

	struct eb_blob_options *options = eb_blob_options_new();
	struct eb_blob_store *store = NULL;
	int status = eb_blob_options_set(options, "endpoints", argv[1]);

	if (status == EB_BLOB_OK)
		status =
			eb_blob_store_open(options, EB_BLOB_CREATE | EB_BLOB_USER_SETTINGS, &store);
	eb_blob_options_free(options);
	if (status == EB_BLOB_OK) {
		do
			status = append(store, argv[2], argv[3]);
		while (status == EB_BLOB_CONFLICT || status == EB_BLOB_WRITE_AGAIN);
	}
	if (status == EB_BLOB_OK)
		status = show_history(store, argv[2]);
	if (status != EB_BLOB_OK)
		(void)fprintf(stderr, "append: %s\n", eb_blob_message());
	eb_blob_store_close(store);
	return status == EB_BLOB_OK ? 0 : 1;
}
