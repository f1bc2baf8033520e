/* process.h - start, find and stop etcd processes.
 *
 * No process id is stored, since ids are reused. A process is ours only if it runs as this user,
 * in the member's private folder, with the arguments that every member gets; and it is signalled
 * through the /proc descriptor that showed this, which cannot come to mean another process.
 */
#pragma once
#include <sys/types.h>

#include "base/buf.h"

#define EB_ETCD_LOG "etcd.log"

/* The etcd program, and the optional flags that this version of it has. */
struct eb_program {
	char *path;
	char version[64];
	const char *catch_up_flag; /* its name; it bounds the raft log in memory, from etcd 3.5 */
	bool rotates_log;
};

int eb_program_find(struct eb_program *program, struct eb_error *err);
void eb_program_probe_flags(struct eb_program *program);
void eb_program_clear(struct eb_program *program);

/* The part of our environment that etcd gets. The caller frees the list, but not its strings. */
char **eb_process_environment(void);

struct eb_member_urls {
	const char *listen;	    /* for clients, with commas */
	const char *advertise;	    /* the one that clients are told */
	const char *peer_host;	    /* "SCHEME://HOST", the same for every member */
	const uint16_t *peer_ports; /* one for each member */
	size_t member_count;
};

/* Appends the flags that give a member its addresses and its peers. Members are numbered from 0,
 * and must be named from m1. */
void eb_process_url_flags(const struct eb_member_urls *urls, size_t member, struct eb_buf *flags);

struct eb_launch {
	const struct eb_program *program;
	const char *folder; /* its working directory, which holds its data and its log */
	const char *flags;  /* on each line a flag, a default such as GOGC=50, or a # comment */
	bool ends_with_us;  /* the kernel kills it when the calling thread ends */
};

/* The process gets its own session, and none of our descriptors, signal settings or secrets. */
int eb_process_start(const struct eb_launch *launch, pid_t *child, struct eb_error *err);

/* True, with the last message of its log in `err`, if a child of ours has ended. */
bool eb_process_failed(pid_t child, const char *folder, struct eb_error *err);

/* The member that runs in this folder, or 0. */
pid_t eb_process_find(const char *folder);

/* Asks it to stop, kills it if it has not after grace_ms, and waits until it has gone. */
int eb_process_stop(const char *folder, int64_t grace_ms, struct eb_error *err);

/* Once the log passes 1 MiB, keeps its end in etcd.log.1 and empties it. */
void eb_process_trim_log(const char *folder);
