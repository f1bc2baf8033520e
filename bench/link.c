#include "bench/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"

#define PACKET_MIN ((size_t)1460)
#define PACKET_MAX (256 * EB_KIB)

/* Of one connection each way, as in Linux's largest default window. */
#define WINDOW (6 * EB_MIB)

/* A throttled link takes bytes this far ahead, so that it is not idle while we are asleep. */
#define QUEUE_NS (10 * EB_NS_PER_MS)
#define NEVER INT64_MAX

enum {
	QUIET_MS = 30,
	SETTLE_MS = 5000,
};

enum direction {
	TO_SERVER,
	TO_CLIENT,
	DIRECTIONS,
};

struct packet {
	STAILQ_ENTRY(packet) entry;
	int64_t due_ns;
	size_t size; /* 0: the sender has closed */
	size_t delivered;
	uint8_t data[];
};

struct flow {
	int source;
	STAILQ_HEAD(, packet) packets;
	size_t bytes;
	bool closed;   /* by the source */
	bool finished; /* and the other end knows */
	int64_t served_ns;
};

struct connection {
	struct flow flows[DIRECTIONS];
	struct eb_conversation conversation;
};

struct relay {
	struct eb_link_shape shape;
	size_t count;
	int listeners[EB_LINK_PORTS_MAX];
	uint16_t servers[EB_LINK_PORTS_MAX];
	struct eb_tally tally;

	struct connection **connections;
	size_t connection_count;
	int64_t busy_until_ns[DIRECTIONS];
};

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

/* Returns the socket, or a negative code. */
static int listen_on_loopback(uint16_t *port, struct eb_error *err)
{
	struct sockaddr_in address = loopback(0);
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
		int r = eb_error_errno(err, "cannot listen on loopback");

		eb_close_auto(&fd);
		return r;
	}
	*port = ntohs(address.sin_port);
	return fd;
}

int eb_free_port(uint16_t *port, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = listen_on_loopback(port, err);

	return EB_MIN(fd, 0);
}

int eb_dial_loopback(uint16_t port)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	close(fd);
	return -1;
}

static void add_connection(struct relay *relay, size_t port)
{
	int client = accept4(relay->listeners[port], NULL, NULL, SOCK_CLOEXEC);
	int server = client < 0 ? -1 : eb_dial_loopback(relay->servers[port]);

	if (server < 0) {
		eb_close_auto(&client);
		return;
	}

	struct connection *connection = EB_NEW(struct connection);

	connection->conversation.tally = &relay->tally;
	for (enum direction way = 0; way < DIRECTIONS; way++) {
		struct flow *flow = &connection->flows[way];

		flow->source = way == TO_SERVER ? client : server;
		STAILQ_INIT(&flow->packets);
		(void)setsockopt(flow->source, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	}
	EB_PUSH(relay->connections, relay->connection_count, connection);
}

static void drop_finished(struct relay *relay)
{
	for (size_t i = relay->connection_count; i-- > 0;) {
		struct connection *connection = relay->connections[i];

		if (!connection->flows[TO_SERVER].finished ||
		    !connection->flows[TO_CLIENT].finished)
			continue;
		for (enum direction way = 0; way < DIRECTIONS; way++)
			close(connection->flows[way].source);
		eb_conversation_clear(&connection->conversation);
		free(connection);
		relay->connections[i] = relay->connections[--relay->connection_count];
	}
}

static bool has_room(const struct relay *relay, enum direction way, int64_t now_ns)
{
	return relay->busy_until_ns[way] <= now_ns + QUEUE_NS;
}

static void take(struct relay *relay, struct connection *connection, enum direction way)
{
	static uint8_t bytes[PACKET_MAX];
	struct flow *flow = &connection->flows[way];
	uint64_t bandwidth = relay->shape.bandwidth;
	size_t most = bandwidth ? EB_MIN(PACKET_MIN + bandwidth / 200, PACKET_MAX) : PACKET_MAX;
	ssize_t got = recv(flow->source, bytes, most, MSG_DONTWAIT);

	if (got < 0 && errno == EAGAIN)
		return;

	size_t size = got < 0 ? 0 : (size_t)got;
	struct packet *packet = eb_alloc(1, sizeof(*packet) + size);
	int64_t *busy_until_ns = &relay->busy_until_ns[way];

	flow->served_ns = eb_monotonic_ns();
	*busy_until_ns = EB_MAX(*busy_until_ns, flow->served_ns);
	if (bandwidth)
		*busy_until_ns += (int64_t)(size * (uint64_t)EB_NS_PER_SECOND / bandwidth);
	packet->due_ns = *busy_until_ns + relay->shape.round_trip_ms * EB_NS_PER_MS / 2;
	packet->size = size;
	memcpy(packet->data, bytes, size);
	STAILQ_INSERT_TAIL(&flow->packets, packet, entry);
	flow->bytes += size;
	flow->closed = size == 0;
	if (way == TO_SERVER && size > 0)
		eb_conversation_sent(&connection->conversation, eb_span_of(bytes, size));
}

/* Returns false if the receiver is full. What a closed one cannot take is dropped. */
static bool deliver(struct connection *connection, enum direction way, int64_t now_ns)
{
	struct flow *flow = &connection->flows[way];
	int sink = connection->flows[!way].source;

	for (struct packet *packet;
	     (packet = STAILQ_FIRST(&flow->packets)) && packet->due_ns <= now_ns;) {
		struct eb_span rest = eb_span_of(packet->data + packet->delivered,
						 packet->size - packet->delivered);

		if (packet->size == 0) {
			(void)shutdown(sink, SHUT_WR);
			flow->finished = true;
		} else if (way == TO_CLIENT && packet->delivered == 0 &&
			   !connection->flows[TO_SERVER].closed && packet->due_ns > 0) {
			/* First, or a client could act on its answer before that is counted. */
			eb_conversation_received(&connection->conversation, rest);
			packet->due_ns = 0;
		}

		ssize_t sent = send(sink, rest.data, rest.size, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0 && errno == EAGAIN)
			return false;
		packet->delivered += sent < 0 ? rest.size : (size_t)sent;
		if (packet->delivered < packet->size)
			return false;
		STAILQ_REMOVE_HEAD(&flow->packets, entry);
		flow->bytes -= packet->size;
		free(packet);
	}
	return true;
}

/* Delivers what is due, and fills in what to wait for: each flow's source, in order. Returns when
 * there is more to do in any case. */
static int64_t prepare(struct relay *relay, struct pollfd *waits)
{
	int64_t now_ns = eb_monotonic_ns();
	int64_t wake_ns = NEVER;

	for (size_t i = 0; i < relay->connection_count * DIRECTIONS; i++) {
		struct connection *connection = relay->connections[i / DIRECTIONS];
		enum direction way = i % DIRECTIONS;
		struct flow *flow = &connection->flows[way];

		if (!deliver(connection, way, now_ns))
			waits[i ^ 1].events |= POLLOUT;
		else if (!STAILQ_EMPTY(&flow->packets))
			wake_ns = EB_MIN(wake_ns, STAILQ_FIRST(&flow->packets)->due_ns);
		if (!has_room(relay, way, now_ns))
			wake_ns = EB_MIN(wake_ns, relay->busy_until_ns[way] - QUEUE_NS);
		else if (!flow->closed && flow->bytes < WINDOW)
			waits[i].events |= POLLIN;
	}
	for (size_t i = 0; i < relay->connection_count * DIRECTIONS; i++)
		waits[i].fd =
			waits[i].events
				? relay->connections[i / DIRECTIONS]->flows[i % DIRECTIONS].source
				: -1;
	return wake_ns;
}

/* One packet, from the flow that has waited longest. */
static void take_fairly(struct relay *relay, const struct pollfd *waits, enum direction way)
{
	struct connection *next = NULL;

	for (size_t i = 0; i < relay->connection_count; i++) {
		const struct pollfd *wait = &waits[i * DIRECTIONS + way];
		struct connection *connection = relay->connections[i];

		if ((wait->events & POLLIN) && (wait->revents & ~POLLOUT) &&
		    (!next || connection->flows[way].served_ns < next->flows[way].served_ns))
			next = connection;
	}
	if (next)
		take(relay, next, way);
}

static int run_relay(void *argument, struct eb_error *err)
{
	struct relay *relay = argument;

	for (;; drop_finished(relay)) {
		size_t flows = relay->connection_count * DIRECTIONS;
		EB_AUTO_FREE struct pollfd *waits = eb_alloc(flows + relay->count, sizeof(*waits));
		int64_t wake_ns = prepare(relay, waits);
		int64_t left_ns = wake_ns - eb_monotonic_ns();
		struct timespec left = { EB_MAX(left_ns, 0) / EB_NS_PER_SECOND,
					 EB_MAX(left_ns, 0) % EB_NS_PER_SECOND };

		for (size_t i = 0; i < relay->count; i++)
			waits[flows + i] = (struct pollfd){ relay->listeners[i], POLLIN, 0 };
		if (ppoll(waits, flows + relay->count, wake_ns == NEVER ? NULL : &left, NULL) < 0)
			return eb_error_errno(err, "the link cannot wait");
		for (enum direction way = 0; way < DIRECTIONS; way++)
			take_fairly(relay, waits, way);
		for (size_t i = 0; i < relay->count; i++)
			if (waits[flows + i].revents)
				add_connection(relay, i);
	}
}

int eb_link_start(struct eb_link *link, struct eb_link_shape shape, const uint16_t *servers,
		  size_t count, struct eb_error *err)
{
	struct relay relay = { .shape = shape };
	int r = 0;

	while (r >= 0 && relay.count < count) {
		r = listen_on_loopback(&link->ports[relay.count], err);
		relay.servers[relay.count] = servers[relay.count];
		relay.listeners[relay.count++] = r;
	}
	if (r >= 0)
		r = eb_child_start(&link->process, run_relay, &relay, sizeof(relay), err);
	if (r == 0)
		link->tally = &((struct relay *)link->process.job)->tally;
	for (size_t i = 0; i < relay.count; i++)
		eb_close_auto(&relay.listeners[i]);
	return r;
}

void eb_link_stop(struct eb_link *link)
{
	eb_child_clear(&link->process);
	*link = (struct eb_link){ 0 };
}

void eb_link_settle(const struct eb_link *link, const struct eb_ctx *ctx)
{
	const struct relay *relay = link->process.job;
	int64_t deadline_ms = eb_monotonic_ms() + SETTLE_MS;
	uint64_t before;

	if (!link->tally)
		return;
	do
		before = link->tally->sent + link->tally->received;
	while (eb_ctx_sleep(ctx, relay->shape.round_trip_ms + QUIET_MS, NULL) == 0 &&
	       before != link->tally->sent + link->tally->received &&
	       eb_monotonic_ms() < deadline_ms);
}
