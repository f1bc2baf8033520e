/* status.h - what the end of an attempt means: whether it may have applied, and what to do next.
 *
 * Only a failure that is known to come before etcd proposes a write counts as "not applied".
 * Whatever is not recognised leaves the outcome unknown.
 */
#pragma once
#include "etcd/rpc.h"

/* From here down, each makes a better explanation of a failed call than those above it. */
enum eb_cause {
	EB_CAUSE_NONE,	      /* answered */
	EB_CAUSE_GAVE_UP,     /* we stopped waiting: out of time, or interrupted */
	EB_CAUSE_BROKEN,      /* the connection was lost */
	EB_CAUSE_UNRESOLVED,  /* the host has no address */
	EB_CAUSE_UNREACHABLE, /* no connection could be made */
	EB_CAUSE_SILENT,      /* the member answers nothing: frozen, or cut off */
	EB_CAUSE_STALLED,     /* the member answers, but cannot serve this now: try another */
	EB_CAUSE_NO_LEADER,
	EB_CAUSE_FOREIGN,     /* it is not known to be a member of our cluster: try another */
	EB_CAUSE_CREDENTIALS, /* ours are out of date: try again with new ones */
	EB_CAUSE_MISMATCH,    /* this endpoint cannot work as it is set up; another might */
	EB_CAUSE_REFUSED,     /* the cluster's last word */
};

struct eb_attempt_status {
	enum eb_cause cause;
	int code; /* for the caller, if this ends the call and no write is in doubt */
	bool may_have_applied;
	char reason[256];
	const char *remedy; /* a string literal, or NULL */
};

struct eb_attempt_status eb_status_classify(enum eb_rpc_code rpc_code, const char *text);

/* One that is known not to have applied. */
struct eb_attempt_status eb_status_make(enum eb_cause cause, int code, const char *remedy,
					const char *format, ...) EB_PRINTF(4, 5);

/* "etcd at ENDPOINT: reason; remedy". Returns the status's code. */
int eb_status_report(const struct eb_attempt_status *status, const char *endpoint,
		     struct eb_error *err);

#define REMEDY_REACH "check that etcd is running and that --endpoints names it"
#define REMEDY_WAIT "check the health of etcd and of the network, or raise --timeout"
#define REMEDY_QUORUM "bring back a majority of etcd's members"
#define REMEDY_NOT_ETCD "check that --endpoints names the client port of etcd 3.4 or later"
#define REMEDY_CA "give --cacert the CA that signed etcd's certificate"
#define REMEDY_NAME "use a name from the certificate in --endpoints, or issue it again"
