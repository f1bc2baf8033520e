/* Any bytes as a config file: either contexts that can be found by name, or a message. */
#include <string.h>

#include "config/contexts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	struct eb_error err = { 0 };

	if (eb_contexts_parse("/config", eb_span_of(data, size), &contexts, &err) < 0) {
		if (strncmp(eb_error_message(&err).text, "/config", strlen("/config")) != 0)
			abort();
		return 0;
	}
	for (size_t i = 0; i < contexts.count; i++) {
		const struct eb_context *context = &contexts.items[i];
		EB_AUTO_FREE char *path = eb_context_value(&contexts, context, EB_SETTING_CERT);

		if (eb_contexts_find(&contexts, context->name) != context || (path && !*path))
			abort();
	}
	return 0;
}
