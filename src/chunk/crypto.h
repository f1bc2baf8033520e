/* crypto.h - OpenSSL's primitives, and the keys that cipher.h hides. Private to this folder. */
#pragma once
#include "chunk/cipher.h"

enum {
	EB_KEY_SIZE = 32,
	EB_KEY_ID_SIZE = 4,
	EB_FINGERPRINT_SIZE = 8,
	EB_DIGEST_SIZE = 32,
	EB_NONCE_SIZE = 12,
	EB_TAG_SIZE = 16,
	EB_SEAL_HEADER = 1 + EB_KEY_ID_SIZE + EB_NONCE_SIZE,
};

struct eb_sealing_key {
	uint8_t key[EB_KEY_SIZE];
	uint8_t id[EB_KEY_ID_SIZE];
};

struct eb_master_key {
	uint8_t secret[EB_KEY_SIZE];
	struct eb_sealing_key wrapping;
	char fingerprint[2 * EB_FINGERPRINT_SIZE + 1];
};

struct eb_data_key {
	uint8_t secret[EB_KEY_SIZE];
	struct eb_sealing_key sealing;
	uint8_t naming[EB_KEY_SIZE];
	int64_t revoked_at; /* it opens what was written before; INT64_MAX: it is not revoked */
};

/* Never changes once a cipher has it, and lives as long as the cipher. */
struct eb_ring {
	struct eb_ring *replaced;
	uint64_t gear[256]; /* of the newest key */
	size_t count;
	struct eb_data_key keys[]; /* newest first */
};

struct eb_cipher {
	struct eb_ring *_Atomic ring;
	eb_cipher_refresher *refresh;
	void *refresh_context;
};

static inline const struct eb_ring *eb_ring_of(const struct eb_cipher *cipher)
{
	return cipher->ring;
}

/* Copies the secret. */
struct eb_master_key *eb_master_key_new(const uint8_t secret[EB_KEY_SIZE]);

/* `info` says what the key is for. */
void eb_sealing_key_derive(const uint8_t secret[EB_KEY_SIZE], const char *info,
			   struct eb_sealing_key *out);

/* Seals the `plain_size` bytes at value + EB_SEAL_HEADER where they lie, as a value of `size`
 * bytes. That must be more than plain_size + EB_SEAL_OVERHEAD. */
void eb_seal_padded(const struct eb_cipher *cipher, struct eb_span context, uint8_t *value,
		    size_t plain_size, size_t size);

/* Seal and open with a key file's key. Both replace the contents of their output. */
void eb_wrap(const struct eb_master_key *key, struct eb_span context, struct eb_span plain,
	     struct eb_buf *wrapped);
int eb_unwrap(const struct eb_master_key *key, struct eb_span context, struct eb_span wrapped,
	      struct eb_buf *plain, struct eb_error *err);

/* Zeroed pages of their own, kept out of core dumps and, where the limit allows, out of swap. */
void *eb_secret_alloc(size_t size);
void eb_secret_free(void *secret, size_t size);

/* Both hash the one byte `first`, then `rest`. */
void eb_sha256(uint8_t first, struct eb_span rest, uint8_t out[EB_DIGEST_SIZE]);
void eb_hmac_sha256(const uint8_t key[EB_KEY_SIZE], uint8_t first, struct eb_span rest,
		    uint8_t out[EB_DIGEST_SIZE]);

/* HKDF-SHA-256 with no salt. */
void eb_hkdf(const uint8_t key[EB_KEY_SIZE], const char *info, uint8_t *out, size_t size);

/* AES-256-GCM. The associated data is the header, then the context. */
struct eb_gcm {
	const uint8_t *key;
	const uint8_t *nonce;
	struct eb_span header;
	struct eb_span context;
};

void eb_gcm_encrypt(const struct eb_gcm *gcm, struct eb_span in, uint8_t *out,
		    uint8_t tag[EB_TAG_SIZE]);

/* False, with `out` wiped, if the tag does not match. */
bool eb_gcm_decrypt(const struct eb_gcm *gcm, struct eb_span in, uint8_t *out,
		    const uint8_t tag[EB_TAG_SIZE]);
