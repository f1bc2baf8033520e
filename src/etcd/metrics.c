#include "etcd/metrics.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/curl.h"
#include "etcd/connection.h"
#include "etcd/maintenance.h"
#include "etcd/state.h"

#define MAX_PAGE_BYTES (64 * EB_MIB)

/* The quota can be had in other ways, so it is not worth a whole timeout. */
#define MAX_WAIT_MS 3000

static bool parse_line(const char *line, const char *name, double *value)
{
	if (strncmp(line, name, strlen(name)) != 0)
		return false;
	line += strlen(name);
	if (*line == '{' && strrchr(line, '}'))
		line = strrchr(line, '}') + 1;
	if (*line != ' ' && *line != '\t')
		return false;

	locale_t plain = eb_must(newlocale(LC_ALL_MASK, "C", (locale_t)0));
	char *end;

	*value = strtod_l(line, &end, plain);
	freelocale(plain);
	return end != line && strchr(" \t\r", *end) && !isnan(*value);
}

void eb_metric_scan(struct eb_metric_scanner *scanner, struct eb_span bytes)
{
	for (size_t i = 0; i < bytes.size && !scanner->found; i++) {
		bool fits = scanner->length < sizeof(scanner->line);

		if (bytes.data[i] != '\n') {
			if (fits)
				scanner->line[scanner->length++] = (char)bytes.data[i];
			continue;
		}
		if (fits) {
			scanner->line[scanner->length] = '\0';
			scanner->found = parse_line(scanner->line, scanner->name, &scanner->value);
		}
		scanner->length = 0;
	}
}

struct download {
	const struct eb_curl *curl;
	CURL *handle;
	struct eb_metric_scanner scanner;
	size_t bytes;
	struct curl_slist *route;
};

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct download *download = context;

	eb_metric_scan(&download->scanner, eb_span_of(data, size * count));
	download->bytes += size * count;
	return download->scanner.found || download->bytes > MAX_PAGE_BYTES ? 0 : size * count;
}

static void set_pem(const struct download *download, CURLoption option, const struct eb_buf *pem)
{
	struct curl_blob blob = { pem->data, pem->size, CURL_BLOB_NOCOPY };

	if (pem->size > 0)
		download->curl->easy_setopt(download->handle, option, &blob);
}

static void configure(const struct eb_ctx *ctx, struct download *download,
		      const struct eb_connection *connection, const struct eb_tls *tls)
{
	const struct eb_endpoint *endpoint = &connection->target;
	EB_AUTO_FREE char *authority = eb_endpoint_authority(endpoint);
	EB_AUTO_FREE char *url =
		eb_format("http%s://%s/metrics", endpoint->tls ? "s" : "", authority);
	const struct eb_curl *curl = download->curl;
	CURL *handle = download->handle;
	int64_t timeout_ms = eb_etcd_call_timeout_ms(ctx, connection->etcd);

	if (endpoint->route.count > 0) {
		const char *address = endpoint->route.addresses[0];
		EB_AUTO_FREE char *rule =
			eb_format(strchr(address, ':') ? "::[%s]:" : "::%s:", address);

		download->route = eb_must(curl->slist_append(NULL, rule));
	}
	curl->easy_setopt(handle, CURLOPT_CONNECT_TO, download->route);
	curl->easy_setopt(handle, CURLOPT_URL, url);
	curl->easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, endpoint->path);
	curl->easy_setopt(handle, CURLOPT_PROXY, "");
	curl->easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl->easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "gzip");
	curl->easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
	curl->easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)EB_MIN(timeout_ms, MAX_WAIT_MS));
	curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
	curl->easy_setopt(handle, CURLOPT_WRITEDATA, download);
	if (tls->roots.size > 0) {
		curl->easy_setopt(handle, CURLOPT_CAINFO, NULL);
		curl->easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	set_pem(download, CURLOPT_CAINFO_BLOB, &tls->roots);
	set_pem(download, CURLOPT_SSLCERT_BLOB, &tls->chain);
	set_pem(download, CURLOPT_SSLKEY_BLOB, &tls->key);
}

static int read_metric(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		       const char *name, double *value, struct eb_error *err)
{
	struct download download = { .curl = eb_curl_load(err), .scanner.name = name };

	if (!download.curl)
		return eb_error_wrap(err, -ENODATA, "cannot read etcd's metrics");

	struct eb_connection *connection = eb_connection_acquire(etcd, endpoint);
	const char *address = eb_etcd_endpoint_name(etcd, connection->endpoint);
	EB_CLEANUP(eb_tls_clear) struct eb_tls tls = eb_connection_fresh_tls(connection);

	download.handle = eb_must(download.curl->easy_init());
	configure(ctx, &download, connection, &tls);

	CURLM *multi = eb_must(download.curl->multi_init());
	CURLcode result = eb_curl_perform(ctx, multi, download.handle);

	download.curl->multi_cleanup(multi);
	download.curl->easy_cleanup(download.handle);
	download.curl->slist_free_all(download.route);
	eb_connection_release(connection);
	*value = download.scanner.value;
	if (download.scanner.found)
		return 0;
	if (eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted while waiting for etcd");

	bool unreachable = result == CURLE_COULDNT_CONNECT || result == CURLE_OPERATION_TIMEDOUT ||
			   result == CURLE_COULDNT_RESOLVE_HOST;

	return eb_error_set(err, unreachable ? -ETIMEDOUT : -ENODATA,
			    "cannot read %s from %s/metrics: %s", name, address,
			    result == CURLE_OK ? "it is not listed"
					       : download.curl->easy_strerror(result));
}

static uint64_t whole_number(double value)
{
	if (value >= (double)INT64_MAX)
		return INT64_MAX;
	return value > 0 ? (uint64_t)value : 0;
}

int eb_etcd_metric(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		   const char *name, uint64_t *value, struct eb_error *err)
{
	double sample = 0;
	int r = read_metric(ctx, etcd, endpoint, name, &sample, err);

	if (r == 0)
		*value = whole_number(sample);
	return r;
}

int eb_etcd_metrics_quota(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  uint64_t *bytes, struct eb_error *err)
{
	double sample = 0;
	int r = read_metric(ctx, etcd, endpoint, "etcd_server_quota_backend_bytes", &sample, err);

	if (r < 0)
		return r;
	if (sample >= 0 && sample < 1) /* a gRPC proxy, which has no store of its own */
		return eb_error_set(err, -ENODATA,
				    "etcd's metrics show no quota; give it with --quota");
	*bytes = sample < 0 ? EB_NO_QUOTA : whole_number(sample);
	return 0;
}
