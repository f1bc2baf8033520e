/* state.h - what the files of this layer share. Each of them uses only those before it:
 *
 *   rpc         gRPC: channels, and calls that are made once
 *   connection  one to each endpoint, which of them is in use, and whether it lives
 *   identity    which cluster is ours
 *   attempt     log in, send, wait, classify
 *   call        attempts until one is answered or the time is up
 *   client, lease, watch, maintenance
 */
#pragma once
#include "base/ctx.h"
#include "etcd/hosts.h"
#include "etcd/status.h"

/* How often a wait looks at the interrupt flag and the timeout. */
#define EB_TICK_MS 50

/* A refusal lasts until someone changes a role or a file, and each new try costs etcd a login. */
#define EB_REFUSAL_PAUSE_MS 2000

struct eb_connection;

struct eb_etcd {
	struct eb_endpoints endpoints;
	struct eb_hosts *hosts;
	struct eb_tls_files tls_files;
	char *user;	     /* NULL: do not log in */
	char *password_file; /* or NULL */
	struct eb_transport *transport;

	_Atomic int64_t timeout_ms;
	atomic_bool hurried;		      /* the timeout holds even while bytes flow */
	_Atomic int64_t failed_ms;	      /* of the last attempt to end, if it failed; else 0 */
	_Atomic uint64_t term;		      /* raft's, as last seen */
	_Atomic uint64_t cluster_id;	      /* ours, or 0 until that is known */
	_Atomic uint64_t reported_cluster_id; /* the last foreign one that the log has named */
	_Atomic int64_t answered_ms;
	_Atomic int64_t failing_since_ms;
	_Atomic uint64_t connection_count;
	_Atomic uint64_t calls;
	_Atomic uint64_t bytes_sent;
	_Atomic uint64_t bytes_received;

	pthread_mutex_t lock; /* for what follows, and the marked fields of connections */
	pthread_cond_t login_ended;
	struct eb_connection *connections[EB_MAX_ENDPOINTS];
	size_t current;	   /* the endpoint in use */
	struct eb_tls tls; /* the last files that were sound */
	char *password;	   /* the last that etcd took, or the first */
	bool tls_used;
	bool tls_warned;
	struct eb_attempt_status login_refusal; /* stands in for a login until next_login_ms */
	int64_t next_login_ms;
	char *oldest_key;	     /* of all that we have read, or NULL */
	int64_t oldest_key_revision; /* at which it was created */
};

#define EB_METHOD(service, name) "/etcdserverpb." service "/" name

struct eb_request {
	const char *method; /* an EB_METHOD() */
	const ProtobufCMessageDescriptor *response_type;
	struct eb_message message;
	size_t endpoint; /* if pinned */
	bool pinned;
	bool writes;	 /* it matters whether an unanswered copy landed */
	bool leaderless; /* a member can answer it alone */
	bool upkeep;	 /* a lease renewal: it goes around other traffic */
	bool slow;	 /* may outlast the timeout, once it is sent */
	bool stream;
	bool prelude; /* it only prepares the connection, and is not counted as traffic */
};

/* How long a call may take. The client's timeout can change while one is under way. */
static inline int64_t eb_etcd_call_timeout_ms(const struct eb_ctx *ctx, const struct eb_etcd *etcd)
{
	return eb_ctx_timeout_ms(ctx, etcd->timeout_ms);
}
