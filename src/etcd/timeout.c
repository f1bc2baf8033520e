/* timeout.c - how long calls wait: the client's timeout, and each thread's own limits. */
#include "base/system.h"
#include "etcd/state.h"

#define DEFAULT_TIMEOUT_MS 30000
#define MAX_TIMEOUT_MS (INT64_C(365) * 24 * 3600 * 1000)

static _Thread_local const atomic_bool *interrupt_flag;
static _Thread_local int64_t thread_limit_ms;

int64_t eb_etcd_timeout_ms(const struct eb_etcd *etcd)
{
	return etcd->timeout_ms;
}

void eb_etcd_set_timeout(struct eb_etcd *etcd, int64_t timeout_ms)
{
	etcd->timeout_ms = timeout_ms > 0 ? EB_MIN(timeout_ms, MAX_TIMEOUT_MS) : DEFAULT_TIMEOUT_MS;
}

const atomic_bool *eb_etcd_interrupt_on(const atomic_bool *flag)
{
	const atomic_bool *previous = interrupt_flag;

	interrupt_flag = flag;
	return previous;
}

bool eb_etcd_interrupted(void)
{
	return interrupt_flag && atomic_load(interrupt_flag);
}

int64_t eb_etcd_limit_thread(int64_t timeout_ms)
{
	int64_t previous = thread_limit_ms;

	thread_limit_ms = timeout_ms;
	return previous;
}

int64_t eb_etcd_deadline(const struct eb_etcd *etcd, int64_t started_ms)
{
	int64_t timeout_ms = etcd->timeout_ms;

	return started_ms +
	       (thread_limit_ms > 0 ? EB_MIN(thread_limit_ms, timeout_ms) : timeout_ms);
}

void eb_etcd_pause_until(int64_t deadline_ms)
{
	for (int64_t left; (left = deadline_ms - eb_monotonic_ms()) > 0 && !eb_etcd_interrupted();)
		eb_sleep_ms(EB_MIN(left, EB_TICK_MS));
}
