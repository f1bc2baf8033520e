/* picker.h - pick one file's chunks out of a dump as they go by, and then give its bytes in order.
 *
 * Chunks wait in a nameless file in $TMPDIR or /var/tmp, as they are stored, so still sealed. One
 * that another file shares may go by before the manifest that names it; then it takes another pass.
 */
#pragma once
#include "base/map.h"
#include "store/format/keys.h"
#include "store/read/reader.h"

/* Start with the first two fields set, and all else zero. */
struct eb_picker {
	struct eb_coding coding;
	bool one_pass; /* so keep every chunk until all the manifests are known */

	size_t missing; /* of the chunks that are known to be wanted */
	size_t missing_manifests;
	struct eb_chunk_ref patched; /* a root, until its base and its patch have both come */
	size_t kept;
	struct eb_map chunks;
	int fd; /* open if kept > 0 */
	uint64_t size;
};

void eb_picker_clear(struct eb_picker *picker);

int eb_picker_want(struct eb_picker *picker, const struct eb_chunk_ref *root, struct eb_error *err);
int eb_picker_offer(struct eb_picker *picker, const struct eb_id *id, struct eb_span stored,
		    struct eb_error *err);

/* Checks each chunk against its id before passing it on. EB_E_CORRUPT if one is missing. */
int eb_picker_stream(const struct eb_picker *picker, const struct eb_chunk_ref *root, eb_sink *sink,
		     void *context, struct eb_error *err);
