/* Any list of endpoints that is accepted reads the same from its own spelling. */
#include <assert.h>
#include <string.h>

#include "base/buf.h"
#include "base/memory.h"
#include "etcd/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints list;
	struct eb_error err = { 0 };

	eb_buf_append(&text, data, size);
	if (eb_endpoints_parse(eb_buf_text(&text), size % 2, &list, &err) < 0) {
		assert(list.count == 0 && *eb_error_message(&err).text);
		return 0;
	}
	assert(list.count >= 1 && list.count <= EB_MAX_ENDPOINTS);
	for (size_t i = 0; i < list.count; i++) {
		const struct eb_endpoint *endpoint = &list.items[i];
		EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints again;

		/* The host goes into URLs, where these would mean something. */
		assert(*endpoint->host && !strpbrk(endpoint->host, "/?#@ \r\n"));
		(void)eb_endpoints_parse(endpoint->name, false, &again, NULL);
		assert(again.count == 1 && strcmp(again.items[0].name, endpoint->name) == 0);
	}
	return 0;
}
