#include "tests/support/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/system.h"
#include "tests/support/support.h"

EB_DEFINE_AUTO(BIO, BIO_free)
EB_DEFINE_AUTO(X509, X509_free)
EB_DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)

static BIO *open_file(const char *file, const char *ending, const char *mode)
{
	EB_AUTO_FREE char *path = eb_format("%s.%s", file, ending);

	return eb_must(BIO_new_file(path, mode));
}

static void extend(X509 *certificate, int nid, const char *value)
{
	X509_EXTENSION *extension = eb_must(X509V3_EXT_conf_nid(NULL, NULL, nid, value));

	X509_add_ext(certificate, extension, -1);
	X509_EXTENSION_free(extension);
}

static void sign(X509 *certificate, const char *issuer)
{
	EB_AUTO(BIO_free) BIO *certificate_file = open_file(issuer, "crt", "r");
	EB_AUTO(BIO_free) BIO *key_file = open_file(issuer, "key", "r");
	EB_AUTO(X509_free) X509 *ca = PEM_read_bio_X509(certificate_file, NULL, NULL, NULL);
	EB_AUTO(EVP_PKEY_free) EVP_PKEY *key = PEM_read_bio_PrivateKey(key_file, NULL, NULL, NULL);

	X509_set_issuer_name(certificate, X509_get_subject_name(ca));
	ck_assert(X509_sign(certificate, key, EVP_sha256()));
}

void test_certificate_write(struct test_certificate request)
{
	EB_AUTO(EVP_PKEY_free) EVP_PKEY *key = EVP_EC_gen("P-256");
	EB_AUTO(X509_free) X509 *certificate = X509_new();
	const char *name = request.user ? request.user : request.file;

	X509_set_version(certificate, X509_VERSION_3);
	ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), eb_random_u64());
	X509_time_adj_ex(X509_getm_notBefore(certificate), -request.days_ago, -60, NULL);
	X509_time_adj_ex(X509_getm_notAfter(certificate), 30 - request.days_ago, 0, NULL);
	X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
				   (const unsigned char *)name, -1, -1, 0);
	X509_set_pubkey(certificate, key);
	if (request.hosts)
		extend(certificate, NID_subject_alt_name, request.hosts);
	if (request.issuer) {
		sign(certificate, request.issuer);
	} else {
		extend(certificate, NID_basic_constraints, "critical,CA:TRUE");
		X509_set_issuer_name(certificate, X509_get_subject_name(certificate));
		ck_assert(X509_sign(certificate, key, EVP_sha256()));
	}

	EB_AUTO(BIO_free) BIO *certificate_file = open_file(request.file, "crt", "w");
	EB_AUTO(BIO_free) BIO *key_file = open_file(request.file, "key", "w");

	ck_assert(PEM_write_bio_X509(certificate_file, certificate));
	ck_assert(PEM_write_bio_PrivateKey(key_file, key, NULL, NULL, 0, NULL, NULL));
}
