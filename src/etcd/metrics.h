/* metrics.h - find one value in a page of Prometheus metrics, as the page arrives. */
#pragma once
#include "base/buf.h"

/* Set the name, and zero the rest. */
struct eb_metric_scanner {
	const char *name;
	char line[256]; /* a longer one is passed over */
	size_t length;
	bool found;
	double value; /* of the first sample by that name; never NaN */
};

void eb_metric_scan(struct eb_metric_scanner *scanner, struct eb_span bytes);
