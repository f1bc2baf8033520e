/* throttle_policy.h - how long a login waits before it is judged. No I/O and no locking.
 *
 * T1  An address or a user name is suspect after a few wrong passwords, until it has been quiet.
 * T2  A suspect login waits, whether it is right or wrong, so a guesser learns nothing by hanging
 *     up early. None is refused, so a guesser locks nobody out.
 * T3  A user who has logged in from an address waits there only if both are suspect.
 *
 * The tables have a fixed size. Names that share a slot merely share their suspicion.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define EB_THROTTLE_SLOTS 4096

/* All zeros is a new one. */
struct eb_throttle {
	int64_t addresses[EB_THROTTLE_SLOTS]; /* when the slot's failures will all be forgotten */
	int64_t users[EB_THROTTLE_SLOTS];
	uint64_t trusted[EB_THROTTLE_SLOTS];
};

/* Hashes that the client cannot predict. */
struct eb_login {
	uint64_t address;
	uint64_t user;
};

/* `waiting` is how many logins are waiting already: the more at once, the longer each. */
int64_t eb_throttle_wait_ms(const struct eb_throttle *throttle, struct eb_login login,
			    size_t waiting, int64_t now_ms);
void eb_throttle_failed(struct eb_throttle *throttle, struct eb_login login, int64_t now_ms);
void eb_throttle_succeeded(struct eb_throttle *throttle, struct eb_login login);
