/* rpc.h - gRPC, which no other file includes. Nothing here retries, or knows about etcd.
 *
 * A transport has one completion queue and no thread that relays from it. Whoever waits reads the
 * sockets, for everyone, so a lone call is answered on the thread that made it. A helper thread
 * takes that turn only while there are background calls.
 *
 * Deadlines are on eb_monotonic_ms(). All of this is safe from any thread, but a call has one
 * owner: others may only cancel it.
 */
#pragma once
#include "etcd/endpoint.h"
#include "etcd/message.h"
#include "etcd/tls.h"

/* The gRPC status codes that we tell apart. */
enum eb_rpc_code {
	EB_RPC_OK = 0,
	EB_RPC_CANCELLED = 1,
	EB_RPC_UNKNOWN = 2,
	EB_RPC_INVALID_ARGUMENT = 3,
	EB_RPC_DEADLINE_EXCEEDED = 4,
	EB_RPC_PERMISSION_DENIED = 7,
	EB_RPC_RESOURCE_EXHAUSTED = 8,
	EB_RPC_FAILED_PRECONDITION = 9,
	EB_RPC_UNIMPLEMENTED = 12,
	EB_RPC_INTERNAL = 13,
	EB_RPC_UNAVAILABLE = 14,
	EB_RPC_UNAUTHENTICATED = 16,
};

struct eb_transport;
struct eb_channel;
struct eb_rpc;

struct eb_transport *eb_transport_new(void);

/* Every channel must have been closed. */
void eb_transport_free(struct eb_transport *transport);

/* Takes in what has arrived, such as the end of an idle connection, without waiting. */
void eb_transport_poll(struct eb_transport *transport);

/* Whether bulk requests were let through again before the deadline. */
bool eb_transport_wait_for_capacity(struct eb_transport *transport, int64_t deadline_ms);

#define EB_RPC_NO_ADDRESS "the host has no address"

/* One connection, made at the first call. gRPC looks up no name: without a route, each call fails
 * with the text above. */
struct eb_channel *eb_channel_open(struct eb_transport *transport,
				   const struct eb_endpoint *endpoint, const struct eb_tls *tls);

/* Every call on it must have been freed. Accepts NULL. */
void eb_channel_close(struct eb_channel *channel);

bool eb_channel_connected(struct eb_channel *channel);

/* Whether a call that is not a stream awaits its answer. */
bool eb_channel_busy(struct eb_channel *channel);

/* Ends its calls as if their deadlines had passed, but for the slow ones. Accepts NULL. */
void eb_channel_abort(struct eb_channel *channel);

struct eb_rpc_options {
	const char *method; /* a string literal */
	const char *token;  /* or NULL */
	int64_t deadline_ms;
	bool needs_leader;
	bool stream; /* one request, and answers until it is cancelled */
	bool slow;   /* may itself be why the member answers nothing; only a failed ping ends it */
	bool background; /* must get on while nobody waits for it */
};

/* NULL if the message is bulk and too many bytes are in flight. Small ones always start. */
struct eb_rpc *eb_rpc_start(struct eb_channel *channel, const struct eb_message *message,
			    const struct eb_rpc_options *options);

/* Whether the call has ended, or a stream has a message, by the deadline. */
bool eb_rpc_wait(struct eb_rpc *rpc, int64_t deadline_ms);

/* These three are for when eb_rpc_wait() has returned true. */

/* OK if and only if there is a message. *text lasts as long as the call. */
enum eb_rpc_code eb_rpc_status(struct eb_rpc *rpc, const char **text);

/* Decodes the message, or returns NULL if it cannot. A stream goes on to its next. */
void *eb_rpc_take(struct eb_rpc *rpc, const ProtobufCMessageDescriptor *type, size_t *size);

/* Whether the answer came over another connection than the last one asked about on its channel.
 * gRPC connects again by itself, and does not say so. */
bool eb_rpc_changed_connection(struct eb_rpc *rpc);

void eb_rpc_cancel(struct eb_rpc *rpc);

/* Cancels the call if it has not ended, and never waits. Accepts NULL. */
void eb_rpc_free(struct eb_rpc *rpc);
