#include <string.h>

#include "terraform/state_diff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Two states, with a line break between them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_instances_clear) struct eb_instances before = { 0 };
	EB_CLEANUP(eb_instances_clear) struct eb_instances after = { 0 };
	const uint8_t *middle = memchr(data, '\n', size);
	size_t first = middle ? (size_t)(middle - data) : size;
	json_auto_t *diff = json_pack("{s:[],s:[],s:[]}", "added", "changed", "removed");

	if (!eb_instances_read(eb_span_of(data, first), &before) ||
	    !eb_instances_read(eb_span_of(data + first, size - first), &after))
		return 0;
	eb_states_diff(&before, &after, true, diff);
	if (eb_states_count(&before, &after).changed >
		    json_array_size(json_object_get(diff, "changed")) ||
	    eb_states_count(&after, &after).changed > 0)
		abort();
	return 0;
}
