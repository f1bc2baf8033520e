/* upload.h - a state on its way in. Nothing changes before eb_post_finish() succeeds.
 *
 * U1  A state, or any file under a lock, commits only on the generation that it began on. So a
 *     request that its client gave up on cannot land over later saves.
 * U2  Bytes equal to the current generation's make no new one, so a repeated request is harmless.
 */
#pragma once
#include "server/state.h"

struct eb_post;

/* Fails at once if the locks would refuse the commit. `size` is the announced one, or 0. *state
 * must outlive the upload. */
int eb_post_start(const struct eb_state *state, uint64_t size, struct eb_post **out,
		  struct eb_error *err);
int eb_post_write(struct eb_post *upload, struct eb_span bytes, struct eb_error *err);

/* EB_E_CONFLICT or EB_E_CHUNKS_LOST: not saved, but sending it again may succeed.
 * -ESTALE: see overlap.h. */
int eb_post_finish(struct eb_post *upload, struct eb_served *saved, struct eb_error *err);

/* Accepts NULL. */
void eb_post_free(struct eb_post *upload);
EB_DEFINE_AUTO(struct eb_post, eb_post_free)
