/* diagnose.h - why a connection could not be made.
 *
 * gRPC says "socket closed" both for a member that is restarting and for one that will never take
 * our certificate. So we make a connection of our own, which sends no request, and look.
 */
#pragma once
#include "base/ctx.h"
#include "etcd/status.h"

/* Replaces the status with an EB_CAUSE_MISMATCH if there is proof of one. Can be interrupted. */
void eb_diagnose(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint,
		 const struct eb_tls *tls, int64_t deadline_ms, struct eb_attempt_status *status);

/* The dates of the certificate that an endpoint shows; false if it shows none in time. */
bool eb_server_validity(const struct eb_ctx *ctx, const struct eb_endpoint *endpoint,
			const struct eb_tls *tls, int64_t deadline_ms, struct eb_validity *dates);
