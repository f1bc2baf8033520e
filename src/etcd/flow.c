#include "etcd/flow.h"

#include <dirent.h>
#include <netdb.h>
#include <string.h>

#include "base/memory.h"
#include "base/socket.h"
#include "base/system.h"

#define SPAN_MS 250

/* After a longer gap, nobody can say when the bytes moved. */
#define LONGEST_SPAN_MS 1000

/* Well above what health probes, pings and lease renewals come to. */
#define SMALL_TALK_BYTES 1024

#define MAPPED_IPV4 "::ffff:"

EB_DEFINE_AUTO(DIR, closedir)

static bool leads_to(int fd, const struct eb_endpoint *endpoint)
{
	struct sockaddr_storage peer = { 0 };
	socklen_t size = sizeof(peer);
	char host[EB_ADDRESS_SIZE];
	char port[NI_MAXSERV];

	if (getpeername(fd, (struct sockaddr *)&peer, &size) < 0 || peer.ss_family == AF_UNIX ||
	    getnameinfo((struct sockaddr *)&peer, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0 ||
	    strtoul(port, NULL, 10) != endpoint->port)
		return false;

	const char *address = host + (eb_starts_with(host, MAPPED_IPV4) ? strlen(MAPPED_IPV4) : 0);

	for (size_t i = 0; i < endpoint->route.count; i++)
		if (strcmp(address, endpoint->route.addresses[i]) == 0)
			return true;
	return false;
}

static struct eb_socket_state total_for(const struct eb_endpoint *endpoint)
{
	EB_AUTO(closedir) DIR *descriptors = opendir("/proc/self/fd");
	struct eb_socket_state total = { 0 };

	for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
		int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);

		if (!leads_to(fd, endpoint))
			continue;

		struct eb_socket_state state = eb_socket_state(fd);

		total.sent += state.sent;
		total.received += state.received;
		total.backlog |= state.backlog;
	}
	return total;
}

struct eb_flow_news eb_flow_look(struct eb_flow *flow, const struct eb_endpoint *endpoint)
{
	EB_LOCK_SCOPE(&flow->lock);
	int64_t now_ms = eb_monotonic_ms();
	int64_t span_ms = now_ms - flow->looked_ms;

	if (span_ms < SPAN_MS)
		return flow->news;

	struct eb_socket_state total = total_for(endpoint);

	if (span_ms <= LONGEST_SPAN_MS && total.received > flow->received)
		flow->news.spoke_ms = flow->looked_ms;
	if (span_ms <= LONGEST_SPAN_MS &&
	    total.sent + total.received >= flow->sent + flow->received + SMALL_TALK_BYTES)
		flow->news.moved_ms = now_ms;
	if (span_ms <= LONGEST_SPAN_MS && total.backlog &&
	    total.sent >= flow->sent + SMALL_TALK_BYTES)
		flow->news.pushed_ms = now_ms;
	flow->looked_ms = now_ms;
	flow->sent = total.sent;
	flow->received = total.received;
	return flow->news;
}
