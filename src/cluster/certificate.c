#include "cluster/certificate.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "cluster/plan.h"
#include "etcd/tls.h"

enum {
	CA_DAYS = 3650,
	LEAF_DAYS = 365,
	RENEW_DAYS = 30,
	DAY_SECONDS = 86400,
	CLOCK_SKEW_SECONDS = 3600,
};

struct eb_ca {
	int lock;
	X509 *certificate;
	EVP_PKEY *key;
};

EB_DEFINE_AUTO(X509, X509_free)
EB_DEFINE_AUTO(X509_NAME, X509_NAME_free)
EB_DEFINE_AUTO(X509_EXTENSION, X509_EXTENSION_free)
EB_DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)
EB_DEFINE_AUTO(BIO, BIO_free)

static int openssl_failure(struct eb_error *err, const char *what)
{
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	ERR_clear_error();
	return eb_error_set(err, -EIO, "OpenSSL cannot %s: %s", what,
			    reason ? reason : "no reason given");
}

static BIO *open_pem(const char *folder, const char *file, const char *extension)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s.%s", folder, file, extension);

	return BIO_new_file(path, "re");
}

static X509 *read_certificate(const char *folder, const char *file)
{
	EB_AUTO(BIO_free) BIO *pem = open_pem(folder, file, "crt");
	X509 *certificate = pem ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;

	ERR_clear_error();
	return certificate;
}

static EVP_PKEY *read_key(const char *folder, const char *file)
{
	EB_AUTO(BIO_free) BIO *pem = open_pem(folder, file, "key");
	/* The empty passphrase keeps OpenSSL from prompting. */
	EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;

	ERR_clear_error();
	return key;
}

static int write_pem(BIO *pem, const char *folder, const char *file, const char *extension,
		     struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s.%s", folder, file, extension);
	char *text = NULL;
	long size = BIO_get_mem_data(pem, &text);

	return eb_file_replace(path, eb_span_of(text, (size_t)size), 0600, err);
}

static int create_key(const char *folder, const char *file, EVP_PKEY **key, struct eb_error *err)
{
	EB_AUTO(BIO_free) BIO *pem = eb_must(BIO_new(BIO_s_secmem()));

	*key = EVP_EC_gen("P-256");
	if (!*key || !PEM_write_bio_PrivateKey(pem, *key, NULL, NULL, 0, NULL, NULL))
		return openssl_failure(err, "make a key");
	return write_pem(pem, folder, file, "key", err);
}

static int sign_and_write(X509 *certificate, EVP_PKEY *signer, const char *folder, const char *file,
			  struct eb_error *err)
{
	EB_AUTO(BIO_free) BIO *pem = eb_must(BIO_new(BIO_s_mem()));

	if (!X509_sign(certificate, signer, EVP_sha256()) || !PEM_write_bio_X509(pem, certificate))
		return openssl_failure(err, "sign a certificate");
	if (eb_certificate_expires_ns(folder, file) != 0)
		eb_log(EB_LOG_INFO, "renewing %s/%s.crt", folder, file);
	return write_pem(pem, folder, file, "crt", err);
}

static X509_NAME *name_of(const char *common_name)
{
	X509_NAME *name = eb_must(X509_NAME_new());

	/* This fails only for want of memory: cluster names are short and plain. */
	if (!X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
					(const uint8_t *)common_name, -1, -1, 0))
		abort();
	return name;
}

static bool fill(X509 *certificate, EVP_PKEY *key, const X509_NAME *subject,
		 const X509_NAME *issuer, int days)
{
	return X509_set_version(certificate, X509_VERSION_3) &&
	       ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), eb_random_u64() | 1) &&
	       X509_gmtime_adj(X509_getm_notBefore(certificate), -CLOCK_SKEW_SECONDS) &&
	       X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
	       X509_set_subject_name(certificate, subject) &&
	       X509_set_issuer_name(certificate, issuer) && X509_set_pubkey(certificate, key);
}

static bool extend(X509 *certificate, X509 *issuer, int nid, const char *value)
{
	X509V3_CTX context = { 0 };

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

	EB_AUTO(X509_EXTENSION_free)
	X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);

	return extension && X509_add_ext(certificate, extension, -1);
}

static bool valid_for(const X509 *certificate, int days)
{
	time_t until = time(NULL) + (time_t)days * DAY_SECONDS;

	return X509_cmp_current_time(X509_get0_notBefore(certificate)) < 0 &&
	       X509_cmp_time(X509_get0_notAfter(certificate), &until) > 0;
}

static int issue_ca(struct eb_ca *ca, const char *folder, struct eb_error *err)
{
	EB_AUTO_FREE char *label = eb_format("etcdblob CA %016" PRIx64, eb_random_u64());
	EB_AUTO(X509_NAME_free) X509_NAME *fresh = name_of(label);
	EB_AUTO(X509_free) X509 *old = EB_TAKE(ca->certificate);
	const X509_NAME *name = old ? X509_get_subject_name(old) : fresh;
	X509 *self = eb_must(X509_new());

	ca->certificate = self;
	if (!fill(self, ca->key, name, name, CA_DAYS) ||
	    !extend(self, self, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") ||
	    !extend(self, self, NID_key_usage, "critical,keyCertSign,cRLSign") ||
	    !extend(self, self, NID_subject_key_identifier, "hash"))
		return openssl_failure(err, "make the CA");
	return sign_and_write(self, ca->key, folder, "ca", err);
}

static int load_ca(struct eb_ca *ca, const char *folder, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/ca.crt", folder);

	ca->certificate = read_certificate(folder, "ca");
	ca->key = read_key(folder, "ca");
	if (access(path, F_OK) < 0 && errno == ENOENT)
		return ca->key ? 0 : create_key(folder, "ca", &ca->key, err);
	if (ca->certificate && ca->key && X509_check_private_key(ca->certificate, ca->key))
		return 0;
	/* A new CA would lock out every client that holds a copy of the old one. */
	ERR_clear_error();
	return eb_error_set(err, EB_E_CORRUPT,
			    "ca.crt and ca.key in %s are not a readable pair; restore them, or "
			    "remove that folder and run 'cluster up' for each cluster to get a new "
			    "CA",
			    folder);
}

int eb_ca_open(const char *folder, struct eb_ca **out, struct eb_error *err)
{
	EB_AUTO(eb_ca_close) struct eb_ca *ca = EB_NEW(struct eb_ca);

	ca->lock = eb_lock_folder(folder, err);

	int r = ca->lock < 0 ? ca->lock : load_ca(ca, folder, err);

	/* The CA must outlast whatever it signs today. */
	if (r == 0 && !(ca->certificate && valid_for(ca->certificate, LEAF_DAYS + RENEW_DAYS)))
		r = issue_ca(ca, folder, err);
	if (r == 0)
		*out = EB_TAKE(ca);
	return r;
}

void eb_ca_close(struct eb_ca *ca)
{
	if (!ca)
		return;
	eb_close_auto(&ca->lock);
	X509_free(ca->certificate);
	EVP_PKEY_free(ca->key);
	free(ca);
}

static bool is_address(const char *name)
{
	struct in6_addr address;

	return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

static bool covers(X509 *certificate, const char *name)
{
	if (is_address(name))
		return X509_check_ip_asc(certificate, name, 0) == 1;
	return X509_check_host(certificate, name, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) ==
	       1;
}

static bool in_order(const struct eb_ca *ca, const struct eb_certificate_request *request,
		     const X509_NAME *subject, const EVP_PKEY *key)
{
	EB_AUTO(X509_free) X509 *certificate = read_certificate(request->folder, request->file);
	bool good = certificate && valid_for(certificate, RENEW_DAYS) &&
		    X509_NAME_cmp(X509_get_subject_name(certificate), subject) == 0 &&
		    X509_check_private_key(certificate, key) &&
		    X509_check_issued(ca->certificate, certificate) == X509_V_OK &&
		    X509_verify(certificate, ca->key) == 1;

	for (size_t i = 0; good && i < request->name_count; i++)
		good = covers(certificate, request->names[i]);
	ERR_clear_error();
	return good;
}

int eb_ca_ensure(const struct eb_ca *ca, const struct eb_certificate_request *request,
		 struct eb_error *err)
{
	EB_AUTO(X509_NAME_free) X509_NAME *subject = name_of(request->common_name);
	EB_AUTO(EVP_PKEY_free) EVP_PKEY *key = read_key(request->folder, request->file);
	int r = key ? 0 : create_key(request->folder, request->file, &key, err);

	if (r < 0 || (!request->renew && in_order(ca, request, subject, key)))
		return r;

	EB_AUTO(X509_free) X509 *leaf = eb_must(X509_new());
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	X509 *issuer = ca->certificate;

	for (size_t i = 0; i < request->name_count; i++)
		eb_buf_printf(&names, "%s%s:%s", i ? "," : "",
			      is_address(request->names[i]) ? "IP" : "DNS", request->names[i]);
	if (!fill(leaf, key, subject, X509_get_subject_name(issuer), LEAF_DAYS) ||
	    !extend(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") ||
	    !extend(leaf, issuer, NID_key_usage, "critical,digitalSignature") ||
	    !extend(leaf, issuer, NID_ext_key_usage, request->usage) ||
	    !extend(leaf, issuer, NID_subject_key_identifier, "hash") ||
	    !extend(leaf, issuer, NID_authority_key_identifier, "keyid") ||
	    !extend(leaf, issuer, NID_subject_alt_name, eb_buf_text(&names)))
		return openssl_failure(err, "make a certificate");
	return sign_and_write(leaf, ca->key, request->folder, request->file, err);
}

int64_t eb_certificate_expires_ns(const char *folder, const char *file)
{
	EB_AUTO(X509_free) X509 *certificate = read_certificate(folder, file);

	if (!certificate)
		return 0;

	int64_t seconds = eb_certificate_validity(certificate).until;

	return EB_MAX(EB_MIN(seconds, INT64_MAX / EB_NS_PER_SECOND), 1) * EB_NS_PER_SECOND;
}
