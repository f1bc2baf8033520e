#include "terraform/address.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#include "store/tree/path.h"

bool eb_url_decode(char *text)
{
	size_t length = MHD_http_unescape(text);

	return length == strlen(text);
}

int eb_address_parse(const char *url_path, struct eb_address *address, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(url_path);
	char *path = copy + strspn(copy, "/");
	char *namespace_name = strsep(&path, "/");

	if (!path || !eb_url_decode(namespace_name) || !eb_url_decode(path))
		return eb_error_set(err, -EINVAL, "a state's address is /NAMESPACE/PATH");

	const char *slash = strrchr(path, '/');
	const char *last = slash ? slash + 1 : path;

	if (eb_namespace_check_name(namespace_name, err) < 0 || eb_path_check(path, err) < 0)
		return -EINVAL;
	if (last[0] == '\0' || strcmp(last, ".") == 0 || strlen(path) >= sizeof(address->path))
		return eb_error_set(err, -EINVAL, "a state's address must end in a file's name");
	memcpy(address->namespace_name, namespace_name, strlen(namespace_name) + 1);
	memcpy(address->path, path, strlen(path) + 1);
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
