#include "chunk/crypto.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "chunk/workspace.h"

/* Put into a context after each use, so that no thread's context outlives a key with a copy. */
static const uint8_t blank_key[EB_KEY_SIZE];

/* Fetched once: finding an algorithm by name takes a lock and costs more than a small hash. */
static pthread_once_t digest_fetched = PTHREAD_ONCE_INIT;
static pthread_once_t keyed_fetched = PTHREAD_ONCE_INIT;
static EVP_MD *sha256;
static EVP_MAC *hmac;
static EVP_KDF *hkdf;
static EVP_CIPHER *aes_gcm;

static void fetch_digest(void)
{
	/* OpenSSL's exit handler would pull the algorithms from under threads that still run. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
	eb_require(sha256, "load SHA-256 from OpenSSL; check openssl.cnf");
}

static void fetch_keyed(void)
{
	pthread_once(&digest_fetched, fetch_digest);
	hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
	hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
	aes_gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
	eb_require(hmac && hkdf && aes_gcm,
		   "load HMAC, HKDF and AES-256-GCM from OpenSSL; check openssl.cnf");
}

void *eb_secret_alloc(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	eb_require(pages != MAP_FAILED, "allocate memory for a key");
	(void)prctl(PR_SET_DUMPABLE, 0);
	(void)madvise(pages, size, MADV_DONTDUMP);
	(void)mlock(pages, size);
	return pages;
}

void eb_secret_free(void *secret, size_t size)
{
	if (!secret)
		return;
	explicit_bzero(secret, size);
	munmap(secret, size);
}

void eb_sha256(uint8_t first, struct eb_span rest, uint8_t out[EB_DIGEST_SIZE])
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->sha256) {
		pthread_once(&digest_fetched, fetch_digest);
		workspace->sha256 = eb_must(EVP_MD_CTX_new());
	}

	EVP_MD_CTX *context = workspace->sha256;

	eb_require(EVP_DigestInit_ex2(context, sha256, NULL) &&
			   EVP_DigestUpdate(context, &first, 1) &&
			   EVP_DigestUpdate(context, rest.data, rest.size) &&
			   EVP_DigestFinal_ex(context, out, NULL),
		   "compute SHA-256");
}

static EVP_MAC_CTX *hmac_context(void)
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->hmac) {
		const OSSL_PARAM parameters[] = {
			OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
			OSSL_PARAM_construct_end(),
		};

		pthread_once(&keyed_fetched, fetch_keyed);
		workspace->hmac = eb_must(EVP_MAC_CTX_new(hmac));
		eb_require(EVP_MAC_CTX_set_params(workspace->hmac, parameters), "set up HMAC");
	}
	return workspace->hmac;
}

void eb_hmac_sha256(const uint8_t key[EB_KEY_SIZE], uint8_t first, struct eb_span rest,
		    uint8_t out[EB_DIGEST_SIZE])
{
	EVP_MAC_CTX *context = hmac_context();
	size_t size = 0;

	eb_require(EVP_MAC_init(context, key, EB_KEY_SIZE, NULL) &&
			   EVP_MAC_update(context, &first, 1) &&
			   EVP_MAC_update(context, rest.data, rest.size) &&
			   EVP_MAC_final(context, out, &size, EB_DIGEST_SIZE) &&
			   EVP_MAC_init(context, blank_key, EB_KEY_SIZE, NULL),
		   "compute an HMAC");
}

void eb_hkdf(const uint8_t key[EB_KEY_SIZE], const char *info, uint8_t *out, size_t size)
{
	const OSSL_PARAM parameters[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)key, EB_KEY_SIZE),
		OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)info, strlen(info)),
		OSSL_PARAM_construct_end(),
	};

	pthread_once(&keyed_fetched, fetch_keyed);

	EVP_KDF_CTX *context = eb_must(EVP_KDF_CTX_new(hkdf));

	eb_require(EVP_KDF_derive(context, out, size, parameters) > 0, "derive a key");
	EVP_KDF_CTX_free(context);
}

/* With `out` NULL the bytes are associated data. OpenSSL counts in ints. */
static void gcm_update(EVP_CIPHER_CTX *context, struct eb_span in, uint8_t *out)
{
	for (size_t at = 0; at < in.size; at += EB_GIB) {
		int written = 0;

		eb_require(EVP_CipherUpdate(context, out ? out + at : NULL, &written, in.data + at,
					    (int)EB_MIN(in.size - at, EB_GIB)),
			   "run AES-GCM");
	}
}

static EVP_CIPHER_CTX *gcm_run(const struct eb_gcm *gcm, bool encrypt, struct eb_span in,
			       uint8_t *out)
{
	struct eb_workspace *workspace = eb_workspace();
	const EVP_CIPHER *first_use = NULL;

	if (!workspace->gcm) {
		pthread_once(&keyed_fetched, fetch_keyed);
		workspace->gcm = eb_must(EVP_CIPHER_CTX_new());
		first_use = aes_gcm;
	}
	eb_require(
		EVP_CipherInit_ex2(workspace->gcm, first_use, gcm->key, gcm->nonce, encrypt, NULL),
		"set up AES-GCM");
	gcm_update(workspace->gcm, gcm->header, NULL);
	gcm_update(workspace->gcm, gcm->context, NULL);
	gcm_update(workspace->gcm, in, out);
	return workspace->gcm;
}

static bool gcm_finish(EVP_CIPHER_CTX *context)
{
	uint8_t nothing[EVP_MAX_BLOCK_LENGTH];
	int written = 0;

	return EVP_CipherFinal_ex(context, nothing, &written) > 0;
}

static void gcm_forget_key(EVP_CIPHER_CTX *context)
{
	eb_require(EVP_CipherInit_ex2(context, NULL, blank_key, blank_key, 1, NULL), "wipe a key");
}

void eb_gcm_encrypt(const struct eb_gcm *gcm, struct eb_span in, uint8_t *out,
		    uint8_t tag[EB_TAG_SIZE])
{
	EVP_CIPHER_CTX *context = gcm_run(gcm, true, in, out);

	eb_require(gcm_finish(context) && EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG,
							      EB_TAG_SIZE, tag) > 0,
		   "finish AES-GCM");
	gcm_forget_key(context);
}

bool eb_gcm_decrypt(const struct eb_gcm *gcm, struct eb_span in, uint8_t *out,
		    const uint8_t tag[EB_TAG_SIZE])
{
	EVP_CIPHER_CTX *context = gcm_run(gcm, false, in, out);
	bool genuine =
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, EB_TAG_SIZE, (void *)tag) > 0 &&
		gcm_finish(context);

	gcm_forget_key(context);
	if (!genuine)
		explicit_bzero(out, in.size);
	return genuine;
}
