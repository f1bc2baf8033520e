/* watch.h - follow what every host, this one too, changes in a namespace. */
#pragma once
#include "store/txn/mutate.h"

struct eb_changes;

enum eb_change_kind {
	EB_CHANGE_ENTRY,   /* `name` was made, saved, changed or removed */
	EB_CHANGE_TOUCHED, /* the directory name.directory has a new mtime */
	EB_CHANGE_LOCKS,   /* a lock or claim on `name` came, changed or went */
	EB_CHANGE_SETTINGS,
	EB_CHANGE_OTHER, /* a feature's own records */
};

struct eb_change {
	enum eb_change_kind kind;
	int64_t revision;
	struct eb_name name;
	bool deleted;
	bool created;
	int64_t touched_ns;	      /* the new mtime; 0 if it was deleted or is unreadable */
	const struct eb_entry *entry; /* NULL if deleted or unreadable. A directory's mtime may be
				       * older than eb_lookup() would give. */
};

/* Called one at a time on a thread of their own. They may use the store, but not stop the watch. */
struct eb_changes_handler {
	/* Every change after this revision will be reported, until `lost`. Nothing is known of what
	 * came before, and revisions may have gone back if etcd was restored: drop every cache. */
	void (*live)(int64_t revision, void *context);

	/* In order. One transaction's changes, such as a rename's two, are never split. */
	void (*changed)(const struct eb_change *changes, size_t count, void *context);

	/* Trust no cache until `live` is called again. */
	void (*lost)(const struct eb_error *why, void *context);
};

/* Returns at once. */
struct eb_changes *eb_changes_watch(struct eb_meta *meta, const struct eb_changes_handler *handler,
				    void *context);

/* For a caller that wants every change, even late. After `lost` it calls `resumed` and reports
 * what it missed. `live` comes again only if etcd was compacted or restored meanwhile. */
struct eb_changes *eb_changes_replay(struct eb_meta *meta, const struct eb_changes_handler *handler,
				     void (*resumed)(void *context), void *context);

/* No handler runs after this returns. Accepts NULL. */
void eb_changes_stop(struct eb_changes *changes);
