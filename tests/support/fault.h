/* fault.h - fail or delay a client's attempts, whose calls the linker sends here. Safe from any
 *thread.
 *
 * A call makes one attempt, and another each time it is sent again. To sweep an operation:
 *
 *	for (uint64_t at = 1;; at++) {
 *		eb_fault_arm(etcd, (struct eb_fault_plan){ .at = at, .fault = EB_FAULT_HOLD });
 *		run_the_operation();
 *		if (!eb_fault_disarm(etcd))
 *			break;
 *		eb_fault_deliver(etcd, NULL);
 *		check_the_store();
 *	}
 */
#pragma once
#include "etcd/client.h"

enum eb_fault {
	EB_FAULT_NONE,
	EB_FAULT_REFUSE,     /* fails before it is sent, and the client knows that */
	EB_FAULT_DROP,	     /* never arrives, but the client cannot know */
	EB_FAULT_LOSE_REPLY, /* etcd applies it; the client hears nothing */
	EB_FAULT_HOLD,	     /* as DROP, but a write is kept for eb_fault_deliver() */
};

/* Attempts are counted from 1, starting when the plan is armed. Lease renewals and the opening of
 * watches run on their own clocks, so they are not counted; `then` does strike them. */
struct eb_fault_plan {
	uint64_t at;
	bool writes_only;    /* count only transactions that put or delete */
	int64_t delay_ms;    /* attempt number `at` waits this long first */
	enum eb_fault fault; /* for attempt number `at` */
	enum eb_fault then;  /* for every attempt after it */
	bool give_up;	     /* a call struck by `then` fails at once, as if its time were up */
};

void eb_fault_arm(struct eb_etcd *etcd, struct eb_fault_plan plan);

/* Ends the plan, and returns whether attempt number `at` was reached. Held writes stay held. */
bool eb_fault_disarm(struct eb_etcd *etcd);

/* Sends the held writes, oldest first, and waits for etcd to accept or refuse each. Returns how
 * many there were. */
int eb_fault_deliver(struct eb_etcd *etcd, struct eb_error *err);

struct eb_fault_target {
	const char *method; /* etcd's name for it: "Txn", "LeaseGrant", "Watch" and so on */
	bool writes;	    /* a transaction that puts or deletes */
	size_t bytes;
};

/* For what a plan cannot say. The hook runs before each attempt, on the thread that makes it and
 * with no lock held: it may block, or run a rival's operation on another client. Its fault wins
 * over the plan's. NULL removes it, though a run that has begun may still be going. */
typedef enum eb_fault eb_fault_hook(const struct eb_fault_target *attempt, void *context);
void eb_fault_set_hook(struct eb_etcd *etcd, eb_fault_hook *hook, void *context);
