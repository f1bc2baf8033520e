#include "chunk/id.h"

#include <string.h>

#include "base/text.h"
#include "chunk/crypto.h"

struct eb_id eb_id_of(const struct eb_cipher *cipher, enum eb_chunk_kind kind, struct eb_span plain)
{
	struct eb_id id;

	if (cipher)
		eb_hmac_sha256(eb_ring_of(cipher)->keys[0].naming, (uint8_t)kind, plain, id.bytes);
	else
		eb_sha256((uint8_t)kind, plain, id.bytes);
	return id;
}

bool eb_id_matches(const struct eb_cipher *cipher, enum eb_chunk_kind kind, struct eb_span plain,
		   const struct eb_id *id)
{
	/* Neighbouring chunks are mostly of one age, so start with the key that fitted last. */
	static _Thread_local size_t last;
	struct eb_id found;

	if (!cipher) {
		found = eb_id_of(NULL, kind, plain);
		return eb_id_equal(&found, id);
	}

	const struct eb_ring *ring = eb_ring_of(cipher);

	for (size_t i = 0; i < ring->count; i++) {
		size_t index = (last + i) % ring->count;

		eb_hmac_sha256(ring->keys[index].naming, (uint8_t)kind, plain, found.bytes);
		if (eb_id_equal(&found, id)) {
			last = index;
			return true;
		}
	}
	return false;
}

bool eb_id_equal(const struct eb_id *a, const struct eb_id *b)
{
	return memcmp(a->bytes, b->bytes, EB_ID_SIZE) == 0;
}

struct eb_id_text eb_id_text(const struct eb_id *id)
{
	struct eb_id_text out;

	eb_hex_encode(id->bytes, EB_ID_SIZE, out.text);
	return out;
}

bool eb_id_parse(const char *text, struct eb_id *id)
{
	return eb_hex_decode(text, id->bytes, EB_ID_SIZE);
}
