/* reader.h - the bytes of one generation, every chunk checked. Safe from any thread.
 *
 * A reader keeps its generation whatever is saved, removed or collected meanwhile: it holds a
 * small file in memory and pins a larger one. If it may not pin (read-only rights, a full etcd),
 * it reads at the revision it opened, and fails with EB_E_COLLECTED once that is compacted too.
 */
#pragma once
#include <sys/types.h>
#include <sys/uio.h>

#include "store/read/manifest.h"

struct eb_reader;

/* Opens a name's generation by number; 0 is the current one. */
int eb_reader_open(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
		   uint64_t number, struct eb_reader **out, struct eb_error *err);

/* Opens a generation that the name retained at `revision`, without looking it up again.
 * EB_E_COLLECTED if it is found to have been collected since: look again. */
int eb_reader_open_generation(const struct eb_ctx *ctx, struct eb_io *io,
			      const struct eb_name *name, const struct eb_generation *generation,
			      int64_t revision, struct eb_reader **out, struct eb_error *err);

/* Readers are counted: close once for the open and once for each share. Closing never waits for
 * etcd, and accepts NULL. */
struct eb_reader *eb_reader_share(struct eb_reader *reader);
void eb_reader_close(struct eb_reader *reader);
EB_DEFINE_AUTO(struct eb_reader, eb_reader_close)

const struct eb_generation *eb_reader_generation(const struct eb_reader *reader);
uint64_t eb_reader_size(const struct eb_reader *reader);

/* Short only at the end of the file. Reading in order fetches ahead on the worker pool. */
ssize_t eb_reader_read(const struct eb_ctx *ctx, struct eb_reader *reader, void *out, size_t size,
		       uint64_t offset, struct eb_error *err);

/* The same with no copy: `deliver` is lent the bytes all at once. Returns 1 if it was, or 0 if they
 * lie in too many chunks for that. */
typedef void eb_gatherer(const struct iovec *parts, int count, void *context);
int eb_reader_gather(const struct eb_ctx *ctx, struct eb_reader *reader, size_t size,
		     uint64_t offset, eb_gatherer *deliver, void *context, struct eb_error *err);

/* Lends the whole file to `sink` in order, a chunk at a time, with no copy. A sink that returns
 * non-zero ends the stream with that value. */
typedef int eb_sink(struct eb_span bytes, void *context, struct eb_error *err);
int eb_reader_stream(const struct eb_ctx *ctx, struct eb_reader *reader, eb_sink *sink,
		     void *context, struct eb_error *err);

/* The rest is for a writer, whose base is a reader. */

/* A reader that has neither read nor pinned anything yet. */
struct eb_reader *eb_reader_new(struct eb_io *io, const struct eb_name *name,
				const struct eb_generation *generation, int64_t revision);

/* Makes a reader keep its generation, if it does not yet. For `late` see eb_pin_later(). */
int eb_reader_hold(const struct eb_ctx *ctx, struct eb_reader *reader, bool late,
		   struct eb_error *err);

/* Gives a new reader the layout, which is left empty, and the pin of the commit that made it. */
void eb_reader_adopt(struct eb_reader *reader, struct eb_layout *layout, uint64_t pin);
const struct eb_source *eb_reader_source(const struct eb_reader *reader);

/* Loaded once, and valid as long as the reader. */
int eb_reader_layout(const struct eb_ctx *ctx, struct eb_reader *reader,
		     const struct eb_layout **layout, struct eb_error *err);

/* Lends a stretch of the file to `sink`, fetching nothing beyond it. */
int eb_reader_lend(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset,
		   uint64_t size, eb_sink *sink, void *context, struct eb_error *err);
