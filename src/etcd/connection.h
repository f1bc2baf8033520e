/* connection.h - a connection to one endpoint, from when it is first wanted until it fails.
 *
 * A connection that fails is retired, and lives on only for the attempts that hold it. The next
 * attempt makes a new one, which takes the newest address, reads the certificate files and logs in
 * afresh.
 */
#pragma once
#include "etcd/client.h"
#include "etcd/flow.h"
#include "etcd/status.h"

struct eb_connection {
	struct eb_etcd *etcd;
	size_t endpoint;
	struct eb_tls tls;
	struct eb_endpoint target; /* with the route that this connection takes */
	struct eb_flow flow;
	struct eb_channel *main;
	atomic_size_t holders;
	atomic_bool proven;	       /* etcd has answered on the main channel */
	atomic_bool retired;	       /* set under etcd->lock, after `fate` */
	struct eb_attempt_status fate; /* why it was retired */
	atomic_uint reloads;	       /* eb_credentials_reloads(), as last obeyed */
	_Atomic int64_t heard_ms;      /* when the member last answered anything */
	_Atomic uint64_t cluster_id;   /* of the main channel's last answer, or 0 */

	struct eb_channel *side; /* etcd->lock */
	char *token;		 /* etcd->lock; NULL if etcd wants none */
	uint64_t logins;	 /* etcd->lock; how many have succeeded */
	bool logged_in;		 /* etcd->lock */
	bool logging_in;	 /* etcd->lock */
};

/* The connection to that endpoint, or for EB_ANY_ENDPOINT to the one in use. */
struct eb_connection *eb_connection_acquire(struct eb_etcd *etcd, size_t endpoint);
void eb_connection_release(struct eb_connection *connection); /* accepts NULL */

/* One that no attempt shares, and that is only ever released. */
struct eb_connection *eb_connection_open(struct eb_etcd *etcd, size_t endpoint);

/* Acts on a failed attempt: retires the connection, or turns to the next endpoint, as the cause
 * asks. */
void eb_connection_blame(struct eb_connection *connection, const struct eb_attempt_status *status);

/* Reads the certificate files again. If they have changed, retires the connection and says so. */
bool eb_connection_outdated(struct eb_connection *connection);

/* For a socket outside gRPC: the certificate files as they are now, since a
 * connection can outlive the ones it was made with. The caller clears the result. */
struct eb_tls eb_connection_fresh_tls(struct eb_connection *connection);

/* A channel on which a small call will not queue behind others' bytes, even on a slow network:
 * the main one if it is idle, or else a second connection. */
struct eb_channel *eb_connection_quiet_channel(struct eb_connection *connection);

/* The caller frees the token. *login, unless NULL, tells which login it came from. */
char *eb_connection_token(struct eb_connection *connection, uint64_t *login);

/* Makes the next attempt log in, unless someone has done so since that login. */
void eb_connection_forget_token(struct eb_connection *connection, uint64_t login);

/* Tells a slow member from a frozen one, by asking for its status while an attempt waits. */
struct eb_health_probe {
	int64_t interval_ms;	    /* between one answer and the next probe */
	int64_t timeout_ms;	    /* for a probe's answer */
	int64_t since_ms;	    /* of the last probe, or the start of the wait */
	struct eb_channel *channel; /* to probe; NULL: a quiet one */
	struct eb_rpc *probe;
};

enum eb_health {
	EB_HEALTH_FAIR, /* nothing is known against it */
	EB_HEALTH_LEADERLESS,
	EB_HEALTH_SILENT,
};

/* Never waits; call it every so often. */
enum eb_health eb_health_probe_check(struct eb_health_probe *health_probe,
				     struct eb_connection *connection);
void eb_health_probe_clear(struct eb_health_probe *health_probe);
