/* A metrics page gives the same quota whether it comes whole or a byte at a time. */
#include <assert.h>

#include "etcd/maintenance.h"
#include "etcd/metrics.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_quota_scanner whole = { 0 };
	struct eb_quota_scanner piecemeal = { 0 };

	eb_quota_scan(&whole, eb_span_of(data, size));
	for (size_t i = 0; i < size; i++)
		eb_quota_scan(&piecemeal, eb_span_of(data + i, 1));
	assert(whole.quota == piecemeal.quota && whole.quota <= EB_NO_QUOTA);
	return 0;
}
