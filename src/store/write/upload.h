/* upload.h - one writer's chunks on their way into etcd, kept from the collector until its commit.
 *
 * U1  A chunk is stored or stamped only under a live writer key, or in the commit itself. The
 *     collector spares every stamp that is newer than the oldest writer key.
 * U2  Each such request also rewrites the writer key, and the commit compares that the key is as
 *     new as the last of them. So neither a lost lease nor a restored snapshot goes unnoticed.
 * U3  After either, or after a reconnect, every chunk is checked and stamped again.
 * U4  A sealed chunk is stored under a compare of the settings, and with their newest data key.
 *
 * Adding and adopting are safe from any thread. The rest is for when those have ended.
 */
#pragma once
#include "store/read/io.h"

/* From a planner: call eb_upload_secure(), then plan again. */
#define EB_UPLOAD_UNSURE EB_E_PRIVATE

struct eb_upload;

struct eb_upload *eb_upload_new(struct eb_io *io);
void eb_upload_free(struct eb_upload *upload);

/* From now on it counts chunks and drops them, and writes nothing to etcd. */
void eb_upload_make_dry(struct eb_upload *upload);

/* Of chunks that have been added, and not yet admitted. */
size_t eb_upload_waiting_bytes(struct eb_upload *upload);

/* Stamps those of up to EB_CONTENT_BATCH chunks that etcd has already, and says which. */
int eb_upload_adopt(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *ids,
		    size_t count, bool *adopted, struct eb_error *err);

/* Takes over a chunk's stored form, leaving it empty. Sends a request once one is full. */
int eb_upload_add(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *id,
		  struct eb_buf *stored, struct eb_error *err);

/* No more chunks will come. What is left will ride in the commit, if there is room for it. */
int eb_upload_end(const struct eb_ctx *ctx, struct eb_upload *upload, struct eb_error *err);

/* Sends what is left now, if that is more chunks than the commit has room for. */
int eb_upload_flush(const struct eb_ctx *ctx, struct eb_upload *upload, size_t room,
		    struct eb_error *err);

/* Stamps all of a file's chunks, borrowed ones too; EB_E_CHUNKS_LOST if one is gone. */
int eb_upload_secure(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *ids,
		     size_t count, struct eb_error *err);

/* Adds the last chunks, the compare of U2 and the end of the writer key. */
int eb_upload_plan(struct eb_upload *upload, struct eb_mutation *mutation, struct eb_error *err);
void eb_upload_committed(struct eb_upload *upload);

uint64_t eb_upload_added_bytes(struct eb_upload *upload);
bool eb_upload_has_adopted(struct eb_upload *upload);
