#include "sync/selector.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_AUTO_FREE char *text = eb_format("%.*s", (int)size, size ? (const char *)data : "");
	EB_CLEANUP(eb_selector_clear) struct eb_selector selector = { 0 };
	bool only_negations = true;

	if (eb_selector_parse(text, &selector, NULL) < 0 && selector.count > 0)
		abort();
	for (size_t i = 0; i < selector.count; i++)
		only_negations &= selector.items[i].negated;
	if (eb_selector_matches(&selector, &(struct eb_pairs){ 0 }) != only_negations)
		abort();
	return 0;
}
