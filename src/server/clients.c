#include "server/clients.h"

#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/socket.h"
#include "base/system.h"
#include "server/request.h"

/* What a client must move in its time to count as working, and to keep its turn. */
#define WORKING_BYTES (4 * EB_KIB)
#define TURN_BYTES (256 * EB_KIB)

enum {
	SWEEP_MS = 100,
	TURN_MS = 500,
	ADMISSION_WAIT_MS = 6000,
	DROPPED_MAX = 16,
};

/* In the order in which they give way. */
enum standing {
	STRANGER,
	IDLE_USER,
	BUSY_USER,
};

static const int64_t stalled_after_ms[] = {
	[STRANGER] = 1000, [IDLE_USER] = 1000, [BUSY_USER] = 5000
};

/* When a client last kept up, and how many bytes it had moved by then. */
struct pace {
	int64_t ms;
	uint64_t bytes;
};

struct client {
	int socket; /* open for as long as this exists */
	enum standing standing;
	bool in_handler;
	bool answering;
	bool has_turn;
	bool lends_turn;
	bool gone; /* closed, or dropped */
	struct pace working;
	struct pace turn;
};

struct eb_clients {
	struct eb_service *service;
	pthread_t sweeper;
	pthread_mutex_t lock; /* for what follows, and every client */
	pthread_cond_t wake;
	struct eb_map by_connection;
	bool stopping;
};

#define KEY(connection) eb_span_of(&(connection), sizeof(struct MHD_Connection *))

static void keep_pace(struct pace *pace, uint64_t bytes, uint64_t least, bool excused)
{
	if (excused || bytes - pace->bytes >= least)
		*pace = (struct pace){ eb_monotonic_ms(), bytes };
}

/* C2 */
static void lend_turn(struct eb_clients *clients, struct client *client, bool lends)
{
	if (lends && !client->lends_turn)
		clients->service->large_posts--;
	if (!lends && client->lends_turn)
		clients->service->large_posts++;
	client->lends_turn = lends;
}

static void observe(struct eb_clients *clients, struct client *client)
{
	struct eb_socket_state state = eb_socket_state(client->socket);
	bool ours = client->in_handler || (client->answering && !state.backlog); /* C3 */

	keep_pace(&client->working, state.sent + state.received, WORKING_BYTES, ours);
	keep_pace(&client->turn, state.received, TURN_BYTES, client->in_handler);
	lend_turn(clients, client,
		  client->has_turn && eb_monotonic_ms() - client->turn.ms > TURN_MS);
	client->gone |= !state.open && !ours && client->standing != BUSY_USER;
}

/* Returns how many have a place. *stalled is the first to give up its own, or NULL. */
static size_t sweep(struct eb_clients *clients, struct client **stalled)
{
	const struct client *lowest = NULL;
	size_t count = 0;

	*stalled = NULL;
	for (struct eb_map_cursor each = { 0 }; eb_map_next(&clients->by_connection, &each);) {
		struct client *client = each.value;

		observe(clients, client);
		if (client->gone)
			continue;
		count++;
		if (eb_monotonic_ms() - client->working.ms < stalled_after_ms[client->standing])
			continue;
		if (!lowest || client->standing < lowest->standing ||
		    (client->standing == lowest->standing &&
		     client->working.ms < lowest->working.ms))
			lowest = *stalled = client;
	}
	return count;
}

static void *run_sweeps(void *argument)
{
	struct eb_clients *clients = argument;
	EB_LOCK_SCOPE(&clients->lock);

	while (!clients->stopping) {
		(void)sweep(clients, &(struct client *){ NULL });
		if (clients->by_connection.count == 0)
			pthread_cond_wait(&clients->wake, &clients->lock);
		else
			eb_cond_wait_until(&clients->wake, &clients->lock,
					   eb_monotonic_ms() + SWEEP_MS);
	}
	return NULL;
}

struct eb_clients *eb_clients_new(struct eb_service *service)
{
	struct eb_clients *clients = EB_NEW(struct eb_clients);

	clients->service = service;
	pthread_mutex_init(&clients->lock, NULL);
	pthread_cond_init(&clients->wake, NULL);
	clients->sweeper = eb_thread_start("http-clients", run_sweeps, clients);
	return clients;
}

void eb_clients_free(struct eb_clients *clients)
{
	if (!clients)
		return;
	pthread_mutex_lock(&clients->lock);
	clients->stopping = true;
	pthread_cond_signal(&clients->wake);
	pthread_mutex_unlock(&clients->lock);
	pthread_join(clients->sweeper, NULL);
	eb_map_clear_with(&clients->by_connection, free);
	pthread_cond_destroy(&clients->wake);
	pthread_mutex_destroy(&clients->lock);
	free(clients);
}

unsigned eb_clients_hard_limit(const struct eb_clients *clients)
{
	return 2 * clients->service->config.max_connections + DROPPED_MAX;
}

/* C1 */
static bool make_room(struct eb_clients *clients)
{
	size_t limit = clients->service->config.max_connections;
	struct client *stalled = NULL;
	EB_LOCK_SCOPE(&clients->lock);

	if (clients->by_connection.count < limit || sweep(clients, &stalled) < limit)
		return true;
	if (!stalled)
		return false;
	eb_log(EB_LOG_DEBUG, "http: dropping a stalled connection to make room");
	(void)shutdown(stalled->socket, SHUT_RDWR);
	stalled->gone = true;
	return true;
}

/* Later connections wait in the kernel meanwhile. */
enum MHD_Result eb_clients_admit(void *clients, const struct sockaddr *address, socklen_t size)
{
	const struct eb_service *service = ((struct eb_clients *)clients)->service;
	int64_t deadline_ms = eb_monotonic_ms() + ADMISSION_WAIT_MS;

	(void)address;
	(void)size;
	while (!make_room(clients)) {
		if (service->abandon || eb_monotonic_ms() >= deadline_ms)
			return MHD_NO;
		eb_sleep_ms(SWEEP_MS / 10);
	}
	return MHD_YES;
}

void eb_clients_track(void *clients, struct MHD_Connection *connection, void **context,
		      enum MHD_ConnectionNotificationCode event)
{
	struct eb_clients *all = clients;
	EB_LOCK_SCOPE(&all->lock);

	eb_request_track_connection(NULL, connection, context, event);
	if (event != MHD_CONNECTION_NOTIFY_STARTED) {
		free(eb_map_remove(&all->by_connection, KEY(connection)));
		return;
	}

	struct client *client = EB_NEW(struct client);

	client->socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	client->working.ms = eb_monotonic_ms();
	eb_map_put(&all->by_connection, KEY(connection), client);
	if (all->by_connection.count == 1)
		pthread_cond_signal(&all->wake);
}

static struct client *enter_handler(struct eb_clients *clients, struct MHD_Connection *connection)
{
	EB_LOCK_SCOPE(&clients->lock);
	struct client *client = eb_map_get(&clients->by_connection, KEY(connection));

	client->in_handler = true;
	return client;
}

enum MHD_Result eb_clients_handle(void *clients, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **request)
{
	struct eb_clients *all = clients;
	struct client *client = enter_handler(all, connection);
	bool begins = !*request;
	enum MHD_Result result = eb_request_handle(all->service, connection, url, method, version,
						   data, size, request);
	const struct eb_exchange *exchange = *request;
	EB_LOCK_SCOPE(&all->lock);

	if (begins && exchange->user) {
		client->standing = BUSY_USER;
		client->working.ms = eb_monotonic_ms();
	}
	client->in_handler = false;
	client->answering = exchange->answered;
	client->has_turn = exchange->has_turn;
	return result;
}

void eb_clients_end_request(void *clients, struct MHD_Connection *connection, void **request,
			    enum MHD_RequestTerminationCode how)
{
	struct eb_clients *all = clients;
	struct client *client = enter_handler(all, connection);

	pthread_mutex_lock(&all->lock);
	lend_turn(all, client, false); /* for the request to give back */
	client->has_turn = false;
	pthread_mutex_unlock(&all->lock);
	eb_request_end(all->service, connection, request, how);

	EB_LOCK_SCOPE(&all->lock);

	if (client->standing == BUSY_USER) {
		client->standing = IDLE_USER;
		client->working.ms = eb_monotonic_ms();
	}
	client->in_handler = client->answering = false;
}
