/* presence.h - tell a file that is gone from one that an editor is about to put back. */
#pragma once
#include "store/txn/name_state.h"

struct eb_presence {
	struct eb_entry entry;	  /* its mode is 0 if the name is empty */
	int64_t awaited_ms;	  /* of an empty name: look again after this long; 0: it is gone */
	bool makes_way;		  /* a mount has just renamed a directory away from the name */
	uint64_t forgotten_below; /* the name's generations below this were in a history that is
				     gone */
};

/* An empty name is no error. */
int eb_presence_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		     struct eb_presence *presence, struct eb_error *err);
void eb_presence_clear(struct eb_presence *presence);

/* The sooner of two waits, where 0 stands for none. */
int64_t eb_sooner_wait(int64_t a_ms, int64_t b_ms);

/* For the store's own use: awaited_ms of an empty state that was vacated at `left_ns`. Zero stands
 * for a name that was left for good, which is awaited only while someone is creating it. */
int64_t eb_awaited_ms(const struct eb_name_state *state, int64_t left_ns);
