#include "backup/archive.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "proto/backup.pb-c.h"
#include "store/format/protobuf.h"

#define MAGIC "etcdblob backup\n"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define SUM_SIZE SHA256_DIGEST_LENGTH
#define HEAD_SIZE (1 + sizeof(uint32_t))
#define PAYLOAD_MAX (2 * EB_MIB)
#define WRITE_BYTES (256 * EB_KIB)

enum frame_type {
	FRAME_HEADER = 'H',
	FRAME_RECORD = 'R',
	FRAME_CHUNK = 'C',
	FRAME_END = 'E',
};

void eb_archive_header_clear(struct eb_archive_header *header)
{
	eb_buf_clear(&header->settings);
	eb_buf_clear(&header->left_out);
	free(header->s3_config);
	*header = (struct eb_archive_header){ 0 };
}

void eb_archive_clear(struct eb_archive *archive)
{
	eb_buf_clear(&archive->frame);
	eb_buf_clear(&archive->pending);
}

static void start_chain(struct eb_archive *archive)
{
	memset(eb_buf_reset(&archive->frame, SUM_SIZE), 0, SUM_SIZE);
}

/* Sums the frame in hand, and leaves the sum where the next frame's will cover it. */
static const uint8_t *advance_chain(struct eb_archive *archive)
{
	uint8_t sum[SUM_SIZE];

	eb_must(SHA256(archive->frame.data, archive->frame.size, sum));
	return memcpy(archive->frame.data, sum, SUM_SIZE);
}

static int flush(struct eb_archive *archive, struct eb_error *err)
{
	struct eb_span bytes = eb_buf_span(&archive->pending);

	archive->pending.size = 0;
	archive->size += bytes.size;
	return bytes.size ? archive->sink(bytes, archive->context, err) : 0;
}

static int write_frame(struct eb_archive *archive, enum frame_type type, struct eb_span first,
		       struct eb_span second, struct eb_error *err)
{
	struct eb_buf *frame = &archive->frame;
	uint32_t length = htobe32((uint32_t)(first.size + second.size));

	frame->size = SUM_SIZE;
	eb_buf_append(frame, &(uint8_t){ (uint8_t)type }, 1);
	eb_buf_append(frame, &length, sizeof(length));
	eb_buf_append(frame, first.data, first.size);
	eb_buf_append(frame, second.data, second.size);
	eb_buf_append(&archive->pending, frame->data + SUM_SIZE, frame->size - SUM_SIZE);
	eb_buf_append(&archive->pending, advance_chain(archive), SUM_SIZE);
	return archive->pending.size < WRITE_BYTES ? 0 : flush(archive, err);
}

int eb_archive_write_header(struct eb_archive *archive, const struct eb_archive_header *header,
			    struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf lineage = { 0 };
	Etcdblob__BackupHeader message = ETCDBLOB__BACKUP_HEADER__INIT;

	message.version = EB_ARCHIVE_VERSION;
	message.namespace_name = (char *)header->id.namespace_name;
	message.time = header->id.time_ns;
	message.store = header->id.store;
	message.revision = header->position.revision;
	message.elapsed = header->elapsed;
	message.era = header->position.era;
	message.retention = header->retention;
	eb_lineage_encode(&header->lineage, &lineage);
	message.lineage = eb_field_of(lineage.data, lineage.size);
	message.settings = eb_field_of(header->settings.data, header->settings.size);
	message.s3_config = eb_field_of_text(header->s3_config ? header->s3_config : "");
	message.left_out = eb_field_of(header->left_out.data, header->left_out.size);
	eb_message_pack(&message.base, &bytes);

	start_chain(archive);
	eb_buf_append(&archive->pending, MAGIC, MAGIC_SIZE);
	return write_frame(archive, FRAME_HEADER, eb_buf_span(&bytes), eb_span_text(""), err);
}

static int write_record(const char *key, struct eb_span value, void *archive, struct eb_error *err)
{
	return write_frame(archive, FRAME_RECORD, eb_span_of(key, strlen(key) + 1), value, err);
}

static int write_chunk(const struct eb_id *id, struct eb_span stored, void *archive,
		       struct eb_error *err)
{
	return write_frame(archive, FRAME_CHUNK, eb_id_span(id), stored, err);
}

struct eb_dump_sink eb_archive_sink(struct eb_archive *archive)
{
	return (struct eb_dump_sink){ write_record, write_chunk, archive };
}

int eb_archive_write_end(struct eb_archive *archive, struct eb_error *err)
{
	int r = write_frame(archive, FRAME_END, eb_span_text(""), eb_span_text(""), err);

	return r < 0 ? r : flush(archive, err);
}

struct frame {
	uint64_t offset;
	uint8_t type;
	struct eb_span payload; /* valid until the next is read */
};

static int refuse(const struct frame *frame, const char *fault, struct eb_error *err)
{
	return eb_error_set(err, EB_E_CORRUPT, "the frame at byte %" PRIu64 " %s", frame->offset,
			    fault);
}

static int read_exactly(struct eb_archive *archive, void *out, size_t size, struct eb_error *err)
{
	ssize_t got = size ? archive->source(out, size, archive->context, err) : 0;

	if (got < 0)
		return (int)got;
	archive->size += (size_t)got;
	if ((size_t)got < size)
		return eb_error_set(err, EB_E_CORRUPT, "it is cut off after %" PRIu64 " bytes",
				    archive->size);
	return 0;
}

static int read_frame(struct eb_archive *archive, struct frame *frame, struct eb_error *err)
{
	struct eb_buf *bytes = &archive->frame;
	uint8_t head[HEAD_SIZE];
	uint8_t sum[SUM_SIZE];
	uint32_t length = 0;

	*frame = (struct frame){ .offset = archive->size };

	int r = read_exactly(archive, head, sizeof(head), err);

	if (r < 0)
		return r;
	memcpy(&length, head + 1, sizeof(length));
	length = be32toh(length);
	if (length > PAYLOAD_MAX)
		return refuse(frame, "has an impossible length", err);

	bytes->size = SUM_SIZE;
	eb_buf_append(bytes, head, sizeof(head));
	r = read_exactly(archive, eb_buf_reserve(bytes, length), length, err);
	if (r == 0)
		r = read_exactly(archive, sum, sizeof(sum), err);
	if (r < 0)
		return r;
	bytes->size += length;
	if (memcmp(advance_chain(archive), sum, SUM_SIZE) != 0)
		return refuse(frame, "fails its checksum", err);
	frame->type = head[0];
	frame->payload = eb_span_of(bytes->data + SUM_SIZE + HEAD_SIZE, length);
	return 0;
}

static int decode_header(const struct frame *frame, struct eb_archive_header *header,
			 struct eb_error *err)
{
	/* The version is read alone, since a later one may give the other fields new types. */
	EB_AUTO_MESSAGE Etcdblob__Format *version =
		eb_message_unpack(&etcdblob__format__descriptor, frame->payload, PAYLOAD_MAX);

	if (frame->type != FRAME_HEADER || !version || version->format == 0)
		return refuse(frame, "is not a header", err);
	if (version->format > EB_ARCHIVE_VERSION)
		return eb_error_set(err, EB_E_TOO_NEW,
				    "it is an archive of version %u, newer than this etcdblob's "
				    "version %d; upgrade etcdblob",
				    version->format, EB_ARCHIVE_VERSION);

	EB_AUTO_MESSAGE Etcdblob__BackupHeader *message = eb_message_unpack(
		&etcdblob__backup_header__descriptor, frame->payload, PAYLOAD_MAX);

	if (!message || eb_namespace_check_name(message->namespace_name, NULL) < 0 ||
	    (message->left_out.len && message->left_out.data[message->left_out.len - 1]) ||
	    !eb_field_to_string(message->s3_config, EB_PATH_MAX, &header->s3_config))
		return refuse(frame, "is not a header", err);
	memcpy(header->id.namespace_name, message->namespace_name,
	       strlen(message->namespace_name) + 1);
	header->id.time_ns = message->time;
	header->id.store = message->store;
	header->position = (struct eb_backup_position){ message->era, message->revision };
	header->elapsed = message->elapsed;
	header->retention = message->retention;
	eb_lineage_decode(eb_span_of(message->lineage.data, message->lineage.len),
			  &header->lineage);
	eb_buf_append(&header->left_out, message->left_out.data, message->left_out.len);
	eb_buf_append(&header->settings, message->settings.data, message->settings.len);
	return 0;
}

int eb_archive_read_header(struct eb_archive *archive, struct eb_archive_header *header,
			   struct eb_error *err)
{
	char magic[MAGIC_SIZE];
	struct frame frame;
	int r = read_exactly(archive, magic, sizeof(magic), err);

	*header = (struct eb_archive_header){ 0 };
	if (r < 0)
		return r;
	if (memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
		return eb_error_set(err, EB_E_CORRUPT,
				    "it does not begin as an etcdblob backup does");
	start_chain(archive);
	r = read_frame(archive, &frame, err);
	return r < 0 ? r : decode_header(&frame, header, err);
}

static struct eb_span after(struct eb_span bytes, size_t count)
{
	return eb_span_of(bytes.data + count, bytes.size - count);
}

static int pass_on(const struct frame *frame, const struct eb_dump_sink *sink, struct eb_error *err)
{
	struct eb_span payload = frame->payload;
	const char *key = (const char *)payload.data;
	struct eb_id id;

	if (frame->type == FRAME_RECORD && memchr(key, '\0', payload.size))
		return sink->record(key, after(payload, strlen(key) + 1), sink->context, err);
	if (frame->type != FRAME_CHUNK || payload.size < EB_ID_SIZE)
		return refuse(frame, "is neither a record nor a chunk", err);
	memcpy(id.bytes, payload.data, EB_ID_SIZE);
	return sink->chunk(&id, after(payload, EB_ID_SIZE), sink->context, err);
}

int eb_archive_read_body(struct eb_archive *archive, const struct eb_dump_sink *sink,
			 struct eb_error *err)
{
	struct frame frame;
	int r = read_frame(archive, &frame, err);

	while (r == 0 && !(frame.type == FRAME_END && frame.payload.size == 0)) {
		r = pass_on(&frame, sink, err);
		if (r == 0)
			r = read_frame(archive, &frame, err);
	}
	if (r != 0)
		return r;

	ssize_t more = archive->source(&(uint8_t){ 0 }, 1, archive->context, err);

	return more > 0 ? refuse(&frame, "is the last, yet more bytes follow", err) : (int)more;
}
