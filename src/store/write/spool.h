/* spool.h - local room for a draft's bytes, addressed like a sparse file.
 *
 * The start is kept in memory, within a budget that the store's drafts share. The rest spills to a
 * nameless file in a private folder. For an encrypted namespace that file is sealed block by block,
 * under a key that exists only in memory.
 */
#pragma once
#include "store/internal.h"

struct eb_scratch {
	struct eb_store *store;
	struct eb_buf memory;
	size_t memory_limit; /* offsets from here on lie in the file */
	int fd;
	struct eb_cipher *cipher;
};

void eb_scratch_init(struct eb_scratch *scratch, struct eb_store *store);

/* Forgets every byte, and leaves it fit for use. */
void eb_scratch_clear(struct eb_scratch *scratch);

/* The same, without waiting for the kernel to free the file's pages. */
void eb_scratch_clear_soon(struct eb_scratch *scratch);

int eb_scratch_write(struct eb_scratch *scratch, struct eb_span bytes, uint64_t offset,
		     struct eb_error *err);

/* Only bytes that were written may be read. */
int eb_scratch_read(struct eb_scratch *scratch, void *out, size_t size, uint64_t offset,
		    struct eb_error *err);
