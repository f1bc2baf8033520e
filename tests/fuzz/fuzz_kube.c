#include <string.h>

#include "kube/objects.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_append(&text, data, size);
	if (eb_kube_parse(&text, &objects, NULL) < 0)
		return 0;
	for (size_t i = 0; i < objects.count; i++) {
		EB_CLEANUP(eb_pairs_clear) struct eb_pairs pairs = { 0 };

		(void)eb_kube_data(&objects.items[i], &pairs, NULL);
		for (size_t k = 0; k < pairs.count; k++)
			if (strchr(pairs.items[k].name, '/') ||
			    !eb_kube_has_key(&objects.items[i], pairs.items[k].name))
				abort();
	}
	return 0;
}
