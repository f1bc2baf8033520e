/* metrics.h - find etcd's quota in a page of Prometheus metrics, as it arrives. */
#pragma once
#include "base/buf.h"

/* All zeros is the start of a page. */
struct eb_quota_scanner {
	char line[256]; /* longer ones are not the one that we want */
	size_t length;
	uint64_t quota; /* 0 until it is found; EB_NO_QUOTA if etcd has none */
};

void eb_quota_scan(struct eb_quota_scanner *scanner, struct eb_span bytes);
