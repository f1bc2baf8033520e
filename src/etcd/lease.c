#include "etcd/lease.h"

#include "etcd/call.h"

/* A grant that is sent twice leaves a spare lease with no keys, which expires by itself. */
int eb_lease_grant(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t ttl_seconds,
		   int64_t *lease, struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__LeaseResponse *response = NULL;
	Etcdserverpb__LeaseGrantRequest body = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;
	struct eb_request request = {
		.method = EB_METHOD("Lease", "LeaseGrant"),
		.response_type = &etcdserverpb__lease_response__descriptor,
	};

	body.ttl = ttl_seconds;
	body.id = *lease;

	int r = eb_call_run(ctx, etcd, request, &body.base, &response, err);

	if (r == 0)
		*lease = response->id;
	return r;
}

/* etcd offers this only as a stream. One of a single message needs no state between renewals. */
int eb_lease_renew(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		   struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__LeaseResponse *response = NULL;
	Etcdserverpb__LeaseRequest body = ETCDSERVERPB__LEASE_REQUEST__INIT;
	struct eb_request request = {
		.method = EB_METHOD("Lease", "LeaseKeepAlive"),
		.response_type = &etcdserverpb__lease_response__descriptor,
		.upkeep = true,
	};

	body.id = lease;

	int r = eb_call_run(ctx, etcd, request, &body.base, &response, err);

	if (r == 0 && response->ttl <= 0)
		return eb_error_set(err, EB_E_LEASE_LOST, "the lease has expired");
	return r;
}

int eb_lease_time_left(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		       int64_t *seconds, struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__LeaseResponse *response = NULL;
	Etcdserverpb__LeaseRequest body = ETCDSERVERPB__LEASE_REQUEST__INIT;
	struct eb_request request = {
		.method = EB_METHOD("Lease", "LeaseTimeToLive"),
		.response_type = &etcdserverpb__lease_response__descriptor,
	};

	body.id = lease;

	int r = eb_call_run(ctx, etcd, request, &body.base, &response, err);

	if (r < 0)
		return r;
	*seconds = response->ttl;
	return *seconds < 0 ? eb_error_set(err, EB_E_LEASE_LOST, "there is no such lease") : 0;
}

int eb_lease_revoke(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		    struct eb_error *err)
{
	Etcdserverpb__LeaseRequest body = ETCDSERVERPB__LEASE_REQUEST__INIT;
	struct eb_request request = { .method = EB_METHOD("Lease", "LeaseRevoke") };

	body.id = lease;

	int r = eb_call_run(ctx, etcd, request, &body.base, NULL, err);

	return r == EB_E_LEASE_LOST ? 0 : r;
}
