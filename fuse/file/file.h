/* file.h - open files. All handles on a node share one content, as on a local disk: the node's
 * generation, or from its first change until its commit, a draft. commit.h ends drafts.
 */
#pragma once
#include "fuse/core/request.h"
#include "fuse/host/procfs.h"
#include "store/write/draft.h"

/* One open(2). The kernel sends no request for it after its release. */
struct eb_handle {
	struct eb_file *file;
	int flags;
	bool writable;
	bool direct;	  /* its writes pass the kernel's pages by */
	bool keeps_pages; /* its open does not drop them */
	uid_t uid;
	pid_t opened_by; /* a thread */
	uint64_t series;
	struct eb_opening opening;

	/* Under the mutex. */
	struct eb_handle *next;
	bool closed; /* at least once */
	bool joined; /* it shares the mount's own lock on its name; see lock.h */
	bool edited; /* the present draft */
	int error;   /* what it wrote was not published; this never clears */
};

/* What is known of a draft besides its bytes. All zeros between drafts. */
struct eb_edit {
	struct eb_draft_state state;
	pid_t writer_thread;
	pid_t writer;
	uid_t author;
	uint64_t series;
	bool replaces;	 /* a handle opened with O_TRUNC made it */
	bool emptied;	 /* truncated to zero, even if it had no bytes to lose */
	bool migrated;	 /* Terraform emptied it, having moved the state to another backend */
	bool in_place;	 /* it has changes other than appends */
	int write_error; /* the first */
	uint64_t copied; /* the id of the generation whose start is all that it holds, or 0 */

	unsigned attributes;	  /* the eb_attributes that its commit takes from the node, */
	struct eb_pairs xattrs;	  /* and the names of the extended ones */
	uint64_t claim;		  /* on the node's name, or 0 */
	bool shadows;		  /* it was renamed over a file that is still in the store */
	struct eb_entry unlinked; /* the file that its creator removed to make room for it */
};

/* Changing any of this takes both the node lock and the mutex, so either is enough to read it.
 * The exceptions are the draft's content, under the node lock alone, and the state, under the
 * mutex. */
struct eb_file {
	struct eb_node *node;
	struct eb_handle *handles; /* the oldest first */
	struct eb_reader *reader;  /* may be NULL while there is a draft */
	struct eb_draft *draft;
	struct eb_edit edit;
	int error;		   /* why a withdrawn node takes no more writes */
	bool jumped;		   /* the content changed behind the kernel's back, */
	bool jump_grows;	   /* and became longer */
	int64_t compared_revision; /* see catch_up.h */
};

/* The node lock, of a node that may be open. Leaving also brings the kernel's pages up to date. */
int eb_file_enter(struct eb_task *task, struct eb_node *node);
void eb_file_leave(struct eb_task *task, struct eb_node *node);

/* A new handle, and with the first one the node's file. Hold the node lock. */
struct eb_handle *eb_file_attach(struct eb_task *task, struct eb_node *node, int flags);

/* Frees the handle, and with the last one its file, draft and all. Hold the node lock, and a
 * reference to the node. */
void eb_file_detach(struct eb_fs *fs, struct eb_handle *handle);

/* Moves the node on to what its name holds now, dropping any draft. Returns 0 with nothing
 * changed if that is no regular file. Hold the node lock. */
int eb_file_refresh(struct eb_task *task, struct eb_file *file);

/* Replaces the draft by a generation, taking over the reader. Hold the node lock. */
void eb_file_advance(struct eb_fs *fs, struct eb_file *file,
		     const struct eb_observation *observation, struct eb_reader *reader);
