/* Keys and sealed values. All of this is stored format.
 *
 * Derivation. K(secret, info, n) is the first n bytes of HKDF-SHA-256 (RFC 5869) with no salt.
 * Both secrets are 32 random bytes.
 *
 *   From a key file's key:  wrapping key  K(key, "etcdblob v1 wrap", 32)
 *                           fingerprint   K(key, "etcdblob v1 key id", 8), shown in hexadecimal
 *   From a data key:        sealing key   K(key, "etcdblob v1 seal", 32)
 *                           naming key    K(key, "etcdblob v1 name", 32), for chunk ids
 *   From either:            key id        K(key, "etcdblob v1 key id", 4)
 *
 * A sealed value:
 *
 *   offset  size
 *   0       1     version, 1
 *   1       4     key id; every version keeps these two fields
 *   5       12    nonce, random
 *   17      n     AES-256-GCM ciphertext; the associated data is bytes 0 to 16, then the context
 *   17 + n  16    tag
 *
 * A wrapped data key is its 32 bytes as a sealed value, under the wrapping key and the key
 * file's key id.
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
	KEY_ID_AT = 1,
	NONCE_AT = KEY_ID_AT + EB_KEY_ID_SIZE,
};

_Static_assert(EB_SEAL_HEADER + EB_TAG_SIZE == EB_SEAL_OVERHEAD, "cipher.h has the overhead");

static const char key_id_info[] = "etcdblob v1 key id";

static void derive_sealing_key(const uint8_t *secret, const char *info, struct eb_sealing_key *out)
{
	eb_hkdf(secret, info, out->key, sizeof(out->key));
	eb_hkdf(secret, key_id_info, out->id, sizeof(out->id));
}

static struct eb_master_key *derive_master_key(struct eb_master_key *key)
{
	uint8_t fingerprint[EB_FINGERPRINT_SIZE];

	derive_sealing_key(key->secret, "etcdblob v1 wrap", &key->wrapping);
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

static struct eb_cipher *derive_cipher(struct eb_cipher *cipher)
{
	derive_sealing_key(cipher->secret, "etcdblob v1 seal", &cipher->sealing);
	eb_hkdf(cipher->secret, "etcdblob v1 name", cipher->naming, sizeof(cipher->naming));
	return cipher;
}

struct eb_cipher *eb_cipher_generate(void)
{
	struct eb_cipher *cipher = eb_secret_alloc(sizeof(*cipher));

	eb_random_bytes(cipher->secret, sizeof(cipher->secret));
	return derive_cipher(cipher);
}

void eb_cipher_free(struct eb_cipher *cipher)
{
	eb_secret_free(cipher, sizeof(*cipher));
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

void eb_seal_into(const struct eb_sealing_key *key, struct eb_span context, struct eb_span plain,
		  uint8_t *out)
{
	out[0] = SEAL_VERSION;
	memcpy(out + KEY_ID_AT, key->id, EB_KEY_ID_SIZE);
	eb_random_bytes(out + NONCE_AT, EB_NONCE_SIZE);

	struct eb_gcm gcm = gcm_for(key, out, context);

	eb_gcm_encrypt(&gcm, plain, out + EB_SEAL_HEADER, out + EB_SEAL_HEADER + plain.size);
}

static void seal(const struct eb_sealing_key *key, struct eb_span context, struct eb_span plain,
		 struct eb_buf *sealed)
{
	eb_seal_into(key, context, plain, eb_buf_reset(sealed, plain.size + EB_SEAL_OVERHEAD));
	sealed->size = plain.size + EB_SEAL_OVERHEAD;
}

static int check_version(struct eb_span sealed, struct eb_error *err)
{
	if (sealed.size > 0 && sealed.data[0] > SEAL_VERSION)
		return eb_error_set(err, EB_E_TOO_NEW,
				    "sealed in format %u, which this release cannot read; "
				    "upgrade etcdblob",
				    sealed.data[0]);
	if (sealed.size < EB_SEAL_OVERHEAD || sealed.data[0] != SEAL_VERSION)
		return eb_error_set(err, EB_E_CORRUPT, "not a sealed value");
	return 0;
}

/* The version has been checked. */
static bool open_into(const struct eb_sealing_key *key, struct eb_span context,
		      struct eb_span sealed, uint8_t *out)
{
	struct eb_span text = { sealed.data + EB_SEAL_HEADER, sealed.size - EB_SEAL_OVERHEAD };
	struct eb_gcm gcm = gcm_for(key, sealed.data, context);

	return eb_gcm_decrypt(&gcm, text, out, text.data + text.size);
}

static bool names_key(struct eb_span sealed, const struct eb_sealing_key *key)
{
	return memcmp(sealed.data + KEY_ID_AT, key->id, EB_KEY_ID_SIZE) == 0;
}

void eb_seal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
	     struct eb_buf *sealed)
{
	seal(&cipher->sealing, context, plain, sealed);
}

void eb_seal_after(const struct eb_cipher *cipher, struct eb_span context, struct eb_span plain,
		   struct eb_buf *sealed)
{
	size_t size = plain.size + EB_SEAL_OVERHEAD;

	eb_seal_into(&cipher->sealing, context, plain, eb_buf_reserve(sealed, size));
	sealed->size += size;
}

int eb_unseal(const struct eb_cipher *cipher, struct eb_span context, struct eb_span sealed,
	      struct eb_buf *plain, struct eb_error *err)
{
	plain->size = 0;
	/* Before the version, so that bytes which were never sealed do not pass for a later one. */
	if (sealed.size < NONCE_AT || !names_key(sealed, &cipher->sealing))
		return eb_error_set(err, EB_E_CORRUPT, "not sealed with this data key");

	int r = check_version(sealed, err);

	if (r < 0)
		return r;

	size_t size = sealed.size - EB_SEAL_OVERHEAD;

	if (!open_into(&cipher->sealing, context, sealed, eb_buf_reset(plain, size)))
		return eb_error_set(err, EB_E_CORRUPT,
				    "failed authentication: the value was altered or moved");
	plain->size = size;
	return 0;
}

void eb_cipher_wrap(const struct eb_cipher *cipher, const struct eb_master_key *key,
		    struct eb_span context, struct eb_buf *wrapped)
{
	seal(&key->wrapping, context, eb_span_of(cipher->secret, sizeof(cipher->secret)), wrapped);
}

int eb_cipher_unwrap(const struct eb_master_key *key, struct eb_span context,
		     struct eb_span wrapped, struct eb_cipher **out, struct eb_error *err)
{
	int r = check_version(wrapped, err);

	if (r < 0)
		return eb_error_wrap(err, r, "the wrapped data key");
	if (wrapped.size != EB_KEY_SIZE + EB_SEAL_OVERHEAD)
		return eb_error_set(err, EB_E_CORRUPT, "the wrapped data key has the wrong length");
	if (!names_key(wrapped, &key->wrapping)) {
		char wanted[2 * EB_KEY_ID_SIZE + 1];

		eb_hex_encode(wrapped.data + KEY_ID_AT, EB_KEY_ID_SIZE, wanted);
		return eb_error_set(err, -EKEYREJECTED,
				    "wrong key %s; use the key whose fingerprint starts with %s",
				    key->fingerprint, wanted);
	}

	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_secret_alloc(sizeof(*cipher));

	if (!open_into(&key->wrapping, context, wrapped, cipher->secret))
		return eb_error_set(err, -EKEYREJECTED,
				    "key %s does not unwrap the data key, which was altered or "
				    "belongs elsewhere",
				    key->fingerprint);
	*out = derive_cipher(EB_TAKE(cipher));
	return 0;
}
