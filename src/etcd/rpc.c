#include "etcd/rpc.h"

#include <assert.h>
#include <grpc/byte_buffer.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/system.h"
#include "etcd/poller.h"

#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#define GRPC_LOGS_THROUGH_ABSEIL
#endif

/* More in flight than this makes etcd no faster, only slower for its other clients. */
#define MAX_BYTES_IN_FLIGHT (5 * EB_MIB / 2)
#define BULK_BYTES (64 * EB_KIB)

/* Enough for a whole transaction of reads of the largest values. */
#define MAX_REPLY_BYTES (256 << 20)

/* etcd hangs up on pings that are under five seconds apart. */
#define KEEPALIVE_MS 10000
#define CLOSE_WAIT_MS 200

struct eb_transport {
	grpc_completion_queue *queue;
	pthread_mutex_t lock; /* for what follows, and the marked fields of channels and calls */
	struct eb_poller poller;
	size_t batches;
	size_t bytes_in_flight;
	size_t background_calls;
	pthread_cond_t pump_wake;
	pthread_t pump;
	bool pump_started;
	bool closing;
	LIST_HEAD(, eb_rpc) orphans; /* freed by their owners, and not yet by gRPC */
	struct eb_transport *next_stuck;
};

struct eb_channel {
	struct eb_transport *transport;
	grpc_channel *channel;
	LIST_HEAD(, eb_rpc) calls;     /* transport->lock */
	bool asked;		       /* transport->lock */
	grpc_auth_context *connection; /* transport->lock */
};

/* Sending is a batch of its own, for a write to a full socket cannot be cancelled. */
struct batch {
	struct eb_rpc *rpc;
	bool pending; /* transport->lock */
};

struct eb_rpc {
	struct eb_transport *transport;
	struct eb_channel *channel; /* transport->lock; NULL for an orphan */
	LIST_ENTRY(eb_rpc) entry;
	grpc_call *call;
	struct batch sending;
	struct batch receiving;
	size_t bytes;
	bool stream;
	bool slow;
	bool background;
	bool wants_status;
	grpc_metadata headers[2];
	grpc_byte_buffer *request;
	grpc_byte_buffer *reply;
	grpc_metadata_array reply_headers;
	grpc_metadata_array trailers;
	grpc_status_code code;
	grpc_slice details;
	char text[512];
};

static gpr_timespec timespec_of(int64_t deadline_ms)
{
	if (deadline_ms == EB_NO_DEADLINE)
		return gpr_inf_future(GPR_CLOCK_MONOTONIC);

	int64_t left = deadline_ms - eb_monotonic_ms();

	if (left <= 0)
		return gpr_inf_past(GPR_CLOCK_MONOTONIC);
	return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(left, GPR_TIMESPAN));
}

static void destroy_rpc(struct eb_rpc *rpc)
{
	grpc_byte_buffer_destroy(rpc->request);
	grpc_byte_buffer_destroy(rpc->reply);
	grpc_metadata_array_destroy(&rpc->reply_headers);
	grpc_metadata_array_destroy(&rpc->trailers);
	grpc_slice_unref(rpc->details);
	grpc_call_unref(rpc->call);
	for (size_t i = 0; i < EB_COUNT(rpc->headers); i++)
		grpc_slice_unref(rpc->headers[i].value);
	free(rpc);
}

static void *next_completion(void *source, int64_t deadline_ms)
{
	const struct eb_transport *transport = source;
	grpc_event event =
		grpc_completion_queue_next(transport->queue, timespec_of(deadline_ms), NULL);

	return event.type == GRPC_OP_COMPLETE ? event.tag : NULL;
}

static void complete(void *source, void *completion)
{
	struct eb_transport *transport = source;
	struct batch *batch = completion;
	struct eb_rpc *rpc = batch->rpc;

	batch->pending = false;
	transport->batches--;
	if (batch == &rpc->receiving) {
		transport->bytes_in_flight -= rpc->bytes;
		transport->background_calls -= rpc->background;
		rpc->bytes = 0;
	}
	if (!rpc->channel && !rpc->sending.pending && !rpc->receiving.pending) {
		LIST_REMOVE(rpc, entry);
		destroy_rpc(rpc);
	}
}

static bool never(const void *subject)
{
	(void)subject;
	return false;
}

static bool has_room(const void *transport)
{
	return ((const struct eb_transport *)transport)->bytes_in_flight < MAX_BYTES_IN_FLIGHT;
}

static bool has_no_background(const void *transport)
{
	return ((const struct eb_transport *)transport)->background_calls == 0;
}

static bool has_no_batches(const void *transport)
{
	return ((const struct eb_transport *)transport)->batches == 0;
}

static bool has_received(const void *rpc)
{
	return !((const struct eb_rpc *)rpc)->receiving.pending;
}

static void *pump(void *argument)
{
	struct eb_transport *transport = argument;
	EB_LOCK_SCOPE(&transport->lock);

	while (!transport->closing) {
		if (has_no_background(transport))
			pthread_cond_wait(&transport->pump_wake, &transport->lock);
		else
			eb_poller_wait(&transport->poller, has_no_background, transport,
				       EB_NO_DEADLINE);
	}
	return NULL;
}

#ifdef GRPC_LOGS_THROUGH_ABSEIL
static void quieten_grpc(void)
{
	setenv("GRPC_VERBOSITY", "NONE", 0);
}
#else
static void log_for_grpc(gpr_log_func_args *args)
{
	eb_log(EB_LOG_DEBUG, "gRPC: %s", args->message);
}

static void quieten_grpc(void)
{
	gpr_set_log_function(log_for_grpc);
}
#endif

struct eb_transport *eb_transport_new(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct eb_transport *transport = EB_NEW(struct eb_transport);
	sigset_t all;
	sigset_t before;

	pthread_once(&once, quieten_grpc);

	/* gRPC's threads inherit the mask, and signals are for the program's own. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	grpc_init();
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	transport->queue = grpc_completion_queue_create_for_next(NULL);
	transport->poller = (struct eb_poller){ .lock = &transport->lock,
						.source = transport,
						.next = next_completion,
						.apply = complete };
	pthread_mutex_init(&transport->lock, NULL);
	pthread_cond_init(&transport->pump_wake, NULL);
	return transport;
}

void eb_transport_free(struct eb_transport *transport)
{
	static struct eb_transport *_Atomic stuck;

	pthread_mutex_lock(&transport->lock);
	transport->closing = true;
	pthread_cond_signal(&transport->pump_wake);

	bool drained = eb_poller_wait(&transport->poller, has_no_batches, transport,
				      eb_monotonic_ms() + CLOSE_WAIT_MS);

	pthread_mutex_unlock(&transport->lock);
	if (transport->pump_started)
		pthread_join(transport->pump, NULL);
	if (!drained) {
		/* gRPC is still writing to a frozen server, and will be until its keepalive fails.
		 * Leave it the memory rather than hold up the program's exit. */
		transport->next_stuck = atomic_exchange(&stuck, transport);
		return;
	}
	grpc_completion_queue_shutdown(transport->queue);
	grpc_completion_queue_destroy(transport->queue);
	grpc_shutdown_blocking();
	pthread_cond_destroy(&transport->pump_wake);
	pthread_mutex_destroy(&transport->lock);
	free(transport);
}

void eb_transport_poll(struct eb_transport *transport)
{
	EB_LOCK_SCOPE(&transport->lock);

	eb_poller_wait(&transport->poller, never, NULL, 0);
}

bool eb_transport_wait_for_capacity(struct eb_transport *transport, int64_t deadline_ms)
{
	EB_LOCK_SCOPE(&transport->lock);

	return eb_poller_wait(&transport->poller, has_room, transport, deadline_ms);
}

static grpc_channel_credentials *credentials_for(const struct eb_endpoint *endpoint,
						 const struct eb_tls *tls)
{
	grpc_ssl_pem_key_cert_pair identity = { .private_key = (const char *)tls->key.data,
						.cert_chain = (const char *)tls->chain.data };

	if (!endpoint->tls)
		return grpc_insecure_credentials_create();
	return grpc_ssl_credentials_create((const char *)tls->roots.data,
					   identity.cert_chain ? &identity : NULL, NULL, NULL);
}

static grpc_arg number_arg(char *key, int value)
{
	return (grpc_arg){ .type = GRPC_ARG_INTEGER, .key = key, .value.integer = value };
}

static grpc_arg text_arg(char *key, char *value)
{
	return (grpc_arg){ .type = GRPC_ARG_STRING, .key = key, .value.string = value };
}

struct eb_channel *eb_channel_open(struct eb_transport *transport,
				   const struct eb_endpoint *endpoint, const struct eb_tls *tls)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf target = { 0 };
	EB_AUTO_FREE char *authority = eb_endpoint_authority(endpoint);
	struct eb_channel *channel = EB_NEW(struct eb_channel);
	grpc_channel_credentials *credentials = credentials_for(endpoint, tls);
	grpc_arg args[] = {
		text_arg(GRPC_ARG_DEFAULT_AUTHORITY, authority),
		text_arg(GRPC_ARG_PRIMARY_USER_AGENT_STRING, "etcdblob/" EB_VERSION),
		number_arg(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, MAX_REPLY_BYTES),
		number_arg(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
		number_arg(GRPC_ARG_ENABLE_RETRIES, 0), /* we must know of each copy that is sent */
		number_arg(GRPC_ARG_ENABLE_CHANNELZ, 0),
		number_arg(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1), /* or channels share a socket */
		number_arg(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
		number_arg(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_MS),
		number_arg(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, KEEPALIVE_MS),
		number_arg(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0), /* no limit */
	};

	eb_endpoint_append_target(endpoint, &target);
	channel->transport = transport;
	if (endpoint->path || endpoint->route.count > 0)
		channel->channel =
			grpc_channel_create(eb_buf_text(&target), credentials,
					    &(grpc_channel_args){ EB_COUNT(args), args });
	else
		channel->channel = grpc_lame_client_channel_create(
			authority, GRPC_STATUS_UNAVAILABLE, EB_RPC_NO_ADDRESS);
	grpc_channel_credentials_release(credentials);
	return channel;
}

void eb_channel_close(struct eb_channel *channel)
{
	if (!channel)
		return;
	assert(LIST_EMPTY(&channel->calls));
	grpc_auth_context_release(channel->connection);
	grpc_channel_destroy(channel->channel);
	free(channel);
}

bool eb_channel_connected(struct eb_channel *channel)
{
	return grpc_channel_check_connectivity_state(channel->channel, 0) == GRPC_CHANNEL_READY;
}

bool eb_channel_busy(struct eb_channel *channel)
{
	EB_LOCK_SCOPE(&channel->transport->lock);

	for (struct eb_rpc *rpc = LIST_FIRST(&channel->calls); rpc; rpc = LIST_NEXT(rpc, entry))
		if (!rpc->stream && rpc->receiving.pending)
			return true;
	return false;
}

void eb_channel_abort(struct eb_channel *channel)
{
	if (!channel)
		return;

	EB_LOCK_SCOPE(&channel->transport->lock);

	for (struct eb_rpc *rpc = LIST_FIRST(&channel->calls); rpc; rpc = LIST_NEXT(rpc, entry))
		if (!rpc->slow && (rpc->receiving.pending || rpc->stream))
			grpc_call_cancel_with_status(rpc->call, GRPC_STATUS_DEADLINE_EXCEEDED,
						     "no answer", NULL);
}

static void start_batch(struct batch *batch, const grpc_op *ops, size_t count)
{
	struct eb_transport *transport = batch->rpc->transport;

	pthread_mutex_lock(&transport->lock);
	batch->pending = true;
	transport->batches++;
	pthread_mutex_unlock(&transport->lock);
	if (grpc_call_start_batch(batch->rpc->call, ops, count, batch, NULL) != GRPC_CALL_OK)
		abort(); /* gRPC refuses a batch only for a mistake of ours */
}

static grpc_op receive_message_op(struct eb_rpc *rpc)
{
	return (grpc_op){ .op = GRPC_OP_RECV_MESSAGE, .data.recv_message = { &rpc->reply } };
}

static grpc_op receive_status_op(struct eb_rpc *rpc)
{
	rpc->wants_status = true;
	return (grpc_op){
		.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
		.data.recv_status_on_client = { &rpc->trailers, &rpc->code, &rpc->details, NULL },
	};
}

static grpc_byte_buffer *buffer_of(const struct eb_message *message)
{
	EB_AUTO_FREE grpc_slice *slices = eb_alloc(message->count, sizeof(*slices));

	for (size_t i = 0; i < message->count; i++) {
		struct eb_piece *piece = message->pieces[i];

		eb_piece_hold(piece);
		slices[i] = grpc_slice_new_with_user_data(piece->data, piece->size,
							  eb_piece_release, piece);
	}

	grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(slices, message->count);

	for (size_t i = 0; i < message->count; i++)
		grpc_slice_unref(slices[i]);
	return buffer;
}

static grpc_metadata header(const char *name, const char *value)
{
	return (grpc_metadata){ .key = grpc_slice_from_static_string(name),
				.value = grpc_slice_from_copied_string(value) };
}

static void send_and_receive(struct eb_rpc *rpc, const struct eb_rpc_options *options)
{
	size_t headers = 0;

	if (options->token)
		rpc->headers[headers++] = header("token", options->token);
	if (options->needs_leader)
		rpc->headers[headers++] = header("hasleader", "true");

	grpc_op sending[] = {
		{ .op = GRPC_OP_SEND_INITIAL_METADATA,
		  .data.send_initial_metadata = { .count = headers, .metadata = rpc->headers } },
		{ .op = GRPC_OP_SEND_MESSAGE, .data.send_message = { rpc->request } },
		{ .op = GRPC_OP_SEND_CLOSE_FROM_CLIENT },
	};
	grpc_op receiving[] = {
		{ .op = GRPC_OP_RECV_INITIAL_METADATA,
		  .data.recv_initial_metadata = { &rpc->reply_headers } },
		receive_message_op(rpc),
		rpc->stream ? (grpc_op){ 0 } : receive_status_op(rpc),
	};

	/* A stream stays open both ways, so it does without the last of each. */
	start_batch(&rpc->sending, sending, EB_COUNT(sending) - rpc->stream);
	start_batch(&rpc->receiving, receiving, EB_COUNT(receiving) - rpc->stream);
}

static bool admit(struct eb_transport *transport, size_t bytes)
{
	EB_LOCK_SCOPE(&transport->lock);

	if (bytes >= BULK_BYTES && !has_room(transport))
		return false;
	transport->bytes_in_flight += bytes;
	return true;
}

static void enlist(struct eb_rpc *rpc)
{
	struct eb_transport *transport = rpc->transport;
	EB_LOCK_SCOPE(&transport->lock);

	LIST_INSERT_HEAD(&rpc->channel->calls, rpc, entry);
	if (!rpc->background)
		return;
	transport->background_calls++;
	if (!transport->pump_started)
		transport->pump = eb_thread_start("etcd-pump", pump, transport);
	transport->pump_started = true;
	pthread_cond_signal(&transport->pump_wake);
}

struct eb_rpc *eb_rpc_start(struct eb_channel *channel, const struct eb_message *message,
			    const struct eb_rpc_options *options)
{
	if (!admit(channel->transport, message->size))
		return NULL;

	struct eb_rpc *rpc = EB_NEW(struct eb_rpc);

	rpc->transport = channel->transport;
	rpc->channel = channel;
	rpc->sending.rpc = rpc->receiving.rpc = rpc;
	rpc->bytes = message->size;
	rpc->stream = options->stream;
	rpc->slow = options->slow;
	rpc->background = options->background;
	rpc->request = buffer_of(message);
	rpc->call = grpc_channel_create_call(channel->channel, NULL, GRPC_PROPAGATE_DEFAULTS,
					     rpc->transport->queue,
					     grpc_slice_from_static_string(options->method), NULL,
					     timespec_of(options->deadline_ms), NULL);
	enlist(rpc);
	send_and_receive(rpc, options);
	return rpc;
}

static bool wait_to_receive(struct eb_rpc *rpc, int64_t deadline_ms)
{
	EB_LOCK_SCOPE(&rpc->transport->lock);

	return eb_poller_wait(&rpc->transport->poller, has_received, rpc, deadline_ms);
}

bool eb_rpc_wait(struct eb_rpc *rpc, int64_t deadline_ms)
{
	if (!wait_to_receive(rpc, deadline_ms))
		return false;
	if (rpc->reply || rpc->wants_status)
		return true;

	/* The stream has run dry: learn why. */
	grpc_op op = receive_status_op(rpc);

	start_batch(&rpc->receiving, &op, 1);
	return wait_to_receive(rpc, deadline_ms);
}

enum eb_rpc_code eb_rpc_status(struct eb_rpc *rpc, const char **text)
{
	size_t size = EB_MIN(GRPC_SLICE_LENGTH(rpc->details), sizeof(rpc->text) - 1);

	if (rpc->code == GRPC_STATUS_OK && !rpc->reply) {
		*text = "the call ended without an answer";
		return EB_RPC_UNAVAILABLE;
	}
	memcpy(rpc->text, GRPC_SLICE_START_PTR(rpc->details), size);
	*text = rpc->text;
	return (enum eb_rpc_code)rpc->code;
}

void *eb_rpc_take(struct eb_rpc *rpc, const ProtobufCMessageDescriptor *type, size_t *size)
{
	grpc_byte_buffer_reader reader;
	grpc_slice whole = grpc_empty_slice();
	bool readable = grpc_byte_buffer_reader_init(&reader, rpc->reply);

	if (readable) {
		whole = grpc_byte_buffer_reader_readall(&reader);
		grpc_byte_buffer_reader_destroy(&reader);
	}
	grpc_byte_buffer_destroy(EB_TAKE(rpc->reply));
	if (rpc->stream) {
		grpc_op op = receive_message_op(rpc);

		start_batch(&rpc->receiving, &op, 1);
	}
	*size = GRPC_SLICE_LENGTH(whole);

	void *decoded =
		readable ? protobuf_c_message_unpack(type, NULL, *size, GRPC_SLICE_START_PTR(whole))
			 : NULL;

	grpc_slice_unref(whole);
	return decoded;
}

bool eb_rpc_changed_connection(struct eb_rpc *rpc)
{
	/* Each connection has its own context, TLS or not. We hold on to the last, so that its
	 * address cannot be given to the next. */
	grpc_auth_context *connection = grpc_call_auth_context(rpc->call);
	EB_LOCK_SCOPE(&rpc->transport->lock);
	struct eb_channel *channel = rpc->channel;
	bool changed = !channel->asked || connection != channel->connection;

	grpc_auth_context_release(channel->connection);
	channel->connection = connection;
	channel->asked = true;
	return changed;
}

void eb_rpc_cancel(struct eb_rpc *rpc)
{
	grpc_call_cancel(rpc->call, NULL);
}

void eb_rpc_free(struct eb_rpc *rpc)
{
	if (!rpc)
		return;

	struct eb_transport *transport = rpc->transport;

	pthread_mutex_lock(&transport->lock);

	bool in_use = rpc->sending.pending || rpc->receiving.pending;

	LIST_REMOVE(rpc, entry);
	rpc->channel = NULL;
	if (in_use) {
		eb_rpc_cancel(rpc);
		LIST_INSERT_HEAD(&transport->orphans, rpc, entry);
	}
	pthread_mutex_unlock(&transport->lock);
	if (!in_use)
		destroy_rpc(rpc);
}
