/* call.h - attempts at one request, until it is answered, refused, interrupted or out of time. */
#pragma once
#include "etcd/attempt.h"
#include "etcd/wire.h"

struct eb_call {
	struct eb_request request;
	struct eb_txn_shape shape; /* of a transaction */
	struct eb_attempt attempt; /* the latest */
	bool begun;		   /* the latest awaits its status */
	bool in_doubt;		   /* an earlier copy of a write may have landed */
	unsigned failures;	   /* of attempts so far */
	struct eb_attempt_status
		*statuses; /* the last failure of each endpoint, once there is one */
};

/* Takes over the request's message. The call must not move afterwards. */
void eb_call_init(struct eb_call *call, struct eb_etcd *etcd, struct eb_request request);
void eb_call_clear(struct eb_call *call);

/* Sends the first attempt, and leaves it running. */
void eb_call_begin(const struct eb_ctx *ctx, struct eb_call *call);

/* Errors are those of client.h. Pass the address of a pointer to the request's type of response,
 * which is then the caller's to free, or NULL. */
int eb_call_complete(const struct eb_ctx *ctx, struct eb_call *call, void *response,
		     struct eb_error *err);

/* A whole call, with `body`, if it is not NULL, added to the request's message. */
int eb_call_run(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_request request,
		const ProtobufCMessage *body, void *response, struct eb_error *err);
