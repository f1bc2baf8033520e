#include "server/address.h"

#include <ctype.h>
#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#include "base/text.h"
#include "store/file.h"
#include "store/tree/path.h"

bool eb_url_decode(char *text)
{
	size_t length = MHD_http_unescape(text);

	return length == strlen(text);
}

void eb_url_encode(struct eb_buf *out, const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (isalnum(*at) || strchr("-._~/", *at))
			eb_buf_append(out, at, 1);
		else
			eb_buf_printf(out, "%%%02X", *at);
}

int eb_address_parse(const char *url_path, struct eb_address *address, struct eb_error *err)
{
	bool is_page = eb_starts_with(url_path, EB_PAGES);
	EB_AUTO_FREE char *copy = eb_strdup(url_path + (is_page ? strlen(EB_PAGES) : 0));
	char *path = copy + strspn(copy, "/");
	char *namespace_name = strsep(&path, "/");

	*address =
		(struct eb_address){ .is_page = is_page || !*namespace_name, .is_directory = true };
	if (!*namespace_name)
		return 0;
	if (!path || !eb_url_decode(namespace_name) || !eb_url_decode(path))
		return eb_error_set(err, -EINVAL, "a state's address is /NAMESPACE/PATH");
	if (eb_namespace_check_name(namespace_name, err) < 0 || eb_path_check(path, err) < 0)
		return -EINVAL;

	EB_AUTO_FREE char *tidy = eb_path_tidy(path);

	address->is_directory = eb_path_names_directory(path);
	memcpy(address->namespace_name, namespace_name, strlen(namespace_name) + 1);
	memcpy(address->path, tidy, strlen(tidy) + 1);
	return 0;
}

size_t eb_address_lock_suffix(const struct eb_address *address)
{
	const size_t size = strlen("/lock");
	size_t length = strlen(address->path);

	if (length <= size)
		return 0;

	const char *suffix = address->path + length - size;
	bool matches = strcmp(suffix, "/lock") == 0 || strcmp(suffix, ".lock") == 0;

	return matches && suffix[-1] != '/' ? size : 0;
}
