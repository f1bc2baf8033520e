#include "backup/s3_settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "base/curl.h"
#include "base/file.h"
#include "base/text.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ENDPOINT_RULE "give HOST or HOST:PORT, and nothing more"
#define DEFAULT_REGION "us-east-1"
#define DEFAULT_TIMEOUT_MS (5 * INT64_C(60000))
#define TIMEOUT_MAX_MS (24 * INT64_C(3600000))
#define NAME_MAX_BYTES 255
#define FOLDER_MAX_BYTES 900 /* S3 allows a key 1,024, with the backup's name */
#define CREDENTIAL_MAX_BYTES 8192

/* Options with their spaces trimmed, and NULL for empty ones. */
struct reader {
	const struct eb_s3_options *options;
	struct eb_error *err;
};

static int blame(const struct reader *reader, enum eb_s3_option option)
{
	return eb_error_wrap(reader->err, -EINVAL, "%s%s", reader->options->stored ? "etcd-" : "--",
			     eb_s3_option_name(option));
}

static int refuse(const struct reader *reader, enum eb_s3_option option, const char *rule)
{
	eb_error_set(reader->err, -EINVAL, "%s", rule);
	return blame(reader, option);
}

static bool made_of(const char *text, const char *allowed)
{
	return text[0] && strlen(text) <= NAME_MAX_BYTES && strspn(text, allowed) == strlen(text);
}

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static int read_switch(const struct reader *reader, enum eb_s3_option option, bool *on)
{
	const char *text = reader->options->of[option];

	if (text && eb_parse_bool(text, on, NULL) < 0)
		return refuse(reader, option, "give true or false");
	return 0;
}

static bool is_metadata_ipv4(uint32_t address)
{
	return address >> 16 == 0xa9fe ||	/* 169.254.0.0/16 */
	       address == 0x646464c8 ||		/* 100.100.100.200, Alibaba */
	       address == UINT32_C(0xa83f8110); /* 168.63.129.16, Azure */
}

bool eb_is_metadata_address(const struct sockaddr *address)
{
	static const uint8_t amazon[] = { 0xfd, 0x00, 0x0e, 0xc2 };
	static const uint8_t google[] = { 0xfd, 0x20, 0x00, 0xce };

	if (address->sa_family == AF_INET)
		return is_metadata_ipv4(
			ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr));
	if (address->sa_family != AF_INET6)
		return false;

	const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;

	if (IN6_IS_ADDR_V4MAPPED(six))
		return is_metadata_ipv4(ntohl(six->s6_addr32[3]));
	return IN6_IS_ADDR_LINKLOCAL(six) || memcmp(six, amazon, sizeof(amazon)) == 0 ||
	       memcmp(six, google, sizeof(google)) == 0;
}

/* As libcurl, which makes the requests, reads it. */
struct endpoint {
	char url[2 * NAME_MAX_BYTES];  /* "SCHEME://HOST[:PORT]/" */
	char host[NAME_MAX_BYTES + 2]; /* an IPv6 address has its brackets; too long if full */
	bool numeric;
};

/* A name is checked again as it resolves, but behind a proxy this is the only check. */
static int check_host(const struct reader *reader, struct endpoint *endpoint)
{
	struct sockaddr_in four = { .sin_family = AF_INET };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6 };
	const char *host = endpoint->host;
	EB_AUTO_FREE char *inner = eb_format("%.*s", (int)strcspn(host + 1, "]"), host + 1);
	const struct sockaddr *address = NULL;

	if (host[0] == '[' && inet_pton(AF_INET6, inner, &six.sin6_addr) == 1)
		address = (const struct sockaddr *)&six;
	else if (!made_of(host, LOWER_AND_DIGITS ".-_"))
		return refuse(reader, EB_S3_ENDPOINT, ENDPOINT_RULE);
	else if (inet_aton(host, &four.sin_addr))
		address = (const struct sockaddr *)&four;
	endpoint->numeric = address;
	if (address ? eb_is_metadata_address(address)
		    : strstr(host, "metadata.google.internal") == host)
		return refuse(reader, EB_S3_ENDPOINT,
			      "that is a cloud's metadata address; name an S3 server");
	return 0;
}

static int parse_endpoint(const struct reader *reader, const char *text, struct endpoint *endpoint)
{
	const struct eb_curl *curl = eb_curl_load(reader->err);
	char *whole = NULL;
	char *host = NULL;

	if (!curl)
		return -ELIBACC;

	CURLU *url = eb_must(curl->url());
	CURLUcode code = curl->url_set(url, CURLUPART_URL, text, 0);

	curl->url_get(url, CURLUPART_URL, &whole, 0);
	curl->url_get(url, CURLUPART_HOST, &host, 0);
	(void)snprintf(endpoint->url, sizeof(endpoint->url), "%s", whole ? whole : "");
	(void)snprintf(endpoint->host, sizeof(endpoint->host), "%s", host ? host : "");
	curl->free(whole);
	curl->free(host);
	curl->url_cleanup(url);
	/* libcurl takes an empty port, as an unset variable leaves, for the usual one. */
	if (code == CURLUE_BAD_PORT_NUMBER || ends_with(text, ":") || ends_with(text, ":/") ||
	    ends_with(endpoint->url, ":0/"))
		return refuse(reader, EB_S3_ENDPOINT, "a port is a number from 1 to 65535");
	if (code != CURLUE_OK || strpbrk(text, "@?#%") ||
	    fnmatch("http*://*/", endpoint->url, FNM_PATHNAME) != 0)
		return refuse(reader, EB_S3_ENDPOINT, ENDPOINT_RULE);
	return check_host(reader, endpoint);
}

static int read_endpoint(const struct reader *reader, const char *region, struct endpoint *endpoint)
{
	const char *given = reader->options->of[EB_S3_ENDPOINT];
	bool insecure = false;
	int r = read_switch(reader, EB_S3_INSECURE, &insecure);

	if (r < 0)
		return r;

	/* The global name answers for other regions with a redirect, and we follow none. */
	bool amazon = !given || strcasecmp(given, "s3.amazonaws.com") == 0;
	const char *scheme = insecure ? "http://" : "https://";
	EB_AUTO_FREE char *text =
		amazon ? eb_format("%ss3.%s.amazonaws.com%s", scheme, region,
				   strstr(region, "cn-") == region ? ".cn" : "")
		       : eb_format("%s%s", strstr(given, "://") ? "" : scheme, given);

	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (insecure && strstr(text, "https://") == text)
		return refuse(reader, EB_S3_INSECURE,
			      "it means HTTP, yet the endpoint says https; to accept any "
			      "certificate, use skip-ssl-verify");
	return parse_endpoint(reader, text, endpoint);
}

static int choose_lookup(const struct reader *reader, const struct endpoint *endpoint,
			 const char *bucket, bool *dns)
{
	static const char *const clouds[] = { ".amazonaws.com", ".amazonaws.com.cn",
					      ".googleapis.com", ".aliyuncs.com" };
	const char *type = reader->options->of[EB_S3_BUCKET_LOOKUP_TYPE];

	*dns = false;
	if (!type || strcasecmp(type, "auto") == 0) {
		/* A dot in the bucket's name would not match a wildcard certificate. */
		for (size_t i = 0; i < EB_COUNT(clouds); i++)
			*dns |= ends_with(endpoint->host, clouds[i]) &&
				made_of(bucket, LOWER_AND_DIGITS "-");
		return 0;
	}
	*dns = strcasecmp(type, "dns") == 0;
	if (!*dns && strcasecmp(type, "path") != 0)
		return refuse(reader, EB_S3_BUCKET_LOOKUP_TYPE, "give auto, dns or path");
	if (*dns && (endpoint->numeric || !made_of(bucket, LOWER_AND_DIGITS ".-")))
		return refuse(reader, EB_S3_BUCKET_LOOKUP_TYPE,
			      "dns needs an endpoint and a bucket that make a host name; use path");
	return 0;
}

static int read_url(const struct reader *reader, struct eb_s3_settings *settings)
{
	const char *bucket = reader->options->of[EB_S3_BUCKET];
	const char *region = reader->options->of[EB_S3_REGION];
	struct endpoint endpoint = { 0 };
	bool dns = false;

	if (!bucket)
		return refuse(reader, EB_S3_BUCKET, "it is missing; name the bucket");
	if (!made_of(bucket, LETTERS_AND_DIGITS "._-") || bucket[0] == '.')
		return refuse(reader, EB_S3_BUCKET,
			      "give only the bucket's name: letters, digits, '.', '_' and '-'");
	if (region && !made_of(region, LETTERS_AND_DIGITS "._-"))
		return refuse(reader, EB_S3_REGION, "give a name such as " DEFAULT_REGION);
	settings->region = eb_strdup(region ? region : DEFAULT_REGION);

	int r = read_endpoint(reader, settings->region, &endpoint);

	if (r == 0)
		r = choose_lookup(reader, &endpoint, bucket, &dns);
	if (r < 0)
		return r;

	int scheme = (int)(strcspn(endpoint.url, ":") + strlen("://"));

	settings->url =
		dns ? eb_format("%.*s%s.%s", scheme, endpoint.url, bucket, endpoint.url + scheme)
		    : eb_format("%s%s/", endpoint.url, bucket);
	return 0;
}

/* "a", "a/" and "/a//" are one folder. */
static int read_folder(const struct reader *reader, struct eb_s3_settings *settings)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf folder = { 0 };
	char *rest = reader->options->of[EB_S3_FOLDER];
	EB_AUTO_FREE char *copy = eb_strdup(rest);

	for (rest = copy; rest;) {
		const char *part = strsep(&rest, "/");

		if (strcmp(part, "..") == 0)
			return refuse(reader, EB_S3_FOLDER, "it may not have a '..' part");
		if (part[0] && strcmp(part, ".") != 0)
			eb_buf_printf(&folder, "%s/", part);
	}
	if (folder.size > FOLDER_MAX_BYTES || !eb_utf8_valid(eb_buf_span(&folder)))
		return refuse(reader, EB_S3_FOLDER, "give up to 900 bytes of UTF-8");
	settings->folder = eb_strdup(eb_buf_text(&folder));
	settings->where =
		eb_format("s3://%s/%s", reader->options->of[EB_S3_BUCKET], settings->folder);
	return 0;
}

/* These end up in headers. */
static int read_credential(const struct reader *reader, enum eb_s3_option option, char **value)
{
	const char *text = reader->options->of[option];

	for (const char *at = text; at && *at; at++)
		if (iscntrl((unsigned char)*at) || at - text >= CREDENTIAL_MAX_BYTES)
			return refuse(reader, option, "give one line of up to 8 KiB");
	*value = eb_strdup(text);
	return 0;
}

static int read_credentials(const struct reader *reader, struct eb_s3_settings *settings)
{
	bool stored = reader->options->stored;
	int r = read_credential(reader, EB_S3_ACCESS_KEY, &settings->access_key);

	if (r == 0)
		r = read_credential(reader, EB_S3_SECRET_KEY, &settings->secret_key);
	if (r == 0)
		r = read_credential(reader, EB_S3_SESSION_TOKEN, &settings->session_token);
	if (r == 0 && !settings->access_key)
		return refuse(
			reader, EB_S3_ACCESS_KEY,
			stored ? "it is missing; add it to the file"
			       : "it is missing; give it, or set AWS_ACCESS_KEY_ID or AWS_PROFILE");
	if (r == 0 && !settings->secret_key)
		return refuse(reader, EB_S3_SECRET_KEY,
			      stored ? "it is missing; add it to the file"
				     : "it is missing; give it, or set AWS_SECRET_ACCESS_KEY");
	return r;
}

static bool holds_certificate(struct eb_buf *pem)
{
	return strstr(eb_buf_text(pem), "-----BEGIN CERTIFICATE-----");
}

/* As in k3s: the certificates themselves, the same in base64, or a local file's path. */
static int read_given_authority(const struct reader *reader, struct eb_buf *pem)
{
	const char *text = reader->options->of[EB_S3_ENDPOINT_CA];

	if (!text)
		return 0;
	eb_buf_printf(pem, "%s\n", text);
	if (holds_certificate(pem))
		return 0;

	int size = EVP_DecodeBlock(eb_buf_reset(pem, strlen(text) + 3), (const uint8_t *)text,
				   (int)EB_MIN(strlen(text), EB_S3_CONFIG_MAX));

	pem->size = size > 0 ? strnlen((const char *)pem->data, (size_t)size) : 0;
	if (!holds_certificate(pem)) {
		pem->size = 0;
		if (eb_file_read(text, EB_S3_CONFIG_MAX, pem, reader->err) < 0)
			return blame(reader, EB_S3_ENDPOINT_CA);
	}
	if (eb_text_normalize(pem, reader->err) < 0)
		return blame(reader, EB_S3_ENDPOINT_CA);
	if (!holds_certificate(pem))
		return refuse(reader, EB_S3_ENDPOINT_CA, "it holds no certificate in PEM form");
	return 0;
}

static int read_authority(const struct reader *reader, const struct eb_buf *named,
			  struct eb_buf *pem)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf more = { 0 };
	int r = read_given_authority(reader, pem);

	if (r < 0 || !reader->options->of[EB_S3_ENDPOINT_CA_NAME])
		return r;
	eb_buf_append(&more, named->data, named->size);
	if (!holds_certificate(&more))
		return refuse(reader, EB_S3_ENDPOINT_CA_NAME,
			      "what it names holds no certificate in PEM form");
	eb_buf_printf(pem, "\n%s", eb_buf_text(&more));
	return 0;
}

static void inherit_proxy(struct eb_s3_settings *settings)
{
	static const char *const variables[][2] = { { "http_proxy", "HTTP_PROXY" },
						    { "https_proxy", "HTTPS_PROXY" } };
	const char *const *names = variables[eb_starts_with(settings->url, "https:")];

	for (size_t i = 0; i < EB_COUNT(variables[0]) && !settings->proxy; i++) {
		const char *value = getenv(names[i]);

		if (!value || !*value)
			continue;
		settings->proxy = eb_trim(eb_strdup(value));
		settings->proxy_variable = names[i];
	}
}

static int read_proxy(const struct reader *reader, struct eb_s3_settings *settings)
{
	static const char *const schemes[] = { "http://", "https://", "socks5://", "socks5h://" };
	const char *text = reader->options->of[EB_S3_PROXY];

	if (!text)
		inherit_proxy(settings);
	if (!text || strcasecmp(text, "none") == 0)
		return 0;
	for (size_t i = 0; i < EB_COUNT(schemes); i++)
		if (strncasecmp(text, schemes[i], strlen(schemes[i])) == 0)
			return read_credential(reader, EB_S3_PROXY, &settings->proxy);
	return refuse(reader, EB_S3_PROXY, "give an http://, https:// or socks5:// URL, or none");
}

/* As in k3s, 0 turns pruning off. */
static int read_retention(const struct reader *reader, uint64_t *retention)
{
	const char *text = reader->options->of[EB_S3_RETENTION];

	if (text && eb_parse_u64(text, retention, NULL) < 0)
		return refuse(reader, EB_S3_RETENTION,
			      "give the number of backups to keep, or 0 for all");
	if (text && *retention == 0)
		*retention = EB_KEEP_ALL_BACKUPS;
	return 0;
}

static int read_timeout(const struct reader *reader, int64_t *ms)
{
	const char *text = reader->options->of[EB_S3_TIMEOUT];

	*ms = DEFAULT_TIMEOUT_MS;
	if (text && (eb_parse_duration(text, ms, NULL) < 0 || *ms <= 0 || *ms > TIMEOUT_MAX_MS))
		return refuse(reader, EB_S3_TIMEOUT,
			      "give a duration such as 30s or 5m, up to 24h");
	return 0;
}

int eb_s3_settings_make(const struct eb_s3_options *options, struct eb_s3_settings *settings,
			struct eb_error *err)
{
	EB_CLEANUP(eb_s3_options_clear)
	struct eb_s3_options trimmed = { .stored = options->stored };
	const struct reader reader = { &trimmed, err };

	*settings = (struct eb_s3_settings){ 0 };
	for (enum eb_s3_option each = 0; each < EB_S3_OPTION_COUNT; each++) {
		eb_s3_options_set(&trimmed, each, options->of[each]);
		if (trimmed.of[each] && !*eb_trim(trimmed.of[each]))
			eb_s3_options_set(&trimmed, each, NULL);
	}

	int r = read_url(&reader, settings);

	if (r == 0)
		r = read_folder(&reader, settings);
	if (r == 0)
		r = read_credentials(&reader, settings);
	if (r == 0)
		r = read_authority(&reader, &options->named_ca, &settings->ca);
	if (r == 0)
		r = read_switch(&reader, EB_S3_SKIP_SSL_VERIFY, &settings->skip_verify);
	if (r == 0)
		r = read_proxy(&reader, settings);
	if (r == 0)
		r = read_retention(&reader, &settings->retention);
	return r < 0 ? r : read_timeout(&reader, &settings->timeout_ms);
}

void eb_s3_settings_clear(struct eb_s3_settings *settings)
{
	char *texts[] = { settings->url,	   settings->where,	 settings->folder,
			  settings->region,	   settings->access_key, settings->secret_key,
			  settings->session_token, settings->proxy };

	for (size_t i = 0; i < EB_COUNT(texts); i++)
		eb_secret_set(&texts[i], NULL);
	eb_buf_clear(&settings->ca);
	*settings = (struct eb_s3_settings){ 0 };
}
