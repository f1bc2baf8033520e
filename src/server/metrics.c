#include "server/metrics.h"

#include <inttypes.h>
#include <string.h>

#define FAMILY "etcdblob_http_"

static const char *const method_names[EB_METHOD_COUNT] = {
	"GET", "POST", "DELETE", "LOCK", "UNLOCK", "other",
};

static const struct {
	int64_t ms;
	const char *label;
} buckets[EB_DURATION_BUCKETS] = {
	{ 10, "0.01" }, { 50, "0.05" },	 { 250, "0.25" },	{ 1000, "1" },
	{ 5000, "5" },	{ 30000, "30" }, { INT64_MAX, "+Inf" },
};

enum eb_method eb_method_of(const char *word)
{
	for (enum eb_method method = 0; method < EB_METHOD_OTHER; method++)
		if (strcmp(word, method_names[method]) == 0)
			return method;
	if (strcmp(word, "HEAD") == 0)
		return EB_METHOD_GET;
	return strcmp(word, "PUT") == 0 ? EB_METHOD_POST : EB_METHOD_OTHER;
}

void eb_metrics_count(struct eb_metrics *metrics, enum eb_method method, unsigned status,
		      int64_t elapsed_ms)
{
	size_t bucket = 0;

	while (elapsed_ms > buckets[bucket].ms)
		bucket++;
	metrics->requests[method][status]++;
	metrics->durations[method][bucket]++;
	metrics->total_ms[method] += (uint64_t)elapsed_ms;
}

static void heading(struct eb_buf *page, const char *name, const char *type, const char *help)
{
	eb_buf_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void single(struct eb_buf *page, const char *name, const char *type, const char *help,
		   uint64_t value)
{
	heading(page, name, type, help);
	eb_buf_printf(page, "%s %" PRIu64 "\n", name, value);
}

static void write_requests(struct eb_metrics *metrics, enum eb_method method, struct eb_buf *page)
{
	for (unsigned status = 0; status < EB_STATUS_LIMIT; status++) {
		uint64_t count = metrics->requests[method][status];

		if (count > 0)
			eb_buf_printf(page,
				      FAMILY "requests_total{method=\"%s\",code=\"%u\"} %" PRIu64
					     "\n",
				      method_names[method], status, count);
	}
}

static void write_durations(struct eb_metrics *metrics, enum eb_method method, struct eb_buf *page)
{
	static const char name[] = FAMILY "request_duration_seconds";
	const char *label = method_names[method];
	uint64_t total_ms = metrics->total_ms[method];
	uint64_t count = 0;

	for (size_t i = 0; i < EB_DURATION_BUCKETS; i++) {
		count += metrics->durations[method][i];
		eb_buf_printf(page, "%s_bucket{method=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, label,
			      buckets[i].label, count);
	}
	eb_buf_printf(page, "%s_sum{method=\"%s\"} %" PRIu64 ".%03" PRIu64 "\n", name, label,
		      total_ms / 1000, total_ms % 1000);
	eb_buf_printf(page, "%s_count{method=\"%s\"} %" PRIu64 "\n", name, label, count);
}

void eb_metrics_write(struct eb_metrics *metrics, struct eb_etcd_traffic etcd, struct eb_buf *page)
{
	heading(page, FAMILY "requests_total", "counter", "Requests for states.");
	for (enum eb_method method = 0; method < EB_METHOD_COUNT; method++)
		write_requests(metrics, method, page);
	heading(page, FAMILY "request_duration_seconds", "histogram",
		"Time from a request's headers to its answer.");
	for (enum eb_method method = 0; method < EB_METHOD_COUNT; method++)
		write_durations(metrics, method, page);
	single(page, FAMILY "requests_in_flight", "gauge", "Requests under way, this one included.",
	       metrics->in_flight);
	single(page, FAMILY "received_bytes_total", "counter", "Bytes of request bodies.",
	       metrics->received_bytes);
	single(page, FAMILY "sent_bytes_total", "counter", "Bytes of states sent to clients.",
	       metrics->sent_bytes);
	single(page, "etcdblob_etcd_calls_total", "counter", "Calls to etcd.", etcd.calls);
	single(page, "etcdblob_etcd_sent_bytes_total", "counter", "Bytes sent to etcd.",
	       etcd.bytes_sent);
	single(page, "etcdblob_etcd_received_bytes_total", "counter", "Bytes received from etcd.",
	       etcd.bytes_received);
}
