/* s3_sign.h - AWS Signature Version 4. No I/O.
 *
 * libcurl can sign, but 8.14 to 8.18 get a '+' in the query wrong, and Amazon puts one in its
 * continuation tokens.
 */
#pragma once
#include "backup/s3_settings.h"

struct eb_s3_header {
	const char *name;  /* in lower case */
	const char *value; /* NULL: it is not sent */
};

struct eb_s3_signing {
	const char *method;
	const char *path;  /* encoded */
	const char *query; /* encoded, sorted by name, each name with its '='; may be empty */
	const struct eb_s3_header *headers; /* sorted by name */
	size_t header_count;
	const char *payload_hash;
	const char *time; /* 20260131T120000Z */
};

/* The value of the Authorization header. The caller frees it. */
char *eb_s3_sign(const struct eb_s3_settings *settings, const struct eb_s3_signing *request);

struct eb_s3_hash {
	char text[65];
};

/* SHA-256, in hexadecimal. */
struct eb_s3_hash eb_s3_hash(struct eb_span bytes);
