/* s3_options.c - the options as text: from flags and variables. */
#include <errno.h>
#include <string.h>

#include "backup/s3_settings.h"
#include "base/memory.h"
#include "base/text.h"

static const char *const keys[EB_S3_OPTION_COUNT] = {
	[EB_S3_ENDPOINT] = "etcd-s3-endpoint",
	[EB_S3_ENDPOINT_CA] = "etcd-s3-endpoint-ca",
	[EB_S3_SKIP_SSL_VERIFY] = "etcd-s3-skip-ssl-verify",
	[EB_S3_ACCESS_KEY] = "etcd-s3-access-key",
	[EB_S3_SECRET_KEY] = "etcd-s3-secret-key",
	[EB_S3_SESSION_TOKEN] = "etcd-s3-session-token",
	[EB_S3_BUCKET] = "etcd-s3-bucket",
	[EB_S3_BUCKET_LOOKUP_TYPE] = "etcd-s3-bucket-lookup-type",
	[EB_S3_FOLDER] = "etcd-s3-folder",
	[EB_S3_REGION] = "etcd-s3-region",
	[EB_S3_INSECURE] = "etcd-s3-insecure",
	[EB_S3_TIMEOUT] = "etcd-s3-timeout",
	[EB_S3_PROXY] = "etcd-s3-proxy",
	[EB_S3_ENDPOINT_CA_NAME] = "etcd-s3-endpoint-ca-name",
	[EB_S3_RETENTION] = "etcd-s3-retention",
};

const char *eb_s3_option_key(enum eb_s3_option option)
{
	return keys[option];
}

const char *eb_s3_option_name(enum eb_s3_option option)
{
	return keys[option] + strlen("etcd-");
}

void eb_s3_options_set(struct eb_s3_options *options, enum eb_s3_option option, const char *text)
{
	eb_secret_set(&options->of[option], text);
}

void eb_s3_options_clear(struct eb_s3_options *options)
{
	for (enum eb_s3_option each = 0; each < EB_S3_OPTION_COUNT; each++)
		eb_s3_options_set(options, each, NULL);
	eb_buf_clear(&options->named_ca);
}

static bool inherit(struct eb_s3_options *options, enum eb_s3_option option, const char *variable)
{
	const char *value = getenv(variable);

	if (options->of[option] || !value || !*value)
		return false;
	eb_s3_options_set(options, option, value);
	return true;
}

void eb_s3_options_inherit(struct eb_s3_options *options)
{
	inherit(options, EB_S3_ACCESS_KEY, "AWS_ACCESS_KEY_ID");

	/* A token belongs to one pair of keys, and would spoil another. */
	const char *secret = getenv("AWS_SECRET_ACCESS_KEY");

	inherit(options, EB_S3_SECRET_KEY, "AWS_SECRET_ACCESS_KEY");
	if (!secret || !*secret || strcmp(secret, options->of[EB_S3_SECRET_KEY]) == 0)
		inherit(options, EB_S3_SESSION_TOKEN, "AWS_SESSION_TOKEN");
	if (!inherit(options, EB_S3_REGION, "AWS_REGION"))
		inherit(options, EB_S3_REGION, "AWS_DEFAULT_REGION");
}

int eb_s3_options_require_complete(const struct eb_s3_options *options, struct eb_error *err)
{
	static const enum eb_s3_option needed[] = { EB_S3_ENDPOINT, EB_S3_BUCKET, EB_S3_ACCESS_KEY,
						    EB_S3_SECRET_KEY };
	EB_CLEANUP(eb_buf_clear) struct eb_buf missing = { 0 };

	for (size_t i = 0; i < EB_COUNT(needed); i++) {
		char *value = NULL;

		eb_secret_set(&value, options->of[needed[i]]);
		if (!value || !*eb_trim(value))
			eb_buf_printf(&missing, "%s--%s", missing.size ? ", " : "",
				      eb_s3_option_name(needed[i]));
		eb_secret_set(&value, NULL);
	}
	if (missing.size == 0)
		return 0;
	return eb_error_set(err, -EINVAL,
			    "an --s3-* flag replaces all the settings in --s3-config; give %s as "
			    "well, or leave the flags out and change the file",
			    eb_buf_text(&missing));
}
