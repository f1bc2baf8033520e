/* rule.h - what sync stores, all of it as notes (sync/note.h; proto/sync.proto has the fields).
 *
 *   a rule          in the source's namespace, under the hash of its path
 *   a used context  there too, for each context that may have copies, so that they are found
 *                   again once no rule names it
 *   a past          there too, for a path and a context: its copies may be in histories there,
 *                   even once no rule says so
 *   a copy record   on the name of each copy, written and deleted in the copy's own transaction
 *
 * The source's own cluster is the context EB_HOME_CONTEXT.
 */
#pragma once
#include "store/store.h"
#include "sync/note.h"
#include "sync/pause.h"
#include "sync/selector.h"

#define EB_HOME_CONTEXT ""
#define EB_CONTEXTS_MAX 64

/* A set of context names, which ignore letter case. All zeros is empty. */
struct eb_context_set {
	char **names;
	size_t count;
};

bool eb_context_set_has(const struct eb_context_set *set, const char *name);
void eb_context_set_add(struct eb_context_set *set, const char *name);
void eb_context_set_clear(struct eb_context_set *set);

struct eb_rule {
	char *path;	     /* with no leading or doubled slash */
	char *selector_text; /* NULL: one namespace of each context, and none at home */
	struct eb_selector selector;
	struct eb_context_set contexts;
	bool allow_plaintext;
};

struct eb_past {
	char *path;
	char *context;
	uint64_t purged_below; /* copies of the source's generations below this are gone there */
};

struct eb_rules {
	struct eb_rule *items; /* by path */
	size_t count;
	size_t damaged;		    /* rules that could not be read, and are left out */
	struct eb_context_set used; /* those that may have copies */
	struct eb_past *pasts;
	size_t past_count;
	struct eb_pause pause;
};

void eb_rule_clear(struct eb_rule *rule);
bool eb_rule_reaches(const struct eb_rule *rule, const char *context);

/* -ENOENT if the path has none. */
int eb_rule_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_rule *rule, struct eb_error *err);

/* Replaces the path's rule, and writes nothing if that is the same. Both leave a past for
 * each context that the path no longer reaches, and resume the path. */
int eb_rule_write(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_rule *rule,
		  struct eb_error *err);
int eb_rule_delete(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		   struct eb_error *err);

int eb_rules_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_rules *rules,
		  struct eb_error *err);

/* Only what concerns one path in one context, at a cost that other rules do not raise. */
int eb_rules_read_path(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       const char *context, struct eb_rules *rules, struct eb_error *err);
void eb_rules_clear(struct eb_rules *rules);

/* Adds the contexts that have, or are to have, copies that are not paused. */
void eb_rules_contexts(const struct eb_rules *rules, struct eb_context_set *set);

/* Records whether the context may have copies. Writes nothing if that is on record already. */
int eb_sync_record_use(const struct eb_ctx *ctx, struct eb_store *store, const char *context,
		       bool used, struct eb_error *err);

int eb_past_write(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_past *past,
		  struct eb_error *err);
int eb_past_delete(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_past *past,
		   struct eb_error *err);

struct eb_copy_record {
	uint64_t cluster_id;
	char *prefix;
	char *namespace_name;
	char *path;
	char *context;
	uint64_t generation_id; /* the source's */
};

void eb_copy_record_encode(const struct eb_copy_record *record, struct eb_buf *out);

/* False, leaving the record empty, if the note is missing or unreadable. */
bool eb_copy_record_decode(const struct eb_note *note, struct eb_copy_record *record);
void eb_copy_record_clear(struct eb_copy_record *record);
