/* id.h - a chunk's name: a hash of its kind and its plain bytes. */
#pragma once
#include "base/buf.h"

#define EB_ID_SIZE 32

struct eb_cipher;

/* The byte that is hashed before the chunk's own. Part of the stored format. */
enum eb_chunk_kind {
	EB_CHUNK_DATA = 'd',
	EB_CHUNK_MANIFEST = 'm',
	EB_CHUNK_PATCH = 'p',
};

struct eb_id {
	uint8_t bytes[EB_ID_SIZE];
};

struct eb_id_text {
	char text[2 * EB_ID_SIZE + 1];
};

/* SHA-256, or HMAC-SHA-256 under a cipher's newest data key. */
struct eb_id eb_id_of(const struct eb_cipher *cipher, enum eb_chunk_kind kind,
		      struct eb_span plain);

/* Whether the bytes have this id, under any data key that the cipher has had. */
bool eb_id_matches(const struct eb_cipher *cipher, enum eb_chunk_kind kind, struct eb_span plain,
		   const struct eb_id *id);

bool eb_id_equal(const struct eb_id *a, const struct eb_id *b);
struct eb_id_text eb_id_text(const struct eb_id *id);
bool eb_id_parse(const char *text, struct eb_id *id);

/* The id as a map key. */
static inline struct eb_span eb_id_span(const struct eb_id *id)
{
	return eb_span_of(id->bytes, sizeof(id->bytes));
}
