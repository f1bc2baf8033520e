#include "store/read/prefix.h"

#include <string.h>

static int has_same_bytes(const struct eb_ctx *ctx, struct eb_reader *a, struct eb_reader *b,
			  uint64_t offset, size_t size, struct eb_error *err)
{
	EB_AUTO_FREE uint8_t *bytes = eb_resize(NULL, size, 2);
	ssize_t r = eb_reader_read(ctx, a, bytes, size, offset, err);

	if (r >= 0)
		r = eb_reader_read(ctx, b, bytes + size, size, offset, err);
	return r < 0 ? (int)r : memcmp(bytes, bytes + size, size) == 0;
}

int eb_reader_is_prefix(const struct eb_ctx *ctx, struct eb_reader *shorter,
			struct eb_reader *longer, struct eb_error *err)
{
	const struct eb_layout *old = NULL;
	const struct eb_layout *new = NULL;

	if (eb_reader_size(longer) < eb_reader_size(shorter))
		return 0;

	int r = eb_reader_layout(ctx, shorter, &old, err);

	if (r == 0)
		r = eb_reader_layout(ctx, longer, &new, err);
	for (size_t i = 0; r == 0 && i < old->count; i++) {
		size_t at = eb_layout_find(new, old->offsets[i]);

		if (new->offsets[at] == old->offsets[i] &&
		    eb_id_equal(&new->refs[at].id, &old->refs[i].id))
			continue;
		r = has_same_bytes(ctx, shorter, longer, old->offsets[i], old->refs[i].size, err);
		if (r <= 0)
			return r;
		r = 0;
	}
	return r < 0 ? r : 1;
}
