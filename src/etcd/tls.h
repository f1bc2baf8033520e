/* tls.h - the certificates and key that a connection uses, read from the user's files. */
#pragma once
#include <openssl/types.h>

#include "base/buf.h"

/* Any may be NULL, but `cert` and `key` go together. */
struct eb_tls_files {
	char *cacert;
	char *cert;
	char *key;
};

/* PEM text with a NUL after it. No roots: the system's. No chain: no client certificate. */
struct eb_tls {
	struct eb_buf roots;
	struct eb_buf chain;
	struct eb_buf key;
};

/* Fails with -EACCES, naming the file, unless they are all readable, current and fit together. */
int eb_tls_load(const struct eb_tls_files *files, struct eb_tls *tls, struct eb_error *err);

struct eb_tls eb_tls_copy(const struct eb_tls *tls);
bool eb_tls_equal(const struct eb_tls *a, const struct eb_tls *b);
void eb_tls_clear(struct eb_tls *tls);

/* Fails with -EACCES if the client certificate is outside its dates now. */
int eb_tls_check_dates(const struct eb_tls *tls, struct eb_error *err);

/* In seconds since 1970. */
struct eb_validity {
	int64_t from;
	int64_t until;
};

struct eb_validity eb_certificate_validity(const X509 *certificate);

/* Of the first certificate in PEM text, or of the one that lasts `longest`. */
struct eb_validity eb_tls_validity(const struct eb_buf *pem, bool longest);

/* Sets up an OpenSSL context to trust and present what gRPC would. */
void eb_tls_configure(const struct eb_tls *tls, SSL_CTX *context);
