/* flow.h - whether bytes are moving to or from a member, which tells a slow network from a stall.
 *
 * gRPC reports only whole messages, and one of those can outlast any timeout. So we ask the kernel
 * about this process's sockets to that address. It knows nothing of a unix socket's far end.
 */
#pragma once
#include <pthread.h>

#include "etcd/endpoint.h"

/* On eb_monotonic_ms(), as far as we have looked. */
struct eb_flow_news {
	int64_t moved_ms;  /* the end of the last span in which more than small talk moved */
	int64_t pushed_ms; /* the same, if those bytes were ours and more were waiting */
	int64_t spoke_ms;  /* the start of the last span in which the member sent anything */
};

struct eb_flow {
	pthread_mutex_t lock; /* for the rest */
	int64_t looked_ms;
	uint64_t sent;
	uint64_t received;
	struct eb_flow_news news;
};

/* Looks again if it is time to. That takes a system call for each open descriptor, so it is for
 * calls that have been waiting a while. */
struct eb_flow_news eb_flow_look(struct eb_flow *flow, const struct eb_endpoint *endpoint);
