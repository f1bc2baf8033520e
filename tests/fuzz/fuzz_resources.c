#include <stdlib.h>

#include "terraform/resources.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_span state = eb_span_of(data, size);
	bool is_state = eb_resources_kept(eb_span_text("{\"resources\":[]}"), state);

	if (eb_resources_kept(state, state) != is_state)
		abort();
	return 0;
}
