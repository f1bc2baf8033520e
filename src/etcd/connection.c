#include "etcd/connection.h"

#include <assert.h>

#include "base/log.h"
#include "base/system.h"
#include "etcd/credentials.h"
#include "etcd/maintenance.h"
#include "etcd/state.h"
#include "proto/etcd.pb-c.h"

/* After this long without a word, look whether the connection has closed before using it. */
#define IDLE_MS 5

#define STILL_PUSHING_MS 1000

static const struct eb_endpoint *endpoint_of(const struct eb_connection *connection)
{
	return &connection->target;
}

void eb_connection_release(struct eb_connection *connection)
{
	if (!connection || atomic_fetch_sub(&connection->holders, 1) > 1)
		return;
	eb_channel_close(connection->main);
	eb_channel_close(connection->side);
	eb_tls_clear(&connection->tls);
	pthread_mutex_destroy(&connection->flow.lock);
	free(connection->token);
	free(connection);
}

/* With the lock held. Files that are halfway through being replaced do not displace sound ones. */
static void reload_tls(struct eb_etcd *etcd)
{
	struct eb_error err = { 0 };
	struct eb_tls fresh;

	if (eb_tls_load(&etcd->tls_files, &fresh, &err) < 0) {
		if (!etcd->tls_warned)
			eb_log(EB_LOG_WARNING, "keeping the earlier certificates: %s",
			       eb_error_message(&err).text);
		etcd->tls_warned = true;
		return;
	}
	if (!eb_tls_equal(&fresh, &etcd->tls))
		eb_log(EB_LOG_INFO, "the certificate files have changed; using the new ones");
	eb_tls_clear(&etcd->tls);
	etcd->tls = fresh;
	etcd->tls_warned = false;
}

static struct eb_connection *connection_new(struct eb_etcd *etcd, size_t endpoint)
{
	struct eb_connection *connection = EB_NEW(struct eb_connection);

	connection->etcd = etcd;
	connection->endpoint = endpoint;
	connection->target = eb_hosts_choose(etcd->hosts, endpoint);
	pthread_mutex_init(&connection->flow.lock, NULL);
	connection->reloads = eb_credentials_reloads();
	connection->holders = 1; /* etcd->connections */
	if (endpoint_of(connection)->tls) {
		if (etcd->tls_used)
			reload_tls(etcd);
		etcd->tls_used = true;
		connection->tls = eb_tls_copy(&etcd->tls);
	}
	connection->main =
		eb_channel_open(etcd->transport, endpoint_of(connection), &connection->tls);
	return connection;
}

struct eb_connection *eb_connection_open(struct eb_etcd *etcd, size_t endpoint)
{
	EB_LOCK_SCOPE(&etcd->lock);

	return connection_new(etcd, endpoint);
}

/* The caller holds a reference to the connection. */
static void retire(struct eb_connection *connection, const struct eb_attempt_status *fate)
{
	assert(eb_is_locked(&connection->etcd->lock));
	if (connection->retired)
		return;
	connection->fate = *fate;
	connection->fate.may_have_applied = false; /* it is for attempts that are not sent yet */
	connection->retired = true;
	connection->etcd->connections[connection->endpoint] = NULL;
	atomic_fetch_sub(&connection->holders, 1);
}

static struct eb_connection *hold(struct eb_etcd *etcd, size_t endpoint)
{
	EB_LOCK_SCOPE(&etcd->lock);

	if (endpoint == EB_ANY_ENDPOINT)
		endpoint = etcd->current;
	if (!etcd->connections[endpoint])
		etcd->connections[endpoint] = connection_new(etcd, endpoint);
	atomic_fetch_add(&etcd->connections[endpoint]->holders, 1);
	return etcd->connections[endpoint];
}

/* A write that is sent on a dead connection would be in doubt for no reason. */
static bool retire_if_closed(struct eb_connection *connection)
{
	if (!connection->proven)
		return false;
	if (eb_monotonic_ms() - connection->heard_ms >= IDLE_MS)
		eb_transport_poll(connection->etcd->transport);
	if (eb_channel_connected(connection->main))
		return false;

	struct eb_attempt_status lost = eb_status_classify(EB_RPC_UNAVAILABLE, "");
	EB_LOCK_SCOPE(&connection->etcd->lock);

	retire(connection, &lost);
	return true;
}

static bool retire_if_reloaded(struct eb_connection *connection)
{
	struct eb_etcd *etcd = connection->etcd;
	unsigned reloads = eb_credentials_reloads();

	if (atomic_exchange(&connection->reloads, reloads) == reloads)
		return false;
	pthread_mutex_lock(&etcd->lock);
	etcd->next_login_ms = 0;
	if (etcd->password_file)
		connection->logged_in = false;
	pthread_mutex_unlock(&etcd->lock);
	return eb_connection_outdated(connection);
}

struct eb_connection *eb_connection_acquire(struct eb_etcd *etcd, size_t endpoint)
{
	struct eb_connection *connection = hold(etcd, endpoint);

	if (!retire_if_reloaded(connection) && !retire_if_closed(connection))
		return connection;
	eb_connection_release(connection);
	return hold(etcd, endpoint);
}

static void turn_away(struct eb_connection *connection, const struct eb_attempt_status *status)
{
	struct eb_etcd *etcd = connection->etcd;
	bool news = etcd->failed_ms == 0 && connection->proven;

	eb_log(news ? EB_LOG_INFO : EB_LOG_DEBUG, "etcd at %s: %s", endpoint_of(connection)->name,
	       status->reason);
	if (etcd->current == connection->endpoint)
		etcd->current = (etcd->current + 1) % etcd->endpoints.count;
}

void eb_connection_blame(struct eb_connection *connection, const struct eb_attempt_status *status)
{
	EB_LOCK_SCOPE(&connection->etcd->lock);

	switch (status->cause) {
	case EB_CAUSE_SILENT:
	case EB_CAUSE_BROKEN:
	case EB_CAUSE_UNRESOLVED:
	case EB_CAUSE_UNREACHABLE:
	case EB_CAUSE_FOREIGN:
	case EB_CAUSE_MISMATCH:
		if (!connection->retired) {
			eb_hosts_note_failure(connection->etcd->hosts, connection->endpoint);
			turn_away(connection, status);
		}
		retire(connection, status);
		break;
	case EB_CAUSE_STALLED:
	case EB_CAUSE_NO_LEADER:
		turn_away(connection, status);
		break;
	default:
		break;
	}
	if (status->cause == EB_CAUSE_SILENT) {
		eb_channel_abort(connection->main);
		eb_channel_abort(connection->side);
	}
}

bool eb_connection_outdated(struct eb_connection *connection)
{
	if (!endpoint_of(connection)->tls)
		return false;

	struct eb_attempt_status replaced = eb_status_classify(EB_RPC_UNAVAILABLE, "");
	EB_LOCK_SCOPE(&connection->etcd->lock);

	reload_tls(connection->etcd);
	if (eb_tls_equal(&connection->tls, &connection->etcd->tls))
		return false;
	retire(connection, &replaced);
	return true;
}

struct eb_tls eb_connection_fresh_tls(struct eb_connection *connection)
{
	if (!endpoint_of(connection)->tls)
		return (struct eb_tls){ 0 };

	EB_LOCK_SCOPE(&connection->etcd->lock);

	reload_tls(connection->etcd);
	return eb_tls_copy(&connection->etcd->tls);
}

struct eb_channel *eb_connection_quiet_channel(struct eb_connection *connection)
{
	if (!connection->proven || !eb_channel_busy(connection->main))
		return connection->main;

	EB_LOCK_SCOPE(&connection->etcd->lock);

	if (!connection->side)
		connection->side = eb_channel_open(connection->etcd->transport,
						   endpoint_of(connection), &connection->tls);
	return connection->side;
}

char *eb_connection_token(struct eb_connection *connection, uint64_t *login)
{
	EB_LOCK_SCOPE(&connection->etcd->lock);

	if (login)
		*login = connection->logins;
	return eb_strdup(connection->token);
}

void eb_connection_forget_token(struct eb_connection *connection, uint64_t login)
{
	EB_LOCK_SCOPE(&connection->etcd->lock);

	if (connection->logins == login)
		connection->logged_in = false;
}

static void start_probe(struct eb_health_probe *health_probe, struct eb_connection *connection)
{
	EB_AUTO_FREE char *token = eb_connection_token(connection, NULL);
	struct eb_rpc_options options = {
		.method = EB_METHOD("Maintenance", "Status"),
		.token = token,
		.deadline_ms = eb_monotonic_ms() + health_probe->timeout_ms,
	};

	health_probe->since_ms = eb_monotonic_ms();
	health_probe->probe =
		eb_rpc_start(health_probe->channel ? health_probe->channel
						   : eb_connection_quiet_channel(connection),
			     &(struct eb_message){ 0 }, &options);
}

/* On a slow network the probe may have queued behind our own bytes. A frozen member's kernel takes
 * bytes too, but sends none, and takes ours either at once or no longer. */
static bool is_behind_traffic(const struct eb_health_probe *health_probe,
			      struct eb_connection *connection)
{
	struct eb_flow_news news = eb_flow_look(&connection->flow, &connection->target);

	return eb_monotonic_ms() - news.pushed_ms < STILL_PUSHING_MS ||
	       (news.moved_ms > health_probe->since_ms && news.spoke_ms > health_probe->since_ms);
}

/* A refusal is a sign of life too, and a lost connection is for the attempt itself to find. */
static enum eb_health read_probe(struct eb_health_probe *health_probe,
				 struct eb_connection *connection)
{
	const char *text;
	size_t size;
	enum eb_rpc_code rpc_code = eb_rpc_status(health_probe->probe, &text);

	if (rpc_code == EB_RPC_DEADLINE_EXCEEDED &&
	    connection->heard_ms <= health_probe->since_ms &&
	    !is_behind_traffic(health_probe, connection))
		return EB_HEALTH_SILENT;
	if (rpc_code != EB_RPC_OK)
		return EB_HEALTH_FAIR;

	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__StatusResponse *response =
		eb_rpc_take(health_probe->probe, &etcdserverpb__status_response__descriptor, &size);

	if (!response)
		return EB_HEALTH_FAIR;
	connection->etcd->term = response->raft_term;
	return response->leader ? EB_HEALTH_FAIR : EB_HEALTH_LEADERLESS;
}

enum eb_health eb_health_probe_check(struct eb_health_probe *health_probe,
				     struct eb_connection *connection)
{
	if (!health_probe->probe &&
	    eb_monotonic_ms() - health_probe->since_ms >= health_probe->interval_ms)
		start_probe(health_probe, connection);
	if (!health_probe->probe || !eb_rpc_wait(health_probe->probe, 0))
		return EB_HEALTH_FAIR;

	enum eb_health health = read_probe(health_probe, connection);

	eb_health_probe_clear(health_probe);
	health_probe->since_ms = eb_monotonic_ms();
	return health;
}

void eb_health_probe_clear(struct eb_health_probe *health_probe)
{
	eb_rpc_free(EB_TAKE(health_probe->probe));
}
