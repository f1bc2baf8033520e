#include "server/throttle_policy.h"

#include "base/memory.h"

#define FORGET_MS INT64_C(20000) /* for each failure */
#define FREE_FAILURES 10
#define REMEMBERED_FAILURES 25
#define WAIT_MS 1000
#define WAIT_MAX_MS 4000
#define WAIT_PER_WAITER_MS 100

static bool is_suspect(int64_t forgotten_ms, int64_t now_ms)
{
	return forgotten_ms - now_ms > (FREE_FAILURES - 1) * FORGET_MS;
}

static uint64_t pair_of(struct eb_login login)
{
	return login.address * 31 + login.user;
}

int64_t eb_throttle_wait_ms(const struct eb_throttle *throttle, struct eb_login login,
			    size_t waiting, int64_t now_ms)
{
	bool address = is_suspect(throttle->addresses[login.address % EB_THROTTLE_SLOTS], now_ms);
	bool user = is_suspect(throttle->users[login.user % EB_THROTTLE_SLOTS], now_ms);
	bool trusted = throttle->trusted[pair_of(login) % EB_THROTTLE_SLOTS] == pair_of(login);

	if (trusted ? !(address && user) : !(address || user))
		return 0;
	return EB_MIN(WAIT_MS + (int64_t)waiting * WAIT_PER_WAITER_MS, WAIT_MAX_MS);
}

static void add_failure(int64_t *forgotten_ms, int64_t now_ms)
{
	*forgotten_ms = EB_MIN(EB_MAX(*forgotten_ms, now_ms) + FORGET_MS,
			       now_ms + REMEMBERED_FAILURES * FORGET_MS);
}

void eb_throttle_failed(struct eb_throttle *throttle, struct eb_login login, int64_t now_ms)
{
	add_failure(&throttle->addresses[login.address % EB_THROTTLE_SLOTS], now_ms);
	add_failure(&throttle->users[login.user % EB_THROTTLE_SLOTS], now_ms);
}

void eb_throttle_succeeded(struct eb_throttle *throttle, struct eb_login login)
{
	throttle->trusted[pair_of(login) % EB_THROTTLE_SLOTS] = pair_of(login);
}
