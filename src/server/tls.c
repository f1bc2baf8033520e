#include "server/tls.h"

#include <errno.h>

#include "base/file.h"
#include "base/library.h"
#include "base/log.h"
#include "base/text.h"

#define CHAIN_MAX 16

/* Loaded only to serve HTTPS; see http_library.h. The last two are variables. */
/* clang-format off */
#define SYMBOLS(X) \
	X(certificate_allocate_credentials) \
	X(certificate_free_credentials) \
	X(certificate_set_x509_key_mem) \
	X(pcert_list_import_x509_raw) \
	X(privkey_deinit) \
	X(privkey_import_x509_raw) \
	X(privkey_init) \
	X(strerror) \
	X(calloc) \
	X(free)
/* clang-format on */

#define FIELD(name) __typeof__(gnutls_##name) *(name);
#define SYMBOL(name) { "gnutls_" #name, &gnutls.name },

static struct {
	SYMBOLS(FIELD)
} gnutls;

struct pair {
	struct eb_buf cert;
	struct eb_buf key;
};

static struct {
	pthread_mutex_t mutex;
	const char *cert_path;
	const char *key_path;
	struct pair pair;
	bool warned;
} current = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static void pair_clear(struct pair *pair)
{
	eb_buf_clear(&pair->cert);
	eb_buf_wipe(&pair->key);
}

static gnutls_datum_t datum_of(const struct eb_buf *pem)
{
	return (gnutls_datum_t){ pem->data, (unsigned)pem->size };
}

static int read_pem(const char *path, const struct eb_buf *earlier, struct eb_buf *pem,
		    struct eb_error *err)
{
	if (earlier->size > 0 && !eb_file_can_reread(path)) {
		eb_buf_append(pem, earlier->data, earlier->size);
		return 0;
	}

	int r = eb_file_read(path, EB_MIB, pem, err);

	if (r == 0 && eb_text_normalize(pem, err) < 0)
		return eb_error_wrap(err, -EINVAL, "%s is not a PEM file", path);
	return r;
}

static int check_pair(const struct pair *pair, struct eb_error *err)
{
	gnutls_certificate_credentials_t credentials = NULL;
	gnutls_datum_t cert = datum_of(&pair->cert);
	gnutls_datum_t key = datum_of(&pair->key);
	int r = gnutls.certificate_allocate_credentials(&credentials);

	if (r == 0) {
		r = gnutls.certificate_set_x509_key_mem(credentials, &cert, &key,
							GNUTLS_X509_FMT_PEM);
		gnutls.certificate_free_credentials(credentials);
	}
	if (r < 0)
		return eb_error_set(err, -EINVAL,
				    "--tls-cert and --tls-key must be a pair, in PEM: %s",
				    gnutls.strerror(r));
	return 0;
}

/* Returns 1 if the pair has changed. */
static int read_pair(struct eb_error *err)
{
	EB_CLEANUP(pair_clear) struct pair fresh = { 0 };
	int r = read_pem(current.cert_path, &current.pair.cert, &fresh.cert, err);

	if (r == 0)
		r = read_pem(current.key_path, &current.pair.key, &fresh.key, err);
	if (r < 0 || (fresh.cert.size > 0 &&
		      eb_span_equal(eb_buf_span(&fresh.cert), eb_buf_span(&current.pair.cert)) &&
		      eb_span_equal(eb_buf_span(&fresh.key), eb_buf_span(&current.pair.key))))
		return r;
	r = check_pair(&fresh, err);
	if (r < 0)
		return r;
	pair_clear(&current.pair);
	current.pair = fresh;
	fresh = (struct pair){ 0 };
	return 1;
}

int eb_server_tls_load(const char *cert_path, const char *key_path, struct eb_error *err)
{
	const struct eb_symbol symbols[] = { SYMBOLS(SYMBOL) };
	int r = eb_library_load("libgnutls.so.30", "libgnutls30", symbols, EB_COUNT(symbols), err);

	current.cert_path = cert_path;
	current.key_path = key_path;
	if (r == 0)
		r = read_pair(err);
	return EB_MIN(r, 0);
}

void eb_server_tls_clear(void)
{
	pair_clear(&current.pair);
}

static void follow_files(void)
{
	struct eb_error why = { 0 };
	int r = read_pair(&why);

	if (r > 0)
		eb_log(EB_LOG_INFO, "serving the new certificate in %s", current.cert_path);
	if (r < 0 && !current.warned)
		eb_log(EB_LOG_WARNING, "keeping the earlier certificate: %s",
		       eb_error_message(&why).text);
	current.warned = r < 0;
}

/* GnuTLS frees what it is given. */
int eb_server_tls_retrieve(gnutls_session_t session, const struct gnutls_cert_retr_st *info,
			   gnutls_pcert_st **chain, unsigned *chain_size,
			   gnutls_ocsp_data_st **ocsp, unsigned *ocsp_size, gnutls_privkey_t *key,
			   unsigned *flags)
{
	EB_LOCK_SCOPE(&current.mutex);

	(void)session;
	(void)info;
	follow_files();
	*ocsp = NULL;
	*ocsp_size = 0;
	*flags = GNUTLS_CERT_RETR_DEINIT_ALL;
	*chain_size = CHAIN_MAX;
	if (gnutls.privkey_init(key) < 0)
		return -1;
	*chain = eb_must((*gnutls.calloc)(CHAIN_MAX, sizeof(**chain)));

	gnutls_datum_t cert_pem = datum_of(&current.pair.cert);
	gnutls_datum_t key_pem = datum_of(&current.pair.key);

	if (gnutls.privkey_import_x509_raw(*key, &key_pem, GNUTLS_X509_FMT_PEM, NULL, 0) == 0 &&
	    gnutls.pcert_list_import_x509_raw(*chain, chain_size, &cert_pem, GNUTLS_X509_FMT_PEM,
					      0) == 0)
		return 0;
	gnutls.privkey_deinit(*key);
	(*gnutls.free)(*chain);
	return -1;
}
