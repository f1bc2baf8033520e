/* rescue.h - keep drafts that could not be published, in $XDG_STATE_HOME/etcdblob/rescue.
 * Safe from any thread and process.
 *
 * R1  A rescue file appears whole and on disk, or not at all.
 * R2  Nothing is dropped to free space: a full folder refuses the next draft, and says so.
 * R3  A draft of an encrypted namespace is sealed, and opens with the key file alone.
 */
#pragma once
#include "store/store.h"
#include "store/write/draft.h"

/* The folder takes no more once it holds this much; $ETCDBLOB_RESCUE_LIMIT changes the bytes. */
#define EB_RESCUE_BYTES_DEFAULT (4 * (uint64_t)EB_GIB)
#define EB_RESCUE_FILES_MAX 10000

/* Such as "20260314-092653-5f3a9c01". */
struct eb_rescue_id {
	char text[32];
};

struct eb_rescue_request {
	const char *path;   /* within the namespace */
	const char *reason; /* why it was not published */
	uint32_t mode;	    /* permissions, should publishing make the file; 0: 0600 */

	/* An earlier rescue of the same draft, to drop once this one is safe. May be NULL or "". */
	const struct eb_rescue_id *replaces;

	/* For a draft with no base: its save was to replace nothing, so publishing must not. */
	bool only_new;

	/* The caller tells the user the reason, so the log need not. */
	bool reason_reported;
};

/* Leaves the draft as it is. Works with etcd down: what a draft shares with its base is fetched
 * if that takes no more than a moment, and is otherwise recorded by the base's identity. Logs the
 * outcome either way. `id` may be NULL, or the same as request->replaces. */
int eb_rescue_draft(const struct eb_ctx *ctx, struct eb_store *store, struct eb_draft *draft,
		    const struct eb_rescue_request *request, struct eb_rescue_id *id,
		    struct eb_error *err);

struct eb_rescued {
	struct eb_rescue_id id;
	int status; /* 0, or why the file is unreadable; the rest is then empty */
	char *prefix;
	char *namespace_name;
	char *path;
	char *reason;
	int64_t time_ns;
	uint64_t size;
	uint64_t base_generation; /* the number of the one it was edited from, or 0 */
	bool whole;		  /* false: its unchanged parts have to be read from etcd */
	bool encrypted;
};

struct eb_rescued_list {
	struct eb_rescued *items; /* newest first */
	size_t count;
};

/* These need neither etcd nor a key. An id that names no draft is -ENOENT. */
int eb_rescue_list(struct eb_rescued_list *list, struct eb_error *err);
int eb_rescue_describe(const char *id, struct eb_rescued *rescued, struct eb_error *err);
int eb_rescue_drop(const char *id, struct eb_error *err);
void eb_rescued_clear(struct eb_rescued *rescued);
void eb_rescued_list_clear(struct eb_rescued_list *list);

struct eb_rescue_access {
	const char *key_file;	/* for a sealed draft, unless `store` is its namespace */
	struct eb_store *store; /* for one that is not whole; may be NULL otherwise */
	bool changes_only;	/* give zeros for what would have to come from etcd */
};

/* Lends the content to `sink` in order, each piece checked first. */
int eb_rescue_get(const struct eb_ctx *ctx, const char *id, const struct eb_rescue_access *access,
		  eb_sink *sink, void *context, struct eb_error *err);

/* Saves the draft as the next generation of `path`, or with NULL of its own path, and then drops
 * it. Without `force`, EB_E_CONFLICT if that would replace a save that the draft's writer never
 * saw, or if the store is not the namespace it came from. `entry` may be NULL. */
int eb_rescue_publish(const struct eb_ctx *ctx, struct eb_store *store, const char *id,
		      const char *path, bool force, struct eb_entry *entry, struct eb_error *err);
