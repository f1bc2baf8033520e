/* Rescue files. Checksums would stop nearly every mutation at the door, so the input is tried
 * three ways: as a file, as a header that is given its checksum, and as blocks that are linked. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "rescue/file.h"
#include "store/format/protobuf.h"
#include "store/format/settings.h"

#define CONTENT_SIZE 1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_back(int fd)
{
	EB_AUTO_MESSAGE Etcdblob__RescueHeader *header = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf block = { 0 };
	struct eb_rescue_file file = { .fd = fd };
	uint64_t offset = 0;

	lseek(fd, 0, SEEK_SET);
	if (eb_rescue_read_header(&file, &header, NULL) < 0)
		return;
	for (uint64_t end = 0;
	     eb_rescue_read_block(&file, &offset, &block, NULL) == 0 && block.size > 0;) {
		assert(offset >= end && offset + block.size <= header->size);
		end = offset + block.size;
	}
}

static void as_file(int fd, struct eb_span input)
{
	eb_write_all(fd, input.data, input.size);
}

static void as_header(int fd, struct eb_span input)
{
	EB_AUTO_MESSAGE Etcdblob__RescueHeader *header =
		eb_message_unpack(&etcdblob__rescue_header__descriptor, input, SIZE_MAX);

	if (header)
		eb_rescue_write_header(&(struct eb_rescue_file){ .fd = fd }, header, NULL);
}

/* Each pair of bytes is a block's offset and length; what follows a pair of zeros goes in raw. */
static void as_blocks(int fd, struct eb_span input)
{
	static uint8_t zeros[256];
	Etcdblob__RescueHeader header = ETCDBLOB__RESCUE_HEADER__INIT;
	struct eb_rescue_file file = { .fd = fd };
	size_t at = 0;

	header.size = CONTENT_SIZE;
	header.store_id = (ProtobufCBinaryData){ EB_STORE_ID_SIZE, zeros };
	eb_rescue_write_header(&file, &header, NULL);
	for (; at + 1 < EB_MIN(input.size, 32) && (input.data[at] || input.data[at + 1]); at += 2)
		eb_rescue_write_block(&file, (uint64_t)input.data[at] * 4,
				      eb_span_of(zeros, input.data[at + 1]), NULL);
	if (at < input.size)
		eb_write_all(fd, input.data + at, input.size - at);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const ways[])(int, struct eb_span) = { as_file, as_header, as_blocks };

	for (size_t i = 0; i < EB_COUNT(ways); i++) {
		EB_AUTO_CLOSE int fd = memfd_create("rescue", MFD_CLOEXEC);

		ways[i](fd, eb_span_of(data, size));
		read_back(fd);
	}
	return 0;
}
