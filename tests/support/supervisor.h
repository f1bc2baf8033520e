/* supervisor.h - a process that runs etcd servers for a test runner and the tests that it forks.
 *
 * It ends, killing its servers and removing their folder, when it is told to or when every process
 * that could tell it has gone.
 */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "cluster/process.h"

#define SUPERVISOR_MAX_SERVERS 5

struct supervisor {
	pid_t pid;
	int socket;
	pthread_mutex_t lock;
};

enum supervisor_order {
	SUPERVISOR_START, /* killing it first if it runs */
	SUPERVISOR_KILL,
	SUPERVISOR_FREEZE,
	SUPERVISOR_THAW,
	SUPERVISOR_ASK,
	SUPERVISOR_QUIT,
};

enum server_state {
	SERVER_DEAD,
	SERVER_RUNNING,
	SERVER_FROZEN,
};

/* Starts no server yet. */
void supervisor_start(struct supervisor *supervisor, const struct eb_launch *servers,
		      const char *folder);
void supervisor_stop(struct supervisor *supervisor);

/* Returns the server's state once the order has taken effect. */
enum server_state supervisor_order(struct supervisor *supervisor, enum supervisor_order order,
				   size_t server);
