#include "tests/support/fault.h"

#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/system.h"
#include "etcd/call.h"

struct faults {
	struct eb_fault_plan plan;
	uint64_t attempts;
	eb_fault_hook *hook;
	void *hook_context;
	struct eb_message *held;
	size_t held_count;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards both maps */
static struct eb_map clients;				  /* address -> struct faults */
static struct eb_map unheard; /* a set of the attempts whose reply is to be lost */
static _Thread_local bool delivering;

#define ADDRESS(pointer) eb_span_of((const void *)&(pointer), sizeof(void *))

static struct faults *faults_of(struct eb_etcd *etcd)
{
	if (!eb_map_has(&clients, ADDRESS(etcd)))
		eb_map_put(&clients, ADDRESS(etcd), EB_NEW(struct faults));
	return eb_map_get(&clients, ADDRESS(etcd));
}

void eb_fault_arm(struct eb_etcd *etcd, struct eb_fault_plan plan)
{
	EB_LOCK_SCOPE(&mutex);

	faults_of(etcd)->plan = plan;
	faults_of(etcd)->attempts = 0;
}

bool eb_fault_disarm(struct eb_etcd *etcd)
{
	EB_LOCK_SCOPE(&mutex);
	struct faults *faults = faults_of(etcd);
	bool reached = faults->plan.at > 0 && faults->attempts >= faults->plan.at;

	faults->plan = (struct eb_fault_plan){ 0 };
	return reached;
}

void eb_fault_set_hook(struct eb_etcd *etcd, eb_fault_hook *hook, void *context)
{
	EB_LOCK_SCOPE(&mutex);

	faults_of(etcd)->hook = hook;
	faults_of(etcd)->hook_context = context;
}

struct decision {
	enum eb_fault fault;
	int64_t delay_ms;
	bool give_up;
	eb_fault_hook *hook;
	void *hook_context;
};

static struct decision consult_plan(struct eb_etcd *etcd, const struct eb_request *request)
{
	EB_LOCK_SCOPE(&mutex);
	struct faults *faults = faults_of(etcd);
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

static enum eb_fault decide(struct eb_attempt *attempt)
{
	const struct eb_request *request = attempt->request;
	struct decision decision = consult_plan(attempt->etcd, request);
	struct eb_fault_target target = { strrchr(request->method, '/') + 1, request->writes,
					  request->message.size };
	enum eb_fault fault =
		decision.hook ? decision.hook(&target, decision.hook_context) : EB_FAULT_NONE;

	if (fault == EB_FAULT_NONE)
		fault = decision.fault;
	eb_ctx_sleep(attempt->ctx, decision.delay_ms, NULL);
	if (decision.give_up)
		attempt->started_ms -= eb_etcd_timeout_ms(attempt->etcd);

	EB_LOCK_SCOPE(&mutex);
	struct faults *faults = faults_of(attempt->etcd);

	if (fault == EB_FAULT_HOLD && request->writes)
		EB_PUSH(faults->held, faults->held_count, eb_message_share(&request->message));
	if (fault == EB_FAULT_LOSE_REPLY)
		eb_map_put(&unheard, ADDRESS(attempt), attempt);
	else
		eb_map_remove(&unheard, ADDRESS(attempt));
	return fault;
}

static void inject(struct eb_attempt *attempt, bool may_have_applied)
{
	attempt->status = eb_status_make(EB_CAUSE_STALLED, -ETIMEDOUT, NULL, "injected fault");
	attempt->status.may_have_applied = may_have_applied;
}

void __real_eb_attempt_send(struct eb_attempt *attempt);
void __real_eb_attempt_await(struct eb_attempt *attempt);
void __real_eb_etcd_close(struct eb_etcd *etcd);

void __wrap_eb_attempt_send(struct eb_attempt *attempt)
{
	bool doomed =
		eb_ctx_cancelled(attempt->ctx) ||
		eb_monotonic_ms() >=
			attempt->started_ms + eb_etcd_call_timeout_ms(attempt->ctx, attempt->etcd);
	enum eb_fault fault = delivering || doomed ? EB_FAULT_NONE : decide(attempt);

	if (fault == EB_FAULT_NONE || fault == EB_FAULT_LOSE_REPLY)
		__real_eb_attempt_send(attempt);
	else
		inject(attempt, fault != EB_FAULT_REFUSE);
}

void __wrap_eb_attempt_await(struct eb_attempt *attempt)
{
	__real_eb_attempt_await(attempt);

	EB_LOCK_SCOPE(&mutex);

	if (eb_map_remove(&unheard, ADDRESS(attempt)) && attempt->rpc)
		inject(attempt, true);
}

static void clear_held(struct faults *faults)
{
	for (size_t i = 0; i < faults->held_count; i++)
		eb_message_clear(&faults->held[i]);
	free(faults->held);
}

void __wrap_eb_etcd_close(struct eb_etcd *etcd)
{
	pthread_mutex_lock(&mutex);
	EB_AUTO_FREE struct faults *faults = eb_map_remove(&clients, ADDRESS(etcd));
	pthread_mutex_unlock(&mutex);

	if (faults)
		clear_held(faults);
	__real_eb_etcd_close(etcd);
}

int eb_fault_deliver(struct eb_etcd *etcd, struct eb_error *err)
{
	pthread_mutex_lock(&mutex);
	EB_CLEANUP(clear_held) struct faults taken = *faults_of(etcd);
	faults_of(etcd)->held = NULL;
	faults_of(etcd)->held_count = 0;
	pthread_mutex_unlock(&mutex);

	int r = 0;

	delivering = true;
	for (size_t i = 0; i < taken.held_count && !eb_unanswered(r); i++) {
		struct eb_request request = {
			.method = EB_METHOD("KV", "Txn"),
			.message = eb_message_share(&taken.held[i]),
			.writes = true,
		};

		r = eb_call_run(EB_BACKGROUND, etcd, request, NULL, NULL, err);
	}
	delivering = false;
	return eb_unanswered(r) ? r : (int)taken.held_count;
}
