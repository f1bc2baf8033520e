/* publish.h - where, and on what conditions, new bytes become a file's next generation. */
#pragma once
#include "store/tree/guard.h"

enum eb_expectation {
	EB_EXPECT_ANYTHING,
	EB_EXPECT_NUMBER, /* the current generation's; 0: the name is free */
	EB_EXPECT_ID,	  /* likewise, by eb_generation.id */
};

enum eb_save_kind {
	EB_SAVE_FILE,
	EB_SAVE_BUNDLE,
	EB_SAVE_OVER_DIRECTORY, /* a bundle, which may replace any directory */
};

/* Borrows what it points to. With only a name, it replaces whatever unlocked file is there. */
struct eb_save {
	struct eb_name name;
	enum eb_save_kind kind;
	enum eb_expectation expect; /* else EB_E_CONFLICT */
	uint64_t expected;
	struct eb_lock_fence fence;
	enum eb_guard guard;		      /* else EB_E_NOT_WHOLE */
	const struct eb_generation *unlinked; /* to make room for this save; it is still guarded */
	uint64_t claim;	 /* from eb_claim(), or 0. Another's claim on the name is EB_E_CLAIMED. */
	uint64_t series; /* shared by the saves of one open handle, or 0: see EB_SERIES_KEPT */
	const struct eb_entry *model;	 /* inode, mode, owner and xattrs if the file is new */
	struct eb_attributes attributes; /* applied either way; mtime is now unless set here */
	bool closes;			 /* the reader that it gives is about to be closed */
	const char *message;		 /* or NULL */
	const struct eb_origin *origin;
	struct eb_extra_plan extra;
};

/* Fails as the commit would if it came now, so that nothing is uploaded in vain. Turns an
 * expected number into an id, which no later generation can repeat. */
int eb_save_check(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_save *save,
		  struct eb_error *err);

/* For bytes that the name has already: whether the save would be allowed, and would have nothing
 * else to do, such as ending a pending deletion. */
bool eb_save_is_needless(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_save *save);

/* Checks the save against the state, and adds its compares and puts. Of `content` it takes the
 * root, sketch, state and added bytes. Replaces the contents of `entry` with the entry to be. The
 * caller sees to it that the root's chunks are stored and safe from collection. */
int eb_plan_publish(struct eb_mutation *mutation, struct eb_name_state *state,
		    const struct eb_save *save, const struct eb_generation *content,
		    struct eb_entry *entry, struct eb_error *err);

/* Two parts of that, for a bundle and its files. The second turns `entry`, a copy of the state's or
 * a new one, into the entry to be, and adds to *freed about how much garbage that makes. */
int eb_require_savable(struct eb_mutation *mutation, const struct eb_name_state *state,
		       const struct eb_save *save, struct eb_error *err);
int eb_plan_next_generation(struct eb_mutation *mutation, struct eb_name_state *state,
			    const struct eb_save *save, const struct eb_generation *content,
			    struct eb_entry *entry, uint64_t *freed, struct eb_error *err);
