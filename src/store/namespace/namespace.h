/* namespace.h - one open namespace: its keys, its settings and its damage marks. Safe from any
 * thread. */
#pragma once
#include "etcd/client.h"
#include "store/format/keys.h"
#include "store/format/settings.h"
#include "store/namespace/config.h"

struct eb_namespace_state;
struct eb_session;

/* These fields are fixed once it is open. */
struct eb_namespace {
	struct eb_etcd *etcd;	       /* borrowed */
	struct eb_store_config config; /* with defaults filled in; owns its strings */
	struct eb_keyspace keys;
	uint64_t cluster_id;
	struct eb_session *session; /* the store's; NULL if there is no store */
	struct eb_namespace_state *state;
};

/* Sends nothing. Until it is opened its settings count as incomplete, and its values as plain. */
int eb_namespace_new(struct eb_etcd *etcd, const struct eb_store_config *config,
		     struct eb_namespace **out, struct eb_error *err);

/* Takes the settings from the reply's first result, or makes them if the config says so, and checks
 * the key. */
int eb_namespace_open(const struct eb_ctx *ctx, struct eb_namespace *ns,
		      const struct eb_reply *first, struct eb_error *err);

/* Accepts NULL. */
void eb_namespace_free(struct eb_namespace *ns);
EB_DEFINE_AUTO(struct eb_namespace, eb_namespace_free)

/* The settings as last read, without labels and wrapped key, so there is nothing to clear. */
struct eb_settings eb_namespace_settings(struct eb_namespace *ns);

/* All of them, for the caller to clear. */
void eb_namespace_copy_settings(struct eb_namespace *ns, struct eb_settings *settings);

/* Whether this is the id of the namespace that was opened, and not of a namesake. */
bool eb_namespace_has_id(struct eb_namespace *ns, struct eb_span store_id);

/* Takes in the settings key as just read; NULL if it is missing. After a rekey it reads the key
 * file again, and gives -EKEYREJECTED until that holds the new key. */
int eb_namespace_learn_settings(struct eb_namespace *ns, const struct eb_kv *kv,
				struct eb_error *err);

/* Reads the settings afresh, and gives the revision at which they were true. */
int eb_revision_now(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t *revision,
		    struct eb_error *err);

/* Takes in how many marks a lookup has just counted. */
void eb_namespace_learn_damage(struct eb_namespace *ns, int64_t count);

/* Takes in a chunk that was just found damaged, and whether etcd has its mark. */
void eb_namespace_add_damage(struct eb_namespace *ns, struct eb_span id, bool marked);

/* Brings the marks up to date for a save. Sends nothing if the last lookup counted none, and
 * downloads them only if they have changed. */
int eb_namespace_read_damage(const struct eb_ctx *ctx, struct eb_namespace *ns,
			     struct eb_error *err);

/* A save must store such a chunk again, and never count on the copy in etcd. */
bool eb_namespace_is_damaged(struct eb_namespace *ns, const struct eb_id *id);
bool eb_namespace_has_damage(struct eb_namespace *ns);

/* -EROFS for one that was opened read-only. */
int eb_namespace_require_writable(const struct eb_namespace *ns, struct eb_error *err);
