/* node.h - the mount's picture of the namespace: one node for each inode that the kernel knows.
 * No I/O and no mutex of its own; fs.h says which one guards it.
 *
 * N1  A file's node stands for one generation. A save made elsewhere supersedes it and the name
 *     gets a new node, so open readers keep their bytes, and the page cache stays valid for as
 *     long as a node lives. A node moves on only by its own commit, when a lock refreshes it, or as
 *     catch_up.h says.
 * N2  A directory has one node, wherever it moves.
 * N3  A name has at most one current node. All nodes of a file follow it through renames.
 * N4  Observations come from reads, from our own changes and from the watch, in any order. A read
 *     that began after a node last learned something overrules it, even if etcd was restored to a
 *     lower revision. Between any other two, the greater revision wins.
 * N5  A node is trusted only if the watch will report the next change to its name: the watch was
 *     live before the node was read, and had reported nothing later for that name.
 * N6  No observation displaces a pinned node, whose draft is about to decide what the name holds.
 *     Any other unpublished node gives way to a file that another host saves under its name.
 * N7  A node lives while it has references: the kernel's lookups, and ours.
 */
#pragma once
#include "base/map.h"
#include "store/format/types.h"

#define EB_CHANGE_BUCKETS 8192

struct eb_file;

enum eb_node_kind {
	EB_NODE_STORED,
	EB_NODE_HISTORY,	 /* .history, of the directory entry.directory */
	EB_NODE_HISTORY_OF_NAME, /* .history/NAME */
	EB_NODE_OLD_GENERATION,	 /* .history/NAME/NUMBER */
	EB_NODE_LOCK_INFO,	 /* see lock_info.h; its bytes are entry.target */
};

enum eb_node_state {
	EB_CURRENT,
	EB_SUPERSEDED, /* by another host, which changed what the name holds */
	EB_WITHDRAWN,  /* it shows a draft that will never be published */
	EB_UNLINKED,   /* through this mount: what is written to it is meant to be lost */
};

struct eb_node {
	uint64_t serial; /* never used again */
	enum eb_node_kind kind;
	uint64_t shown_inode; /* st_ino: fixed, though a race may change entry.inode */

	uint64_t references;
	struct eb_name name; /* the last that it had */
	struct eb_entry entry;
	enum eb_node_state state;
	struct eb_node *sibling; /* the next with this entry.inode */
	int64_t revision;	 /* of the last thing that it learned, */
	uint64_t learned;	 /* and the clock then */
	bool trusted;

	bool edited;	  /* its entry runs ahead of the store's, with a draft */
	bool unpublished; /* the name is new, and known only here */
	bool reserved;	  /* pinned: it has claimed the name, or will replace whatever that holds */
	bool committing;  /* pinned: the watch may show its commit before the store's answer */

	int64_t moved_ms;	  /* when we learned that another host moved it */
	int64_t touched_revision; /* at which this directory last got a new mtime, */
	int64_t timed_revision;	  /* and at which the mtime in its entry was true */
	uint64_t listed;	  /* the clock when a listing last handed it to the kernel */

	bool bypassed; /* its last open was for direct writes, which old kernels' pages miss */
	bool busy;     /* the node lock */
	struct eb_file *file; /* while it is open */
};

struct eb_nodes {
	struct eb_node *root;
	struct eb_map by_name; /* the current node, or else the last superseded one */
	struct eb_map by_inode;
	struct eb_map by_directory;
	uint64_t clock; /* orders what happens here; see eb_nodes_tick() */
	bool live;
	uint64_t live_since;			/* the clock when the watch went live */
	int64_t last_change[EB_CHANGE_BUCKETS]; /* a revision, by the hash of a name */
};

/* What a name held at some revision. */
struct eb_observation {
	const struct eb_name *name;
	const struct eb_entry *entry; /* NULL: nothing */
	int64_t revision;
	uint64_t began; /* the clock before the call to the store; 0 from the watch */
	bool change;	/* it became true at this revision */
};

void eb_nodes_init(struct eb_nodes *nodes, const struct eb_entry *root);
void eb_nodes_clear(struct eb_nodes *nodes);
uint64_t eb_nodes_tick(struct eb_nodes *nodes);

void eb_nodes_learn(struct eb_nodes *nodes, const struct eb_observation *observation);

/* Whether a change to the name, later than the observation, may have been reported. */
bool eb_nodes_outdated(const struct eb_nodes *nodes, const struct eb_observation *observation);

/* Learns the observation, and returns the name's node with a new reference; NULL if it has none. */
struct eb_node *eb_nodes_obtain(struct eb_nodes *nodes, const struct eb_observation *observation);

/* A node for a name that is not in the store yet, with one reference. */
struct eb_node *eb_nodes_add_unpublished(struct eb_nodes *nodes, const struct eb_name *name,
					 const struct eb_entry *entry);

/* A node under .history, known by entry->inode alone, with a new reference. */
struct eb_node *eb_nodes_obtain_virtual(struct eb_nodes *nodes, enum eb_node_kind kind,
					const struct eb_name *name, const struct eb_entry *entry);

/* These borrow. */
struct eb_node *eb_nodes_current(const struct eb_nodes *nodes, const struct eb_name *name);
struct eb_node *eb_nodes_last(const struct eb_nodes *nodes, const struct eb_name *name);
struct eb_node *eb_nodes_directory(const struct eb_nodes *nodes, uint64_t directory);

/* From the root, as far as it is known here. The caller frees it. */
char *eb_nodes_path(const struct eb_nodes *nodes, const struct eb_name *name);

void eb_nodes_watch_live(struct eb_nodes *nodes, int64_t revision);
void eb_nodes_watch_lost(struct eb_nodes *nodes);

struct eb_node *eb_node_hold(struct eb_node *node);
void eb_node_drop(struct eb_nodes *nodes, struct eb_node *node, uint64_t references);
bool eb_node_pinned(const struct eb_node *node);

/* The watch reports a directory's new mtime; 0 if it does not know what that is. */
void eb_node_touch(struct eb_node *node, int64_t time_ns, int64_t revision);

/* Makes the node stand for the observation's generation, after its commit or a refresh. */
void eb_node_advance(struct eb_nodes *nodes, struct eb_node *node,
		     const struct eb_observation *observation);

/* Makes it the current node of a name. */
void eb_node_bind(struct eb_nodes *nodes, struct eb_node *node, const struct eb_name *name);

void eb_node_withdraw(struct eb_nodes *nodes, struct eb_node *node);

/* Also every other node of the same file. */
void eb_node_unlink(struct eb_nodes *nodes, struct eb_node *node);

uint64_t eb_name_hash(const struct eb_name *name);
