/* The input's checksums are put right first, or no change would get past them. */
#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

#include "backup/extract.h"
#include "backup/restore.h"

#define MAGIC_SIZE 16
#define HEAD_SIZE 5
#define SUM_SIZE SHA256_DIGEST_LENGTH

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void mend_checksums(uint8_t *bytes, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf summed = { 0 };
	const uint8_t *last = (const uint8_t[SUM_SIZE]){ 0 };
	uint32_t length = 0;

	for (size_t at = MAGIC_SIZE; at + HEAD_SIZE <= size;) {
		memcpy(&length, bytes + at + 1, sizeof(length));

		size_t frame = HEAD_SIZE + (size_t)be32toh(length);

		if (frame + SUM_SIZE > size - at)
			return;
		summed.size = 0;
		eb_buf_append(&summed, last, SUM_SIZE);
		eb_buf_append(&summed, bytes + at, frame);
		last = SHA256(summed.data, summed.size, bytes + at + frame);
		at += frame + SUM_SIZE;
	}
}

static ssize_t take(void *out, size_t size, void *context, struct eb_error *err)
{
	struct eb_span *rest = context;

	(void)err;
	size = EB_MIN(size, rest->size);
	memcpy(out, rest->data, size);
	*rest = eb_span_of(rest->data + size, rest->size - size);
	return (ssize_t)size;
}

struct memory {
	struct eb_backend backend;
	struct eb_span whole;
	struct eb_span rest;
};

static int open_memory(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	(void)name;
	(void)err;
	((struct memory *)backend)->rest = ((struct memory *)backend)->whole;
	return 0;
}

static ssize_t read_memory(struct eb_backend *backend, void *out, size_t size, struct eb_error *err)
{
	return take(out, size, &((struct memory *)backend)->rest, err);
}

static int drop(struct eb_span bytes, void *context, struct eb_error *err)
{
	(void)bytes;
	(void)context;
	(void)err;
	return 0;
}

static void extract(struct eb_span archive, const char *path, uint64_t generation)
{
	static const struct eb_backend_kind kind = { .open = open_memory, .read = read_memory };
	struct memory memory = { .backend = { &kind, (char[]){ "memory" }, .one_file = true },
				 .whole = archive };
	EB_CLEANUP(eb_backup_load_clear)
	struct eb_backup_load load = { .ctx = EB_BACKGROUND, .backend = &memory.backend };

	(void)eb_backup_extract(
		&load, &(struct eb_extraction){ path, { .number = generation }, .sink = drop },
		&(struct eb_error){ 0 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_AUTO_FREE uint8_t *bytes = eb_memdup(data, size);
	struct eb_span rest = eb_span_of(bytes, size);
	EB_CLEANUP(eb_archive_clear)
	struct eb_archive archive = { .source = take, .context = &rest };
	EB_CLEANUP(eb_archive_header_clear) struct eb_archive_header header = { 0 };
	EB_AUTO(eb_restore_free) struct eb_restore *restore = NULL;
	struct eb_dump_totals totals;

	mend_checksums(bytes, size);
	extract(rest, "dir/file", 0);
	extract(rest, "dir/file", 1);
	if (eb_archive_read_header(&archive, &header, NULL) < 0 ||
	    eb_restore_begin(EB_BACKGROUND, NULL, &(struct eb_store_config){ 0 },
			     header.id.namespace_name, eb_buf_span(&header.settings), &restore,
			     NULL) < 0)
		return 0;

	struct eb_dump_sink sink = eb_restore_sink(restore);

	if (eb_archive_read_body(&archive, &sink, NULL) == 0 &&
	    eb_restore_finish(restore, &totals, NULL) == 0 && rest.size > 0)
		abort();
	return 0;
}
