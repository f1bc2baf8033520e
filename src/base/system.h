/* system.h - clocks, randomness and who we are. */
#pragma once
#include <pthread.h>

#include "base/text.h"

int64_t eb_monotonic_ms(void);
int64_t eb_monotonic_ns(void);
int64_t eb_wall_ns(void); /* since 1970 */
void eb_sleep_ms(int64_t ms);

/* Waits on an ordinary condition variable until eb_monotonic_ms() reaches the deadline.
 * Returns false if it did. */
bool eb_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);

/* From the kernel's generator. */
void eb_random_bytes(void *out, size_t size);
uint64_t eb_random_u64(void);

/* Both stay valid for the life of the process. */
const char *eb_host_name(void);
const char *eb_user_at_host(void);
