/* source.h - a synced file or directory and its rule, as last read. */
#pragma once
#include "store/bundle/read.h"
#include "store/tree/presence.h"
#include "sync/rule.h"

enum eb_source_state {
	EB_SOURCE_PRESENT,
	EB_SOURCE_AWAITED, /* it may be in the middle of a save: its copies stay as they are */
	EB_SOURCE_MISSING,
	EB_SOURCE_NOT_A_FILE,
	EB_SOURCE_A_COPY, /* copies are not copied on, or two rules could keep one alive for ever */
};

struct eb_sync_source {
	struct eb_rule rule; /* its path is NULL if there is none */
	enum eb_source_state state;
	struct eb_name name;
	struct eb_presence presence;
	struct eb_stored_tree tree; /* a directory's */
	uint64_t version;	    /* a file's generation id, or a tree's digest */
};

const char *eb_source_state_name(enum eb_source_state state);

/* Looks at the file alone, leaving the rule as it is. */
int eb_sync_source_look(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			struct eb_sync_source *source, struct eb_error *err);

/* Reads the rule, and the file if it has one. Replaces what the source held. */
int eb_sync_source_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			struct eb_sync_source *source, struct eb_error *err);
void eb_sync_source_clear(struct eb_sync_source *source);
