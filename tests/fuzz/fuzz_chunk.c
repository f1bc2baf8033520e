/* Stored chunks and patches, as someone with write access to etcd could leave them. */
#include <assert.h>

#include "chunk/codec.h"
#include "chunk/patch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch = { 0 };
	struct eb_span input = { data, size };
	struct eb_span base = { data, size / 2 };
	struct eb_coding coding = { 0 };
	struct eb_error err = { 0 };
	struct eb_id id = { 0 };

	if (eb_chunk_decode(&coding, EB_CHUNK_DATA, &id, input, &plain, &err) == 0)
		abort(); /* nothing hashes to zero */
	(void)eb_patch_apply(base, input, size, &plain, &err);
	assert(plain.capacity <= EB_CHUNK_MAX);

	if (size <= EB_CHUNK_MAX && eb_patch_make(base, input, SIZE_MAX, &patch)) {
		(void)eb_patch_apply(base, eb_buf_span(&patch), size, &plain, &err);
		assert(eb_span_equal(eb_buf_span(&plain), input));
	}
	return 0;
}
