#include "etcd/call.h"

#include <errno.h>

#include "base/system.h"
#include "base/text.h"

/* Longer than any backoff: failures this close together belong to one outage. */
#define OUTAGE_GAP_MS 1000

/* A new token can be out of date again, if roles keep changing, but not for ever. */
#define MAX_CREDENTIAL_FAILURES 8

void eb_call_init(struct eb_call *call, struct eb_etcd *etcd, struct eb_request request)
{
	*call = (struct eb_call){
		.request = request,
		.try = { .etcd = etcd, .request = &call->request, .started_ms = eb_monotonic_ms() },
	};
}

void eb_call_clear(struct eb_call *call)
{
	eb_try_clear(&call->try);
	eb_message_clear(&call->request.message);
	free(call->verdicts);
}

static bool in_outage(const struct eb_etcd *etcd)
{
	int64_t failed_ms = etcd->failed_ms;

	return failed_ms != 0 && eb_monotonic_ms() - failed_ms < OUTAGE_GAP_MS;
}

void eb_call_begin(const struct eb_ctx *ctx, struct eb_call *call)
{
	/* In an outage, each call of a pipeline would wait here in turn for the same bad news. */
	if (in_outage(call->try.etcd))
		return;
	call->try.ctx = ctx;
	call->try.background = true;
	call->begun = true;
	eb_try_send(&call->try);
}

static void record_failure(struct eb_call *call)
{
	const struct eb_try *try = &call->try;

	call->failures++;
	if (!call->verdicts)
		call->verdicts = eb_alloc(try->etcd->endpoints.count, sizeof(*call->verdicts));

	/* An attempt that we cut short says less than the one before it. */
	if (try->verdict.cause != EB_CAUSE_GAVE_UP ||
	    (try->link && call->verdicts[try->endpoint].cause == EB_CAUSE_NONE))
		call->verdicts[try->endpoint] = try->verdict;
}

/* One member with a bad certificate is no reason to stop, while the others may be restarting. */
static const struct eb_verdict *common_mismatch(const struct eb_call *call)
{
	const struct eb_verdict *first = NULL;
	size_t count = call->try.etcd->endpoints.count;
	size_t mismatches = 0;

	for (size_t i = count; i-- > 0;) {
		if (call->verdicts[i].cause == EB_CAUSE_MISMATCH) {
			first = &call->verdicts[i];
			mismatches++;
		}
	}
	return call->failures >= count && mismatches > count / 2 ? first : NULL;
}

/* The verdict that makes further attempts pointless, or NULL. */
static const struct eb_verdict *last_word(const struct eb_call *call, unsigned *stale_credentials)
{
	const struct eb_verdict *verdict = &call->verdicts[call->try.endpoint];
	enum eb_cause cause = call->try.verdict.cause;

	if (cause == EB_CAUSE_GAVE_UP)
		return NULL;
	if (cause == EB_CAUSE_REFUSED)
		return verdict;
	if (cause == EB_CAUSE_CREDENTIALS)
		return ++*stale_credentials >= MAX_CREDENTIAL_FAILURES ? verdict : NULL;
	if (call->request.pinned) /* the connection may date from before a restart */
		return cause == EB_CAUSE_BROKEN && call->failures == 1 ? NULL : verdict;
	return common_mismatch(call);
}

static int report_timeout(const struct eb_call *call, struct eb_error *err)
{
	const struct eb_etcd *etcd = call->try.etcd;
	EB_CLEANUP(eb_buf_clear) struct eb_buf tried = { 0 };
	struct eb_verdict best = { .remedy = REMEDY_WAIT };

	for (size_t i = 0; i < etcd->endpoints.count; i++) {
		const struct eb_verdict *verdict = &call->verdicts[i];

		if (verdict->cause == EB_CAUSE_NONE)
			continue;
		eb_buf_printf(&tried, "%s %s (%s)", tried.size ? "," : " at",
			      etcd->endpoints.items[i].name, verdict->reason);
		if (verdict->cause > best.cause && verdict->remedy)
			best = *verdict;
	}
	bool absent = best.cause == EB_CAUSE_UNREACHABLE || best.cause == EB_CAUSE_BROKEN;

	return eb_error_advise(err, -ETIMEDOUT, absent ? EB_REMEDY_OTHER_ETCD : EB_REMEDY_NONE,
			       "cannot reach etcd%.700s within %s; %s", eb_buf_text(&tried),
			       eb_text_duration(eb_etcd_call_timeout_ms(call->try.ctx, etcd)).text,
			       best.remedy);
}

static int report(struct eb_call *call, const struct eb_verdict *verdict, struct eb_error *err)
{
	const struct eb_endpoint *endpoints = call->try.etcd->endpoints.items;
	int r;

	if (verdict)
		r = eb_verdict_report(verdict, endpoints[verdict - call->verdicts].name, err);
	else if (eb_ctx_cancelled(call->try.ctx))
		r = eb_error_set(err, -EINTR, "interrupted while waiting for etcd");
	else
		r = report_timeout(call, err);
	return call->in_doubt ? eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN, "outcome unknown") : r;
}

static bool wait_to_retry(const struct eb_call *call)
{
	const struct eb_try *try = &call->try;
	int64_t due_ms = eb_monotonic_ms() + eb_backoff_ms(try->etcd, call->failures);

	for (;;) {
		int64_t now_ms = eb_monotonic_ms();
		int64_t left_ms = try->started_ms +
				  eb_etcd_call_timeout_ms(call->try.ctx, try->etcd) - now_ms;
		int64_t pause_ms = EB_MIN(due_ms - now_ms, EB_TICK_MS);

		if (eb_ctx_sleep(call->try.ctx, EB_MIN(pause_ms, left_ms), NULL) < 0 ||
		    left_ms <= 0)
			return false;
		if (pause_ms <= 0)
			return true;
	}
}

static void renew_try(struct eb_try *try)
{
	eb_try_clear(try);
	*try = (struct eb_try){
		.ctx = try->ctx,
		.etcd = try->etcd,
		.request = try->request,
		.started_ms = try->started_ms,
		.silences = try->silences + (try->verdict.cause == EB_CAUSE_SILENT),
	};
}

int eb_call_complete(const struct eb_ctx *ctx, struct eb_call *call, void *response,
		     struct eb_error *err)
{
	struct eb_try *try = &call->try;
	unsigned stale_credentials = 0;

	try->ctx = ctx;
	/* The time for which the caller left the call alone was not spent trying. But the calls of
	 * a pipeline share one timeout for one outage. */
	if (!in_outage(try->etcd))
		try->started_ms = eb_monotonic_ms();

	for (;; renew_try(try)) {
		if (!call->begun)
			eb_try_send(try);
		call->begun = false;
		eb_try_await(try);
		if (try->verdict.cause == EB_CAUSE_NONE)
			break;

		/* -ENOSPC itself tells the caller that this copy may have been stored. */
		call->in_doubt |= call->request.writes && try->verdict.may_have_applied &&
				  try->verdict.code != -ENOSPC;
		record_failure(call);

		const struct eb_verdict *verdict = last_word(call, &stale_credentials);

		if (verdict || !wait_to_retry(call))
			return report(call, verdict, err);
	}
	if (response)
		*(void **)response = EB_TAKE(try->response);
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
