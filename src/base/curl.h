/* curl.h - libcurl, loaded when it is first needed.
 *
 * Linking it would add its twenty-odd libraries to the start of every command, and few use it.
 */
#pragma once
#include <curl/curl.h>

#include "base/ctx.h"

#define EB_CURL_FUNCTIONS(X)                                                                       \
	X(global_init)                                                                             \
	X(easy_init)                                                                               \
	X(easy_setopt)                                                                             \
	X(easy_getinfo)                                                                            \
	X(easy_reset)                                                                              \
	X(easy_cleanup)                                                                            \
	X(easy_strerror)                                                                           \
	X(multi_init)                                                                              \
	X(multi_add_handle)                                                                        \
	X(multi_perform)                                                                           \
	X(multi_poll)                                                                              \
	X(multi_info_read)                                                                         \
	X(multi_remove_handle)                                                                     \
	X(multi_cleanup)                                                                           \
	X(url)                                                                                     \
	X(url_set)                                                                                 \
	X(url_get)                                                                                 \
	X(url_cleanup)                                                                             \
	X(free)                                                                                    \
	X(slist_append)                                                                            \
	X(slist_free_all)

/* curl->easy_init() is curl_easy_init(), and so on. */
struct eb_curl {
#define EB_CURL_FIELD(name) __typeof__(curl_##name) *(name);
	EB_CURL_FUNCTIONS(EB_CURL_FIELD)
#undef EB_CURL_FIELD
};

/* Initialised, and valid for the life of the process. NULL, with -ELIBACC, if it is missing. */
const struct eb_curl *eb_curl_load(struct eb_error *err);

/* As curl_easy_perform(), which would notice a cancellation only once a second. `multi` keeps the
 * connection for the next transfer. */
CURLcode eb_curl_perform(const struct eb_ctx *ctx, CURLM *multi, CURL *handle);
