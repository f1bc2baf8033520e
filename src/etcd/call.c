#include "etcd/call.h"

#include <errno.h>

#include "base/system.h"

/* Longer than any backoff: failures this close together belong to one outage. */
#define OUTAGE_GAP_MS 1000

/* A new token can be out of date again, if roles keep changing, but not for ever. */
#define MAX_CREDENTIAL_FAILURES 8

void eb_call_init(struct eb_call *call, struct eb_etcd *etcd, struct eb_request request)
{
	*call = (struct eb_call){
		.request = request,
		.attempt = { .etcd = etcd,
			     .request = &call->request,
			     .started_ms = eb_monotonic_ms() },
	};
}

void eb_call_clear(struct eb_call *call)
{
	eb_attempt_clear(&call->attempt);
	eb_message_clear(&call->request.message);
	free(call->statuses);
}

static bool in_outage(const struct eb_etcd *etcd)
{
	int64_t failed_ms = etcd->failed_ms;

	return failed_ms != 0 && eb_monotonic_ms() - failed_ms < OUTAGE_GAP_MS;
}

void eb_call_begin(const struct eb_ctx *ctx, struct eb_call *call)
{
	/* In an outage, each call of a pipeline would wait here in turn for the same bad news. */
	if (in_outage(call->attempt.etcd))
		return;
	call->attempt.ctx = ctx;
	call->attempt.background = true;
	call->begun = true;
	eb_attempt_send(&call->attempt);
}

static void record_failure(struct eb_call *call)
{
	const struct eb_attempt *attempt = &call->attempt;

	call->failures++;
	if (!call->statuses)
		call->statuses = eb_alloc(attempt->etcd->endpoints.count, sizeof(*call->statuses));

	/* An attempt that we cut short says less than the one before it. */
	if (attempt->status.cause != EB_CAUSE_GAVE_UP ||
	    (attempt->connection && call->statuses[attempt->endpoint].cause == EB_CAUSE_NONE))
		call->statuses[attempt->endpoint] = attempt->status;
}

/* One member with a bad certificate is no reason to stop, while the others may be restarting. */
static const struct eb_attempt_status *common_mismatch(const struct eb_call *call)
{
	const struct eb_attempt_status *first = NULL;
	size_t count = call->attempt.etcd->endpoints.count;
	size_t mismatches = 0;

	for (size_t i = count; i-- > 0;) {
		if (call->statuses[i].cause == EB_CAUSE_MISMATCH) {
			first = &call->statuses[i];
			mismatches++;
		}
	}
	return call->failures >= count && mismatches > count / 2 ? first : NULL;
}

/* The status that makes further attempts pointless, or NULL. */
static const struct eb_attempt_status *final_status(const struct eb_call *call,
						    unsigned *stale_credentials)
{
	const struct eb_attempt_status *status = &call->statuses[call->attempt.endpoint];
	enum eb_cause cause = call->attempt.status.cause;

	if (cause == EB_CAUSE_GAVE_UP)
		return NULL;
	if (cause == EB_CAUSE_REFUSED)
		return status;
	if (cause == EB_CAUSE_CREDENTIALS)
		return ++*stale_credentials >= MAX_CREDENTIAL_FAILURES ? status : NULL;
	if (call->request.pinned) /* the connection may date from before a restart */
		return cause == EB_CAUSE_BROKEN && call->failures == 1 ? NULL : status;
	return common_mismatch(call);
}

static int report_timeout(const struct eb_call *call, struct eb_error *err)
{
	const struct eb_etcd *etcd = call->attempt.etcd;
	EB_CLEANUP(eb_buf_clear) struct eb_buf tried = { 0 };
	struct eb_attempt_status best = { .remedy = REMEDY_WAIT };

	for (size_t i = 0; i < etcd->endpoints.count; i++) {
		const struct eb_attempt_status *status = &call->statuses[i];

		if (status->cause == EB_CAUSE_NONE)
			continue;
		eb_buf_printf(&tried, "%s %s (%s)", tried.size ? "," : " at",
			      etcd->endpoints.items[i].name, status->reason);
		if (status->cause > best.cause && status->remedy)
			best = *status;
	}
	bool absent = best.cause == EB_CAUSE_UNREACHABLE || best.cause == EB_CAUSE_BROKEN;

	return eb_error_advise(
		err, -ETIMEDOUT, absent ? EB_REMEDY_OTHER_ETCD : EB_REMEDY_NONE,
		"cannot reach etcd%.700s within %s; %s", eb_buf_text(&tried),
		eb_text_duration(eb_etcd_call_timeout_ms(call->attempt.ctx, etcd)).text,
		best.remedy);
}

static int report(struct eb_call *call, const struct eb_attempt_status *status,
		  struct eb_error *err)
{
	const struct eb_endpoint *endpoints = call->attempt.etcd->endpoints.items;
	int r;

	if (status)
		r = eb_status_report(status, endpoints[status - call->statuses].name, err);
	else if (eb_ctx_cancelled(call->attempt.ctx))
		r = eb_error_set(err, -EINTR, "interrupted while waiting for etcd");
	else
		r = report_timeout(call, err);
	return call->in_doubt ? eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN, "outcome unknown") : r;
}

static bool wait_to_retry(const struct eb_call *call)
{
	const struct eb_attempt *attempt = &call->attempt;
	int64_t due_ms = eb_monotonic_ms() + eb_backoff_ms(attempt->etcd, call->failures);

	for (;;) {
		int64_t now_ms = eb_monotonic_ms();
		int64_t left_ms = attempt->started_ms +
				  eb_etcd_call_timeout_ms(call->attempt.ctx, attempt->etcd) -
				  now_ms;
		int64_t pause_ms = EB_MIN(due_ms - now_ms, EB_TICK_MS);

		if (eb_ctx_sleep(call->attempt.ctx, EB_MIN(pause_ms, left_ms), NULL) < 0 ||
		    left_ms <= 0)
			return false;
		if (pause_ms <= 0)
			return true;
	}
}

static void renew_attempt(struct eb_attempt *attempt)
{
	eb_attempt_clear(attempt);
	*attempt = (struct eb_attempt){
		.ctx = attempt->ctx,
		.etcd = attempt->etcd,
		.request = attempt->request,
		.started_ms = attempt->started_ms,
		.failures = attempt->failures + 1,
		.silences = attempt->silences + (attempt->status.cause == EB_CAUSE_SILENT),
	};
}

int eb_call_complete(const struct eb_ctx *ctx, struct eb_call *call, void *response,
		     struct eb_error *err)
{
	struct eb_attempt *attempt = &call->attempt;
	unsigned stale_credentials = 0;

	attempt->ctx = ctx;
	/* The time for which the caller left the call alone was not spent trying. But the calls of
	 * a pipeline share one timeout for one outage. */
	if (!in_outage(attempt->etcd))
		attempt->started_ms = eb_monotonic_ms();

	for (;; renew_attempt(attempt)) {
		if (!call->begun)
			eb_attempt_send(attempt);
		call->begun = false;
		eb_attempt_await(attempt);
		if (attempt->status.cause == EB_CAUSE_NONE)
			break;

		/* -ENOSPC itself tells the caller that this copy may have been stored. */
		call->in_doubt |= call->request.writes && attempt->status.may_have_applied &&
				  attempt->status.code != -ENOSPC;
		record_failure(call);

		const struct eb_attempt_status *status = final_status(call, &stale_credentials);

		if (status || !wait_to_retry(call))
			return report(call, status, err);
	}
	if (response)
		*(void **)response = EB_TAKE(attempt->response);
	return 0;
}

int eb_call_run(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_request request,
		const ProtobufCMessage *body, void *response, struct eb_error *err)
{
	EB_CLEANUP(eb_call_clear) struct eb_call call;

	if (body)
		eb_message_add(&request.message, body);
	if (!request.response_type)
		request.response_type = &etcdserverpb__header_response__descriptor;
	eb_call_init(&call, etcd, request);
	return eb_call_complete(ctx, &call, response, err);
}
