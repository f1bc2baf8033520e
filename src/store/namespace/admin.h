/* admin.h - make, list, change and remove namespaces. Only making and rekeying an encrypted
 * one need its key. Each function uses the prefix, namespace_name and key_file of its config. */
#pragma once
#include "chunk/codec.h"
#include "store/store.h"

#define EB_FORMAT 1
#define EB_STORE_ID_SIZE 16
#define EB_DEFAULT_KEEP 10
#define EB_KEEP_MAX 1000
#define EB_DEFAULT_KEEP_REMOVED_MS (24 * INT64_C(3600000))
#define EB_KEEP_REMOVED_MAX_MS (36500 * EB_DEFAULT_KEEP_REMOVED_MS)

struct eb_settings {
	uint8_t store_id[EB_STORE_ID_SIZE]; /* random: tells a namespace from a later namesake */
	enum eb_codec codec;		    /* fixed for the namespace's life */
	uint32_t keep;			    /* generations of each name, the current one included */
	int64_t keep_removed_ms;
	uint64_t limit_bytes; /* of stored chunks; 0: none */
	struct eb_pairs labels;
	struct eb_buf wrapped_key; /* empty: not encrypted */
	char key_fingerprint[65];
	int64_t created_ns;
	bool incomplete; /* a restore has not finished, so the namespace cannot be opened */
	int64_t revision;
};

struct eb_settings eb_settings_default(void);
void eb_settings_copy(struct eb_settings *to, const struct eb_settings *from);
void eb_settings_clear(struct eb_settings *settings);

/* An open store's settings, as it last read them. */
void eb_store_settings(struct eb_store *store, struct eb_settings *settings);

/* Whether these are settings of the namespace that was opened, and not of a namesake. */
bool eb_store_is_namespace(struct eb_store *store, const struct eb_settings *settings);

/* 1 to 63 letters, digits, '.', '_' and '-', starting with a letter or digit. */
int eb_namespace_check_name(const char *name, struct eb_error *err);

/* Kubernetes' rules for label keys and values. */
int eb_label_check(const char *name, const char *value, struct eb_error *err);

/* Takes codec, retention, limit and labels from `settings`. Encrypted if the config has a key
 * file. -EEXIST if it is there. */
int eb_namespace_create(struct eb_etcd *etcd, const struct eb_store_config *config,
			const struct eb_settings *settings, struct eb_error *err);

int eb_namespace_get(struct eb_etcd *etcd, const struct eb_store_config *config,
		     struct eb_settings *settings, struct eb_error *err);

/* `edit` changes retention, limit or labels; it runs again if someone else got in first. */
typedef int eb_settings_editor(struct eb_settings *settings, void *context, struct eb_error *err);
int eb_namespace_edit(struct eb_etcd *etcd, const struct eb_store_config *config,
		      eb_settings_editor *edit, void *context, struct eb_error *err);

/* Wraps the same data key under another key file. No chunk is encrypted anew. */
int eb_namespace_rekey(struct eb_etcd *etcd, const struct eb_store_config *config,
		       const char *new_key_file, struct eb_error *err);

/* Deletes every key of the namespace at once, history too. Without `force`, -ENOTEMPTY if it has
 * a file or directory. Works under etcd's space alarm. */
int eb_namespace_remove(struct eb_etcd *etcd, const struct eb_store_config *config, bool force,
			struct eb_error *err);

struct eb_namespace {
	char name[EB_NAMESPACE_MAX + 1];
	int status; /* 0, or why the settings are unreadable: EB_E_CORRUPT, EB_E_TOO_NEW */
	struct eb_settings settings;
};

struct eb_namespaces {
	struct eb_namespace *items;
	size_t count;
};

/* Needs the right to read the whole prefix. */
int eb_namespace_list(struct eb_etcd *etcd, const char *prefix, struct eb_namespaces *list,
		      struct eb_error *err);
void eb_namespaces_clear(struct eb_namespaces *list);
