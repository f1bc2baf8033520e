#include "etcd/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/text.h"
#include "etcd/roots.h"

#define MAX_FILE_SIZE (4 * EB_MIB)

EB_DEFINE_AUTO(BIO, BIO_free)
EB_DEFINE_AUTO(X509, X509_free)
EB_DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)

static BIO *reader_of(const struct eb_buf *pem)
{
	return BIO_new_mem_buf(pem->size ? (const char *)pem->data : "", (int)pem->size);
}

/* The last argument of these readers is a pass phrase: without one, OpenSSL would prompt. */
static X509 *next_certificate(BIO *reader)
{
	X509 *certificate = PEM_read_bio_X509_AUX(reader, NULL, NULL, "");

	ERR_clear_error();
	return certificate;
}

static X509 *first_certificate(const struct eb_buf *pem)
{
	EB_AUTO(BIO_free) BIO *reader = reader_of(pem);

	return next_certificate(reader);
}

static EVP_PKEY *private_key(const struct eb_buf *pem)
{
	EB_AUTO(BIO_free) BIO *reader = reader_of(pem);
	EVP_PKEY *key = PEM_read_bio_PrivateKey(reader, NULL, NULL, "");

	ERR_clear_error();
	return key;
}

/* Appends the text without the spaces around its lines, as left by pasting it out of YAML. */
static void append_trimmed(char *text, struct eb_buf *out)
{
	eb_buf_reserve(out, strlen(text) + 2); /* so that growing leaves no copy of a key behind */
	while (text) {
		const char *line = eb_trim(strsep(&text, "\n"));

		if (*line)
			eb_buf_printf(out, "%s\n", line);
	}
	eb_buf_text(out);
}

static int read_pem(const char *option, const char *path, struct eb_buf *pem, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf raw = { 0 };

	if (eb_file_read(path, MAX_FILE_SIZE, &raw, err) < 0)
		return eb_error_wrap(err, -EACCES, "check %s", option);
	if (eb_text_normalize(&raw, err) < 0)
		return eb_error_wrap(err, -EACCES, "check %s: %s is not a PEM file", option, path);
	if (!strstr(eb_buf_text(&raw), "-----BEGIN "))
		return eb_error_set(err, -EACCES,
				    "%s is not a PEM file; give %s one that has a -----BEGIN line",
				    path, option);
	append_trimmed((char *)raw.data, pem);
	return 0;
}

static int read_certificates(const char *option, const char *path, struct eb_buf *pem,
			     struct eb_error *err)
{
	int r = read_pem(option, path, pem, err);

	if (r < 0)
		return r;

	EB_AUTO(X509_free) X509 *certificate = first_certificate(pem);

	if (!certificate)
		return eb_error_set(err, -EACCES, "%s holds no readable certificate; check %s",
				    path, option);
	return 0;
}

static struct eb_short_text date_text(const ASN1_TIME *date)
{
	struct eb_short_text text = { "an unknown date" };
	struct tm parts;

	if (ASN1_TIME_to_tm(date, &parts))
		(void)strftime(text.text, sizeof(text.text), "%F %T UTC", &parts);
	return text;
}

int eb_tls_check_dates(const struct eb_tls *tls, struct eb_error *err)
{
	EB_AUTO(X509_free) X509 *certificate = first_certificate(&tls->chain);

	if (!certificate)
		return 0;
	if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
		return eb_error_set(err, -EACCES, "the client certificate expired on %s",
				    date_text(X509_get0_notAfter(certificate)).text);
	if (X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0)
		return eb_error_set(err, -EACCES, "the client certificate is not valid before %s",
				    date_text(X509_get0_notBefore(certificate)).text);
	return 0;
}

static int64_t seconds_of(const ASN1_TIME *date)
{
	struct tm parts;

	return ASN1_TIME_to_tm(date, &parts) ? timegm(&parts) : 0;
}

struct eb_validity eb_certificate_validity(const X509 *certificate)
{
	return (struct eb_validity){ seconds_of(X509_get0_notBefore(certificate)),
				     seconds_of(X509_get0_notAfter(certificate)) };
}

struct eb_validity eb_tls_validity(const struct eb_buf *pem, bool longest)
{
	EB_AUTO(BIO_free) BIO *reader = reader_of(pem);
	struct eb_validity chosen = { 0 };

	for (X509 *each; (each = next_certificate(reader)); X509_free(each)) {
		struct eb_validity dates = eb_certificate_validity(each);

		if (chosen.until == 0 || (longest && dates.until > chosen.until))
			chosen = dates;
	}
	return chosen;
}

static int load_identity(const struct eb_tls_files *files, struct eb_tls *tls, struct eb_error *err)
{
	struct eb_error dates = { 0 };
	int r = read_certificates("--cert", files->cert, &tls->chain, err);

	if (r == 0)
		r = read_pem("--key", files->key, &tls->key, err);
	if (r < 0)
		return r;

	EB_AUTO(X509_free) X509 *certificate = first_certificate(&tls->chain);
	EB_AUTO(EVP_PKEY_free) EVP_PKEY *key = private_key(&tls->key);

	if (!key && strstr(eb_buf_text(&tls->key), "ENCRYPTED"))
		return eb_error_set(err, -EACCES,
				    "the key %s has a pass phrase; give --key a copy without one, "
				    "made with 'openssl pkey'",
				    files->key);
	if (!key)
		return eb_error_set(err, -EACCES, "%s holds no readable private key; check --key",
				    files->key);
	if (X509_check_private_key(certificate, key) != 1) {
		ERR_clear_error();
		return eb_error_set(err, -EACCES,
				    "the key %s does not match the certificate %s; "
				    "give --cert and --key from the same pair",
				    files->key, files->cert);
	}
	/* One that has only just been issued, on a host whose clock is ahead, is left to etcd. */
	if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0 &&
	    eb_tls_check_dates(tls, &dates) < 0)
		return eb_error_set(err, -EACCES, "%s: %s; renew it", files->cert,
				    eb_error_message(&dates).text);
	return 0;
}

int eb_tls_load(const struct eb_tls_files *files, struct eb_tls *tls, struct eb_error *err)
{
	int r = 0;

	*tls = (struct eb_tls){ 0 };
	if (files->cacert)
		r = read_certificates("--cacert", files->cacert, &tls->roots, err);
	else
		eb_roots_from_environment(&tls->roots);
	if (r == 0 && files->cert)
		r = load_identity(files, tls, err);
	if (r < 0)
		eb_tls_clear(tls);
	return r;
}

static struct eb_buf copy_text(const struct eb_buf *text)
{
	struct eb_buf copy = { 0 };

	if (text->size > 0) {
		eb_buf_append(&copy, text->data, text->size + 1);
		copy.size--;
	}
	return copy;
}

struct eb_tls eb_tls_copy(const struct eb_tls *tls)
{
	return (struct eb_tls){ copy_text(&tls->roots), copy_text(&tls->chain),
				copy_text(&tls->key) };
}

bool eb_tls_equal(const struct eb_tls *a, const struct eb_tls *b)
{
	return eb_span_equal(eb_buf_span(&a->roots), eb_buf_span(&b->roots)) &&
	       eb_span_equal(eb_buf_span(&a->chain), eb_buf_span(&b->chain));
}

void eb_tls_clear(struct eb_tls *tls)
{
	eb_buf_clear(&tls->roots);
	eb_buf_wipe(&tls->chain); /* one file may hold the key as well */
	eb_buf_wipe(&tls->key);
}

void eb_tls_configure(const struct eb_tls *tls, SSL_CTX *context)
{
	EB_AUTO(BIO_free) BIO *roots = reader_of(&tls->roots);
	EB_AUTO(BIO_free) BIO *chain = reader_of(&tls->chain);
	EB_AUTO(X509_free) X509 *own = next_certificate(chain);
	EB_AUTO(EVP_PKEY_free) EVP_PKEY *key = private_key(&tls->key);

	if (tls->roots.size == 0)
		SSL_CTX_set_default_verify_paths(context);
	for (X509 *root; (root = next_certificate(roots)); X509_free(root))
		X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
	if (own && key) {
		SSL_CTX_use_certificate(context, own);
		SSL_CTX_use_PrivateKey(context, key);
	}
	for (X509 *issuer; (issuer = next_certificate(chain)); X509_free(issuer))
		SSL_CTX_add1_chain_cert(context, issuer);
	ERR_clear_error();
}
