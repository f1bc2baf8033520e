/* reader.h - the bytes of one generation, every chunk checked. Safe from any thread.
 *
 * A reader keeps its generation whatever is saved, removed or collected meanwhile: it holds a
 * small file in memory and pins a larger one. If it may not pin (read-only rights, a full etcd),
 * it reads at the revision it opened, and fails with EB_E_COLLECTED once that is compacted too.
 */
#pragma once
#include <sys/types.h>
#include <sys/uio.h>

#include "store/store.h"

struct eb_reader;

/* Opens a name's generation by number; 0 is the current one. */
int eb_reader_open(struct eb_store *store, const struct eb_name *name, uint64_t number,
		   struct eb_reader **out, struct eb_error *err);

/* Opens a generation that the name retained at `revision`, without looking it up again.
 * EB_E_COLLECTED if it is found to have been collected since: look again. */
int eb_reader_open_generation(struct eb_store *store, const struct eb_name *name,
			      const struct eb_generation *generation, int64_t revision,
			      struct eb_reader **out, struct eb_error *err);

/* Readers are counted: close once for the open and once for each share. Closing never waits for
 * etcd, and accepts NULL. */
struct eb_reader *eb_reader_share(struct eb_reader *reader);
void eb_reader_close(struct eb_reader *reader);
EB_DEFINE_AUTO(struct eb_reader, eb_reader_close)

const struct eb_generation *eb_reader_generation(const struct eb_reader *reader);
uint64_t eb_reader_size(const struct eb_reader *reader);

/* Short only at the end of the file. Reading in order fetches ahead on the worker pool. */
ssize_t eb_reader_read(struct eb_reader *reader, void *out, size_t size, uint64_t offset,
		       struct eb_error *err);

/* The same with no copy: `deliver` is lent the bytes all at once. Returns 1 if it was, or 0 if they
 * lie in too many chunks for that. */
typedef void eb_gatherer(const struct iovec *parts, int count, void *context);
int eb_reader_gather(struct eb_reader *reader, size_t size, uint64_t offset, eb_gatherer *deliver,
		     void *context, struct eb_error *err);

/* Lends the whole file to `sink` in order, a chunk at a time, with no copy. A sink that returns
 * non-zero ends the stream with that value. */
typedef int eb_sink(struct eb_span bytes, void *context, struct eb_error *err);
int eb_reader_stream(struct eb_reader *reader, eb_sink *sink, void *context, struct eb_error *err);

struct eb_footprint {
	uint64_t chunks;      /* pieces that the file is cut into */
	uint64_t patched;     /* how many of those are patches */
	uint64_t stored_size; /* of the values it needs, each once, whoever else shares them */
};

int eb_reader_footprint(struct eb_reader *reader, struct eb_footprint *footprint,
			struct eb_error *err);
