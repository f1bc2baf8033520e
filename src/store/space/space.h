/* space.h - a namespace's use of etcd's space. Only this folder touches the fields. */
#pragma once
#include "store/namespace/namespace.h"
#include "store/space/admission_policy.h"

/* What is slow to learn: it takes a call to every member, and before etcd 3.6 an HTTP request. */
struct eb_member_sizes {
	int64_t time_ns; /* since 1970; 0: never learned */
	uint64_t quota;	 /* the smallest; 0: no member tells */
	uint64_t largest_file;
	uint64_t in_use; /* of the member in use, at that time */
};

/* What statfs shows, in stored bytes. */
struct eb_capacity {
	uint64_t total;	    /* this namespace's chunks plus what is available */
	uint64_t available; /* the cluster's headroom, or what the namespace's limit leaves */
};

/* A look at etcd that was taken before a write asked for one. */
struct eb_look_ahead {
	bool under_way;
	int64_t began_ms; /* 0: there is none, or something has been admitted since */
	struct eb_quota_status quota;
	struct eb_space_cost pending;
};

struct eb_space {
	struct eb_namespace *ns;
	_Atomic uint64_t garbage;	  /* bytes that we left with no ticket in etcd */
	_Atomic uint64_t ticketed;	  /* and those with one */
	_Atomic int64_t collect_after_ms; /* monotonic; no automatic pass before this */
	atomic_bool is_short;		  /* at the last look; see eb_quota_excess() */
	atomic_bool changed;		  /* by us, since our last tick of the clock */

	pthread_mutex_t mutex; /* guards all below */
	struct eb_member_sizes members;
	struct eb_allowance allowance;
	struct eb_look_ahead ahead;
	struct eb_reply *schedule; /* see eb_gc_read_ahead() */
	int64_t schedule_ms;
	int64_t rate_paid_ns; /* when all that was admitted will have had its time */
	int64_t next_precheck_ms;

	pthread_cond_t looked;
	bool looking; /* one thread renews the allowance, and the rest wait for it */
	uint64_t failures;
	struct eb_error failure; /* the last, for those who waited */
	struct eb_space_cost failed_cost;

	struct eb_capacity capacity;
	int64_t capacity_until_ms;
	bool has_capacity;
};

/* Sends nothing. Freeing accepts NULL. */
struct eb_space *eb_space_new(struct eb_namespace *ns);
void eb_space_free(struct eb_space *space);
EB_DEFINE_AUTO(struct eb_space, eb_space_free)

/* Space was freed, so the next save must look again. */
void eb_space_invalidate(struct eb_space *space);

/* Counts garbage towards the next pass, where no ticket can. */
void eb_space_add_garbage(struct eb_space *space, uint64_t bytes);
