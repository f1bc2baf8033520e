#include "terraform/lock_info.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = { 0 };

	(void)eb_body_kind_of(eb_span_of(data, size));
	if (eb_lock_info_parse(eb_span_of(data, size), &lock, NULL) == 0)
		free(eb_lock_info_format(&lock, "state"));
	return 0;
}
