/* s3_options.c - the options as text: from flags, variables and the stored file. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "backup/s3_settings.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "config/ini.h"

#define KEY_PREFIX "etcd-"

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
};

const char *eb_s3_option_name(enum eb_s3_option option)
{
	return keys[option] + strlen(KEY_PREFIX);
}

void eb_s3_options_set(struct eb_s3_options *options, enum eb_s3_option option, const char *text)
{
	eb_secret_set(&options->of[option], text);
}

void eb_s3_options_clear(struct eb_s3_options *options)
{
	for (enum eb_s3_option each = 0; each < EB_S3_OPTION_COUNT; each++)
		eb_s3_options_set(options, each, NULL);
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

struct reading {
	struct eb_s3_options *options;
	int lines[EB_S3_OPTION_COUNT]; /* where each was set */
};

static int refuse_key(const char *written, struct eb_error *err)
{
	EB_AUTO_FREE char *key = eb_strdup(written);

	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));

	EB_AUTO_FREE char *longer =
		eb_format(KEY_PREFIX "%s%s", strncmp(key, "s3-", 3) == 0 ? "" : "s3-", key);
	bool prefixed = strncmp(key, KEY_PREFIX, strlen(KEY_PREFIX)) == 0;
	struct eb_suggestion suggestion = { .typed = prefixed ? key : longer };

	for (size_t i = 0; i < EB_COUNT(keys); i++)
		eb_suggest(&suggestion, keys[i]);
	if (suggestion.best)
		return eb_error_set(err, -EINVAL, "unknown key '%s'; did you mean '%s'?", key,
				    suggestion.best);
	/* What is not like a key may be the rest of a secret, so it is not shown. */
	return eb_error_set(err, -EINVAL, "unknown key; 'etcdblob help backup' lists the keys");
}

static int take_entry(const struct eb_ini_entry *entry, void *context, struct eb_error *err)
{
	struct reading *reading = context;
	enum eb_s3_option option = 0;

	/* A heading, and k3s's switch, get copied with the rest. */
	if (!entry->key || eb_ini_key_is(entry->key, "etcd-s3"))
		return 0;
	while (option < EB_S3_OPTION_COUNT && !eb_ini_key_is(entry->key, keys[option]))
		option++;
	if (option == EB_S3_OPTION_COUNT)
		return refuse_key(entry->key, err);
	if (reading->lines[option])
		return eb_error_set(err, -EINVAL, "'%s' is on line %d already; keep one of the two",
				    keys[option], reading->lines[option]);
	eb_s3_options_set(reading->options, option, *entry->value ? entry->value : NULL);
	reading->lines[option] = entry->line;
	return 0;
}

int eb_s3_options_parse(struct eb_span text, struct eb_s3_options *options, struct eb_error *err)
{
	const struct eb_ini_reader reader = {
		.pem_key = keys[EB_S3_ENDPOINT_CA],
		.take = take_entry,
		.context = &(struct reading){ .options = options },
	};

	*options = (struct eb_s3_options){ .stored = true };
	return eb_ini_read(&reader, text, err);
}

#define MANIFEST_LINES 12 /* about what a Secret in YAML has beside its keys */

enum eb_s3_likeness eb_s3_likeness(struct eb_span bytes)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	size_t settings = 0;
	size_t others = 0;
	bool has_secret = false;

	eb_buf_append(&text, bytes.data, bytes.size);
	if (eb_text_normalize(&text, NULL) < 0)
		return EB_S3_UNLIKE;
	for (char *rest = (char *)eb_buf_text(&text); rest;) {
		const char *line = eb_trim(strsep(&rest, "\n"));
		const char *key = line + strspn(line, "\t #;\"'\xc2\xa0");
		bool is_setting =
			strncasecmp(key, "etcd-s3", 7) == 0 || strncasecmp(key, "etcd_s3", 7) == 0;

		has_secret |= is_setting && strncasecmp(key + 7 + !!key[7], "secret", 6) == 0;
		settings += is_setting;
		others += !is_setting && *line && !strchr("#;", *line);
	}
	/* A typing mistake leaves the key just as readable. A page that only quotes settings has
	 * more lines of its own. */
	if (has_secret && others <= settings + MANIFEST_LINES)
		return EB_S3_SETTINGS;
	return settings > 0 ? EB_S3_RESEMBLES : EB_S3_UNLIKE;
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
