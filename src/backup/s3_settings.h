/* s3_settings.h - how to reach a bucket, from flags or from a stored file. No network here. */
#pragma once
#include <sys/socket.h>

#include "base/buf.h"

#define EB_S3_CONFIG_MAX ((size_t)1 << 20)
#define EB_KEEP_ALL_BACKUPS UINT64_MAX

enum eb_s3_option {
	EB_S3_ENDPOINT,
	EB_S3_ENDPOINT_CA,
	EB_S3_SKIP_SSL_VERIFY,
	EB_S3_ACCESS_KEY,
	EB_S3_SECRET_KEY,
	EB_S3_SESSION_TOKEN,
	EB_S3_BUCKET,
	EB_S3_BUCKET_LOOKUP_TYPE,
	EB_S3_FOLDER,
	EB_S3_REGION,
	EB_S3_INSECURE,
	EB_S3_TIMEOUT,
	EB_S3_PROXY,
	EB_S3_FLAG_COUNT, /* the rest can only be stored */
	EB_S3_ENDPOINT_CA_NAME = EB_S3_FLAG_COUNT,
	EB_S3_RETENTION,
	EB_S3_OPTION_COUNT,
};

/* Each option's text, or NULL. All zeros is empty. */
struct eb_s3_options {
	char *of[EB_S3_OPTION_COUNT];
	bool stored; /* they came from a file, so messages spell them as keys and not as flags */
	struct eb_buf named_ca; /* PEM, from what EB_S3_ENDPOINT_CA_NAME names */
};

/* "etcd-s3-bucket", as it is stored, and "s3-bucket", as a flag has it. */
const char *eb_s3_option_key(enum eb_s3_option option);
const char *eb_s3_option_name(enum eb_s3_option option);

/* Copies the text. Clearing wipes it. */
void eb_s3_options_set(struct eb_s3_options *options, enum eb_s3_option option, const char *text);
void eb_s3_options_clear(struct eb_s3_options *options);

/* Fills in missing credentials, and the region, from AWS's variables. */
void eb_s3_options_inherit(struct eb_s3_options *options);

/* For flags that displace a stored file: -EINVAL unless they name the endpoint, the bucket and both
 * keys. Defaults would send the backup to Amazon, under whatever keys the shell has. */
int eb_s3_options_require_complete(const struct eb_s3_options *options, struct eb_error *err);

struct eb_s3_settings {
	char *url;    /* of the bucket, ending in a slash */
	char *where;  /* "s3://bucket/folder/" */
	char *folder; /* empty, or ending in a slash */
	char *region;
	char *access_key;
	char *secret_key;
	char *session_token;	    /* or NULL */
	char *proxy;		    /* or NULL */
	const char *proxy_variable; /* if that gave the proxy; NO_PROXY then applies */
	struct eb_buf ca;	    /* PEM; empty: the system's authorities */
	bool skip_verify;
	int64_t timeout_ms; /* for one request, with its retries */
	uint64_t retention; /* 0: not set */
};

/* Checks every option and applies the defaults. Clear the settings either way. */
int eb_s3_settings_make(const struct eb_s3_options *options, struct eb_s3_settings *settings,
			struct eb_error *err);
void eb_s3_settings_clear(struct eb_s3_settings *settings);

/* Whether clouds serve a machine's metadata and credentials there. */
bool eb_is_metadata_address(const struct sockaddr *address);
