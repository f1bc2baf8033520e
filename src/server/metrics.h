/* metrics.h - what a server has done, for Prometheus. Safe from any thread. The page is public,
 * so it names no user, namespace or path. */
#pragma once
#include "etcd/client.h"

enum eb_method {
	EB_METHOD_GET,
	EB_METHOD_POST,
	EB_METHOD_DELETE,
	EB_METHOD_LOCK,
	EB_METHOD_UNLOCK,
	EB_METHOD_OTHER,
	EB_METHOD_COUNT,
};

enum {
	EB_STATUS_LIMIT = 600,
	EB_DURATION_BUCKETS = 7,
};

/* All zeros is a new one. */
struct eb_metrics {
	atomic_uint_fast64_t requests[EB_METHOD_COUNT][EB_STATUS_LIMIT];
	atomic_uint_fast64_t durations[EB_METHOD_COUNT][EB_DURATION_BUCKETS];
	atomic_uint_fast64_t total_ms[EB_METHOD_COUNT];
	atomic_uint_fast64_t received_bytes;
	atomic_uint_fast64_t sent_bytes;
	atomic_uint_fast64_t in_flight;
};

/* HEAD counts as GET, and PUT as POST. */
enum eb_method eb_method_of(const char *word);

void eb_metrics_count(struct eb_metrics *metrics, enum eb_method method, unsigned status,
		      int64_t elapsed_ms);
void eb_metrics_write(struct eb_metrics *metrics, struct eb_etcd_traffic etcd, struct eb_buf *page);
