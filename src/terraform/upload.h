/* upload.h - a state on its way in. Nothing changes before eb_upload_finish() succeeds.
 *
 * U1  Under a lock, it commits only on the generation that it began on. So a request that its
 *     client gave up on cannot land over that client's later saves.
 * U2  Bytes equal to the current generation's make no new one, so a repeated request is harmless.
 */
#pragma once
#include "terraform/state.h"

struct eb_upload;

/* Fails at once if the locks would refuse the commit. `size` is the announced one, or 0. *state
 * must outlive the upload. */
int eb_upload_start(const struct eb_state *state, uint64_t size, struct eb_upload **out,
		    struct eb_error *err);
int eb_upload_write(struct eb_upload *upload, struct eb_span bytes, struct eb_error *err);

/* -ESTALE or -ENODATA: not saved, but sending it again may succeed. */
int eb_upload_finish(struct eb_upload *upload, struct eb_error *err);

/* Accepts NULL. */
void eb_upload_free(struct eb_upload *upload);
EB_DEFINE_AUTO(struct eb_upload, eb_upload_free)
