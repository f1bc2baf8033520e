#include "base/listen.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

int eb_bind(const char *address, const char *option, struct eb_error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	const char *colon = strrchr(address, ':');
	struct addrinfo *found = NULL;
	uint64_t port = 0;

	if (!colon || strchr(address, '/') || eb_parse_u64(colon + 1, &port, NULL) < 0 ||
	    port > UINT16_MAX)
		return eb_error_set(
			err, -EINVAL,
			"cannot listen on \"%s\": %s takes HOST:PORT, such as 127.0.0.1:8080",
			address, option);

	int brackets = address[0] == '[' && colon[-1] == ']';
	EB_AUTO_FREE char *host =
		eb_format("%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
	int r = getaddrinfo(*host ? host : "0.0.0.0", colon + 1, &hints, &found);

	if (r != 0)
		return eb_error_set(err, -EINVAL, "cannot listen on %s: %s; check %s", address,
				    gai_strerror(r), option);

	int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0) {
		r = eb_error_set(err, -errno, "cannot listen on %s: %s; give another %s", address,
				 strerror(errno), option);
		eb_close_auto(&fd);
	}
	freeaddrinfo(found);
	return r < 0 ? r : fd;
}
