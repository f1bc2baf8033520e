/* A metrics page gives the same value whether it comes whole or a byte at a time. */
#include <assert.h>

#include "etcd/metrics.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_metric_scanner whole = { .name = "etcd_server_quota_backend_bytes" };
	struct eb_metric_scanner piecemeal = whole;

	eb_metric_scan(&whole, eb_span_of(data, size));
	for (size_t i = 0; i < size; i++)
		eb_metric_scan(&piecemeal, eb_span_of(data + i, 1));
	assert(whole.found == piecemeal.found && (!whole.found || whole.value == piecemeal.value));
	return 0;
}
