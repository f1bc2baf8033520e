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

struct eb_cipher {
	uint8_t secret[EB_KEY_SIZE];
	struct eb_sealing_key sealing;
	uint8_t naming[EB_KEY_SIZE];
};

/* Copies the secret. */
struct eb_master_key *eb_master_key_new(const uint8_t secret[EB_KEY_SIZE]);

/* eb_seal() without a copy: `plain` may lie at out + EB_SEAL_HEADER. Writes
 * plain.size + EB_SEAL_OVERHEAD bytes. */
void eb_seal_into(const struct eb_sealing_key *key, struct eb_span context, struct eb_span plain,
		  uint8_t *out);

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
