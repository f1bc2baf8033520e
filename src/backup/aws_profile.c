#include "backup/aws_profile.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "config/ini.h"

static const struct {
	const char *key;
	enum eb_s3_option option;
} fields[] = {
	{ "aws-access-key-id", EB_S3_ACCESS_KEY },
	{ "aws-secret-access-key", EB_S3_SECRET_KEY },
	{ "aws-session-token", EB_S3_SESSION_TOKEN },
	{ "region", EB_S3_REGION },
};

struct reading {
	const char *profile;
	struct eb_s3_options *options;
	bool inside;
	bool found;
};

static int take_entry(const struct eb_ini_entry *entry, void *context, struct eb_error *err)
{
	static const char label[] = "profile "; /* as the config file has it */
	struct reading *reading = context;

	(void)err;
	if (!entry->key) {
		const char *name = entry->value;

		if (eb_starts_with(name, label))
			name += strlen(label) + strspn(name + strlen(label), " \t");
		reading->inside = strcmp(name, reading->profile) == 0;
		reading->found |= reading->inside;
		return 0;
	}
	for (size_t i = 0; reading->inside && *entry->value && i < EB_COUNT(fields); i++)
		if (eb_ini_key_is(entry->key, fields[i].key))
			eb_s3_options_set(reading->options, fields[i].option, entry->value);
	return 0;
}

/* Other lines, such as a credential_process with its quotes, need not follow our rules. */
static void blank_other_lines(char *text)
{
	for (char *line = text; *line; line += *line == '\n') {
		const char *start = line + strspn(line, " \t\xc2\xa0");
		size_t length = strcspn(line, "\n");

		if (*start != '[' && strncasecmp(start, "aws", 3) != 0 &&
		    strncasecmp(start, "region", 6) != 0)
			memset(line, ' ', length);
		line += length;
	}
}

int eb_aws_profile_parse(struct eb_span bytes, const char *path, const char *profile,
			 struct eb_s3_options *options, struct eb_error *err)
{
	struct reading reading = { .profile = profile, .options = options };
	const struct eb_ini_reader reader = { .path = path,
					      .take = take_entry,
					      .context = &reading };
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };

	eb_buf_reserve(&text, bytes.size + 1); /* growing would leave a copy behind */
	eb_buf_append(&text, bytes.data, bytes.size);
	if (eb_text_normalize(&text, err) < 0)
		return eb_error_wrap(err, -EINVAL, "%s", path);
	blank_other_lines((char *)eb_buf_text(&text));

	int r = eb_ini_read(&reader, eb_buf_span(&text), err);

	return r < 0 ? r : reading.found;
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* The caller frees it. */
static char *path_of(const char *chosen, const char *usual)
{
	const char *path = chosen ? chosen : usual;
	const char *home = variable("HOME");

	if (!eb_starts_with(path, "~/"))
		return eb_strdup(path);
	return eb_format("%s%s", home ? home : "/nonexistent", path + 1);
}

static int read_file(const char *path, bool must_exist, const char *profile,
		     struct eb_s3_options *options, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = eb_file_read(path, EB_S3_CONFIG_MAX, &text, err);

	if ((r == -ENOENT || r == -ENOTDIR) && !must_exist)
		return 0;
	return r < 0 ? eb_error_wrap(err, -EINVAL, "AWS's profiles")
		     : eb_aws_profile_parse(eb_buf_span(&text), path, profile, options, err);
}

int eb_aws_profile_inherit(struct eb_s3_options *options, struct eb_error *err)
{
	if (options->of[EB_S3_ACCESS_KEY] || options->of[EB_S3_SECRET_KEY])
		return 0;

	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options found = { 0 };
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options configured = { 0 };
	const char *chosen = variable("AWS_SHARED_CREDENTIALS_FILE");
	const char *named = variable("AWS_PROFILE");
	const char *profile = named ? named : "default";
	EB_AUTO_FREE char *credentials = path_of(chosen, "~/.aws/credentials");
	EB_AUTO_FREE char *config = path_of(variable("AWS_CONFIG_FILE"), "~/.aws/config");
	int is_there = read_file(credentials, chosen, profile, &found, err);
	int r = is_there < 0 ? is_there : read_file(config, false, profile, &configured, err);

	if (r < 0)
		return r;
	if (!is_there && r == 0 && !named && !chosen)
		return 0;
	if (!is_there && r == 0)
		return eb_error_set(err, -EINVAL,
				    "%s has no [%s]; set AWS_PROFILE to one that it has",
				    credentials, profile);

	/* Keys and their token come from one file, or they would not fit. */
	const struct eb_s3_options *keys = found.of[EB_S3_ACCESS_KEY] ? &found : &configured;

	if (!keys->of[EB_S3_ACCESS_KEY] || !keys->of[EB_S3_SECRET_KEY])
		return eb_error_set(
			err, -EINVAL,
			"the profile '%s' in %s lacks aws_access_key_id or "
			"aws_secret_access_key; add them, or set AWS_ACCESS_KEY_ID and "
			"AWS_SECRET_ACCESS_KEY, as 'aws configure export-credentials' prints them",
			profile, is_there ? credentials : config);
	eb_s3_options_set(options, EB_S3_ACCESS_KEY, keys->of[EB_S3_ACCESS_KEY]);
	eb_s3_options_set(options, EB_S3_SECRET_KEY, keys->of[EB_S3_SECRET_KEY]);
	eb_s3_options_set(options, EB_S3_SESSION_TOKEN, keys->of[EB_S3_SESSION_TOKEN]);
	if (!options->of[EB_S3_REGION])
		eb_s3_options_set(
			options, EB_S3_REGION,
			(found.of[EB_S3_REGION] ? &found : &configured)->of[EB_S3_REGION]);
	return 0;
}
