#include "terraform/secrets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_secrets_clear) struct eb_secrets secrets = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_append(&text, data, size);
	if (eb_kube_parse(&text, &objects, NULL) < 0 ||
	    eb_secrets_find(&objects, &secrets, NULL) < 0)
		return 0;
	for (size_t i = 0; i < secrets.count; i++)
		(void)eb_secrets_unpack(&secrets.states[i], NULL, NULL, NULL);
	return 0;
}
