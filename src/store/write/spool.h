/* spool.h - local storage for a draft's bytes, addressed like a sparse file.
 *
 * The start is kept in memory, within a budget that the store's drafts share. The rest spills to a
 * nameless file in a private folder. For an encrypted namespace that file is sealed block by block,
 * under a key that exists only in memory.
 */
#pragma once
#include "store/read/io.h"

struct eb_spool {
	struct eb_io *io;
	struct eb_buf memory;
	size_t memory_limit; /* offsets from here on lie in the file */
	int fd;
	struct eb_cipher *cipher;
};

void eb_spool_init(struct eb_spool *spool, struct eb_io *io);

/* Forgets every byte, and leaves it fit for use. */
void eb_spool_clear(struct eb_spool *spool);

/* The same, without waiting for the kernel to free the file's pages. */
void eb_spool_clear_soon(struct eb_spool *spool);

int eb_spool_write(struct eb_spool *spool, struct eb_span bytes, uint64_t offset,
		   struct eb_error *err);

/* Only bytes that were written may be read. */
int eb_spool_read(struct eb_spool *spool, void *out, size_t size, uint64_t offset,
		  struct eb_error *err);
