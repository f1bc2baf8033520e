/* lease.h - etcd leases. Errors are those of client.h, except that none is EB_E_OUTCOME_UNKNOWN. */
#pragma once
#include "etcd/client.h"

/* *lease is the id to ask for, or 0 for etcd to choose one. */
int eb_lease_grant(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t ttl_seconds,
		   int64_t *lease, struct eb_error *err);

/* Renews once; EB_E_LEASE_LOST if it has expired. */
int eb_lease_renew(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		   struct eb_error *err);

/* By the leader's count. EB_E_LEASE_LOST if there is no such lease. */
int eb_lease_time_left(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		       int64_t *seconds, struct eb_error *err);

/* Deletes the lease's keys. A lease that is already gone is no error. */
int eb_lease_revoke(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t lease,
		    struct eb_error *err);
