/* writer.h - stream a file's next generation into etcd. Use one from one thread at a time.
 *
 * Bytes are cut as they arrive, then hashed, compressed and sent on the worker pool, in bounded
 * memory. What the base generation already has is not sent; what it nearly has is sent as a patch.
 * Nothing is visible before the commit, and a writer that is dropped leaves only garbage for the
 * collector. After a failed write, every later call fails the same way.
 */
#pragma once
#include "store/read/reader.h"
#include "store/tree/publish.h"

struct eb_writer;
struct eb_upload;

/* Does not wait for etcd. With no `base`, the writer looks for one: the name's newest generation,
 * or a similar file beside it. */
struct eb_writer *eb_writer_new(struct eb_io *io, const struct eb_name *name,
				struct eb_reader *base);

/* For one file of many in an upload. It looks for no base, and is finished but never committed. */
struct eb_writer *eb_writer_new_within(struct eb_io *io, struct eb_upload *upload,
				       struct eb_reader *base);

/* May report the failure of an earlier write's upload. -EFBIG past EB_FILE_MAX. */
int eb_writer_write(const struct eb_ctx *ctx, struct eb_writer *writer, const void *data,
		    size_t size, struct eb_error *err);

/* Takes about as long for any size. */
int eb_writer_write_zeros(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t size,
			  struct eb_error *err);

/* Writes what a reader lends. Its context is a struct eb_writer_feed. */
eb_sink eb_writer_sink;
struct eb_writer_feed {
	const struct eb_ctx *ctx;
	struct eb_writer *writer;
};

/* Writes all that a descriptor gives, reading straight into the writer's buffers. `progress`,
 * which may be NULL, is told the total so far. */
typedef void eb_progress(uint64_t bytes, void *context);
int eb_writer_write_from(const struct eb_ctx *ctx, struct eb_writer *writer, int fd,
			 eb_progress *progress, void *context, struct eb_error *err);

/* Writes a stretch of the base that the writer was given. Where whole chunks line up they are
 * neither read nor hashed. */
int eb_writer_write_base(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t offset,
			 uint64_t size, struct eb_error *err);

/* Makes a new writer one that stores nothing, for eb_writer_measure(). Never commit it. */
void eb_writer_make_dry(struct eb_writer *writer);

/* About how many stored bytes have yet to be admitted, should the content end here. That ends a dry
 * writer. Any other carries on, and costs only the bytes that it has not handed to the pool. */
int eb_writer_measure(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t *bytes,
		      struct eb_error *err);

uint64_t eb_writer_size(const struct eb_writer *writer);

/* A write has failed, or the upload of one has since. */
bool eb_writer_failed(const struct eb_writer *writer);

/* Ends the content and waits for its upload, as the commit would. For a caller that has more to do
 * before committing, but only if the upload succeeds. */
int eb_writer_finish(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err);

/* Of a finished writer: the root, sketch and state. */
const struct eb_generation *eb_writer_content(const struct eb_writer *writer);

/* Ends the content and publishes it. May be called again after a refusal, with another save.
 * `entry` gets the new entry and `reader` the new generation; either may be NULL.
 *
 *   0                     published and durable
 *   EB_E_OUTCOME_UNKNOWN  perhaps published: keep the bytes
 *   EB_E_CHUNKS_LOST      not published: chunks that it relied on were collected; write it again
 *   other < 0             not published
 */
int eb_writer_commit(const struct eb_ctx *ctx, struct eb_writer *writer, const struct eb_save *save,
		     struct eb_entry *entry, struct eb_reader **reader, struct eb_error *err);

/* Accepts NULL. */
void eb_writer_free(struct eb_writer *writer);
EB_DEFINE_AUTO(struct eb_writer, eb_writer_free)
