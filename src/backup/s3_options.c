/* s3_options.c - the options as text: from flags, variables and the stored file. */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "backup/s3_settings.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "base/text.h"
#include "config/ini_text.h"

#define KEY_PREFIX "etcd-"
#define NO_BREAK_SPACE "\xc2\xa0"
#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END "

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
	char *old = options->of[option];

	options->of[option] = eb_strdup(text);
	if (old)
		explicit_bzero(old, strlen(old));
	free(old);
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

/* inih splits keys from values. Certificates span lines, so they are taken out before it. */
struct parser {
	struct eb_s3_options *options;
	char *rest; /* NULL after the last line */
	int line;
	int lines[EB_S3_OPTION_COUNT];
	bool after_ca; /* the last key was the authority's */
	bool in_pem;
	struct eb_buf pem;
	int result;
	struct eb_error *err;
};

EB_PRINTF(2, 3)
static void complain(struct parser *parser, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	parser->result = eb_error_set(parser->err, -EINVAL, "line %d: %s", parser->line, text);
}

static void take_pem_line(struct parser *parser, const char *line)
{
	parser->in_pem = !strstr(line, PEM_END);
	eb_buf_printf(&parser->pem, "%.*s\n", (int)strcspn(line, "\"'"), line);
}

/* They come with text that was copied from a web page. One within a word is left alone. */
static char *trim_no_break_spaces(char *line)
{
	for (char *at = line; (at = strstr(at, NO_BREAK_SPACE)); at += 2)
		if (at == line || strchr(" \t=:", at[-1]) || strchr(" \t=:", at[2]))
			at[0] = at[1] = ' ';
	return eb_trim(line);
}

static char *next_line(char *out, int room, void *stream)
{
	struct parser *parser = stream;

	if (!parser->rest || parser->result < 0)
		return NULL;

	/* Trimmed, because inih takes an indented line for more of the value above it. */
	char *line = trim_no_break_spaces(strsep(&parser->rest, "\n"));

	parser->line++;
	out[0] = '\0';
	if (parser->in_pem || (parser->after_ca && strstr(line, PEM_BEGIN) == line))
		take_pem_line(parser, line);
	else if (eb_ini_is_blank(line) || strcmp(line, "---") == 0)
		return out;
	else if (snprintf(out, (size_t)room, "%s", line) >= room - 2)
		complain(parser, "it is over %d bytes long", room - 3);
	return parser->result < 0 ? NULL : out;
}

static void complain_of_key(struct parser *parser, const char *key)
{
	EB_AUTO_FREE char *longer =
		eb_format(KEY_PREFIX "%s%s", strncmp(key, "s3-", 3) == 0 ? "" : "s3-", key);
	bool prefixed = strncmp(key, KEY_PREFIX, strlen(KEY_PREFIX)) == 0;
	struct eb_suggestion suggestion = { .typed = prefixed ? key : longer };

	for (size_t i = 0; i < EB_COUNT(keys); i++)
		eb_suggest(&suggestion, keys[i]);

	/* What is not like a key may be the rest of a secret, so it is not shown. */
	if (suggestion.best)
		complain(parser, "unknown key '%s'; did you mean '%s'?", key, suggestion.best);
	else
		complain(parser, "unknown key; 'etcdblob help backup' lists the keys");
}

static void set_value(struct parser *parser, enum eb_s3_option option, const char *written)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf copy = { 0 };
	const char *pem = option == EB_S3_ENDPOINT_CA ? strstr(written, PEM_BEGIN) : NULL;

	eb_buf_append(&copy, written, strlen(written) + 1);

	const char *value = eb_ini_bare_value((char *)copy.data);

	if (parser->lines[option])
		complain(parser, "'%s' is on line %d already; keep one of the two", keys[option],
			 parser->lines[option]);
	else if (pem)
		take_pem_line(parser, pem);
	else if (!value)
		complain(parser, "the quote in the value of '%s' does not end with the line",
			 keys[option]);
	else
		eb_s3_options_set(parser->options, option, *value ? value : NULL);
	parser->lines[option] = parser->line;
}

static int take_pair(void *user, const char *section, const char *written, const char *value)
{
	EB_AUTO_FREE char *key = eb_strdup(written);
	struct parser *parser = user;
	enum eb_s3_option option = 0;

	(void)section;
	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	while (option < EB_S3_OPTION_COUNT && strcmp(key, keys[option]) != 0)
		option++;
	parser->after_ca = option == EB_S3_ENDPOINT_CA;
	if (option < EB_S3_OPTION_COUNT)
		set_value(parser, option, value);
	else if (strcmp(key, "etcd-s3") != 0) /* k3s's switch, which gets copied with the rest */
		complain_of_key(parser, key);
	return parser->result == 0;
}

int eb_s3_options_parse(struct eb_span text, struct eb_s3_options *options, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf copy = { 0 };

	*options = (struct eb_s3_options){ .stored = true };
	eb_buf_append(&copy, text.data, text.size);

	int r = eb_text_normalize(&copy, err);

	if (r < 0)
		return r;

	struct parser parser = { options, (char *)eb_buf_text(&copy), .err = err };

	eb_ini_prepare();
	if (ini_parse_stream(next_line, &parser, take_pair, &parser) != 0 && parser.result == 0)
		complain(&parser, "expected 'key = value'");
	if (parser.in_pem && parser.result == 0)
		complain(&parser, "the certificate has no END line");
	if (parser.pem.size > 0)
		eb_s3_options_set(options, EB_S3_ENDPOINT_CA, eb_buf_text(&parser.pem));
	eb_buf_clear(&parser.pem);
	return parser.result;
}
