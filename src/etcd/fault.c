#include "etcd/fault.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "etcd/call.h"

void eb_fault_arm(struct eb_etcd *etcd, struct eb_fault_plan plan)
{
	EB_GUARD(&etcd->faults.lock);

	etcd->faults.plan = plan;
	etcd->faults.attempts = 0;
}

bool eb_fault_disarm(struct eb_etcd *etcd)
{
	struct eb_faults *faults = &etcd->faults;
	EB_GUARD(&faults->lock);
	bool reached = faults->plan.at > 0 && faults->attempts >= faults->plan.at;

	faults->plan = (struct eb_fault_plan){ 0 };
	return reached;
}

void eb_fault_set_hook(struct eb_etcd *etcd, eb_fault_hook *hook, void *context)
{
	EB_GUARD(&etcd->faults.lock);

	etcd->faults.hook = hook;
	etcd->faults.hook_context = context;
}

struct decision {
	enum eb_fault fault;
	int64_t delay_ms;
	bool give_up;
	eb_fault_hook *hook;
	void *hook_context;
};

static struct decision consult_plan(struct eb_faults *faults, const struct eb_request *request)
{
	EB_GUARD(&faults->lock);
	const struct eb_fault_plan *plan = &faults->plan;
	struct decision decision = { .hook = faults->hook, .hook_context = faults->hook_context };
	bool counts = plan->writes_only ? request->writes : !request->upkeep && !request->stream;

	if (faults->attempts >= plan->at) {
		decision.fault = plan->then;
		decision.give_up = plan->give_up && plan->then != EB_FAULT_NONE;
	} else if (counts && ++faults->attempts == plan->at) {
		decision.fault = plan->fault;
		decision.delay_ms = plan->delay_ms;
	}
	return decision;
}

enum eb_fault eb_fault_decide(struct eb_etcd *etcd, const struct eb_request *request, bool *give_up)
{
	struct eb_faults *faults = &etcd->faults;

	if (request->faultless)
		return EB_FAULT_NONE;

	struct decision decision = consult_plan(faults, request);
	struct eb_attempt attempt = { strrchr(request->method, '/') + 1, request->writes,
				      request->message.size };
	enum eb_fault fault =
		decision.hook ? decision.hook(&attempt, decision.hook_context) : EB_FAULT_NONE;

	if (fault == EB_FAULT_NONE)
		fault = decision.fault;
	if (decision.delay_ms > 0)
		eb_etcd_pause_until(eb_monotonic_ms() + decision.delay_ms);
	if (fault == EB_FAULT_HOLD && request->writes) {
		EB_GUARD(&faults->lock);

		EB_PUSH(faults->held, faults->held_count, eb_message_share(&request->message));
	}
	*give_up = decision.give_up;
	return fault;
}

void eb_faults_clear(struct eb_faults *faults)
{
	for (size_t i = 0; i < faults->held_count; i++)
		eb_message_clear(&faults->held[i]);
	free(EB_TAKE(faults->held));
	faults->held_count = 0;
}

int eb_fault_deliver(struct eb_etcd *etcd, struct eb_error *err)
{
	EB_CLEANUP(eb_faults_clear) struct eb_faults taken = { 0 };

	pthread_mutex_lock(&etcd->faults.lock);
	taken.held = EB_TAKE(etcd->faults.held);
	taken.held_count = etcd->faults.held_count;
	etcd->faults.held_count = 0;
	pthread_mutex_unlock(&etcd->faults.lock);

	for (size_t i = 0; i < taken.held_count; i++) {
		struct eb_request request = {
			.method = EB_METHOD("KV", "Txn"),
			.message = eb_message_share(&taken.held[i]),
			.writes = true,
			.faultless = true,
		};
		int r = eb_call_run(etcd, request, NULL, NULL, err);

		if (eb_unanswered(r))
			return r;
	}
	return (int)taken.held_count;
}
