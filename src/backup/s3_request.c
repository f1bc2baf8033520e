#include "backup/s3_request.h"

#include <errno.h>
#include <openssl/evp.h>
#include <string.h>
#include <time.h>

#include "backup/s3_sign.h"
#include "base/curl.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/system.h"

#define TRIES 6
#define FIRST_PAUSE_MS 100
#define CONNECT_MS 10000L
#define STALL_SECONDS 60L

struct eb_s3 {
	const struct eb_s3_settings *settings;
	const struct eb_curl *curl;
	CURLM *multi; /* keeps the connection between requests */
	CURL *handle;

	/* Of the try under way. */
	struct eb_s3_reply *reply;
	char detail[CURL_ERROR_SIZE];
	bool met_metadata_address;
	bool overlong;
};

#define SET(s3, option, value) (s3)->curl->easy_setopt((s3)->handle, CURLOPT_##option, value)

int eb_s3_open(const struct eb_s3_settings *settings, struct eb_s3 **out, struct eb_error *err)
{
	const struct eb_curl *curl = eb_curl_load(err);

	if (!curl)
		return -ELIBACC;
	*out = EB_NEW(struct eb_s3);
	**out = (struct eb_s3){ .settings = settings,
				.curl = curl,
				.multi = eb_must(curl->multi_init()),
				.handle = eb_must(curl->easy_init()) };
	return 0;
}

void eb_s3_close(struct eb_s3 *s3)
{
	if (!s3)
		return;
	s3->curl->easy_cleanup(s3->handle);
	s3->curl->multi_cleanup(s3->multi);
	free(s3);
}

void eb_s3_reply_clear(struct eb_s3_reply *reply)
{
	eb_buf_clear(&reply->body);
	eb_buf_clear(&reply->etag);
	eb_buf_clear(&reply->content_range);
	eb_s3_answer_clear(&reply->answer);
}

bool eb_s3_reply_has_code(const struct eb_s3_reply *reply, const char *code)
{
	return reply->answer.code && strcmp(reply->answer.code, code) == 0;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
	struct eb_s3 *s3 = context;

	s3->overlong = size * count > EB_S3_BODY_MAX - s3->reply->body.size;
	if (s3->overlong)
		return 0;
	eb_buf_append(&s3->reply->body, data, size * count);
	return size * count;
}

static void keep_header(char *line, const char *name, struct eb_buf *value)
{
	if (strncasecmp(line, name, strlen(name)) != 0)
		return;
	value->size = 0;
	eb_buf_printf(value, "%s", eb_trim(line + strlen(name)));
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
	EB_AUTO_FREE char *line = eb_must(strndup(data, size * count));
	struct eb_s3_reply *reply = ((struct eb_s3 *)context)->reply;

	keep_header(line, "etag:", &reply->etag);
	keep_header(line, "content-range:", &reply->content_range);
	return size * count;
}

static curl_socket_t on_connect(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
	(void)purpose;
	if (eb_is_metadata_address(&address->addr)) {
		((struct eb_s3 *)context)->met_metadata_address = true;
		return CURL_SOCKET_BAD;
	}
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int set_connection(struct eb_s3 *s3, struct eb_error *err)
{
	const struct eb_s3_settings *settings = s3->settings;
	struct curl_blob ca = { settings->ca.data, settings->ca.size, CURL_BLOB_COPY };

	s3->curl->easy_reset(s3->handle);
	if (ca.len > 0 && SET(s3, CAINFO_BLOB, &ca) != CURLE_OK)
		return eb_error_set(err, -ELIBACC,
				    "this libcurl cannot be used for S3; install 7.88 or later");
	if (ca.len > 0) {
		SET(s3, CAINFO, NULL);
		SET(s3, CAPATH, NULL);
	}
	SET(s3, SSL_VERIFYPEER, settings->skip_verify ? 0L : 1L);
	SET(s3, SSL_VERIFYHOST, settings->skip_verify ? 0L : 2L);

	/* Empty, these keep libcurl from looking at the environment; NULL has it read NO_PROXY. */
	SET(s3, PROXY, settings->proxy ? settings->proxy : "");
	SET(s3, NOPROXY, settings->proxy_variable ? NULL : "");

	SET(s3, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	SET(s3, USERAGENT, "etcdblob/" EB_VERSION);
	SET(s3, NOSIGNAL, 1L);
	SET(s3, CONNECTTIMEOUT_MS, CONNECT_MS);
	SET(s3, LOW_SPEED_LIMIT, 1L);
	SET(s3, LOW_SPEED_TIME, STALL_SECONDS);
	SET(s3, ERRORBUFFER, s3->detail);
	SET(s3, WRITEFUNCTION, on_body);
	SET(s3, WRITEDATA, s3);
	SET(s3, HEADERFUNCTION, on_header);
	SET(s3, HEADERDATA, s3);
	SET(s3, OPENSOCKETFUNCTION, on_connect);
	SET(s3, OPENSOCKETDATA, s3);
	return 0;
}

static bool has_body(const struct eb_s3_request *request)
{
	return request->method[0] == 'P'; /* PUT and POST */
}

static const void *body_of(const struct eb_s3_request *request)
{
	return request->body.size ? (const void *)request->body.data : "";
}

static void add_header(const struct eb_s3 *s3, struct curl_slist **headers, const char *name,
		       const char *value)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf line = { 0 };

	eb_buf_printf(&line, "%s: %s", name, value);
	*headers = eb_must(s3->curl->slist_append(*headers, eb_buf_text(&line)));
}

/* Clients leave out a scheme's usual port, and some gateways drop it before they check. */
static char *host_of(const char *url)
{
	const char *usual = eb_starts_with(url, "https:") ? ":443/" : ":80/";
	const char *host = strstr(url, "://") + strlen("://");
	const char *port = strstr(host, usual);

	return eb_format("%.*s", (int)(port ? (size_t)(port - host) : strcspn(host, "/")), host);
}

static struct curl_slist *make_headers(const struct eb_s3 *s3, const struct eb_s3_request *request,
				       const char *url)
{
	EB_AUTO_FREE char *host = host_of(s3->settings->url);
	struct eb_s3_hash payload = eb_s3_hash(request->body);
	time_t now = (time_t)(eb_wall_ns() / EB_NS_PER_SECOND);
	uint8_t sum[EVP_MAX_MD_SIZE];
	char md5[2 * EVP_MAX_MD_SIZE] = "";
	char time[sizeof("20260131T120000Z")] = "";
	unsigned size = 0;

	(void)strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){ 0 }));

	/* A bucket with object lock insists on this. */
	if (request->body.size > 0 &&
	    EVP_Digest(request->body.data, request->body.size, sum, &size, EVP_md5(), NULL))
		EVP_EncodeBlock((uint8_t *)md5, sum, (int)size);

	const struct eb_s3_header fields[] = {
		{ "content-md5", md5[0] ? md5 : NULL },
		{ "content-type", has_body(request) ? "application/octet-stream" : NULL },
		{ "host", host },
		{ "x-amz-content-sha256", payload.text },
		{ "x-amz-date", time },
		{ "x-amz-security-token", s3->settings->session_token },
	};
	const struct eb_s3_signing signing = {
		.method = request->method,
		.path = strchr(strstr(url, "://") + strlen("://"), '/'),
		.query = request->query ? request->query : "",
		.headers = fields,
		.header_count = EB_COUNT(fields),
		.payload_hash = payload.text,
		.time = time,
	};
	EB_AUTO_FREE char *authorization = eb_s3_sign(s3->settings, &signing);
	struct curl_slist *headers = NULL;

	for (size_t i = 0; i < EB_COUNT(fields); i++)
		if (fields[i].value)
			add_header(s3, &headers, fields[i].name, fields[i].value);
	add_header(s3, &headers, "Authorization", authorization);
	return headers;
}

/* A signature lasts 15 minutes, so each try gets its own. The caller frees the headers. */
static struct curl_slist *set_request(struct eb_s3 *s3, const struct eb_s3_request *request)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf url = { 0 };

	eb_buf_printf(&url, "%s", s3->settings->url);
	if (request->name) {
		eb_url_append_text(&url, s3->settings->folder, "/");
		eb_url_append_text(&url, request->name, "");
	}

	struct curl_slist *headers = make_headers(s3, request, eb_buf_text(&url));

	if (request->query)
		eb_buf_printf(&url, "?%s", request->query);
	SET(s3, URL, eb_buf_text(&url));
	SET(s3, CUSTOMREQUEST, request->method);
	SET(s3, RANGE, request->range);
	SET(s3, HTTPHEADER, headers);
	if (has_body(request)) {
		SET(s3, POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
		SET(s3, POSTFIELDS, body_of(request));
	}
	return headers;
}

static CURLcode try_once(const struct eb_ctx *ctx, struct eb_s3 *s3,
			 const struct eb_s3_request *request, int64_t deadline_ms)
{
	struct curl_slist *headers = set_request(s3, request);
	struct eb_s3_reply *reply = s3->reply;

	reply->body.size = reply->etag.size = reply->content_range.size = 0;
	eb_s3_answer_clear(&reply->answer);
	s3->detail[0] = '\0';
	s3->met_metadata_address = s3->overlong = false;
	SET(s3, TIMEOUT_MS, (long)EB_MAX(deadline_ms - eb_monotonic_ms(), 1));

	CURLcode result = eb_curl_perform(ctx, s3->multi, s3->handle);

	SET(s3, HTTPHEADER, NULL);
	s3->curl->slist_free_all(headers);
	reply->status = 0;
	s3->curl->easy_getinfo(s3->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	return result;
}

struct status {
	int code;
	bool transient; /* another try may go better */
};

static struct status classify_transport(const struct eb_ctx *ctx, const struct eb_s3 *s3,
					CURLcode result, struct eb_error *err)
{
	/* libcurl's detail can quote the proxy's URL, password and all. */
	bool private = s3->settings->proxy && strchr(s3->detail, '@');
	const char *why = s3->detail[0] && !private ? s3->detail : s3->curl->easy_strerror(result);
	const char *remedy = "check the endpoint";
	struct status status = { -EIO, true };

	if (eb_ctx_cancelled(ctx))
		return (struct status){ eb_error_set(err, -EINTR, "interrupted"), false };
	if (s3->met_metadata_address || s3->overlong) {
		why = s3->overlong ? "the answer is longer than was asked for"
				   : "that is a cloud's metadata address";
		status.transient = false;
	} else if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
		remedy = "give its authority as s3-endpoint-ca";
		status = (struct status){ -EACCES, false };
	} else if (result == CURLE_SSL_CONNECT_ERROR) {
		remedy = "if it serves plain HTTP, set s3-insecure";
		status.transient = !strstr(why, "wrong version number");
	} else if (result == CURLE_OPERATION_TIMEDOUT) {
		remedy = "check the endpoint, or raise s3-timeout";
		status.code = -ETIMEDOUT;
	}
	if (s3->settings->proxy_variable)
		eb_error_set(
			err, status.code,
			"no answer from %s: %s; %s; or check %s, which s3-proxy 'none' overrides",
			s3->settings->url, why, remedy, s3->settings->proxy_variable);
	else
		eb_error_set(err, status.code, "no answer from %s%s: %s; %s", s3->settings->url,
			     s3->settings->proxy ? " through the proxy" : "", why, remedy);
	return status;
}

/* Some servers quote the request in their errors. */
static void hide(char *text, const char *secret)
{
	for (char *at = text; at && secret && (at = strstr(at, secret)); at += strlen(secret))
		memset(at, '*', strlen(secret));
}

static const struct known_error {
	const char *name;
	struct status status;
	const char *remedy;
} known_errors[] = {
	{ "NoSuchKey", { -ENOENT, false }, "; 'etcdblob backup ls' lists the backups" },
	{ "NoSuchBucket", { -EIO, false }, "; make the bucket, or check its name" },
	{ "InvalidAccessKeyId", { -EACCES, false }, "; check the access key" },
	{ "SignatureDoesNotMatch", { -EACCES, false }, "; check the secret key" },
	{ "AccessDenied", { -EACCES, false }, "; check the key's rights to the bucket" },
	{ "ExpiredToken", { -EACCES, false }, "; renew the session token" },
	{ "RequestTimeTooSkewed", { -EACCES, false }, "; set this machine's clock" },
	{ "PermanentRedirect", { -EIO, false }, "; give the bucket's region or endpoint" },
	{ "AuthorizationHeaderMalformed", { -EIO, false }, "; check the region" },
	{ "QuotaExceeded", { -ENOSPC, false }, "; make room in the bucket" },
	{ "XMinioStorageFull", { -ENOSPC, false }, "; make room on the server" },
	{ "XMinioAdminBucketQuotaExceeded", { -ENOSPC, false }, "; make room in the bucket" },
	{ "RequestTimeout", { -ETIMEDOUT, true }, "" },
	{ "InternalError", { -EIO, true }, "" },
	{ "SlowDown", { -EIO, true }, "" },
	{ "BadDigest", { -EIO, true }, "" },
};

static struct status classify_error(const struct eb_s3 *s3, struct eb_error *err)
{
	const struct eb_s3_reply *reply = s3->reply;
	const struct eb_s3_answer *answer = &reply->answer;
	long status = reply->status;
	struct known_error kind = {
		.status = { status == 401 || status == 403 ? -EACCES : -EIO,
			    status == 408 || status == 429 || (status >= 500 && status != 501) },
		.remedy =
			status / 100 == 3 ? "; no redirect is followed, so check the endpoint" : "",
	};
	size_t size = answer->message ? strlen(answer->message) : 0;

	for (size_t i = 0; i < EB_COUNT(known_errors); i++)
		if (eb_s3_reply_has_code(reply, known_errors[i].name))
			kind = known_errors[i];
	hide(answer->message, s3->settings->secret_key);
	hide(answer->message, s3->settings->session_token);
	size -= size > 0 && answer->message[size - 1] == '.';
	eb_error_set(err, kind.status.code, "S3 answered %ld%s%.60s%s%.*s%s%.60s%s", status,
		     answer->code ? " " : "", answer->code ? answer->code : "", size ? ": " : "",
		     (int)EB_MIN(size, 300), size ? answer->message : "",
		     answer->region ? "; its region is " : "", answer->region ? answer->region : "",
		     kind.remedy);
	return kind.status;
}

static struct status classify_answer(const struct eb_s3 *s3, const struct eb_s3_request *request,
				     struct eb_error *err)
{
	struct eb_s3_reply *reply = s3->reply;
	bool good = reply->status / 100 == 2;

	/* Completing an upload can fail after its status of 200 was sent. */
	if (!good || request->expected)
		eb_s3_answer_parse(eb_buf_span(&reply->body), &reply->answer);
	if (!good || eb_s3_answer_is(&reply->answer, "Error"))
		return classify_error(s3, err);
	if (!request->expected || eb_s3_answer_is(&reply->answer, request->expected))
		return (struct status){ 0, false };
	eb_error_set(err, -EIO, "%s does not answer as S3 does; check the endpoint",
		     s3->settings->url);
	return (struct status){ -EIO, true };
}

/* False if there is no time for another try. */
static bool back_off(const struct eb_ctx *ctx, int tries, int64_t deadline_ms)
{
	uint64_t most = (uint64_t)FIRST_PAUSE_MS << (tries - 1);
	int64_t until_ms = eb_monotonic_ms() + (int64_t)(most / 2 + eb_random_u64() % (most / 2));

	if (until_ms >= deadline_ms)
		return false;
	eb_ctx_sleep(ctx, until_ms - eb_monotonic_ms(), NULL);
	return true;
}

int eb_s3_send(const struct eb_ctx *ctx, struct eb_s3 *s3, const struct eb_s3_request *request,
	       struct eb_s3_reply *reply, struct eb_error *err)
{
	int64_t timeout_ms = s3->settings->timeout_ms;
	int64_t deadline_ms =
		eb_monotonic_ms() +
		(request->timeout_ms ? EB_MIN(request->timeout_ms, timeout_ms) : timeout_ms);
	struct eb_error why = { 0 };
	struct status status;
	int r = set_connection(s3, err);

	if (r < 0)
		return r;
	s3->reply = reply;
	for (int tries = 1;; tries++) {
		CURLcode result = try_once(ctx, s3, request, deadline_ms);

		status = result == CURLE_OK ? classify_answer(s3, request, &why)
					    : classify_transport(ctx, s3, result, &why);
		if (!status.transient || tries == TRIES || !back_off(ctx, tries, deadline_ms))
			break;
		eb_log(EB_LOG_DEBUG, "trying again: %s", eb_error_message(&why).text);
	}
	return status.code < 0 ? eb_error_copy(err, status.code, &why) : 0;
}
