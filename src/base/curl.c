#include "base/curl.h"

#include <errno.h>

#include "base/library.h"
#include "base/memory.h"

#define POLL_MS 50

static struct eb_curl functions;
static struct eb_error failure;

static void load(void)
{
#define SYMBOL(name) { "curl_" #name, &functions.name },
	const struct eb_symbol symbols[] = { EB_CURL_FUNCTIONS(SYMBOL) };

	(void)eb_library_load("libcurl.so.4", "libcurl4", symbols, EB_COUNT(symbols), &failure);
	if (failure.code == 0 && functions.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		eb_error_set(&failure, -ELIBACC, "libcurl cannot start; check its installation");
}

const struct eb_curl *eb_curl_load(struct eb_error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (failure.code == 0)
		return &functions;
	eb_error_copy(err, failure.code, &failure);
	return NULL;
}

CURLcode eb_curl_perform(const struct eb_ctx *ctx, CURLM *multi, CURL *handle)
{
	int running = 0;

	functions.multi_add_handle(multi, handle);
	while (!eb_ctx_cancelled(ctx) && functions.multi_perform(multi, &running) == CURLM_OK &&
	       running)
		functions.multi_poll(multi, NULL, 0, POLL_MS, NULL);

	const CURLMsg *message = functions.multi_info_read(multi, &running);
	CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;

	functions.multi_remove_handle(multi, handle);
	return result;
}
