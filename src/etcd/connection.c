#include "etcd/connection.h"

#include <errno.h>

#include "base/log.h"
#include "base/system.h"
#include "etcd/maintenance.h"
#include "etcd/state.h"
#include "proto/etcd.pb-c.h"

/* After this long without a word, look whether the connection has closed before using it. */
#define IDLE_MS 5

static const struct eb_endpoint *endpoint_of(const struct eb_link *link)
{
	return &link->etcd->endpoints.items[link->endpoint];
}

void eb_link_release(struct eb_link *link)
{
	if (!link || atomic_fetch_sub(&link->holders, 1) > 1)
		return;
	eb_channel_close(link->main);
	eb_channel_close(link->side);
	eb_tls_clear(&link->tls);
	free(link->token);
	free(link);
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

static struct eb_link *link_new(struct eb_etcd *etcd, size_t endpoint)
{
	struct eb_link *link = EB_NEW(struct eb_link);

	link->etcd = etcd;
	link->endpoint = endpoint;
	link->holders = 1; /* etcd->links */
	if (endpoint_of(link)->tls) {
		if (etcd->tls_used)
			reload_tls(etcd);
		etcd->tls_used = true;
		link->tls = eb_tls_copy(&etcd->tls);
	}
	link->main = eb_channel_open(etcd->transport, endpoint_of(link), &link->tls);
	return link;
}

/* With the lock held, and the link too. */
static void retire(struct eb_link *link, const struct eb_verdict *fate)
{
	if (link->retired)
		return;
	link->fate = *fate;
	link->fate.may_have_applied = false; /* it is for attempts that are not sent yet */
	link->retired = true;
	link->etcd->links[link->endpoint] = NULL;
	atomic_fetch_sub(&link->holders, 1);
}

static struct eb_link *hold(struct eb_etcd *etcd, size_t endpoint)
{
	EB_GUARD(&etcd->lock);

	if (endpoint == EB_ANY_ENDPOINT)
		endpoint = etcd->current;
	if (!etcd->links[endpoint])
		etcd->links[endpoint] = link_new(etcd, endpoint);
	atomic_fetch_add(&etcd->links[endpoint]->holders, 1);
	return etcd->links[endpoint];
}

/* A write that is sent on a dead connection would be in doubt for no reason. */
static bool retire_if_closed(struct eb_link *link)
{
	if (!link->proven)
		return false;
	if (eb_monotonic_ms() - link->heard_ms >= IDLE_MS)
		eb_transport_poll(link->etcd->transport);
	if (eb_channel_connected(link->main))
		return false;

	struct eb_verdict lost = eb_verdict_of(EB_RPC_UNAVAILABLE, "");
	EB_GUARD(&link->etcd->lock);

	retire(link, &lost);
	return true;
}

struct eb_link *eb_link_acquire(struct eb_etcd *etcd, size_t endpoint)
{
	struct eb_link *link = hold(etcd, endpoint);

	if (!retire_if_closed(link))
		return link;
	eb_link_release(link);
	return hold(etcd, endpoint);
}

static void turn_away(struct eb_link *link, const struct eb_verdict *verdict)
{
	struct eb_etcd *etcd = link->etcd;
	bool news = etcd->failed_ms == 0 && link->proven;

	eb_log(news ? EB_LOG_INFO : EB_LOG_DEBUG, "etcd at %s: %s", endpoint_of(link)->name,
	       verdict->reason);
	if (etcd->current == link->endpoint)
		etcd->current = (etcd->current + 1) % etcd->endpoints.count;
}

void eb_link_blame(struct eb_link *link, const struct eb_verdict *verdict)
{
	EB_GUARD(&link->etcd->lock);

	switch (verdict->cause) {
	case EB_CAUSE_SILENT:
	case EB_CAUSE_BROKEN:
	case EB_CAUSE_UNRESOLVED:
	case EB_CAUSE_UNREACHABLE:
	case EB_CAUSE_MISMATCH:
		if (!link->retired)
			turn_away(link, verdict);
		retire(link, verdict);
		break;
	case EB_CAUSE_STALLED:
	case EB_CAUSE_NO_LEADER:
		turn_away(link, verdict);
		break;
	default:
		break;
	}
	if (verdict->cause == EB_CAUSE_SILENT) {
		eb_channel_abort(link->main);
		eb_channel_abort(link->side);
	}
}

bool eb_link_outdated(struct eb_link *link)
{
	if (link->tls.chain.size == 0)
		return false;

	struct eb_verdict replaced = eb_verdict_of(EB_RPC_UNAVAILABLE, "");
	EB_GUARD(&link->etcd->lock);

	reload_tls(link->etcd);
	if (eb_tls_equal(&link->tls, &link->etcd->tls))
		return false;
	retire(link, &replaced);
	return true;
}

struct eb_tls eb_link_fresh_tls(struct eb_link *link)
{
	if (!endpoint_of(link)->tls)
		return (struct eb_tls){ 0 };

	EB_GUARD(&link->etcd->lock);

	reload_tls(link->etcd);
	return eb_tls_copy(&link->etcd->tls);
}

struct eb_channel *eb_link_quiet_channel(struct eb_link *link)
{
	if (!link->proven || !eb_channel_busy(link->main))
		return link->main;

	EB_GUARD(&link->etcd->lock);

	if (!link->side)
		link->side = eb_channel_open(link->etcd->transport, endpoint_of(link), &link->tls);
	return link->side;
}

char *eb_link_token(struct eb_link *link, uint64_t *login)
{
	EB_GUARD(&link->etcd->lock);

	if (login)
		*login = link->logins;
	return eb_strdup(link->token);
}

void eb_link_forget_token(struct eb_link *link, uint64_t login)
{
	EB_GUARD(&link->etcd->lock);

	if (link->logins == login)
		link->logged_in = false;
}

static void start_probe(struct eb_pulse *pulse, struct eb_link *link)
{
	EB_AUTO_FREE char *token = eb_link_token(link, NULL);
	struct eb_rpc_options options = {
		.method = EB_METHOD("Maintenance", "Status"),
		.token = token,
		.deadline_ms = eb_monotonic_ms() + pulse->patience_ms,
	};

	pulse->since_ms = eb_monotonic_ms();
	pulse->probe = eb_rpc_start(pulse->channel ? pulse->channel : eb_link_quiet_channel(link),
				    &(struct eb_message){ 0 }, &options);
}

/* A refusal is a sign of life too, and a lost connection is for the attempt itself to find. */
static enum eb_health read_probe(struct eb_pulse *pulse, struct eb_link *link)
{
	const char *text;
	size_t size;
	enum eb_rpc_code status = eb_rpc_status(pulse->probe, &text);

	if (status == EB_RPC_DEADLINE_EXCEEDED && link->heard_ms <= pulse->since_ms)
		return EB_HEALTH_SILENT;
	if (status != EB_RPC_OK)
		return EB_HEALTH_FAIR;

	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__StatusResponse *response =
		eb_rpc_take(pulse->probe, &etcdserverpb__status_response__descriptor, &size);

	if (!response)
		return EB_HEALTH_FAIR;
	link->etcd->term = response->raft_term;
	return response->leader ? EB_HEALTH_FAIR : EB_HEALTH_LEADERLESS;
}

enum eb_health eb_pulse_check(struct eb_pulse *pulse, struct eb_link *link)
{
	if (!pulse->probe && eb_monotonic_ms() - pulse->since_ms >= pulse->interval_ms)
		start_probe(pulse, link);
	if (!pulse->probe || !eb_rpc_wait(pulse->probe, 0))
		return EB_HEALTH_FAIR;

	enum eb_health health = read_probe(pulse, link);

	eb_pulse_clear(pulse);
	pulse->since_ms = eb_monotonic_ms();
	return health;
}

void eb_pulse_clear(struct eb_pulse *pulse)
{
	eb_rpc_free(EB_TAKE(pulse->probe));
}
