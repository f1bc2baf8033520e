#include "etcd/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"

#define DEFAULT_PORT 2379
#define MAX_HOST 253
#define MAX_SOCKET_PATH (sizeof((struct sockaddr_un){ 0 }.sun_path) - 1)
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS ".-_"
#define SPACES " \t\r\n"
#define PADDING SPACES "\"'"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *eb_absolute_path(const char *path)
{
	if (!path || path[0] == '/')
		return eb_strdup(path);

	EB_AUTO_FREE char *folder = getcwd(NULL, 0);

	if (!folder)
		return eb_strdup(path);
	return eb_format("%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
}

char *eb_endpoint_authority(const struct eb_endpoint *endpoint)
{
	if (!strchr(endpoint->host, ':'))
		return eb_format("%s:%u", endpoint->host, endpoint->port);

	int address = (int)strcspn(endpoint->host, "%");
	const char *zone = endpoint->host + address;

	return eb_format("[%.*s%s%s]:%u", address, endpoint->host, *zone ? "%25" : "",
			 *zone ? zone + 1 : "", endpoint->port);
}

static void append_escaped(const char *text, struct eb_buf *target)
{
	for (const char *c = text; *c; c++)
		eb_buf_printf(target, isalnum((unsigned char)*c) ? "%c" : "%%%02X",
			      (unsigned char)*c);
}

/* gRPC takes addresses of one family, but dials an IPv4 one that is mapped into IPv6 as such. */
void eb_endpoint_append_target(const struct eb_endpoint *endpoint, struct eb_buf *target)
{
	eb_buf_printf(target, endpoint->path ? "unix:" : "ipv6:");
	if (endpoint->path)
		append_escaped(endpoint->path, target);
	for (size_t i = 0; i < endpoint->route.count; i++) {
		const char *address = endpoint->route.addresses[i];
		EB_AUTO_FREE char *text =
			eb_format("%s[%s%s]:%u", i ? "," : "",
				  strchr(address, ':') ? "" : "::ffff:", address, endpoint->port);

		append_escaped(text, target);
	}
}

static void endpoint_clear(struct eb_endpoint *endpoint)
{
	free(endpoint->name);
	free(endpoint->host);
	free(endpoint->path);
	*endpoint = (struct eb_endpoint){ .port = 0 };
}

void eb_endpoints_clear(struct eb_endpoints *list)
{
	for (size_t i = 0; i < list->count; i++)
		endpoint_clear(&list->items[i]);
	free(list->items);
	*list = (struct eb_endpoints){ 0 };
}

static bool only(const char *text, const char *characters)
{
	return *text && text[strspn(text, characters)] == '\0';
}

static char *unpad(char *text)
{
	text += strspn(text, PADDING);
	for (size_t size = strlen(text); size > 0 && strchr(PADDING, text[size - 1]); size--)
		text[size - 1] = '\0';
	return text;
}

/* What follows the prefix, whatever its letter case, or NULL. */
static char *after(char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_ipv6(const char *host)
{
	size_t size = strcspn(host, "%");
	EB_AUTO_FREE char *address = eb_format("%.*s", (int)size, host);
	struct in6_addr parsed;

	if (host[size] && !only(host + size + 1, NAME_CHARACTERS))
		return false;
	return inet_pton(AF_INET6, address, &parsed) == 1;
}

static bool is_host(const char *host)
{
	struct in_addr parsed;

	if (strlen(host) > MAX_HOST)
		return false;
	if (only(host, DIGITS "."))
		return inet_pton(AF_INET, host, &parsed) == 1;
	return only(host, NAME_CHARACTERS) || is_ipv6(host);
}

/* Cuts the text in two. Returns the host, or NULL if its brackets are wrong. */
static char *split_port(char *text, const char **port)
{
	char *end = strrchr(text, ':');

	*port = NULL;
	if (text[0] == '[') {
		char *zone = strstr(text, "%25");

		if (zone)
			memmove(zone + 1, zone + 3, strlen(zone + 3) + 1);
		end = strchr(text, ']');
		if (!end || (end[1] && end[1] != ':'))
			return NULL;
		*port = end[1] ? end + 2 : NULL;
		*end = '\0';
		return is_ipv6(text + 1) ? text + 1 : NULL;
	}
	if (end && !is_ipv6(text)) {
		*port = end + 1;
		*end = '\0';
	}
	return text;
}

/* These two return what is wrong, or NULL. */
static const char *parse_address(char *text, struct eb_endpoint *endpoint)
{
	char *rest = NULL;
	const char *port = NULL;

	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if ((rest = after(text, "https://")) || (rest = after(text, "http://"))) {
		endpoint->tls = text[4] == 's';
		text = rest;
	} else if (strstr(text, ":/") || after(text, "http//") || after(text, "https//")) {
		return "it must start with http://, https://, unix: or the host";
	}
	rest = text + strcspn(text, "/");
	if (*rest && !only(rest, "/"))
		return "leave out the path after the port";
	*rest = '\0';

	const char *host = split_port(text, &port);

	if (host && !*host && port)
		host = "127.0.0.1";
	if (!host || !is_host(host))
		return "write it as HOST:PORT, such as " EB_DEFAULT_ENDPOINT " or [::1]:2379";

	unsigned long number = port ? strtoul(port, NULL, 10) : DEFAULT_PORT;

	if ((port && !only(port, DIGITS)) || number < 1 || number > UINT16_MAX)
		return "its port must be a number from 1 to 65535";
	endpoint->host = eb_strdup(host);
	endpoint->port = (uint16_t)number;
	if (only(host, DIGITS ".") || is_ipv6(host)) {
		(void)snprintf(endpoint->route.addresses[0], EB_ADDRESS_SIZE, "%s", host);
		endpoint->route.count = 1;
	}

	EB_AUTO_FREE char *authority = eb_endpoint_authority(endpoint);

	endpoint->name = eb_format("%s://%s", endpoint->tls ? "https" : "http", authority);
	return NULL;
}

static const char *parse_socket(char *text, struct eb_endpoint *endpoint)
{
	char *path = text[0] == '/' ? text : strchr(text, ':') + 1;

	endpoint->tls |= after(text, "unixs:") != NULL;
	if (path != text && after(path, "//"))
		path += 2;
	if (!*path)
		return "name the socket, as in unix:/run/etcd.sock";
	if (strlen(path) > MAX_SOCKET_PATH)
		return "a socket's path can have at most 107 bytes";
	endpoint->path = eb_absolute_path(path);
	if (strlen(endpoint->path) > MAX_SOCKET_PATH) {
		free(endpoint->path);
		endpoint->path = eb_strdup(path);
	}

	/* etcd names its sockets HOST:PORT, and its own client expects a certificate for HOST. */
	const char *file = basename(path);
	EB_AUTO_FREE char *host = eb_must(strndup(file, strcspn(file, ":")));

	endpoint->host = eb_strdup(strchr(file, ':') && is_host(host) ? host : "localhost");
	endpoint->port = DEFAULT_PORT;
	endpoint->name = eb_format("%s://%s", endpoint->tls ? "unixs" : "unix", endpoint->path);
	return NULL;
}

static bool is_socket(char *text)
{
	return text[0] == '/' || after(text, "unix:") || after(text, "unixs:");
}

static int add(struct eb_endpoints *list, const char *item, bool tls, struct eb_error *err)
{
	EB_CLEANUP(endpoint_clear) struct eb_endpoint endpoint = { .tls = tls };
	EB_AUTO_FREE char *text = eb_strdup(item);
	const char *flaw =
		is_socket(text) ? parse_socket(text, &endpoint) : parse_address(text, &endpoint);

	if (flaw)
		return eb_error_set(err, -EINVAL, "bad endpoint \"%.300s\": %s", item, flaw);
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i].name, endpoint.name) == 0)
			return 0;
	if (list->count == EB_MAX_ENDPOINTS)
		return eb_error_set(err, -EINVAL, "too many endpoints: name at most %d",
				    EB_MAX_ENDPOINTS);
	EB_PUSH(list->items, list->count, endpoint);
	endpoint = (struct eb_endpoint){ .port = 0 };
	return 0;
}

/* Takes off the brackets of a JSON or HCL list, but not those of an IPv6 address. */
static char *unwrap(char *text)
{
	text = unpad(after(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text);

	size_t size = strlen(text);

	if (size < 2 || text[0] != '[' || text[size - 1] != ']')
		return text;

	EB_AUTO_FREE char *first = eb_format("%.*s", (int)strcspn(text + 1, "]"), text + 1);

	if (is_ipv6(first))
		return text;
	text[size - 1] = '\0';
	return text + 1;
}

bool eb_endpoints_have_login(const char *text)
{
	EB_AUTO_FREE char *copy = eb_strdup(text);

	for (char *rest = unwrap(copy); rest;) {
		char *item = unpad(strsep(&rest, ",\n"));

		if (!is_socket(item) && strchr(item, '@'))
			return true;
	}
	return false;
}

int eb_endpoints_parse(const char *text, bool tls_by_default, struct eb_endpoints *list,
		       struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(text);
	int r = 0;

	*list = (struct eb_endpoints){ 0 };
	/* First, so that no part of a password is taken for an endpoint and shown. */
	if (eb_endpoints_have_login(text))
		return eb_error_set(err, -EINVAL,
				    "an endpoint cannot hold a user or password; use --user");
	for (char *rest = unwrap(copy); rest && r == 0;) {
		rest += strspn(rest, PADDING);

		/* The path of a socket may have spaces in it. */
		char *item = unpad(strsep(&rest, is_socket(rest) ? ",\n" : ",;" SPACES));

		if (*item)
			r = add(list, item, tls_by_default, err);
	}
	if (r == 0 && list->count == 0)
		r = eb_error_set(
			err, -EINVAL,
			"the list of endpoints is empty; give one such as " EB_DEFAULT_ENDPOINT);
	if (r < 0)
		eb_endpoints_clear(list);
	return r;
}
