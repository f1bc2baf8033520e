/* hurry.h - bound this thread's calls to etcd until the end of a block. */
#pragma once
#include <stdatomic.h>

#include "etcd/client.h"

static inline int64_t eb_hurry_begin(int64_t timeout_ms)
{
	int64_t previous = eb_etcd_limit_thread(timeout_ms);

	if (previous > 0 && previous < timeout_ms)
		eb_etcd_limit_thread(previous);
	return previous;
}

static inline void eb_hurry_end(const int64_t *previous)
{
	eb_etcd_limit_thread(*previous);
}

/* A tighter bound that is in force stays. One per block. */
#define EB_HURRY(timeout_ms)                                                                       \
	EB_CLEANUP(eb_hurry_end)                                                                   \
	__attribute__((unused)) int64_t eb_hurry_ = eb_hurry_begin(timeout_ms)

struct eb_last_word {
	const atomic_bool *flag;
	int64_t limit_ms;
};

static inline void eb_last_word_end(const struct eb_last_word *before)
{
	eb_etcd_limit_thread(before->limit_ms);
	eb_etcd_interrupt_on(before->flag);
}

/* For a call that is worth a moment even to a thread that has been interrupted. One per block. */
#define EB_LAST_WORD(timeout_ms)                                                                   \
	EB_CLEANUP(eb_last_word_end)                                                               \
	__attribute__((unused)) struct eb_last_word eb_last_word_ = {                              \
		eb_etcd_interrupt_on(NULL), eb_etcd_limit_thread(timeout_ms)                       \
	}
