/* certificate.h - the private CA and the certificates that it issues. All keys are ECDSA P-256.
 *
 * Renewal keeps the key, the CA's too. So it replaces one file, which no reader can catch half
 * done, and old and new certificates trust each other throughout a rolling restart.
 */
#pragma once
#include <stdint.h>

#include "base/memory.h"

struct eb_ca;

/* Loads the CA in this folder, creating or renewing it as needed, and holds the folder's lock. */
int eb_ca_open(const char *folder, struct eb_ca **out, struct eb_error *err);
void eb_ca_close(struct eb_ca *ca);
EB_DEFINE_AUTO(struct eb_ca, eb_ca_close)

struct eb_certificate_request {
	const char *folder;
	const char *file; /* stored as FILE.crt and FILE.key */
	const char *common_name;
	const char *usage;  /* "serverAuth", "clientAuth", or both with a comma */
	char *const *names; /* host names and addresses */
	size_t name_count;
	bool renew; /* even if it is in order */
};

/* Issues the certificate, for a year, unless there is one from this CA that matches its key and
 * the request and has over 30 days left. */
int eb_ca_ensure(const struct eb_ca *ca, const struct eb_certificate_request *request,
		 struct eb_error *err);

/* When FOLDER/FILE.crt ends, or 0 if it cannot be read. */
int64_t eb_certificate_expires_ns(const char *folder, const char *file);
