#include <string.h>

#include "server/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_AUTO_FREE char *url = eb_format("%.*s", (int)size, (const char *)data);
	struct eb_address address;

	if (eb_address_parse(url, &address, NULL) == 0 &&
	    (strchr(address.namespace_name, '/') || strstr(address.path, "/../") ||
	     (!address.is_directory && eb_address_lock_suffix(&address) >= strlen(address.path))))
		abort();
	return 0;
}
