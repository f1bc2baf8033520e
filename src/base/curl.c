#include "base/curl.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define POLL_MS 50

static struct eb_curl functions;
static struct eb_error failure;

static void find(void *library, const char *name, void *function)
{
	void *address = dlsym(library, name);

	if (!address)
		eb_error_set(&failure, -ELIBACC, "libcurl lacks %s; install a newer one", name);
	memcpy(function, &address, sizeof(address));
}

static void load(void)
{
	void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);

	if (!library) {
		eb_error_set(&failure, -ELIBACC, "%s; install libcurl (Debian: libcurl4)",
			     dlerror());
		return;
	}
#define FIND(name) find(library, "curl_" #name, &functions.name);
	EB_CURL_FUNCTIONS(FIND)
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
