/* admin.h - make, list, change and remove namespaces. Only making an encrypted one needs its
 * key. Each function uses the prefix, namespace_name and key_file of its config. */
#pragma once
#include "etcd/client.h"
#include "store/format/settings.h"
#include "store/namespace/config.h"
#include "store/namespace/index.h"

/* Takes codec, retention, limit and labels from `settings`. Encrypted if the config has a key
 * file. -EEXIST if it is there. */
int eb_namespace_create(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, const struct eb_settings *settings,
			struct eb_error *err);

int eb_namespace_get(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		     const struct eb_store_config *config, struct eb_settings *settings,
		     struct eb_error *err);

/* The same from the settings key, which is NULL if it is missing. */
int eb_namespace_decode(const struct eb_store_config *config, const struct eb_kv *kv,
			struct eb_settings *settings, struct eb_error *err);

/* eb_namespace_get(), which also tells the cluster's id. */
int eb_namespace_read(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		      const struct eb_store_config *config, struct eb_settings *settings,
		      uint64_t *cluster_id, struct eb_error *err);

/* `edit` changes retention, limit, labels or keys; it runs again if someone else got in first. It
 * returns 1 to leave the settings alone. An edit is also an upgrade. */
typedef int eb_settings_editor(struct eb_settings *settings, void *context, struct eb_error *err);
int eb_namespace_edit(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		      const struct eb_store_config *config, eb_settings_editor *edit, void *context,
		      struct eb_error *err);

/* Brings the namespace to this release's format, in one transaction. -EBUSY while an older release
 * holds a lock there. */
int eb_namespace_upgrade(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			 const struct eb_store_config *config, struct eb_error *err);

/* Deletes every key of the namespace at once, history too. Without `force`, -ENOTEMPTY if it has
 * a file or directory. Works under etcd's space alarm. */
int eb_namespace_remove(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, bool force, struct eb_error *err);
