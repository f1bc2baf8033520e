#include "store/write/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "chunk/cipher.h"

#define MEMORY_PER_DRAFT EB_MIB
#define MEMORY_PER_STORE (16 * EB_MIB)
#define BLOCK (64 * EB_KIB)
#define SEALED_BLOCK (BLOCK + EB_SEAL_OVERHEAD)
#define SEALED_AT_ONCE (4 * BLOCK)

void eb_spool_init(struct eb_spool *spool, struct eb_io *io)
{
	*spool = (struct eb_spool){ .io = io, .memory_limit = MEMORY_PER_DRAFT, .fd = -1 };
}

void eb_spool_clear(struct eb_spool *spool)
{
	atomic_fetch_sub(&spool->io->draft_memory, spool->memory.size);
	eb_buf_clear(&spool->memory);
	eb_cipher_free(spool->cipher);
	if (spool->fd >= 0)
		close(spool->fd);
	eb_spool_init(spool, spool->io);
}

static void close_file(void *argument)
{
	EB_AUTO_FREE int *fd = argument;

	close(*fd);
}

void eb_spool_clear_soon(struct eb_spool *spool)
{
	if (spool->fd >= 0)
		eb_pool_submit(spool->io->pool, close_file,
			       eb_memdup(&spool->fd, sizeof(spool->fd)));
	spool->fd = -1;
	eb_spool_clear(spool);
}

static int spill_error(int r, struct eb_error *err)
{
	if (r == -ENOSPC || r == -EDQUOT)
		return eb_error_set(err, -ENOSPC,
				    "the local disk that holds unsaved changes is full; free some "
				    "space under $XDG_STATE_HOME/etcdblob");
	return eb_error_set(err, -EIO, "the local file that holds unsaved changes failed: %s",
			    strerror(-r));
}

static int open_file(struct eb_spool *spool, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;
	int r = spool->fd < 0 ? eb_state_folder("drafts", &folder, err) : 0;

	if (r < 0 || spool->fd >= 0)
		return r;
	spool->fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	if (spool->fd < 0) { /* not every file system has nameless files */
		EB_AUTO_FREE char *path = eb_format("%s/draft-XXXXXX", folder);

		spool->fd = mkostemp(path, O_CLOEXEC);
		if (spool->fd < 0)
			return spill_error(-errno, err);
		unlink(path);
	}
	if (spool->io->ns->keys.coding.cipher)
		spool->cipher = eb_cipher_generate();
	return 0;
}

/* A block that was never written reads as zeros. */
static int read_block(const struct eb_spool *spool, uint64_t number, struct eb_buf *sealed,
		      struct eb_buf *plain)
{
	sealed->size = 0;

	uint8_t *bytes = eb_buf_reserve(sealed, SEALED_BLOCK);
	ssize_t size = eb_pread_all(spool->fd, bytes, SEALED_BLOCK, number * SEALED_BLOCK);

	if (size < 0)
		return (int)size;
	if (size == 0 || bytes[0] == 0) {
		plain->size = 0;
		memset(eb_buf_reserve(plain, BLOCK), 0, BLOCK);
		plain->size = BLOCK;
		return 0;
	}
	return eb_unseal(spool->cipher, eb_span_of(&number, sizeof(number)),
			 eb_span_of(bytes, (size_t)size), plain, NULL);
}

/* Seals the blocks that the bytes touch, and writes them in one call. */
static int write_blocks(const struct eb_spool *spool, struct eb_span bytes, uint64_t offset)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf blocks = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf sealed = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };

	eb_buf_reserve(&blocks, (bytes.size / BLOCK + 2) * SEALED_BLOCK);
	for (size_t done = 0, size = 0; done < bytes.size; done += size) {
		uint64_t number = (offset + done) / BLOCK;
		size_t within = (offset + done) % BLOCK;

		size = EB_MIN(bytes.size - done, BLOCK - within);

		struct eb_span block = eb_span_of(bytes.data + done, size);

		if (size < BLOCK) {
			int r = read_block(spool, number, &sealed, &plain);

			if (r < 0)
				return r;
			memcpy(plain.data + within, block.data, size);
			block = eb_buf_span(&plain);
		}
		eb_seal_after(spool->cipher, eb_span_of(&number, sizeof(number)), block, &blocks);
	}
	return eb_pwrite_all(spool->fd, blocks.data, blocks.size, offset / BLOCK * SEALED_BLOCK);
}

static int write_sealed(const struct eb_spool *spool, struct eb_span bytes, uint64_t offset)
{
	int r = 0;

	for (size_t done = 0; r == 0 && done < bytes.size; done += SEALED_AT_ONCE)
		r = write_blocks(
			spool,
			eb_span_of(bytes.data + done, EB_MIN(bytes.size - done, SEALED_AT_ONCE)),
			offset + done);
	return r;
}

static int read_sealed(const struct eb_spool *spool, uint8_t *out, size_t size, uint64_t offset)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf sealed = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };

	for (size_t done = 0, part = 0; done < size; done += part) {
		size_t within = (offset + done) % BLOCK;
		int r = read_block(spool, (offset + done) / BLOCK, &sealed, &plain);

		if (r < 0)
			return r;
		part = EB_MIN(size - done, BLOCK - within);
		memcpy(out + done, plain.data + within, part);
	}
	return 0;
}

/* Makes memory reach up to `end`, or moves the limit down to where it stops. */
static void grow_memory(struct eb_spool *spool, size_t end)
{
	size_t extra = end - EB_MIN(end, spool->memory.size);

	if (extra == 0)
		return;
	if (atomic_load(&spool->io->draft_memory) + extra > MEMORY_PER_STORE) {
		spool->memory_limit = spool->memory.size;
		return;
	}
	atomic_fetch_add(&spool->io->draft_memory, extra);
	eb_buf_reserve(&spool->memory, extra);
	spool->memory.size = end;
}

static size_t part_in_memory(const struct eb_spool *spool, size_t size, uint64_t offset)
{
	return offset < spool->memory_limit ? EB_MIN(size, spool->memory_limit - offset) : 0;
}

int eb_spool_write(struct eb_spool *spool, struct eb_span bytes, uint64_t offset,
		   struct eb_error *err)
{
	if (offset < spool->memory_limit)
		grow_memory(spool, offset + part_in_memory(spool, bytes.size, offset));

	size_t near = part_in_memory(spool, bytes.size, offset);
	struct eb_span far = eb_span_of(bytes.data + near, bytes.size - near);
	int r = far.size > 0 ? open_file(spool, err) : 0;

	if (r < 0)
		return r;
	if (far.size > 0)
		r = spool->cipher ? write_sealed(spool, far, offset + near)
				  : eb_pwrite_all(spool->fd, far.data, far.size, offset + near);
	if (r < 0)
		return spill_error(r, err);
	if (near > 0)
		memcpy(spool->memory.data + offset, bytes.data, near);
	return 0;
}

int eb_spool_read(struct eb_spool *spool, void *out, size_t size, uint64_t offset,
		  struct eb_error *err)
{
	size_t near = part_in_memory(spool, size, offset);
	uint8_t *far = (uint8_t *)out + near;
	ssize_t r = 0;

	if (near > 0)
		memcpy(out, spool->memory.data + offset, near);
	if (near < size && spool->cipher) {
		r = read_sealed(spool, far, size - near, offset + near);
	} else if (near < size) {
		r = eb_pread_all(spool->fd, far, size - near, offset + near);
		if (r >= 0 && (size_t)r < size - near)
			r = -EIO;
	}
	return r < 0 ? spill_error((int)r, err) : 0;
}
