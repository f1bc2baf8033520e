/* verify.h - check every retained generation against its hashes, reading from etcd itself. */
#pragma once
#include "store/txn/mutate.h"

struct eb_verify_options {
	const struct eb_name *name; /* this name and all under it; NULL: the whole namespace */
	void (*progress)(uint64_t bytes, void *context); /* stored bytes read so far; may be NULL */
	void *context;
};

/* A name that has something wrong with it, or a record that belongs to none. */
struct eb_damage {
	char *path;	       /* for a record of no name, its key */
	char *reason;	       /* the first that was found */
	bool current;	       /* what the name has now is affected, not only its history */
	uint64_t *generations; /* the damaged ones, newest first */
	size_t generation_count;
	uint64_t last_good; /* the newest generation that is whole; 0: none */
};

struct eb_verify_report {
	uint64_t files;
	uint64_t generations;
	uint64_t chunks;
	uint64_t bytes; /* stored */
	uint64_t damaged_chunks;
	uint64_t stray_chunks;	  /* data with no stamp, or an unneeded stamp with no data */
	bool marked;		  /* saving the right bytes again will repair the damaged chunks */
	struct eb_damage *damage; /* in order of path */
	size_t damage_count;
};

/* Returns 0 if the check could be made, whatever it found. Where it may write, it marks damaged
 * chunks so that the next save stores them again, and drops marks that no longer hold.
 * `options` may be NULL. Clear the report either way. */
int eb_verify(const struct eb_ctx *ctx, struct eb_meta *meta,
	      const struct eb_verify_options *options, struct eb_verify_report *report,
	      struct eb_error *err);
void eb_verify_report_clear(struct eb_verify_report *report);
