#include "cluster/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/system.h"

enum {
	FIRST_PORT = 20000,
	PORT_RANGE = 12000,
	PORT_ATTEMPTS = 200,
};

EB_DEFINE_AUTO(struct addrinfo, freeaddrinfo)

static void add_once(char ***list, size_t *count, const char *text)
{
	for (size_t i = 0; i < *count; i++)
		if (strcasecmp((*list)[i], text) == 0)
			return;
	EB_PUSH(*list, *count, eb_strdup(text));
}

static bool address_text(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	if (address && address->sa_family == AF_INET)
		return inet_ntop(AF_INET, &v4->sin_addr, text, INET6_ADDRSTRLEN);
	return address && address->sa_family == AF_INET6 &&
	       !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) &&
	       inet_ntop(AF_INET6, &v6->sin6_addr, text, INET6_ADDRSTRLEN);
}

static bool is_plain_host(const char *host)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:";
	size_t length = strlen(host);

	return length > 0 && length <= 253 && strspn(host, allowed) == length;
}

static int reach_everywhere(const char *wildcard, struct eb_reach *reach, struct eb_error *err)
{
	struct ifaddrs *interfaces = NULL;
	char text[INET6_ADDRSTRLEN];

	if (getifaddrs(&interfaces) < 0)
		return eb_error_errno(err, "cannot list this host's addresses");
	for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
		if (address_text(each->ifa_addr, text))
			add_once(&reach->names, &reach->name_count, text);
	freeifaddrs(interfaces);
	reach->advertised = eb_strdup(is_plain_host(eb_host_name()) ? eb_host_name() : EB_LOOPBACK);
	add_once(&reach->names, &reach->name_count, reach->advertised);
	add_once(&reach->addresses, &reach->address_count, wildcard);
	return 0;
}

int eb_reach_resolve(const char *host, struct eb_reach *reach, struct eb_error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	EB_AUTO(freeaddrinfo) struct addrinfo *found = NULL;
	char text[INET6_ADDRSTRLEN];
	const char *colon = strchr(host, ':');

	if (!is_plain_host(host) || (colon && !strchr(colon + 1, ':')))
		return eb_error_set(err, -EINVAL,
				    "cannot listen on \"%s\": give a host name or an address, with "
				    "no scheme or port",
				    host);

	int r = getaddrinfo(host, NULL, &hints, &found);

	if (r != 0)
		return eb_error_set(err, -EINVAL,
				    "cannot listen on %s: %s; give a name or address of this host",
				    host, gai_strerror(r));
	add_once(&reach->names, &reach->name_count, EB_LOOPBACK);
	add_once(&reach->names, &reach->name_count, "localhost");
	if (address_text(found->ai_addr, text) &&
	    (strcmp(text, "0.0.0.0") == 0 || strcmp(text, "::") == 0))
		return reach_everywhere(text, reach, err);

	add_once(&reach->addresses, &reach->address_count, EB_LOOPBACK);
	for (const struct addrinfo *each = found; each; each = each->ai_next) {
		if (!address_text(each->ai_addr, text) || eb_port_check(text, 0) < 0)
			continue;
		add_once(&reach->addresses, &reach->address_count, text);
		add_once(&reach->names, &reach->name_count, text);
		if (!reach->advertised)
			reach->advertised = eb_strdup(host);
	}
	if (!reach->advertised)
		return eb_error_set(err, -EINVAL,
				    "cannot listen on %s: it is not an address of this host; give "
				    "--listen one that is, or 0.0.0.0 for all of them",
				    host);
	add_once(&reach->names, &reach->name_count, host);
	return 0;
}

void eb_reach_clear(struct eb_reach *reach)
{
	eb_free_strings(reach->addresses, reach->address_count);
	eb_free_strings(reach->names, reach->name_count);
	free(reach->advertised);
	*reach = (struct eb_reach){ 0 };
}

char *eb_https_url(const char *host, uint16_t port)
{
	return strchr(host, ':') ? eb_format("https://[%s]:%u", host, port)
				 : eb_format("https://%s:%u", host, port);
}

int eb_port_check(const char *address, uint16_t port)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	EB_AUTO(freeaddrinfo) struct addrinfo *found = NULL;
	EB_AUTO_FREE char *service = eb_format("%u", port);
	const int on = 1;

	if (getaddrinfo(address, service, &hints, &found) != 0)
		return -EINVAL;

	EB_AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0)
		return -errno;
	return 0;
}

int eb_ports_choose(uint16_t *ports, size_t count, struct eb_error *err)
{
	int r = 0;

	for (int attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
		size_t first = FIRST_PORT + eb_random_u64() % PORT_RANGE;

		r = 0;
		for (size_t i = 0; i < count && r == 0; i++) {
			ports[i] = (uint16_t)(first + i);
			r = eb_port_check(EB_LOOPBACK, ports[i]);
		}
		if (r == 0)
			return 0;
	}
	return eb_error_set(err, r, "found no free ports on loopback: %s", strerror(-r));
}

static int plain_connect(struct eb_plain_address address)
{
	struct sockaddr_un path = { .sun_family = AF_UNIX };
	const struct sockaddr_in loopback = {
		.sin_family = AF_INET,
		.sin_port = htons(address.port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	/* A frozen server's full backlog would make a blocking connect wait for ever. */
	int fd = address.socket ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
				: socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	(void)snprintf(path.sun_path, sizeof(path.sun_path), "%s",
		       address.socket ? address.socket : "");

	int r = address.socket ? connect(fd, (const struct sockaddr *)&path, sizeof(path))
			       : connect(fd, (const struct sockaddr *)&loopback, sizeof(loopback));

	if (r == 0)
		return fd;
	eb_close_auto(&fd);
	return -1;
}

bool eb_plain_listens(struct eb_plain_address address)
{
	EB_AUTO_CLOSE int fd = plain_connect(address);

	return fd >= 0 || errno == EAGAIN;
}

bool eb_plain_answers(struct eb_plain_address address, int wait_ms)
{
	static const char request[] = "GET /version HTTP/1.1\r\nHost: localhost\r\n\r\n";
	EB_AUTO_CLOSE int fd = plain_connect(address);
	struct pollfd reply = { .fd = fd, .events = POLLIN };
	char first;

	return fd >= 0 && send(fd, request, strlen(request), MSG_NOSIGNAL) > 0 &&
	       poll(&reply, 1, wait_ms) > 0 && recv(fd, &first, 1, 0) == 1;
}
