/* Keys and sealed values. All of this is stored format.
 *
 * Derivation. K(secret, info, n) is the first n bytes of HKDF-SHA-256 (RFC 5869) with no salt.
 * Both secrets are 32 random bytes.
 *
 *   From a key file's key:  wrapping key  K(key, "etcdblob v1 wrap", 32)
 *                           fingerprint   K(key, "etcdblob v1 key id", 8), shown in hexadecimal
 *   From a data key:        sealing key   K(key, "etcdblob v1 seal", 32)
 *                           naming key    K(key, "etcdblob v1 name", 32), for chunk ids
 *                           cut table     K(key, "etcdblob v2 cut", 2048), little-endian
 *   From either:            key id        K(key, "etcdblob v1 key id", 4)
 *
 * A sealed value:
 *
 *   offset  size
 *   0       1     version: 1, or 2 if the plain bytes are padded with 0x80 and then zeros
 *   1       4     key id; every version keeps these two fields
 *   5       12    nonce, random
 *   17      n     AES-256-GCM ciphertext; the associated data is bytes 0 to 16, then the context
 *   17 + n  16    tag
 *
 * A ring is wrapped as a sealed value, under the wrapping key and the key file's key id. Its bytes
 * are described in ring.c.
 *
 * Random nonces are safe for 2^32 seals under one data key (NIST SP 800-38D, 8.3).
 */
#include "chunk/cipher.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "chunk/crypto.h"

enum {
	SEAL_VERSION = 1,
	PADDED_VERSION = 2,
	PADDING_MARK = 0x80,
	KEY_ID_AT = 1,
	NONCE_AT = KEY_ID_AT + EB_KEY_ID_SIZE,
};

_Static_assert(EB_SEAL_HEADER + EB_TAG_SIZE == EB_SEAL_OVERHEAD, "cipher.h has the overhead");

static const char key_id_info[] = "etcdblob v1 key id";

void eb_sealing_key_derive(const uint8_t secret[EB_KEY_SIZE], const char *info,
			   struct eb_sealing_key *out)
{
	eb_hkdf(secret, info, out->key, sizeof(out->key));
	eb_hkdf(secret, key_id_info, out->id, sizeof(out->id));
}

static struct eb_master_key *derive_master_key(struct eb_master_key *key)
{
	uint8_t fingerprint[EB_FINGERPRINT_SIZE];

	eb_sealing_key_derive(key->secret, "etcdblob v1 wrap", &key->wrapping);
	eb_hkdf(key->secret, key_id_info, fingerprint, sizeof(fingerprint));
	eb_hex_encode(fingerprint, sizeof(fingerprint), key->fingerprint);
	return key;
}

struct eb_master_key *eb_master_key_new(const uint8_t secret[EB_KEY_SIZE])
{
	struct eb_master_key *key = eb_secret_alloc(sizeof(*key));

	memcpy(key->secret, secret, sizeof(key->secret));
	return derive_master_key(key);
}

struct eb_master_key *eb_master_key_generate(void)
{
	struct eb_master_key *key = eb_secret_alloc(sizeof(*key));

	eb_random_bytes(key->secret, sizeof(key->secret));
	return derive_master_key(key);
}

const char *eb_master_key_fingerprint(const struct eb_master_key *key)
{
	return key->fingerprint;
}

void eb_master_key_free(struct eb_master_key *key)
{
	eb_secret_free(key, sizeof(*key));
}

static struct eb_gcm gcm_for(const struct eb_sealing_key *key, const uint8_t *header,
			     struct eb_span context)
{
	return (struct eb_gcm){
		.key = key->key,
		.nonce = header + NONCE_AT,
		.header = eb_span_of(header, EB_SEAL_HEADER),
		.context = context,
	};
}

/* `plain` may lie at out + EB_SEAL_HEADER. */
static void seal_into(const struct eb_sealing_key *key, uint8_t version, struct eb_span context,
		      struct eb_span plain, uint8_t *out)
{
	out[0] = version;
	memcpy(out + KEY_ID_AT, key->id, EB_KEY_ID_SIZE);
	eb_random_bytes(out + NONCE_AT, EB_NONCE_SIZE);

	struct eb_gcm gcm = gcm_for(key, out, context);

	eb_gcm_encrypt(&gcm, plain, out + EB_SEAL_HEADER, out + EB_SEAL_HEADER + plain.size);
}

static void seal(const struct eb_sealing_key *key, struct eb_span context, struct eb_span plain,
		 struct eb_buf *sealed)
{
	seal_into(key, SEAL_VERSION, context, plain,
		  eb_buf_reset(sealed, plain.size + EB_SEAL_OVERHEAD));
	sealed->size = plain.size + EB_SEAL_OVERHEAD;
}

static int check_version(struct eb_span sealed, struct eb_error *err)
{
	if (sealed.size > 0 && sealed.data[0] > PADDED_VERSION)
		return eb_error_set(err, EB_E_TOO_NEW,
				    "sealed in format %u, which this release cannot read; "
				    "upgrade etcdblob",
				    sealed.data[0]);
	if (sealed.size < EB_SEAL_OVERHEAD || sealed.data[0] < SEAL_VERSION)
		return eb_error_set(err, EB_E_CORRUPT, "not a sealed value");
	return 0;
}

/* The version has been checked. */
static bool open_with(const struct eb_sealing_key *key, struct eb_span context,
		      struct eb_span sealed, struct eb_buf *plain)
{
	struct eb_span text = { sealed.data + EB_SEAL_HEADER, sealed.size - EB_SEAL_OVERHEAD };
	struct eb_gcm gcm = gcm_for(key, sealed.data, context);
	uint8_t *out = eb_buf_reset(plain, text.size);
	size_t size = text.size;

	if (!eb_gcm_decrypt(&gcm, text, out, text.data + text.size))
		return false;
	if (sealed.data[0] == PADDED_VERSION) {
		while (size > 0 && out[size - 1] == 0)
			size--;
		if (size == 0 || out[--size] != PADDING_MARK)
			return false;
	}
	plain->size = size;
	return true;
}

static bool names_key(struct eb_span sealed, const struct eb_sealing_key *key)
{
	return memcmp(sealed.data + KEY_ID_AT, key->id, EB_KEY_ID_SIZE) == 0;
}

static const struct eb_sealing_key *newest_key(const struct eb_cipher *cipher)
{
	return &eb_ring_of(cipher)->keys[0].sealing;
}

void eb_seal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
	     struct eb_buf *sealed)
{
	seal(newest_key(cipher), context, plain, sealed);
}

void eb_seal_after(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
		   struct eb_buf *sealed)
{
	size_t size = plain.size + EB_SEAL_OVERHEAD;

	seal_into(newest_key(cipher), SEAL_VERSION, context, plain, eb_buf_reserve(sealed, size));
	sealed->size += size;
}

void eb_seal_padded(const struct eb_cipher *cipher, struct eb_span context, uint8_t *value,
		    size_t plain_size, size_t size)
{
	uint8_t *body = value + EB_SEAL_HEADER;
	size_t body_size = size - EB_SEAL_OVERHEAD;

	memset(body + plain_size, 0, body_size - plain_size);
	body[plain_size] = PADDING_MARK;
	seal_into(newest_key(cipher), PADDED_VERSION, context, eb_span_of(body, body_size), value);
}

static const struct eb_data_key *find_key(const struct eb_ring *ring, struct eb_span sealed)
{
	for (size_t i = 0; sealed.size >= NONCE_AT && i < ring->count; i++)
		if (names_key(sealed, &ring->keys[i].sealing))
			return &ring->keys[i];
	return NULL;
}

bool eb_sealed_with_old_key(const struct eb_cipher *cipher, struct eb_span sealed)
{
	const struct eb_ring *ring = eb_ring_of(cipher);
	const struct eb_data_key *key = find_key(ring, sealed);

	return key && key != &ring->keys[0];
}

int eb_unseal_written(const struct eb_cipher *cipher, int64_t revision, struct eb_span context,
		      struct eb_span sealed, struct eb_buf *plain, struct eb_error *err)
{
	const struct eb_data_key *key = find_key(eb_ring_of(cipher), sealed);
	int r = 0;

	plain->size = 0;
	if (!key && cipher->refresh && check_version(sealed, NULL) == 0) {
		r = cipher->refresh(cipher->refresh_context, err);
		if (r < 0)
			return r;
		key = find_key(eb_ring_of(cipher), sealed);
	}
	/* Before the version, so that bytes which were never sealed do not pass for a later one. */
	if (!key)
		return eb_error_set(err, EB_E_CORRUPT, "not sealed with this data key");
	if (revision >= key->revoked_at)
		return eb_error_set(err, EB_E_CORRUPT, "sealed with a revoked data key");
	r = check_version(sealed, err);
	if (r == 0 && !open_with(&key->sealing, context, sealed, plain))
		return eb_error_set(err, EB_E_CORRUPT,
				    "failed authentication: the value was altered or moved");
	return r;
}

int eb_unseal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span sealed,
	      struct eb_buf *plain, struct eb_error *err)
{
	return eb_unseal_written(cipher, INT64_MAX - 1, context, sealed, plain, err);
}

void eb_wrap(const struct eb_master_key *key, struct eb_span context, struct eb_span plain,
	     struct eb_buf *wrapped)
{
	seal(&key->wrapping, context, plain, wrapped);
}

int eb_unwrap(const struct eb_master_key *key, struct eb_span context, struct eb_span wrapped,
	      struct eb_buf *plain, struct eb_error *err)
{
	int r = check_version(wrapped, err);

	if (r < 0)
		return eb_error_wrap(err, r, "the wrapped data key");
	if (!names_key(wrapped, &key->wrapping)) {
		char wanted[2 * EB_KEY_ID_SIZE + 1];

		eb_hex_encode(wrapped.data + KEY_ID_AT, EB_KEY_ID_SIZE, wanted);
		return eb_error_set(err, -EKEYREJECTED,
				    "wrong key %s; use the key whose fingerprint starts with %s",
				    key->fingerprint, wanted);
	}
	if (!open_with(&key->wrapping, context, wrapped, plain))
		return eb_error_set(err, -EKEYREJECTED,
				    "key %s does not unwrap the data key, which was altered or "
				    "belongs elsewhere",
				    key->fingerprint);
	return 0;
}
