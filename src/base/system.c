#include "base/system.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * EB_NS_PER_SECOND + now.tv_nsec;
}

static struct timespec timespec_of(int64_t ms)
{
	ms = EB_MAX(ms, 0);
	return (struct timespec){ .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * EB_NS_PER_MS };
}

int64_t eb_monotonic_ms(void)
{
	return eb_monotonic_ns() / EB_NS_PER_MS;
}

int64_t eb_monotonic_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

int64_t eb_wall_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}

void eb_sleep_ms(int64_t ms)
{
	struct timespec left = timespec_of(ms);

	while (nanosleep(&left, &left) < 0 && errno == EINTR)
		continue;
}

bool eb_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms)
{
	struct timespec deadline = timespec_of(deadline_ms);

	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}

void eb_random_bytes(void *out, size_t size)
{
	arc4random_buf(out, size);
}

uint64_t eb_random_u64(void)
{
	uint64_t value;

	eb_random_bytes(&value, sizeof(value));
	return value;
}

static pthread_once_t identified = PTHREAD_ONCE_INIT;
static char host_name[HOST_NAME_MAX + 1];
static char user_at_host[LOGIN_NAME_MAX + 1 + sizeof(host_name)];

static void identify(void)
{
	struct passwd entry;
	struct passwd *found = NULL;
	char strings[4096];

	if (gethostname(host_name, sizeof(host_name) - 1) < 0 || !host_name[0])
		memcpy(host_name, "localhost", sizeof("localhost"));
	if (getpwuid_r(getuid(), &entry, strings, sizeof(strings), &found) == 0 && found)
		(void)snprintf(user_at_host, sizeof(user_at_host), "%s@%s", found->pw_name,
			       host_name);
	else
		(void)snprintf(user_at_host, sizeof(user_at_host), "%u@%s", getuid(), host_name);
}

const char *eb_host_name(void)
{
	pthread_once(&identified, identify);
	return host_name;
}

const char *eb_user_at_host(void)
{
	pthread_once(&identified, identify);
	return user_at_host;
}
