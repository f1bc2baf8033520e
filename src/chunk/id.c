#include "chunk/id.h"

#include <string.h>

#include "base/text.h"
#include "chunk/crypto.h"

struct eb_id eb_id_of(const struct eb_cipher *cipher, enum eb_chunk_kind kind, struct eb_span plain)
{
	struct eb_id id;

	if (cipher)
		eb_hmac_sha256(cipher->naming, (uint8_t)kind, plain, id.bytes);
	else
		eb_sha256((uint8_t)kind, plain, id.bytes);
	return id;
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
