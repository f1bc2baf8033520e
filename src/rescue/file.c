#include "rescue/file.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "store/format/protobuf.h"
#include "store/format/settings.h"

#define MAGIC "etcdblob-rescue\n"
#define VERSION 1
#define HEADER_MAX (64 * EB_KIB)

struct preamble {
	char magic[sizeof(MAGIC) - 1];
	uint32_t version;
	uint32_t length;
};

struct __attribute__((packed)) frame {
	uint64_t offset;
	uint32_t length;
	struct eb_id id;
	struct eb_id link;
};

/* What a frame's link is the id of. */
static struct frame linked_of(const struct eb_rescue_file *file, const struct frame *frame)
{
	return (struct frame){ .offset = frame->offset, .id = frame->id, .link = file->link };
}

static int write_bytes(const struct eb_rescue_file *file, const void *data, size_t size,
		       struct eb_error *err)
{
	int r = eb_write_all(file->fd, data, size);

	return r < 0 ? eb_error_set(err, r, "write to the rescue folder: %s", strerror(-r)) : 0;
}

int eb_rescue_write_header(struct eb_rescue_file *file, const Etcdblob__RescueHeader *header,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf message = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	struct preamble preamble = { .version = htole32(VERSION) };

	eb_message_pack(&header->base, &message);
	if (message.size > HEADER_MAX)
		return eb_error_set(err, -ENAMETOOLONG, "the draft's path is too long");
	memcpy(preamble.magic, MAGIC, sizeof(preamble.magic));
	preamble.length = htole32((uint32_t)message.size);
	eb_buf_append(&bytes, &preamble, sizeof(preamble));
	eb_buf_append(&bytes, message.data, message.size);
	file->link = eb_id_of(NULL, EB_CHUNK_MANIFEST, eb_buf_span(&bytes));
	eb_buf_append(&bytes, &file->link, sizeof(file->link));
	return write_bytes(file, bytes.data, bytes.size, err);
}

int eb_rescue_write_block(struct eb_rescue_file *file, uint64_t offset, struct eb_span bytes,
			  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf stored = { 0 };
	struct frame frame = { .offset = htole64(offset) };

	if (bytes.size > 0) {
		struct eb_coding coding = { .codec = EB_CODEC_ZSTD, .cipher = file->cipher };
		struct eb_id id = eb_id_of(file->cipher, EB_CHUNK_DATA, bytes);

		eb_chunk_encode(&coding, EB_CHUNK_DATA, &id, bytes, &stored);
		frame.id = id;
		frame.length = htole32((uint32_t)stored.size);
	}

	struct frame linked = linked_of(file, &frame);

	file->link = frame.link =
		eb_id_of(file->cipher, EB_CHUNK_MANIFEST, eb_span_of(&linked, sizeof(linked)));

	int r = write_bytes(file, &frame, sizeof(frame), err);

	return r < 0 ? r : write_bytes(file, stored.data, stored.size, err);
}

static int damaged(struct eb_error *err, const char *what)
{
	return eb_error_set(err, EB_E_CORRUPT, "the rescue file is damaged: %s", what);
}

static int read_bytes(const struct eb_rescue_file *file, void *out, size_t size,
		      struct eb_error *err)
{
	ssize_t got = eb_read_all(file->fd, out, size);

	if (got < 0)
		return eb_error_set(err, (int)got, "read the rescue file: %s", strerror((int)-got));
	return (size_t)got < size ? damaged(err, "it ends early") : 0;
}

static int read_more(const struct eb_rescue_file *file, size_t size, struct eb_buf *buf,
		     struct eb_error *err)
{
	int r = read_bytes(file, eb_buf_reserve(buf, size), size, err);

	if (r == 0)
		buf->size += size;
	return r;
}

static int check_preamble(const struct preamble *preamble, struct eb_error *err)
{
	if (memcmp(preamble->magic, MAGIC, sizeof(preamble->magic)) != 0)
		return damaged(err, "it does not start as one");
	if (le32toh(preamble->version) > VERSION)
		return eb_error_set(err, EB_E_TOO_NEW,
				    "the rescue file has format %u; read it with a newer etcdblob",
				    le32toh(preamble->version));
	return le32toh(preamble->length) > HEADER_MAX ? damaged(err, "its header is too long") : 0;
}

int eb_rescue_read_header(struct eb_rescue_file *file, Etcdblob__RescueHeader **header,
			  struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	struct preamble preamble;
	int r = read_bytes(file, &preamble, sizeof(preamble), err);

	if (r == 0)
		r = check_preamble(&preamble, err);
	if (r < 0)
		return r;
	eb_buf_append(&bytes, &preamble, sizeof(preamble));
	r = read_more(file, le32toh(preamble.length), &bytes, err);
	if (r == 0)
		r = read_bytes(file, &file->link, sizeof(file->link), err);
	if (r < 0)
		return r;

	struct eb_id id = eb_id_of(NULL, EB_CHUNK_MANIFEST, eb_buf_span(&bytes));

	if (!eb_id_equal(&id, &file->link))
		return damaged(err, "its header does not match its checksum");

	EB_AUTO_MESSAGE Etcdblob__RescueHeader *parsed = eb_message_unpack(
		&etcdblob__rescue_header__descriptor,
		eb_span_of(bytes.data + sizeof(preamble), bytes.size - sizeof(preamble)),
		HEADER_MAX);

	if (!parsed || parsed->size > EB_FILE_MAX || parsed->kept > parsed->size ||
	    parsed->store_id.len != EB_STORE_ID_SIZE)
		return damaged(err, "its header is not valid");
	file->size = parsed->size;
	file->position = 0;
	*header = EB_TAKE(parsed);
	return 0;
}

int eb_rescue_read_block(struct eb_rescue_file *file, uint64_t *offset, struct eb_buf *bytes,
			 struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf stored = { 0 };
	struct eb_coding coding = { .codec = EB_CODEC_ZSTD, .cipher = file->cipher };
	struct frame frame;
	int r = read_bytes(file, &frame, sizeof(frame), err);

	if (r < 0)
		return r;

	struct frame linked = linked_of(file, &frame);
	size_t length = le32toh(frame.length);

	*offset = le64toh(frame.offset);
	bytes->size = 0;
	if (!eb_id_matches(file->cipher, EB_CHUNK_MANIFEST, eb_span_of(&linked, sizeof(linked)),
			   &frame.link) ||
	    length > EB_CHUNK_STORED_MAX || *offset < file->position || *offset > file->size)
		return damaged(err, "a block is out of place");
	file->link = frame.link;
	if (length == 0)
		return *offset == file->size ? 0 : damaged(err, "it ends early");

	r = read_more(file, length, &stored, err);
	if (r < 0)
		return r;
	if (eb_chunk_decode(&coding, EB_CHUNK_DATA, &frame.id, eb_buf_span(&stored), bytes, NULL) <
	    0)
		return damaged(err, "a block does not match its checksum");
	if (bytes->size == 0 || bytes->size > file->size - *offset)
		return damaged(err, "a block is out of place");
	file->position = *offset + bytes->size;
	return 0;
}
